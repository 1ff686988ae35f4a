"""Repeats a run from its folder, and says what differs."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ensemble.errors import InputError, StorageError
from ensemble.experiment.files import load_experiment
from ensemble.experiment.plan import RESERVED_NAMES
from ensemble.running.run import Run
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.storage.results import Record, read_record
from ensemble.storage.run_folder import EXPERIMENT, PREDICTIONS

_DATA_DIGESTS = {"digest": "the ratings", "split_digest": "the split", "answers_digest": "the held-out ratings"}


@dataclass(frozen=True)
class Verification:
    """What `ensemble.verify` gives back.

    Attributes:
        predictions: How the predictions differ, in a line each.
        causes: What else differs: the data, the settings, the versions or the processor.
    """

    predictions: list[str]
    causes: list[str]

    @property
    def same(self) -> bool:
        """Whether the predictions are the same, to the last bit."""
        return not self.predictions

    def lines(self) -> list[str]:
        if self.same:
            although = ["They are so although:", *_indented(self.causes)] if self.causes else []
            return ["The predictions are the same.", *although]
        causes = self.causes or ["nothing that the record holds, so the folder's files may have been changed"]
        return ["The predictions differ:", *_indented(self.predictions), "What differs:", *_indented(causes)]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _causes(old: Record, new: Record) -> list[str]:
    causes = []
    for key, what in _DATA_DIGESTS.items():
        if getattr(old.data, key) != getattr(new.data, key):
            causes.append(f"data: {what} changed")
    if old.settings != new.settings:
        is_same_code = old.versions.get("code") == new.versions.get("code")
        or_else = "" if is_same_code else ", or this version has other keys or defaults"
        causes.append(f"settings: {EXPERIMENT} is not what was run{or_else}")
    for name, now in new.versions.items():
        if old.versions.get(name) != now:
            causes.append(f"versions: {name} was {old.versions.get(name)}, is {now}")
    if old.processor != new.processor:
        causes.append(f"processor: was {old.processor}, is {new.processor}")
    return causes


def _differences(old: Path, new: Path) -> list[str]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if old.exists() != new.exists():
        return [f"{old.name} is in only one of the runs"]
    try:
        before, after = (pq.read_table(path) if path.exists() else pa.table({}) for path in (old, new))
    except (pa.ArrowException, OSError) as error:
        raise StorageError(f"{old} is cut off or was altered") from error
    shared = [name for name in before.column_names if name in after.column_names]
    differing = [name for name in shared if not before[name].equals(after[name])]
    if {"user", "item"} & set(differing):
        return [f"{old.name} lists other pairs"]
    lines = []
    for name in sorted({*before.column_names} ^ {*after.column_names}):
        lines.append(f"{old.name}: {name} is in only one of the runs")
    for name in differing:
        if name not in (*RESERVED_NAMES, "rating"):
            largest = np.abs(before[name].to_numpy() - after[name].to_numpy()).max()
            lines.append(f"{old.name}: {name} by up to {largest:.3g}")
    return lines


def verify_run(folder: Path, resources: Resources, progress: Progress, allow_code: bool) -> Verification:
    """Trains everything afresh in a temporary folder, and leaves `folder` as it is."""
    names = Run.open(folder).experiment_results.runs
    experiment = load_experiment(folder / EXPERIMENT, allow_code)
    if experiment.data is None:
        raise InputError(
            f"{folder} was fitted on ratings that were in no file, so it cannot be repeated from its record"
        )
    predictions = []
    causes = []
    with tempfile.TemporaryDirectory() as scratch:
        again = run_experiment(
            experiment, Path(scratch), resources, progress, RunOptions(report=False, keep_fits=False)
        )
        if again.experiment_results.runs != names:
            return Verification(["there are other repeats"], [f"settings: {EXPERIMENT} is not what was run"])
        for prefix in [f"{name}/" for name in names] or [""]:
            old = folder / prefix
            new = again.folder / prefix
            for file in PREDICTIONS.values():
                predictions += [prefix + line for line in _differences(old / file, new / file)]
            causes += _causes(read_record(old), read_record(new))
    return Verification(predictions, list(dict.fromkeys(causes)))
