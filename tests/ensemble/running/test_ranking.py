"""Ranking runs go through the same pipeline as those that predict ratings."""

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from support import planted_events

MEMBERS = {"near": "co-occurrence", "als": {"model": "implicit-als", "factors": 8}}


@pytest.fixture(scope="module")
def events_csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "events.csv"
    planted_events().to_csv(path, index=False)
    return str(path)


def run(folder, data, **keys):
    return ensemble.run({"data": data, "objective": "ranking", "members": MEMBERS} | keys, folder, workers=1)


@pytest.mark.parametrize("split", [{"kind": "random", "probes": 2}, {"kind": "time"}, {"kind": "latest"}])
def test_the_leaderboard_is_what_the_saved_model_gives(tmp_path, events_csv, split):
    keys = {"split": split | {"qualifying": 0.15}, "refit": True, "serve": "blend", "list_length": 5}
    finished = run(tmp_path / "run", events_csv, **keys)
    table = finished.leaderboard.set_index("name")
    assert table.probe_ndcg.is_monotonic_decreasing
    assert set(table.index) == {"blend", "near", "als", "(most popular)", "(recently popular)"}
    assert table.qualifying_ndcg["blend"] > 2 * table.qualifying_ndcg["(most popular)"]

    ensemble.export_split({"data": events_csv, "members": MEMBERS} | keys, tmp_path / "split")
    figures = finished.model.evaluate(tmp_path / "split" / "qualifying.csv", n=5).query("group == 'all'")
    figures = figures.set_index("predictor")
    for predictor, name in (("model", "blend"), ("popular", "(most popular)")):
        assert figures.ndcg[predictor] == pytest.approx(table.qualifying_ndcg[name])
        assert figures.recall[predictor] == pytest.approx(table.qualifying_recall[name])
    for part in ("probe", "qualifying"):
        dump = pd.read_parquet(finished.folder / f"{part}.parquet")
        recall = ((dump.near > 0) / dump.relevant).sum() / (1 / dump.relevant).sum()
        assert recall == pytest.approx(table[f"{part}_recall"]["near"])


def test_qualifying_rows_change_no_list(tmp_path):
    events = planted_events()
    events[:-400].to_csv(tmp_path / "train.csv", index=False)
    lists = []
    for name, held in (("a", events[-400:]), ("b", events[-100:])):
        held.to_csv(tmp_path / f"{name}.csv", index=False)
        data = {"ratings": str(tmp_path / "train.csv"), "qualifying": str(tmp_path / f"{name}.csv")}
        lists.append(run(tmp_path / name, data, refit=True).model.recommend())
    pd.testing.assert_frame_equal(*lists, check_exact=True)


def test_folds_and_targets(tmp_path, events_csv):
    targets = [{"of": "als", "qualifying_ndcg": figure} for figure in (0.05, 0.95)]
    finished = run(tmp_path, events_csv, split={"folds": 2}, targets=targets)
    assert finished.targets.status.tolist() == ["met", "missed"]
    assert (finished.leaderboard.qualifying_ndcg_deviation > 0).all()


def test_a_predicted_rating_is_a_column(tmp_path, ratings_csv):
    finished = run(tmp_path, str(ratings_csv), members={"top": "popular", "stars": "gibbs"}, split={"kind": "random"})
    assert "stars" in finished.results.row("blend").members
    assert finished.results.row("blend").probe_ndcg > 1.5 * finished.results.row("(most popular)").probe_ndcg


def test_tuning_raises_the_ndcg(tmp_path, events_csv, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"data": events_csv, "members": {"als": {"model": "implicit-als", "factors": 1}}}
    tuned = ensemble.tune(keys | {"tune": {"values": {"factors": [4]}}}, "tuned.yaml", workers=1)
    assert tuned.steps[0].chosen == 4
    after = 1 - tuned.rmse_before_and_after["als"][1]
    assert ensemble.run("tuned.yaml", workers=1).results.row("als").probe_ndcg == pytest.approx(after)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objective": "rating"}, "needs objective: ranking"),
        ({"members": {"mf": "brismf"}}, "holds only events"),
        ({"blends": {"all": "ridge"}}, "method does not go with objective: ranking"),
        ({"split": {"kind": "new-users"}}, "leaves none to judge"),
    ],
)
def test_what_belongs_to_the_other_objective_is_refused(tmp_path, events_csv, keys, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, events_csv, **keys)


@pytest.mark.parametrize("rows", [[("a", "x"), ("a", "y")], [(user, "x") for user in range(40)]])
def test_odd_events_give_lists(rows):
    assert np.isfinite(ensemble.fit(rows, workers=1).recommend("new").score).all()
