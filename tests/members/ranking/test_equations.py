"""Each member against a plain statement of the equations in its docstring."""

from dataclasses import replace

import numpy as np
import pytest

from members.contract import Training
from members.data import DAY
from members.kernels.vectors import aligned_copy
from members.ranking.contract import RankingSettings, training_history
from members.ranking.sequence.inputs import CONTEXT, POOLS, Moments
from members.ranking.sequence.network import AdamState, Examples, Parameters, adam_step, gradients_of
from ranking_support import all_pairs, fit_member, item_rows, planted_walks, rated_rows

N_USERS, N_ITEMS = 60, 40
TRAINING = planted_walks(N_USERS, N_ITEMS).training
HISTORY = training_history(RankingSettings(), TRAINING)[0]
ROWS = [HISTORY.of_users(np.array([user])) for user in range(N_USERS)]
X = np.zeros((N_USERS, N_ITEMS))
X[HISTORY.users(), HISTORY.items] = HISTORY.values
USER_SUMS, ITEM_SUMS = X.sum(axis=1).clip(1)[:, None], X.sum(axis=0).clip(1)


def scores_of(name, **settings):
    return fit_member(name, TRAINING, **settings).predict(all_pairs(range(N_USERS), N_ITEMS)).reshape(X.shape)


def decayed(rows, decay, length=None):
    """The first `length` rows of one user as a vector."""
    vector = np.zeros(N_ITEMS)
    for item, weight in zip(rows.items[:length], rows.values[:length], strict=True):
        vector *= decay
        vector[item] += weight
    return vector


def by_table(table, decay=1.0):
    np.fill_diagonal(table, 0)
    return np.array([decayed(rows, decay) for rows in ROWS]) @ table


def test_popular():
    np.testing.assert_allclose(scores_of("popular")[0], X.sum(axis=0) / X.sum(), rtol=1e-5)
    present = np.sort(HISTORY.times)[-20]
    days = (float(present) - HISTORY.times).clip(0) / DAY
    recent = np.bincount(HISTORY.items, HISTORY.values * 0.5 ** (days / 14), N_ITEMS) + 30 * X.sum(axis=0) / X.sum()
    np.testing.assert_allclose(scores_of("recently-popular")[0], recent / recent.sum(), rtol=1e-4)


def test_a_stray_date_in_the_future_is_not_the_present():
    times = np.uint32([10**9] * 30 + [10**9 + 100 * DAY] * 20 + [2 * 10**9])
    events = replace(item_rows([[0]] * 30 + [[1]] * 20 + [[2]], 3), times=times)
    member = fit_member("recently-popular", Training(rated_rows([{}] * 51, 3), events))
    assert member.order.tolist() == [1, 0, 2]


def test_co_occurrence():
    table = X.T @ (X / USER_SUMS**0.8) / ITEM_SUMS[:, None] ** 0.7 / ITEM_SUMS**0.3
    settings = {"user_damping": 0.8, "source_damping": 0.7, "target_damping": 0.3}
    np.testing.assert_allclose(scores_of("co-occurrence", **settings), by_table(table), atol=1e-5)
    pruned = fit_member("co-occurrence", TRAINING, neighbours=3, **settings).item_similarities(5)
    np.testing.assert_allclose(np.sort(pruned[pruned > 0]), np.sort(table[5])[-3:], rtol=1e-5)


def test_transitions():
    table = np.zeros((N_ITEMS, N_ITEMS))
    for rows in ROWS:
        for later in range(len(rows)):
            table[:, rows.items[later]] += decayed(rows, 0.8, later) * rows.values[later]
    table /= np.sqrt(np.outer(ITEM_SUMS, ITEM_SUMS))
    np.testing.assert_allclose(scores_of("transitions", gap_decay=0.8, decay=0.9), by_table(table, 0.9), atol=1e-5)


def test_ease():
    counts = USER_SUMS**-0.5
    counts *= np.count_nonzero(X) / (counts * (X > 0)).sum()
    gram = X.T @ (counts * X)
    precision = np.linalg.inv(gram + 30 * np.eye(N_ITEMS) + 0.3 * np.diag(gram.diagonal()))
    np.testing.assert_allclose(scores_of("ease"), by_table(-precision / precision.diagonal()), atol=1e-5)


def test_a_regression_covers_the_most_popular_items():
    covered = np.flatnonzero(scores_of("ease", most_items=5).any(axis=0))
    assert set(covered) == set(np.argsort(-X.sum(axis=0))[:5])


def test_next_item():
    moments = [(rows, length) for rows in ROWS for length in range(1, len(rows))]
    inputs = np.array([decayed(rows, 0.8, length) for rows, length in moments])
    answers = np.array([decayed(rows, 0, length + 1) for rows, length in moments])
    table = np.linalg.solve(inputs.T @ inputs + 10 * np.eye(N_ITEMS), inputs.T @ answers)
    np.testing.assert_allclose(scores_of("next-item"), by_table(table, 0.8), atol=1e-5)


def test_the_graph_filter():
    _, singular_values, vectors = np.linalg.svd(X / USER_SUMS**0.5 / ITEM_SUMS**0.3)
    gains = singular_values[:5] / singular_values[0]
    expected = (X / ITEM_SUMS**0.3) @ (vectors[:5].T * gains) @ vectors[:5] * ITEM_SUMS**0.3
    np.testing.assert_allclose(scores_of("graph-filter", factors=5, epochs=100), expected, atol=1e-3)


