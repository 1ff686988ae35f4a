import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import ensemble
from ensemble.cli import app
from ensemble.errors import InputError, StorageError
from ensemble.storage.results import Failure
from ensemble.storage.run_folder import locked

ONE_MEMBER = {"members": {"mf": {"model": "brismf", "epochs": 3}}, "blends": {}}


def test_the_command_writes_the_page_or_prints_a_table(run, own_run, tmp_path):
    def command(*arguments):
        result = CliRunner().invoke(app, ["report", str(own_run.folder), *arguments], catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    (own_run.folder / "report.html").unlink()
    assert command() == ""
    assert "Leaderboard" in (own_run.folder / "report.html").read_text()
    assert command("--format", "csv") == run.to_csv()
    assert command("--format", "markdown", "--baseline", "=1+1") == run.to_markdown("=1+1") != run.to_markdown()
    command("--out", str(tmp_path / "table.tex"))
    assert (tmp_path / "table.tex").read_text() == run.to_latex()
    with pytest.raises(InputError, match="did you mean 'latex'"):
        command("--format", "latx")


@pytest.mark.parametrize("name", ["mine.html", "mine.csv", "own/results.json"])
def test_only_an_earlier_report_is_overwritten(own_run, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="another file"):
        ensemble.report(own_run, tmp_path / name)
    assert (tmp_path / name).read_text() == "mine"
    assert ensemble.report(own_run, tmp_path / "new.html") == ensemble.report(own_run, tmp_path / "new.html")


def test_a_run_folder_is_written_through_its_lock_and_ledger(own_run):
    with locked(own_run.folder), pytest.raises(InputError, match="another run is writing"):
        ensemble.report(own_run)
    (own_run.folder / ".ensemble-run").write_text("[]")
    with pytest.raises(InputError, match="no run wrote it"):
        ensemble.report(own_run)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"split": {"qualifying": 0.3}}, "different ratings"),
        ({"split": {"qualifying": 0.2, "probe": 0.1}}, "probes or qualifying pairs differ"),
        ({"repeats": 2}, "different ratings"),  # though its first repeat has the same split
    ],
)
def test_runs_on_other_rows_are_not_ranked_together(run, rerun, tmp_path, changes, cause):
    other = rerun("other", **ONE_MEMBER, **changes)
    for name in ("both.html", "both.csv"):
        with pytest.raises(InputError, match=cause):
            ensemble.report([run, other], tmp_path / name)
        assert not (tmp_path / name).exists()


def test_repeated_runs_show_their_spread_and_intervals(folds):
    page = (folds.folder / "report.html").read_text()
    assert f"± {folds.results.leaderboard[0].spread['qualifying_rmse']:.4f}" in page
    assert "paired bootstrap" in page


def test_the_page_names_failures_inputs_and_unknown_ids(run, own_run):
    own_run.results.failures = [Failure.model_construct(name="wild", reason="it diverged \ud800")]
    own_run.results.leaderboard[0].uses_times = True
    own_run.results.leaderboard[0].uses_qualifying_pairs = True
    own_run.results.data.unknown_share["qualifying"] = 0.0123
    page, usual = ensemble.report(own_run).read_text(), (run.folder / "report.html").read_text()
    for text in ("it diverged", "uses the time of each query", "but not their ratings", "1.23% of the qualifying"):
        assert text in page
        assert text not in usual


def test_results_alone_make_a_page_without_intervals(run, tmp_path):
    shutil.copy(run.folder / "results.json", tmp_path)
    assert "There are no intervals" in ensemble.report(tmp_path).read_text()


def test_a_linked_file_does_not_reach_the_page(own_run, tmp_path):
    (tmp_path / "private").write_text("private words")
    (own_run.folder / "experiment.yaml").unlink()
    (own_run.folder / "experiment.yaml").symlink_to(tmp_path / "private")
    assert "private words" not in ensemble.report(own_run).read_text()


