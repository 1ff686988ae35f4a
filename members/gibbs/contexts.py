"""Time effects. A *context* puts each rating in a *bucket*, and every row's bucket has an *effect* of its own.

A user's contexts are bursts of rating: the same day, ten minutes, minute and second. An item's are the period, how
busy the user was that day, and how far into their history they were.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from members.data import DAY, NO_TIME, Interactions, Pairs, key_counts
from members.kernels.jit import BytesOut, Floats, FloatsOut, IntMatrix, IntMatrixOut, Ints, Longs, Times, lean_kernel
from members.kernels.scalars import first_at_or_after
from members.kernels.threads import for_rows

BURST_SECONDS = (DAY, 600, 60, 1)
ITEM_CONTEXTS = 3
_ITEM_BUCKETS = 16
_NOBODY = -2  # neither a position nor UNKNOWN


class _Context(NamedTuple):
    """The buckets that hold a rating, row by row: row r's are `buckets[start[r] : start[r + 1]]`, rising."""

    buckets: np.ndarray
    start: np.ndarray


@dataclass(frozen=True)
class Contexts:
    """One side's buckets that hold a rating. Their effects are numbered by context, then row, then bucket."""

    buckets: Times  # by effect
    effect_start: IntMatrix  # by context and row, with a last row for the unknown id: where its effects begin
    slots: IntMatrix  # by context and rating, in the side's order: the number of its effect

    @staticmethod
    def of(n_rows: int, contexts: list[_Context], slots: IntMatrixOut) -> "Contexts":
        """Number the effects of all the contexts in one series. In `slots`, each context still counts from 0."""
        effect_start = np.empty((len(contexts), n_rows + 2), np.int32)
        buckets = [np.zeros(0, np.uint32)]
        first = 0
        for number, context in enumerate(contexts):
            effect_start[number] = first + np.append(context.start, context.start[-1])
            slots[number] += first
            buckets.append(context.buckets.astype(np.uint32))
            first += len(context.buckets)
        return Contexts(np.concatenate(buckets), effect_start, slots)

    @staticmethod
    def none(n_rows: int) -> "Contexts":
        return Contexts.of(n_rows, [], np.zeros((0, 0), np.int32))

    @cached_property
    def _sizes(self) -> np.ndarray:
        """How many ratings each effect has."""
        return key_counts(self.slots.reshape(-1), len(self.buckets)).astype(np.float32)

    def usual_effects(self, effects: Floats, counts: Longs) -> Floats:
        """Each row's mean time effect over its `counts` ratings: what a query without a time can expect."""
        sums = np.zeros(len(counts))
        weighted = self._sizes * effects
        for start in self.effect_start:
            rows = np.flatnonzero(np.diff(start))
            if len(rows):
                sums[rows] += np.add.reduceat(weighted[: start[-1]], start[rows])
        return (sums / np.maximum(counts, 1)).astype(np.float32)


