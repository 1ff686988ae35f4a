"""Figures that a run should reach, and the verdicts on them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from ensemble.storage.results import Row, Status, Verdict
from members.contract import Settings

STATUS_WORDS: dict[Status, str] = {
    "met": "met",
    "differs": "differing",
    "missed": "missed",
    "approximate": "approximate",
    "not-run": "not run",
}

ROUNDING = 1e-12  # so that a figure that lies exactly on its limit is within it


class Target(Settings):
    """A figure that a row of the leaderboard should reach. Give exactly one of the figures.

    The target is met if the row is no worse than the figure by more than the tolerance.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    lower_is_better: ClassVar[tuple[str, ...]] = (
        "probe_rmse",
        "probe_mae",
        "qualifying_rmse",
        "qualifying_mae",
        "undated_qualifying_rmse",
    )
    higher_is_better: ClassVar[tuple[str, ...]] = (
        "probe_ndcg",
        "probe_recall",
        "qualifying_ndcg",
        "qualifying_recall",
        "qualifying_mrr",
    )

    of: str = Field(description="The row of the leaderboard.")
    probe_rmse: float | None = Field(None, description="The RMSE on the probe. A blend's is cross-validated.")
    probe_mae: float | None = Field(None, description="The MAE on the probe.")
    qualifying_rmse: float | None = Field(None, description="The RMSE on the qualifying set.")
    qualifying_mae: float | None = Field(None, description="The MAE on the qualifying set.")
    undated_qualifying_rmse: float | None = Field(
        None, description="The RMSE on the qualifying set, when the queries come without their times."
    )
    probe_ndcg: float | None = Field(None, description="For ranking: the NDCG on the probe.")
    probe_recall: float | None = Field(None, description="For ranking: the recall on the probe.")
    qualifying_ndcg: float | None = Field(None, description="For ranking: the NDCG on the qualifying set.")
    qualifying_recall: float | None = Field(None, description="For ranking: the recall on the qualifying set.")
    qualifying_mrr: float | None = Field(None, description="For ranking: the MRR on the qualifying set.")
    gain_over: str | None = Field(None, description="Another row. The figure is then by how much `of` beats that row.")
    tolerance: float = Field(0, ge=0, description="By how much the row may be worse than the figure.")
    reason: str = Field("", description="Why the tolerance is what it is. It is shown beside the verdict.")
    name: str = Field("", description="The target's label. It is made from the row and the figure if not given.")

    @model_validator(mode="after")
    def _has_one_figure(self) -> Self:
        if len(self._given_metrics()) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.lower_is_better + self.higher_is_better)}")
        return self

    def _given_metrics(self) -> list[str]:
        metrics = self.lower_is_better + self.higher_is_better
        return [metric for metric in metrics if getattr(self, metric) is not None]

    @property
    def metric(self) -> str:
        """The name of the figure that was given."""
        return self._given_metrics()[0]

    @property
    def expected(self) -> float:
        return getattr(self, self.metric)

    def shortfall(self, measured: float, limit: float) -> float:
        """By how much the measured figure is worse than the limit. It is negative if it is better."""
        if self.gain_over or self.metric in self.higher_is_better:
            return limit - measured
        return measured - limit

    def figure_of(self, row: Row, metric: str) -> float | None:
        return getattr(row, metric)

    def why_unmeasured(self) -> str:
        return f"this run has no {self.metric}"

    def measure(self, rows: Mapping[str, Row], metric: str) -> float | None:
        """The row's figure or, with `gain_over`, its gain. None if the run does not have that figure."""
        own = self.figure_of(rows[self.of], metric)
        if own is None or not self.gain_over:
            return own
        other = self.figure_of(rows[self.gain_over], metric)
        if other is None:
            return None
        return own - other if self.metric in self.higher_is_better else other - own

    def verdict(self, measured: float | None, why_not: str = "") -> Verdict:
        """With no figure it is `missed`, or `not-run` if there is a reason why it could not be measured."""
        status: Status
        if measured is None:
            status = "not-run" if why_not else "missed"
        elif self.shortfall(measured, self.expected) <= self.tolerance + ROUNDING:
            status = "met"
        else:
            status = "missed"
        return Verdict(
            name=self.name or f"{self.of}: {self.figure_label}",
            expected=self.expected,
            measured=measured,
            status=status,
            metric=self.metric,
            of=self.of,
            gain_over=self.gain_over,
            tolerance=self.tolerance,
            reason=self.reason,
            note=why_not,
        )

    @property
    def figure_label(self) -> str:
        return f"{self.metric} gain over {self.gain_over}" if self.gain_over else self.metric

    def check(self, rows: Mapping[str, Row]) -> Verdict:
        """The verdict, given the leaderboard's rows by name. A row whose member failed is absent, and misses."""
        if self.of not in rows or (self.gain_over and self.gain_over not in rows):
            return self.verdict(None)
        measured = self.measure(rows, self.metric)
        if measured is None:
            return self.verdict(None, self.why_unmeasured())
        spread = None if self.gain_over else rows[self.of].spread.get(self.metric)
        return self.verdict(measured).changed(spread=spread)


def check_targets(targets: Sequence[Target], leaderboard: Sequence[Row]) -> list[Verdict]:
    rows = {row.name: row for row in leaderboard}
    return [target.check(rows) for target in targets]


def tally(verdicts: Sequence[Verdict]) -> str:
    """Such as `11 met (2 of them better than published), 1 missed`."""
    counts = Counter(verdict.status for verdict in verdicts)
    better = sum(1 for verdict in verdicts if verdict.status == "met" and verdict.comparison == "better")
    parts = []
    for status, words in STATUS_WORDS.items():
        if status == "met" and better:
            parts.append(f"{counts[status]} {words} ({better} of them better than published)")
        elif counts[status]:
            parts.append(f"{counts[status]} {words}")
    return ", ".join(parts)
