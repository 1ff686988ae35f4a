"""Purchases and clicks, with ratings and without."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from support import command, planted_events


@pytest.fixture(scope="module")
def events():
    return planted_events()


@pytest.fixture(scope="module")
def folder(events, tmp_path_factory):
    path = tmp_path_factory.mktemp("events")
    events[:-400].to_csv(path / "events.csv", index=False)
    events[-400:].to_csv(path / "held.csv", index=False)
    assert command("fit", path / "events.csv", "--out", path / "model", "--workers", 1).status == 0
    return path


def crowd(ids):
    return ids.astype(str).str[1:].astype(int) % 4


def test_a_file_of_events_goes_from_fit_to_lists(folder, events):
    lists = pd.read_csv(io.StringIO(command("recommend", folder / "model", "--all", "-n", 3).out))
    assert lists.columns.tolist() == ["user", "item", "prediction", "score"]
    assert lists.prediction.isna().all()
    assert lists.groupby("user").score.is_monotonic_decreasing.all()
    assert lists.merge(events[:-400]).empty
    assert (crowd(lists.user) == crowd(lists.item)).mean() > 0.9
    figures = json.loads(command("evaluate", folder / "model", folder / "held.csv", "--json").out)
    popular = next(one for one in figures["groups"] if one["predictor"] == "popular")
    assert figures["rmse"] is None and figures["ndcg"] > 1.5 * popular["ndcg"]


def test_similar_and_explain_work_without_ratings(folder, events):
    model = ensemble.load(folder / "model")
    assert crowd(model.similar_items("i1", 5).item).tolist() == [1] * 5
    first = model.recommend("u1", 1).iloc[0]
    explanation = model.explain("u1", first["item"])
    assert explanation.score == pytest.approx(first.score, rel=1e-4)
    assert len(explanation.items) > 0 and set(explanation.items.item) <= set(events.item[events.user == "u1"])
    assert "behind it" in command("explain", folder / "model", "u1", first["item"]).out
    with pytest.raises(InputError, match="predicts no ratings"):
        model.predict("u1", "i1")


def test_purchases_alone_make_a_new_users_list_their_own(folder, tmp_path):
    model = ensemble.load(folder / "model").with_ratings([("zoe", "i2"), ("zoe", "i6"), ("zoe", "i10")])
    assert crowd(model.recommend("zoe", 5).item).tolist() == [2] * 5
    model.save(tmp_path)
    pd.testing.assert_frame_equal(ensemble.load(tmp_path).recommend("zoe"), model.recommend("zoe"))


def test_a_repeat_adds_to_an_events_weight(folder):
    model = ensemble.load(folder / "model").with_ratings([("zoe", "i1"), ("zoe", "i2")])
    again = model.with_ratings([("zoe", "i2")] * 20)
    [source] = {group.source for group in again.overlay.groups(again.base, again.overlay.user_ids)}
    assert sorted(source.ranker.unrated.values) == [1, 21]
    assert again.explain("zoe", "i6").score > model.explain("zoe", "i6").score


def test_an_unknown_user_gets_what_is_popular_now(events):
    late = pd.DataFrame({"user": [f"u{n}" for n in range(30)], "item": "hit", "time": events.time.max()})
    old = pd.DataFrame({"user": [f"u{n}" for n in range(150)], "item": "classic", "time": events.time.min()})
    assert ensemble.fit(pd.concat([events, late, old]), workers=1).recommend("stranger", 1).item.tolist() == ["hit"]


def test_what_was_bought_is_listed_only_if_asked_for(frame):
    bought = frame[-2000:][["user", "item"]]
    model = ensemble.fit(frame[:-2000], unrated=bought, workers=1)
    assert model.recommend().merge(bought).empty
    assert len(model.recommend("u1", 80, include_seen=True)) == 80


def test_a_dislike_does_not_pull_in_its_neighbours(events):
    rated = events.assign(rating=np.random.default_rng(0).choice([1, 4, 5], len(events), p=[0.1, 0.45, 0.45]))
    model = ensemble.fit(rated, split="random", workers=1)
    rows = [("zoe", f"i{item}", 5) for item in (1, 5, 9)] + [("zoe", f"i{item}", 1) for item in range(2, 26, 4)]
    assert crowd(model.with_ratings(rows).recommend("zoe", 5).item).tolist() == [1] * 5


def test_what_nearly_everyone_buys_and_nobody_rates_is_listed(frame):
    rated = frame[frame.user.str[1:].astype(int) < 60].drop(columns="time")
    model = ensemble.fit(rated, unrated=[(f"u{n}", "bag") for n in range(59)], workers=1)
    assert "bag" in model.recommend("u59", 3).item.tolist()
