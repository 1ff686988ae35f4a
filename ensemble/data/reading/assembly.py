"""Rows become `Ratings`: repeated pairs are resolved, and events are set apart from ratings."""

from dataclasses import replace

import numpy as np

from ensemble.data.numbering import distinct_integers
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.reading.table import counted
from members.data import Pairs, group_rows
from members.kernels.jit import Bytes, BytesOut, Floats, Ints, IntsOut, Longs, Times, lean_kernel


@lean_kernel
def _strike_repeats(
    start: Longs, order: Ints, items: Ints, times: Times, is_event: Bytes, holder: IntsOut, keep: BytesOut
) -> int:
    """`holder[item]` is the place in `order` of the best row so far, which is this user's if it is past their start."""
    struck = 0
    for user in range(len(start) - 1):
        for place in range(start[user], start[user + 1]):
            row = order[place]
            held = holder[items[row]]
            if held >= start[user]:
                struck += 1
                rival = order[held]
                if len(is_event) and is_event[row] != is_event[rival]:
                    loses = is_event[row] != 0
                else:
                    loses = len(times) > 0 and times[row] < times[rival]
                keep[row if loses else rival] = 0
                if loses:
                    continue
            holder[items[row]] = place
    return struck


def latest_rows(pairs: Pairs, n_users: int, n_items: int, unrated: np.ndarray | None = None) -> np.ndarray | None:
    """A mask of each pair's latest row, by time and then by order, or None if no pair is repeated.

    Rows under the mask `unrated` give way to any rating of the same pair.
    """
    if (pairs.users[1:] >= pairs.users[:-1]).all():  # most files come user by user, and need no sorting
        start = np.searchsorted(pairs.users, np.arange(n_users + 1, dtype=np.int32))
        order = np.arange(len(pairs), dtype=np.int32)
    else:
        start, order = group_rows(pairs.users, n_users)
    is_event = np.zeros(0, np.uint8) if unrated is None else unrated.view(np.uint8)
    holder = np.full(n_items, -1, np.int32)
    keep = np.ones(len(pairs), np.uint8)
    struck = _strike_repeats(start, order, pairs.items, pairs.times, is_event, holder, keep)
    return keep.view(bool) if struck else None


def kept_rows(rows: Queries, keep: np.ndarray) -> Queries:
    """Some rows, with their ids numbered as if the others had never been there."""
    pairs = rows.pairs.take(keep)
    user_ids, users = rows.user_ids.renumbered(pairs.users)
    item_ids, items = rows.item_ids.renumbered(pairs.items)
    return Queries(user_ids, item_ids, _dated_if_any(Pairs(users, items, pairs.times)))


def _dated_if_any(pairs: Pairs) -> Pairs:
    return pairs if pairs.times.any() else pairs.undated()


def _summed_by_pair(pairs: Pairs, weights: Floats) -> Floats:
    _, pair_numbers = distinct_integers((pairs.users.astype(np.int64) << 32) | pairs.items)
    return np.bincount(pair_numbers, weights)[pair_numbers].astype(np.float32)


def assembled(rows: Queries, values: Floats, weights: Floats | None) -> Ratings:
    """Ratings and events from rows in which pairs may be repeated.

    Args:
        rows: The pairs.
        values: Each row's rating, or NaN for an event.
        weights: Each row's weight, which counts only for events. None if there are no events.
    """
    is_event = None if weights is None else np.isnan(values)
    keep = latest_rows(rows.pairs, len(rows.user_ids), len(rows.item_ids), is_event)
    notes = []
    if keep is not None:
        repeated_ratings = int(np.count_nonzero(~np.isnan(values[~keep])))
        repeated_events = int(np.count_nonzero(~keep)) - repeated_ratings
        if repeated_ratings:
            dropped = counted(repeated_ratings, "row")
            notes.append(f"Dropped {dropped} whose user and item come again; the latest rating of each pair is kept")
        if repeated_events:
            merged = counted(repeated_events, "event")
            notes.append(f"Merged {merged} into another row of the same user and item; the weights of events add up")
        if weights is not None:
            weights = _summed_by_pair(rows.pairs, weights)[keep]
        rows = kept_rows(rows, keep)
        values = values[keep]
    ratings = Ratings(rows.user_ids, rows.item_ids, rows.pairs, values, notes=tuple(notes))
    if weights is None:
        return ratings
    is_event = np.isnan(values)
    return replace(
        ratings,
        pairs=_dated_if_any(rows.pairs.take(~is_event)),
        values=values[~is_event],
        unrated=_dated_if_any(rows.pairs.take(is_event)),
        unrated_weights=weights[is_event],
    )


def with_events(ratings: Ratings, events: Ratings) -> Ratings:
    """`ratings` with the other's events added. The ratings keep their rows, and their ids keep their positions.

    An event of a pair that is rated is left out. The weights of a pair's events add up.
    """
    user_ids = ratings.user_ids.extended(events.user_ids)
    item_ids = ratings.item_ids.extended(events.item_ids)
    unrated = ratings.unrated.followed_by(events.pairs_in(user_ids, item_ids, events.unrated))
    weights = np.concatenate([ratings.unrated_weights, events.unrated_weights])
    rows = ratings.pairs.followed_by(unrated)
    keep = latest_rows(rows, len(user_ids), len(item_ids), np.arange(len(rows)) >= len(ratings))
    if keep is not None:
        weights = _summed_by_pair(unrated, weights)[keep[len(ratings) :]]
        unrated = unrated.take(keep[len(ratings) :])
    notes = (*ratings.notes, *events.notes)
    return replace(ratings, user_ids=user_ids, item_ids=item_ids, unrated=unrated, unrated_weights=weights, notes=notes)
