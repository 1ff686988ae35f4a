"""Items and users that have attributes and no ratings, and items whose ratings come later."""

import io
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from members.data import rmse
from support import command, numbers_of, planted_shop

SHOP = planted_shop()
IS_NEW_ITEM = numbers_of(SHOP.ratings.item) >= 160
IS_NEW_USER = numbers_of(SHOP.ratings.user) >= 260
KNOWN = SHOP.ratings[~IS_NEW_ITEM & ~IS_NEW_USER]
OF_NEW_ITEMS = SHOP.ratings[IS_NEW_ITEM & ~IS_NEW_USER]
BY_NEW_USERS = SHOP.ratings[~IS_NEW_ITEM & IS_NEW_USER]
NEW_ITEMS = SHOP.items.item[160:].tolist()


def fit(**given):
    return ensemble.fit(KNOWN, workers=1, **given)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("described")
    fit(item_attributes=SHOP.items, user_attributes=SHOP.users, out=path)
    return path


@pytest.fixture(scope="module")
def model(folder):
    return ensemble.load(folder)


@pytest.fixture(scope="module")
def plain():
    return fit()


def error(model, rows):
    return rmse(model.predict(rows).to_numpy(), rows.rating.to_numpy())


def share_of_own_genre(lists):
    return np.mean(numbers_of(lists.user) % 4 == numbers_of(lists.item) % 4)


@pytest.mark.parametrize(("question", "rows"), [("new item", OF_NEW_ITEMS), ("new user", BY_NEW_USERS)])
def test_attributes_predict_newcomers_about_as_well_as_fit_says(folder, model, plain, question, rows):
    printed = next(one.rmse for one in ensemble.Run.open(folder).results.questions if one.question == question)
    assert error(model, rows) < 0.8 * error(plain, rows)
    assert error(model, rows) == pytest.approx(printed, abs=0.06)
    bounds = model.predict_interval(rows)
    assert rows.rating.between(bounds.lower, bounds.upper).mean() > 0.85


def test_given_later_they_score_as_if_given_to_fit(model):
    later = fit(item_attributes=SHOP.items[:160], user_attributes=SHOP.users[:260])
    later = later.with_attributes(items=SHOP.items[160:], users=SHOP.users[260:])
    pd.testing.assert_series_equal(later.predict(SHOP.ratings), model.predict(SHOP.ratings), check_exact=True)
    pd.testing.assert_frame_equal(later.recommend(["u1", "u299"], 50), model.recommend(["u1", "u299"], 50))


def test_a_new_item_is_listed_explained_and_found(model):
    users = [f"u{n}" for n in range(40)]
    for order in ("likely", "rating"):
        lists = model.recommend(users, 3, items=NEW_ITEMS, order=order)
        assert len(lists) == 120 and set(lists.item) <= set(NEW_ITEMS) and share_of_own_genre(lists) > 0.9
        np.testing.assert_allclose(lists.prediction, model.predict(lists[["user", "item"]]), atol=1e-6)
    usual = model.recommend(users, 30)
    assert 0.02 < usual.item.isin(NEW_ITEMS).mean() < 0.6
    assert usual.groupby("user").score.is_monotonic_decreasing.all()
    assert not model.recommend(users, 30, exclude=NEW_ITEMS).item.isin(NEW_ITEMS).any()

    first = model.recommend("u1", 1, items=NEW_ITEMS).iloc[0]
    explanation = model.explain("u1", first["item"], n=3)
    assert first.title == f"Film number {first['item'][1:]}"
    assert (explanation.score, explanation.prediction) == pytest.approx((first.score, first.prediction), rel=1e-4)
    assert (numbers_of(explanation.items.item) % 4).tolist() == [1, 1, 1]
    assert explanation.members.set_index("member").weight["content"] > 0.5

    assert np.mean(numbers_of(model.similar_items("i161", 5).item) % 4 == 1) >= 0.8
    found = model.similar_items("i1", 49).item
    assert (numbers_of(found[found.isin(NEW_ITEMS)]) % 4 == 1).sum() >= 5


def test_a_user_with_attributes_alone_gets_a_list_of_their_own(model, plain):
    users = [f"u{n}" for n in range(260, 300)]
    assert share_of_own_genre(model.recommend(users, 5)) > 0.9
    assert share_of_own_genre(plain.recommend(users, 5)) < 0.4


def test_events_alone_take_attributes_too():
    model = ensemble.fit(KNOWN[["user", "item"]], item_attributes=SHOP.items, user_attributes=SHOP.users, workers=1)
    assert share_of_own_genre(model.recommend(["u0", "u1", "u2", "u298", "u299"], 4, items=NEW_ITEMS)) > 0.9


def test_a_correction_moves_an_item(model):
    moved = model.with_attributes(items=pd.DataFrame({"item": ["i160"], "genres": ["Drama"]}))
    comedy_fan, drama_fan = moved.predict(["u0", "u1"], "i160") - model.predict(["u0", "u1"], "i160")
    assert comedy_fan < -0.5 and drama_fan > 0.5
    assert moved.predict("u0", "i164") == model.predict("u0", "i164")


