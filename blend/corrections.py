"""Correction columns (Takács et al. 2009, sections 3.6 and 4). Each is a term that the blender weighs and adds.

With e_j the user's residual (rating less prediction) on a rated item j other than the queried item i:

    q       (sum of q_j over the user's unrated items but i) . q_i / sqrt(ratings + 1)    (equation 9's prose)
    s1, s2  sum of s_ij e_j / sum of s_ij
    time    likewise, with s = (1 + seconds between the query and the rating)^-alpha; 0 without times

    s1: s_ij = max(0, cosine of q_i and q_j)^alpha        s2: s_ij = (|q_i - q_j|² / (|q_i| |q_j|))^-alpha

`user-s1` and `user-s2` swap users and items: j runs over the item's other raters, and s compares users' factors.
With an ending such as `-top30`, the sums keep only the 30 largest s, and any that tie with the last of them.

Similarities are worked out user by user, so memory never depends on the number of item pairs.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from blend.correction_kinds import Correction, kind_of
from members.data import NO_TIMES, UNKNOWN, Interactions, Pairs, RatingMatrix
from members.kernels.jit import (
    Floats,
    FloatsOut,
    Ints,
    IntsOut,
    Longs,
    Matrix,
    MatrixOut,
    Times,
    inline,
    kernel,
    lean_kernel,
)
from members.kernels.scalars import clip, exp, f32, log
from members.kernels.selection import least_of_largest
from members.kernels.sums import add_rows
from members.kernels.threads import balanced_cuts, for_rows, parallel_map
from members.kernels.vectors import LANES, dot, fma, load, splat, store, total

_S1, _S2, _TIME = range(3)
_CODES = {"s1": _S1, "s2": _S2, "time": _TIME}
_TILE = 4  # queries that share one reading of the user's items
_NO_WEIGHT = -1e30  # as a logarithm
_BELOW_ANY_WEIGHT = -80  # likewise
_WORK_AT_ONCE = 2**22  # pairs of a query and a rating
_QUERIES_PER_RESIDUAL = 16  # what a residual costs, in those


class _Queries(NamedTuple):
    """Queries grouped by user: the nth user has those from `start[n]` to `start[n + 1]`."""

    start: Longs
    items: Ints
    times: Times


class _Histories(NamedTuple):
    """The same users' ratings."""

    start: Longs
    items: Ints
    times: Times
    residuals: Floats


class _Wanted(NamedTuple):
    """An entry per column."""

    formulas: Ints
    nearest: Ints
    alphas: Floats


class Factors(NamedTuple):
    """The rows that similarities are taken between."""

    of_queried: Matrix
    of_neighbours: Matrix
    are_one_table: bool  # then the queried one may be among its own neighbours, and must be left out

    @staticmethod
    def of(rows: Matrix) -> "Factors":
        return Factors(rows, rows, True)


class _Scratch(NamedTuple):
    """One thread's room for the present user. All but `asked` have an entry per rating, padded to whole vectors."""

    asked: IntsOut  # the items of a tile of queries
    dots: MatrixOut  # for each of those, its scalar product with the rated item
    items: IntsOut  # -1 in the padding
    residuals: FloatsOut
    norms: FloatsOut
    logs: FloatsOut  # of the similarity to the present query

    @staticmethod
    def of(longest: int) -> "_Scratch":
        room = longest + LANES
        residuals, norms, logs = np.zeros((3, room), np.float32)
        return _Scratch(
            asked=np.zeros(_TILE, np.int32),
            dots=np.zeros((_TILE, room), np.float32),
            items=np.zeros(room, np.int32),
            residuals=residuals,
            norms=norms,
            logs=logs,
        )


@inline
def _dot_tile(factors: Factors, asked: Ints, rated: Ints, dots: MatrixOut) -> None:
    """The scalar products of the four asked items, a to d, with each rated one."""
    queried = factors.of_queried
    width = queried.shape[1]
    a, b, c, d = asked[0] * width, asked[1] * width, asked[2] * width, asked[3] * width
    for n in range(len(rated)):
        with_a = with_b = with_c = with_d = splat(0)
        for k in range(0, width, LANES):
            row = load(factors.of_neighbours, rated[n] * width + k)
            with_a = fma(row, load(queried, a + k), with_a)
            with_b = fma(row, load(queried, b + k), with_b)
            with_c = fma(row, load(queried, c + k), with_c)
            with_d = fma(row, load(queried, d + k), with_d)
        dots[0, n] = total(with_a)
        dots[1, n] = total(with_b)
        dots[2, n] = total(with_c)
        dots[3, n] = total(with_d)


@inline
def _norm(rows: Matrix, row: int) -> np.float32:
    width = rows.shape[1]
    return np.sqrt(dot(rows, row * width, rows, row * width, width)) + f32(1e-12)


