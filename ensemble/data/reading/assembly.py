"""Columns of positions and values become `Ratings`: repeats are resolved, and unrated pairs are set apart."""

from collections.abc import Sequence

import numpy as np

from ensemble.data.ratings import Ratings, Source
from ensemble.data.reading.table import counted
from members.data import NO_TIMES, Pairs, group_rows
from members.kernels.jit import Bytes, BytesOut, Ints, IntsOut, Longs, Times, lean_kernel


@lean_kernel
def _strike_repeats(
    start: Longs, order: Ints, items: Ints, times: Times, weak: Bytes, holder: IntsOut, keep: BytesOut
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
                if len(weak) and weak[row] != weak[rival]:
                    loses = weak[row] != 0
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
    start, order = group_rows(pairs.users, n_users)
    weak = np.zeros(0, np.uint8) if unrated is None else unrated.view(np.uint8)
    holder, keep = np.full(n_items, -1, np.int32), np.ones(len(pairs), np.uint8)
    return keep.view(bool) if _strike_repeats(start, order, pairs.items, pairs.times, weak, holder, keep) else None


def kept_rows(ratings: Ratings, keep: np.ndarray) -> Ratings:
    """Some rows, with their ids numbered as if the others had never been there."""
    user_ids, users = ratings.user_ids.renumbered(ratings.pairs.users[keep])
    item_ids, items = ratings.item_ids.renumbered(ratings.pairs.items[keep])
    times = ratings.pairs.times[keep] if ratings.pairs.dated else NO_TIMES
    return Ratings(user_ids, item_ids, Pairs(users, items, times if times.any() else NO_TIMES), ratings.values[keep])


def resolved(rows: Ratings, unrated: float | None, source: Source, notes: Sequence[str]) -> Ratings:
    """Finish `rows`, in which pairs may still be repeated and the value `unrated` still stands among the ratings."""
    notes = list(notes)
    is_unrated = None if unrated is None else rows.values == np.float32(unrated)
    keep = latest_rows(rows.pairs, len(rows.user_ids), len(rows.item_ids), is_unrated)
    if keep is not None:
        repeats = counted(len(keep) - int(np.count_nonzero(keep)), "row")
        notes.append(f"Dropped {repeats} whose user and item come again; the latest rating of each pair is kept")
        rows = kept_rows(rows, keep)
    if is_unrated is None:
        return Ratings(rows.user_ids, rows.item_ids, rows.pairs, rows.values, source=source, notes=tuple(notes))
    is_unrated = is_unrated if keep is None else is_unrated[keep]
    rated, others = rows.take(~is_unrated), rows.pairs.take(is_unrated)
    notes.append(f"Took {counted(len(others), 'row')} with the value {unrated:g} as met but not rated")
    return Ratings(rows.user_ids, rows.item_ids, rated.pairs, rated.values, others, source, tuple(notes))
