"""A study's verdicts as text."""

from collections.abc import Sequence

from ensemble.experiment.paper_targets import HELD_OUT_METRICS
from ensemble.experiment.targets import tally
from ensemble.paper.findings import Findings
from ensemble.reporting.target_tables import legend, target_figure
from ensemble.storage.results import Verdict
from ensemble.text import markdown_text

_TEXT_COLUMNS = ("target", "comparison", "status")
_TUNED = "As in the paper, epochs, alphas and regression weights are chosen on the rows that are reported."


def _cells(verdict: Verdict) -> dict[str, str | None]:
    """By the column's heading."""

    def text(figure: float | None, sign: str = "") -> str | None:
        return None if figure is None else target_figure(figure, verdict, sign)

    expected: float | None = verdict.expected
    difference = None if verdict.measured is None else verdict.measured - verdict.expected
    interval = None
    if verdict.interval:  # a claim expects no figure, only a gain
        expected = difference = None
        interval = " to ".join(target_figure(end, verdict) for end in verdict.interval)
    return {
        "target": verdict.name,
        "expected": text(expected),
        "ours": text(verdict.measured),
        "95% interval": interval,
        "spread": text(verdict.spread),
        "difference": text(difference, "+"),
        "tolerance": text(verdict.tolerance or None),
        "recorded": text(verdict.recorded),
        "held out": text(verdict.held_out),
        "comparison": verdict.comparison,
        "status": verdict.status,
    }


def verdict_table(verdicts: Sequence[Verdict]) -> tuple[list[str], list[list[str | None]]]:
    """The headings, and a line for each verdict. A column without values is left out."""
    all_cells = [_cells(verdict) for verdict in verdicts]
    headings = [heading for heading in all_cells[0] if any(cells[heading] for cells in all_cells)]
    lines = []
    for cells in all_cells:
        lines.append([cells[heading] for heading in headings])
    return headings, lines


def _notes_on_one(verdict: Verdict) -> list[str]:
    notes = []
    if verdict.reading:
        notes.append(f"Reading: {verdict.reading}.")
    if verdict.reason and verdict.interval:
        notes.append(f"Interval: {verdict.reason}.")
    elif verdict.reason and verdict.measured is not None:
        slack = f"Tolerance {verdict.tolerance:g}" if verdict.tolerance else "No tolerance"
        notes.append(f"{slack}: {verdict.reason}.")
    if verdict.note:
        notes.append(f"{verdict.status.capitalize()}: {verdict.note}.")
    return notes


def notes_on(findings: Findings, verdicts: Sequence[Verdict]) -> list[str]:
    """The data with its makers, the protocol, and each reading and reason once."""
    notes = []
    if data := findings.data:
        name = f"SYNTHETIC, {data.name}" if data.synthetic else data.name
        credit = f" ({data.credit})" if data.credit else ""
        notes.append(f"Data: {name}{credit}.")
    if any(verdict.metric in HELD_OUT_METRICS and verdict.measured is not None for verdict in verdicts):
        notes.append(_TUNED)
    notes += findings.notes
    for verdict in verdicts:
        notes += _notes_on_one(verdict)
    notes += [f"Failed: {failure.name}: {failure.reason}." for failure in findings.failures]
    return list(dict.fromkeys(notes))


def _markdown_line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown(title: str, verdicts: Sequence[Verdict], notes: Sequence[str]) -> str:
    """The study's page: its tally, its notes and its verdicts."""
    headings, table = verdict_table(verdicts)
    lines = [f"# {markdown_text(title)}", "", f"Made by `ensemble reproduce`: {tally(verdicts)}.", ""]
    lines += [f"- {markdown_text(note)}" for note in [*notes, *legend(verdicts)]]
    lines += ["", _markdown_line(headings)]
    lines.append(_markdown_line(["---" if heading in _TEXT_COLUMNS else "---:" for heading in headings]))
    for cells in table:
        lines.append(_markdown_line([markdown_text(cell or "") for cell in cells]))
    return "\n".join(lines) + "\n"
