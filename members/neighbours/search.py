"""A query's neighbours: those of its item's similar items that its user has rated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from members.contract import Settings
from members.data import Interactions, Pairs, SparseMatrix
from members.kernels.jit import Floats, IntMatrixOut, Ints, IntsOut, MatrixOut, lean_kernel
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
    neighbours: int = Field(30, ge=1, le=1000, description="The most similar items that one prediction uses.")
    candidates: int = Field(300, ge=1, description="How many similar items are kept for each item.")
    shrinkage: float = Field(
        100, ge=0, description="A similarity that rests on n common raters is multiplied by n / (n + `shrinkage`)."
    )


class Neighbourhoods(NamedTuple):
    """A row per query, with one user's queries together. Nearest first; values and similarities end in zeros."""

    users: Ints
    query_items: Ints
    counts: IntsOut  # of each query's neighbours
    items: IntMatrixOut
    values: MatrixOut  # the user's, on those items
    similarities: MatrixOut

    @staticmethod
    def empty(queries: Pairs, neighbours: int) -> "Neighbourhoods":
        shape = len(queries), neighbours
        return Neighbourhoods(
            users=queries.users,
            query_items=queries.items,
            counts=np.zeros(len(queries), np.int32),
            items=np.zeros(shape, np.int32),
            values=np.zeros(shape, np.float32),
            similarities=np.zeros(shape, np.float32),
        )

    def queries(self) -> Pairs:
        return Pairs(self.users, self.query_items)


@lean_kernel
def _search(rated: SparseMatrix, similar: SparseMatrix, place: IntsOut, near: Neighbourhoods) -> None:
    """`place` is all zeros before and after. Meanwhile it numbers the current user's items from 1."""
    users = near.users
    for query in range(len(users)):
        user, item = users[query], near.query_items[query]
        if user < 0:
            continue
        if query == 0 or user != users[query - 1]:
            for row in range(rated.start[user], rated.start[user + 1]):
                place[rated.columns[row]] = row - rated.start[user] + 1
        if item >= 0:
            # First note where the neighbours stand in the item's list, and then look them up.
            first = similar.start[item]
            count = 0
            for entry in range(np.uint64(first), np.uint64(similar.start[item + 1])):
                near.items[query, count] = np.int64(entry) - first  # written regardless: a branch would be mispredicted
                count += place[similar.columns[entry]] != 0
                if count == near.items.shape[1]:
                    break
            near.counts[query] = count
            for n in range(count):
                entry = first + near.items[query, n]
                neighbour = similar.columns[entry]
                near.items[query, n] = neighbour
                near.similarities[query, n] = similar.values[entry]
                near.values[query, n] = rated.values[rated.start[user] + place[neighbour] - 1]
        if query + 1 == len(users) or user != users[query + 1]:
            for row in range(rated.start[user], rated.start[user + 1]):
                place[rated.columns[row]] = 0


def from_neighbours(
    score: Callable[[Neighbourhoods], Floats], pairs: Pairs, rated: Interactions, state: State, neighbours: int
) -> Floats:
    """`score` of every pair's neighbourhood, a batch at a time. `state` holds the arrays of `SEARCH_LAYOUT`."""
    order = pairs.order_by_user()
    ratings = SparseMatrix(rated.start, rated.items, state["values"])
    similar = SparseMatrix(state["similar_start"], state["similar_items"], state["similarities"])
    scores = np.empty(len(pairs), np.float32)
    step = _BATCH // neighbours

    def score_range(first: int, last: int) -> None:
        place = np.zeros(rated.n_items, np.int32)
        for begin in range(first, last, step):
            rows = order[begin : min(begin + step, last)]
            near = Neighbourhoods.empty(pairs.undated().take(rows), neighbours)
            _search(ratings, similar, place, near)
            scores[rows] = score(near)

    for_rows(score_range, len(pairs), weight=8)
    return scores
