"""Ordered probit: a rating is the level between whose two cut points a noisy latent score falls.

Every user has cut points of their own, since some never give one star and others give little but five. Given them,
a latent score is a normal around the rating's score, truncated to its level. It then serves as the rating's target.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from members.gibbs.draws import draw_precision
from members.gibbs.rows import NoiseWeights, SideRatings
from members.kernels.jit import Bytes, Floats, FloatsOut, Ints, Matrix, MatrixOut, inline, kernel, lean_kernel
from members.kernels.scalars import clip, exp, f32, normal_cdf, normal_quantile, random_normal, random_uniform
from members.kernels.vectors import LANES

_FAR = 1e4  # the outer edge of the first and the last level
_LEAST_GAP = 0.01
_LONGEST_STEP = 0.45  # of the way to the next cut point, so that two never cross
_FIRST_CUT_PRECISION = 30


class Cuts(NamedTuple):
    """Each user's cut points, and the prior that they share."""

    points: MatrixOut
    mean: FloatsOut
    precision: Floats


class LatentStep(NamedTuple):
    """All that drawing the latent scores reads and writes."""

    ratings: SideRatings  # the users'
    levels: Bytes
    latents: FloatsOut
    errors: FloatsOut  # latent score less score
    noise: NoiseWeights
    cuts: Cuts


class LatentScratch(NamedTuple):
    """One thread's room for the present user."""

    # By rating.
    scores: FloatsOut
    roots: FloatsOut  # of the noise precision
    low: FloatsOut  # its level's bounds less the score, in noise deviations; then whatever is worked out from them
    high: FloatsOut
    low_bend: FloatsOut
    high_bend: FloatsOut
    # By edge: the cut points, between the two outer edges.
    edges: FloatsOut
    slope: FloatsOut  # of the log likelihood; then the edge's step
    bend: FloatsOut  # its curvature, with the sign turned

    @staticmethod
    def for_users(step: LatentStep, first: int, last: int) -> "LatentScratch":
        by_rating = np.zeros((6, step.ratings.longest(first, last) + LANES), np.float32)
        by_edge = np.empty((3, len(step.cuts.mean) + 2), np.float32)
        return LatentScratch(*by_rating, *by_edge)


class _Interval(NamedTuple):
    """An interval of the standard normal, mirrored into the lower tail, where float32 keeps its precision."""

    sign: np.float32  # -1 if it was mirrored
    low: np.float32
    high: np.float32
    below: np.float32  # the probability below it
    within: np.float32


@inline
def _density(x: np.float32) -> np.float32:
    return f32(0.3989422804) * exp(f32(-0.5) * x * x)


@inline
def _interval(low: np.float32, high: np.float32) -> _Interval:
    sign = f32(-1) if low + high > 0 else f32(1)
    low, high = (-high, -low) if sign < 0 else (low, high)
    shift = f32(-8) - high if high < f32(-8) else f32(0)  # further out, its probability would round to 0
    low, high = low + shift, high + shift
    below = normal_cdf(low)
    return _Interval(sign, low, high, below, clip(normal_cdf(high) - below, f32(1e-20), f32(1)))


@inline
def _find_bounds(levels: Bytes, edges: Floats, scores: Floats, roots: Floats, low: FloatsOut, high: FloatsOut) -> None:
    for n in range(len(levels)):
        level = levels[n]
        score = scores[n]
        root = roots[n]
        below, above = edges[level], edges[level + 1]
        low[n] = (below - score) * root
        high[n] = (above - score) * root


