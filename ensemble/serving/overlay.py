"""The rows that came after training, and the users whom they make different from those of the base.

Only the rows are kept. Their users are folded in when they are asked about, which gives the same result whoever else is
folded in with them. So adding a row costs little, however many came before it.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blend.ranking.ranker import Ranker
from blend.stack import Stack
from ensemble.data.reading import latest_rows
from ensemble.data.vocabulary import Vocabulary
from ensemble.serving.base import Base
from ensemble.storage.model_format import Arrivals, Rows
from members.data import NO_TIME, UNKNOWN, Pairs, RatingMatrix
from members.kernels.jit import Ints
from members.kernels.threads import using_threads
from members.ranking.low_rank import LowRankMember

_USERS_PER_FOLD_IN = 30  # setting a fold-in up costs about as much as folding in so many users


def rows_of_users(history: RatingMatrix, users: Ints) -> Rows:
    """Those of these users, whom the history need not know, numbered from 0."""
    known = np.flatnonzero((users != UNKNOWN) & (users < history.n_users)).astype(np.int32)
    own = history.of_users(users[known])
    return Rows(Pairs(known[own.users()], own.items, own.times), own.values)


def _rows_of(rows: Rows, numbers: Ints) -> Rows:
    """Those of the users who have one of `numbers`, under that number."""
    theirs = rows.take(numbers[rows.pairs.users] != UNKNOWN)
    return Rows(replace(theirs.pairs, users=numbers[theirs.pairs.users]), theirs.values)


def _with_times(rows: Rows, missing: int | None) -> Rows:
    """With the time `missing` wherever they have none; or without times, if that is None."""
    pairs = rows.pairs.undated()
    if missing is not None:
        times = rows.pairs.times if rows.pairs.dated else np.full(len(pairs), NO_TIME, np.uint32)
        pairs = replace(pairs, times=np.where(times == NO_TIME, np.uint32(missing), times))
    return Rows(pairs, rows.values)


def histories_of(ratings: Rows, events: Rows, n_users: int, n_items: int) -> tuple[RatingMatrix, RatingMatrix]:
    """Each pair once. Its last rating counts; without one, its events' weights add up."""
    both = ratings.followed_by(events)
    is_event = np.arange(len(both.values)) >= len(ratings.values)
    is_kept = latest_rows(both.pairs.undated(), n_users, n_items, is_event)
    if is_kept is not None:
        same_pair = np.unique(events.pairs.keys(), return_inverse=True)[1]
        summed = np.bincount(same_pair, events.values)[same_pair].astype(np.float32)
        ratings = ratings.take(is_kept[~is_event])
        events = Rows(events.pairs, summed).take(is_kept[is_event])
    return RatingMatrix.of(*ratings, n_users, n_items), RatingMatrix.of(*events, n_users, n_items)


@dataclass(frozen=True, eq=False)
class FoldedIn:
    """Some users, numbered from 0. Like the base, it has a stack and a ranker; each is made when first needed."""

    base: Base
    in_base: Ints  # their positions in its catalogue, or UNKNOWN
    later_ratings: Rows
    later_events: Rows

    def _history(self, dated: bool, missing_time: int) -> tuple[RatingMatrix, RatingMatrix]:
        def joined(history: RatingMatrix, later: Rows) -> Rows:
            earlier = _with_times(rows_of_users(history, self.in_base), NO_TIME if dated else None)
            later = later.take(later.pairs.items < history.n_items)
            return earlier.followed_by(_with_times(later, missing_time if dated else None))

        ratings = joined(self.base.ratings, self.later_ratings)
        events = joined(self.base.events, self.later_events)
        return histories_of(ratings, events, len(self.in_base), self.base.ratings.n_items)

    @cached_property
    def stack(self) -> Stack | None:
        if self.base.stack is None:
            return None
        dated = self.base.ratings.dated
        with using_threads():
            stack = self.base.stack.fold_in(*self._history(dated, NO_TIME))
        attributes = self.base.users.attributes
        unrated_users = np.flatnonzero(stack.ratings.user_counts == 0).astype(np.int32)
        if attributes and len(unrated_users):
            return stack.with_attributes("user", unrated_users, attributes.take(self.in_base[unrated_users]))
        return stack

    @cached_property
    def _history_for_lists(self) -> tuple[RatingMatrix, RatingMatrix]:
        """A row that came later and has no time is the user's most recent."""
        dated = self.base.ratings.dated or self.base.events.dated
        return self._history(dated, self.base.last_time)

    @property
    def ratings(self) -> RatingMatrix:
        return self._history_for_lists[0]

    @property
    def events(self) -> RatingMatrix:
        return self._history_for_lists[1]

    @cached_property
    def ranker(self) -> Ranker:
        with using_threads():
            return self.base.ranker.fold_in(self.ratings, self.events)

    @cached_property
    def taste_member(self) -> LowRankMember:
        with using_threads():
            return self.base.taste_member.fold_in(self.ratings, self.events)


