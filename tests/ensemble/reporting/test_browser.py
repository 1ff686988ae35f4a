import re
import shlex
import shutil

import pytest

import ensemble
from ensemble.experiment.paper_targets import PaperTarget
from ensemble.reporting import write_targets_report
from ensemble.reporting.stored import SavedModel
from support import command

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

A4_WIDTH = 703  # pixels, within the margins


@pytest.fixture(scope="module")
def tab():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())
        page = browser.new_page()
        page.set_default_timeout(10_000)
        yield page


@pytest.fixture
def visit(tab):
    """Opens a file, and fails the test if the page logs, throws, alerts or asks for anything but itself."""
    events, opened = [], []

    def note(event):
        events.append(getattr(event, "url", event))

    def open_file(path, width=1280, media="screen"):
        opened.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 700})
        tab.emulate_media(media=media)
        tab.goto(path.as_uri())
        return tab

    kinds = ("console", "pageerror", "dialog", "request")
    for kind in kinds:
        tab.on(kind, note)
    yield open_file
    for kind in kinds:
        tab.remove_listener(kind, note)
    assert events == opened


@pytest.fixture(scope="module")
def wide(experiment, tmp_path_factory):
    """A long leaderboard of long names, with supports in the hundreds and thousands."""
    members = {"W" * 60: {"model": "brismf", "epochs": 2, "factors": {"grid": list(range(1, 26))}}}
    keys = experiment | {"members": members, "targets": experiment["targets"][:3]}
    support = SavedModel.support

    def larger_support(model, side, with_events):
        return {name: 47 * count for name, count in support(model, side, with_events).items()}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SavedModel, "support", larger_support)
        return ensemble.run(keys, tmp_path_factory.mktemp("runs") / "wide", workers=1)


def column(page, key, section="#leaderboard"):
    """Each cell's text, without its small print."""
    return page.eval_on_selector(
        f"{section} [data-key={key}]",
        """heading => [...heading.closest("table").tBodies[0].rows].map(
            row => row.cells[heading.cellIndex].innerText.split("\\n")[0])""",
    )


def is_in_view(page, selector):
    """Whether both its ends are on the screen and beneath nothing else, once the page has been drawn."""
    return page.eval_on_selector(
        selector,
        """async element => {
            await new Promise(requestAnimationFrame);
            const {left, right, top} = element.getBoundingClientRect();
            return [left + 3, right - 3].every(x => element.contains(document.elementFromPoint(x, top + 8)));
        }""",
    )


def overprinted_labels(page):
    """The pairs of texts in a plot that overlap, and the texts that leave their figure."""
    return page.eval_on_selector_all(
        ".plot",
        """plots => plots.flatMap(plot => {
            const texts = [...plot.querySelectorAll("text")].map(t => [t.textContent, t.getBoundingClientRect()]);
            const edges = plot.getBoundingClientRect();
            const overlap = (a, b) =>
                a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
            return texts.flatMap(([text, box], n) => [
                ...texts.slice(0, n).filter(([, other]) => overlap(box, other)).map(([other]) => [text, other]),
                ...(box.left < edges.left - 1 || box.right > edges.right + 12 ? [text] : []),
            ]);
        })""",
    )


def test_the_figures_equal_the_results(run, visit):
    page, rows = visit(run.folder / "report.html"), [*run.results.leaderboard, run.results.baseline]
    assert column(page, "name") == [getattr(row, "name", "the mean rating") for row in rows]
    for key in ("probe_rmse", "qualifying_rmse", "qualifying_mae"):
        assert column(page, key) == [f"{getattr(row, key):.4f}" for row in rows]
    scores = [row.qualifying_rmse for row in rows]
    assert column(page, "gain") == [f"{1 - score / scores[-1]:.2%}" for score in scores[:-1]] + [""]
    assert column(page, "from_first")[-2] == f"{scores[-2] - scores[0]:+.4f}"
    assert column(page, "from_previous")[-2] == f"{scores[-2] - scores[-3]:+.4f}"
    served = next(row for row in rows if row.name == run.results.served)
    assert page.inner_text("#headline") == f"{served.qualifying_rmse:.4f}"


