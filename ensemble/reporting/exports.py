"""The leaderboard as Markdown, as CSV or as a bare HTML table. Each format keeps names as text in its own way."""

import csv
import html
import io
from collections.abc import Callable, Sequence

from ensemble.reporting.standings import Standing
from ensemble.reporting.table import LeaderboardTable
from ensemble.text import markdown_text, printable, spreadsheet_text


def _cell_texts(table: LeaderboardTable, standing: Standing, escape: Callable[[str], str], bold: str) -> list[str]:
    """`bold` is a pattern, with `{}` for the text."""
    texts = []
    for column in table.columns.values():
        cell = column.cells[standing]
        text = escape(cell.text)
        if cell.is_best:
            text = bold.format(text)
        if cell.deviation_text:
            text += f" ± {escape(cell.deviation_text)}"
        if cell.mark:
            text += " " + escape(cell.mark)
        texts.append(text)
    return texts


def to_markdown(table: LeaderboardTable) -> str:
    columns = table.columns.values()
    lines = [
        [column.heading for column in columns],
        [":---" if column.is_text else "---:" for column in columns],
        *(_cell_texts(table, standing, markdown_text, "**{}**") for standing in table.standings.all),
    ]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"Table: {markdown_text(table.caption)}\n\n{body}"


def to_notebook(table: LeaderboardTable) -> str:
    """The two classes keep MathJax from setting a name like `$c$` as a formula."""
    headings = "".join(f"<th>{column.heading}</th>" for column in table.columns.values())
    body = ""
    for standing in table.standings.all:
        texts = _cell_texts(table, standing, html.escape, "<b>{}</b>")
        body += "<tr>" + "".join(f"<td>{text}</td>" for text in texts) + "</tr>"
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(table.caption)}</caption>'
        f"<thead><tr>{headings}</tr></thead><tbody>{body}</tbody></table>"
    )


def _csv_columns(table: LeaderboardTable) -> dict[str, Sequence[float | str | None]]:
    """CSV has neither a caption nor bold, so the last columns say what those would."""
    rows = table.standings.all
    data = table.standings.data
    cells_of = {key: [column.cells[row] for row in rows] for key, column in table.columns.items() if key != "p"}
    columns: dict[str, Sequence[float | str | None]] = {}
    for key, cells in cells_of.items():
        columns[key] = [cell.value for cell in cells]

    name = f"synthetic: {data.name}" if data.synthetic and data.name != "synthetic" else data.name
    columns["data"] = [name] * len(rows)
    columns["best"] = [_best_in(table, row) for row in rows]
    for key, cells in cells_of.items():
        if any(cell.deviation is not None for cell in cells):
            columns[f"{key}_deviation"] = [cell.deviation for cell in cells]
    for key, cells in cells_of.items():
        if any(cell.p_value is not None for cell in cells):
            columns[f"{key}_p"] = [cell.p_value for cell in cells]
            columns[f"{key}_significantly"] = [cell.significantly for cell in cells]
    if table.significance:
        columns["baseline"] = [table.significance.baseline.label] * len(rows)
        columns["test"] = [table.test_method] * len(rows)
    return columns


def _best_in(table: LeaderboardTable, standing: Standing) -> str:
    return " ".join(key for key, column in table.columns.items() if column.cells[standing].is_best)


def to_csv(table: LeaderboardTable) -> str:
    """With every digit."""
    columns = _csv_columns(table)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for line in zip(*columns.values(), strict=True):
        writer.writerow(spreadsheet_text(printable(value)) if isinstance(value, str) else value for value in line)
    return text.getvalue()
