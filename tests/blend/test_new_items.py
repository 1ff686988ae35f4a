import numpy as np
import pytest

from blend import new_items
from blend.new_items import Anchors, FoldedItems
from members.data import Pairs, RatingMatrix, rmse

N_USERS, N_ITEMS = 600, 120
_rng = np.random.default_rng(0)
TASTES = _rng.normal(0, 0.7, (N_USERS, 3))
TRUTH = (3 + TASTES @ _rng.normal(0, 0.7, (3, N_ITEMS))).astype(np.float32)  # synthetic, and known to the model


def predict(pairs):
    return TRUTH[pairs.users, pairs.items]


def ratings_of(chances, noise):
    rng = np.random.default_rng(1)
    pairs = Pairs(*np.argwhere(rng.random(TRUTH.shape) < chances).T.astype(np.int32).copy())
    values = predict(pairs) + rng.normal(0, noise, len(pairs)).astype(np.float32)
    return RatingMatrix.of(pairs, values, N_USERS, N_ITEMS)


@pytest.fixture(scope="module")
def anchors():
    return Anchors.of(ratings_of(0.3, noise=0.8), predict)


def test_anchors_are_drawn_in_proportion_to_their_ratings():
    ratings = ratings_of(np.repeat([0.9, 0.1, 0], N_ITEMS // 3), noise=0.8)
    items = Anchors.of(ratings, predict).items
    expected = len(items) * ratings.item_counts / len(ratings)
    np.testing.assert_allclose(np.bincount(items, minlength=N_ITEMS), expected, atol=1)
    assert ratings.item_counts[items].all()


def test_the_noise_is_what_the_model_leaves_and_has_a_floor(anchors):
    assert anchors.noise == pytest.approx(0.8**2, rel=0.1)
    exact = ratings_of(0.3, noise=0)
    assert Anchors.of(exact, predict).noise == pytest.approx(0.3 * exact.values.var(), rel=1e-4)


def test_a_fold_in_is_a_gaussian_process_over_the_users(anchors):
    """Two users covary as their predictions for the anchors do, and share the item's bias."""
    rng = np.random.default_rng(2)
    raters, errors = rng.permutation(N_USERS)[:20].astype(np.int32), rng.normal(size=20).astype(np.float32)
    covariance = np.cov(TRUTH[:, anchors.items], bias=True) + anchors.bias_deviation**2
    among_raters = covariance[np.ix_(raters, raters)] + anchors.noise * np.eye(20)
    expected = covariance[:, raters] @ np.linalg.solve(among_raters, errors)

    weights = anchors.weights(anchors.leanings(raters, predict), errors)
    everyone = np.arange(N_USERS, dtype=np.int32)
    np.testing.assert_allclose(anchors.leanings(everyone, predict) @ weights, expected, atol=1e-4)


def test_an_items_traits_come_back_from_its_ratings(anchors):
    wanted = (TASTES @ [0.9, -0.6, 0.3] + 0.3).astype(np.float32)
    leanings = anchors.leanings(np.arange(N_USERS, dtype=np.int32), predict)
    errors = [rmse(leanings @ anchors.weights(leanings[:count], wanted[:count]), wanted) for count in (0, 5, 100)]
    assert errors[0] == pytest.approx(rmse(wanted, 0))
    assert errors[2] < 0.1 < errors[1] < errors[0]


def test_only_the_folded_items_change_each_by_its_own_weights(anchors, monkeypatch):
    monkeypatch.setattr(new_items, "_PAIRS_AT_ONCE", 2)
    weights = np.random.default_rng(3).normal(size=(2, len(anchors.items) + 1)).astype(np.float32)
    folded = FoldedItems(anchors, np.int32([200, 205]), weights, is_described=False)
    pairs = Pairs(np.int32([4, 9, 4, 7, 1]), np.int32([205, 3, 200, 201, 205]))
    leanings = anchors.leanings(pairs.users, predict)
    expected = [leanings[0] @ weights[1] + 0.4, 0, leanings[2] @ weights[0] + 0.4, 0, leanings[4] @ weights[1] + 0.1]
    changes = folded.changes(pairs, predict, moods=lambda own: own.users / np.float32(10))
    np.testing.assert_allclose(changes, expected, atol=1e-5)