def test_sorting_is_by_value_both_ways_with_empty_cells_last(run, visit):
    page = visit(run.folder / "report.html")
    names, epochs = column(page, "name"), sorted(int(text) for text in column(page, "epochs") if text)
    assert sorted(map(str, epochs)) != list(map(str, epochs))
    for order in (epochs, epochs[::-1]):
        page.click("[data-key=epochs] button")
        assert column(page, "epochs") == [*map(str, order), "", ""]
    page.click("[data-key=name] button")
    assert column(page, "name")[-3:] == ["all", "p[0.1] | \\x", "the mean rating"]
    page.click("[data-key=rank] button")
    assert column(page, "name") == names


def test_names_stay_text_in_every_plot(run, experiment, visit):
    page = visit(run.folder / "report.html")
    assert page.title() == page.inner_text("h1") == experiment["title"]
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    for figure in ("#weights", "#loss-without", "#curves", "#correlations", ".support >> nth=1", "#cost"):
        assert "a_b & $c$" in page.text_content(figure)
        assert "<script>" in page.text_content(figure)


def test_targets_have_the_shape_of_their_table_and_a_verdict_in_words(run, visit):
    page, (first, second, third, _) = visit(run.folder / "report.html"), run.results.targets
    assert page.locator(".published th").all_inner_texts() == ["probe", "qualifying", "K = 40", "K = 80"]
    assert [" ".join(text.split()) for text in page.locator(".published tbody td").all_inner_texts()] == [
        f"{first.measured:.4f} better, met1 published 2.0000 tolerance 0.01",
        f"{second.measured:.4f} worse, missed published 0.1000",
        "",
        f"{third.measured:.4f} approximate2 published 0.5000",
    ]
    assert page.locator("#targets li").all_inner_texts() == ["<b>seeds</b> vary", "other data"]
    assert "=1+1: epochs" in page.inner_text(".targets")


def test_targets_say_which_side_of_their_figure_is_met(folds, ranking, visit):
    error, gain = visit(folds.folder / "report.html").locator(".targets tbody tr").all_inner_texts()
    assert "at most 1.5000" in error
    assert "at least 0.0100" in gain
    assert "at least 0.0100" in visit(ranking.folder / "report.html").inner_text(".targets")


def test_the_page_of_targets_alone(visit, tmp_path):
    target = PaperTarget(of="mf", probe_rmse=0.9, table="Table 1", row="mf", column="RMSE")
    targets = [target.verdict(None, "no Netflix data"), target.verdict(0.89).changed(row="tuned", held_out=0.895)]
    write_targets_report("The paper", targets, tmp_path / "tables.html", ["<i>a note</i>"])
    text = visit(tmp_path / "tables.html").inner_text("main")
    for expected in (
        "1 met (1 of them better than published), 1 not run",
        "published 0.9000",
        "held out 0.8950",
        "no Netflix data",
        "<i>a note</i>",
    ):
        assert expected in text


def test_a_ranking_run_shows_its_lists_figures_and_the_popular_lists(ranking, visit):
    page, rows = visit(ranking.folder / "report.html"), ranking.results.leaderboard
    assert column(page, "name") == [row.name for row in rows]
    assert [rank == "" for rank in column(page, "rank")] == [row.kind == "baseline" for row in rows]
    for key in ("probe_ndcg", "qualifying_ndcg", "qualifying_recall", "qualifying_mrr"):
        assert column(page, key) == [f"{getattr(row, key):.4f}" for row in rows]
    assert column(page, "qualifying_catalogue_share") == [f"{row.qualifying_catalogue_share:.2%}" for row in rows]
    first = next(row for row in rows if row.kind != "baseline")
    popular = ranking.results.row("(most popular)")
    assert column(page, "gain")[rows.index(first)] == f"{first.qualifying_ndcg / popular.qualifying_ndcg - 1:.2%}"
    shown = column(page, "from_first")[rows.index(popular)]
    assert shown.replace("\N{MINUS SIGN}", "-").endswith(f"{popular.qualifying_ndcg - first.qualifying_ndcg:+.4f}")
    assert "NDCG@3" in page.inner_text("#cost")
    assert "RMSE" not in page.inner_text("main")


