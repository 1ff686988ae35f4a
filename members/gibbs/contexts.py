"""Time effects. A context puts each rating in a bucket, and every user's (or item's) bucket has an effect of its own.

A user's contexts are bursts of rating: the same day, ten minutes, minute and second. An item's are the period, how
busy the user was that day, and how far into their history they were.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from members.data import DAY, Interactions, Pairs, key_counts
from members.kernels.jit import (
    BytesOut,
    Floats,
    FloatsOut,
    IntMatrix,
    IntMatrixOut,
    Ints,
    Longs,
    Times,
    kernel,
    lean_kernel,
)
from members.kernels.scalars import f32, first_at_or_after
from members.kernels.threads import for_rows

BURST_SECONDS = (DAY, 600, 60, 1)
ITEM_CONTEXTS = 3
_ITEM_BUCKETS = 16


@dataclass(frozen=True)
class Contexts:
    """One side's buckets that hold a rating. Their effects are numbered by context, then owner, then bucket."""

    buckets: Times
    effect_start: IntMatrix  # context by owner, with a last owner for the unknown id: where its effects begin
    slots: IntMatrix  # context by rating, in the side's order: the number of its effect

    @staticmethod
    def of(owners: int, parts: list[tuple[np.ndarray, np.ndarray]], slots: IntMatrixOut) -> "Contexts":
        """`parts` holds each context's buckets and owners' offsets; both those and `slots` count from its own 0."""
        firsts = np.cumsum([0, *(len(buckets) for buckets, _ in parts)], dtype=np.int32)[:-1, None]
        starts = np.array([np.append(start, start[-1]) for _, start in parts], np.int32).reshape(-1, owners + 2)
        slots += firsts
        buckets = np.concatenate([np.zeros(0, np.uint32), *(buckets.astype(np.uint32) for buckets, _ in parts)])
        return Contexts(buckets, starts + firsts, slots)

    @staticmethod
    def none(owners: int) -> "Contexts":
        return Contexts.of(owners, [], np.zeros((0, 0), np.int32))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return key_counts(self.slots.reshape(-1), len(self.buckets)).astype(np.float32)

    def owner_sums(self, effects: Floats) -> np.ndarray:
        """Each owner's sum of effects over its ratings."""
        sums, weighted = np.zeros(self.effect_start.shape[1] - 1), self._sizes * effects
        for start in self.effect_start:
            owners = np.flatnonzero(np.diff(start))
            sums[owners] += np.add.reduceat(weighted[: start[-1]], start[owners]) if len(owners) else 0
        return sums


def useful_bursts(rated: Interactions) -> Longs:
    """The burst lengths that the times can tell apart. Dates without a time of day have only the first."""
    sample = rated.times[:: max(1, len(rated) // 100_000)]
    finer = [seconds for longer, seconds in pairwise(BURST_SECONDS) if np.ptp(sample % longer) >= seconds]
    return np.array([DAY, *finer], np.int64)


def user_contexts(rated: Interactions, bursts: Longs) -> Contexts:
    """A user's ratings are in order of time, so each burst is a run of rows."""
    slots, parts = np.empty((len(bursts), len(rated)), np.int32), []
    for context, seconds in enumerate(bursts.tolist()):
        buckets = rated.times // seconds
        opens = np.ones(len(rated) + 1, bool)
        np.not_equal(buckets[1:], buckets[:-1], out=opens[1:-1])
        opens[rated.start] = True
        np.cumsum(opens[:-1], dtype=np.int32, out=slots[context])
        first_rows = np.flatnonzero(opens[:-1])
        parts.append((buckets[first_rows], np.searchsorted(first_rows, rated.start)))
    slots -= 1
    return Contexts.of(rated.n_users, parts, slots)


@kernel
def _item_buckets(
    first: int, last: int, users: Ints, when: Times, start: Longs, times: Times, span: Longs, extra: int, out: BytesOut
) -> None:
    """`extra` is 1 for queries, which are not among the user's ratings yet."""
    user, day, moment, begin, end, period, busy, depth = -2, -1, -1, 0, 0, 0, 0, 0
    for n in range(first, last):
        if users[n] != user or when[n] != moment:
            moment = when[n]
            if users[n] != user or moment // DAY != day:
                user, day = users[n], moment // DAY
                begin, end = (start[user], start[user + 1]) if user >= 0 else (0, 0)
                morning = first_at_or_after(times, begin, end, day * DAY)
                busy = int(np.log(first_at_or_after(times, morning, end, (day + 1) * DAY) - morning + extra))
            period = max(moment - span[0], 0) * _ITEM_BUCKETS // (span[1] - span[0] + 1)
            depth = int(np.log(1 + (first_at_or_after(times, begin, end, moment) - begin) / 4))
        for context, bucket in enumerate((period, busy, depth)):
            out[context * len(users) + n] = min(bucket, _ITEM_BUCKETS - 1)


def item_buckets(pairs: Pairs, rated: Interactions, span: Longs, queries: bool) -> np.ndarray:
    """Context by pair. `span` holds the first and last time in training."""
    buckets = np.empty((ITEM_CONTEXTS, len(pairs)), np.uint8)
    history = (rated.start, rated.times) if rated.dated else (np.zeros_like(rated.start), rated.times)
    for_rows(_item_buckets, len(pairs), pairs.users, pairs.times, *history, span, int(queries), buckets.reshape(-1))
    return buckets


def item_contexts(rated: Interactions, span: Longs, rows_by_item: Ints) -> Contexts:
    slots, parts = np.empty((ITEM_CONTEXTS, len(rated)), np.int32), []
    for context, buckets in enumerate(item_buckets(rated.pairs(), rated, span, queries=False)):
        cells = rated.items * _ITEM_BUCKETS + buckets
        used = np.zeros(rated.n_items * _ITEM_BUCKETS, bool)
        used[cells] = True
        before = np.concatenate([[0], np.cumsum(used)]).astype(np.int32)
        slots[context] = before[cells[rows_by_item]]
        parts.append((np.flatnonzero(used) % _ITEM_BUCKETS, before[::_ITEM_BUCKETS]))
    return Contexts.of(rated.n_items, parts, slots)


@lean_kernel
def add_effects(
    first: int,
    last: int,
    owners: Ints,
    wanted: Times,
    effect_start: Ints,
    buckets: Times,
    effects: Floats,
    explained: float,
    sums: FloatsOut,
    variances: FloatsOut,
) -> None:
    """For one context: where a query's bucket has an effect, add that, and take `explained` off its variance."""
    owner, bucket, at, found = -2, 0, 0, False
    for n in range(first, last):
        if owners[n] != owner or wanted[n] != bucket:
            owner, bucket = owners[n], wanted[n]
            low, high = (effect_start[owner], effect_start[owner + 1]) if owner >= 0 else (0, 0)
            at = first_at_or_after(buckets, low, high, bucket)
            found = at < high and buckets[at] == bucket
        if found:
            sums[n] += effects[at]
            variances[n] -= f32(explained)
