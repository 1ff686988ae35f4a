"""Correction columns (Takács et al. 2009, sections 3.6 and 4). Each is a term that the blender weighs and adds.

With e_j the user's residual (rating less prediction) on a rated item j other than the queried item i:

    q       (sum of q_j over the user's unrated items but i) . q_i / sqrt(ratings + 1)    (equation 9's prose)
    s1, s2  sum of s_ij e_j / sum of s_ij
    time    likewise, with s = (1 + seconds between the query and the rating)^-alpha; 0 without times

    s1: s_ij = max(0, cosine of q_i and q_j)^alpha        s2: s_ij = (|q_i - q_j|² / (|q_i| |q_j|))^-alpha

Similarities are worked out user by user, so memory never depends on the number of item pairs.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from members.data import NO_TIMES, UNKNOWN, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, Times, inline, kernel
from members.kernels.scalars import clip, exp, f32, log
from members.kernels.sums import add_rows
from members.kernels.threads import balanced_cuts, for_rows, parallel_map
from members.kernels.vectors import LANES, dot, fma, load, splat, store, total

Correction = Literal["q", "s1", "s2", "time"]

NEEDS_FACTORS: tuple[Correction, ...] = ("q", "s1", "s2")
ALPHAS: dict[Correction, tuple[float, ...]] = {  # what the probe chooses from
    "s1": (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24),
    "s2": (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16),
    "time": (0.25, 0.5, 1, 2),
}

_S1, _S2, _TIME = _KINDS = range(3)
_CODES = dict(zip(ALPHAS, _KINDS, strict=True))
_TILE = 4  # queries that share one reading of the user's items
_NO_WEIGHT = -1e30  # as a logarithm
_WORK_AT_ONCE = 2**22  # pairs of a query and a rating
_QUERIES_PER_RESIDUAL = 16  # what a residual costs, in those


@inline
def _dot_tile(factors: Matrix, asked: Ints, rated: Ints, dots: MatrixOut) -> None:
    width = factors.shape[1]
    a, b, c, d = asked[0] * width, asked[1] * width, asked[2] * width, asked[3] * width
    for n in range(len(rated)):
        with_a = with_b = with_c = with_d = splat(0)
        for k in range(0, width, LANES):
            row = load(factors, rated[n] * width + k)
            with_a, with_b = fma(row, load(factors, a + k), with_a), fma(row, load(factors, b + k), with_b)
            with_c, with_d = fma(row, load(factors, c + k), with_c), fma(row, load(factors, d + k), with_d)
        dots[0, n], dots[1, n], dots[2, n], dots[3, n] = total(with_a), total(with_b), total(with_c), total(with_d)


@inline
def _weighted_mean(logs: Floats, top: np.float32, alpha: np.float32, residuals: Floats, length: int) -> np.float32:
    """Weights are taken relative to the largest, so that identical items share them and nothing overflows."""
    above = below = f32(0)
    for n in range(length):
        weight = exp(alpha * (logs[n] - top))
        above += weight * residuals[n]
        below += weight
    return above / below if top > f32(_NO_WEIGHT) else f32(0)


@kernel
def _neighbour_means(
    query_start: Longs,
    query_items: Ints,
    query_times: Times,
    start: Longs,
    items: Ints,
    times: Times,
    all_residuals: Floats,
    factors: Matrix,
    kinds: Ints,
    alphas: Floats,
    out: MatrixOut,
) -> None:
    width, longest = factors.shape[1], 0
    for user in range(len(start) - 1):
        longest = max(longest, start[user + 1] - start[user])
    scratch, asked = np.zeros((_TILE + 3, longest + LANES), np.float32), np.zeros(_TILE, np.int32)
    norms, logs, residuals = scratch[_TILE], scratch[_TILE + 1], scratch[_TILE + 2]
    padded_items = np.zeros(longest + LANES, np.int32)
    for user in range(len(start) - 1):
        rated, when = items[start[user] : start[user + 1]], times[start[user] : start[user + 1]]
        length = (len(rated) + LANES - 1) // LANES * LANES  # whole vectors, so that no loop has a scalar tail
        for n in range(len(rated)):
            padded_items[n], residuals[n] = rated[n], all_residuals[start[user] + n]
            norms[n] = np.sqrt(dot(factors, rated[n] * width, factors, rated[n] * width, width)) + f32(1e-12)
        for n in range(len(rated), length):
            padded_items[n], residuals[n] = -1, 0
        for query in range(query_start[user], query_start[user + 1]):
            place, item = (query - query_start[user]) % _TILE, query_items[query]
            if place == 0:
                for m in range(_TILE):
                    asked[m] = max(0, query_items[min(query + m, query_start[user + 1] - 1)])
                _dot_tile(factors, asked, rated, scratch)
            dots = scratch[place]
            norm = np.sqrt(dot(factors, asked[place] * width, factors, asked[place] * width, width)) + f32(1e-12)
            top = f32(_NO_WEIGHT)
            for column in range(len(kinds)):
                kind = kinds[column]
                if (kind == _TIME and len(query_times) == 0) or (kind != _TIME and item < 0):
                    continue
                if column == 0 or kind != kinds[column - 1]:
                    if kind == _S1:
                        for n in range(length):
                            cosine = dots[n] / (norm * norms[n])
                            logs[n] = log(cosine) if cosine > f32(1e-20) else f32(_NO_WEIGHT)
                    elif kind == _S2:
                        for n in range(length):
                            ratio = norm / norms[n] + norms[n] / norm - f32(2) * dots[n] / (norm * norms[n])
                            logs[n] = -log(clip(ratio, f32(1e-6), f32(1e30)))
                    else:
                        for n in range(len(when)):
                            logs[n] = -log(f32(1 + abs(np.int64(when[n]) - np.int64(query_times[query]))))
                    top = f32(_NO_WEIGHT)
                    for n in range(length):
                        logs[n] = f32(_NO_WEIGHT) if padded_items[n] == item or padded_items[n] < 0 else logs[n]
                    for n in range(length):
                        top = max(top, logs[n])
                out[column, query] = _weighted_mean(logs, top, alphas[column], residuals, length)


def _by_user(pairs: Pairs) -> tuple[Ints, Longs, np.ndarray]:
    """The known users among the pairs, the offsets of their queries, and those queries' rows."""
    rows = pairs.order_by_user()[np.count_nonzero(pairs.users == UNKNOWN) :]
    firsts = np.flatnonzero(np.diff(pairs.users[rows], prepend=UNKNOWN))
    return pairs.users[rows[firsts]], np.append(firsts, len(rows)), rows


