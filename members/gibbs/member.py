"""The sampler's posterior mean, as a compact model."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np

from members.contract import Cost, Shape
from members.data import NO_TIME, Interactions, Pairs, RatingMatrix, Side
from members.epochs import IterativeMember
from members.factors import BIASES, dot_pairs
from members.gibbs import fold_in
from members.gibbs.contexts import FittedContext, TimeEffects, add_effects, item_buckets
from members.gibbs.probit import expected_ratings
from members.gibbs.sampler import Sampler
from members.gibbs.settings import GibbsSettings
from members.gibbs.stored import LAYOUT
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_copy, padded

_EXPLAINED_SHARE = 0.5  # of an effect's prior variance, once its bucket holds a rating


class GibbsFactorization(IterativeMember[GibbsSettings]):
    """Bayesian factorization by Gibbs sampling, with implicit feedback on both sides and time effects.

        score = p_u . q_i + b_u + b_i + the effects of the rating's time
        target ~ Normal(score, 1 / (a * w_u * w_i))
        (p_u, b_u) ~ Normal(m + m' * log(1 + n_u) + sum of y_j over N(u) / sqrt|N(u)|, diagonal / s_u);  items mirrored

    Where users or items have attributes, their first principal components add to the prior mean as log(1 + n) does.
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
    layout = LAYOUT

    @classmethod
    def cost(cls, settings: GibbsSettings, shape: Shape) -> Cost:
        width = padded(BIASES + settings.factors)
        rows = shape.users + shape.items
        memory = (52 if settings.time_effects else 24) * shape.ratings
        memory += 4 * width * (5 + 5 * settings.averages) * rows
        sweep = (15 + 0.4 * width) * 1e-9 * (shape.ratings + 30 * rows)
        return Cost(memory, settings.epochs * sweep)

    @property
    def uses_times(self) -> bool:
        return len(self.state["bursts"]) > 0

    def predict(self, pairs: Pairs) -> Floats:
        state = self.state
        users, items = pairs.users, pairs.items
        effects = self._time_effects(pairs)
        scores = dot_pairs(pairs, state["user_rows"], state["item_rows"]) + effects.sums
        variances = state["user_noise"][users] * state["item_noise"][items] + effects.variances
        variances += state["user_spread"][users] + state["item_spread"][items]
        return self._to_ratings(users, scores[:, None], variances[:, None])[:, 0]

    def score_all_items(self, users: Ints) -> Matrix:
        state = self.state
        scores = state["user_rows"][users] @ state["item_rows"][:-1].T
        scores += state["item_usual"][:-1]
        scores += state["user_usual"][users, None]
        variances = state["user_noise"][users, None] * state["item_noise"][:-1]
        variances += state["item_spread"][:-1]
        variances += state["user_spread"][users, None] + self._effect_variance()
        return self._to_ratings(users, scores, variances)

    def _effect_variance(self) -> np.float32:
        """That of a score's time effects, when nothing is known of them."""
        return (1 / self.state["user_effect_precision"]).sum() + (1 / self.state["item_effect_precision"]).sum()

    def _time_effects(self, pairs: Pairs) -> TimeEffects:
        state = self.state
        usual = TimeEffects(
            sums=state["user_usual"][pairs.users] + state["item_usual"][pairs.items],
            variances=np.full(len(pairs), self._effect_variance(), np.float32),
        )
        if not (pairs.dated and self.uses_times):
            return usual
        found = TimeEffects(np.zeros(len(pairs), np.float32), usual.variances.copy())
        self._add_effects("user", pairs.users, [pairs.times // seconds for seconds in state["bursts"].tolist()], found)
        self._add_effects("item", pairs.items, item_buckets(pairs, self.rated, state["span"], queries=True), found)
        dated = pairs.times != NO_TIME
        return TimeEffects(np.where(dated, found.sums, usual.sums), np.where(dated, found.variances, usual.variances))

    def _add_effects(self, side: Side, rows: Ints, buckets_by_context: Iterable[np.ndarray], out: TimeEffects) -> None:
        state = self.state
        starts = state[f"{side}_effect_start"]  # none for users who were folded in without times
        for buckets, start, precision in zip(
            buckets_by_context, starts, state[f"{side}_effect_precision"], strict=False
        ):
            context = FittedContext(
                start, state[f"{side}_buckets"], state[f"{side}_effects"], _EXPLAINED_SHARE / precision
            )
            for_rows(add_effects, len(rows), rows, buckets.astype(np.uint32, copy=False), context, out)

    def _to_ratings(self, users: Ints, scores: MatrixOut, variances: Matrix) -> Matrix:
        """The expected ratings, given a row of scores and their variances for each user. It uses up `scores`."""
        state = self.state
        if not len(state["edges"]):
            offset, scale = state["scale"]
            return scores * scale + offset
        cuts, level_values = state["cuts"], state["level_values"]
        for_rows(expected_ratings, len(users), users, scores, variances, cuts, level_values, weight=scores.shape[1])
        return scores

    def item_factors(self) -> Matrix:
        return self._balanced_item_rows

    @cached_property
    def _balanced_item_rows(self) -> Matrix:
        """How a factor's scale is split between the sides is arbitrary, so split it evenly."""
        rows = self.state["item_rows"][:-1]
        variance = rows.var(axis=0)
        balance = (self.state["user_prior_variance"] / (variance + 1e-12)) ** 0.25
        is_constant = variance <= 1e-9
        return aligned_copy(rows * balance * ~is_constant)

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        starts = self.state["user_effect_start"]
        sizes = np.diff(starts, axis=1)
        is_kept = np.zeros(sizes.shape, bool)
        is_kept[:, users] = True
        effects = np.repeat(is_kept.reshape(-1), sizes.reshape(-1))
        kept_before = np.append(0, np.cumsum(effects)).astype(np.int32)
        of_effects = {
            "user_effects": self.state["user_effects"][effects],
            "user_buckets": self.state["user_buckets"][effects],
            "user_effect_start": kept_before[starts.take(np.append(users, [-2, -1]), axis=1)],
        }
        return type(self)(self.settings, rated, super().of_users(users, rated).state | of_effects)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        contexts = fold_in.contexts_of(self.state, ratings)
        folded = self.with_users(ratings, **fold_in.users_at_their_priors(self.state, ratings, unrated, contexts))
        pairs = ratings.pairs()
        scores = dot_pairs(pairs, folded.state["user_rows"], folded.state["item_rows"])
        scores += folded._time_effects(pairs).sums
        fold_in.move_to_mode(folded.state, ratings, contexts, scores)
        return folded
