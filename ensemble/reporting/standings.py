"""The rows of one or more runs in one ranking, which follows the probe."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ensemble.errors import InputError
from ensemble.storage.results import Data, ExperimentResults, Part, Row, StoredRun

_MUST_AGREE = {
    "digest": "they were trained on different ratings",
    "split_digest": "their probes or qualifying pairs differ",
    "answers_digest": "their held-out ratings differ",
}


@dataclass(frozen=True, eq=False)
class CheckedRun:
    folder: Path
    label: str
    results: ExperimentResults

    @property
    def single_folders(self) -> list[Path]:
        """Where its predictions and models are: in its own folder, or in one for each repeat."""
        return [self.folder / name for name in self.results.runs] or [self.folder]

    def data_of_each(self) -> list[Data]:
        repeats = [StoredRun.open(self.folder / name) for name in self.results.runs]
        return [repeat.experiment_results.data for repeat in repeats] or [self.results.data]


@dataclass(frozen=True, eq=False)
class Entry:
    rank: int | None  # the baseline has none
    label: str
    row: Row
    run: CheckedRun

    @property
    def served(self) -> bool:
        return self.rank is not None and self.row.name == self.run.results.served and not self.run.results.runs


def _check_comparable(runs: Sequence[CheckedRun]) -> None:
    first, *others = runs
    for other in others:
        both = first.data_of_each(), other.data_of_each()
        for key, cause in _MUST_AGREE.items():
            ours, theirs = ({getattr(data, key) for data in each} for each in both)
            if ours != theirs:
                raise InputError(
                    f"{first.folder} and {other.folder} cannot be ranked together: {cause}. "
                    "Run them with the same data, split, seed and repeats, or report each by itself"
                )


class Standings:
    """Raises InputError for runs that were not scored on the same ratings."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        by_place = {run.folder.resolve(): run for run in runs}
        if not by_place:
            raise InputError("name at least one run's folder")
        above = os.path.commonpath([place.parent for place in by_place])
        self.runs = [
            CheckedRun(run.folder, os.path.relpath(place, above), run.experiment_results)
            for place, run in by_place.items()
        ]
        _check_comparable(self.runs)
        first = self.runs[0].results
        self.data, self.several = first.data, len(self.runs) > 1
        self.title = f"{len(self.runs)} runs on {self.data.name}" if self.several else first.title or "Leaderboard"
        self.part: Part = "probe" if first.baseline.qualifying_rmse is None else "qualifying"  # the one that judges
        rows = [(row, run) for run in self.runs for row in run.results.leaderboard]
        self.entries = [
            Entry(rank, f"{run.label}: {row.name}" if self.several else row.name, row, run)
            for rank, (row, run) in enumerate(sorted(rows, key=lambda pair: pair[0].probe_loss()), 1)
        ]
        constant = Row(name="the mean rating", kind="baseline", **first.baseline.model_dump())
        self.baseline = Entry(None, constant.name, constant, self.runs[0])

    @property
    def headline(self) -> Entry:
        """The row that a run saved as its model; of several runs, the first in rank."""
        return next((entry for entry in self.entries if entry.served and not self.several), self.entries[0])

    @property
    def members(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.row.kind == "member"]

    @property
    def caption(self) -> str:
        data = self.data
        source = f"{'Synthetic data' if data.synthetic else 'Data'}: {data.name}"
        rows = [entry.row for entry in self.entries]
        sentences = {
            f"{self.title}. {source}{f' ({data.credit})' if data.credit else ''}. Ranked by probe RMSE.": True,
            "Figures are means over repeated runs.": any(run.results.runs for run in self.runs),
            "T: uses the queries' times.": any(row.uses_times for row in rows),
            "Q: uses the qualifying pairs, without their ratings.": any(row.uses_qualifying_pairs for row in rows),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def gain(self, entry: Entry) -> float | None:
        """The share of the baseline's RMSE that the entry takes off."""
        ours, baseline = entry.row.rmse(self.part), self.baseline.row.rmse(self.part)
        return 1 - ours / baseline if baseline and ours is not None and entry.rank else None
