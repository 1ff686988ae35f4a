import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from members.data import rmse
from support import planted_frame


def test_the_pure_order_is_that_of_predict(fast_model, frame):
    known = frame[:-600]
    unrated = sorted(set(known.item) - set(known.item[known.user == "u3"]))
    expected = pd.Series(fast_model.predict("u3", unrated), unrated).nlargest(5)
    table = fast_model.recommend("u3", 5, order="rating")
    assert list(table.columns) == ["user", "item", "prediction", "score"]
    assert dict(zip(table.item, table.prediction, strict=True)) == expected.to_dict()


def test_lists_leave_out_what_is_rated_and_keep_the_order_asked(fast_model, frame):
    everyone = fast_model.recommend(n=7)
    assert (everyone.groupby("user").size() == 7).all()
    assert everyone.user.nunique() == 200
    assert everyone.merge(frame[:-600]).empty
    some = fast_model.recommend(["u9", "stranger", "u2"], 7)
    assert list(some.user.unique()) == ["u9", "stranger", "u2"]
    assert some[some.user == "u2"].to_numpy().tolist() == everyone[everyone.user == "u2"].to_numpy().tolist()


def test_candidates_and_titles(fast_model, frame):
    rated = frame.item[frame.user == "u3"].iloc[0]
    free = sorted(set(frame.item) - set(frame.item[frame.user == "u3"]))[0]
    table = fast_model.with_titles({free: "A Title"}).recommend("u3", 10, items=[rated, free, "unknown"])
    assert table[["item", "title"]].to_numpy().tolist() == [[free, "A Title"]]
    assert fast_model.recommend("u3", items=[]).empty
    with pytest.raises(InputError, match="none of the candidate"):
        fast_model.recommend("u3", items=["unknown"])
    with pytest.raises(InputError, match="whole number"):
        fast_model.recommend("u3", 0)


@pytest.mark.parametrize("order", ["likely", "rating"])
def test_shortlists_lose_next_to_nothing(order):
    model = ensemble.fit(planted_frame(100, 400, density=0.1), workers=1)
    quick, whole = (model.recommend(n=5, order=order, exhaustive=exhaustive) for exhaustive in (False, True))
    assert len(quick.merge(whole)) >= 0.99 * len(whole)


@pytest.mark.parametrize("member", ["brismf", "item-knn"])
def test_the_default_order_follows_what_similar_users_pick(member):
    """Two crowds each keep to their own items, and rate them alike."""
    rng = np.random.default_rng(0)
    rows = [(u, f"{u % 2}-{i}", rng.integers(3, 6)) for u in range(100) for i in range(30) if rng.random() < 0.4]
    model = ensemble.train(member, rows)
    table = model.recommend(n=5)
    assert (table.user.astype(int) % 2 == table.item.str[0].astype(int)).mean() > 0.95  # chance is 0.375


def test_similar_items_are_rated_alike(fast_model, frame):
    table, wide = fast_model.similar_items("i1", 79), frame.pivot(index="user", columns="item", values="rating")
    correlations = wide.sub(wide.mean(axis=1), axis=0).corr()["i1"]
    assert "i1" not in set(table.item)
    assert np.corrcoef(table.similarity, correlations[table.item])[0, 1] > 0.6
    with pytest.raises(InputError, match="does not know"):
        fast_model.similar_items("unknown")


@pytest.mark.parametrize("preset", ["fast", "paper", "best"])
def test_new_users_score_nearly_as_well_as_after_a_new_fit(preset, frame):
    known, held = frame[:-1200], frame[-1200:]
    is_new = known.user.str[1:].astype(int) < 40
    held = held[held.user.isin(known.user[is_new])]
    before = ensemble.fit(known[~is_new], preset, workers=1)
    after = before.with_ratings(known[is_new])
    errors = [
        rmse(m.predict(held.user, held.item, held.time), held.rating)
        for m in (after, ensemble.fit(known, preset, workers=1))
    ]
    assert errors[0] < 1.07 * errors[1]
    assert "u1" in after.users
    assert "u1" not in before.users
    np.testing.assert_array_equal(after.predict("u77", held.item), before.predict("u77", held.item))


def test_new_ratings_join_a_users_old_ones(fast_model, frame):
    own = frame[:-600][lambda rows: rows.user == "u3"]
    item = fast_model.recommend("u3", 1).item[0]
    updated = fast_model.with_ratings([("u3", item, 1), ("u3", own.item.iloc[0], 2), ("u3", "unknown", 5)])
    assert set(updated.recommend("u3", 80).item) == set(frame.item) - {item, *own.item}
    assert updated.predict("u3", item) < fast_model.predict("u3", item)
    told = updated.explain("u3", "i1", n=80).ratings.set_index("item").rating
    assert (len(told), told[own.item.iloc[0]]) == (len(own) + 1, 2)


def test_new_ratings_that_make_no_sense_are_refused(fast_model):
    with pytest.raises(InputError, match="rates item 'i1' 1764, outside the scale 1 to 5"):
        fast_model.with_ratings([("new", "i1", 1764)])
    with pytest.raises(InputError, match="seem to be swapped"):
        fast_model.with_ratings([("i1", "u1", 3)])


@pytest.mark.parametrize("rating", [7, 0, 5.5])
def test_a_new_rating_off_the_scale_is_refused(fast_model, rating):
    with pytest.raises(InputError, match="outside the scale 1 to 5"):
        fast_model.with_ratings([("new", "i1", rating)])


def test_a_count_above_all_those_seen_is_a_high_count(frame):
    counts = frame.assign(rating=np.ceil(np.exp(frame.rating + np.random.default_rng(0).normal(0, 0.5, len(frame)))))
    model = ensemble.train("biases", counts)
    assert model.with_ratings([("new", "i1", 10**6)]).predict("new", "i2") > model.predict("new", "i2")


@pytest.mark.parametrize("order", ["likely", "rating"])
@pytest.mark.parametrize("as_table", [False, True])
def test_each_user_has_their_own_candidates_and_exclusions(fast_model, order, as_table):
    free = fast_model.recommend(["u1", "u2"], 4)[["user", "item"]]

    def given(rows):
        return rows if as_table else rows.groupby("user").item.agg(list).to_dict()

    lists = fast_model.recommend(["u1", "u2", "u3"], items=given(free), exclude=given(free[::4]), order=order)
    assert set(zip(lists.user, lists.item, strict=True)) == set(map(tuple, free.drop(free.index[::4]).to_numpy()))
    assert fast_model.recommend("u1", 3, exclude=free.item[0]).item.tolist() == free.item[1:4].tolist()


def test_a_numpy_integer_is_a_length(fast_model):
    assert len(fast_model.recommend("u1", np.int64(10))) == 10


def test_whole_number_ids_come_back_as_integers(frame, tmp_path):
    rows = frame.assign(user=frame.user.str[1:].astype(int), item=frame.item.str[1:].astype(int))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for source in (rows, tmp_path / "rows.csv"):
        ensemble.train("biases", source).save(tmp_path / "model")
        model = ensemble.load(tmp_path / "model")
        lists = model.with_ratings([(1000, 1, 5)]).recommend([1, 1000])
        assert lists.item.isin(rows.item).all() and len(lists.merge(rows[["item"]].drop_duplicates())) == 20
        assert lists.user.unique().tolist() == [1, 1000]
        assert model.similar_items(1).item.dtype == np.int64
    as_text = ensemble.train("biases", rows.astype({"user": str, "item": str}))
    assert as_text.recommend(1).user.unique().tolist() == ["1"]
