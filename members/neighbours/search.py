"""A query's neighbours: those of its item's similar items that its user has rated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from members.contract import Settings
from members.data import Interactions, Pairs
from members.kernels.jit import Floats, IntMatrixOut, Ints, IntsOut, Longs, MatrixOut, lean_kernel
from members.kernels.threads import for_rows
from members.layout import Array, Layout, State

_BATCH = 2**17  # neighbours at a time

SEARCH_LAYOUT: Layout = {
    "similar_start": Array("items+1", np.int64, offsets_into="entries"),
    "similar_items": Array("entries", np.int32, below="items"),
    "similarities": Array("entries"),
    "values": Array("ratings"),
}


class SearchSettings(Settings):
    neighbours: int = Field(30, ge=1, le=1000)  # k: the most that a prediction uses
    candidates: int = Field(300, ge=1)  # similar items kept per item
    shrinkage: float = Field(100, ge=0)  # of a similarity, in common raters


class Neighbourhoods(NamedTuple):
    """A row per query, with one user's queries together. Nearest first; values and similarities end in zeros."""

    queries: Pairs
    counts: IntsOut
    items: IntMatrixOut
    values: MatrixOut
    similarities: MatrixOut


@lean_kernel
def _search(
    users: Ints,
    items: Ints,
    start: Longs,
    rated_items: Ints,
    values: Floats,
    similar_start: Longs,
    similar_items: Ints,
    similarities: Floats,
    place: IntsOut,
    counts: IntsOut,
    near_items: IntMatrixOut,
    near_values: MatrixOut,
    near_similarities: MatrixOut,
) -> None:
    """`place` is all zeros before and after. Meanwhile it numbers the current user's items from 1."""
    for query in range(len(users)):
        user, item = users[query], items[query]
        if user < 0:
            continue
        if query == 0 or user != users[query - 1]:
            for row in range(start[user], start[user + 1]):
                place[rated_items[row]] = row - start[user] + 1
        if item >= 0:
            count, first = 0, similar_start[item]
            for entry in range(np.uint64(first), np.uint64(similar_start[item + 1])):
                near_items[query, count] = np.int64(entry) - first  # written regardless: a branch would be mispredicted
                count += place[similar_items[entry]] != 0
                if count == near_items.shape[1]:
                    break
            counts[query] = count
            for n in range(count):
                entry = first + near_items[query, n]
                near_items[query, n], near_similarities[query, n] = similar_items[entry], similarities[entry]
                near_values[query, n] = values[start[user] + place[similar_items[entry]] - 1]
        if query + 1 == len(users) or user != users[query + 1]:
            for row in range(start[user], start[user + 1]):
                place[rated_items[row]] = 0


def from_neighbours(
    score: Callable[[Neighbourhoods], Floats], pairs: Pairs, rated: Interactions, state: State, neighbours: int
) -> Floats:
    """`score` of every pair's neighbourhood, a batch at a time. `state` holds the arrays of `SEARCH_LAYOUT`."""
    order = pairs.order_by_user()
    ratings = rated.start, rated.items, state["values"]
    lists = state["similar_start"], state["similar_items"], state["similarities"]
    scores, step = np.empty(len(pairs), np.float32), _BATCH // neighbours

    def score_range(first: int, last: int) -> None:
        place = np.zeros(rated.n_items, np.int32)
        for begin in range(first, last, step):
            rows = order[begin : min(begin + step, last)]
            queries, shape = pairs.undated().take(rows), (len(rows), neighbours)
            floats = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
            near = Neighbourhoods(queries, np.zeros(len(rows), np.int32), np.zeros(shape, np.int32), *floats)
            arguments: tuple = queries.users, queries.items, *ratings, *lists, place, *near[1:]
            _search(*arguments)
            scores[rows] = score(near)

    for_rows(score_range, len(pairs), weight=8)
    return scores
