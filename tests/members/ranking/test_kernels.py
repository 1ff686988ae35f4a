"""The shared kernels and the weighting of histories, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from members.data import NO_TIME, UNKNOWN
from members.kernels.threads import using_threads
from members.kernels.vectors import aligned_copy, aligned_zeros
from members.ranking.dense import inverse
from members.ranking.history import Weighting, merge_history, profiles, thinned
from members.ranking.sparse import (
    Allowed,
    SparseRows,
    best_of_product,
    best_places,
    dense_product,
    product_at,
    times_dense,
)
from ranking_support import item_rows, rated_rows


def random_matrix(rng, rows, columns, density):
    """Whole numbers of either sign, so that sums are exact and often tie or cancel."""
    return (rng.integers(-2, 4, (rows, columns)) * (rng.random((rows, columns)) < density)).astype(np.float32)


def as_sparse(matrix):
    start = np.append(0, np.cumsum(np.count_nonzero(matrix, axis=1)))
    return SparseRows(start, np.nonzero(matrix)[1].astype(np.int32), matrix[matrix != 0])


@given(
    rows=st.lists(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([1.0, -1.0]), max_size=40)),
    count=st.integers(1, 12),
)
def test_best_places_are_those_of_a_stable_sort(rows, count):
    values = np.float32([value for row in rows for value in row]) + np.float32(0)  # which turns -0 into 0
    best = best_places(np.cumsum([0, *map(len, rows)]), values, count)
    for row, places in zip(rows, best, strict=True):
        expected = sorted(np.argsort(-np.float32(row), kind="stable")[:count])
        assert places.tolist() == expected + [-1] * (count - len(expected))


@pytest.mark.parametrize("density", [0.01, 0.05, 0.5])
def test_products_of_sparse_matrices(density):
    rng = np.random.default_rng(0)
    left, right = random_matrix(rng, 20, 30, 0.2), random_matrix(rng, 30, 200, density)
    expected = left @ right
    operands = as_sparse(left), as_sparse(right).as_runs()
    np.testing.assert_array_equal(dense_product(*operands, 200), expected)

    rows, columns = rng.integers(UNKNOWN, 20, 900, np.int32), rng.integers(UNKNOWN, 200, 900, np.int32)
    np.testing.assert_array_equal(product_at(*operands, 200, rows, columns), np.pad(expected, (0, 1))[rows, columns])

    mask = rng.random(200) < 0.8
    excluded = [rng.integers(0, 200, 30) for _ in range(20)]
    allowed = Allowed.of(item_rows(excluded, 200), mask)
    best, values = best_of_product(operands[0], np.arange(20, dtype=np.int32), operands[1], allowed, 4)
    for row in range(20):
        scores = expected[row] * mask
        scores[excluded[row]] = 0
        np.testing.assert_array_equal(np.sort(values[row]), np.sort(scores.clip(0))[-4:])
        np.testing.assert_array_equal(np.append(scores, 0)[best[row]], values[row])


def test_a_sparse_matrix_times_a_dense_one():
    rng = np.random.default_rng(0)
    left, right = random_matrix(rng, 20, 30, 0.2), random_matrix(rng, 20, 48, 1)
    out = aligned_zeros(30, 48) + 1
    np.testing.assert_array_equal(times_dense(as_sparse(left).transposed(30), aligned_copy(right), out), left.T @ right)


@pytest.mark.parametrize("size", [1, 97, 600])
def test_the_inverse(size):
    rows = np.random.default_rng(0).random((50, size))
    matrix = rows.T @ rows + 10 * np.eye(size)
    with using_threads():
        np.testing.assert_allclose(inverse(matrix.astype(np.float32)), np.linalg.inv(matrix), atol=1e-5)


def weights_of(ratings, events):
    ratings, events = rated_rows([ratings]), rated_rows([events])
    merged = merge_history(ratings, events, Weighting.of(ratings, events), "weights")
    return dict(zip(merged.items.tolist(), merged.values.tolist(), strict=True))


def test_a_better_rating_counts_more_and_a_dislike_not_at_all():
    weights = weights_of({0: 1.0, 1: 2.0, 2: 3.0, 3: 4.0, 4: 5.0}, {})
    assert list(weights.values()) == pytest.approx([0, 0, 0.4 / 1.4, 1, 1.5])


def test_a_thumb_down_is_a_dislike_even_where_it_is_the_usual_answer():
    assert weights_of({0: 3.05, 1: 3.05, 2: 5.8}, {}) == {0: 0, 1: 0, 2: 1.5}
    assert weights_of({0: 3.6, 1: 3.6}, {})[0] > 0


@pytest.mark.parametrize("unit", [1, 0.01])
def test_events_are_damped_whatever_their_unit(unit):
    weights = weights_of({}, {item: unit * plays for item, plays in enumerate([1, 1, 1, 3, 1e6])})
    assert list(weights.values()) == pytest.approx([1, 1, 1, 2, 6])


def test_ratings_and_events_are_merged_by_time():
    ratings = replace(rated_rows([{0: 4, 1: 4}]), times=np.uint32([10, 30]))
    events = replace(item_rows([[2, 3]]), times=np.uint32([NO_TIME, 20]))
    assert merge_history(ratings, events, Weighting(2.6, 1), "weights").items.tolist() == [2, 0, 3, 1]


def test_rows_without_a_time_share_the_oldest_places():
    history = replace(rated_rows([{0: 1, 1: 1, 2: 0, 3: 2}]), times=np.uint32([NO_TIME, NO_TIME, 5, 6]))
    profile = profiles(history, decay=0.5)
    assert profile.items.tolist() == [0, 1, 3]
    assert profile.values.tolist() == [0.1875, 0.1875, 2]


def test_only_long_histories_are_thinned():
    history = rated_rows([dict.fromkeys(range(length), 1) for length in (20, 1000)], 1000)
    short, long = thinned(history, 100, seed=0).user_counts
    assert short == 20
    assert 70 < long < 130
