"""Figures that a run should reach, and the verdicts on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from pydantic import ConfigDict, Field, model_validator

from ensemble.storage.results import Row, Status, Verdict
from members.contract import Settings

STATUS_WORDS = {"met": "met", "missed": "missed", "approximate": "approximate", "not-run": "not run"}
_LIST_FIGURES = ("ndcg", "recall", "mrr")
_HOW_TO_GET = {
    "quiz_rmse": "the quiz ratings are absent; put qualifying.txt and judging.txt beside Netflix's other files",
    "fitted_probe_least_mae": "only `ensemble reproduce` works this figure out",
}


class Target(Settings):
    """Give one of the figures. It is met if ours is no worse by more than the tolerance."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    of: str  # a row of the leaderboard
    probe_rmse: float | None = None
    probe_mae: float | None = None
    fitted_probe_rmse: float | None = None  # with the blend's weights fitted on the same rows, as the paper reports
    fitted_probe_mae: float | None = None
    fitted_probe_least_mae: float | None = None  # with those weights fitted for absolute errors
    qualifying_rmse: float | None = None
    qualifying_mae: float | None = None
    undated_qualifying_rmse: float | None = None
    quiz_rmse: float | None = None  # on the quiz half of Netflix's qualifying set
    probe_ndcg: float | None = None
    probe_recall: float | None = None
    qualifying_ndcg: float | None = None
    qualifying_recall: float | None = None
    qualifying_mrr: float | None = None
    epochs: float | None = None
    retrain_epochs: float | None = None
    deviation: float | None = None  # how far some RMSEs lie apart, in the studies that work it out
    gain_over: str | None = None  # the figure is by how much `of` beats this row
    tolerance: float = Field(0, ge=0)
    reason: str = ""  # for the tolerance
    both_ways: bool = False  # being better by more than the tolerance is a miss too
    approximate: str = ""  # why the difference gets no verdict
    name: str = ""
    table: str = ""  # these three place it in a published table
    row: str = ""  # `of`, if not given
    column: str = ""

    @model_validator(mode="after")
    def _has_one_figure(self) -> Self:
        if sum(getattr(self, metric) is not None for metric in METRICS) != 1:
            raise ValueError(f"give exactly one of {', '.join(METRICS)}")
        return self

    @property
    def metric(self) -> str:
        return next(metric for metric in METRICS if getattr(self, metric) is not None)

    @property
    def _higher_is_better(self) -> bool:
        return self.metric.endswith(_LIST_FIGURES)

    def verdict(self, measured: float | None, why_not: str = "") -> Verdict:
        """With no figure it is `missed`, or `not-run` if there is a reason why it could not be measured."""
        expected = getattr(self, self.metric)
        status: Status
        if measured is None:
            status = "not-run" if why_not else "missed"
        elif self.approximate:
            status = "approximate"
        else:
            shortfall = expected - measured if self.gain_over or self._higher_is_better else measured - expected
            status = "met" if (abs(shortfall) if self.both_ways else shortfall) <= self.tolerance + 1e-12 else "missed"
        gain = f" gain over {self.gain_over}" if self.gain_over else ""
        cell = f"{self.row or self.of}: {self.column or self.metric + gain}"
        return Verdict(
            name=self.name or (f"{self.table}, {cell}" if self.table else cell),
            expected=expected,
            measured=measured,
            status=status,
            metric=self.metric,
            note=why_not if measured is None else self.approximate,
            row=self.row or (self.of if self.column else ""),
            **self.model_dump(include={"of", "gain_over", "tolerance", "reason", "table", "column"}),
        )

    def check(self, rows: Mapping[str, Row]) -> Verdict:
        """A row that is absent, because its member failed, misses its targets."""
        names = [self.of, self.gain_over] if self.gain_over else [self.of]
        if any(name not in rows for name in names):
            return self.verdict(None)
        measured = self._figure(rows, self.metric)
        if measured is None:
            return self.verdict(None, _HOW_TO_GET.get(self.metric, f"this run has no {self.metric}"))
        verdict = self.verdict(measured)
        if not self.gain_over:
            verdict.spread = rows[self.of].spread.get(self.metric)
        if self.metric.startswith("fitted_probe"):
            verdict.held_out = self._figure(rows, self.metric.replace("fitted_probe", "qualifying"))
        return verdict

    def _figure(self, rows: Mapping[str, Row], metric: str) -> float | None:
        own, other = (
            getattr(rows[name], metric, rows[name].settings.get(metric))
            for name in (self.of, self.gain_over or self.of)
        )
        if own is None or other is None:
            return None
        if not self.gain_over:
            return own
        return own - other if self._higher_is_better else other - own


METRICS = [
    name for name in Target.__annotations__ if name.endswith(("rmse", "mae", "epochs", "deviation", *_LIST_FIGURES))
]


def tally(statuses: Iterable[str]) -> str:
    """Such as `11 met, 1 missed`."""
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]} {words}" for status, words in STATUS_WORDS.items() if counts[status])


def check_targets(targets: Sequence[Target], leaderboard: Sequence[Row]) -> list[Verdict]:
    rows = {row.name: row for row in leaderboard}
    return [target.check(rows) for target in targets]
