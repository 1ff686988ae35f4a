"""New users: the sampler's steps for the users, without their noise, against fixed items."""

import numpy as np

from members.data import Interactions, RatingMatrix
from members.gibbs.contexts import Contexts, user_contexts
from members.gibbs.draws import TO_MODE
from members.gibbs.priors import trend_covariates
from members.gibbs.probit import Cuts, LatentScratch, LatentStep, draw_latents
from members.gibbs.rows import Effects, NoiseWeights, Prior, Report, RowScratch, RowStep, SideRatings, draw_rows
from members.gibbs.stored import IMPLICIT_FACTORS
from members.kernels.jit import Floats, Matrix
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_copy
from members.layout import State
from members.levels import levels_of

_SWEEPS = 16
_NO_STREAM = 0  # without heat, the random numbers do not count


def contexts_of(state: State, ratings: RatingMatrix) -> Contexts:
    """The new users' bursts, of the lengths that training used."""
    if ratings.dated:
        return user_contexts(ratings, state["bursts"])
    return Contexts.none(ratings.n_users)


def _prior_means(state: State, ratings: RatingMatrix, unrated: Interactions) -> Matrix:
    covariates = trend_covariates(np.append(ratings.user_counts, 0))
    means = covariates[:, :1] * state["user_trend"][0] + covariates[:, 1:] * state["user_trend"][1]
    implicit_factors = state[IMPLICIT_FACTORS]
    if len(implicit_factors):
        interactions = ratings.joined(unrated)
        for user in np.flatnonzero(interactions.user_counts):
            items = interactions.items[interactions.start[user] : interactions.start[user + 1]]
            means[user] += implicit_factors[items].sum(axis=0) / np.float32(np.sqrt(len(items)))
    return aligned_copy(means)


def users_at_their_priors(state: State, ratings: RatingMatrix, unrated: Interactions, contexts: Contexts) -> State:
    """The user arrays for these users, before the values of their ratings are taken into account."""
    n_rows = ratings.n_users + 1
    return {
        "user_rows": _prior_means(state, ratings, unrated),
        "cuts": np.tile(state["cuts"][-1], (n_rows, 1)),
        "user_noise": np.ones(n_rows, np.float32),
        "user_spread": np.full(n_rows, state["user_spread"][-1]),
        "user_usual": np.zeros(n_rows, np.float32),
        "user_buckets": contexts.buckets,
        "user_effect_start": contexts.effect_start,
        "user_effects": np.zeros(len(contexts.buckets), np.float32),
    }


def _row_step(state: State, ratings: RatingMatrix, contexts: Contexts, errors: Floats) -> RowStep:
    variance = state["user_prior_variance"]
    precision = np.divide(1, variance, out=np.full_like(variance, np.inf), where=variance > 0)
    ones = np.ones(ratings.n_users + 1, np.float32)
    return RowStep(
        ratings=SideRatings.of(ratings.start, ratings.items),
        errors=errors,
        rows=state["user_rows"],
        facing=state["item_rows"],
        noise=NoiseWeights(own=ones, facing=1 / (state["item_noise"] + state["item_spread"])),
        prior=Prior(mean=state["user_rows"].copy(), precision=precision, weight=ones),
        effects=Effects(contexts.slots, contexts.effect_start, state["user_effects"], state["user_effect_precision"]),
        report=Report.empty(len(ones)),
    )


def move_to_mode(state: State, ratings: RatingMatrix, contexts: Contexts, scores: Floats) -> None:
    """Update the user arrays of `state`, which are at their priors and give the ratings these scores."""
    probit = len(state["edges"]) > 0
    offset, scale = state["scale"]
    errors = np.zeros_like(scores) if probit else (ratings.values - offset) / scale - scores
    row_step = _row_step(state, ratings, contexts, errors)
    latent_step = LatentStep(
        ratings=row_step.ratings,
        levels=levels_of(ratings.values, state["edges"]),
        latents=scores.copy(),
        errors=errors,
        noise=row_step.noise,
        cuts=Cuts(state["cuts"], mean=state["cuts"][-1].copy(), precision=state["cut_precision"]),
    )

    def settle(first: int, last: int) -> None:
        latent_scratch = LatentScratch.for_users(latent_step, first, last)
        row_scratch = RowScratch.for_rows(row_step, first, last)
        for sweep in range(_SWEEPS):
            if probit:
                move_cuts = sweep % 2 == 1
                draw_latents(first, last, latent_step, move_cuts, _NO_STREAM, TO_MODE.heat, latent_scratch)
            draw_rows(first, last, row_step, _NO_STREAM, TO_MODE, row_scratch)

    for_rows(settle, row_step.ratings.start, weight=4)
    counts = row_step.ratings.counts()
    has_ratings = counts > 0
    state["user_spread"][has_ratings] = np.minimum(row_step.report.spread, state["user_spread"])[has_ratings]
    state["user_usual"] = contexts.usual_effects(state["user_effects"], counts)
