"""Repeated seeds and folds: the runs that an experiment stands for, and their mean."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from ensemble.errors import InputError
from ensemble.experiment.files import RUN_PLACEHOLDER, with_paths
from ensemble.experiment.schema import Experiment
from ensemble.experiment.targets import check_targets
from ensemble.storage.results import ExperimentResults, Scores

S = TypeVar("S", bound=Scores)


def _run_name(seed: int, fold: int | None) -> str:
    return f"seed-{seed}-fold-{fold}" if fold else f"seed-{seed}"


def with_own_settings(experiment: Experiment) -> Experiment:
    """A single run, with the settings that `tuned` holds for it and with its own files of columns."""
    run = _run_name(experiment.seed, experiment.split.fold)

    def own_path(key: str, path: str) -> str:
        own = path.replace(RUN_PLACEHOLDER, run) if key.startswith("columns.") else path
        if not Path(own).exists():
            raise InputError(f"{key}: there is no file {own}")
        return own

    if experiment.columns:
        experiment = with_paths(experiment, own_path)
    if not experiment.tuned:
        return experiment
    members = dict(experiment.members)
    for name, settings in experiment.tuned.get(run, {}).items():
        if name not in members:
            raise InputError(f"tuned: there is no member {name!r}")
        members[name] = members[name].changed(**settings)
    return experiment.model_copy(update={"members": members, "tuned": {}})


def single_runs(experiment: Experiment) -> dict[str, Experiment]:
    """By the name of each one's folder; empty if the experiment is a single run."""
    split = experiment.split
    folds = range(1, split.folds + 1) if split.folds and not split.fold else [split.fold]
    if experiment.repeats * len(folds) == 1:
        return {}
    runs = {}
    for seed in range(experiment.seed, experiment.seed + experiment.repeats):
        for fold in folds:
            changes = {"seed": seed, "repeats": 1, "split": split.model_copy(update={"fold": fold}), "targets": []}
            runs[_run_name(seed, fold)] = with_own_settings(experiment.model_copy(update=changes))
    return runs


def _mean(rows: Sequence[S]) -> S:
    """The first row with its figures averaged, and their standard deviations."""
    means: dict[str, float | None] = {}
    spread = {}
    for name in rows[0].figure_names():
        values = [getattr(row, name) for row in rows]
        means[name] = None if None in values else statistics.fmean(values)
        if None not in values:
            spread[name] = statistics.stdev(values)
    return rows[0].changed(**means, spread=spread)


def combined_results(experiment: Experiment, runs: Mapping[str, ExperimentResults]) -> ExperimentResults:
    """A row that is missing from any run is left out: a mean over the runs that went well would flatter it."""
    results = list(runs.values())
    boards = [{row.name: row for row in result.leaderboard} for result in results]
    shared_names = [name for name in boards[0] if all(name in board for board in boards)]
    rows = [_mean([board[name] for board in boards]) for name in shared_names]
    for row in rows:
        row.reached_cap = any(board[row.name].reached_cap for board in boards)
    rows.sort(key=Scores.probe_loss)
    return results[0].changed(
        runs=list(runs),
        baseline=_mean([result.baseline for result in results]),
        leaderboard=rows,
        questions=[],
        targets=check_targets(experiment.targets, rows),
        failures=[failure.changed(run=name) for name, result in runs.items() for failure in result.failures],
        wall_seconds=sum(result.wall_seconds for result in results),
    )
