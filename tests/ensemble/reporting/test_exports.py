import csv
import io
import re
from xml.etree import ElementTree

from markdown_it import MarkdownIt

import ensemble


def names_of(run):
    return [*(row.name for row in run.results.leaderboard), "the mean rating"]


def cells_of(markup):
    rows = ElementTree.fromstring(f"<div>{markup}</div>").findall(".//tbody/tr")
    assert not any(len(cell) for row in rows for cell in row)
    return [[cell.text for cell in row] for row in rows]


def test_markdown_renders_to_the_names_and_figures(own_run):
    own_run.results.leaderboard[0].name = "*a* `b` [c](d) ~~e~~ &amp; _f_"
    rows = cells_of(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(own_run.to_markdown()))
    assert [row[1] for row in rows] == names_of(own_run)
    assert [row[3] for row in rows[:-1]] == [f"{row.probe_rmse:.4f}" for row in own_run.results.leaderboard]


def test_the_notebook_table_holds_names_as_text(run):
    assert [row[1] for row in cells_of(run._repr_html_())] == names_of(run)


def test_csv_has_every_digit_and_no_formula(run):
    rows = list(csv.DictReader(io.StringIO(run.to_csv())))
    assert [row["name"] for row in rows] == [name.replace("=", "'=") for name in names_of(run)]
    assert [float(row["qualifying_rmse"]) for row in rows[:-1]] == list(run.leaderboard.qualifying_rmse)


def test_latex_escapes_what_it_would_obey(run):
    lines = [line for line in run.to_latex().splitlines() if line.endswith(r"\\")]
    cells = [re.split(r"(?<!\\)&", line) for line in lines]
    assert len({len(row) for row in cells}) == 1
    names = {row[1].strip() for row in cells}
    assert {r"a\_b \& \$c\$", r"\textless{}script\textgreater{}", r"p[0.1] \textbar{} \textbackslash{}x"} <= names
    assert not re.search(r"(?<!\\)[%$_#]", run.to_latex())


def test_a_line_break_in_a_name_adds_no_row(run, own_run):
    own_run.results.leaderboard[0].name = "one\n\ntwo\x1b\ud800"
    for format in ("markdown", "csv", "latex"):
        ours, usual = (ensemble.report(one, format=format).encode() for one in (own_run, run))
        assert ours.count(b"\n") == usual.count(b"\n")
        assert b"\x1b" not in ours


def test_every_format_says_when_the_data_is_synthetic(run, own_run):
    own_run.results.data.synthetic = True
    for export in ("to_markdown", "to_csv", "to_latex", "_repr_html_"):
        assert "synthetic" in getattr(own_run, export)().lower()
        assert "synthetic" not in getattr(run, export)().lower()
    page = ensemble.report(own_run).read_text()
    assert page.index("Synthetic data") < page.index("<h1>")
