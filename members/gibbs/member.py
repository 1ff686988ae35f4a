"""The sampler's posterior mean, as a compact model."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from members.contract import Cost, Shape
from members.data import NO_TIME, Interactions, Pairs, RatingMatrix
from members.epochs import IterativeMember
from members.factors import BIASES, dot_pairs
from members.gibbs import fold_in
from members.gibbs.contexts import add_effects, item_buckets
from members.gibbs.probit import expected_ratings
from members.gibbs.sampler import Sampler
from members.gibbs.settings import GibbsSettings
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_copy, padded
from members.layout import Array, Layout


def _side_layout(side: str) -> Layout:
    return {
        f"{side}_rows": Array(f"{side}s+1 width"),
        f"{side}_noise": Array(f"{side}s+1"),  # a rating's noise variance is the product of its two sides'
        f"{side}_spread": Array(f"{side}s+1"),
        f"{side}_usual": Array(f"{side}s+1"),
        f"{side}_buckets": Array(f"{side}_effects", np.uint32),
        f"{side}_effects": Array(f"{side}_effects"),
        f"{side}_effect_start": Array(f"{side}_contexts {side}s+2", np.int32, below=f"{side}_effects+1"),
        f"{side}_effect_precision": Array(f"{side}_contexts"),
    }


class GibbsFactorization(IterativeMember[GibbsSettings]):
    """Bayesian factorization by Gibbs sampling, with implicit feedback on both sides and time effects.

        score = p_u . q_i + b_u + b_i + the effects of the rating's contexts (see `contexts`)
        target ~ Normal(score, 1 / (a * w_u * w_i))
        (p_u, b_u) ~ Normal(m + m' * log(1 + n_u) + sum of y_j over N(u) / sqrt|N(u)|, diagonal / s_u);  items mirrored

    N(u) holds the user's rated and unrated items. The noise weights w and the prior weights s have gamma priors of
    mean 1, and every precision is sampled. The target is the rating or, under ordered probit, a latent value between
    two of the user's own cut points; the prediction is then the expected rating.

    The model keeps the mean rows of a few runs of consecutive sweeps. A query without a time gets its user's and its
    item's usual effects. An unknown id gets the prior mean. Folding in finds the user's posterior mode.
    """

    settings_class = GibbsSettings
    trainer_class = Sampler
    uses_unrated = True
    has_item_factors = True
    layout: ClassVar[Layout] = {
        **_side_layout("user"),
        **_side_layout("item"),
        "user_trend": Array("2 width"),
        "user_pulls": Array("pulled width"),
        "user_prior_variance": Array("width"),
        "cuts": Array("users+1 cuts"),
        "cut_precision": Array("cuts"),
        "edges": Array("cuts"),
        "level_values": Array("cuts+1"),
        "scale": Array("2"),
        "bursts": Array("user_contexts", np.int64),
        "span": Array("2", np.int64),
    }

    @classmethod
    def cost(cls, settings: GibbsSettings, shape: Shape) -> Cost:
        width = padded(BIASES + settings.factors)
        memory = (52 if settings.time_effects else 24) * shape.ratings
        memory += 4 * width * (5 + 5 * settings.averages) * (shape.users + shape.items)
        return Cost(
            memory, settings.epochs * (15 + 0.4 * width) * 1e-9 * (shape.ratings + 30 * (shape.users + shape.items))
        )

    @property
    def uses_times(self) -> bool:
        return len(self.state["bursts"]) > 0

    def predict(self, pairs: Pairs) -> Floats:
        state, users, items = self.state, pairs.users, pairs.items
        scores = dot_pairs(pairs, state["user_rows"], state["item_rows"])
        effects, unexplained = self._time_effects(pairs)
        variances = state["user_noise"][users] * state["item_noise"][items] + unexplained
        variances += state["user_spread"][users] + state["item_spread"][items]
        return self._ratings(users, (scores + effects)[:, None], variances[:, None])[:, 0]

    def score_all_items(self, users: Ints) -> Matrix:
        state = self.state
        scores = state["user_rows"][users] @ state["item_rows"][:-1].T
        scores += state["item_usual"][:-1]
        scores += state["user_usual"][users, None]
        variances = state["user_noise"][users, None] * state["item_noise"][:-1]
        variances += state["item_spread"][:-1]
        variances += state["user_spread"][users, None] + self._effect_variance()
        return self._ratings(users, scores, variances)

    def _effect_variance(self) -> np.float32:
        return (1 / self.state["user_effect_precision"]).sum() + (1 / self.state["item_effect_precision"]).sum()

    def _time_effects(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """Their sum, and the variance of those about which nothing is known."""
        state = self.state
        usual = state["user_usual"][pairs.users] + state["item_usual"][pairs.items]
        unexplained = np.full(len(pairs), self._effect_variance(), np.float32)
        if not (pairs.dated and self.uses_times):
            return usual, unexplained
        effects, variances = np.zeros(len(pairs), np.float32), unexplained.copy()
        contexts = {
            "user": (pairs.users, [pairs.times // seconds for seconds in state["bursts"].tolist()]),
            "item": (pairs.items, list(item_buckets(pairs, self.rated, state["span"], queries=True))),
        }
        for side, (owners, by_context) in contexts.items():
            stored = state[f"{side}_buckets"], state[f"{side}_effects"]
            for wanted, start, precision in zip(
                by_context, state[f"{side}_effect_start"], state[f"{side}_effect_precision"], strict=False
            ):
                queries = owners, wanted.astype(np.uint32, copy=False)
                for_rows(add_effects, len(pairs), *queries, start, *stored, 0.5 / precision, effects, variances)
        dated = pairs.times != NO_TIME
        return np.where(dated, effects, usual), np.where(dated, variances, unexplained)

    def _ratings(self, users: Ints, scores: MatrixOut, variances: Matrix) -> Matrix:
        state = self.state
        if not len(state["edges"]):
            return scores * state["scale"][1] + state["scale"][0]
        link = state["cuts"], state["level_values"]
        for_rows(expected_ratings, len(users), users, scores, variances, *link, weight=scores.shape[1])
        return scores

    def item_factors(self) -> Matrix:
        return self._balanced_item_rows

    @cached_property
    def _balanced_item_rows(self) -> Matrix:
        """How a factor's scale is split between the sides is arbitrary, so split it evenly."""
        rows = self.state["item_rows"][:-1]
        variance = rows.var(axis=0)
        return aligned_copy(rows * (self.state["user_prior_variance"] / (variance + 1e-12)) ** 0.25 * (variance > 1e-9))

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        view, pairs = fold_in.user_view(self.state, ratings), ratings.pairs()
        means = fold_in.prior_means(self.state, ratings, unrated)
        folded = self.with_users(ratings, **fold_in.users_at_their_priors(self.state, view, means))
        state = folded.state
        scores = dot_pairs(pairs, state["user_rows"], state["item_rows"]) + folded._time_effects(pairs)[0]
        fold_in.move_to_mode(state, view, ratings, scores)
        return folded
