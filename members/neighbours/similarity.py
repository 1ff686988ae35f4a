"""Each item's most similar items, from sums over common raters. One item at a time, so memory follows the items."""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from members.contract import Cost, Shape
from members.data import RatingMatrix
from members.kernels.jit import CHECK_BOUNDS, Floats, FloatsOut, Ints, IntsOut, Longs, MatrixOut, inline, lean_kernel
from members.kernels.threads import balanced_cuts, parallel_map, thread_budget
from members.kernels.vectors import aligned_zeros
from members.layout import State

Measure = Literal["pearson", "support", "distance"]
_MEASURES: tuple[Measure, ...] = ("pearson", "support", "distance")
_PEARSON, _SUPPORT, _DISTANCE = range(3)

_COUNT, _OWN_SQUARES, _PRODUCTS, _OTHER_SQUARES = range(4)  # the sums kept for a pair of items
_LEAST_DISTANCE = 0.1  # of the prior; keeps the similarity of identical items finite


class Products(NamedTuple):
    """A table to fill with each pair's mean product, shrunk towards the value that the table holds already."""

    triangle: FloatsOut  # pair (i, j) with j <= i is at i * (i + 1) / 2 + j
    shrinkage: float


_NO_PRODUCTS = Products(np.zeros(0, np.float32), 0.0)


@intrinsic
def _tally(_: Any, sums: Any, row: Any, own: Any, other: Any) -> Any:
    """`sums[row] += 1, own * own, own * other, other * other`, as one short vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        table, (at, x, y) = context.make_array(sums)(context, builder, args[0]), args[1:]
        four, one, zero = ir.VectorType(x.type, 4), x.type(1), x.type(0)
        if CHECK_BOUNDS:
            cgutils.do_boundscheck(context, builder, at, builder.extract_value(table.shape, 0))

        def vector(*lanes: Any) -> Any:
            packed = ir.Constant(four, None)
            for lane, value in enumerate(lanes):
                packed = builder.insert_element(packed, value, ir.IntType(32)(lane))
            return packed

        # A polynomial in `other`, whose coefficients the compiler lifts out of the caller's loop.
        terms = vector(zero, zero, zero, one)
        for coefficients in (vector(zero, zero, x, zero), vector(one, builder.fmul(x, x), zero, zero)):
            terms = builder.fadd(builder.fmul(terms, vector(y, y, y, y)), coefficients)
        address = builder.gep(builder.bitcast(table.data, four.as_pointer()), [at])
        builder.store(builder.fadd(builder.load(address, align=4), terms), address, align=4)

    return types.void(sums, types.int64, types.float32, types.float32), emit


@lean_kernel
def _sum_pairs(
    raters: Ints, own_values: Floats, start: Longs, items: Ints, values: Floats, sums: MatrixOut, met: IntsOut
) -> int:
    """Add up one item's pairs. List in `met` the items that share a rater with it, and give their number."""
    steps = count = 0
    for n in range(len(raters)):
        steps += start[raters[n] + 1] - start[raters[n]]
    rare = steps < len(sums) // 2  # then noting items on the way is cheaper than looking through them all
    for n in range(len(raters)):
        own = own_values[n]
        for row in range(np.uint64(start[raters[n]]), np.uint64(start[raters[n] + 1])):  # unsigned: no test for < 0
            if rare:
                met[count] = items[row]
                count += sums[items[row], _COUNT] == 0
            _tally(sums, items[row], own, values[row])
    if not rare:
        for other in range(len(sums)):
            met[count] = other
            count += sums[other, _COUNT] != 0
    return count


@inline
def _similarity(sums: MatrixOut, other: int, measure: int, shrinkage: np.float32, scale: np.float32) -> np.float32:
    count, products = sums[other, _COUNT], sums[other, _PRODUCTS]
    own_squares, other_squares = sums[other, _OWN_SQUARES], sums[other, _OTHER_SQUARES]
    if measure == _PEARSON:
        return products * count / (np.sqrt(own_squares * other_squares) * (count + shrinkage) + np.float32(1e-30))
    if measure == _SUPPORT:
        return count * count / (np.sqrt(scale) * (count + shrinkage))
    distance = ((own_squares + other_squares - products - products) / scale + shrinkage) / (count + shrinkage)
    return np.float32(1) / max(distance, np.float32(_LEAST_DISTANCE)) - np.float32(1)