class Group(NamedTuple):
    """Some of the users of a request, with what knows them."""

    source: Base | FoldedIn
    entries: np.ndarray  # their numbers in the request
    positions: Ints  # and in the source, where they may be UNKNOWN


@dataclass
class _Cache:
    """Threads that race for it only repeat some work."""

    everyone: FoldedIn | None = None
    has_met_fitted_items: np.ndarray | None = None
    users_so_far: int = 0  # the cost of the fold-ins of just a few


@dataclass(frozen=True, eq=False)
class Overlay:
    user_ids: Vocabulary
    ratings: Rows  # oldest first, with the users' positions in `user_ids` and the items' in the base
    events: Rows
    _cache: _Cache = field(default_factory=_Cache)

    @staticmethod
    def of(arrivals: Arrivals) -> "Overlay":
        return Overlay(Vocabulary(arrivals.user_ids), arrivals.ratings, arrivals.events)

    def arrivals(self) -> Arrivals:
        return Arrivals(list(self.user_ids.ids), self.ratings, self.events)

    def with_rows(self, user_ids: Vocabulary, ratings: Rows, events: Rows) -> "Overlay":
        """The rows' users are positions in `user_ids`."""
        everyone = self.user_ids.extended(user_ids)
        numbers = everyone.positions(user_ids)
        return Overlay(
            user_ids=everyone,
            ratings=self.ratings.followed_by(_rows_of(ratings, numbers)),
            events=self.events.followed_by(_rows_of(events, numbers)),
        )

    def afresh(self) -> "Overlay":
        """For another base."""
        return replace(self, _cache=_Cache())

    def without_users(self, ids: Vocabulary) -> "Overlay":
        kept = np.setdiff1d(np.arange(len(self.user_ids), dtype=np.int32), self.user_ids.positions(ids))
        numbers = np.full(len(self.user_ids), UNKNOWN, np.int32)
        numbers[kept] = np.arange(len(kept))
        user_ids = Vocabulary(self.user_ids.texts(kept).tolist())
        return Overlay(user_ids, _rows_of(self.ratings, numbers), _rows_of(self.events, numbers))

    def _has_met_fitted_items(self, base: Base) -> np.ndarray:
        """A mask of its users, with a last entry for anyone else. Only such rows change what is known of a user."""
        if self._cache.has_met_fitted_items is None:
            has_met = np.zeros(len(self.user_ids) + 1, bool)
            for pairs, _ in (self.ratings, self.events):
                has_met[pairs.users[pairs.items < base.ratings.n_items]] = True
            self._cache.has_met_fitted_items = has_met
        return self._cache.has_met_fitted_items

    def _folded_in(self, base: Base, users: Ints) -> FoldedIn:
        ids = Vocabulary([self.user_ids.ids[user] for user in users.tolist()])
        numbers = np.full(len(self.user_ids), UNKNOWN, np.int32)
        numbers[users] = np.arange(len(users))
        in_base = base.users.ids.positions(ids)
        return FoldedIn(base, in_base, _rows_of(self.ratings, numbers), _rows_of(self.events, numbers))

    def everyone(self, base: Base) -> FoldedIn:
        """All its users, who are then kept."""
        if self._cache.everyone is None:
            self._cache.everyone = self._folded_in(base, np.arange(len(self.user_ids), dtype=np.int32))
        return self._cache.everyone

    def _group(self, base: Base, entries: np.ndarray, users: Ints) -> Group:
        """Folds in just these users, until that has cost as much as folding in everyone once and keeping them."""
        cache = self._cache
        cache.users_so_far += len(users) + _USERS_PER_FOLD_IN
        if cache.everyone is not None or cache.users_so_far >= len(self.user_ids):
            return Group(self.everyone(base), entries, users)
        return Group(self._folded_in(base, users), entries, np.arange(len(users), dtype=np.int32))

    def groups(self, base: Base, ids: Vocabulary) -> list[Group]:
        """Who answers for each of these users. Those whom nobody knows go to the base."""
        in_overlay = self.user_ids.positions(ids) if len(self.user_ids) else np.full(len(ids), UNKNOWN, np.int32)
        in_base = base.users.ids.positions(ids)
        is_fitted = (in_base != UNKNOWN) & (in_base < base.ratings.n_users)
        is_folded = self._has_met_fitted_items(base)[in_overlay] | ((in_overlay != UNKNOWN) & ~is_fitted)
        has_attributes_alone = ~is_folded & (in_base >= base.ratings.n_users)
        groups = []
        if len(entries := np.flatnonzero(~is_folded & ~has_attributes_alone)):
            groups.append(Group(base, entries, in_base[entries]))
        if len(entries := np.flatnonzero(is_folded)):
            groups.append(self._group(base, entries, in_overlay[entries]))
        if len(entries := np.flatnonzero(has_attributes_alone)):
            source = FoldedIn(base, in_base[entries], Arrivals.none().ratings, Arrivals.none().events)
            groups.append(Group(source, entries, np.arange(len(entries), dtype=np.int32)))
        return groups
