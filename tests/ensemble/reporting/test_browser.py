import shutil

import pytest

import ensemble
from ensemble.experiment.paper_targets import PaperTarget
from ensemble.reporting import write_targets_report

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE.split())


@pytest.fixture
def visit(browser):
    """Opens a file, and fails the test if the page logs, throws, alerts or asks for anything but itself."""
    page, events, opened = browser.new_page(), [], []
    page.set_default_timeout(10_000)
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(str(event)))
    page.on("request", lambda request: events.append(request.url))

    def open_file(path, width=1280):
        opened.append(path.as_uri())
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert events == opened


def column(page, key):
    """Each cell's text, without its small print."""
    return page.evaluate(
        """key => {
            const heading = document.querySelector(`.leaderboard [data-key=${key}]`);
            return [...heading.closest("table").tBodies[0].rows].map(
                row => row.cells[heading.cellIndex].innerText.split("\\n")[0]);
        }""",
        key,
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


def test_a_long_leaderboard_of_long_names_fits_a_phone_and_unfolds(rerun, visit):
    run = rerun("wide", members={"W" * 150: {"model": "brismf", "epochs": 2, "factors": {"grid": list(range(1, 21))}}})
    for width in (1280, 360):
        page = visit(run.folder / "report.html", width)
        assert page.evaluate("document.documentElement.scrollWidth") == width
    hidden = "box => box.scrollHeight - box.clientHeight"
    assert page.eval_on_selector("#leaderboard .scroll", hidden) > 0
    page.click("label[for=unfold]")
    assert page.eval_on_selector("#leaderboard .scroll", hidden) == 0


def test_runs_are_ranked_together_by_the_probe(run, rerun, visit, tmp_path):
    other = rerun("second", members={"other": {"model": "brismf", "epochs": 20}}, blends={}, refit=True)
    page = visit(ensemble.report([run, other.folder], tmp_path / "both.html"))
    rows = sorted(run.results.leaderboard + other.results.leaderboard, key=lambda row: row.probe_rmse)
    assert [name.partition(": ")[2] for name in column(page, "name")[:-1]] == [row.name for row in rows]
    assert all(column(page, "from_first")[1:-1])
    assert "Only some of these runs were refitted" in page.inner_text("#leaderboard")
