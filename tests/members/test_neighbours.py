import tracemalloc

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from members.baselines.biases import Biases, Constant
from members.contract import Settings, Training, UnsuitableDataError
from members.data import Interactions, Pairs, RatingMatrix
from members.neighbours import search
from members.neighbours.bknb import MOST_ITEMS, Bknb, BknbSettings
from members.neighbours.item_knn import ItemKnn, ItemKnnSettings
from members.neighbours.member import ROUGH_BIASES
from members.neighbours.similarity import similar_items
from members.neighbours.user_knn import UserKnn, UserKnnSettings
from support import planted_training

PLANTED = planted_training(80, 30)
TRAINING = Training(PLANTED.ratings, PLANTED.unrated)
RATINGS, QUERIES = PLANTED.ratings, PLANTED.probe.pairs


def dense(ratings, values):
    """Users by items: the values, and 1 where there is one."""
    table, rated = np.zeros((2, ratings.n_users, ratings.n_items))
    table[ratings.users(), ratings.items], rated[ratings.users(), ratings.items] = values, 1
    return table, rated


def plain_similarities(z, rated, measure, shrinkage):
    common, products, squares = rated.T @ rated, z.T @ z, (z**2).T @ rated
    apart = ~np.eye(len(common), dtype=bool)
    if measure == "distance":
        differences = squares + squares.T - 2 * products
        prior = 2 * ((z**2).sum() / rated.sum() - products[apart].sum() / common[apart].sum())
        return apart * (common > 0) * (prior * (common + shrinkage) / (differences + shrinkage * prior) - 1)
    above, below = {
        "pearson": (products, squares * squares.T),
        "cosine": (products, np.outer((z**2).sum(0), (z**2).sum(0))),
        "support": (common, np.outer(rated.sum(0), rated.sum(0))),
    }[measure]
    return apart * above / np.sqrt(np.maximum(below, 1e-30)) * common / (common + shrinkage)


def plain_neighbours(similarities, rated, settings):
    """For each query: the user, the item and the neighbours."""
    for user, item in zip(QUERIES.users, QUERIES.items, strict=True):
        ranked = np.argsort(-similarities[item])[: settings.candidates]
        yield user, item, [j for j in ranked if rated[user, j] and similarities[item, j] > 0][: settings.neighbours]


@pytest.mark.parametrize("measure", ["pearson", "cosine", "support", "distance"])
@pytest.mark.parametrize("shape", [(80, 30, 0.4), (60, 200, 0.03)], ids=["dense", "sparse"])
def test_similar_items_are_the_best_by_their_definition(measure, shape):
    ratings = planted_training(*shape[:2], density=shape[2]).ratings
    residuals = ratings.with_values(ratings.values - np.float32(3.4))
    lists = similar_items(residuals, measure, 5, 7)
    for item, row in enumerate(plain_similarities(*dense(ratings, residuals.values), measure, 5)):
        entries = slice(*lists["similar_start"][item : item + 2])
        np.testing.assert_allclose(lists["similarities"][entries], np.sort(row[row > 0])[::-1][:7], atol=1e-5)
        np.testing.assert_allclose(lists["similarities"][entries], row[lists["similar_items"][entries]], atol=1e-5)


@pytest.mark.parametrize("baseline", ["biases", "none"])
def test_item_knn_follows_equation_1(baseline, monkeypatch):
    monkeypatch.setattr(search, "_BATCH", 30)
    settings = ItemKnnSettings(baseline=baseline, neighbours=4, candidates=10, shrinkage=5, power=1.5, damping=0.1)
    base = Biases.fit(ROUGH_BIASES, TRAINING) if baseline == "biases" else Constant.fit(Settings(), TRAINING)
    z, rated = dense(RATINGS, base.residuals(RATINGS))
    s = plain_similarities(z, rated, "pearson", 5)
    corrections = [
        s[item, near] ** 1.5 @ z[user, near] / (np.sum(s[item, near] ** 1.5) + 0.1)
        for user, item, near in plain_neighbours(s, rated, settings)
    ]
    predictions = ItemKnn.fit(settings, TRAINING).predict(QUERIES)
    np.testing.assert_allclose(predictions, base.predict(QUERIES) + corrections, atol=1e-5)