@lean_kernel
def _score_pairs(
    item: int,
    met: Ints,
    sums: MatrixOut,
    measure: int,
    shrinkage: float,
    counts: Longs,
    prior_distance: float,
    triangle: FloatsOut,
    product_shrinkage: float,
    key_items: IntsOut,
    key_similarities: FloatsOut,
) -> int:
    """Turn the sums into sort keys for the similar items, give their number, and clear the sums."""
    found = 0
    for other in met:
        scale = np.float32(counts[item] * counts[other] if measure == _SUPPORT else prior_distance)
        similarity = _similarity(sums, other, measure, np.float32(shrinkage), scale)
        key_items[2 * found], key_similarities[2 * found + 1] = other, similarity
        found += (similarity > 0) & (other != item)
        if len(triangle) and other <= item:
            at = item * (item + 1) // 2 + other
            shrunk = sums[other, _PRODUCTS] + product_shrinkage * triangle[at]
            triangle[at] = shrunk / (sums[other, _COUNT] + product_shrinkage)
        for column in range(4):
            sums[other, column] = 0
    return found


def mean_products(residuals: RatingMatrix) -> tuple[float, float]:
    """The mean square of a residual, and the mean product of two different residuals of one user."""
    counts = residuals.user_counts
    squares = float(np.square(residuals.values).sum(dtype=np.float64))
    user_sums = np.add.reduceat(residuals.values, residuals.start[:-1][counts > 0]).astype(np.float64)
    pairs = int(counts @ (counts - 1))
    return squares / max(1, len(residuals)), (float(user_sums @ user_sums) - squares) / pairs if pairs else 0.0


def similar_items(
    residuals: RatingMatrix, measure: Measure, shrinkage: float, candidates: int, products: Products = _NO_PRODUCTS
) -> State:
    """For each item, up to `candidates` others of positive similarity, the most similar first.

    With sums over the n users who rated both items, x and y being their residuals:

        pearson     sum(xy) / sqrt(sum(x^2) * sum(y^2)) * n / (n + shrinkage)
        support     n / sqrt(n_i * n_j) * n / (n + shrinkage)
        distance    prior / MSE - 1, where MSE = (sum((x - y)^2) + shrinkage * prior) / (n + shrinkage)

    and the prior is the mean of (x - y)^2 over all pairs of items.
    """
    n_items, (item_start, raters, rows) = residuals.n_items, residuals.by_item()
    square, product = mean_products(residuals)
    ratings = residuals.start, residuals.items, residuals.values
    scoring = _MEASURES.index(measure), shrinkage, np.diff(item_start), max(2 * (square - product), 1e-12), *products

    def rank(span: tuple[int, int]) -> list[np.ndarray]:
        # A key has the similarity in its upper half. Positive floats sort as their bits do, and NumPy's sort is fast.
        sums, met, keys = aligned_zeros(n_items, 4), np.empty(n_items + 1, np.int32), np.empty(n_items + 1, np.int64)
        halves, lists = (keys.view(np.int32), keys.view(np.float32)), []
        for item, (begin, end) in enumerate(pairwise(item_start[span[0] : span[1] + 1].tolist()), span[0]):
            count = _sum_pairs(raters[begin:end], residuals.values[rows[begin:end]], *ratings, sums, met)
            found = keys[: _score_pairs(item, met[:count], sums, *scoring, *halves)]
            if len(found) > candidates:
                found.partition(-candidates)
            lists.append(np.sort(found[-candidates:])[::-1])
        return lists

    spans = list(pairwise(balanced_cuts(item_start, 4 * thread_budget())))
    lists = [keys for part in parallel_map(rank, spans) for keys in part]
    joined = np.concatenate(lists)
    return {
        "similar_start": np.cumsum([0, *map(len, lists)], dtype=np.int64),
        "similar_items": joined.view(np.int32)[::2].copy(),
        "similarities": joined.view(np.float32)[1::2].copy(),
    }


def similarity_cost(candidates: int, shape: Shape) -> Cost:
    entries = min(shape.items * min(candidates, shape.items), shape.item_pairs)
    seconds = 6e-10 * shape.item_pairs + 1e-8 * min(shape.items**2, shape.item_pairs) + 2e-8 * shape.ratings
    return Cost(16 * shape.ratings + 24 * entries + 400 * shape.items, seconds)