def test_implicit_als_ends_where_both_sides_solve_their_equations():
    state = fit_member("implicit-als", TRAINING, factors=4, epochs=150).state
    for name, facing_name, weights in (("user_rows", "item_rows", X), ("item_rows", "user_rows", X.T)):
        facing = state[facing_name][:-1]
        for row, own in zip(state[name][:-1], weights, strict=True):
            confidences = 1 + 4 * own
            matrix = facing.T @ (confidences[:, None] * facing) + 5 * np.eye(facing.shape[1])
            np.testing.assert_allclose(row, np.linalg.solve(matrix, facing.T @ (confidences * (own > 0))), atol=2e-3)


def test_similar_users():
    squares = (X @ (X / ITEM_SUMS**0.3 / USER_SUMS**0.5).T) ** 2
    nearest = squares.max(axis=1, keepdims=True)
    totals = np.maximum(squares.sum(axis=1, keepdims=True) - nearest, nearest).clip(1e-30)
    np.testing.assert_allclose(scores_of("similar-users"), squares / totals @ X, atol=1e-5)


def test_similar_histories():
    sequences = [rows.select(rows.values > 0) for rows in ROWS]
    own = sequences[7]
    ages = {item: age for age, item in enumerate(own.items[::-1])}
    votes = np.zeros(N_ITEMS)
    for other in sequences:
        for row, anchor in enumerate(other.items):
            if ages.get(anchor, 3) < 3:
                before = enumerate(other.items[row::-1])
                overlap = sum(0.9 ** (age + ages[item]) for age, item in before if item in ages)
                days = abs(float(other.times[row]) - own.times[-1]) / DAY
                followers = [item for item in other.items[row + 1 : row + 9] if item not in ages]
                vote = overlap**3 * 0.6 ** ages[anchor] * (1 + 10 / (1 + days / 10))
                votes[followers] += vote * 0.6 ** np.arange(len(followers))
    np.testing.assert_allclose(scores_of("similar-histories")[7], votes / votes.sum(), atol=1e-5)


def test_the_sequence_networks_chances_sum_to_one():
    chances = scores_of("sequence-network", epochs=1)
    np.testing.assert_allclose((chances * (X == 0)).sum(axis=1), 1, rtol=1e-4)


def sampled_softmax_loss(parameters, examples):
    moments, loss = examples.moments, 0
    for number, (end, length) in enumerate(zip(moments.ends, moments.lengths, strict=True)):
        before = np.arange(end - 1, end - 1 - length, -1)
        weighted = moments.weights[before, None] * parameters.embeddings[moments.items[before]]
        edges = [(0, 1), (1, 2), (2, 4), (4, 10), (10, 30), (30, 100)]
        pools = np.concatenate([weighted[low:high].sum(axis=0) * (high - low) ** -0.7 for low, high in edges])
        sums = np.append(pools * examples.kept[number], examples.context[number]) @ parameters.first
        gates, values, straight = np.split(sums, 3)
        odds = np.exp(
            parameters.embeddings @ (gates.clip(0) * values @ parameters.second + straight) + parameters.biases
        )
        is_rival = ~np.isin(examples.rivals, moments.items[end - length : end + 1])
        rivals = (odds[examples.rivals] / examples.rival_chances)[is_rival].sum()
        loss += examples.weights[number] * np.log1p(rivals / odds[moments.items[end]])
    return loss


def test_the_sequence_networks_gradients():
    rng = np.random.default_rng(0)
    shapes = [(N_ITEMS, 16), (N_ITEMS,), (POOLS * 16 + CONTEXT, 48), (16, 16)]
    exact = Parameters(*(rng.normal(0, 0.2, shape) for shape in shapes))
    ends = HISTORY.start[1:9] - 1
    examples = Examples(
        Moments(HISTORY.items, HISTORY.values, ends, ends - HISTORY.start[:8]),
        weights=rng.random(8, np.float32),
        context=rng.random((8, CONTEXT), np.float32),
        kept=rng.integers(0, 3, (8, POOLS * 16)).astype(np.float32),
        rivals=np.arange(0, N_ITEMS, 2, dtype=np.int32),
        rival_chances=np.linspace(0.2, 1, N_ITEMS // 2, dtype=np.float32),
    )
    single = Parameters(*(array.astype(np.float32) for array in exact))
    gradients = gradients_of(single._replace(embeddings=aligned_copy(single.embeddings)), examples)
    for name, array in exact._asdict().items():
        step = 1e-6 * rng.standard_normal(array.shape)
        after, before = (
            sampled_softmax_loss(exact._replace(**{name: array + move}), examples) for move in (step, -step)
        )
        assert (getattr(gradients, name) * step).sum() == pytest.approx((after - before) / 2, rel=1e-3)


def test_a_step_of_adam():
    values, means, squares, gradients = np.random.default_rng(0).random((4, 40), np.float32)
    expected = values - 0.1 * (
        (0.9 * means + 0.1 * gradients) / np.sqrt(0.98 * squares + 0.02 * gradients**2) + values / 2
    )
    adam_step(AdamState(values, means, squares), gradients, np.float32(0.1), np.float32(0.5))
    np.testing.assert_allclose(values, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["ease", "implicit-als", "graph-filter", "similar-users", "sequence-network"])
def test_a_member_that_learns_from_a_sample_scores_every_user(name):
    sampled = scores_of(name, most_rows=len(HISTORY) // 2)
    assert not np.allclose(sampled, scores_of(name))
    assert sampled[:-1].any(axis=1).all()
