"""A group of users with the stack that knows them: those from training, or those folded in together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from blend.stack import Stack
from ensemble.data.ratings import no_pairs
from ensemble.data.reading.assembly import latest_rows
from ensemble.data.vocabulary import Vocabulary
from members.data import NO_TIME, UNKNOWN, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints


@dataclass(frozen=True)
class Cohort:
    user_ids: Vocabulary
    stack: Stack


def locate(cohorts: Sequence[Cohort], ids: Vocabulary) -> Iterator[tuple[Cohort, np.ndarray, Ints]]:
    """Each cohort with the entries of `ids` that it answers for, and their positions in it.

    The latest cohort that knows a user has all their ratings. Strangers go to the first, as UNKNOWN.
    """
    left = np.arange(len(ids))
    for cohort in reversed(cohorts):
        positions = cohort.user_ids.positions(ids)[left]
        here = (positions != UNKNOWN) | (cohort is cohorts[0])
        if here.any():
            yield cohort, left[here], positions[here]
        left = left[~here]


@dataclass(frozen=True)
class History:
    """Some users' rated and unrated pairs, in one list. A value is NaN where there is no rating."""

    pairs: Pairs
    values: Floats

    @staticmethod
    def of(cohorts: Sequence[Cohort], ids: Vocabulary) -> "History":
        """With users numbered as in `ids`."""
        history = History(no_pairs(), np.zeros(0, np.float32))
        for cohort, entries, positions in locate(cohorts, ids):
            known = positions != UNKNOWN
            for met in (cohort.stack.unrated, cohort.stack.ratings):
                own = met.of_users(positions[known])
                pairs = Pairs(entries[known].astype(np.int32)[own.users()], own.items, own.times)
                history = history.followed_by(pairs, own.values if isinstance(own, RatingMatrix) else None)
        return history

    def followed_by(self, pairs: Pairs, values: Floats | None) -> "History":
        values = np.full(len(pairs), np.nan, np.float32) if values is None else values
        return History(self.pairs.followed_by(pairs), np.concatenate([self.values, values]))

    def folded_into(self, stack: Stack, user_ids: Vocabulary) -> Cohort:
        """Of a repeated pair, the last rating counts."""
        sizes, rated = (len(user_ids), stack.ratings.n_items), ~np.isnan(self.values)
        keep = latest_rows(self.pairs.undated(), *sizes, ~rated)
        keep = np.ones(len(rated), bool) if keep is None else keep
        times = self.pairs.times if self.pairs.dated else np.full(len(rated), NO_TIME, np.uint32)
        pairs = Pairs(self.pairs.users, self.pairs.items, times) if stack.ratings.dated else self.pairs.undated()
        ratings = RatingMatrix.of(pairs.take(keep & rated), self.values[keep & rated], *sizes)
        return Cohort(user_ids, stack.fold_in(ratings, Interactions.group(pairs.take(keep & ~rated), *sizes)[0]))
