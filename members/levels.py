"""Ratings as a few ordered levels. A finer scale is cut into bins of about equal size."""

from typing import NamedTuple

import numpy as np

from members.kernels.jit import Bytes, Floats


class Levels(NamedTuple):
    edges: Floats  # the ratings that lie between two levels
    values: Floats  # each level's mean rating
    exact: bool  # whether every distinct rating has a level of its own


def find_levels(values: Floats, most: int) -> Levels:
    """Sort ratings into at most `most` levels.

    Example:
        >>> find_levels(np.float32([4, 1, 2, 2]), most=5).edges.tolist()
        [1.5, 3.0]
    """
    sample = values[:: max(1, len(values) // 1_000_000)]
    distinct = np.unique(np.concatenate([sample, [values.min(), values.max()]]))
    if len(distinct) <= most:
        return Levels((distinct[1:] + distinct[:-1]) / 2, distinct, exact=True)
    quantiles = np.quantile(sample, np.arange(1, most) / most, method="lower")
    tops = np.unique(np.minimum(np.searchsorted(distinct, quantiles), len(distinct) - 2))  # of all bins but the last
    edges = (distinct[tops] + distinct[tops + 1]) / 2
    sample = np.concatenate([sample, np.setdiff1d(distinct[[0, -1]], sample)])  # so that no bin is empty
    levels = np.searchsorted(edges, sample)
    means = np.bincount(levels, sample) / np.bincount(levels)
    return Levels(edges, means.astype(np.float32), exact=False)


def levels_of(values: Floats, edges: Floats) -> Bytes:
    """Each rating's level, from 0: the number of edges below it."""
    levels = np.zeros(len(values), np.uint8)
    for edge in edges:
        levels += values > edge
    return levels
