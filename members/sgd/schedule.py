"""The order in which an epoch visits the ratings. It is fixed by the settings and the seed, never by the threads.

Users come one after another, each with their ratings in date order or shuffled. A few users are in flight at once
and take turns, so that the processor need not wait for one update before it starts on the next.
"""

from dataclasses import dataclass

import numpy as np

from members.data import RatingMatrix
from members.kernels.jit import Floats, FloatsOut, IntMatrixOut, Ints, IntsOut, Longs, LongsOut, kernel
from members.kernels.scalars import random_below, random_stream
from members.kernels.threads import balanced_cuts, parallel_map

LOOKAHEAD = 16  # spare entries at the end, for the kernel's prefetching


@dataclass(frozen=True)
class Schedule:
    """Block (a, b) holds user block a's ratings of item block b, from `block_start[a * blocks + b]`."""

    users: Ints
    items: Ints
    values: Floats
    block_start: Longs
    blocks: int

    def rounds(self, share: float = 1.0) -> list[list[tuple[int, int]]]:
        """Ranges of examples. Those of one round share no user and no item. `share` keeps the start of each."""
        start, blocks = self.block_start.tolist(), self.blocks
        numbers = [[a * blocks + (a + shift) % blocks for a in range(blocks)] for shift in range(blocks)]
        return [[(start[n], start[n] + round(share * (start[n + 1] - start[n]))) for n in row] for row in numbers]


@kernel
def _count_by_block(items: Ints, item_block: Ints, counts: LongsOut) -> None:
    for item in items:
        counts[item_block[item]] += 1


@kernel
def _fill_user_block(
    first: int,
    last: int,
    start: Longs,
    items: Ints,
    values: Floats,
    offset: float,
    item_block: Ints,
    shuffled: bool,
    stream: int,
    cursor: LongsOut,
    queues: IntMatrixOut,
    out_users: IntsOut,
    out_items: IntsOut,
    out_values: FloatsOut,
) -> None:
    """Each lane serves one user from its queue of row numbers, last entry first, and then takes the next user."""
    lanes = len(queues)
    lane_user, left = np.empty(lanes, np.int32), np.zeros(lanes, np.int32)
    waiting, remaining = first, start[last] - start[first]
    while remaining:
        for lane in range(lanes):
            while left[lane] == 0 and waiting < last:
                count = start[waiting + 1] - start[waiting]
                for n in range(count):
                    other = random_below(stream, start[waiting] + n, n + 1) if shuffled else n
                    queues[lane, n] = queues[lane, other]
                    queues[lane, other] = start[waiting + 1] - 1 - n
                lane_user[lane], left[lane] = waiting, count
                waiting += 1
            if left[lane]:
                left[lane] -= 1
                row = np.uint32(queues[lane, np.uint32(left[lane])])
                block = np.uint32(item_block[np.uint32(items[row])])
                to = np.uint64(cursor[block])
                out_users[to], out_items[to], out_values[to] = lane_user[lane], items[row], values[row] - offset
                cursor[block] += 1
                remaining -= 1


def make_schedule(ratings: RatingMatrix, offset: float, shuffled: bool, blocks: int, width: int, seed: int) -> Schedule:
    """The ratings less `offset`. `width` is that of a user's row: those in flight must fit the first-level cache."""
    lanes = int(np.clip(1536 // width, 2, 12))
    cuts = balanced_cuts(ratings.start, blocks)
    item_block = np.zeros(ratings.n_items, np.int32)
    sizes = np.zeros((blocks, blocks), np.int64)
    if blocks == 1:
        sizes[:] = len(ratings)
    else:
        item_cuts = balanced_cuts(np.concatenate([[0], np.cumsum(ratings.item_counts)]), blocks)
        item_block = np.repeat(np.arange(blocks, dtype=np.int32), np.diff(item_cuts))
        for items, counts in zip(np.split(ratings.items, ratings.start[cuts[1:-1]]), sizes, strict=True):
            _count_by_block(items, item_block, counts)
    block_start = np.concatenate([[0], np.cumsum(sizes)])
    users, items = (np.zeros(len(ratings) + LOOKAHEAD, np.int32) for _ in range(2))
    values = np.empty(len(ratings), np.float32)
    source = ratings.start, ratings.items, ratings.values, offset, item_block, shuffled, random_stream(seed)

    def fill(block: int) -> None:
        cursor = block_start[block * blocks : (block + 1) * blocks].copy()
        queues = np.zeros((lanes, ratings.user_counts.max(initial=0)), np.int32)
        _fill_user_block(cuts[block], cuts[block + 1], *source, cursor, queues, users, items, values)

    parallel_map(fill, range(blocks))
    return Schedule(users, items, values, block_start, blocks)
