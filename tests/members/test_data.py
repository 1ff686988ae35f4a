import numpy as np
import pytest

from members.data import Pairs, RatingMatrix

RNG = np.random.default_rng(0)
USERS = RNG.permutation(np.repeat(np.arange(6, dtype=np.int32), [0, 1, 32, 33, 200, 0]))
PAIRS = Pairs(USERS, np.arange(len(USERS), dtype=np.int32), RNG.integers(2**32 - 20, 2**32, len(USERS), np.uint32))
RATINGS = RatingMatrix.of(PAIRS, RNG.random(len(USERS), np.float32), 6, len(USERS))


def assert_rows(taken, rows, counts):
    assert taken.user_counts.tolist() == list(counts)
    for name in ("items", "times", "values"):
        np.testing.assert_array_equal(getattr(taken, name), getattr(RATINGS, name)[rows], strict=True)


def test_short_and_long_histories_are_in_order_of_time_and_then_of_the_file():
    np.testing.assert_array_equal(RATINGS.items, np.lexsort((PAIRS.times, USERS)))


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_selecting_rows(share):
    keep = np.random.default_rng(1).random(len(RATINGS)) < share
    assert_rows(RATINGS.select(keep), keep, np.bincount(RATINGS.users()[keep], minlength=6))


def test_selecting_users():
    users = np.int32([4, 0, 1, 4, 5])
    rows = np.concatenate([np.flatnonzero(RATINGS.users() == user) for user in users])
    assert_rows(RATINGS.of_users(users), rows, RATINGS.user_counts[users])


def test_the_order_by_user_is_stable_and_puts_the_unknown_first():
    np.testing.assert_array_equal(Pairs(USERS - 2, USERS).order_by_user(), np.argsort(USERS, kind="stable"))
