from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats

from members.attributes import Attributes
from members.contract import Training
from members.data import DAY, Interactions, Pairs, Probe, RatingMatrix, rmse
from members.gibbs.contexts import user_contexts
from members.gibbs.draws import OVER_RELAXED, PLAIN, TO_MODE
from members.gibbs.member import GibbsFactorization
from members.gibbs.priors import Feedback, Regression, SampledPrior, draw_implicit_factors
from members.gibbs.probit import Cuts, LatentScratch, LatentStep, draw_latents
from members.gibbs.rows import Effects, NoiseWeights, Prior, Report, RowScratch, RowStep, SideRatings, draw_rows
from members.gibbs.settings import GibbsSettings
from members.kernels.scalars import random_stream
from members.kernels.vectors import aligned_zeros
from support import planted_training

f32 = np.float32


def test_a_row_is_drawn_from_its_posterior():
    """One user, with an effect for each day: the kernel against the conjugate Gaussian in NumPy."""
    rng, count, free = np.random.default_rng(0), 37, [1, 2, 17]
    times = np.sort(rng.integers(1, 4, count) * DAY).astype(np.uint32)
    rated = Interactions(np.array([0, count]), rng.permutation(count).astype(np.int32), times, count)
    contexts, facing = user_contexts(rated, np.array([DAY])), rng.normal(size=(count, 32)).astype(f32)
    targets, facing_weight = rng.normal(size=count).astype(f32), rng.uniform(0.5, 2, count).astype(f32)
    prior_mean, precision = np.zeros((1, 32), f32), np.full(32, np.inf, f32)
    prior_mean[0, free], precision[free] = (0.3, -0.2, 0.1), (2, 5, 9)

    design = np.hstack([facing[rated.items][:, free], np.eye(3)[contexts.slots[0]]])
    weights, prior = 1.5 * facing_weight[rated.items], np.diag([4.0, 10, 18, 7, 7, 7])
    covariance = np.linalg.inv(design.T * weights @ design + prior)
    mean = covariance @ (design.T * weights @ targets + prior @ [0.3, -0.2, 0.1, 0, 0, 0])

    def chain(move, steps):
        row, effects, errors = np.zeros((1, 32), f32), np.zeros(3, f32), targets.copy()
        step = RowStep(
            ratings=SideRatings.of(rated.start, rated.items),
            errors=errors,
            rows=row,
            facing=facing,
            noise=NoiseWeights(f32([1.5]), facing_weight),
            prior=Prior(prior_mean, precision, f32([2])),
            effects=Effects(contexts.slots, contexts.effect_start, effects, f32([7])),
            report=Report.empty(1),
        )
        scratch = RowScratch.for_rows(step, 0, 1)
        samples = []
        for number in range(steps):
            draw_rows(0, 1, step, random_stream(number), move, scratch)
            samples.append([*row[0, free], *effects])
        np.testing.assert_allclose(errors, targets - design @ samples[-1], atol=1e-3)
        return np.array(samples)

    np.testing.assert_allclose(chain(TO_MODE, 50)[-1], mean, atol=1e-5)
    for move in (PLAIN, OVER_RELAXED):
        samples = chain(move, 6000)
        np.testing.assert_allclose(samples.mean(axis=0), mean, atol=0.015)
        np.testing.assert_allclose(np.cov(samples.T), covariance, atol=0.15 * covariance.max())


def test_implicit_factors_are_a_ridge_regression():
    rng = np.random.default_rng(0)
    chosen = rng.random((8, 30)) < 0.4
    feedback = Feedback(np.cumsum([0, *chosen.sum(axis=1)]), np.nonzero(chosen)[1].astype(np.int32))
    scale, weight = rng.uniform(0.2, 1, (2, 30)).astype(f32)
    rows, factors = rng.normal(size=(30, 16)).astype(f32), np.zeros((8, 16), f32)
    residuals = rows.copy()
    regression = Regression(
        feedback, scale, scale * weight, residuals, np.full(16, 3, f32), factors, np.full(16, 2, f32)
    )
    for _ in range(100):
        draw_implicit_factors(regression, 0, TO_MODE, np.empty(16, f32))
    design = chosen.T * scale[:, None]
    expected = np.linalg.solve(3 * design.T * weight @ design + 2 * np.eye(8), 3 * design.T * weight @ rows)
    np.testing.assert_allclose(factors, expected, atol=1e-4)
    np.testing.assert_allclose(residuals, rows - design @ expected, atol=1e-4)


def described_prior(rng, n_rows):
    """One block, with three factors. Every row has ratings and four attributes, but the last, an unknown id's."""
    counts = np.append(np.full(n_rows, 5), 0)
    return SampledPrior(counts, None, 3, 0, 10, Attributes.of(rng.normal(size=(n_rows, 4)).astype(f32)))


def test_the_attributes_slopes_are_drawn_from_their_posterior():
    rng = np.random.default_rng(0)
    prior = described_prior(rng, 40)
    summaries = prior.summaries.astype(float)
    rows = (summaries @ rng.normal(size=prior.slopes.shape) + rng.normal(0, 0.3, (41, 16))).astype(f32)
    precision = rng.uniform(2, 9, 16).astype(f32)
    weight = rng.uniform(0.5, 2, 41).astype(f32) * prior.has_ratings
    covariance = np.linalg.inv(summaries.T * weight @ summaries + 6 * np.eye(len(prior.slopes)))
    mean = covariance @ (summaries.T * weight @ rows)

    residuals, samples = rows.copy(), []
    for _ in range(1500):
        prior.slope_precision[:] = 6
        prior._draw_slopes(0, residuals, precision, weight, rng)
        samples.append(prior.slopes.copy())
    samples = np.array(samples)
    np.testing.assert_allclose(residuals, rows - summaries @ prior.slopes, atol=1e-3)
    assert not samples[:, :, ~prior.free].any()
    for column in np.flatnonzero(prior.free):
        drawn = samples[:, :, column]
        np.testing.assert_allclose(drawn.mean(axis=0), mean[:, column], atol=0.03)
        np.testing.assert_allclose(np.cov(drawn.T) * precision[column], covariance, atol=0.15 * covariance.max())


