"""Verdicts laid out as the published tables that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ensemble.storage.results import Verdict

_COMPARISONS = (
    "A figure agrees if it lies within the tolerance of the published one. Otherwise it is better or worse, "
    "and a worse one is never met."
)
_DIFFERING = (
    "A figure that differs is worse for a reason that no reading of the paper explains. "
    "It is a miss if it gets worse than the recorded figure."
)
_CLAIMS = (
    "A claim holds, and is met, only if the 95% interval of its gain lies above zero. It is undecided if the interval "
    "includes zero, and contradicted if it lies below. The intervals are not corrected for the number of claims."
)


def legend(verdicts: Sequence[Verdict]) -> list[str]:
    """What the words in these verdicts mean."""
    sentences = []
    if any(verdict.comparison and not verdict.interval for verdict in verdicts):
        sentences.append(_COMPARISONS)
    if any(verdict.recorded is not None for verdict in verdicts):
        sentences.append(_DIFFERING)
    if any(verdict.interval for verdict in verdicts):
        sentences.append(_CLAIMS)
    return sentences


@dataclass
class TargetTable:
    title: str  # empty for the targets that belong to no published table
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def rows(self) -> dict[str, dict[str, list[Verdict]]]:
        """The verdicts by row and then by column."""
        rows: dict[str, dict[str, list[Verdict]]] = {}
        for verdict in self.verdicts:
            cells = rows.setdefault(verdict.row or verdict.name, {})
            cells.setdefault(verdict.column or verdict.metric, []).append(verdict)
        return rows

    @property
    def columns(self) -> list[str]:
        columns: list[str] = []
        for cells in self.rows.values():
            columns += [column for column in cells if column not in columns]
        return columns

    @property
    def common_tolerance(self) -> float | None:
        tolerances = {verdict.tolerance for verdict in self.verdicts if verdict.status != "approximate"}
        return tolerances.pop() if len(tolerances) == 1 else None

    @property
    def footnotes(self) -> list[str]:
        texts = []
        for verdict in self.verdicts:
            texts += [verdict.reason, verdict.reading, verdict.note]
        return [text for text in dict.fromkeys(texts) if text]

    @property
    def legend(self) -> list[str]:
        return legend(self.verdicts)


def target_tables(verdicts: Sequence[Verdict]) -> list[TargetTable]:
    """The published tables in their order, and last the targets that belong to none."""
    tables: dict[str, TargetTable] = {}
    for verdict in verdicts:
        tables.setdefault(verdict.table, TargetTable(verdict.table)).verdicts.append(verdict)
    return sorted(tables.values(), key=lambda table: not table.title)


def _decimals(verdict: Verdict) -> int:
    if verdict.metric == "deviation":
        return 6
    if verdict.metric == "improvement_over_cinematch":
        return 2
    return 5 if verdict.interval else 4  # an interval may clear zero by less than 0.0001


def target_figure(value: float, verdict: Verdict, sign: str = "") -> str:
    """One of the verdict's figures as text. With the `sign` "+", a positive one has its sign too."""
    if verdict.metric in ("epochs", "retrain_epochs", "seconds"):
        return f"{round(value, 1):{sign}g}"
    return f"{value:{sign}.{_decimals(verdict)}f}"
