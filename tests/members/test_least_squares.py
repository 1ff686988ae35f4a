from dataclasses import replace

import numpy as np
import pydantic
import pytest
from scipy.optimize import lsq_linear

from members.data import NO_TIMES, Interactions, RatingMatrix
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, dot_pairs
from members.kernels.vectors import aligned_copy, aligned_zeros
from members.least_squares.als import Als, AlsSettings, AlsTrainer
from members.least_squares.bpmf import Bpmf, BpmfSettings, BpmfTrainer, draw_prior
from members.least_squares.gaussian_em import GaussianEmSettings, GaussianEmTrainer
from members.least_squares.kernel import Method
from members.least_squares.neighbourhood_als import NeighbourhoodAls, NeighbourhoodAlsSettings
from members.least_squares.rows import View, solve_rows
from support import planted_training

PLANTED = planted_training(200, 25, density=0.6)  # an item's ratings fill more than one batch
TRAINING = replace(PLANTED, probe=None)
RATINGS, QUERIES = PLANTED.ratings, PLANTED.probe.pairs
USERS = RATINGS.users()


def regression(side, number, facing, size):
    """One user's or item's problem: who is on the other side, their (1, factors), and the targets."""
    own, others, bias = (USERS, RATINGS.items, ITEM_BIAS) if side == "user" else (RATINGS.items, USERS, USER_BIAS)
    others, values = others[own == number], RATINGS.values[own == number]
    design = np.column_stack([np.ones(len(others)), facing[others, BIASES:size]])
    return others, design, values - RATINGS.mean - facing[others, bias].astype(float)


def unknowns(side, rows, size):
    return rows[:-2, [USER_BIAS if side == "user" else ITEM_BIAS, *range(BIASES, size)]].astype(float)


def one_more_epoch(trainer, epochs):
    """The arrays before and after the last of some epochs, and for each side the rows that it faced in it."""
    for epoch in range(epochs):
        before = {name: array.copy() for name, array in trainer.arrays.items()}
        trainer.run_epoch("epochs", epoch)
    return before, trainer.arrays, {"item": before["user_rows"], "user": trainer.arrays["item_rows"]}


@pytest.mark.parametrize("factors", [1, 14, 15, 37])
def test_an_als_epoch_is_ridge_regression(factors):
    settings, size = AlsSettings(factors=factors, penalty=0.02, ridge=0.5, bias_shrinkage=3), BIASES + factors
    before, after, faced = one_more_epoch(AlsTrainer(settings, TRAINING), 2)
    for side, facing in faced.items():
        mean_bias = unknowns(side, before[f"{side}_rows"], size)[:, 0].mean()
        for number, row in enumerate(unknowns(side, after[f"{side}_rows"], size)):
            _, x, y = regression(side, number, facing, size)
            penalties = np.diag([3] + [0.5 + 0.02 * len(y)] * factors)
            expected = np.linalg.solve(x.T @ x + penalties, x.T @ y + penalties[0] * mean_bias)
            np.testing.assert_allclose(row, expected, atol=2e-4)


def test_non_negative_rows_are_the_constrained_minimum():
    member = Als.fit(AlsSettings(factors=18, non_negative=True, penalty=0, ridge=1, bias_shrinkage=0), TRAINING)
    assert member.state["item_rows"][:, BIASES:].min() == member.state["user_rows"][:, BIASES:].min() == 0
    folded = member.fold_in(RATINGS, TRAINING.unrated)
    for user, row in enumerate(unknowns("user", folded.state["user_rows"], 20)[:30]):
        _, x, y = regression("user", user, member.state["item_rows"], 20)
        stacked = np.vstack([x, np.eye(19)[1:]]), np.append(y, np.zeros(18))
        np.testing.assert_allclose(row, lsq_linear(*stacked, ([-np.inf] + [0] * 18, np.inf), "bvls").x, atol=5e-3)


def test_als_needs_some_penalty():
    with pytest.raises(pydantic.ValidationError, match="both be 0"):
        AlsSettings(penalty=0, ridge=0)


def test_an_em_epoch_follows_its_equations():
    before, after, faced = one_more_epoch(GaussianEmTrainer(GaussianEmSettings(factors=4), TRAINING), 3)
    noise, squares = before["noise"][0], 0
    for side, facing_variances in (("item", before["user_variances"]), ("user", after["item_variances"])):
        rows, variances = (unknowns(side, before[f"{side}_{name}"], 6) for name in ("rows", "variances"))
        precision = np.linalg.inv(np.cov(rows.T, bias=True) + np.diag(variances.mean(axis=0)))
        found = zip(*(unknowns(side, after[f"{side}_{name}"], 6) for name in ("rows", "variances")), strict=True)
        for number, (row, variance) in enumerate(found):
            others, x, y = regression(side, number, faced[side], 6)
            gram = x.T @ x + np.diag([0, *facing_variances[others, BIASES:6].sum(axis=0)])
            c = gram / noise + precision
            np.testing.assert_allclose(row, np.linalg.solve(c, x.T @ y / noise + precision @ rows.mean(0)), atol=1e-3)
            np.testing.assert_allclose(variance, 1 / np.diag(c), rtol=1e-3)
            if side == "user":
                squares += y @ y + facing_variances[others, ITEM_BIAS].sum() - 2 * y @ x @ row
                squares += np.sum(gram * (np.outer(row, row) + np.diag(variance)))
    assert after["noise"][0] == pytest.approx((1 + squares) / (1 + len(RATINGS)), rel=1e-4)


