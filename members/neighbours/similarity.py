"""Each item's most similar items, from sums over common raters. One item at a time, so memory follows the items.

The same sums, with users and items swapped, give a user's similarity to every other.
"""

from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from members.contract import Cost, Shape
from members.data import ByItem, RatingMatrix, SparseMatrix
from members.kernels.jit import (
    CHECK_BOUNDS,
    Doubles,
    Floats,
    FloatsOut,
    Ints,
    IntsOut,
    LongMatrixOut,
    LongsOut,
    MatrixOut,
    inline,
    lean_kernel,
)
from members.kernels.threads import balanced_cuts, parallel_map
from members.layout import State

Measure = Literal["pearson", "cosine", "support", "distance"]
_MEASURES: tuple[Measure, ...] = ("pearson", "cosine", "support", "distance")
_PEARSON, _COSINE, _SUPPORT, _DISTANCE = range(4)

_COUNT, _OWN_SQUARES, _PRODUCTS, _OTHER_SQUARES = range(4)  # the sums kept for a pair of items
_KEYS_AT_ONCE = 2**19
_FEWEST_PARTS = 64  # many, since some items take far longer than others
_LEAST_DISTANCE = 0.1  # of the prior; keeps the similarity of identical items finite


class Products(NamedTuple):
    """A table to fill with each pair's mean product, shrunk towards the value that the table holds already."""

    triangle: FloatsOut  # pair (i, j) with j <= i is at i * (i + 1) / 2 + j
    shrinkage: float


_NO_PRODUCTS = Products(np.zeros(0, np.float32), 0.0)


class _Scoring(NamedTuple):
    """How a pair's sums become its similarity."""

    measure: int
    shrinkage: float
    sizes: Doubles  # each item's squared length: its number of ratings or, for cosine, its sum of squared residuals
    prior_distance: float
    products: Products


class _Scratch(NamedTuple):
    """One thread's room for one item. A sort *key* has a similarity in its upper half and an item in its lower."""

    own_values: FloatsOut  # the item's residuals
    sums: MatrixOut  # by other item; zeros between items
    partners: IntsOut  # the items that share a rater with it
    keys: LongsOut
    key_items: IntsOut  # the same memory, half a key at a time
    key_similarities: FloatsOut

    @staticmethod
    def of(n_items: int, most_raters: int) -> "_Scratch":
        keys = np.empty(n_items + 1, np.int64)
        return _Scratch(
            own_values=np.empty(most_raters, np.float32),
            sums=np.zeros((n_items, 4), np.float32),
            partners=np.empty(n_items + 1, np.int32),
            keys=keys,
            key_items=keys.view(np.int32),
            key_similarities=keys.view(np.float32),
        )


@intrinsic
def _tally(_: Any, sums: Any, row: Any, own: Any, other: Any) -> Any:
    """`sums[row] += 1, own * own, own * other, other * other`, as one short vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        array, at, x, y = args
        table = context.make_array(sums)(context, builder, array)
        four = ir.VectorType(x.type, 4)
        zero, one = x.type(0), x.type(1)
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


@inline
def _sum_pairs(raters: Ints, own_values: Floats, ratings: SparseMatrix, sums: MatrixOut, partners: IntsOut) -> int:
    """Add up the pairs of one item, given its raters and their values.

    It lists the items that share a rater with it, and gives their number.
    """
    start, items, values = ratings
    steps = 0
    for n in range(len(raters)):
        steps += start[raters[n] + 1] - start[raters[n]]
    rare = steps < len(sums) // 2  # then noting items on the way is cheaper than looking through them all
    count = 0
    for n in range(len(raters)):
        own = own_values[n]
        for row in range(np.uint64(start[raters[n]]), np.uint64(start[raters[n] + 1])):  # unsigned: no test for < 0
            if rare:
                partners[count] = items[row]  # written regardless: a branch would be mispredicted
                count += sums[items[row], _COUNT] == 0
            _tally(sums, items[row], own, values[row])
    if not rare:
        for other in range(len(sums)):
            partners[count] = other
            count += sums[other, _COUNT] != 0
    return count


@inline
def _similarity(sums: MatrixOut, other: int, measure: int, shrinkage: np.float32, scale: np.float32) -> np.float32:
    """`scale` is the prior for distance, and otherwise the product of the two items' sizes."""
    count = sums[other, _COUNT]
    products = sums[other, _PRODUCTS]
    own_squares, other_squares = sums[other, _OWN_SQUARES], sums[other, _OTHER_SQUARES]
    if measure == _PEARSON:
        return products * count / (np.sqrt(own_squares * other_squares) * (count + shrinkage) + np.float32(1e-30))
    if measure == _COSINE:
        return products * count / (np.sqrt(scale) * (count + shrinkage) + np.float32(1e-30))
    if measure == _SUPPORT:
        return count * count / (np.sqrt(scale) * (count + shrinkage))
    distance = ((own_squares + other_squares - products - products) / scale + shrinkage) / (count + shrinkage)
    return np.float32(1) / max(distance, np.float32(_LEAST_DISTANCE)) - np.float32(1)


