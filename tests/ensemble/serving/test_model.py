import gc
import logging
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError, TrainingError
from members.data import rmse


def test_predictions_are_good_and_on_the_scale(fast_model, frame):
    held = frame[-600:]
    for times in (held.time, None):
        predictions = fast_model.predict(held.user, held.item, times)
        assert rmse(predictions, held.rating) < 0.55 * held.rating.std()
        assert 1 <= predictions.min() <= predictions.max() <= 5


def test_a_pair_scores_the_same_in_any_company(fast_model, frame):
    held = frame[-40:]
    times = [None if n % 2 else time for n, time in enumerate(held.time)]
    alone = [
        fast_model.predict(user, item, time)[0] for user, item, time in zip(held.user, held.item, times, strict=True)
    ]
    np.testing.assert_array_equal(fast_model.predict(held.user, held.item, times), alone)
    assert fast_model.predict([], []).shape == (0,)


def test_numbers_and_their_text_are_one_id():
    model = ensemble.train("biases", [(1, 10, 5), (2, 11, 1), (1, 11, 4), ("0012", 10, 1)])
    assert len({model.predict(user, item)[0] for user, item in ((1, 10), ("1", "10"), (1.0, np.int64(10)))}) == 1
    assert model.predict("0012", 10) != model.predict(12, 10) == model.predict("nobody", 10)


def test_unknown_ids_get_the_fallback_and_are_counted(fast_model, frame, caplog):
    with caplog.at_level(logging.WARNING):
        predictions = fast_model.predict(["new", "other", "u1", "u1"], ["i1", "i1", "new", "i1"])
    assert predictions[0] == predictions[1] == pytest.approx(frame.rating[frame.item == "i1"].mean(), abs=0.4)
    assert predictions[2] == pytest.approx(frame.rating[frame.user == "u1"].mean(), abs=0.4)
    assert "2 (50.0%) have an unknown user and 1 (25.0%) an unknown item" in caplog.text


def test_a_long_request_of_strangers_is_refused_with_its_likely_cause(fast_model, frame):
    with pytest.raises(InputError, match="swapped"):
        fast_model.predict(frame.item[:100], frame.user[:100])
    with pytest.raises(InputError, match="positions"):
        fast_model.predict(np.arange(100), np.arange(100))
    assert len(fast_model.predict(np.arange(99), np.arange(99))) == 99


@pytest.mark.parametrize("dated", [True, False])
def test_intervals_cover_their_level(fast_model, frame, dated):
    held = frame[-600:]
    table = fast_model.predict_interval(held.user, held.item, held.time if dated else None, level=0.8)
    assert ((table.lower <= table.prediction) & (table.prediction <= table.upper)).all()
    assert held.rating.between(table.lower.to_numpy(), table.upper.to_numpy()).mean() == pytest.approx(0.8, abs=0.06)


def test_a_model_without_a_probe_has_no_intervals(frame):
    with pytest.raises(InputError, match="use fit"):
        ensemble.train("biases", frame).predict_interval("u1", "i1")


def test_divergence_names_the_member_and_a_remedy():
    with pytest.raises(TrainingError, match=r"'brismf' diverged.*standardise"):
        ensemble.train("brismf", [(u, i, 660 if (u, i) == (0, 0) else 1) for u in range(5) for i in range(5)])


def test_train_names_a_wrong_setting(frame):
    with pytest.raises(InputError, match=r"unknown key brismf\.factor; did you mean 'factors'"):
        ensemble.train("brismf", frame, factor=3)
    with pytest.raises(InputError, match="needs about"):
        ensemble.train("brismf", pd.DataFrame({"user": np.arange(10**6), "item": 1, "rating": 3}), factors=100_000)


def test_a_saved_model_is_the_same_model(fast_model, frame, tmp_path):
    held = frame[-600:]
    grown = (
        fast_model.with_titles({"i1": "=Élan"})
        .with_ratings([("new", "i1", 5), ("u1", "i2", 1)])
        .with_ratings([("new", "i3", 2)])
    )
    grown.save(tmp_path / "model")
    loaded = ensemble.load(tmp_path / "model")
    users = [*held.user[:-1], "new"]
    np.testing.assert_array_equal(
        loaded.predict(users, held.item, held.time), grown.predict(users, held.item, held.time)
    )
    pd.testing.assert_frame_equal(loaded.recommend(["new", "u1", "u2"], 80), grown.recommend(["new", "u1", "u2"], 80))


def test_an_explanation_adds_up_and_finds_the_rating_that_matters(fast_model):
    twin = fast_model.similar_items("i1", 1).item[0]
    others = [("fan", item, 2) for item in fast_model.similar_items("i1", 79).item[20:40]]
    model = fast_model.with_ratings([*others, ("fan", twin, 5)])
    explanation = model.explain("fan", "i1", n=3)
    assert explanation.prediction == model.predict("fan", "i1")[0]
    assert explanation.baseline + explanation.members.contribution.sum() == pytest.approx(
        explanation.prediction, abs=1e-4
    )
    first = explanation.ratings.iloc[0]
    assert (first["item"], first.rating) == (twin, 5)
    assert first.effect == pytest.approx(
        explanation.prediction - fast_model.with_ratings(others).predict("fan", "i1")[0], abs=1e-4
    )
    of_a_stranger = model.explain("nobody", "i1")
    assert of_a_stranger.ratings.empty and "None that the model can name" in str(of_a_stranger)


def test_a_table_of_pairs_keeps_its_index(fast_model, frame):
    held = frame[-5:]
    expected = pd.Series(fast_model.predict(held.user, held.item, held.time), held.index, name="prediction")
    pd.testing.assert_series_equal(fast_model.predict(held), expected)
    assert fast_model.predict_interval(held).index.equals(held.index)


def test_a_model_can_be_pickled(fast_model, frame):
    for model in (fast_model.with_ratings([("new", "i1", 5)]), ensemble.train("brismf", frame, epochs=2)):
        expected = model.recommend(["new", "u1"])
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model.recommend))(["new", "u1"]), expected)


def test_adding_rows_one_by_one_keeps_only_the_rows(fast_model):
    def add(model, numbers):
        for number in numbers:
            model = model.with_ratings([(f"new{number % 45}", f"i{number % 80}", 1 + number % 5)])
            model.recommend(f"new{number % 45}")
        return model

    model = add(fast_model, range(45))
    tracemalloc.start()
    model = add(model, range(45, 90))
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 200_000
    at_once = fast_model.with_ratings([(f"new{n % 45}", f"i{n % 80}", 1 + n % 5) for n in range(90)])
    np.testing.assert_array_equal(model.predict("new7", fast_model.items), at_once.predict("new7", fast_model.items))


def test_load_gives_what_was_last_written_there(fast_model, frame, tmp_path):
    fast_model.save(tmp_path / "model")
    fast_model.with_ratings([("new", "i1", 5)]).save(tmp_path)
    assert "new" in ensemble.load(tmp_path).users
    fast_model.save(tmp_path / "other")
    ensemble.fit(frame[:50], out=tmp_path / "other", workers=1)
    assert len(ensemble.load(tmp_path / "other").users) == frame.user[:50].nunique()


def test_threads_get_what_one_thread_does(fast_model):
    users = ["new", *fast_model.users[:15]]
    expected = [fast_model.with_ratings([("new", "i1", 5)]).recommend(user) for user in users]
    with ThreadPoolExecutor(8) as pool:
        for own, wanted in zip(
            pool.map(fast_model.with_ratings([("new", "i1", 5)]).recommend, users), expected, strict=True
        ):
            pd.testing.assert_frame_equal(own, wanted)
