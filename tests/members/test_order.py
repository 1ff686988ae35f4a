import numpy as np
import pytest

from members.contract import Training
from members.data import DAY, UNKNOWN, Interactions, Pairs, Probe, RatingMatrix
from members.order import UserOrder, with_ties_shuffled
from members.registry import find_member
from support import planted_ratings, planted_training

N_USERS, N_ITEMS = 2000, 20


def test_rows_by_place_are_put_back():
    order = UserOrder(50, seed=0)
    rows = np.random.default_rng(0).random((51, 80), np.float32)
    by_place = rows[np.append(order.users, UNKNOWN)]
    users = np.int32([3, UNKNOWN, 49])
    np.testing.assert_array_equal(by_place[order.by_place(Pairs(users, users)).users], rows[users])
    order.put_back(by_place)
    np.testing.assert_array_equal(by_place, rows)


def test_only_ratings_of_one_user_at_one_time_change_places():
    ratings = planted_training().ratings
    by_day = RatingMatrix(ratings.start, ratings.items, ratings.times // DAY, ratings.n_items, ratings.values)
    shuffled = with_ties_shuffled(by_day, seed=0)
    before, after = (sorted(zip(r.users(), r.times, r.items, r.values, strict=True)) for r in (by_day, shuffled))
    assert before == after
    assert np.mean(shuffled.items != by_day.items) > 0.5


def as_read_from_a_file(is_sorted):
    """Everyone rates on one day. The sorted file has harsh raters first, and each user's lowest ratings first."""
    pairs, values = planted_ratings(N_USERS, N_ITEMS, density=0.5)
    users = pairs.users
    rows = np.arange(2000, len(values))
    if is_sorted:
        means = np.bincount(users, values) / np.bincount(users).clip(1)
        users = np.argsort(np.argsort(means)).astype(np.int32)[users]
        rows = rows[np.argsort(values[rows], kind="stable")]
    pairs = Pairs(users, pairs.items, np.full(len(users), DAY, np.uint32))
    ratings = RatingMatrix.of(pairs.take(rows), values[rows], N_USERS, N_ITEMS)
    return Training(ratings, Interactions.none(N_USERS, N_ITEMS), Probe(pairs.take(slice(2000)), values[:2000]))


@pytest.mark.parametrize("order", ["shuffled", "date"])
@pytest.mark.parametrize("name", ["brismf", "svd++", "timesvd++"])
def test_how_a_file_is_sorted_does_not_sway_the_result(name, order):
    entry = find_member(name)
    settings = entry.settings(order=order, epochs=10, early_stopping=False)
    errors = []
    for is_sorted in (False, True):
        training = as_read_from_a_file(is_sorted)
        errors.append(training.probe.rmse(entry.member_class.fit(settings, training).predict(training.probe.pairs)))
    assert errors[1] == pytest.approx(errors[0], abs=0.01)