@inline
def _score_pairs(item: int, partners: Ints, scoring: _Scoring, scratch: _Scratch) -> int:
    """Turn the sums into sort keys for the similar items, give their number, and clear the sums."""
    sums = scratch.sums
    triangle, product_shrinkage = scoring.products
    found = 0
    for other in partners:
        by_sizes = scoring.measure == _SUPPORT or scoring.measure == _COSINE
        scale = np.float32(scoring.sizes[item] * scoring.sizes[other] if by_sizes else scoring.prior_distance)
        similarity = _similarity(sums, other, scoring.measure, np.float32(scoring.shrinkage), scale)
        scratch.key_items[2 * found] = other
        scratch.key_similarities[2 * found + 1] = similarity
        found += (similarity > 0) & (other != item)  # keeps the key, without a branch
        if len(triangle) and other <= item:
            at = item * (item + 1) // 2 + other
            shrunk = sums[other, _PRODUCTS] + product_shrinkage * triangle[at]
            triangle[at] = shrunk / (sums[other, _COUNT] + product_shrinkage)
        for column in range(4):
            sums[other, column] = 0
    return found


@inline
def _keep_highest(keys: LongsOut, fewest: int, out: LongsOut) -> None:
    """Copy at least the `fewest` highest of the distinct keys to `out`, which is zeros with room for twice as many."""
    floor, ceiling = 0, 2**63 - 1
    count = len(keys)  # above the floor, which bisection raises until they fit
    while count >= len(out):
        middle = floor + (ceiling - floor) // 2
        above = 0
        for n in range(len(keys)):
            above += keys[n] > middle
        if above >= fewest:
            floor = middle
            count = above
        else:
            ceiling = middle
    at = np.uint64(0)
    for key in keys:
        out[at] = key  # written regardless: a branch would be mispredicted
        at += np.uint64(key > floor)
    out[at] = 0


