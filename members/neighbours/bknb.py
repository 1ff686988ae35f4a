"""Item kNN with jointly derived interpolation weights."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training, UnsuitableDataError
from members.data import Interactions, RatingMatrix
from members.kernels.bounded import solve_bounded
from members.kernels.jit import Floats, FloatsOut, MatrixOut, inline, lean_kernel
from members.kernels.vectors import aligned_zeros, padded
from members.layout import Array, Layout, State, misfit
from members.neighbours.member import NeighbourMember, NeighbourSettings
from members.neighbours.search import Neighbourhoods
from members.neighbours.similarity import Products, mean_products, similar_items, similarity_cost

MOST_ITEMS = 25_000  # a table of 1.25 GB
_SWEEPS = 50
_LARGEST_WEIGHT = 1.0  # entries come from different users, so the problem may have no minimum without a bound


class BknbSettings(NeighbourSettings):
    product_shrinkage: float = Field(
        200, ge=0, description="Draws a pair's mean product towards the average, as so many common raters would (β)."
    )


def _triangle_size(items: int) -> int:
    return items * (items + 1) // 2


@inline
def _product(triangle: Floats, item: int, other: int) -> np.float32:
    high, low = np.int64(max(item, other, 0)), np.int64(max(min(item, other), 0))
    return triangle[(high * (high + 1) >> 1) + low]


class _Scratch(NamedTuple):
    """Room for one query's equations."""

    matrix: MatrixOut
    right: FloatsOut
    weights: FloatsOut


@lean_kernel
def _interpolate(near: Neighbourhoods, triangle: Floats, scratch: _Scratch, out: FloatsOut) -> None:
    matrix, right, weights = scratch
    for query in range(len(near.counts)):
        count = near.counts[query]
        for j in range(count):
            weights[j] = 0
            right[j] = _product(triangle, near.query_items[query], near.items[query, j])
            for k in range(j + 1):
                matrix[j, k] = matrix[k, j] = _product(triangle, near.items[query, j], near.items[query, k])
        solve_bounded(matrix, right, weights, count, 0, _LARGEST_WEIGHT, _SWEEPS)
        for j in range(count):
            out[query] += weights[j] * near.values[query, j]


class Bknb(NeighbourMember[BknbSettings]):
    """Equations 2 and 3 of Bell and Koren (2007). With z the residuals, and J the neighbours that item kNN takes:

        A_jk = (sum(z_j * z_k) + β * average) / (n_jk + β)        over the n_jk users who rated both
        w minimises w'A[J, J]w - 2 A[i, J]w, with 0 <= w <= 1
        prediction = baseline + sum(w_j * z_uj)

    The average is that of all the products in the sums, taken apart for the diagonal and for the rest.
    A is kept for every pair of items, so memory grows with their square; more than 25,000 are refused.
    """

    settings_class = BknbSettings
    layout: ClassVar[Layout] = {**NeighbourMember.layout, "products": Array("pairs")}

    @classmethod
    def restore(cls, settings: BknbSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        if len(state["products"]) != _triangle_size(rated.n_items):
            raise misfit("products")
        return member

    @classmethod
    def cost(cls, settings: BknbSettings, shape: Shape) -> Cost:
        lists = similarity_cost(settings.candidates, shape)
        pairs = _triangle_size(shape.items)
        return Cost(lists.bytes + 4 * pairs, lists.seconds + 2e-9 * pairs + 1e-8 * settings.neighbours * shape.ratings)

    @classmethod
    def fit(cls, settings: BknbSettings, training: Training) -> Self:
        if training.ratings.n_items > MOST_ITEMS:
            raise UnsuitableDataError(
                f"it keeps a number for every pair of items and takes at most {MOST_ITEMS:,} items, "
                f"not {training.ratings.n_items:,}; item-knn has no such limit"
            )
        return super().fit(settings, training)

    @classmethod
    def relate_items(cls, settings: BknbSettings, residuals: RatingMatrix) -> State:
        square, product = mean_products(residuals)
        triangle = np.full(_triangle_size(residuals.n_items), product, np.float32)
        diagonal = np.arange(1, residuals.n_items + 1).cumsum() - 1
        triangle[diagonal] = square
        products = Products(triangle, settings.product_shrinkage)
        lists = similar_items(residuals, settings.similarity, settings.shrinkage, settings.candidates, products)
        return {**lists, "products": triangle}

    def correction(self, near: Neighbourhoods) -> Floats:
        size = self.settings.neighbours
        right, weights = aligned_zeros(2, padded(size))
        out = np.zeros(len(near.counts), np.float32)
        _interpolate(near, self.state["products"], _Scratch(aligned_zeros(size, padded(size)), right, weights), out)
        return out