@lean_kernel
def draw_latents(
    first: int, last: int, step: LatentStep, move_cuts: bool, stream: int, heat: np.float32, scratch: LatentScratch
) -> None:
    """For the users from `first` up to `last`: move their cut points if asked to, and then draw their latent scores.

    A cut point is drawn from the Laplace approximation of its conditional, with the latent scores integrated out.
    `heat` is as in `Move`.
    """
    cuts = step.cuts
    scores, roots, low, high, low_bend, high_bend, edges, slope, bend = scratch
    n_cuts = len(cuts.mean)
    edges[0], edges[-1] = -_FAR, _FAR
    for user in range(first, last):
        begin, end = step.ratings.start[user], step.ratings.start[user + 1]
        count = end - begin
        length = (count + LANES - 1) // LANES * LANES  # whole vectors: a scalar tail would cost as much as the rest
        items = step.ratings.others[begin:end]
        levels = step.levels[begin:end]
        latents = step.latents[begin:end]
        errors = step.errors[begin:end]
        for n in range(count):
            scores[n] = latents[n] - errors[n]
            roots[n] = np.sqrt(step.noise.own[user] * step.noise.facing[np.uint32(items[n])])
        for c in range(n_cuts):
            edges[c + 1] = cuts.points[user, c] if count else cuts.mean[c]

        if move_cuts and count:
            # How each rating's log likelihood changes with the two edges of its level.
            _find_bounds(levels, edges, scores, roots, low, high)
            for n in range(length):
                interval = _interval(low[n], high[n])
                at_low = _density(interval.low) / interval.within
                at_high = _density(interval.high) / interval.within
                bend_at_low = abs(at_low * (at_low - interval.low))
                bend_at_high = abs(at_high * (at_high + interval.high))
                mirrored = interval.sign < 0
                root = roots[n]
                low[n], high[n] = (at_high * root, at_low * root) if mirrored else (at_low * root, at_high * root)
                low_bend[n] = (bend_at_high if mirrored else bend_at_low) * roots[n] * roots[n]
                high_bend[n] = (bend_at_low if mirrored else bend_at_high) * roots[n] * roots[n]
            for edge in range(n_cuts + 2):
                slope[edge] = bend[edge] = 0
            for n in range(count):
                level = levels[n]
                slope[level] -= low[n]
                slope[level + 1] += high[n]
                bend[level] += low_bend[n]
                bend[level + 1] += high_bend[n]

            # One Newton step for each cut point, plus noise.
            for c in range(n_cuts):
                variance = f32(1) / (bend[c + 1] + cuts.precision[c])
                change = (slope[c + 1] + cuts.precision[c] * (cuts.mean[c] - edges[c + 1])) * variance
                change += heat * np.sqrt(variance) * random_normal(~stream, user * n_cuts + c)
                lowest = f32(-_LONGEST_STEP) * (edges[c + 1] - edges[c])
                highest = f32(_LONGEST_STEP) * (edges[c + 2] - edges[c + 1])
                slope[c + 1] = clip(change, lowest, highest)
            for c in range(n_cuts):
                edges[c + 1] = max(edges[c + 1] + slope[c + 1], edges[c] + f32(_LEAST_GAP))
        for c in range(n_cuts):
            cuts.points[user, c] = edges[c + 1]

        # Each rating's noise, in deviations: a draw from the truncated normal or, without heat, its mean.
        _find_bounds(levels, edges, scores, roots, low, high)
        if heat:
            for n in range(length):
                interval = _interval(low[n], high[n])
                drawn = normal_quantile(interval.below + interval.within * random_uniform(stream, begin + n))
                low[n] = interval.sign * clip(drawn, interval.low, interval.high)
        else:
            for n in range(length):
                interval = _interval(low[n], high[n])
                mean = (_density(interval.low) - _density(interval.high)) / interval.within
                low[n] = interval.sign * clip(mean, interval.low, interval.high)
        for n in range(count):
            errors[n] = low[n] / roots[n]
            latents[n] = scores[n] + errors[n]


def first_cuts(levels: Bytes, n_cuts: int, n_rows: int) -> Cuts:
    """The same cut points for everyone: those that give each level its share of a standard normal."""
    mean = np.empty(n_cuts, np.float32)
    for level in range(n_cuts):
        share_below = (np.count_nonzero(levels <= level) + 0.5) / (len(levels) + 1)
        mean[level] = NormalDist().inv_cdf(share_below)
    return Cuts(np.tile(mean, (n_rows, 1)), mean, np.full(n_cuts, _FIRST_CUT_PRECISION, np.float32))


def draw_cut_prior(cuts: Cuts, has_ratings: np.ndarray, rng: np.random.Generator) -> None:
    """Centre the prior on the cut points of the users who have ratings, and draw its precision."""
    points = cuts.points[has_ratings]
    cuts.mean[:] = points.mean(axis=0, dtype=np.float64)
    cuts.precision[:] = draw_precision(rng, np.square(points - cuts.mean).sum(axis=0), len(points))


@kernel
def expected_ratings(
    first: int, last: int, users: Ints, scores: MatrixOut, variances: Matrix, cuts: Matrix, level_values: Floats
) -> None:
    """Replace row n's latent scores, which have these variances, by the expected rating of `users[n]`."""
    expected = np.empty(scores.shape[1], np.float32)
    for n in range(first, last):
        own_scores = scores[n]
        own_variances = variances[n]
        own_cuts = cuts[users[n]]
        for m in range(len(expected)):
            expected[m] = level_values[0]
        for c in range(len(own_cuts)):
            cut = own_cuts[c]
            rise = level_values[c + 1] - level_values[c]
            for m in range(len(expected)):
                expected[m] += rise * normal_cdf((own_scores[m] - cut) / np.sqrt(own_variances[m]))
        for m in range(len(expected)):
            own_scores[m] = expected[m]