@pytest.mark.parametrize("measure", ["pearson", "cosine", "support"])
@pytest.mark.parametrize("shape", [(80, 30, 0.4), (200, 200, 0.03)], ids=["dense", "sparse"])
def test_user_knn_follows_equation_1_with_users_and_items_swapped(measure, shape):
    """Some of the queries are rated pairs, whose own rating must not be a neighbour's."""
    planted = planted_training(*shape[:2], density=shape[2])
    ratings, training = planted.ratings, Training(planted.ratings, planted.unrated)
    queries = planted.probe.pairs.followed_by(ratings.pairs().take(slice(40)))
    base = Biases.fit(ROUGH_BIASES, training)
    z, rated = dense(ratings, base.residuals(ratings))
    s = plain_similarities(z.T, rated.T, measure, 5)
    corrections, is_clear = [], []
    for user, item in zip(queries.users, queries.items, strict=True):
        nearness = np.maximum(s[user] * rated[:, item], 0)
        first_out, last_in = np.sort(nearness)[-9:-7]
        # The ties of support are exact. Between equal correlations, rounding decides who is in.
        is_clear.append(measure == "support" or last_in == 0 or last_in - first_out > 1e-6)
        weights = np.where(nearness >= last_in - 1e-9, nearness, 0) ** 1.5
        corrections.append(weights @ z[:, item] / (weights.sum() + 0.1))
    settings = UserKnnSettings(similarity=measure, neighbours=8, shrinkage=5, power=1.5, damping=0.1)
    assert np.std(corrections) > 0.05 and np.mean(is_clear) > 0.8
    ours = UserKnn.fit(settings, training).predict(queries) - base.predict(queries)
    np.testing.assert_allclose(ours[is_clear], np.array(corrections)[is_clear], atol=1e-5)


@pytest.mark.parametrize("neighbours", [3, 20])
def test_bknb_solves_equation_3(neighbours):
    settings = BknbSettings(neighbours=neighbours, shrinkage=5, product_shrinkage=30)
    base = Biases.fit(ROUGH_BIASES, TRAINING)
    z, rated = dense(RATINGS, base.residuals(RATINGS))
    common, products, diagonal = rated.T @ rated, z.T @ z, np.eye(RATINGS.n_items, dtype=bool)
    average = np.where(diagonal, *(products[part].sum() / common[part].sum() for part in (diagonal, ~diagonal)))
    table, expected = (products + 30 * average) / (common + 30), base.predict(QUERIES)
    for n, (user, item, near) in enumerate(
        plain_neighbours(plain_similarities(z, rated, "pearson", 5), rated, settings)
    ):
        if near:
            root = np.linalg.cholesky(table[np.ix_(near, near)])
            expected[n] += (
                lsq_linear(root.T, np.linalg.solve(root, table[item, near]), (0, 1), "bvls").x @ z[user, near]
            )
    np.testing.assert_allclose(Bknb.fit(settings, TRAINING).predict(QUERIES), expected, atol=1e-3)


def test_many_items_need_no_table_or_are_refused():
    n_items = MOST_ITEMS + 1
    items = np.arange(n_items, dtype=np.int32)
    values = np.random.default_rng(0).integers(1, 6, n_items).astype(np.float32)
    ratings = RatingMatrix.of(Pairs(items % 5000, items), values, 5000, n_items)
    training = Training(ratings, Interactions.none(5000, n_items))
    ItemKnn.fit(ItemKnnSettings(), TRAINING)  # so that compiling is not counted
    tracemalloc.start()
    try:
        ItemKnn.fit(ItemKnnSettings(), training)
        with pytest.raises(UnsuitableDataError, match="item-knn"):
            Bknb.fit(BknbSettings(), training)
        assert tracemalloc.get_traced_memory()[1] < 1000 * n_items
    finally:
        tracemalloc.stop()


def test_a_table_of_the_wrong_size_is_refused():
    member = Bknb.fit(BknbSettings(), TRAINING)
    with pytest.raises(ValueError, match="products"):
        Bknb.restore(member.settings, member.rated, {**member.state, "products": member.state["products"][:-1]})