@inline
def _keep_nearest(logs: FloatsOut, length: int, top: np.float32, nearest: int) -> None:
    least = least_of_largest(logs, length, nearest, f32(_BELOW_ANY_WEIGHT), top + f32(1))
    for n in range(length):
        logs[n] = logs[n] if logs[n] >= least else f32(_NO_WEIGHT)


@inline
def _weighted_mean(logs: Floats, top: np.float32, alpha: np.float32, residuals: Floats, length: int) -> np.float32:
    """Weights are taken relative to the largest, so that identical items share them and nothing overflows."""
    above = below = f32(0)
    for n in range(length):
        weight = exp(alpha * (logs[n] - top))
        above += weight * residuals[n]
        below += weight
    return above / below if top > f32(_NO_WEIGHT) else f32(0)


@lean_kernel
def _neighbour_means(
    queries: _Queries, histories: _Histories, factors: Factors, wanted: _Wanted, scratch: _Scratch, out: MatrixOut
) -> None:
    """Fill a row of `out` for each wanted column. Columns of one kind that follow each other share their logs."""
    asked, norms, logs = scratch.asked, scratch.norms, scratch.logs
    for user in range(len(histories.start) - 1):
        begin, end = histories.start[user], histories.start[user + 1]
        rated = histories.items[begin:end]
        when = histories.times[begin:end]
        length = (len(rated) + LANES - 1) // LANES * LANES  # whole vectors, so that no loop has a scalar tail
        for n in range(len(rated)):
            scratch.items[n] = rated[n]
            scratch.residuals[n] = histories.residuals[begin + n]
            norms[n] = _norm(factors.of_neighbours, rated[n])
        for n in range(len(rated), length):
            scratch.items[n] = -1
            scratch.residuals[n] = 0

        first, last = queries.start[user], queries.start[user + 1]
        for query in range(first, last):
            item = queries.items[query]
            place = (query - first) % _TILE
            if place == 0:
                for m in range(_TILE):
                    asked[m] = max(0, queries.items[min(query + m, last - 1)])
                _dot_tile(factors, asked, rated, scratch.dots)
            dots = scratch.dots[place]
            norm = _norm(factors.of_queried, asked[place])
            itself = item if factors.are_one_table else -1
            top = f32(_NO_WEIGHT)
            for column in range(len(wanted.formulas)):
                formula = wanted.formulas[column]
                nearest = wanted.nearest[column]
                if (formula == _TIME and len(queries.times) == 0) or (formula != _TIME and item < 0):
                    continue
                if column == 0 or formula != wanted.formulas[column - 1] or nearest != wanted.nearest[column - 1]:
                    if formula == _S1:
                        for n in range(length):
                            cosine = dots[n] / (norm * norms[n])
                            logs[n] = log(cosine) if cosine > f32(1e-20) else f32(_NO_WEIGHT)
                    elif formula == _S2:
                        for n in range(length):
                            ratio = norm / norms[n] + norms[n] / norm - f32(2) * dots[n] / (norm * norms[n])
                            logs[n] = -log(clip(ratio, f32(1e-6), f32(1e30)))
                    else:
                        for n in range(len(when)):
                            logs[n] = -log(f32(1 + abs(np.int64(when[n]) - np.int64(queries.times[query]))))
                    top = f32(_NO_WEIGHT)
                    for n in range(length):  # neither the queried item itself nor the padding counts
                        logs[n] = f32(_NO_WEIGHT) if scratch.items[n] == itself or scratch.items[n] < 0 else logs[n]
                    for n in range(length):
                        top = max(top, logs[n])
                    if 0 < nearest < len(rated) and top > f32(_NO_WEIGHT):
                        _keep_nearest(logs, length, top, nearest)
                out[column, query] = _weighted_mean(logs, top, wanted.alphas[column], scratch.residuals, length)


class _ByUser(NamedTuple):
    """The pairs of known users: `users[n]` has the pairs `rows[start[n] : start[n + 1]]`."""

    users: Ints
    start: Longs
    rows: Ints

    @staticmethod
    def of(pairs: Pairs) -> "_ByUser":
        unknown = np.count_nonzero(pairs.users == UNKNOWN)
        rows = pairs.order_by_user()[unknown:]
        firsts = np.flatnonzero(np.diff(pairs.users[rows], prepend=UNKNOWN))
        return _ByUser(pairs.users[rows[firsts]], np.append(firsts, len(rows)), rows)


