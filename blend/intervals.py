"""Prediction intervals, calibrated on the probe.

A regression estimates the size of a query's error. The quantiles of the probe's errors, in units of that size, then
give an interval at any level.
"""

import numpy as np

from blend.features import FEATURES
from members.kernels.jit import Floats, Matrix
from members.layout import Array, Layout, State

INTERVAL_LAYOUT: Layout = {"size_weights": Array("8", np.float64), "error_quantiles": Array("401", np.float64)}
_LEVELS = np.linspace(0, 1, 401)
_CLUES = [FEATURES.index(name) for name in ("user_deviation", "item_deviation", "user_support", "item_support")]
_FEWEST_ROWS = 200  # with fewer, every query gets the same size


def _clues(predictions: Floats, features: Matrix) -> np.ndarray:
    centred = predictions.astype(np.float64) - features[:, FEATURES.index("item_mean")]
    return np.column_stack(
        [np.ones(len(centred)), features[:, _CLUES], predictions, predictions.astype(np.float64) ** 2, centred]
    )


def _sizes(weights: np.ndarray, clues: np.ndarray) -> np.ndarray:
    """The weights give sizes relative to the mean error, so the bounds here suit any scale."""
    return np.clip((clues * weights).sum(axis=1), 0.25, 4)


def calibrate(predictions: Floats, values: Floats, features: Matrix) -> State:
    errors, clues = (values - predictions).astype(np.float64), _clues(predictions, features)
    weights = np.zeros(clues.shape[1])
    if len(errors) >= _FEWEST_ROWS and errors.any():
        weights = np.linalg.lstsq(clues, np.abs(errors) / np.abs(errors).mean())[0]
    return {"size_weights": weights, "error_quantiles": np.quantile(errors / _sizes(weights, clues), _LEVELS)}


def interval(calibration: State, predictions: Floats, features: Matrix, level: float) -> np.ndarray:
    """A row of lower bounds and a row of upper ones."""
    reach = np.interp([(1 - level) / 2, (1 + level) / 2], _LEVELS, calibration["error_quantiles"])
    reach = np.array([min(reach[0], 0), max(reach[1], 0)])
    return predictions + reach[:, None] * _sizes(calibration["size_weights"], _clues(predictions, features))
