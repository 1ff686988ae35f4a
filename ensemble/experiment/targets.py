"""Figures that a run should reach, and the verdicts on them."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from members.contract import Settings

Row = Mapping[str, Any]


class Target(Settings):
    """Give one of the figures. It is met if ours is no worse by more than the tolerance."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    of: str  # a row of the leaderboard
    probe_rmse: float | None = None
    probe_mae: float | None = None
    fitted_probe_rmse: float | None = None  # with the blend's weights fitted on the same rows, as the paper reports
    fitted_probe_mae: float | None = None
    qualifying_rmse: float | None = None
    qualifying_mae: float | None = None
    undated_qualifying_rmse: float | None = None
    epochs: float | None = None
    gain_over: str | None = None  # the figure is by how much `of` beats this row
    tolerance: float = Field(0, ge=0)
    reason: str = ""  # for the tolerance
    both_ways: bool = False  # being better by more than the tolerance is a miss too
    approximate: str = ""  # why the difference gets no verdict
    name: str = ""
    table: str = ""  # these three place it in a published table
    row: str = ""
    column: str = ""

    @model_validator(mode="after")
    def _has_one_figure(self) -> Self:
        if sum(getattr(self, metric) is not None for metric in METRICS) != 1:
            raise ValueError(f"give exactly one of {', '.join(METRICS)}")
        return self

    @property
    def metric(self) -> str:
        return next(metric for metric in METRICS if getattr(self, metric) is not None)

    def verdict(self, measured: float | None, why_not: str = "") -> dict[str, Any]:
        """With no figure it is `missed`, or `not-run` if there is a reason why it could not be measured."""
        expected = getattr(self, self.metric)
        if measured is None:
            status = "not-run" if why_not else "missed"
        elif self.approximate:
            status = "approximate"
        else:
            shortfall = expected - measured if self.gain_over else measured - expected
            status = "met" if (abs(shortfall) if self.both_ways else shortfall) <= self.tolerance + 1e-12 else "missed"
        gain = f" gain over {self.gain_over}" if self.gain_over else ""
        return {
            "name": self.name or f"{self.of}: {self.metric}{gain}",
            "expected": expected,
            "measured": measured,
            "status": status,
            "metric": self.metric,
            "note": why_not if measured is None else self.approximate,
            **self.model_dump(include={"of", "gain_over", "tolerance", "reason", "table", "row", "column"}),
        }

    def check(self, rows: Mapping[str, Row]) -> dict[str, Any]:
        """A row that is absent, because its member failed, misses its targets."""
        names = [self.of, self.gain_over] if self.gain_over else [self.of]
        if any(name not in rows for name in names):
            return self.verdict(None)
        figures = [rows[name].get(self.metric) for name in names]
        if None in figures:
            return self.verdict(None, f"this run has no {self.metric}")
        return self.verdict(figures[1] - figures[0] if self.gain_over else figures[0])  # type: ignore[operator]


METRICS = [name for name in Target.__annotations__ if name.endswith(("rmse", "mae", "epochs"))]


def check_targets(targets: Sequence[Target], leaderboard: Sequence[Row]) -> list[dict[str, Any]]:
    rows = {row["name"]: row for row in leaderboard}
    return [target.check(rows) for target in targets]
