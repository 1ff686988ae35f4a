"""A shortlist is the set of items that are scored for a user. They are held as `Interactions`, a row per user."""

from typing import NamedTuple

import numpy as np

from blend.ranking.metrics import find_pairs
from members.data import NO_TIMES, UNKNOWN, Interactions
from members.kernels.jit import Floats, IntMatrix, IntMatrixOut, Ints, MatrixOut
from members.ranking.popular import Popular
from members.ranking.sparse import EMPTY, Allowed, best_places


class Lists(NamedTuple):
    """A row per user, best first. A place that no item is left for holds the item -1 and the score NaN."""

    items: IntMatrixOut
    scores: MatrixOut


def of_counts(counts: np.ndarray, items: Ints, n_items: int) -> Interactions:
    return Interactions(np.append(0, np.cumsum(counts, dtype=np.int64)), items, NO_TIMES, n_items)


def rows_of(rows: Interactions, users: Ints) -> Interactions:
    """The items of these users, numbered from 0. An UNKNOWN user has none."""
    known = users != UNKNOWN
    own = Interactions(rows.start, rows.items, NO_TIMES, rows.n_items).of_users(users[known])
    counts = np.zeros(len(users), np.int64)
    counts[known] = own.user_counts
    return of_counts(counts, own.items, rows.n_items)


def side_by_side(first: Interactions, second: Interactions) -> Interactions:
    """Each user's items from both, which may overlap."""
    if not len(first) or not len(second):
        return second if len(second) else first
    items = np.empty(len(first) + len(second), np.int32)
    items[np.arange(len(first)) + np.repeat(second.start[:-1], first.user_counts)] = first.items
    items[np.arange(len(second)) + np.repeat(first.start[1:], second.user_counts)] = second.items
    return Interactions(first.start + second.start, items, NO_TIMES, first.n_items)


def stacked(parts: list[Interactions]) -> Interactions:
    """The users of all parts, one part after another."""
    counts = np.concatenate([part.user_counts for part in parts])
    return of_counts(counts, np.concatenate([part.items for part in parts]), parts[0].n_items)


def united(proposals: list[IntMatrix], popular: Popular) -> Interactions:
    """The items that any member proposed, each once. The most popular come first, so that they win ties."""
    n_items = len(popular.order)
    items = np.concatenate(proposals, axis=1)
    places = popular.places.take(items)
    places[items == EMPTY] = n_items
    places.sort(axis=1)
    kept = places < n_items
    kept[:, 1:] &= places[:, 1:] != places[:, :-1]
    return of_counts(kept.sum(axis=1), popular.order.take(places[kept]), n_items)


def everything(allowed: Allowed, popular: Popular) -> Interactions:
    """All that is allowed for each user, the most popular first."""
    order = popular.order[allowed.mask[popular.order] != 0]
    excluded_counts = np.diff(allowed.start)
    is_allowed = np.tile(allowed.mask != 0, (len(excluded_counts), 1))
    is_allowed[np.repeat(np.arange(len(is_allowed)), excluded_counts), allowed.excluded] = False
    is_allowed = is_allowed[:, order]
    return of_counts(is_allowed.sum(axis=1), np.broadcast_to(order, is_allowed.shape)[is_allowed], len(allowed.mask))


def among(candidates: Interactions, allowed: Allowed, popular: Popular) -> Interactions:
    """What is allowed of each user's own candidates, each once and the most popular first."""
    n_items = len(allowed.mask)
    known = candidates.select(candidates.items != UNKNOWN)
    keys = np.unique(known.users().astype(np.int64) * n_items + popular.places[known.items])
    counts = np.bincount(keys // n_items, minlength=known.n_users)
    return _allowed_part(of_counts(counts, popular.order[keys % n_items], n_items), allowed)


def _is_allowed(users: np.ndarray, items: np.ndarray, allowed: Allowed) -> np.ndarray:
    excluded = Interactions(allowed.start, allowed.excluded, NO_TIMES, len(allowed.mask))
    return (allowed.mask[items] != 0) & ~find_pairs(users, items, excluded)


def _allowed_part(shortlists: Interactions, allowed: Allowed) -> Interactions:
    return shortlists.select(_is_allowed(shortlists.users(), shortlists.items, allowed))


def where_allowed(items: IntMatrix, allowed: Allowed) -> IntMatrixOut:
    """A row of items per user, with EMPTY in the place of those that are not allowed."""
    return np.where(_is_allowed(np.arange(len(items))[:, None], items, allowed), items, np.int32(EMPTY))


def best_rows(start: np.ndarray, scores: Floats, n: int) -> np.ndarray:
    """The numbers of each user's `n` rows with the highest scores, best first, and then -1. Ties keep their order."""
    places = best_places(start, scores, n)
    rows = np.where(places == EMPTY, EMPTY, start[:-1, None] + places)
    order = np.argsort(-np.append(scores, -np.inf)[rows], axis=1, kind="stable")
    return np.take_along_axis(rows, order, axis=1)


def ordered(shortlists: Interactions, scores: Floats, n: int) -> Lists:
    """Each user's `n` best items, given a score for each row of the shortlists."""
    rows = best_rows(shortlists.start, scores, n)
    return Lists(np.append(shortlists.items, np.int32(EMPTY))[rows], np.append(scores, np.float32(np.nan))[rows])
