"""The procedures that are made of whole runs."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.splits import SplitSpec, probe_numbers, without_unused_ids
from ensemble.experiment.schema import Experiment
from ensemble.paper.least_mae import add_least_mae
from ensemble.paper.study import Findings, Study, measured_row
from ensemble.running.inputs import load_data
from ensemble.running.run import Run
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.running.tuning import tune_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.storage.results import ExperimentResults
from ensemble.storage.run_folder import opened

_SAME_ROWS = "Held out: the same rows, with every choice made on a probe from the training rows, and a refit."


@dataclass(frozen=True)
class Workplace:
    folder: Path  # the study's own
    resources: Resources
    progress: Progress

    def run(self, experiment: Experiment, folder: Path, **options: Any) -> Run:
        return run_experiment(
            experiment, folder, self.resources, self.progress, RunOptions(more_to_come=True, **options)
        )


class _UndatedError(Exception):
    pass


def _held_out_results(experiment: Experiment, for_mae: set[str], place: Workplace) -> ExperimentResults:
    """The experiment again, with the rows that were its probe as the qualifying set."""

    def load(single: Experiment) -> Dataset:
        ratings = load_data(single).ratings
        held = probe_numbers(ratings, experiment.split, single.seed) == 0
        return Dataset(without_unused_ids(ratings.take(~held)), qualifying=ratings.take(held))

    changes = {"split": SplitSpec(kind=experiment.split.kind), "refit": True, "use_qualifying_pairs": False}
    place.progress.say("Again, with the reported rows held out")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        run = place.run(experiment.model_copy(update=changes), Path(folder), load=load, report=False, keep_fits=False)
        add_least_mae(run, for_mae, "qualifying", "qualifying_least_mae")
        return run.experiment_results


def one_experiment(study: Study, place: Workplace) -> Findings:
    """Where targets are tuned on the rows that they report, and no others are held out, it adds held-out figures."""
    run = place.run(study.experiment, place.folder)
    results = run.experiment_results
    rows, data = results.leaderboard, results.data
    for_mae = {target.of for target in study.targets if target.metric == "fitted_probe_least_mae"}
    add_least_mae(run, for_mae, "probe", "fitted_probe_least_mae")
    findings = Findings(rows, data, results.failures, list(data.notes))
    if results.runs:
        findings.notes.append(f"Means of {len(results.runs)} splits; the spread is their standard deviation.")
    tuned = any(target.metric.startswith("fitted_probe") for target in study.targets)
    if tuned and not (data.probe_given or "qualifying" in data.rows):
        again = _held_out_results(study.experiment, for_mae, place)
        held_out = {row.name: row.model_dump() for row in again.leaderboard}
        for row in rows:
            for key, value in held_out.get(row.name, {}).items():
                if key.startswith("qualifying"):
                    setattr(row, key, value)
        findings.failures += again.failures
        findings.notes.append(_SAME_ROWS)
    return findings


def _load_for_claims(experiment: Experiment) -> Dataset:
    """Without any held-out rows of its own, since each run makes its split."""
    ratings = load_data(experiment).ratings
    if experiment.split.kind == "latest" and not ratings.pairs.dated:
        raise _UndatedError(f"a latest split needs dates, and {ratings.source.name} has none")
    return Dataset(replace(ratings, notes=()))


def several_runs(study: Study, place: Workplace) -> Findings:
    """Rows are named `<run>: <row>`."""
    findings, load = Findings(), _load_for_claims if study.any_data else load_data
    with opened(place.folder, study.runs) as folder:
        for name, experiment in study.experiments().items():
            place.progress.say(experiment.title)
            try:
                results = place.run(experiment, folder.claim(name), load=load, report=False).experiment_results
            except _UndatedError as error:
                findings.skipped[f"{name}: "] = str(error)
                continue
            findings.rows += [row.changed(name=f"{name}: {row.name}", run=name) for row in results.leaderboard]
            findings.failures += [failure.changed(run=name) for failure in results.failures]
            findings.data = findings.data or results.data
    findings.notes += findings.data.notes if findings.data else []
    if study.experiment.repeats > 1:
        findings.notes.append(f"Means of {study.experiment.repeats} seeds.")
    return findings


def unexplained_errors(errors: np.ndarray) -> np.ndarray:
    """Section 5.1.1: what is left of a table of RMSEs, method by test set, without each one's mean and difficulty."""
    beside_the_mean = errors - errors.mean(axis=1, keepdims=True)
    return beside_the_mean - beside_the_mean.mean(axis=0)


def probe_reliability(study: Study, place: Workplace) -> Findings:
    findings = several_runs(study, place)
    if not findings.failures:
        members = sorted((row for row in findings.rows if row.kind == "member"), key=lambda row: row.name)
        errors = np.array([[row.probe_rmse for row in members if row.run == run] for run in study.runs]).T
        left = unexplained_errors(errors)
        findings.rows += [
            measured_row(name, float(errors.mean()), deviation=float(figure))
            for name, figure in (("standard deviation", left.std()), ("largest deviation", np.abs(left).max()))
        ]
    return findings


def tuning_steps(study: Study, place: Workplace) -> Findings:
    """A row `<setting>=<value>` for each value that Algorithm 3 tries, and `tuned` for where it ends."""
    steps = tune_experiment(study.experiment, place.folder, place.resources, place.progress).steps
    tried = [(f"{step.setting}={value}", error) for step in steps for value, error in step.tried]
    tried.append(("tuned", min(error for _, error in steps[-1].tried)))
    return Findings(
        [measured_row(name, error) for name, error in tried if np.isfinite(error)],
        notes=["Decisions: " + ", ".join(f"{step.setting} = {step.chosen}" for step in steps) + "."],
    )
