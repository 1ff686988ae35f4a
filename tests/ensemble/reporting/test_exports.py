import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import ensemble


def names_of(run):
    return [*(row.name for row in run.results.leaderboard), "the mean rating"]


def cells_of(markup):
    rows = ElementTree.fromstring(f"<div>{markup}</div>").findall(".//tbody/tr")
    assert not any(len(row[1]) for row in rows)
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def test_markdown_renders_to_the_names_and_figures(own_run):
    own_run.results.leaderboard[0].name = "*a* `b` [c](d) ~~e~~ &amp; _f_"
    rows = cells_of(rendered(own_run.to_markdown()))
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


@pytest.mark.parametrize("objective", ["folds", "ranking"])
def test_every_format_has_the_deviations_and_marks_the_best(request, objective):
    run = request.getfixturevalue(objective)
    key, choose = ("qualifying_rmse", min) if objective == "folds" else ("qualifying_ndcg", max)
    by_fold = pd.concat(ensemble.Run.open(run.folder / fold).leaderboard for fold in run.results.runs)
    expected = by_fold.groupby("name")[key].agg(["mean", "std"])
    best = expected.index[expected["mean"] == choose(expected["mean"])]  # a blend can tie with its best member

    in_csv = pd.read_csv(io.StringIO(run.to_csv()), index_col="name", keep_default_na=False)
    in_pandas = run.leaderboard.set_index("name")
    markdown, latex = run.to_markdown(), run.to_latex()
    for name, (mean, deviation) in expected.iterrows():
        assert float(in_csv.loc[name, f"{key}_deviation"]) == pytest.approx(deviation)
        assert in_pandas.loc[name, f"{key}_deviation"] == pytest.approx(deviation)
        assert (key in in_csv.loc[name, "best"].split()) == (name in best)
        stars = "**" if name in best else ""
        assert f"| {stars}{mean:.4f}{stars} ± {deviation:.4f} |" in markdown
        assert rf"$\pm${deviation:.4f}" in latex
        assert (rf"\textbf{{{mean:.4f}}}" in latex) == (name in best)
    assert f"standard deviations over {len(run.results.runs)} folds" in markdown


def test_a_deviation_has_the_unit_and_the_digits_of_its_mean(own_run):
    row = own_run.results.leaderboard[0]
    row.epochs, row.seconds = 18.2, 300
    row.spread = {"epochs": 2.683, "seconds": 6}
    assert "| 18.2 ± 2.7 | 5.0 min ± 0.1 min |" in own_run.to_markdown()


def test_large_errors_get_fewer_decimals(own_run):
    own_run.results.leaderboard[0].probe_rmse = 70796.2865
    assert "| 70796.3 |" in own_run.to_markdown()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdfLaTeX")
def test_latex_compiles_and_fits_the_page(own_run, folds, ranking, tmp_path):
    names = [r"\input{x} %a & $b$ #1 _^~", '[0.1] *x "q" --- !` <|>', "中文 Łódź ąę 🙂", "W" * 120]
    rows = own_run.results.leaderboard
    own_run.results.leaderboard = [rows[0].changed(name=f"{name} {n}") for n in range(30) for name in names]
    own_run.results.title = names[0] + names[1]
    tables = [own_run.to_latex(), folds.to_latex("biases"), ranking.to_latex("(most popular)")]
    document = "\n".join([r"\documentclass{article}\begin{document}", *tables, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(document, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert b"Overfull" not in log
    assert b"too large" not in log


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
