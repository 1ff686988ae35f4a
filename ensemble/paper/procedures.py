"""The procedures that are made of whole runs."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.splits import SplitSpec, probe_numbers, without_unused_ids
from ensemble.experiment.paper_targets import HELD_OUT_METRICS
from ensemble.experiment.schema import Experiment
from ensemble.paper.findings import Findings, measured_row, study_row
from ensemble.paper.study import Study
from ensemble.running.inputs import load_data
from ensemble.running.run import Run
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.running.tuning import tune_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.storage.results import ExperimentResults, Row, StoredRun, StudyRow
from ensemble.storage.run_folder import opened

_SAME_ROWS = "Held out: the same rows, with every choice made on a probe from the training rows, and a refit."


@dataclass(frozen=True)
class Workplace:
    """Where a study runs."""

    folder: Path  # the study's own
    resources: Resources
    progress: Progress

    def run(self, experiment: Experiment, folder: Path, **options: Any) -> Run:
        """`options` are those of `RunOptions`."""
        run_options = RunOptions(more_to_come=True, **options)
        return run_experiment(experiment, folder, self.resources, self.progress, run_options)


def _held_out_results(experiment: Experiment, place: Workplace) -> ExperimentResults:
    """The experiment again, with the rows that were its probe as the qualifying set."""

    def load(single: Experiment) -> Dataset:
        ratings = load_data(single).ratings
        was_probe = probe_numbers(ratings, experiment.split, single.seed) == 0
        return Dataset(without_unused_ids(ratings.take(~was_probe)), qualifying=ratings.take(was_probe))

    changes = {"split": SplitSpec(kind=experiment.split.kind), "refit": True, "use_qualifying_pairs": False}
    place.progress.say("Again, with the reported rows held out")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        run = place.run(experiment.model_copy(update=changes), Path(folder), load=load, report=False, keep_fits=False)
        return run.experiment_results


def _with_qualifying_figures(rows: Sequence[StudyRow], held_out: Sequence[Row]) -> list[StudyRow]:
    figures = {row.name: row.model_dump(include=set(HELD_OUT_METRICS.values())) for row in held_out}
    return [row.changed(**figures.get(row.name, {})) for row in rows]


def one_experiment(study: Study, place: Workplace) -> Findings:
    """Run the experiment. If it is tuned on the rows that it reports, and holds no others out, run it once more."""
    results = place.run(study.experiment, place.folder).experiment_results
    data = results.data
    findings = Findings(
        rows=[study_row(row) for row in results.leaderboard],
        data=data,
        failures=list(results.failures),
        notes=list(data.notes),
    )
    if results.runs:
        findings.notes.append(f"Means of {len(results.runs)} splits; the spread is their standard deviation.")
    is_tuned_on_reported_rows = any(target.metric in HELD_OUT_METRICS for target in study.targets)
    if is_tuned_on_reported_rows and not data.probe_given and "qualifying" not in data.rows:
        again = _held_out_results(study.experiment, place)
        findings.rows = _with_qualifying_figures(findings.rows, again.leaderboard)
        findings.failures += again.failures
        findings.notes.append(_SAME_ROWS)
    return findings


class _UndatedError(Exception):
    pass


def _load_any_data(experiment: Experiment) -> Dataset:
    """Without any held-out rows of its own, since each run makes its split."""
    ratings = load_data(experiment).ratings
    if experiment.split.kind == "latest" and not ratings.pairs.dated:
        raise _UndatedError(f"a latest split needs dates, and {ratings.source.name} has none")
    return Dataset(replace(ratings, notes=()))


def several_runs(study: Study, place: Workplace) -> Findings:
    """Run each of the study's `runs`. The rows are named `<run>: <row>`."""
    findings = Findings()
    load = _load_any_data if study.any_data else load_data
    with opened(place.folder, study.runs) as folder:
        for name, experiment in study.experiments().items():
            place.progress.say(experiment.title)
            try:
                run = place.run(experiment, folder.claim(name), load=load, report=False)
            except _UndatedError as error:
                findings.skipped_runs[name] = str(error)
                continue
            results = run.experiment_results
            findings.rows += [study_row(row, name=f"{name}: {row.name}", run=name) for row in results.leaderboard]
            findings.failures += [failure.changed(run=name) for failure in results.failures]
            findings.runs[name] = [StoredRun.open(run.folder / seed) for seed in results.runs] or [run]
            findings.data = findings.data or results.data
    if findings.data:
        findings.notes += findings.data.notes
    repeated = [f"{len(seeds)} for {name}" for name, seeds in findings.runs.items() if len(seeds) > 1]
    if repeated:
        findings.notes.append(f"Figures are means over seeds: {', '.join(repeated)}.")
    return findings


def unexplained_errors(errors: np.ndarray) -> np.ndarray:
    """Section 5.1.1: what is left of a table of RMSEs, method by test set, without each one's mean and difficulty."""
    beside_the_mean = errors - errors.mean(axis=1, keepdims=True)
    return beside_the_mean - beside_the_mean.mean(axis=0)


def probe_reliability(study: Study, place: Workplace) -> Findings:
    """Run the same members on several probes, and add rows for how far their RMSEs stray."""
    findings = several_runs(study, place)
    if findings.failures:
        return findings
    members = sorted((row for row in findings.rows if row.kind == "member"), key=lambda row: row.name)
    by_run = []
    for run in findings.runs:
        by_run.append([row.probe_rmse for row in members if row.run == run])
    errors = np.array(by_run).T
    unexplained = unexplained_errors(errors)
    deviations = {"standard deviation": unexplained.std(), "largest deviation": np.abs(unexplained).max()}
    for name, deviation in deviations.items():
        findings.rows.append(measured_row(name, float(errors.mean()), figures={"deviation": float(deviation)}))
    return findings


def tuning_steps(study: Study, place: Workplace) -> Findings:
    """A row `<setting>=<value>` for each value that Algorithm 3 tries, and `tuned` for where it ends."""
    steps = tune_experiment(study.experiment, place.folder, place.resources, place.progress).steps
    rows = []
    for step in steps:
        for trial in step.tried:
            if math.isfinite(trial.loss):
                rows.append(measured_row(f"{step.setting}={trial.value}", trial.loss))
    rows.append(measured_row("tuned", steps[-1].loss))
    decisions = ", ".join(f"{step.setting} = {step.chosen}" for step in steps)
    return Findings(rows, notes=[f"Decisions: {decisions}."])