def test_a_model_without_attributes_takes_titles_and_refuses_the_rest(plain):
    assert "title" in plain.with_attributes(items=SHOP.items[["item", "title"]]).recommend("u1")
    with pytest.raises(InputError, match="fitted without such attributes; fit it again"):
        plain.with_attributes(items=SHOP.items)


def test_an_item_moves_from_its_attributes_to_its_ratings(model):
    place = OF_NEW_ITEMS.groupby("item").cumcount()
    held = OF_NEW_ITEMS[place >= 20]
    errors = [error(model, held)] + [error(model.with_ratings(OF_NEW_ITEMS[place < n]), held) for n in (1, 5, 20)]
    assert errors == sorted(errors, reverse=True)
    refit = ensemble.fit(pd.concat([KNOWN, OF_NEW_ITEMS[place < 20]]), item_attributes=SHOP.items, workers=1)
    assert errors[-1] < error(refit, held) + (errors[0] - error(refit, held)) / 4


def test_an_item_without_attributes_is_folded_in(plain, tmp_path):
    place = OF_NEW_ITEMS.groupby("item").cumcount()
    given, held = OF_NEW_ITEMS[place < 20], OF_NEW_ITEMS[place >= 20]
    plain.with_ratings(given[::2]).with_ratings(given[1::2]).save(tmp_path)
    folded = ensemble.load(tmp_path)
    assert error(folded, held) < 0.75 * error(plain, held)
    assert folded.predict(held[:1]).iloc[0] == plain.with_ratings(given).predict(held).iloc[0]
    pd.testing.assert_series_equal(folded.predict(KNOWN), plain.predict(KNOWN), check_exact=True)
    lists = folded.recommend(given.user.unique()[:50], 2, items=NEW_ITEMS)
    assert share_of_own_genre(lists) > 0.9 and lists.merge(given).empty
    assert np.mean([numbers_of(folded.similar_items(f"i{n}", 5).item) % 4 == n % 4 for n in range(160, 200)]) > 0.5
    assert "(the item's new ratings)" in str(folded.explain("u1", "i161"))
    assert folded.evaluate(held).query("group == 'new items'").rows.iloc[0] == len(held)


def test_a_leaking_column_is_named_and_changes_no_printed_error(caplog, folder, tmp_path):
    items = SHOP.items.assign(average=SHOP.items.item.map(KNOWN.groupby("item").rating.mean()))
    with caplog.at_level(logging.WARNING):
        fit(item_attributes=items, user_attributes=SHOP.users, out=tmp_path)
    assert "left out the column 'average'" in caplog.text
    assert ensemble.Run.open(tmp_path).results.questions == ensemble.Run.open(folder).results.questions


def test_an_experiment_scores_new_items_as_its_model_does(tmp_path):
    SHOP.items.to_csv(tmp_path / "items.csv", index=False)
    SHOP.ratings.to_csv(tmp_path / "ratings.csv", index=False)
    (tmp_path / "new.yaml").write_text(
        "data: {ratings: ratings.csv, item_attributes: items.csv}\n"
        "split: {kind: new-items, qualifying: 0.2}\nmembers: {content: content, biases: biases}\nserve: blend\n"
    )
    run = ensemble.run(tmp_path / "new.yaml", tmp_path / "run", workers=1, address="local")
    scores = run.leaderboard.set_index("name").qualifying_rmse
    assert scores["blend"] < 0.8 * scores["biases"]
    dump = pd.read_parquet(tmp_path / "run" / "qualifying.parquet")
    np.testing.assert_allclose(run.model.predict(dump[["user", "item"]]), dump.blend, atol=1e-5)


def test_the_shell_takes_attributes(tmp_path):
    for name, table in (("ratings", KNOWN), ("items", SHOP.items[:170]), ("later", SHOP.items[170:])):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    out = tmp_path / "model"
    options = "--item-attributes", tmp_path / "items.csv", "--out", out, "--workers", 1
    assert command("fit", tmp_path / "ratings.csv", *options).status == 0
    assert "200 items" in command("update", out, "--item-attributes", tmp_path / "later.csv").err
    similar = pd.read_csv(io.StringIO(command("similar", out, "i199", "-n", 3).out))
    assert (numbers_of(similar.item) % 4).tolist() == [3] * 3 and similar.title.str.startswith("Film").all()


def test_many_threads_get_what_one_does(model):
    grown = model.with_ratings(pd.concat([OF_NEW_ITEMS[:300], BY_NEW_USERS[:300]]))
    expected_of = pickle.loads(pickle.dumps(grown))

    def answers(own, user):
        with_own_rating = own.with_ratings([(user, "i2", 5)]).predict(user, "i6")[0]
        return own.predict(user, ["i1", "i170"]).tolist(), own.recommend(user).item.tolist(), with_own_rating

    users = [f"u{n}" for n in range(240, 300, 2)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda user: answers(grown, user), users))
    assert together == [answers(expected_of, user) for user in users]