def useful_bursts(rated: Interactions) -> Longs:
    """The burst lengths that the times can tell apart. Dates without a time of day have only the first."""
    sample = rated.times[:: max(1, len(rated) // 100_000)]
    finer = [seconds for longer, seconds in pairwise(BURST_SECONDS) if np.ptp(sample % longer) >= seconds]
    return np.array([DAY, *finer], np.int64)


def time_span(rated: Interactions) -> Longs:
    """The first and the last time."""
    first = rated.times.min(where=rated.times > NO_TIME, initial=2**32 - 1)
    return np.array([first, rated.times.max()], np.int64)


def user_contexts(rated: Interactions, bursts: Longs) -> Contexts:
    """A user's ratings are in order of time, so each burst is a run of them."""
    slots = np.empty((len(bursts), len(rated)), np.int32)
    contexts = []
    for number, seconds in enumerate(bursts.tolist()):
        buckets = rated.times // seconds
        opens_burst = np.ones(len(rated) + 1, bool)
        np.not_equal(buckets[1:], buckets[:-1], out=opens_burst[1:-1])
        opens_burst[rated.start] = True
        np.cumsum(opens_burst[:-1], dtype=np.int32, out=slots[number])
        openings = np.flatnonzero(opens_burst[:-1])
        contexts.append(_Context(buckets[openings], np.searchsorted(openings, rated.start)))
    slots -= 1
    return Contexts.of(rated.n_users, contexts, slots)


class _Histories(NamedTuple):
    """When each user rated, and the first and last time in training."""

    start: Longs
    times: Times
    earliest: int
    latest: int


class _ItemBuckets(NamedTuple):
    """Each pair's bucket in each of an item's contexts."""

    period: BytesOut
    busy: BytesOut  # by the logarithm of how many ratings the user gave that day
    depth: BytesOut  # by the logarithm of how many they had given before


@lean_kernel
def _find_item_buckets(
    first: int, last: int, users: Ints, when: Times, histories: _Histories, extra: int, out: _ItemBuckets
) -> None:
    """`extra` is 1 for queries, which are not among the user's ratings yet. Work is kept from one pair to the next."""
    times = histories.times
    span = histories.latest - histories.earliest + 1
    user = _NOBODY
    day = moment = -1
    begin = end = 0
    period = busy = depth = 0
    for n in range(first, last):
        if users[n] != user or when[n] != moment:
            moment = when[n]
            if users[n] != user or moment // DAY != day:
                user = users[n]
                day = moment // DAY
                begin, end = (histories.start[user], histories.start[user + 1]) if user >= 0 else (0, 0)
                morning = first_at_or_after(times, begin, end, day * DAY)
                night = first_at_or_after(times, morning, end, (day + 1) * DAY)
                busy = int(np.log(night - morning + extra))
            period = max(moment - histories.earliest, 0) * _ITEM_BUCKETS // span
            earlier = first_at_or_after(times, begin, end, moment) - begin
            depth = int(np.log(1 + earlier / 4))
        out.period[n] = min(period, _ITEM_BUCKETS - 1)
        out.busy[n] = min(busy, _ITEM_BUCKETS - 1)
        out.depth[n] = min(depth, _ITEM_BUCKETS - 1)


def item_buckets(pairs: Pairs, rated: Interactions, span: Longs, queries: bool) -> np.ndarray:
    """Each pair's bucket, by context and pair. `queries` says that the pairs are not among `rated`."""
    buckets = np.empty((ITEM_CONTEXTS, len(pairs)), np.uint8)
    start = rated.start if rated.dated else np.zeros_like(rated.start)
    histories = _Histories(start, rated.times, *span.tolist())
    for_rows(_find_item_buckets, len(pairs), pairs.users, pairs.times, histories, int(queries), _ItemBuckets(*buckets))
    return buckets


def item_contexts(rated: Interactions, span: Longs, rows_by_item: Ints) -> Contexts:
    """`rows_by_item` puts the ratings in the items' order."""
    slots = np.empty((ITEM_CONTEXTS, len(rated)), np.int32)
    contexts = []
    for number, buckets in enumerate(item_buckets(rated.pairs(), rated, span, queries=False)):
        cells = rated.items * _ITEM_BUCKETS + buckets  # a cell is one bucket of one item
        used = np.zeros(rated.n_items * _ITEM_BUCKETS, bool)
        used[cells] = True
        used_before = np.concatenate([[0], np.cumsum(used)]).astype(np.int32)
        slots[number] = used_before[cells[rows_by_item]]
        contexts.append(_Context(np.flatnonzero(used) % _ITEM_BUCKETS, used_before[::_ITEM_BUCKETS]))
    return Contexts.of(rated.n_items, contexts, slots)


class FittedContext(NamedTuple):
    """One context of a fitted side."""

    effect_start: Ints  # by row
    buckets: Times  # by effect, as in `Contexts`
    effects: Floats
    explained: np.float32  # the variance that knowing an effect takes off a score


class TimeEffects(NamedTuple):
    """By query."""

    sums: FloatsOut
    variances: FloatsOut  # of what is not known about them


@lean_kernel
def add_effects(first: int, last: int, rows: Ints, buckets: Times, context: FittedContext, out: TimeEffects) -> None:
    """Add the effect of each query's row and bucket, where it has one."""
    row = _NOBODY
    bucket = at = 0
    found = False
    for n in range(first, last):
        if rows[n] != row or buckets[n] != bucket:
            row = rows[n]
            bucket = buckets[n]
            low, high = (context.effect_start[row], context.effect_start[row + 1]) if row >= 0 else (0, 0)
            at = first_at_or_after(context.buckets, low, high, bucket)
            found = at < high and context.buckets[at] == bucket
        if found:
            out.sums[n] += context.effects[at]
            out.variances[n] -= context.explained
