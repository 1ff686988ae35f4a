"""A study's verdicts as text."""

from collections.abc import Sequence

from ensemble.experiment.targets import tally
from ensemble.paper.study import Findings
from ensemble.storage.results import Verdict
from ensemble.text import markdown_text

HEADER = ("target", "expected", "ours", "spread", "difference", "tolerance", "held out", "status")

_TUNED = "As in the paper, epochs, alphas and regression weights are chosen on the rows that are reported."


def cells(verdict: Verdict) -> list[str | None]:
    """One for each column of `HEADER`."""
    digits = 1 if verdict.metric.endswith("epochs") else 5 if verdict.metric == "deviation" else 4

    def number(figure: float | None, sign: str = "") -> str | None:
        return None if figure is None else f"{figure:{sign}.{digits}f}"

    expected, measured = verdict.expected, verdict.measured
    return [
        verdict.name,
        number(expected),
        number(measured),
        number(verdict.spread),
        number(None if measured is None else measured - expected, "+"),
        number(verdict.tolerance or None),
        number(verdict.held_out),
        verdict.status,
    ]


def notes_on(findings: Findings, verdicts: Sequence[Verdict]) -> list[str]:
    """The data with its makers, the protocol, and each reason once."""
    notes = []
    if data := findings.data:
        credit = f" ({data.credit})" if data.credit else ""
        notes.append(f"Data: {'SYNTHETIC, ' if data.synthetic else ''}{data.name}{credit}.")
    notes += (
        [_TUNED]
        if any(verdict.metric.startswith("fitted_probe") and verdict.measured is not None for verdict in verdicts)
        else []
    )
    notes += findings.notes
    for verdict in verdicts:
        if verdict.note:
            notes.append(f"{verdict.status.capitalize()}: {verdict.note}.")
        elif verdict.reason:
            slack = f"Tolerance {verdict.tolerance:g}" if verdict.tolerance else "No tolerance"
            notes.append(f"{slack}: {verdict.reason}.")
    notes += [f"Failed: {failure.name}: {failure.reason}." for failure in findings.failures]
    return list(dict.fromkeys(notes))


def markdown(title: str, verdicts: Sequence[Verdict], notes: Sequence[str]) -> str:
    columns = [column for column in zip(HEADER, *map(cells, verdicts), strict=True) if any(column[1:])]
    head, *rows = ([markdown_text(cell or "") for cell in row] for row in zip(*columns, strict=True))
    rule = ["---" if name in ("target", "status") else "---:" for name in head]
    table = [f"| {' | '.join(row)} |" for row in (head, rule, *rows)]
    counts = tally(verdict.status for verdict in verdicts)
    opening = [f"# {markdown_text(title)}", "", f"Made by `ensemble reproduce`: {counts}.", ""]
    return "\n".join([*opening, *(f"- {markdown_text(note)}" for note in notes), "", *table, ""])
