"""User kNN with similarities for weights."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.baselines.biases import AdditiveMember
from members.contract import Cost, Shape, Training
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix, SparseMatrix
from members.kernels.jit import Floats, FloatsOut, Ints, lean_kernel
from members.kernels.scalars import f32
from members.kernels.selection import least_of_largest
from members.kernels.threads import for_rows
from members.layout import Array, Layout, State, misfit
from members.neighbours.member import BaselineSettings, ResidualMember
from members.neighbours.similarity import SimilarUsers, user_sizes

_LEAST_SIMILARITY = 1e-9  # anything less counts as none
_ABOVE_ANY_SIMILARITY = 1.01


class UserKnnSettings(BaselineSettings):
    neighbours: int = Field(50, ge=1, le=100_000, description="The most similar users that one prediction uses.")
    shrinkage: float = Field(
        100, ge=0, description="A similarity that rests on n common items is multiplied by n / (n + `shrinkage`)."
    )
    power: float = Field(2, gt=0, le=16, description="A neighbour's weight is their similarity to this power.")
    damping: float = Field(
        0.03, ge=0, description="Added to the sum of the weights, so that weak neighbours give way to the baseline."
    )


class _Weighting(NamedTuple):
    neighbours: int
    power: float
    damping: float


@lean_kernel
def _weighted_means(
    items: Ints, raters: SparseMatrix, similarities: Floats, weighting: _Weighting, nearness: FloatsOut, out: FloatsOut
) -> None:
    """The corrections of one user's queried items. `nearness` is room for the similarities of an item's raters."""
    for query in range(len(items)):
        first = raters.start[items[query]]
        count = raters.start[items[query] + 1] - first
        for n in range(count):
            nearness[n] = similarities[raters.columns[first + n]]
        least = least_of_largest(
            nearness, count, weighting.neighbours, f32(_LEAST_SIMILARITY), f32(_ABOVE_ANY_SIMILARITY)
        )
        weighted_sum = 0.0
        total_weight = weighting.damping
        for n in range(count):
            if nearness[n] >= least:
                weight = np.float64(nearness[n]) ** weighting.power
                weighted_sum += weight * raters.values[first + n]
                total_weight += weight
        out[query] = weighted_sum / total_weight if total_weight > 0 else 0


class UserKnn(ResidualMember[UserKnnSettings]):
    """The user approach of Bell and Koren (2007, section 2): their equation 1, with users and items swapped.

        prediction = baseline + sum(w_v * z_vi) / (sum(w_v) + damping)        w_v = similarity(u, v)^power

    z is the residual of the baseline. v runs over the `neighbours` other users most similar to u who have rated i, and
    any who tie with the last of them. Only positive similarities count.

    A user's similarities are worked out when the user is asked about, so no table of users by users is kept. Users who
    are folded in find their neighbours among those of the fit.
    """

    settings_class = UserKnnSettings
    layout: ClassVar[Layout] = {
        **AdditiveMember.layout,
        "values": Array("ratings"),
        "as_rater": Array("users", np.int32, below="raters"),  # each user's position in the fit; -1 if folded in
        # The fit's residuals, item by item.
        "rater_start": Array("items+1", np.int64, offsets_into="entries"),
        "raters": Array("entries", np.int32, below="raters"),
        "rater_values": Array("entries"),
        "rater_sizes": Array("raters", np.float64),
    }

    @classmethod
    def restore(cls, settings: UserKnnSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        if state["raters"].min(initial=0) < 0 or np.diff(state["rater_start"]).max(initial=0) > len(
            state["rater_sizes"]
        ):
            raise misfit("raters")
        return member

    @classmethod
    def cost(cls, settings: UserKnnSettings, shape: Shape) -> Cost:
        pairs_of_raters = shape.ratings**2 / max(1, shape.items)  # at least; they are gone through in predicting
        return Cost(28 * shape.ratings + 64 * shape.users, 2e-8 * shape.ratings + 1e-9 * pairs_of_raters)

    @classmethod
    def fit(cls, settings: UserKnnSettings, training: Training) -> Self:
        ratings = training.ratings
        baseline = cls.fit_baseline(settings, training)
        residuals = ratings.with_values(baseline.residuals(ratings))
        by_item = residuals.by_item()
        state: State = {
            "values": residuals.values,
            "as_rater": np.arange(ratings.n_users, dtype=np.int32),
            "rater_start": by_item.start,
            "raters": by_item.users,
            "rater_values": residuals.values[by_item.rows],
            "rater_sizes": user_sizes(residuals, settings.similarity),
        }
        return cls(settings, ratings, baseline.state | state)

    def predict(self, pairs: Pairs) -> Floats:
        settings = self.settings
        state = self.state
        rated = self.rated
        raters = SparseMatrix(state["rater_start"], state["raters"], state["rater_values"])
        weighting = _Weighting(settings.neighbours, settings.power, settings.damping)
        order = pairs.order_by_user()
        order = order[(pairs.users[order] != UNKNOWN) & (pairs.items[order] != UNKNOWN)]
        users, firsts = np.unique(pairs.users[order], return_index=True)
        query_start = np.append(firsts, len(order))
        items = pairs.items[order]
        corrections = np.zeros(len(order), np.float32)

        def correct(first: int, last: int) -> None:
            similar = SimilarUsers(raters, state["rater_sizes"], settings.similarity, settings.shrinkage)
            nearness = np.empty(len(state["rater_sizes"]), np.float32)
            for n in range(first, last):
                user = users[n]
                own = slice(rated.start[user], rated.start[user + 1])
                similarities = similar.to(rated.items[own], state["values"][own])
                if state["as_rater"][user] >= 0:
                    similarities[state["as_rater"][user]] = 0  # nobody is their own neighbour
                queries = slice(query_start[n], query_start[n + 1])
                _weighted_means(items[queries], raters, similarities, weighting, nearness, corrections[queries])

        for_rows(correct, len(users), weight=4096)
        predictions = self.baseline().predict(pairs)
        predictions[order] += corrections
        return predictions

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        folded = super().fold_in(ratings, unrated)
        return folded.with_users(ratings, as_rater=np.full(ratings.n_users, -1, np.int32))

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        """They stop being anyone's neighbours too."""
        state = self.state
        is_kept = np.isin(state["raters"], users)
        of_raters: State = {
            "as_rater": np.arange(len(users), dtype=np.int32),
            "rater_start": np.append(0, np.cumsum(is_kept))[state["rater_start"]],
            "raters": np.searchsorted(users, state["raters"][is_kept]).astype(np.int32),
            "rater_values": state["rater_values"][is_kept],
            "rater_sizes": state["rater_sizes"][users],
        }
        return type(self)(self.settings, rated, super().of_users(users, rated).state | of_raters)
