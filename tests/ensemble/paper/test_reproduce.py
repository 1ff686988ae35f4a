import json

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import ensemble
from ensemble.cli import app
from ensemble.data.netflix import write_netflix
from ensemble.data.synthetic import generate
from ensemble.errors import InputError
from ensemble.paper.study import choose_studies, shipped_studies
from members.sgd.member import SgdFactorization
from support import ROOT, planted_ratings


def reproduce(out, *arguments):
    outcome = CliRunner().invoke(app, ["reproduce", *map(str, arguments), "--out", str(out), "--workers", "1"])
    return outcome, json.loads((out / "results.json").read_text())


def statuses(results):
    return [target["status"] for target in results["targets"]]


@pytest.fixture
def write_study(tmp_path):
    """Writes a table of our own, on undated synthetic ratings."""
    pairs, values = planted_ratings()
    pd.DataFrame({"user": pairs.users, "item": pairs.items, "rating": values}).to_csv(tmp_path / "r.csv", index=False)

    def write(**changes):
        content = {
            "data": "r.csv",
            "split": {"probe": 0.1},
            "repeats": 2,
            "members": {"mean": "constant", "mf": {"model": "brismf", "factors": 4, "epochs": 200, "patience": 50}},
            "targets": [
                {"of": "mf", "fitted_probe_rmse": 0.6, "tolerance": 0.05},
                {"of": "mf", "fitted_probe_mae": 0.45, "tolerance": 0.05},
                {"of": "mean", "fitted_probe_rmse": 1.0, "tolerance": 0.1, "both_ways": True},
            ],
        } | changes
        (tmp_path / "ours.yaml").write_text(yaml.safe_dump({k: v for k, v in content.items() if v is not None}))
        return tmp_path / "ours.yaml"

    return write


def test_without_netflix_every_cell_of_table_7_is_not_run(tmp_path):
    outcome, results = reproduce(tmp_path, "table-7")
    assert outcome.exit_code == 2
    assert statuses(results) == ["not-run"] * 73
    assert outcome.stdout.count("not-run\n") == 73
    assert "73 not run" in outcome.stdout
    assert "Get the Netflix Prize data" in outcome.stdout
    assert "Table 7" in (tmp_path / "report.html").read_text()


def test_no_names_means_every_study(tmp_path, monkeypatch):
    monkeypatch.setenv("ENSEMBLE_DATA", str(tmp_path / "empty"))
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)  # between the tries to download
    outcome, results = reproduce(tmp_path / "out")
    assert outcome.exit_code == 2 and set(statuses(results)) == {"not-run"}
    assert [study["name"] for study in results["studies"]] == list(shipped_studies())


def test_synthetic_files_in_netflixs_place_earn_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("ENSEMBLE_DATA", str(tmp_path))
    write_netflix(generate(5000), tmp_path / "netflix")
    outcome, results = reproduce(tmp_path / "out", "table-2", "table-5", "new-users")
    assert outcome.exit_code == 2 and set(statuses(results)) == {"not-run"}


def test_what_has_its_data_runs_beside_what_has_none(write_study, tmp_path):
    outcome, results = reproduce(tmp_path / "out", write_study(), "table-5")
    assert outcome.exit_code == 0
    assert statuses(results) == ["met"] * 3 + ["not-run"] * 3
    assert {row["name"] for row in results["leaderboard"]} == {"mean", "mf", "blend"}
    assert "3 met" in (tmp_path / "out" / "ours.md").read_text()
    assert ensemble.verify(tmp_path / "out" / "ours" / "seed-0", workers=1).same


def test_the_held_out_figure_is_of_the_same_rows(write_study, tmp_path):
    rmse, mae, mean = ensemble.reproduce(write_study(), tmp_path / "out", workers=1).results.targets
    assert mean.held_out == pytest.approx(mean.measured, abs=1e-6)  # a constant has nothing to tune
    for target in rmse, mae:
        assert 0 < abs(target.held_out - target.measured) < 0.05 and target.spread > 0