@pytest.mark.parametrize(
    "changes",
    [
        {"leaderboard": []},
        {"baseline": {"probe_rmse": float("nan")}},
        {"baseline": {"probe_rmse": "<script>"}},
        {"runs": ["../elsewhere"]},
        {"targets": [{"name": "t", "expected": 1, "measured": 1, "status": '" onclick="'}]},
    ],
)
def test_altered_results_are_refused_by_key(own_run, changes):
    (own_run.folder / "results.json").write_text(json.dumps(json.loads(own_run.results.text()) | changes))
    with pytest.raises(StorageError, match=f"results.json was altered: {next(iter(changes))}"):
        ensemble.report(own_run.folder)


def test_cut_off_predictions_are_named(own_run):
    path = own_run.folder / "qualifying.parquet"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(StorageError, match=r"qualifying\.parquet is cut off"):
        ensemble.report(own_run)


@pytest.mark.parametrize("more", [{"rating": 3}, {}], ids=["ratings", "events"])
def test_a_fit_of_a_few_rows_gets_its_report_later(tmp_path, more):
    ensemble.fit(pd.DataFrame({"user": list("aabbc"), "item": list("xyxyx")} | more), out=tmp_path, workers=1)
    page = ensemble.report(tmp_path).read_text()
    assert "Too little data to judge by" in page
    assert "Its data was in no file" in page
    served = ensemble.Run.open(tmp_path).results.served
    for format in ("markdown", "csv", "latex"):
        assert served in ensemble.report(tmp_path, format=format)


def test_ranking_runs_are_ranked_together_with_their_baselines_once(ranking, tmp_path):
    copy = shutil.copytree(ranking.folder, tmp_path / "copy")
    table = pd.read_csv(io.StringIO(ensemble.report([ranking, copy], format="csv")))
    assert table.kind.value_counts().to_dict() == {"member": 4, "blend": 2, "baseline": 2}
    assert table.probe_ndcg.is_monotonic_decreasing
    assert table["rank"].dropna().tolist() == [1, 2, 3, 4, 5, 6]


def test_other_objectives_and_lengths_are_not_ranked_together(run, ranking, tmp_path):
    longer = ensemble.Run.open(shutil.copytree(ranking.folder, tmp_path / "longer"))
    longer.results.protocol.list_length = 10
    for other, cause in ((run, "the other ranks items"), (longer, "different lengths")):
        with pytest.raises(InputError, match=cause):
            ensemble.report([other, ranking], format="csv")


@pytest.mark.slow
def test_fit_imports_none_of_what_a_report_needs():
    code = "import sys, ensemble.running.fitting; print([m for m in sys.modules if 'reporting.' in m or 'jinja' in m])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b"[]"


def test_the_page_of_the_largest_experiment_stays_under_3_mb(own_run):
    member = next(row for row in own_run.results.leaderboard if row.kind == "member")
    curve = [[epoch, 0.9 + 1 / epoch] for epoch in range(1, 501)]
    own_run.results.leaderboard = [member.changed(name=f"{n:&>200}", curve=curve) for n in range(1000)]
    (own_run.folder / "qualifying.parquet").unlink()
    path = ensemble.report(own_run)
    assert path.stat().st_size < 3e6
    assert "of 1,001 rows" in path.read_text()


def test_a_column_from_a_file_without_qualifying_predictions_gets_no_difference(run, rerun, tmp_path):
    probe = pd.read_parquet(run.folder / "probe.parquet")
    probe[["user", "item"]].assign(prediction=probe["all"]).to_csv(tmp_path / "theirs.csv", index=False)
    other = rerun("with-column", **ONE_MEMBER, columns={"theirs": {"probe": str(tmp_path / "theirs.csv")}})
    page = (other.folder / "report.html").read_text()
    row = next(row for row in page.split("<tr") if 'data-value="theirs"' in row)
    assert "from a file" in row
    assert "interval" not in row
