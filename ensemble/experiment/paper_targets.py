"""Targets that stand for a figure in a paper. They have figures and keys that no other experiment needs."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from ensemble.experiment.targets import ROUNDING, Target
from ensemble.storage.migrations import current_target
from ensemble.storage.results import Comparison, Row, Status, StudyRow, Verdict

CINEMATCH_QUIZ_RMSE = 0.9514  # of Netflix's own recommender

_NO_QUIZ = "the quiz ratings are absent; put qualifying.txt and judging.txt beside Netflix's other files"
# Each figure that is tuned on the rows that it reports, with the one that has no such advantage.
HELD_OUT_METRICS = {"fitted_probe_rmse": "qualifying_rmse", "fitted_probe_mae": "qualifying_mae"}


class PaperTarget(Target):
    """A published figure. A target with any of these keys is one, and its verdict says how ours compares with it."""

    lower_is_better: ClassVar[tuple[str, ...]] = (
        *Target.lower_is_better,
        "fitted_probe_rmse",
        "fitted_probe_mae",
        "quiz_rmse",
        "epochs",
        "retrain_epochs",
        "seconds",
        "deviation",
    )
    higher_is_better: ClassVar[tuple[str, ...]] = (*Target.higher_is_better, "improvement_over_cinematch")

    fitted_probe_rmse: float | None = Field(
        None, description="The RMSE on the probe, with a blend's weights fitted on those very rows, as in the paper."
    )
    fitted_probe_mae: float | None = Field(None, description="The MAE of the same predictions.")
    quiz_rmse: float | None = Field(None, description="The RMSE on the quiz half of Netflix's qualifying set.")
    improvement_over_cinematch: float | None = Field(
        None, description="By how many per cent the quiz RMSE is below Cinematch's 0.9514."
    )
    epochs: float | None = Field(None, description="The number of epochs that was best on the probe.")
    retrain_epochs: float | None = Field(None, description="The same, for the retraining of the users.")
    seconds: float | None = Field(None, description="The time that training took.")
    deviation: float | None = Field(
        None, description="How far RMSEs lie apart, in the procedures `probe-reliability` and `held-back`."
    )

    both_ways: bool = Field(False, description="Whether being better by more than the tolerance is a miss too.")
    approximate: str = Field("", description="Why the figure cannot be judged. The difference is then only shown.")
    differs: str = Field(
        "", description="Why ours is known to be worse by more than the tolerance. It then differs, and is not met."
    )
    recorded: float | None = Field(
        None, description="With `differs`: a figure of ours. To be worse than this is a miss."
    )
    reading: str = Field("", description="How we read the paper where it is silent, such as which predictions count.")
    table: str = Field("", description="The published table. The report lays its targets out by row and column.")
    row: str = Field("", description="The row in that table. It is `of` if not given.")
    column: str = Field("", description="The column in that table.")

    @model_validator(mode="after")
    def _a_difference_is_guarded(self) -> Self:
        if bool(self.differs) != (self.recorded is not None):
            raise ValueError("differs and recorded go together")
        if self.differs and self.approximate:
            raise ValueError("an approximate figure is not judged, so it cannot differ")
        return self

    def figure_of(self, row: Row, metric: str) -> float | None:
        match metric:
            case "improvement_over_cinematch":
                return None if row.quiz_rmse is None else 100 * (1 - row.quiz_rmse / CINEMATCH_QUIZ_RMSE)
            case "retrain_epochs":
                return row.settings.get(metric)
            case "deviation":
                return row.figures.get(metric) if isinstance(row, StudyRow) else None
        return super().figure_of(row, metric)

    def why_unmeasured(self) -> str:
        needs_quiz = self.metric in ("quiz_rmse", "improvement_over_cinematch")
        return _NO_QUIZ if needs_quiz else super().why_unmeasured()

    def _comparison(self, measured: float) -> Comparison:
        shortfall = self.shortfall(measured, self.expected)
        if abs(shortfall) <= self.tolerance + ROUNDING:
            return "agrees"
        return "worse" if shortfall > 0 else "better"

    def _status(self, measured: float) -> Status:
        comparison = self._comparison(measured)
        if comparison == "agrees":
            return "met"
        if comparison == "better":
            return "missed" if self.both_ways else "met"
        if self.recorded is not None and self.shortfall(measured, self.recorded) <= ROUNDING:
            return "differs"
        return "missed"

    def _label(self) -> str:
        cell = f"{self.row or self.of}: {self.column or self.figure_label}"
        return self.name or (f"{self.table}, {cell}" if self.table else cell)

    def verdict(self, measured: float | None, why_not: str = "") -> Verdict:
        verdict = super().verdict(measured, why_not)
        verdict = verdict.changed(
            name=self._label(),
            reading=self.reading,
            table=self.table,
            row=self.row or (self.of if self.column else ""),
            column=self.column,
        )
        if measured is None:
            return verdict
        if self.approximate:
            return verdict.changed(status="approximate", note=self.approximate)
        status = self._status(measured)
        return verdict.changed(
            status=status,
            comparison=self._comparison(measured),
            recorded=self.recorded,
            note=self.differs if status == "differs" else "",
        )

    def check(self, rows: Mapping[str, Row]) -> Verdict:
        verdict = super().check(rows)
        if verdict.measured is None or self.metric not in HELD_OUT_METRICS:
            return verdict
        return verdict.changed(held_out=self.measure(rows, HELD_OUT_METRICS[self.metric]))


_PAPER_KEYS = PaperTarget.model_fields.keys() - Target.model_fields.keys()


def _of_its_own_class(given: Any) -> Target:
    if not isinstance(given, dict):
        return Target.model_validate(given)
    keys = current_target(given)
    return PaperTarget.model_validate(keys) if keys.keys() & _PAPER_KEYS else Target.model_validate(keys)


AnyTarget = Annotated[PaperTarget | Target, BeforeValidator(_of_its_own_class)]