def test_a_fit_shows_its_error_by_question_and_its_lists(fitted, visit):
    page, results = visit(fitted.folder / "report.html"), fitted.results
    assert [row.split("\t")[:3] for row in page.locator(".questions tbody tr").all_inner_texts()] == [
        [score.question_words, f"{score.rmse:.4f}", f"{score.baseline_rmse:.4f}"] for score in results.questions
    ]
    assert len(results.questions) == 4
    assert column(page, "probe_ndcg", "#lists") == [f"{row.probe_ndcg:.4f}" for row in results.lists.leaderboard]
    assert results.lists.question_words in page.inner_text("#lists")


def test_members_that_ran_out_of_epochs_are_marked(folds, visit):
    page = visit(folds.folder / "report.html")
    marked = page.eval_on_selector_all("th:has(.capped)", "cells => cells.map(cell => cell.dataset.value)")
    assert "few" in marked
    assert marked == [row.name for row in folds.results.leaderboard if row.reached_cap]


def test_the_page_marks_the_rows_that_differ_from_a_baseline(folds, visit, tmp_path):
    page = visit(ensemble.report(folds, tmp_path / "page.html", baseline="biases"))
    marks = dict(zip(column(page, "name"), (text[6:] for text in column(page, "qualifying_rmse")), strict=True))
    assert (marks["mf"], marks["biases"], marks["the mean rating"]) == ("*", "", "†")
    assert "Holm" in page.inner_text("#leaderboard")


def test_the_commands_that_repeat_a_run_work_as_pasted(rerun, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = rerun("runs/my run", members={"biases": "biases"}, blends={})
    assert command("report", "runs/my run").status == 0
    lines = visit(run.folder / "report.html").inner_text(".commands").splitlines()
    assert lines == ["ensemble run 'runs/my run/experiment.yaml' --out again", "ensemble verify 'runs/my run'"]
    for line in lines:
        assert command(*shlex.split(line)[1:], "--workers", 1).status == 0


@pytest.mark.parametrize("name", ["wide", "folds", "ranking", "fitted"])
def test_a_page_is_readable_at_every_width_and_whole_in_print(request, visit, name):
    page = visit(request.getfixturevalue(name).folder / "report.html")
    assert page.locator(".support").count() == 2
    assert not re.findall(r"\w{3}\.[A-Z]\w*|None|nan\b", page.inner_text("main"))  # no sentences run together
    for width, media in ((320, "screen"), (768, "screen"), (1280, "screen"), (A4_WIDTH, "print")):
        page.set_viewport_size({"width": width, "height": 700})
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert overprinted_labels(page) == []
    hidden = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth + box.scrollHeight - box.clientHeight)"
    assert set(page.eval_on_selector_all(".scroll", hidden)) == {0}
    assert page.is_visible("#leaderboard [data-key=memory_bytes]")


@pytest.mark.parametrize("width", [320, 1280])
def test_the_headings_and_the_sorted_top_row_stay_in_view(wide, visit, width):
    page = visit(wide.folder / "report.html", width)
    heading, top_row = "[data-key=name] button", ".leaderboard tbody th"
    page.eval_on_selector("#leaderboard .scroll", "box => { box.scrollIntoView(); box.scrollTop = 500; }")
    assert is_in_view(page, heading)
    assert not is_in_view(page, top_row)
    page.click(heading)
    assert is_in_view(page, top_row)

    page.click("label[for=unfold]")
    assert page.eval_on_selector("#leaderboard .scroll", "box => box.scrollHeight - box.clientHeight") == 0
    page.eval_on_selector(".leaderboard tbody tr:nth-child(12)", "row => row.scrollIntoView()")
    assert is_in_view(page, heading)
    assert not is_in_view(page, top_row)
    page.click(heading)
    assert is_in_view(page, top_row)