@pytest.mark.parametrize("wrong", [lambda right: right[::-1].copy(), lambda right: right * np.nan])
def test_a_broken_member_misses_its_cells_and_exits_with_1(wrong, write_study, tmp_path, monkeypatch):
    predict = SgdFactorization.predict
    monkeypatch.setattr(SgdFactorization, "predict", lambda member, pairs: wrong(predict(member, pairs)))
    outcome, results = reproduce(tmp_path / "out", write_study())
    assert outcome.exit_code == 1 and statuses(results) == ["missed", "missed", "met"]


def write_claims(write_study, sides):
    members = {"mean": "constant", "items": "item-average"}
    return write_study(
        **dict.fromkeys(["data", "split", "repeats", "members", "targets"]),
        title="Ours",
        procedure="runs",
        any_data=True,
        experiment={"data": "netflix", "split": {"qualifying": 0.1}, "members": members},
        runs={"random": {}, "latest": {"split": {"kind": "latest", "qualifying": 2}}},
        claims=[{"name": f"{winner} beats {loser}", "of": winner, "gain_over": loser} for winner, loser in sides],
    )


def test_claims_take_other_data_and_skip_what_needs_dates(write_study, tmp_path):
    sides = [("random: items", "random: mean"), ("random: mean", "random: items"), ("random: items", "latest: mean")]
    outcome, results = reproduce(tmp_path / "out", write_claims(write_study, sides), "--data", tmp_path / "r.csv")
    assert outcome.exit_code == 1 and statuses(results) == ["met", "missed", "not-run"]
    assert "needs dates" in results["targets"][2]["note"]
    low, high = results["targets"][0]["interval"]
    for text in (outcome.stdout, *((tmp_path / "out" / name).read_text() for name in ("ours.md", "report.html"))):
        assert f"{low:.5f} to {high:.5f}" in text and "only if the 95% interval" in text


def test_a_claim_about_no_row_is_refused_before_anything_runs(write_study, tmp_path):
    with pytest.raises(InputError, match="did you mean 'random: items'"):
        ensemble.reproduce(write_claims(write_study, [("random: item", "random: mean")]), tmp_path / "out")


def test_a_cell_that_differs_fails_the_command_only_if_it_gets_worse(write_study, tmp_path):
    cell = {"of": "mean", "probe_rmse": 0.5, "differs": "nobody knows why"}
    for recorded, exit_code, status in ((2.0, 0, "differs"), (0.6, 1, "missed")):
        path = write_study(members={"mean": "constant"}, repeats=1, targets=[cell | {"recorded": recorded}])
        outcome, results = reproduce(tmp_path / "out", path)
        assert (outcome.exit_code, statuses(results)) == (exit_code, [status])


def test_data_alone_chooses_the_claims():
    studies = choose_studies([], "synthetic")
    assert list(studies) == ["claims"]
    assert all(run.data.synthetic and not run.data.name for run in studies["claims"].experiments().values())


@pytest.mark.parametrize(
    ("names", "data", "message"),
    [
        ("table-3", "synthetic", "only claims take data"),
        ("tabel-3", None, "did you mean 'table-3'"),
        ("claims", "absent.csv", "there is no file"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_is_written(names, data, message, tmp_path):
    with pytest.raises(InputError, match=message):
        ensemble.reproduce(names, tmp_path / "out", data=data)
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "table-7.md").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        ensemble.reproduce("table-7", tmp_path)
    assert (tmp_path / "table-7.md").read_text() == "mine"


def test_the_manuals_study_runs(write_study, tmp_path):
    page = (ROOT / "docs" / "reproducing.md").read_text("utf-8")
    (tmp_path / "manual.yaml").write_text(page.partition("```yaml\n")[2].partition("```")[0])
    [verdict] = ensemble.reproduce(
        tmp_path / "manual.yaml", tmp_path / "out", data=tmp_path / "r.csv", workers=1
    ).results.targets
    assert verdict.interval[0] < verdict.measured < verdict.interval[1]


def test_the_manual_says_where_every_study_is():
    page = (ROOT / "docs" / "reproducing.md").read_text("utf-8")
    assert [name for name in shipped_studies() if f"`{name}`" not in page] == []
