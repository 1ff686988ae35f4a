"""Time effects. A context puts each rating in a bucket, and every user's (or item's) bucket has an effect of its own.

A user's contexts are bursts of rating: the same day, ten minutes, minute and second. An item's are the period, how
busy the user was that day, and how far into their history they were.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from members.data import DAY, Interactions, Pairs
from members.kernels.jit import BytesOut, Floats, IntMatrix, IntMatrixOut, Ints, Longs, Times, kernel
from members.kernels.scalars import first_at_or_after
from members.kernels.threads import for_rows

BURST_SECONDS = (DAY, 600, 60, 1)
ITEM_CONTEXTS = 3
_ITEM_BUCKETS = 16
_BUCKET_BITS, _CONTEXT_BITS = 32, 2


def _keys(owners: np.ndarray, context: int, buckets: np.ndarray) -> Longs:
    return (((owners.astype(np.int64) << _CONTEXT_BITS) | context) << _BUCKET_BITS) | buckets


@dataclass(frozen=True)
class Contexts:
    """One side's buckets that hold a rating. Effects are numbered context by context, and within one by key."""

    keys: Longs
    first_effect: Longs  # where each context's effects begin
    slots: IntMatrix  # context by rating, in the side's order: the number of its effect

    @staticmethod
    def of(keys: list[Longs], slots: IntMatrixOut) -> "Contexts":
        first_effect = np.cumsum([0, *map(len, keys)])
        slots += first_effect[:-1, None].astype(np.int32)
        return Contexts(np.concatenate([np.zeros(0, np.int64), *keys]), first_effect, slots)

    @staticmethod
    def none() -> "Contexts":
        return Contexts.of([], np.zeros((0, 0), np.int32))

    def owners(self) -> Longs:
        """Each effect's user or item."""
        return self.keys >> (_CONTEXT_BITS + _BUCKET_BITS)

    def owner_start(self, owners: int) -> IntMatrix:
        """Context by owner: where that owner's effects begin."""
        bounds = np.arange(owners + 1, dtype=np.int64) << (_CONTEXT_BITS + _BUCKET_BITS)
        starts = [begin + np.searchsorted(self.keys[begin:end], bounds) for begin, end in pairwise(self.first_effect)]
        return np.array(starts, np.int32).reshape(-1, owners + 1)


def useful_bursts(rated: Interactions) -> Longs:
    """The burst lengths that the times can tell apart. Dates without a time of day have only the first."""
    sample = rated.times[:: max(1, len(rated) // 100_000)]
    finer = [seconds for longer, seconds in pairwise(BURST_SECONDS) if np.ptp(sample % longer) >= seconds]
    return np.array([DAY, *finer], np.int64)


def user_contexts(rated: Interactions, bursts: Longs) -> Contexts:
    """A user's ratings are in order of time, so each burst is a run of rows."""
    slots, keys = np.empty((len(bursts), len(rated)), np.int32), []
    for context, seconds in enumerate(bursts.tolist()):
        buckets = rated.times // seconds
        opens = np.ones(len(rated) + 1, bool)
        np.not_equal(buckets[1:], buckets[:-1], out=opens[1:-1])
        opens[rated.start] = True
        np.cumsum(opens[:-1], out=slots[context])
        first_rows = np.flatnonzero(opens[:-1])
        keys.append(_keys(np.searchsorted(rated.start, first_rows, "right") - 1, context, buckets[first_rows]))
    slots -= 1
    return Contexts.of(keys, slots)


@kernel
def _item_buckets(
    first: int, last: int, users: Ints, when: Times, start: Longs, times: Times, span: Longs, extra: int, out: BytesOut
) -> None:
    """`extra` is 1 for queries, which are not among the user's ratings yet."""
    user, day, begin, end, busy = -2, -1, 0, 0, 0
    for n in range(first, last):
        moment = when[n] + 0  # signed from here on
        if users[n] != user or moment // DAY != day:
            user, day = users[n], moment // DAY
            begin, end = (start[user], start[user + 1]) if user >= 0 else (0, 0)
            morning = first_at_or_after(times, begin, end, day * DAY)
            count = first_at_or_after(times, morning, end, (day + 1) * DAY) - morning + extra
            busy = min(int(np.log(count)), _ITEM_BUCKETS - 1)
        earlier = first_at_or_after(times, begin, end, moment) - begin
        out[n] = min(max(moment - span[0], 0) * _ITEM_BUCKETS // (span[1] - span[0] + 1), _ITEM_BUCKETS - 1)
        out[len(users) + n] = busy
        out[2 * len(users) + n] = min(int(np.log(1 + earlier / 4)), _ITEM_BUCKETS - 1)


def item_buckets(pairs: Pairs, rated: Interactions, span: Longs, queries: bool) -> np.ndarray:
    """Context by pair. `span` holds the first and last time in training."""
    buckets = np.empty((ITEM_CONTEXTS, len(pairs)), np.uint8)
    history = (rated.start, rated.times) if rated.dated else (np.zeros_like(rated.start), rated.times)
    for_rows(_item_buckets, len(pairs), pairs.users, pairs.times, *history, span, int(queries), buckets.reshape(-1))
    return buckets


def item_contexts(rated: Interactions, span: Longs, rows_by_item: Ints) -> Contexts:
    slots, keys = np.empty((ITEM_CONTEXTS, len(rated)), np.int32), []
    for context, buckets in enumerate(item_buckets(rated.pairs(), rated, span, queries=False)):
        cells = rated.items * _ITEM_BUCKETS + buckets
        used = np.zeros(rated.n_items * _ITEM_BUCKETS, bool)
        used[cells] = True
        slots[context] = (np.cumsum(used, dtype=np.int32) - 1)[cells[rows_by_item]]
        items, bucket = np.divmod(np.flatnonzero(used), _ITEM_BUCKETS)
        keys.append(_keys(items, context, bucket))
    return Contexts.of(keys, slots)


def look_up(
    keys: Longs, first_effect: Longs, effects: Floats, owners: Ints, buckets: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each context: whether each query's bucket holds a rating, and its effect or 0."""
    for context, ((begin, end), bucket) in enumerate(zip(pairwise(first_effect), buckets, strict=False)):
        if end > begin:
            wanted = _keys(owners, context, bucket)
            at = begin + np.minimum(np.searchsorted(keys[begin:end], wanted), end - begin - 1)
            found = keys[at] == wanted
            yield found, effects[at] * found
