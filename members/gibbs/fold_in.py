"""New users: the sampler's user steps without their noise, against fixed items."""

from typing import Any

import numpy as np

from members.data import Interactions, RatingMatrix
from members.gibbs.contexts import Contexts, user_contexts
from members.gibbs.kernels import SPREAD, TO_MODE, draw_rows
from members.gibbs.probit import draw_latents
from members.gibbs.side import View, activity
from members.kernels.jit import Matrix
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_copy
from members.layout import State
from members.levels import levels_of

_STEPS = 16


def prior_means(state: State, ratings: RatingMatrix, unrated: Interactions) -> Matrix:
    covariates = activity(np.append(ratings.user_counts, 0))
    means = covariates[:, :1] * state["user_trend"][0] + covariates[:, 1:] * state["user_trend"][1]
    if len(state["user_pulls"]):
        met = ratings.joined(unrated)
        for user in np.flatnonzero(met.user_counts):
            items = met.items[met.start[user] : met.start[user + 1]]
            means[user] += state["user_pulls"][items].sum(axis=0) / np.float32(np.sqrt(len(items)))
    return aligned_copy(means)


def user_view(state: State, ratings: RatingMatrix) -> View:
    contexts = user_contexts(ratings, state["bursts"]) if ratings.dated else Contexts.none(ratings.n_users)
    return View.of(ratings.start, ratings.items, None, contexts)


def users_at_their_priors(state: State, view: View, means: Matrix) -> State:
    size = len(means)
    return {
        "user_rows": aligned_copy(means),
        "cuts": np.tile(state["cuts"][-1], (size, 1)),
        "user_noise": np.ones(size, np.float32),
        "user_spread": np.full(size, state["user_spread"][-1]),
        "user_usual": np.zeros(size, np.float32),
        "user_buckets": view.contexts.buckets,
        "user_effect_start": view.contexts.effect_start,
        "user_effects": np.zeros(len(view.contexts.buckets), np.float32),
    }


def move_to_mode(state: State, view: View, ratings: RatingMatrix, scores: np.ndarray) -> None:
    """Update the user arrays of `state`, which are at their priors and give the ratings these scores."""
    probit, (offset, scale) = len(state["edges"]) > 0, state["scale"]
    latents, levels = scores.copy(), levels_of(ratings.values, state["edges"])
    errors = np.zeros_like(scores) if probit else (ratings.values - offset) / scale - scores
    ones, variance = state["user_noise"], state["user_prior_variance"]
    precision = np.divide(1, variance, out=np.full_like(variance, np.inf), where=variance > 0)
    weights, report = (ones, 1 / (state["item_noise"] + state["item_spread"])), np.zeros((2, len(ones)), np.float32)
    cuts = state["cuts"], state["cuts"][-1].copy(), state["cut_precision"]
    rows = state["user_rows"], state["item_rows"], *weights, state["user_rows"].copy(), precision, ones
    effects = view.contexts.slots, view.contexts.effect_start, state["user_effects"], state["user_effect_precision"]
    for_latents: tuple[Any, ...] = view.start, view.others, levels, latents, errors, *weights, *cuts
    for_draws: tuple[Any, ...] = view.start, view.others, view.error_rows, errors, *rows, *effects, 0, *TO_MODE, report

    def settle(first: int, last: int) -> None:
        for step in range(_STEPS):
            if probit:
                now: tuple[Any, ...] = step % 2 == 1, 0, TO_MODE.heat
                draw_latents(first, last, *for_latents + now)
            draw_rows(first, last, *for_draws)

    for_rows(settle, view.start, weight=4)
    rated = np.diff(view.start) > 0
    state["user_spread"][rated] = np.minimum(report[SPREAD], state["user_spread"])[rated]
    state["user_usual"] = view.usual_effects(state["user_effects"])
