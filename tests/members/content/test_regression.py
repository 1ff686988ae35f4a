"""The regression from attributes to factors, against its equations."""

import numpy as np
import pytest

from members.attributes import Attributes, Summary
from members.content import regression
from members.content.regression import Targets, fit_regression

N = 120
RNG = np.random.default_rng(0)
USEFUL, NOISE = RNG.random((2, N, 6)) < 0.3
MATRIX = np.hstack([USEFUL, NOISE, np.ones((N, 1))]).astype(np.float32)
ATTRIBUTES = Attributes.of(MATRIX, np.array([0, 6, 13]))
TARGETS = Targets(
    rows=(USEFUL @ RNG.normal(size=(6, 3)) + RNG.normal(0, 0.5, (N, 3))).astype(np.float32),
    trust=RNG.uniform(0.2, 1, N),
    importance=np.ones(3, np.float32),
)
WEIGHTS = [2.0, 0.3, 0.5]


def by_the_equations(examples, asked):
    order = np.argsort(-TARGETS.trust, kind="stable")
    summaries = Summary.of(ATTRIBUTES, order).components(ATTRIBUTES).astype(float)
    kernel = 1 + WEIGHTS[0] * MATRIX[:, :6] @ MATRIX[:, :6].T + WEIGHTS[1] * MATRIX[:, 6:] @ MATRIX[:, 6:].T
    kernel = kernel + WEIGHTS[2] * (summaries @ summaries.T) ** 2
    average = np.average(TARGETS.rows, axis=0, weights=TARGETS.trust)
    noise = np.diag(TARGETS.trust.mean() / TARGETS.trust[examples])
    duals = np.linalg.solve(kernel[np.ix_(examples, examples)] + noise, TARGETS.rows[examples] - average)
    return average + kernel[np.ix_(asked, examples)] @ duals


def test_it_is_kernel_ridge_regression():
    fitted = fit_regression(ATTRIBUTES, TARGETS, N, WEIGHTS)
    everyone = np.arange(N)
    np.testing.assert_allclose(fitted.regression.predict(ATTRIBUTES), by_the_equations(everyone, everyone), atol=2e-3)


def test_a_held_out_row_is_predicted_by_a_fit_without_it():
    fitted = fit_regression(ATTRIBUTES, TARGETS, N, WEIGHTS)
    for row in (0, 55, N - 1):
        expected = by_the_equations(np.delete(np.arange(N), row), [row])
        np.testing.assert_allclose(fitted.held_out[[row]], expected, atol=2e-3)


def test_batches_are_averaged_and_hold_rows_out_too(monkeypatch):
    monkeypatch.setattr(regression, "_EXAMPLES_AT_ONCE", N // 2)
    order = np.argsort(-TARGETS.trust, kind="stable")
    expected = (by_the_equations(order[2::2], order[:1]) + by_the_equations(order[1::2], order[:1])) / 2
    np.testing.assert_allclose(fit_regression(ATTRIBUTES, TARGETS, N, WEIGHTS).held_out[order[:1]], expected, atol=2e-3)


def test_a_group_of_noise_gets_next_to_no_weight():
    useful, noise, _ = fit_regression(ATTRIBUTES, TARGETS, N, None).weights
    assert noise < useful / 50


def test_a_row_is_predicted_the_same_alone_and_an_empty_one_is_average():
    fitted = fit_regression(ATTRIBUTES, TARGETS, N, WEIGHTS).regression
    alone = fitted.predict(ATTRIBUTES.take(np.array([7, -1])))
    np.testing.assert_array_equal(alone[0], fitted.predict(ATTRIBUTES)[7])
    assert alone[1] == pytest.approx(np.average(TARGETS.rows, axis=0, weights=TARGETS.trust), abs=1e-6)