def test_the_focus_stays_in_view_on_a_phone(run, visit):
    page = visit(run.folder / "report.html", 320)
    page.focus("[data-key=rank] button")
    steps = page.locator(".leaderboard button").count() - 1
    for key in ["Tab"] * steps + ["Shift+Tab"] * steps:
        page.keyboard.press(key)
        assert is_in_view(page, ".leaderboard button:focus")


def test_terms_are_explained_before_the_leaderboard(run, visit):
    text = visit(run.folder / "report.html").inner_text("header")
    rows = run.results.data.rows
    assert f"The probe is the validation set: {rows['probe']:,} rows" in text
    assert f"The qualifying set is the test set: {rows['qualifying']:,} rows" in text


def test_a_row_has_one_colour_in_every_plot(run, visit):
    pairs = visit(run.folder / "report.html").evaluate(
        """() => [
            ["polyline", line => line.textContent],
            [".legend i", key => key.parentElement.textContent],
            [".dot .mark", mark => mark.parentElement.firstElementChild.textContent],
            [".bars i", bar => bar.closest("tr").cells[0].textContent],
            [".swatch", swatch => swatch.closest("th").dataset.value],
        ].flatMap(([selector, name]) => [...document.querySelectorAll(selector)].map(
            element => [name(element), getComputedStyle(element).getPropertyValue("--colour")]))"""
    )
    different = {(name, colour) for name, colour in pairs if name}
    assert sorted(name for name, _ in different) == sorted(run.leaderboard.name)
    assert len({colour for _, colour in different}) == len(different)


@pytest.mark.parametrize("name", ["run", "wide"])
def test_every_dot_is_named_without_hovering(request, visit, name):
    run = request.getfixturevalue(name)
    page = visit(run.folder / "report.html")
    ranks = page.locator(".dot text").all_text_contents()
    named = dict(row.split("\t")[:2] for row in page.locator(".dots tbody tr").all_inner_texts())
    assert len(ranks) == page.locator(".plot .mark").count() >= 4
    assert [named[rank] for rank in ranks] == [run.results.leaderboard[int(rank) - 1].name for rank in ranks]


def test_a_retrained_members_curve_does_not_jump_back_up(rerun, visit):
    member = {"model": "brismf", "epochs": 12, "early_stopping": False, "retrain": "users", "retrain_epochs": 5}
    run = rerun("retrained", members={"mf": member}, blends={})
    scores = [score for _, score in run.results.row("mf").curve]
    assert scores[12] > scores[11]
    page = visit(run.folder / "report.html")
    heights = [float(point.split(",")[1]) for point in page.get_attribute("#curves polyline", "points").split()]
    assert len(heights) == 12
    assert heights == sorted(heights)
    assert f"before retraining took it to {run.results.row('mf').probe_rmse:.4f}" in page.inner_text("#curves")


def test_runs_are_ranked_together_by_the_probe(run, rerun, visit, tmp_path):
    other = rerun("second", members={"other": {"model": "brismf", "epochs": 20}}, blends={}, refit=True)
    page = visit(ensemble.report([run, other.folder], tmp_path / "both.html"))
    rows = sorted(run.results.leaderboard + other.results.leaderboard, key=lambda row: row.probe_rmse)
    assert [name.partition(": ")[2] for name in column(page, "name")[:-1]] == [row.name for row in rows]
    assert all(column(page, "from_first")[1:-1])
    assert "Only some of these runs were refitted" in page.inner_text("#leaderboard")
