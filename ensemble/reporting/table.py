"""The leaderboard as columns of cells, which the page and every export lay out in their own way."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ensemble.reporting import spelling
from ensemble.reporting.metrics import Metric
from ensemble.reporting.significance import Significance, against_baseline
from ensemble.reporting.standings import Standing, Standings
from ensemble.storage.results import Part
from ensemble.text import printable

_SIGNIFICANCE_LEVEL = 0.05
MARKS = {"better": "*", "worse": "†"}


@dataclass(frozen=True)
class Cell:
    value: float | str | None = None
    text: str = ""
    deviation: float | None = None  # over repeated runs
    deviation_text: str = ""
    is_best: bool = False  # in its column
    p_value: float | None = None  # of the test against the baseline
    significantly: Literal["better", "worse"] | None = None

    @property
    def mark(self) -> str:
        return MARKS[self.significantly] if self.significantly else ""


@dataclass(frozen=True)
class TableColumn:
    key: str
    heading: str
    cells: dict[Standing, Cell]
    is_text: bool = False


@dataclass(frozen=True)
class LeaderboardTable:
    standings: Standings
    columns: dict[str, TableColumn]  # by key; only those with a value
    significance: Significance | None

    @property
    def test_method(self) -> str:
        """How the rows were tested against the baseline, in words."""
        assert self.significance
        standings = self.standings
        totals = [metric.user_total for metric in standings.metrics]
        compared = f"{', '.join(totals[:-1])} or {totals[-1]}"
        if standings.repeats:
            compared += f" across {standings.repeats}"
        return (
            f"two-sided paired t-test over {self.significance.users:,} users, of each user's {compared}, "
            f"with Holm's correction for {spelling.counted(len(self.significance.tests), 'comparison')}"
        )

    @property
    def test_words(self) -> str:
        """What the marks and the column p mean."""
        assert self.significance
        baseline = self.significance.baseline.label
        return (
            f"{MARKS['better']} marks a figure that is better than that of {baseline} at p < {_SIGNIFICANCE_LEVEL}, "
            f"and {MARKS['worse']} one that is worse ({self.test_method}). "
            f"The column p is the corrected p-value of the {self.standings.part} {self.standings.metric.name}."
        )

    @property
    def caption(self) -> str:
        standings = self.standings
        data = standings.data
        rows = [standing.row for standing in standings.all]
        source = "Synthetic data" if data.synthetic else "Data"
        credit = f" ({data.credit})" if data.credit else ""
        direction = "higher" if standings.metric.higher_is_better else "lower"
        sentences = [
            f"{standings.title}.",
            f"{source}: {data.name}{credit}, {data.split_words}.",
            f"Ranked by probe (validation) {standings.metric.name}; {direction} is better, and the best is in bold.",
        ]
        if standings.part == "qualifying":
            sentences.append("No choice was made on the qualifying (test) set.")
        if standings.repeats:
            sentences.append(f"Figures are means ± standard deviations over {standings.repeats}.")
        if self.significance:
            sentences.append(self.test_words)
        if any(row.uses_times for row in rows):
            sentences.append("T: uses the queries' times.")
        if any(row.uses_qualifying_pairs for row in rows):
            sentences.append("Q: uses the qualifying pairs, without their ratings.")
        return printable(" ".join(sentences))


def _number_cell(value: float | None, spell: Callable[[float], str], deviation: float | None = None) -> Cell:
    if value is None:
        return Cell()
    if deviation is None:
        return Cell(value, spell(value))
    if spell is spelling.duration:
        return Cell(value, spell(value), deviation, spelling.duration(deviation, like=value))
    if spell is spelling.memory:  # it is too rough a figure to print a deviation for
        return Cell(value, spell(value), deviation)
    return Cell(value, spell(value), deviation, spell(deviation))


def _uses(standing: Standing) -> str:
    letters = {"T": standing.row.uses_times, "Q": standing.row.uses_qualifying_pairs}
    return " ".join(letter for letter, is_used in letters.items() if is_used)


class _ColumnMaker:
    def __init__(self, standings: Standings, significance: Significance | None) -> None:
        self._standings = standings
        self._tests = significance.tests if significance else {}

    def texts(self, key: str, heading: str, text_of: Callable[[Standing], str]) -> TableColumn:
        cells = {}
        for standing in self._standings.all:
            text = printable(text_of(standing))
            cells[standing] = Cell(text or None, text)
        return TableColumn(key, heading, cells, is_text=True)

    def numbers(
        self, key: str, heading: str, value_of: Callable[[Standing], float | None], spell: Callable[[float], str]
    ) -> TableColumn:
        cells = {}
        for standing in self._standings.all:
            cells[standing] = _number_cell(value_of(standing), spell, standing.row.spread.get(key))
        return TableColumn(key, heading, cells)

    def field(self, key: str, heading: str, spell: Callable[[float], str]) -> TableColumn:
        """One of the fields of `Row`."""
        return self.numbers(key, heading, lambda standing: getattr(standing.row, key), spell)

    def metric(self, metric: Metric, part: Part) -> TableColumn:
        """With its best cells marked, and with their tests if this is the part that judges."""
        column = self.field(metric.field(part), f"{part.capitalize()} {metric.name}", spelling.score)
        values = [float(cell.value) for cell in column.cells.values() if cell.value is not None]
        choose = max if metric.higher_is_better else min
        best_text = spelling.score(choose(values, default=0))  # figures that look the same are tied
        for standing, cell in column.cells.items():
            cell = replace(cell, is_best=cell.text == best_text)
            test = self._tests.get((standing, metric))
            if test and part == self._standings.part:
                cell = replace(cell, p_value=test.p_value)
                if test.p_value < _SIGNIFICANCE_LEVEL:
                    cell = replace(cell, significantly="better" if test.is_better else "worse")
            column.cells[standing] = cell
        return column

    def p_value(self, standing: Standing) -> float | None:
        test = self._tests.get((standing, self._standings.metric))
        return test.p_value if test else None

    def run_label(self, standing: Standing) -> str:
        return standing.run.label if self._standings.has_several_runs and standing.rank else ""


def make_table(standings: Standings, baseline: str | None = None) -> LeaderboardTable:
    """`baseline` names the row to test the others against."""
    significance = None if baseline is None else against_baseline(standings, baseline)
    make = _ColumnMaker(standings, significance)
    part = standings.part
    main_metric, *other_metrics = standings.metrics
    columns = [
        make.numbers("rank", "Rank", lambda standing: standing.rank, str),
        make.texts("run", "Run", make.run_label),
        make.texts("name", "Name", lambda standing: standing.row.name),
        make.texts("kind", "Kind", lambda standing: standing.row.kind),
        make.metric(main_metric, "probe"),
        make.metric(main_metric, "qualifying"),
        *(make.metric(metric, part) for metric in other_metrics),
        make.field(f"{part}_catalogue_share", "Items listed", spelling.share),
        make.numbers("p", "p", make.p_value, spelling.p_value),
        make.numbers("gain", "Gain", standings.gain, spelling.share),
        make.field("epochs", "Epochs", spelling.epochs),
        make.field("seconds", "Time", spelling.duration),
        make.field("memory_bytes", "Memory", spelling.memory),
        make.texts("uses", "Uses", _uses),
    ]
    filled = [column for column in columns if any(cell.text for cell in column.cells.values())]
    return LeaderboardTable(standings, {column.key: column for column in filled}, significance)