def _batches(counts: np.ndarray, query_counts: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of users that bound the memory, and that are enough to share among the threads."""
    work = np.concatenate([[0], np.cumsum(counts * (query_counts + _QUERIES_PER_RESIDUAL))])
    return list(pairwise(balanced_cuts(work, 1 + int(work[-1]) // _WORK_AT_ONCE)))


def neighbour_corrections(
    wanted: Sequence[tuple[Correction, float]],
    pairs: Pairs,
    ratings: RatingMatrix,
    predict: Callable[[Pairs], Floats],
    factors: Factors | None,
) -> MatrixOut:
    """The corrections s1, s2 and time: weighted means of the user's residuals.

    Args:
        wanted: The name and the alpha of each column. Those of one name cost least side by side.
        pairs: The queries.
        ratings: The users' ratings.
        predict: The member's predictions. The ratings are asked for with their times if the queries have times.
        factors: The items', as `Member.item_factors` gives them. Only s1 and s2 need them.

    Returns:
        A row for each wanted column, with an entry per query. It is 0 where no rating has a weight.
    """
    columns = _Wanted(
        formulas=np.array([_CODES[kind_of(name).formula] for name, _ in wanted], np.int32),
        nearest=np.array([kind_of(name).nearest for name, _ in wanted], np.int32),
        alphas=np.array([alpha for _, alpha in wanted], np.float32),
    )
    item_rows = factors or Factors.of(np.zeros((ratings.n_items, 0), np.float32))
    dated = pairs.dated and ratings.dated
    by_user = _ByUser.of(pairs)
    out = np.zeros((len(wanted), len(pairs)), np.float32)

    def correct(batch: tuple[int, int]) -> None:
        first, last = batch
        users = by_user.users[first:last]
        own = ratings.of_users(users)
        rated = Pairs(users[own.users()], own.items, own.times if dated else NO_TIMES)
        histories = _Histories(own.start, rated.items, rated.times, residuals=own.values - predict(rated))
        start = by_user.start[first : last + 1]
        rows = by_user.rows[start[0] : start[-1]]
        queries = _Queries(start - start[0], pairs.items[rows], pairs.times[rows] if dated else NO_TIMES)
        means = np.zeros((len(wanted), len(rows)), np.float32)
        _neighbour_means(queries, histories, item_rows, columns, _Scratch.of(own.user_counts.max(initial=0)), means)
        out[:, rows] = means

    parallel_map(correct, _batches(ratings.user_counts[by_user.users], np.diff(by_user.start)))
    return out


def raters_of(ratings: RatingMatrix) -> RatingMatrix:
    """The ratings with users and items swapped, and without times."""
    by_item = ratings.by_item()
    return RatingMatrix(by_item.start, by_item.users, NO_TIMES, ratings.n_users, ratings.values[by_item.rows])


def user_corrections(
    wanted: Sequence[tuple[Correction, float]],
    pairs: Pairs,
    raters: RatingMatrix,
    predict: Callable[[Pairs], Floats],
    factors: Factors,
) -> MatrixOut:
    """The corrections user-s1 and user-s2: weighted means of the residuals of the item's raters.

    Args:
        wanted: The name and the alpha of each column.
        pairs: The queries.
        raters: The neighbours' ratings, as `raters_of` gives them.
        predict: The member's predictions for the neighbours. They are asked for without times.
        factors: The rows of the queried users, and of the neighbours.

    Returns:
        A row for each wanted column, with an entry per query. It is 0 where no rater has a weight.
    """

    def swapped(pairs: Pairs) -> Pairs:
        return Pairs(users=pairs.items, items=pairs.users)

    return neighbour_corrections(wanted, swapped(pairs), raters, lambda rated: predict(swapped(rated)), factors)


class _Unrated(NamedTuple):
    start: Longs
    items: Ints


@kernel
def _unrated_products(
    first: int, last: int, users: Ints, queries: _Queries, unrated: _Unrated, factors: Matrix, out: FloatsOut
) -> None:
    """The product of each queried item with the sum of its user's other unrated items."""
    width = factors.shape[1]
    summed = np.empty((1, width), np.float32)
    for n in range(first, last):
        items = unrated.items[unrated.start[users[n]] : unrated.start[users[n] + 1]]
        for k in range(0, width, LANES):
            store(summed, k, splat(0))
        add_rows(factors, items, 0, len(items), summed, 0)
        for query in range(queries.start[n], queries.start[n + 1]):
            item = queries.items[query]
            if item >= 0:
                among = 0
                for other in range(len(items)):
                    among += items[other] == item  # without a branch, so that it vectorises
                own = dot(factors, item * width, factors, item * width, width) if among else f32(0)
                out[query] = dot(summed, 0, factors, item * width, width) - own


def q_correction(pairs: Pairs, rated: Interactions, unrated: Interactions, factors: Matrix) -> FloatsOut:
    """The correction q: how like the queried item the user's unrated items are.

    Args:
        pairs: The queries.
        rated: The users' ratings, which are only counted.
        unrated: The users' pairs without a rating.
        factors: A row per item, as `Member.item_factors` gives them.

    Returns:
        An entry per query. It is 0 for an unknown user or item.
    """
    out = np.zeros(len(pairs), np.float32)
    if not len(unrated):
        return out
    users, start, rows = _ByUser.of(pairs)
    queries = _Queries(start, pairs.items[rows], NO_TIMES)
    products = np.zeros(len(rows), np.float32)
    for_rows(
        _unrated_products, start, users, queries, _Unrated(unrated.start, unrated.items), factors, products, weight=4
    )
    out[rows] = products / np.sqrt(rated.user_counts[pairs.users[rows]] + 1)
    return out
