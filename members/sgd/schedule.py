"""The order in which an epoch visits the ratings. It is fixed by the settings and the seed, never by the threads.

Users come one after another, each with their ratings in date order or shuffled. A few users are in flight at once
and take turns, so that the processor need not wait for one update before it starts on the next.
A schedule names each user by their place in that order (see `members.order`).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from members.data import RatingMatrix
from members.kernels.jit import Floats, FloatsOut, IntMatrixOut, Ints, IntsOut, Longs, LongsOut, lean_kernel
from members.kernels.scalars import random_below, random_stream
from members.kernels.threads import balanced_cuts, parallel_map

LOOKAHEAD = 16  # spare entries at the end, for the kernel's prefetching
_FLOATS_IN_FLIGHT = 1536  # the rows of the users in flight must fit the first-level cache
_RUNS_PER_BLOCK = 32


class Examples(NamedTuple):
    """The ratings in the order of an epoch. The first two arrays end in `LOOKAHEAD` zeros."""

    users: IntsOut  # places
    items: IntsOut
    values: FloatsOut  # less the offset


@dataclass(frozen=True)
class Schedule:
    """Users and items are each cut into `blocks` blocks, so that several threads can share an epoch.

    User block a's ratings of item block b are the examples from `block_start[a * blocks + b]` on.
    """

    examples: Examples
    block_start: Longs
    blocks: int

    def rounds(self, share: float = 1.0) -> list[list[tuple[int, int]]]:
        """Ranges of examples. Those of one round share no user and no item. `share` keeps the start of each."""
        return [self._round(shift, share) for shift in range(self.blocks)]

    def _round(self, shift: int, share: float) -> list[tuple[int, int]]:
        spans = []
        for user_block in range(self.blocks):
            item_block = (user_block + shift) % self.blocks
            number = user_block * self.blocks + item_block
            begin, end = self.block_start[number : number + 2].tolist()
            spans.append((begin, begin + round(share * (end - begin))))
        return spans


class _Source(NamedTuple):
    """The ratings, and how they are to be laid out."""

    start: Longs
    items: Ints
    values: Floats
    offset: float
    user_order: Ints
    item_block: Ints
    shuffled: bool
    stream: int


class _Lanes(NamedTuple):
    """A lane for each user in flight."""

    place: IntsOut
    queue: IntMatrixOut  # the user's row numbers, which are served from the last to the first
    left: IntsOut  # how many of them are still to be served


@lean_kernel
def _count_by_block(first: int, last: int, source: _Source, counts: LongsOut) -> None:
    """Count the ratings of the users in these places, by item block."""
    for place in range(first, last):
        user = source.user_order[place]
        for row in range(source.start[user], source.start[user + 1]):
            counts[source.item_block[source.items[row]]] += 1


@lean_kernel
def _fill_user_block(
    first: int, last: int, remaining: int, source: _Source, lanes: _Lanes, cursor: LongsOut, out: Examples
) -> None:
    """Write the `remaining` ratings of the users in these places. `cursor` says where each item block has got to."""
    waiting = first
    while remaining:
        for lane in range(len(lanes.left)):
            while lanes.left[lane] == 0 and waiting < last:
                user = source.user_order[waiting]
                begin, end = source.start[user], source.start[user + 1]
                for n in range(end - begin):
                    other = random_below(source.stream, begin + n, n + 1) if source.shuffled else n
                    lanes.queue[lane, n] = lanes.queue[lane, other]
                    lanes.queue[lane, other] = end - 1 - n
                lanes.place[lane] = waiting
                lanes.left[lane] = end - begin
                waiting += 1
            if lanes.left[lane]:
                lanes.left[lane] -= 1
                row = np.uint32(lanes.queue[lane, np.uint32(lanes.left[lane])])  # unsigned: no test for < 0
                item = source.items[row]
                block = np.uint32(source.item_block[np.uint32(item)])
                to = np.uint64(cursor[block])
                out.users[to] = lanes.place[lane]
                out.items[to] = item
                out.values[to] = source.values[row] - source.offset
                cursor[block] += 1
                remaining -= 1


def _offsets(counts: np.ndarray) -> Longs:
    return np.concatenate([[0], np.cumsum(counts)])


def _item_blocks(ratings: RatingMatrix, blocks: int, seed: int) -> Ints:
    """Each item's block. The blocks have about equally many ratings.

    Items are dealt out at random, but in runs, so that two threads seldom write to rows that lie side by side.
    """
    item_block = np.zeros(ratings.n_items, np.int32)
    if blocks > 1:
        runs = np.arange(ratings.n_items) * (_RUNS_PER_BLOCK * blocks) // ratings.n_items
        lots = np.random.default_rng(seed).random(_RUNS_PER_BLOCK * blocks)
        items = np.argsort(lots[runs], kind="stable")
        cuts = balanced_cuts(_offsets(ratings.item_counts[items]), blocks)
        item_block[items] = np.repeat(np.arange(blocks), np.diff(cuts))
    return item_block


def make_schedule(
    ratings: RatingMatrix,
    user_order: Ints,
    *,
    offset: float,
    width: int,
    shuffled: bool = False,
    blocks: int = 1,
    seed: int = 0,
) -> Schedule:
    """Lay out the ratings for an epoch.

    Args:
        ratings: The ratings.
        user_order: The user in each place.
        offset: What to take off every rating.
        width: The width of a user's row, which decides how many users are in flight.
        shuffled: Whether to shuffle each user's ratings. Otherwise they keep their order.
        blocks: How many threads can share the epoch.
        seed: The seed of the shuffle and of the blocks.
    """
    source = _Source(
        start=ratings.start,
        items=ratings.items,
        values=ratings.values,
        offset=offset,
        user_order=user_order,
        item_block=_item_blocks(ratings, blocks, seed),
        shuffled=shuffled,
        stream=random_stream(seed),
    )
    cuts = balanced_cuts(_offsets(ratings.user_counts[user_order]), blocks)
    sizes = np.zeros((blocks, blocks), np.int64)
    if blocks == 1:
        sizes[:] = len(ratings)
    else:
        for block in range(blocks):
            _count_by_block(cuts[block], cuts[block + 1], source, sizes[block])
    block_start = _offsets(sizes)
    examples = Examples(
        users=np.zeros(len(ratings) + LOOKAHEAD, np.int32),
        items=np.zeros(len(ratings) + LOOKAHEAD, np.int32),
        values=np.empty(len(ratings), np.float32),
    )
    n_lanes = int(np.clip(_FLOATS_IN_FLIGHT // width, 2, 12))

    def fill(block: int) -> None:
        lanes = _Lanes(
            place=np.empty(n_lanes, np.int32),
            queue=np.zeros((n_lanes, ratings.user_counts.max(initial=0)), np.int32),
            left=np.zeros(n_lanes, np.int32),
        )
        cursor = block_start[block * blocks : (block + 1) * blocks].copy()
        _fill_user_block(cuts[block], cuts[block + 1], sizes[block].sum(), source, lanes, cursor, examples)

    parallel_map(fill, range(blocks))
    return Schedule(examples, block_start, blocks)
