"""Ordered probit: a rating is the level between whose two cut points a noisy latent score falls.

Every user has cut points of their own, since some never give one star and others give little but five.
"""

import numpy as np

from members.kernels.jit import Bytes, Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, inline, kernel
from members.kernels.scalars import clip, exp, f32, normal_cdf, normal_quantile, random_normal, random_uniform
from members.kernels.vectors import LANES

_FAR = 1e4  # the outer edge of the first and the last level
_LEAST_GAP = 0.01


@inline
def _density(x: np.float32) -> np.float32:
    return f32(0.3989422804) * exp(f32(-0.5) * x * x)


@inline
def _interval(low: np.float32, high: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32, np.float32]:
    """A standardised interval, mirrored into the lower tail, where float32 keeps its precision.

    Gives the sign of that mirroring, the new bounds, the probability below them and the probability between them.
    """
    sign = f32(-1) if low + high > 0 else f32(1)
    low, high = (-high, -low) if sign < 0 else (low, high)
    shift = f32(-8) - high if high < f32(-8) else f32(0)
    low, high = low + shift, high + shift
    below = normal_cdf(low)
    return sign, low, high, below, clip(normal_cdf(high) - below, f32(1e-20), f32(1))


@inline
def _bounds(levels: Bytes, cuts: Floats, scores: Floats, roots: Floats, low: FloatsOut, high: FloatsOut) -> None:
    for n in range(len(levels)):
        low[n], high[n] = (cuts[levels[n]] - scores[n]) * roots[n], (cuts[levels[n] + 1] - scores[n]) * roots[n]


@kernel
def draw_latents(
    first: int,
    last: int,
    start: Longs,
    items: Ints,
    levels: Bytes,
    latents: FloatsOut,
    errors: FloatsOut,
    user_weight: Floats,
    item_weight: Floats,
    cuts: MatrixOut,
    cut_mean: Floats,
    cut_precision: Floats,
    move_cuts: bool,
    stream: int,
    heat: float,
) -> None:
    """Move each user's cut points, with the latent scores integrated out, and then redraw those scores.

    A cut point is drawn from the Laplace approximation of its conditional: one Newton step, plus noise.
    """
    n_cuts, longest = cuts.shape[1], 0
    for user in range(first, last):
        longest = max(longest, start[user + 1] - start[user])
    scratch, edges = np.zeros((6, longest + LANES), np.float32), np.empty(n_cuts + 2, np.float32)
    scores, roots, low, high = scratch[0], scratch[1], scratch[2], scratch[3]
    low_bend, high_bend = scratch[4], scratch[5]
    slope, bend = np.empty(n_cuts + 2, np.float32), np.empty(n_cuts + 2, np.float32)
    edges[0], edges[-1] = -_FAR, _FAR
    for user in range(first, last):
        begin, end = start[user], start[user + 1]
        count, own_levels, own_items = end - begin, levels[begin:end], items[begin:end]
        own_latents, own_errors = latents[begin:end], errors[begin:end]
        length = (count + LANES - 1) // LANES * LANES  # whole vectors: a scalar tail would cost as much as the rest
        for n in range(count):
            scores[n] = own_latents[n] - own_errors[n]
            roots[n] = np.sqrt(user_weight[user] * item_weight[np.uint32(own_items[n])])
        for c in range(n_cuts):
            edges[c + 1] = cuts[user, c] if count else cut_mean[c]

        if move_cuts and count:
            _bounds(own_levels, edges, scores, roots, low, high)
            for n in range(length):
                sign, a, b, _, between = _interval(low[n], high[n])
                at_a, at_b = _density(a) / between, _density(b) / between
                bend_a, bend_b = abs(at_a * (at_a - a)), abs(at_b * (at_b + b))
                low[n], high[n] = (at_b * roots[n], at_a * roots[n]) if sign < 0 else (at_a * roots[n], at_b * roots[n])
                low_bend[n] = (bend_b if sign < 0 else bend_a) * roots[n] * roots[n]
                high_bend[n] = (bend_a if sign < 0 else bend_b) * roots[n] * roots[n]
            for c in range(n_cuts + 2):
                slope[c] = bend[c] = 0
            for n in range(count):
                level = own_levels[n]
                slope[level] -= low[n]
                slope[level + 1] += high[n]
                bend[level] += low_bend[n]
                bend[level + 1] += high_bend[n]
            for c in range(n_cuts):
                variance = f32(1) / (bend[c + 1] + cut_precision[c])
                step = (slope[c + 1] + cut_precision[c] * (cut_mean[c] - edges[c + 1])) * variance
                step += f32(heat) * np.sqrt(variance) * random_normal(~stream, user * n_cuts + c)
                slope[c + 1] = clip(
                    step, f32(-0.45) * (edges[c + 1] - edges[c]), f32(0.45) * (edges[c + 2] - edges[c + 1])
                )
            for c in range(n_cuts):
                edges[c + 1] = max(edges[c + 1] + slope[c + 1], edges[c] + f32(_LEAST_GAP))
        for c in range(n_cuts):
            cuts[user, c] = edges[c + 1]

        _bounds(own_levels, edges, scores, roots, low, high)
        if heat:
            for n in range(length):
                sign, a, b, below, between = _interval(low[n], high[n])
                low[n] = sign * clip(normal_quantile(below + between * random_uniform(stream, begin + n)), a, b)
        else:
            for n in range(length):
                sign, a, b, _, between = _interval(low[n], high[n])
                low[n] = sign * clip((_density(a) - _density(b)) / between, a, b)
        for n in range(count):
            own_errors[n] = low[n] / roots[n]
            own_latents[n] = scores[n] + own_errors[n]


@kernel
def expected_ratings(
    first: int, last: int, users: Ints, scores: MatrixOut, variances: Matrix, cuts: Matrix, level_values: Floats
) -> None:
    """Replace row n's latent scores, which have these variances, by the expected rating of `users[n]`."""
    expected = np.empty(scores.shape[1], np.float32)
    for n in range(first, last):
        own_scores, own_variances, own_cuts = scores[n], variances[n], cuts[users[n]]
        for m in range(len(expected)):
            expected[m] = level_values[0]
        for c in range(len(own_cuts)):
            cut, rise = own_cuts[c], level_values[c + 1] - level_values[c]
            for m in range(len(expected)):
                expected[m] += rise * normal_cdf((own_scores[m] - cut) / np.sqrt(own_variances[m]))
        for m in range(len(expected)):
            own_scores[m] = expected[m]