@lean_kernel
def _find_similar(
    first: int, by_item: ByItem, ratings: SparseMatrix, scoring: _Scoring, scratch: _Scratch, out: LongMatrixOut
) -> None:
    """Fill a row of `out` with the highest keys of each item from `first` on."""
    for item in range(first, first + len(out)):
        begin, end = by_item.start[item], by_item.start[item + 1]
        for n in range(end - begin):
            scratch.own_values[n] = ratings.values[by_item.rows[begin + n]]
        count = _sum_pairs(by_item.users[begin:end], scratch.own_values, ratings, scratch.sums, scratch.partners)
        found = _score_pairs(item, scratch.partners[:count], scoring, scratch)
        _keep_highest(scratch.keys[:found], out.shape[1] // 2, out[item - first])


def mean_products(residuals: RatingMatrix) -> tuple[float, float]:
    """The mean square of a residual, and the mean product of two different residuals of one user."""
    counts = residuals.user_counts
    squares = float(np.square(residuals.values).sum(dtype=np.float64))
    user_sums = np.add.reduceat(residuals.values, residuals.start[:-1][counts > 0]).astype(np.float64)
    pairs = int(counts @ (counts - 1))
    products = float(user_sums @ user_sums) - squares
    return squares / max(1, len(residuals)), products / pairs if pairs else 0.0


def similar_items(
    residuals: RatingMatrix, measure: Measure, shrinkage: float, candidates: int, products: Products = _NO_PRODUCTS
) -> State:
    """For each item, up to `candidates` others of positive similarity, the most similar first.

    With sums over the n users who rated both items, x and y being their residuals:

        pearson     sum(xy) / sqrt(sum(x^2) * sum(y^2)) * n / (n + shrinkage)
        cosine      sum(xy) / sqrt(all_i * all_j) * n / (n + shrinkage)
        support     n / sqrt(n_i * n_j) * n / (n + shrinkage)
        distance    prior / MSE - 1, where MSE = (sum((x - y)^2) + shrinkage * prior) / (n + shrinkage)

    all_i is the sum of all of item i's squared residuals. The prior is the mean of (x - y)^2 over all pairs of items.
    """
    n_items = residuals.n_items
    candidates = min(candidates, n_items)
    by_item = residuals.by_item()
    square, product = mean_products(residuals)
    sizes = residuals.item_sums(np.square(residuals.values)) if measure == "cosine" else np.diff(by_item.start)
    scoring = _Scoring(
        measure=_MEASURES.index(measure),
        shrinkage=shrinkage,
        sizes=sizes.astype(np.float64),
        prior_distance=max(2 * (square - product), 1e-12),
        products=products,
    )

    def rank(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The items' counts of keys, and the keys. Positive floats sort as their bits do, and NumPy's sort is fast."""
        first, last = span
        keys = np.zeros((last - first, 2 * candidates), np.int64)
        _find_similar(first, by_item, residuals.as_sparse(), scoring, _Scratch.of(n_items, residuals.n_users), keys)
        keys.sort(axis=1)
        best = keys[:, ::-1][:, :candidates]
        return np.count_nonzero(best, axis=1), best[best > 0]

    cuts = {*balanced_cuts(by_item.start, _FEWEST_PARTS), *range(0, n_items, 1 + _KEYS_AT_ONCE // candidates)}
    parts = parallel_map(rank, list(pairwise(sorted(cuts))))
    counts = np.concatenate([counts for counts, _ in parts])
    keys = np.concatenate([keys for _, keys in parts])
    del parts
    return {
        "similar_start": np.concatenate([[0], np.cumsum(counts)]),
        "similar_items": keys.view(np.int32)[::2].copy(),
        "similarities": keys.view(np.float32)[1::2].copy(),
    }


def user_sizes(residuals: RatingMatrix, measure: Measure) -> Doubles:
    """Each user's squared length, as `SimilarUsers` needs it."""
    weights = np.square(residuals.values) if measure == "cosine" else None
    return np.bincount(residuals.users(), weights, residuals.n_users).astype(np.float64)


@lean_kernel
def _compare_user(
    items: Ints, values: Floats, raters: SparseMatrix, scoring: _Scoring, scratch: _Scratch, out: FloatsOut
) -> None:
    size = 0.0
    for n in range(len(values)):
        size += values[n] * values[n] if scoring.measure == _COSINE else 1
    count = _sum_pairs(items, values, raters, scratch.sums, scratch.partners)
    for other in scratch.partners[:count]:
        scale = np.float32(size * scoring.sizes[other])
        out[other] = _similarity(scratch.sums, other, scoring.measure, np.float32(scoring.shrinkage), scale)
        for column in range(4):
            scratch.sums[other, column] = 0


class SimilarUsers:
    """Compares one user at a time with all the raters, as `similar_items` compares items. It is for one thread.

    Args:
        raters: The raters' residuals, with a row per item.
        sizes: Their `user_sizes`.
        measure: Any but `distance`.
        shrinkage: In common items.
    """

    def __init__(self, raters: SparseMatrix, sizes: Doubles, measure: Measure, shrinkage: float) -> None:
        self._raters = raters
        self._scoring = _Scoring(_MEASURES.index(measure), shrinkage, sizes, prior_distance=0, products=_NO_PRODUCTS)
        self._scratch = _Scratch.of(len(sizes), most_raters=0)

    def to(self, items: Ints, values: Floats) -> FloatsOut:
        """Each rater's similarity to a user who has these residuals on these items."""
        similarities = np.zeros(len(self._scoring.sizes), np.float32)
        _compare_user(items, values, self._raters, self._scoring, self._scratch, similarities)
        return similarities


def similarity_cost(candidates: int, shape: Shape) -> Cost:
    entries = min(shape.items * min(candidates, shape.items), shape.item_pairs)
    seconds = 6e-10 * shape.item_pairs + 1e-8 * min(shape.items**2, shape.item_pairs) + 2e-8 * shape.ratings
    return Cost(16 * shape.ratings + 24 * entries + 400 * shape.items, seconds)
