"""Ratings as a few ordered levels. A finer scale is cut into bins of about equal size."""

import numpy as np

from members.kernels.jit import Bytes, Floats


def find_levels(values: Floats, most: int) -> tuple[Floats, Floats, bool]:
    """The edges between levels, each level's mean rating, and whether every distinct rating got its own level."""
    sample = values[:: max(1, len(values) // 1_000_000)]
    distinct = np.unique(np.concatenate([sample, [values.min(), values.max()]]))
    if len(distinct) <= most:
        return (distinct[1:] + distinct[:-1]) / 2, distinct, True
    tops = np.unique(np.searchsorted(distinct, np.quantile(sample, np.arange(1, most) / most, method="lower")))
    tops = np.unique(np.minimum(tops, len(distinct) - 2))
    edges = (distinct[tops] + distinct[tops + 1]) / 2
    sample = np.concatenate([sample, np.setdiff1d(distinct[[0, -1]], sample)])  # so that no bin is empty
    levels = np.searchsorted(edges, sample)
    return edges, (np.bincount(levels, sample) / np.bincount(levels)).astype(np.float32), False


def levels_of(values: Floats, edges: Floats) -> Bytes:
    levels = np.zeros(len(values), np.uint8)
    for edge in edges:
        levels += values > edge
    return levels
