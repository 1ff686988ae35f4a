"""The rows of one or more runs in one order, which follows the probe."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ensemble.errors import InputError
from ensemble.reporting.metrics import metrics_of
from ensemble.storage.results import Data, ExperimentResults, Part, Row, StoredRun
from ensemble.validation import suggestion

_MEAN_RATING = "the mean rating"
_MUST_AGREE = {
    "digest": "they were trained on different ratings",
    "split_digest": "their probes or qualifying pairs differ",
    "answers_digest": "their held-out ratings differ",
}


@dataclass(frozen=True, eq=False)
class ReportedRun:
    folder: Path
    label: str  # tells it from the other runs of the report
    results: ExperimentResults

    @property
    def single_folders(self) -> list[Path]:
        """Where its predictions and models are: in its own folder, or in one for each fold and seed."""
        return [self.folder / name for name in self.results.runs] or [self.folder]

    @cached_property
    def single_data(self) -> list[Data]:
        """The data of each of those folders."""
        if not self.results.runs:
            return [self.results.data]
        return [StoredRun.open(folder).experiment_results.data for folder in self.single_folders]


@dataclass(frozen=True, eq=False)
class Standing:
    """A row of a run's leaderboard, with its place among the rows of all the runs."""

    rank: int | None  # None for a baseline: the mean rating, or a list of popular items
    label: str
    row: Row
    run: ReportedRun

    @property
    def is_saved(self) -> bool:
        """Whether it is the run's model. Repeated runs have no one model."""
        results = self.run.results
        return self.rank is not None and self.row.name == results.served and not results.runs

    @property
    def is_mean_rating(self) -> bool:
        return self.rank is None and self.run.results.objective == "rating"


def _why_not_comparable(one: ReportedRun, other: ReportedRun) -> str | None:
    if one.results.objective != other.results.objective:
        return "one predicts ratings and the other ranks items"
    if metrics_of(one.results) != metrics_of(other.results):
        return "their lists are of different lengths"
    for digest, cause in _MUST_AGREE.items():
        ours = {getattr(data, digest) for data in one.single_data}
        theirs = {getattr(data, digest) for data in other.single_data}
        if ours != theirs:
            return cause
    return None


def _reported_runs(runs: Sequence[StoredRun]) -> list[ReportedRun]:
    by_path = {run.folder.resolve(): run for run in runs}
    if not by_path:
        raise InputError("name at least one run's folder")
    common_parent = os.path.commonpath([path.parent for path in by_path])
    reported = []
    for path, run in by_path.items():
        reported.append(ReportedRun(run.folder, os.path.relpath(path, common_parent), run.experiment_results))

    first = reported[0]
    for other in reported[1:]:
        if cause := _why_not_comparable(first, other):
            raise InputError(
                f"{first.folder} and {other.folder} cannot be ranked together: {cause}. "
                "Run them with the same data, split, seed and repeats, or report each by itself"
            )
    return reported


def _in_order(runs: Sequence[ReportedRun]) -> list[Standing]:
    """The runs share their data and so their baselines, which are taken from the first."""
    rows = []
    for run in runs:
        rows += [(row, run) for row in run.results.leaderboard if row.kind != "baseline" or run is runs[0]]
    rows.sort(key=lambda pair: pair[0].probe_loss())

    standings = []
    rank = 0
    for row, run in rows:
        if row.kind == "baseline":
            standings.append(Standing(None, row.name, row, run))
            continue
        rank += 1
        label = f"{run.label}: {row.name}" if len(runs) > 1 else row.name
        standings.append(Standing(rank, label, row, run))

    first = runs[0]
    if first.results.objective == "rating":
        mean_rating = Row(name=_MEAN_RATING, kind="baseline", **first.results.baseline.model_dump())
        standings.append(Standing(None, _MEAN_RATING, mean_rating, first))
    return standings


class Standings:
    """Making them raises InputError for runs that were not scored on the same rows, in the same way."""

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        self.runs = _reported_runs(runs)
        self.all = _in_order(self.runs)
        self.ranked = [standing for standing in self.all if standing.rank]
        self.members = [standing for standing in self.all if standing.row.kind == "member"]
        if not self.ranked:
            raise InputError(f"{self.runs[0].folder} has only baselines on its leaderboard")

        self._first = self.runs[0].results
        self.data = self._first.data
        self.is_ranking = self._first.objective == "ranking"
        self.list_length = self._first.protocol.list_length
        self.metrics = metrics_of(self._first)
        self.metric = self.metrics[0]
        has_qualifying_figures = self.metric.of(self._first.baseline, "qualifying") is not None
        self.part: Part = "qualifying" if has_qualifying_figures else "probe"  # the one that judges

    @property
    def has_several_runs(self) -> bool:
        return len(self.runs) > 1

    @property
    def title(self) -> str:
        if self.has_several_runs:
            return f"{len(self.runs)} runs on {self.data.name}"
        return self._first.title or "Leaderboard"

    @property
    def headline(self) -> Standing:
        """The row that the run saved as its model. Of several or repeated runs, it is the first in rank."""
        saved = [standing for standing in self.ranked if standing.is_saved]
        return saved[0] if saved and not self.has_several_runs else self.ranked[0]

    @property
    def repeats(self) -> str:
        """What the figures are means over, such as `5 folds`. It is empty if no run is repeated."""
        different = {tuple(run.results.runs) for run in self.runs}
        if len(different) > 1:
            return "repeated runs"
        names = different.pop()  # such as seed-0, or seed-0-fold-1
        seeds = {name.partition("-fold-")[0] for name in names}
        folds = {name.partition("-fold-")[2] for name in names}
        counts = {"folds": len(folds), "seeds": len(seeds)}
        return " and ".join(f"{count} {word}" for word, count in counts.items() if count > 1)

    def named(self, name: str) -> Standing:
        """The row with this label or, if only one run has it, with this name."""
        found = [standing for standing in self.all if standing.label == name]
        found = found or [standing for standing in self.all if standing.row.name == name]
        if not found:
            labels = [standing.label for standing in self.all]
            raise InputError(f"the leaderboard has no row {name!r}{suggestion(name, labels)}")
        if found[0].label != name and len(found) > 1:
            raise InputError(f"several runs have a row {name!r}; say which, as in {found[0].label!r}")
        return found[0]

    def figure(self, standing: Standing) -> float | None:
        """The main metric, on the part that judges."""
        return self.metric.of(standing.row, self.part)

    @property
    def simplest_name(self) -> str:
        """The answer that needs no model, which gains are measured from."""
        return "the most popular items" if self.is_ranking else _MEAN_RATING

    @property
    def simplest_figure(self) -> float | None:
        return self.metric.of(self._first.baseline, self.part)

    def gain(self, standing: Standing) -> float | None:
        """By how much the row beats the simplest answer, as a share of that answer's figure."""
        figure = self.figure(standing)
        if figure is None or not self.simplest_figure or standing.rank is None:
            return None
        return self.metric.gain(figure, self.simplest_figure) / self.simplest_figure
