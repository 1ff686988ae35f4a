"""Each kind of question gets a sound answer, and a figure of its own."""

import numpy as np
import pandas as pd
import pytest

import ensemble
from members.data import DAY, rmse
from support import SHARED_DATA, command, needs_shared_data, planted_frame

FIVE = [("ada", "Kite", 3), ("bram", "Kite", 2), ("cleo", "Kite", 4), ("dov", "Lamp", 3), ("edda", "Lamp", 1)]
YEAR = 365 * DAY


def coverage(model, held, level=0.9):
    table = model.predict_interval(held, level=level)
    return held.rating.between(table.lower, table.upper).mean()


def error(model, held):
    return rmse(model.predict(held), held.rating)


@pytest.mark.parametrize(("new", "known"), [("item", "user"), ("user", "item")])
def test_a_new_one_is_predicted_as_well_as_by_the_other_sides_mean(frame, new, known):
    is_new = frame[new].str[1:].astype(int) % 5 == 0
    held = frame[is_new]
    means = held[known].map(frame[~is_new].groupby(known).rating.mean())
    assert error(ensemble.fit(frame[~is_new], workers=1), held) <= 1.003 * rmse(means, held.rating)


@pytest.mark.parametrize("seed", [0, 3])
def test_five_ratings_stay_near_their_mean_and_claim_no_figure(tmp_path, seed):
    pd.DataFrame(FIVE, columns=["user", "item", "rating"]).to_csv(tmp_path / "five.csv", index=False)
    outcome = command("fit", tmp_path / "five.csv", "--out", tmp_path / "model", "--seed", seed, "--workers", 1)
    assert "too few to tell" in outcome.out and "0.0000" not in outcome.out
    table = ensemble.load(tmp_path / "model").predict_interval(["ada", "edda", "edda"], ["Lamp", "Kite", "Lamp"])
    assert table.prediction.tolist() == pytest.approx([2.6] * 3, abs=0.4)
    assert table[["lower", "upper"]].to_numpy().tolist() == [[1, 5]] * 3


@pytest.mark.parametrize("years", [-20, 1, 25])
def test_a_time_far_from_the_data_counts_as_none(fast_model, frame, years):
    held = frame[-600:]
    far = frame.time.max() + years * YEAR
    np.testing.assert_array_equal(
        fast_model.predict(held.user, held.item, far), fast_model.predict(held.user, held.item)
    )


def test_a_time_counts_as_none_for_a_user_whose_ratings_have_none(frame):
    undated = frame.user.str[1:].astype(int) < 100
    model = ensemble.fit(frame.assign(time=frame.time.mask(undated))[:-600], workers=1)
    held = frame[-600:][undated[-600:]]
    np.testing.assert_array_equal(model.predict(held), model.predict(held.user, held.item))


@pytest.mark.parametrize("ratings", [[1, 2, 3, 4, 5], [0, 0, 0, 1, 1], [-9.95, -3, 0.1, 4, 9.95]])
def test_bounds_at_an_end_of_the_scale_are_that_end_exactly(ratings):
    rows = planted_frame(60, 40)
    rows["rating"] = np.array(ratings)[rows.rating.astype(int) - 1]
    table = ensemble.fit(rows, workers=1).predict_interval(rows, level=0.99)
    assert (table.lower.min(), table.upper.max()) == (ratings[0], ratings[-1])


def test_one_user_who_loves_everything_does_not_narrow_the_others_intervals():
    rows = planted_frame(300, 1500, density=0.03, noise=0.7)
    fans = pd.DataFrame(
        [(f"fan{n}", f"i{item}", 5, 10**9) for n in range(5) for item in range(1500)], columns=rows.columns
    )
    model = ensemble.fit(pd.concat([rows[:-3000], fans]), workers=1)
    assert 0.88 <= coverage(model, rows[-3000:]) <= 0.93


def test_intervals_hold_on_heavy_tailed_counts():
    rows = planted_frame(500, 150)
    rng = np.random.default_rng(0)
    rows["rating"] = np.ceil(np.exp(rows.rating - 3 + rng.normal(0, 1, len(rows))))
    assert 0.88 <= coverage(ensemble.fit(rows[:-5000], workers=1), rows[-5000:]) <= 0.92


@pytest.mark.parametrize("split", [None, "latest", "time", "new-users", "new-items"])
def test_fit_gives_a_figure_for_each_question_whatever_it_is_tuned_for(ratings_csv, tmp_path, split):
    outcome = command("fit", ratings_csv, "--out", tmp_path, "--workers", 1, *(["--split", split] if split else []))
    scores = {score.question: score for score in ensemble.Run.open(tmp_path).results.questions}
    assert scores.keys() - {"next"} == {"gap", "future", "new user", "new item"}
    assert ("next" in scores) == (split == "latest")
    assert scores["gap"].rmse < 0.9 * scores["gap"].baseline_rmse < scores["new user"].rmse
    for words, question in (("after the last date", "future"), ("a new item", "new item")):
        line = next(line for line in outcome.out.splitlines() if words in line)
        assert f"{scores[question].rmse:.4f}" in line and f"{scores[question].baseline_rmse:.4f}" in line


@pytest.fixture(scope="module")
def movielens():
    return pd.read_csv(SHARED_DATA / "ml-100k" / "u.data", sep="\t", names=["user", "item", "rating", "time"])


@needs_shared_data
def test_the_future_of_movielens_is_as_printed(movielens, tmp_path):
    is_later = movielens.time >= movielens.time.quantile(0.9)
    model = ensemble.fit(movielens[~is_later], out=tmp_path, workers=1)
    printed = {score.question: score.rmse for score in ensemble.Run.open(tmp_path).results.questions}
    measured = model.evaluate(movielens[is_later]).query("predictor == 'model'").set_index("group")
    assert 0.88 <= measured.coverage["all"] <= 0.92
    assert measured.rmse["known"] == pytest.approx(printed["future"], abs=0.05)
    assert measured.rmse["new users"] == pytest.approx(printed["new user"], abs=0.05)


@needs_shared_data
@pytest.mark.slow
def test_the_options_for_the_future_are_no_worse_on_it(movielens):
    march = pd.Timestamp("1998-03-01").timestamp()
    held = movielens[movielens.time.between(march, march + 31 * DAY)]
    usual, *others = (
        error(ensemble.fit(movielens[movielens.time < march], split=split), held) for split in (None, "latest", "time")
    )
    assert max(others) <= usual + 0.001
