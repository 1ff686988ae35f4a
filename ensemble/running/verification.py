"""Repeats a run from its folder, and says what differs."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.errors import InputError, StorageError
from ensemble.experiment.files import load_experiment
from ensemble.experiment.plan import RESERVED_NAMES
from ensemble.running.results import Run, read_json
from ensemble.running.runner import run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.storage.run_folder import EXPERIMENT, PREDICTIONS, RECORD

_DATA_DIGESTS = {"digest": "the ratings", "split_digest": "the split", "answers_digest": "the held-out ratings"}


@dataclass(frozen=True)
class Verification:
    predictions: list[str]  # how they differ
    causes: list[str]  # what else differs: data, settings, versions, processor

    @property
    def same(self) -> bool:
        return not self.predictions

    def lines(self) -> list[str]:
        if self.same:
            return [
                "The predictions are the same.",
                *(["They are so although:"] if self.causes else []),
                *_indented(self.causes),
            ]
        causes = self.causes or ["nothing that the record holds, so the folder's files may have been changed"]
        return ["The predictions differ:", *_indented(self.predictions), "What differs:", *_indented(causes)]


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _causes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    causes = [f"data: {what} changed" for key, what in _DATA_DIGESTS.items() if old["data"][key] != new["data"][key]]
    causes += [f"settings: {EXPERIMENT} is not what was run"] if old["settings"] != new["settings"] else []
    versions = old["versions"]
    causes += [
        f"versions: {name} was {versions.get(name)}, is {now}"
        for name, now in new["versions"].items()
        if versions.get(name) != now
    ]
    return causes + (
        [f"processor: was {old['processor']}, is {new['processor']}"] if old["processor"] != new["processor"] else []
    )


def _differences(old: Path, new: Path) -> list[str]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if old.exists() != new.exists():
        return [f"{old.name} is in only one of the runs"]
    try:
        before, after = (pq.read_table(path) if path.exists() else pa.table({}) for path in (old, new))
    except (pa.ArrowException, OSError) as error:
        raise StorageError(f"{old} is cut off or was altered") from error
    if not all(
        before[name].equals(after[name]) for name in {"user", "item"} & {*before.column_names} & {*after.column_names}
    ):
        return [f"{old.name} lists other pairs"]
    lines = [
        f"{old.name}: {name} is in only one of the runs"
        for name in sorted({*before.column_names} ^ {*after.column_names})
    ]
    for name in (name for name in before.column_names if name in after.column_names and name not in RESERVED_NAMES):
        if not before[name].equals(after[name]):
            lines.append(
                f"{old.name}: {name} by up to {np.abs(before[name].to_numpy() - after[name].to_numpy()).max():.3g}"
            )
    return lines


def verify_run(folder: Path, resources: Resources, progress: Progress) -> Verification:
    """Trains everything afresh in a temporary folder, and leaves `folder` as it is."""
    names = Run.open(folder).results.get("runs", ["."])
    experiment = load_experiment(folder / EXPERIMENT)
    if experiment.data is None:
        raise InputError(
            f"{folder} was fitted on ratings that were in no file, so it cannot be repeated from its record"
        )
    predictions, causes = [], []
    with tempfile.TemporaryDirectory() as scratch:
        again = run_experiment(experiment, Path(scratch), resources, progress, report=False, keep_fits=False)
        if again.results.get("runs", ["."]) != names:
            return Verification(["there are other repeats"], [f"settings: {EXPERIMENT} is not what was run"])
        for name in names:
            old, new = folder / name, again.folder / name
            prefix = "" if name == "." else f"{name}/"
            predictions += [
                prefix + line for file in PREDICTIONS.values() for line in _differences(old / file, new / file)
            ]
            try:
                causes += _causes(read_json(old / RECORD), read_json(new / RECORD))
            except (KeyError, TypeError, AttributeError) as error:
                raise StorageError(f"{old / RECORD} is cut off or was altered") from error
    return Verification(predictions, list(dict.fromkeys(causes)))
