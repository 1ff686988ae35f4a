"""A row's MAE when its regression minimises absolute errors: the reading under which the paper's MAE reproduces."""

import math
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ensemble.running.run import Run
from ensemble.storage.run_folder import PREDICTIONS

_MOST_STEPS = 100
_SETTLED = 1e-6  # the relative gain of a step
_LEAST_ERROR = 1e-4  # keeps the weights finite


def least_absolute(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Regression weights, by iteratively reweighted least squares."""
    errors, before = np.ones(len(values)), math.inf
    for _ in range(_MOST_STEPS):
        weighted = table.T / np.maximum(errors, _LEAST_ERROR)
        weights = np.linalg.lstsq(weighted @ table, weighted @ values)[0]
        errors = np.abs(table @ weights - values)
        if errors.sum() >= before * (1 - _SETTLED):
            break
        before = errors.sum()
    return weights


def _read(folder: Path, part: str, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(folder / PREDICTIONS[part]) as file:
        stored = file.read(["rating", *columns])
    values, *table = (stored[name].to_numpy().astype(np.float64) for name in ("rating", *columns))
    return np.column_stack([np.ones(len(values)), *table]), values


def _least_mae(run: Run, name: str, part: str) -> float:
    row, data = run.results.row(name), run.experiment_results.data
    columns = list(row.weights or [name])
    weights = least_absolute(*_read(run.folder, "probe", columns))
    table, values = _read(run.folder, part, columns)
    return float(np.abs(np.clip(table @ weights, data.low, data.high) - values).mean())


def add_least_mae(run: Run, names: set[str], part: str, metric: str) -> None:
    """Give these rows of the run's leaderboard the `metric`: their MAE on `part`, with weights from the probe."""
    singles = [Run.open(run.folder / name) for name in run.experiment_results.runs] or [run]
    for row in run.results.leaderboard:
        if row.name in names:
            figures = [_least_mae(single, row.name, part) for single in singles]
            setattr(row, metric, statistics.fmean(figures))
            if len(figures) > 1:
                row.spread[metric] = statistics.stdev(figures)