def _batches(counts: np.ndarray, query_counts: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of users that bound the memory, and that are enough to share among the threads."""
    work = np.concatenate([[0], np.cumsum(counts * (query_counts + _QUERIES_PER_RESIDUAL))])
    return list(pairwise(balanced_cuts(work, 1 + int(work[-1]) // _WORK_AT_ONCE)))


def neighbour_corrections(
    wanted: Sequence[tuple[Correction, float]],
    pairs: Pairs,
    ratings: RatingMatrix,
    predict: Callable[[Pairs], Floats],
    factors: Matrix | None,
) -> MatrixOut:
    """A row for each wanted kind and alpha. Residuals are taken with their times if the queries have times."""
    out = np.zeros((len(wanted), len(pairs)), np.float32)
    kinds = np.array([_CODES[kind] for kind, _ in wanted], np.int32)
    alphas = np.array([alpha for _, alpha in wanted], np.float32)
    factors = np.zeros((ratings.n_items, 0), np.float32) if factors is None else factors
    dated = pairs.dated and ratings.dated
    users, query_start, query_rows = _by_user(pairs)

    def correct(batch: tuple[int, int]) -> None:
        first, last = batch
        own = ratings.of_users(users[first:last])
        start, rated = own.start, Pairs(users[first:last][own.users()], own.items, own.times if dated else NO_TIMES)
        asked = query_rows[query_start[first] : query_start[last]]
        asked_start = query_start[first : last + 1] - query_start[first]
        queries = asked_start, pairs.items[asked], pairs.times[asked] if dated else NO_TIMES
        history = start, rated.items, rated.times, own.values - predict(rated)
        means = np.zeros((len(wanted), len(asked)), np.float32)
        _neighbour_means(*(*queries, *history), factors, kinds, alphas, means)
        out[:, asked] = means

    parallel_map(correct, _batches(ratings.user_counts[users], np.diff(query_start)))
    return out


@kernel
def _unrated_products(
    first: int,
    last: int,
    users: Ints,
    query_start: Longs,
    query_items: Ints,
    start: Longs,
    items: Ints,
    factors: Matrix,
    out: FloatsOut,
) -> None:
    width = factors.shape[1]
    summed = np.empty((1, width), np.float32)
    for n in range(first, last):
        unrated = items[start[users[n]] : start[users[n] + 1]]
        for k in range(0, width, LANES):
            store(summed, k, splat(0))
        add_rows(factors, unrated, 0, len(unrated), summed, 0)
        for query in range(query_start[n], query_start[n + 1]):
            item, among = query_items[query], 0
            if item >= 0:
                for other in range(len(unrated)):
                    among += unrated[other] == item
                own = dot(factors, item * width, factors, item * width, width) if among else f32(0)
                out[query] = dot(summed, 0, factors, item * width, width) - own


def q_correction(pairs: Pairs, rated: Interactions, unrated: Interactions, factors: Matrix) -> FloatsOut:
    out = np.zeros(len(pairs), np.float32)
    if len(unrated):
        users, query_start, rows = _by_user(pairs)
        products = np.zeros(len(rows), np.float32)
        queries = users, query_start, pairs.items[rows]
        for_rows(_unrated_products, query_start, *queries, unrated.start, unrated.items, factors, products, weight=4)
        out[rows] = products / np.sqrt(rated.user_counts[pairs.users[rows]] + 1)
    return out
