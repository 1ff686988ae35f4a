"""Verdicts laid out as the published tables that they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ensemble.storage.results import Verdict


@dataclass
class TargetTable:
    title: str  # empty for the targets that belong to no published table
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for cells in self.rows.values() for column in cells))

    @property
    def rows(self) -> dict[str, dict[str, list[Verdict]]]:
        rows: dict[str, dict[str, list[Verdict]]] = {}
        for verdict in self.verdicts:
            cells = rows.setdefault(verdict.row or verdict.name, {})
            cells.setdefault(verdict.column or verdict.metric, []).append(verdict)
        return rows

    @property
    def common_tolerance(self) -> float | None:
        tolerances = {verdict.tolerance for verdict in self.verdicts if verdict.status != "approximate"}
        return tolerances.pop() if len(tolerances) == 1 else None

    @property
    def footnotes(self) -> list[str]:
        return list(dict.fromkeys(text for verdict in self.verdicts for text in (verdict.note, verdict.reason) if text))


def target_tables(verdicts: Sequence[Verdict]) -> list[TargetTable]:
    tables: dict[str, TargetTable] = {}
    for verdict in verdicts:
        tables.setdefault(verdict.table, TargetTable(verdict.table)).verdicts.append(verdict)
    return sorted(tables.values(), key=lambda table: not table.title)


def target_figure(value: float, verdict: Verdict, sign: str = "") -> str:
    if verdict.metric.endswith("epochs"):
        return f"{round(value, 1):{sign}g}"
    return f"{value:{sign}.{6 if verdict.metric == 'deviation' else 4}f}"
