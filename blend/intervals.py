"""Prediction intervals, calibrated on the probe.

A regression estimates the size of a query's error. The probe's errors, in units of that size, are sorted into a few
bands of size, and the quantiles of a query's band give its interval at any level. The bands keep easy queries, such as
those of a user who gives five stars to everything, from narrowing the intervals of the others.
"""

import numpy as np

from blend.features import AT
from members.kernels.jit import Floats, Matrix
from members.layout import Array, Layout, State

_LEVELS = np.linspace(0, 1, 401)
INTERVAL_LAYOUT: Layout = {
    "size_weights": Array("8", np.float64),
    "size_edges": Array("size_edges", np.float64),
    "error_quantiles": Array(f"size_edges+1 {len(_LEVELS)}", np.float64),
}
_CLUES = [AT.user_deviation, AT.item_deviation, AT.user_support, AT.item_support]
_FEWEST_ROWS_FOR_SIZES = 400  # with fewer, every query gets the same size
_FEWEST_ROWS_IN_A_BAND = 1000
_LARGEST_SIZE = 4  # times the mean error
_MOST_BANDS = 8
_UNBOUNDED = 1e30  # finite, so that it can be interpolated


def _clues(predictions: Floats, features: Matrix) -> np.ndarray:
    exact = predictions.astype(np.float64)
    above_item_mean = exact - features[:, AT.item_mean]
    return np.column_stack([np.ones(len(exact)), features[:, _CLUES], exact, exact**2, above_item_mean])


def _sizes(weights: np.ndarray, clues: np.ndarray) -> np.ndarray:
    """The weights give sizes relative to the mean error, so the bounds here suit any scale."""
    return np.clip((clues * weights).sum(axis=1), 1 / _LARGEST_SIZE, _LARGEST_SIZE)


def _quantiles(errors: np.ndarray) -> np.ndarray:
    """A new error falls below the k-th least of n with chance k / (n + 1), so a few errors bound only low levels."""
    ordered = np.concatenate([[-_UNBOUNDED], np.sort(errors), [_UNBOUNDED]])
    ranks = _LEVELS * (len(errors) + 1)
    outward = np.where(_LEVELS < 0.5, np.floor(ranks + 1e-9), np.ceil(ranks - 1e-9))
    return ordered[outward.astype(int)]


def calibrate(predictions: Floats, values: Floats, features: Matrix) -> State:
    """The arrays of INTERVAL_LAYOUT, from predictions that were made without these values."""
    errors = (values - predictions).astype(np.float64)
    clues = _clues(predictions, features)
    weights = np.zeros(clues.shape[1])
    if len(errors) >= _FEWEST_ROWS_FOR_SIZES and errors.any():
        weights = np.linalg.lstsq(clues, np.minimum(np.abs(errors) / np.abs(errors).mean(), _LARGEST_SIZE))[0]
    sizes = _sizes(weights, clues)

    bands = min(len(errors) // _FEWEST_ROWS_IN_A_BAND, _MOST_BANDS)
    edges = np.unique(np.quantile(sizes, np.arange(1, bands) / bands, method="lower")) if bands > 1 else np.zeros(0)
    # Equal sizes share a band, which can leave the one above it nearly empty.
    counts_above = np.bincount(np.searchsorted(edges, sizes), minlength=len(edges) + 1)[1:]
    edges = edges[counts_above >= _FEWEST_ROWS_IN_A_BAND // 2]
    band_of_row = np.searchsorted(edges, sizes)
    quantiles = [_quantiles((errors / sizes)[band_of_row == band]) for band in range(len(edges) + 1)]
    return {"size_weights": weights, "size_edges": edges, "error_quantiles": np.array(quantiles)}


def relative_errors(calibration: State, predictions: Floats, values: Floats, features: Matrix) -> np.ndarray:
    """Each error's absolute value, in units of the size that the calibration expects."""
    return np.abs(values - predictions) / _sizes(calibration["size_weights"], _clues(predictions, features))


def widened(calibration: State, factor: float) -> State:
    return calibration | {"error_quantiles": calibration["error_quantiles"] * factor}


def interval(
    calibration: State, predictions: Floats, features: Matrix, tails: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The bounds at these two quantiles of the errors, unclipped. They always hold the prediction."""
    sizes = _sizes(calibration["size_weights"], _clues(predictions, features))
    bands = np.searchsorted(calibration["size_edges"], sizes)
    reaches = np.array(
        [np.interp(np.round(tails, 12), _LEVELS.round(12), row) for row in calibration["error_quantiles"]]
    )
    lower = predictions + np.minimum(reaches[bands, 0], 0) * sizes
    upper = predictions + np.maximum(reaches[bands, 1], 0) * sizes
    return lower, upper
