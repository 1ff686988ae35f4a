"""Repeated seeds and folds: the runs that an experiment stands for, and their mean."""

import statistics
from collections.abc import Mapping
from typing import Any

from ensemble.experiment.schema import Experiment
from ensemble.experiment.targets import check_targets

_AVERAGED = ("rmse", "mae", "epochs", "seconds", "memory_bytes")


def single_runs(experiment: Experiment) -> dict[str, Experiment]:
    """By the name of each one's folder; empty if the experiment is a single run."""
    split = experiment.split
    folds = range(1, split.folds + 1) if split.folds and not split.fold else [split.fold]
    if experiment.repeats * len(folds) == 1:
        return {}
    return {
        f"seed-{seed}" + (f"-fold-{fold}" if fold else ""): experiment.model_copy(
            update={"seed": seed, "repeats": 1, "split": split.model_copy(update={"fold": fold}), "targets": []}
        )
        for seed in range(experiment.seed, experiment.seed + experiment.repeats)
        for fold in folds
    }


def _mean_row(rows: list[dict[str, Any]]) -> dict[str, Any]:
    """The first row with its figures averaged, and under `spread` their standard deviations."""
    figures = {key: [row.get(key) for row in rows] for key in rows[0] if key.endswith(_AVERAGED)}
    known: dict[str, Any] = {key: values for key, values in figures.items() if None not in values}
    means = {key: statistics.fmean(values) for key, values in known.items()}
    return (
        rows[0]
        | dict.fromkeys(figures)
        | means
        | {"spread": {key: statistics.stdev(values) for key, values in known.items()}}
    )


def combined_results(experiment: Experiment, runs: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """A row that is missing from any run is left out: a mean over the runs that went well would flatter it."""
    results = list(runs.values())
    boards = [{row["name"]: row for row in result["leaderboard"]} for result in results]
    rows = [
        _mean_row([board[name] for board in boards]) for name in boards[0] if all(name in board for board in boards)
    ]
    rows.sort(key=lambda row: row["probe_rmse"])
    return results[0] | {
        "runs": list(runs),
        "baseline": _mean_row([result["baseline"] for result in results]),
        "leaderboard": rows,
        "targets": check_targets(experiment.targets, rows),
        "failures": [failure | {"run": name} for name, result in runs.items() for failure in result["failures"]],
        "wall_seconds": sum(result["wall_seconds"] for result in results),
    }
