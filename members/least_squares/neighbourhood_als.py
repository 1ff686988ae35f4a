"""Neighbourhood-aware factorization: the user's row is fitted anew for every query."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.baselines.biases import Biases
from members.contract import Cost, Member, Shape, Training, restated
from members.data import NO_TIMES, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, Matrix
from members.kernels.vectors import aligned_zeros
from members.layout import Layout
from members.least_squares.als import Als, AlsSettings, RidgeSettings
from members.least_squares.kernel import NearQueries, Observations, Scratch, refit_users
from members.least_squares.rows import View
from members.neighbours.member import ROUGH_BIASES
from members.neighbours.search import SEARCH_LAYOUT, Neighbourhoods, SearchSettings, from_neighbours
from members.neighbours.similarity import similar_items, similarity_cost


class NeighbourhoodAlsSettings(RidgeSettings, SearchSettings):
    neighbours: int = restated(SearchSettings, "neighbours", 50)
    shrinkage: float = Field(30, ge=0, description="Draws a pair's MSE towards the average, as so many raters would.")
    power: float = Field(6, ge=0, le=12, description="How much more weight similar items get. With 0 they get none.")

    def factorization(self) -> AlsSettings:
        return AlsSettings(**self.model_dump(include=set(RidgeSettings.model_fields)))


class NeighbourhoodAls(Member[NeighbourhoodAlsSettings]):
    """Equation 6 of Bell and Koren (2007), on the item rows of `als`.

    For a query (u, i) it repeats the user's step of `als` with a weight on the squared error of each rated item j:

        s_ij = (prior / MSE(i, j))^power        for the `neighbours` nearest to i among its `candidates`
        s_ij = 1                                for the others, as for an item that shares no rater with i

    MSE is the shrunk mean squared difference of two items' ratings less their biases, and the prior is its average.
    The weights are scaled to a mean of 1, so that a power of 0 gives `als` itself. So does a query without neighbours.
    """

    settings_class = NeighbourhoodAlsSettings
    layout: ClassVar[Layout] = {**Als.layout, **SEARCH_LAYOUT}
    has_item_factors = True

    @classmethod
    def cost(cls, settings: NeighbourhoodAlsSettings, shape: Shape) -> Cost:
        rows = Als.cost(settings.factorization(), shape)
        lists = similarity_cost(settings.candidates, shape)
        return Cost(rows.bytes + lists.bytes, 2 * rows.seconds + lists.seconds)

    @classmethod
    def fit(cls, settings: NeighbourhoodAlsSettings, training: Training) -> Self:
        ratings = training.ratings
        base = Als.fit(settings.factorization(), training)
        residuals = Biases.fit(ROUGH_BIASES, Training(ratings, training.unrated)).residuals(ratings)
        lists = similar_items(ratings.with_values(residuals), "distance", settings.shrinkage, settings.candidates)
        # The kernel adds a neighbour's row once more, scaled by the root of its extra weight.
        lists["similarities"] = np.sqrt((1 + lists["similarities"]) ** settings.power - 1)
        settled = settings.model_copy(update=base.settings.model_dump(include=set(RidgeSettings.model_fields)))
        return cls(settled, ratings, {**base.state, **lists, "values": ratings.values})

    def _base(self) -> Als:
        return Als(self.settings.factorization(), self.rated, self.state)

    def predict(self, pairs: Pairs) -> Floats:
        state = self.state
        base = self._base()
        offset = float(state["offset"][0])
        ratings = RatingMatrix(self.rated.start, self.rated.items, NO_TIMES, self.rated.n_items, state["values"])
        view = View.of_users(ratings, offset)
        problem = view.problem(state["item_rows"], state["user_prior"])
        width = len(problem.prior)

        def refit(near: Neighbourhoods) -> Floats:
            weighted = Observations(near.items.ravel(), near.values.ravel(), offset, near.similarities.ravel())
            queries = NearQueries(near.users, near.query_items, near.counts, weighted)
            out = base.predict(near.queries())
            user_gram = aligned_zeros(width, width)
            refit_users(
                queries,
                view.start,
                view.ratings,
                problem,
                self.settings.penalty,
                out,
                user_gram,
                Scratch.of_width(width),
            )
            return out

        return from_neighbours(refit, pairs, self.rated, state, self.settings.neighbours)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        user_rows = self._base().fold_in(ratings, unrated).state["user_rows"]
        return self.with_users(ratings, user_rows=user_rows, values=ratings.values)

    def item_factors(self) -> Matrix:
        return self._base().item_factors()