@pytest.mark.parametrize(("deviation", "least", "most"), [(0.2, 0.5, 2), (0, 0, 0.15)], ids=["telling", "useless"])
def test_the_slopes_prior_is_as_wide_as_the_attributes_deserve(deviation, least, most):
    """Rows deviate by 0.4 from what their attributes say, so slopes of 0.2 have a precision 4 times theirs."""
    rng = np.random.default_rng(0)
    prior = described_prior(rng, 3000)
    planted = rng.normal(0, deviation, prior.slopes.shape) * prior.free
    rows = aligned_zeros(3001, 16)
    rows[:] = prior.mean + prior.summaries @ planted + rng.normal(0, 0.4, rows.shape) * prior.free
    widths = []
    for _ in range(150):
        prior.draw_block(0, rows, rng, PLAIN)
        widths.append(4 / prior.slope_precision[0])
    assert least < np.mean(widths[50:]) < most
    assert rmse(prior.summaries @ (prior.slopes - planted), 0) < 0.02


def latents(scores, levels, cuts, move_cuts, move):
    """For one user whose noise has a deviation of a half."""
    values, count = scores.copy(), len(scores)
    ratings = SideRatings.of(np.array([0, count]), np.zeros(count, np.int32))
    noise = NoiseWeights(f32([4]), f32([1]))
    step = LatentStep(ratings, levels, values, np.zeros(count, f32), noise, Cuts(cuts, f32([-1, 1]), f32([3, 3])))
    draw_latents(0, 1, step, move_cuts, 1, move.heat, LatentScratch.for_users(step, 0, 1))
    return values


@pytest.mark.parametrize(("score", "level"), [(0.3, 0), (0.3, 1), (0.3, 2), (3.0, 0), (-2.5, 1)])
def test_latent_scores_are_truncated_normals(score, level):
    low, high = np.array([-np.inf, -0.5, 1, np.inf])[[level, level + 1]]
    expected = stats.truncnorm((low - score) / 0.5, (high - score) / 0.5, score, 0.5)
    given = np.full(4000, score, f32), np.full(4000, level, np.uint8), f32([[-0.5, 1]]), False
    assert stats.kstest(latents(*given, PLAIN), expected.cdf).statistic < 0.03
    assert latents(*given, TO_MODE)[0] == pytest.approx(expected.mean(), abs=0.03)


def test_cut_points_move_to_their_posterior_mode():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=300).astype(f32)
    levels, cuts = np.searchsorted([-0.2, 0.5], scores + rng.normal(0, 0.5, 300)).astype(np.uint8), f32([[-1, 1]])

    def loss(cuts):
        edges = np.array([-np.inf, *cuts, np.inf])
        shares = stats.norm.cdf(edges[levels + 1], scores, 0.5) - stats.norm.cdf(edges[levels], scores, 0.5)
        return -np.log(shares).sum() + 1.5 * np.square(cuts - [-1, 1]).sum()

    for _ in range(30):
        latents(scores, levels, cuts, True, TO_MODE)
    np.testing.assert_allclose(cuts[0], optimize.minimize(loss, [-0.3, 0.6], method="Nelder-Mead").x, atol=2e-3)


def test_planted_noise_and_daily_moods_come_back():
    rng = np.random.default_rng(0)
    users, items = np.argwhere(rng.random((300, 120)) < 0.5).T.astype(np.int32).copy()
    days = rng.integers(1, 5, len(users))
    truth = (rng.normal(size=(300, 2))[users] * rng.normal(size=(120, 2))[items]).sum(1) + rng.normal(0, 0.7, (300, 5))[
        users, days
    ]
    values, pairs = (
        (truth + rng.normal(0, 0.5, len(users))).astype(f32),
        Pairs(users, items, (days * DAY).astype(np.uint32)),
    )
    held = rng.random(len(users)) < 0.1
    training = Training(RatingMatrix.of(pairs.take(~held), values[~held], 300, 120), Interactions.none(300, 120))
    member = GibbsFactorization.fit(GibbsSettings(factors=6), training)
    state, probe = member.state, Probe(pairs.take(held), values[held])
    assert np.sqrt(state["user_noise"].mean() * state["item_noise"].mean()) * state["scale"][1] == pytest.approx(
        0.5, rel=0.05
    )
    assert state["scale"][1] / np.sqrt(state["user_effect_precision"][0]) == pytest.approx(0.7, rel=0.1)
    assert probe.rmse(member.predict(probe.pairs)) < 0.56
    assert probe.rmse(member.predict(probe.pairs.undated())) == pytest.approx(
        np.hypot(0.52, 0.7 * np.sqrt(3 / 4)), rel=0.06
    )


@pytest.mark.parametrize(
    "change",
    [{"factors": 5}, {"burn_in": 0.5}, {"averages": 1}, {"likelihood": "gaussian"}, {"levels": 3}, {"implicit": False}]
    + [{"time_effects": False}]
    + [{f"{side}_{name}_shape": 2} for side in ("user", "item") for name in ("noise", "prior")],
    ids=str,
)
def test_every_setting_counts(change):
    training = replace(planted_training(), probe=None)
    usual, changed = (GibbsFactorization.fit(GibbsSettings(epochs=12, **given), training) for given in ({}, change))
    assert not np.array_equal(usual.predict(training.ratings.pairs()), changed.predict(training.ratings.pairs()))
