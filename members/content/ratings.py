"""Ratings of new items and by new users, from their attributes."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.attributes import Attributes
from members.content.regression import Regression, Targets, fit_regression
from members.content.settings import RegressionSettings
from members.contract import Cost, Member, Shape, Training
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix, Side, unhidden
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, dot_pairs, with_rows
from members.gibbs.member import GibbsFactorization
from members.gibbs.settings import GibbsSettings
from members.gibbs.stored import LAYOUT
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.vectors import aligned_copy, aligned_zeros, padded
from members.layout import Array, Layout, State
from members.least_squares.kernel import Method
from members.least_squares.rows import View, solve_rows

_HALF_TRUST = 0.7  # times the mean count: a row with so many ratings is half as good an example as can be
_BIAS_SHRINKAGE = 10  # in ratings
_TASTE_SHRINKAGE = 20


class ContentSettings(RegressionSettings):
    factors: int = Field(
        13, ge=1, le=1021, description="How many numbers describe a user or an item. 13 or 29 cost no padding."
    )
    epochs: int = Field(16, ge=1, le=100_000, description="Sweeps of the sampler that finds them.")

    def of_sampler(self) -> GibbsSettings:
        shared = {"factors": self.factors, "epochs": self.epochs}
        return GibbsSettings(averages=1, likelihood="gaussian", time_effects=False, **shared)


def _bias_at(side: Side) -> int:
    return USER_BIAS if side == "user" else ITEM_BIAS


def _descriptions(rows: Matrix, side: Side, average: Floats, factors: int) -> MatrixOut:
    """Rows that were predicted from attributes, less the average one, with a 1 where the other side's bias is.

    Their own bias moves to a place after the factors, so that each facing row can give it a weight of its own.
    """
    descriptions = aligned_zeros(len(rows), padded(BIASES + factors + 1))
    departures = rows - average
    descriptions[:, BIASES : BIASES + factors] = departures[:, BIASES : BIASES + factors]
    descriptions[:, BIASES + factors] = departures[:, _bias_at(side)]
    descriptions[:, _bias_at("item" if side == "user" else "user")] = 1
    return descriptions


def _tastes(view: View, state: State, factors: int) -> MatrixOut:
    """For each row of the view's side: what multiplies a description. The view's values have the sampler's scale.

    It starts as the row's own factors, and is then fitted to the row's ratings against the descriptions themselves.
    """
    rows = state[f"{view.side}_rows"]
    descriptions = state[f"{view.facing}_descriptions"]
    tastes = aligned_zeros(len(rows), descriptions.shape[1])
    tastes[:, BIASES : BIASES + factors] = rows[:, BIASES : BIASES + factors]
    tastes[:, BIASES + factors] = 1
    tastes[:, _bias_at(view.side)] = np.einsum("rk,k->r", rows, state[f"{view.facing}_regression_average"])

    owners = np.repeat(np.arange(len(view.counts), dtype=np.int32), view.counts)
    errors = view.ratings.values - dot_pairs(Pairs(owners, view.ratings.others), tastes, descriptions)
    spread = float(state[f"{view.facing}_description_spread"][0])
    precision = np.diag([_BIAS_SHRINKAGE] + [_TASTE_SHRINKAGE * spread] * (factors + 1))
    changes = aligned_zeros(*tastes.shape)
    prior = view.prior(precision, np.zeros(factors + 2))
    solve_rows(replace(view, ratings=view.ratings._replace(values=errors)), changes, descriptions, prior, Method())
    changes[:, view.fixed] = 0
    tastes += changes
    return tastes


def _standardised(ratings: RatingMatrix, state: State) -> RatingMatrix:
    offset, scale = state["scale"]
    return ratings.with_values((ratings.values - offset) / scale)


def _side_layout(side: Side) -> Layout:
    return {
        **Regression.layout(side, "width"),
        f"{side}_descriptions": Array(f"{side}s+1 taste_width"),
        f"{side}_description_spread": Array("1"),  # the mean square of their lengths
        f"{side}_tastes": Array(f"{side}s+1 taste_width"),
        f"{side}_has_ratings": Array(f"{side}s+1", np.bool_),
    }


class Content(Member[ContentSettings]):
    """A small `gibbs` factorization in which an item's row is replaced by what its attributes predict.

        prediction = t_u . d_i

    The description d_i is the item's bias and factors as a kernel ridge regression predicts them from its attributes,
    without the item's own ratings. The taste t_u starts as the user's row, and is refitted to the user's ratings
    against the descriptions. For a user without ratings, and an item with some, the sides change places.

    It never looks at an item's own ratings while the items have attributes, so by itself it is weak on known items.
    A blend leans on it where ratings are few or none. Without any attributes it is the plain factorization.
    """

    settings_class = ContentSettings
    uses_unrated = True
    describes_newcomers = True
    layout: ClassVar[Layout] = {**LAYOUT, **_side_layout("user"), **_side_layout("item")}

    @classmethod
    def cost(cls, settings: ContentSettings, shape: Shape) -> Cost:
        sampler = GibbsFactorization.cost(settings.of_sampler(), shape)
        regression = settings.regression_cost(shape, padded(BIASES + settings.factors))
        return Cost(sampler.bytes + regression.bytes, sampler.seconds + regression.seconds)

    @classmethod
    def fit(cls, settings: ContentSettings, training: Training) -> Self:
        ratings = training.ratings
        # Without attributes, or the rows that are learnt from would already hold what is to be tested on them.
        plain = Training(ratings, training.unrated, seed=training.seed, observer=training.observer)
        state = dict(GibbsFactorization.fit(settings.of_sampler(), plain).state)
        standardised = _standardised(ratings, state)
        views = [View.of_users(standardised, 0), View.of_items(standardised, 0)]
        weights = {}
        for view, facing in (views, views[::-1]):
            side, counts = view.side, view.counts
            facing_rows = state[f"{facing.side}_rows"][:-1]
            targets = Targets(
                rows=state[f"{side}_rows"][:-1],
                trust=counts / (counts + _HALF_TRUST * len(ratings) / np.count_nonzero(counts)),
                importance=np.sqrt(np.average(np.square(facing_rows), axis=0, weights=facing.counts), dtype=np.float32),
            )
            given = getattr(settings, f"{side}_weights")
            fitted = fit_regression(training.attributes.get(side), targets, settings.most_examples, given)
            average = fitted.regression.average
            descriptions = _descriptions(np.vstack([fitted.held_out, average]), side, average, settings.factors)
            spread = np.average(np.square(descriptions[:-1, BIASES:]).sum(axis=1), weights=counts)
            weights[f"{side}_weights"] = fitted.weights
            state |= fitted.regression.arrays(side)
            state[f"{side}_descriptions"] = descriptions
            state[f"{side}_description_spread"] = np.array([spread + 1e-6], np.float32)
            state[f"{side}_has_ratings"] = np.append(counts, 0) > 0
        for view in views:
            state[f"{view.side}_tastes"] = _tastes(view, state, settings.factors)
        return cls(settings.model_copy(update=weights), ratings, state)

    def _described(self, side: Side, positions: Ints) -> Ints:
        """A position that it has not been told of is UNKNOWN."""
        positions = unhidden(positions)
        return np.where(positions < len(self.state[f"{side}_descriptions"]) - 1, positions, np.int32(UNKNOWN))

    def predict(self, pairs: Pairs) -> Floats:
        state = self.state
        own = pairs.within(self.rated)
        described = Pairs(self._described("user", pairs.users), self._described("item", pairs.items))
        user_has_ratings = state["user_has_ratings"][own.users]
        item_has_ratings = state["item_has_ratings"][own.items]
        by_item = dot_pairs(Pairs(own.users, described.items), state["user_tastes"], state["item_descriptions"])
        by_user = dot_pairs(Pairs(described.users, own.items), state["user_descriptions"], state["item_tastes"])
        by_both = by_item + by_user - state["item_tastes"][UNKNOWN, ITEM_BIAS]  # each of the two holds the average
        if Regression.stored("item", state).is_constant:
            by_item = np.where(item_has_ratings, dot_pairs(own, state["user_rows"], state["item_rows"]), by_item)
        scores = np.select([user_has_ratings, item_has_ratings], [by_item, by_user], by_both)
        offset, scale = state["scale"]
        return scores * scale + offset

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        sampled = GibbsFactorization(self.settings.of_sampler(), self.rated, self.state).fold_in(ratings, unrated)
        view = View.of_users(_standardised(ratings, self.state), 0)
        of_users = {
            "user_tastes": _tastes(view, sampled.state, self.settings.factors),
            "user_descriptions": aligned_copy(self.state["user_descriptions"][[UNKNOWN] * (ratings.n_users + 1)]),
            "user_has_ratings": np.append(ratings.user_counts, 0) > 0,
        }
        return self.with_users(ratings, **sampled.state | of_users)

    def with_attributes(self, side: Side, positions: Ints, attributes: Attributes) -> Self:
        regression = Regression.stored(side, self.state)
        changed = _descriptions(regression.predict(attributes), side, regression.average, self.settings.factors)
        descriptions = with_rows(self.state[f"{side}_descriptions"], positions, changed)
        return type(self)(self.settings, self.rated, self.state | {f"{side}_descriptions": descriptions})

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        sampled = GibbsFactorization(self.settings.of_sampler(), self.rated, self.state).of_users(users, rated)
        own = super().of_users(users, rated).state
        return type(self)(self.settings, rated, own | {name: sampled.state[name] for name in LAYOUT})
