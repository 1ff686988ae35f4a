"""The leaderboard as Markdown, CSV, LaTeX or a bare HTML table. Each format keeps names as text in its own way."""

import csv
import html
import io
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ensemble.reporting.standings import Entry, Standings
from ensemble.text import markdown_text, printable, spreadsheet_text

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def rating_units(value: float) -> str:
    return f"{value:.4f}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def memory(size: float) -> str:
    if size < 2**30:
        return "<1 MiB" if size < 2**20 else f"{size / 2**20:.0f} MiB"
    return f"{size / 2**30:.1f} GiB"


class Column(NamedTuple):
    key: str
    heading: str
    values: list[Any]  # one for each entry; None where it has none
    spelling: Callable[[float], str] | None  # None for text

    def text(self, value: Any) -> str:
        return "" if value is None else self.spelling(value) if self.spelling else printable(value)


def columns_of(standings: Standings, entries: Sequence[Entry]) -> list[Column]:
    """Those that have a value."""

    def from_rows(key: str, heading: str, spelling: Callable[[float], str] | None = rating_units) -> Column:
        return Column(key, heading, [getattr(entry.row, key) for entry in entries], spelling)

    def uses(entry: Entry) -> str | None:
        inputs = {"T": entry.row.uses_times, "Q": entry.row.uses_qualifying_pairs}
        return " ".join(letter for letter, used in inputs.items() if used) or None

    columns = [
        Column("rank", "Rank", [entry.rank for entry in entries], str),
        Column("run", "Run", [e.run.label if standings.several and e.rank else None for e in entries], None),
        from_rows("name", "Name", None),
        from_rows("kind", "Kind", None),
        from_rows("probe_rmse", "Probe RMSE"),
        from_rows("qualifying_rmse", "Qualifying RMSE"),
        from_rows(f"{standings.part}_mae", f"{standings.part.capitalize()} MAE"),
        Column("gain", "Gain", [standings.gain(entry) for entry in entries], "{:.2%}".format),
        from_rows("epochs", "Epochs", "{:.4g}".format),
        from_rows("seconds", "Time", duration),
        from_rows("memory_bytes", "Memory", memory),
        Column("uses", "Uses", [uses(entry) for entry in entries], None),
    ]
    return [column for column in columns if any(value is not None for value in column.values)]


def _all_columns(standings: Standings) -> list[Column]:
    return columns_of(standings, [*standings.entries, standings.baseline])


def _lines(columns: Sequence[Column], escape: Callable[[str], str]) -> list[tuple[str, ...]]:
    """The headings, and then the rows."""
    cells = ([column.heading, *(escape(column.text(value)) for value in column.values)] for column in columns)
    return list(zip(*cells, strict=True))


def to_markdown(standings: Standings) -> str:
    columns = _all_columns(standings)
    headings, *rows = _lines(columns, markdown_text)
    lines = [headings, tuple("---:" if column.spelling else ":---" for column in columns), *rows]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"Table: {markdown_text(printable(standings.caption))}\n\n{table}"


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # two hyphens would be set as a dash


def _stacked(heading: str) -> str:
    return r"\shortstack[r]{" + heading.replace(" ", r"\\") + "}" if " " in heading else heading


def to_latex(standings: Standings) -> str:
    """It needs no package."""
    columns = _all_columns(standings)
    narrow = [column._replace(heading=_stacked(column.heading)) for column in columns]
    headings, *rows = (" & ".join(line) + r" \\" for line in _lines(narrow, _latex_text))
    lines = [
        r"\begin{table}",
        r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{_latex_text(printable(standings.caption))}}}",
        rf"\begin{{tabular}}{{{''.join('r' if column.spelling else 'l' for column in columns)}}}",
        *(r"\hline", headings, r"\hline", *rows, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(standings: Standings) -> str:
    """With every digit, and with the data's name on each row, since there is no caption."""
    columns, data = _all_columns(standings), standings.data
    name = f"synthetic: {data.name}" if data.synthetic and data.name != "synthetic" else data.name
    columns.append(Column("data", "Data", [name] * len(columns[0].values), None))
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(column.key for column in columns)
    cells = (c.values if c.spelling else [spreadsheet_text(c.text(value)) for value in c.values] for c in columns)
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue()


def to_notebook(standings: Standings) -> str:
    """The two classes keep MathJax from setting a name like `$c$` as a formula."""
    headings, *rows = _lines(_all_columns(standings), html.escape)
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(printable(standings.caption))}</caption>'
        f"<thead><tr><th>{'</th><th>'.join(headings)}</th></tr></thead><tbody>"
        + "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
        + "</tbody></table>"
    )


EXPORTS = {"markdown": to_markdown, "csv": to_csv, "latex": to_latex}
