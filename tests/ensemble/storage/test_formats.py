"""What a release has stored opens in every later one. Never remake an archive: add one for each new format.

`format-N.zip` holds synthetic ratings, a run of every kind of member on them with a trees blend, and its model saved
with a new user, in the folder `grown`. `make_answers.py` says what `answers-N.zip` holds.
"""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.experiment.files import load_experiment
from support import planted_frame

HERE = Path(__file__).parent
FORMATS = sorted(path.stem.removeprefix("format-") for path in HERE.glob("format-*.zip"))
BOUNDED = ["prediction", "lower", "upper"]
ROUNDING = 1e-5  # another processor adds in another order


@pytest.fixture(scope="module", params=FORMATS)
def folder(request, tmp_path_factory):
    unpacked = tmp_path_factory.mktemp("stored")
    for kind in ("format", "answers"):
        with zipfile.ZipFile(HERE / f"{kind}-{request.param}.zip") as archive:
            archive.extractall(unpacked)
    return unpacked


@pytest.fixture(scope="module", params=["fast", "grown"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(folder, name):
    return ensemble.load(folder / name)


@pytest.fixture(scope="module")
def answers(folder, name):
    return pd.read_csv(folder / f"{name}.csv")


def assert_answers(model, answers):
    for kind, asked in answers.groupby("kind"):
        times = None if kind == "undated" else asked.time
        given = model.predict_interval(asked.user, asked.item, times)
        np.testing.assert_allclose(given[BOUNDED], asked[BOUNDED], rtol=0, atol=ROUNDING, err_msg=kind)


def test_the_run_and_its_experiment_open(folder):
    run = ensemble.Run.open(folder / "run")
    assert set(load_experiment(folder / "run" / "experiment.yaml").members) < set(run.leaderboard.name)
    assert "gibbs" in ensemble.report(run.folder).read_text()


def test_the_runs_model_predicts_what_the_run_did(folder):
    asked = pd.read_parquet(folder / "run" / "qualifying.parquet")
    predictions = ensemble.load(folder / "run").predict(asked.user, asked.item, asked.time)
    np.testing.assert_allclose(predictions, asked["all"], rtol=0, atol=ROUNDING)


def test_predictions_and_intervals_are_the_releases_own(model, answers):
    assert set(answers.kind) == {"gap", "undated", "future", "new user", "new item"}
    assert_answers(model, answers)


def test_a_model_saved_again_answers_the_same(model, answers, tmp_path):
    model.save(tmp_path)
    assert_answers(ensemble.load(tmp_path), answers)


def test_titles_events_and_later_users_are_kept(folder):
    model = ensemble.load(folder / "fast")
    assert set(model.users[-2:]) == {"u0", "u1"}
    everything = model.recommend(n=len(model.items))
    assert (everything.title == "Film number " + everything.item.str[1:]).all()
    rows = planted_frame(120, 40)  # a seventh of them were given as events
    assert everything.merge(rows, on=["user", "item"]).empty
    assert len(everything) + len(rows) == len(model.users) * len(model.items)


def test_lists_carry_the_models_predictions(model):
    users = [model.users[0], model.users[-1]]
    lists = model.recommend(users, n=3)
    assert lists.user.tolist() == np.repeat(users, 3).tolist()
    np.testing.assert_allclose(lists.prediction, model.predict(lists.user, lists.item), atol=ROUNDING)


def test_it_takes_more_ratings(model, answers):
    rated, other = model.items[:8], model.items[8]
    rows = [("keen", item, 5) for item in rated] + [("sour", item, 1) for item in rated]
    grown = model.with_ratings(rows)
    keen, sour = grown.predict(["keen", "sour"], other)
    assert keen > sour + 1
    assert not grown.recommend("keen").item.isin(rated).any()
    assert_answers(grown, answers)


def test_it_forgets_users(model, answers, tmp_path):
    forgotten = [model.users[0], model.users[-1]]  # one was trained on, and one came later
    model.without_users(forgotten).save(tmp_path)
    smaller = ensemble.load(tmp_path)
    assert set(model.users) - set(smaller.users) == set(forgotten)
    item = model.items[0]
    np.testing.assert_array_equal(smaller.predict(forgotten, item), smaller.predict(["stranger"] * 2, item))
    others = answers[~answers.user.isin(forgotten) & (answers.kind == "undated")]
    assert_answers(smaller, others)