def test_drawn_rows_have_the_posterior_mean_and_covariance():
    draws, rng = 20_000, np.random.default_rng(0)
    x, biases, y = np.column_stack([np.ones(4), rng.normal(size=(4, 2))]), rng.normal(size=4), rng.normal(size=4)
    precision, mean = np.array([[2, 1, 0], [1, 3, -1], [0, -1, 2]]), np.array([0.5, -1, 1])
    items, values = np.tile(np.arange(4, dtype=np.int32), draws), np.tile(np.float32(y + biases), draws)
    side, rows = (
        View.of_users(RatingMatrix(4 * np.arange(draws + 1), items, NO_TIMES, 4, values), 0),
        aligned_zeros(draws, 16),
    )
    facing = aligned_copy(np.column_stack([biases, x]))
    solve_rows(side, rows, facing, side.prior(0.5 * precision, mean), Method(noise=0.5, stream=7))
    covariance = np.linalg.inv(x.T @ x / 0.5 + precision)
    np.testing.assert_allclose(rows[:, 1:4].mean(axis=0), covariance @ (x.T @ y / 0.5 + precision @ mean), atol=0.015)
    np.testing.assert_allclose(np.cov(rows[:, 1:4].T), covariance, atol=0.01)


def test_drawn_priors_have_the_normal_wishart_moments():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(10, 2)) @ [[1, 0.8], [0, 0.5]] + [2, -1]
    precisions, means = map(np.array, zip(*(draw_prior(rows, rng) for _ in range(4000)), strict=True))
    average = rows.mean(axis=0)
    scatter = np.eye(2) + 10 * np.cov(rows.T, bias=True) + 2 * 10 / 12 * np.outer(average, average)
    np.testing.assert_allclose(precisions.mean(axis=0), 12 * np.linalg.inv(scatter), atol=0.06)
    np.testing.assert_allclose(means.mean(axis=0), 10 / 12 * average, atol=0.02)
    np.testing.assert_allclose(np.cov(means.T), scatter / 9 / 12, atol=0.012)


@pytest.mark.parametrize(("runs", "lengths"), [(2, [3, 2]), (9, [1] * 5)])
def test_bpmf_predicts_the_mean_over_its_runs(runs, lengths):
    settings = BpmfSettings(factors=3, epochs=10, burn_in=0.5, averages=runs)
    trainer, samples = BpmfTrainer(settings, TRAINING), []
    for epoch in range(10):
        trainer.run_epoch("epochs", epoch)
        samples.append([trainer.arrays[name].copy() for name in ("user_rows", "item_rows")])
    expected, kept = RATINGS.mean, iter(samples[5:])
    for length in lengths:
        averages = (np.mean(side, axis=0) for side in zip(*(next(kept) for _ in range(length)), strict=True))
        expected += length / 5 * dot_pairs(QUERIES, *averages)
    np.testing.assert_allclose(Bpmf.fit(settings, TRAINING).predict(QUERIES), expected, atol=1e-5)


def test_bpmf_finds_the_noise_and_folds_in_nobody():
    trainer = BpmfTrainer(BpmfSettings(factors=3, epochs=60), TRAINING)
    one_more_epoch(trainer, 60)
    assert trainer.arrays["noise"][0] == pytest.approx(0.4**2 + 1 / 12, rel=0.15)  # the planted noise, and rounding
    member = Bpmf(trainer.settings, RATINGS, trainer.state())
    folded = member.fold_in(RATINGS.of_users(np.array([RATINGS.n_users - 1])), Interactions.none(1, RATINGS.n_items))
    np.testing.assert_allclose(folded.state["user_rows"][0], member.state["user_rows"][-1], atol=1e-6)


def test_neighbourhood_als_solves_equation_6():
    settings = NeighbourhoodAlsSettings(factors=20, epochs=4, neighbours=3, shrinkage=5, ridge=1, bias_shrinkage=0)
    member = NeighbourhoodAls.fit(settings, TRAINING)
    state, expected = member.state, []
    for user, item in zip(QUERIES.users, QUERIES.items, strict=True):
        rated, x, y = regression("user", user, state["item_rows"], 22)
        entries, weights = range(*state["similar_start"][item : item + 2]), np.ones(len(y))
        for entry in [entry for entry in entries if state["similar_items"][entry] in rated][:3]:
            weights[rated == state["similar_items"][entry]] += state["similarities"][entry] ** 2
        weighted = x.T * weights / weights.mean()
        row = np.linalg.solve(weighted @ x + np.diag([0] + [1 + settings.penalty * len(y)] * 20), weighted @ y)
        expected.append(RATINGS.mean + state["item_rows"][item, ITEM_BIAS] + row @ state["item_rows"][item, 1:22])
    np.testing.assert_allclose(member.predict(QUERIES), expected, atol=1e-3)


def test_equal_weights_give_plain_als():
    settings = NeighbourhoodAlsSettings(factors=5, epochs=4, power=0)
    plain = Als.fit(settings.factorization(), TRAINING).predict(QUERIES)
    np.testing.assert_allclose(NeighbourhoodAls.fit(settings, TRAINING).predict(QUERIES), plain, atol=1e-5)
