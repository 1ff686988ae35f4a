"""The queries that a probe stage answers: its held-out rows, and copies of some that imitate new users and items."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from blend.questions import Question
from ensemble.data.ratings import Ratings
from ensemble.data.splits import Kind, Role
from members.data import Pairs, Side, hidden
from members.kernels.jit import Floats

QUESTION_OF_SPLIT: dict[Kind | None, Question] = {
    "random": Question.GAP,
    "latest": Question.NEXT,
    "time": Question.FUTURE,
    "new-users": Question.NEW_USER,
    "new-items": Question.NEW_ITEM,
}
QUESTION_OF_SIDE: dict[Side, Question] = {"user": Question.NEW_USER, "item": Question.NEW_ITEM}
_QUESTION_OF_SIDE_PROBE = {Role.SIDE_GAP: Question.GAP, Role.SIDE_FUTURE: Question.FUTURE}
_MOST_COPIES = {Question.NEW_USER: 20_000, Question.NEW_ITEM: 20_000, Question.NEW_PAIR: 4000}


@dataclass(frozen=True)
class ProbeQueries:
    rows: np.ndarray  # of the ratings; the main probe's come first
    pairs: Pairs
    values: Floats  # on the user's scale
    imitates: np.ndarray  # the Question that each was chosen to stand for
    is_main: np.ndarray
    is_copy: np.ndarray

    @staticmethod
    def of(ratings: Ratings, roles: np.ndarray, tuned_for: Question, share: float, seed: int) -> "ProbeQueries":
        """A held-out row is asked again with its user hidden, and again with its item hidden.

        Nothing of a hidden user's ratings reaches the prediction, just as if all their rows had been held out. So
        these questions cost no training rows, and they are about thousands of users rather than a few. `share`
        multiplies the most copies of each kind.
        """
        parts = [(np.flatnonzero(roles == Role.PROBE), tuned_for)]
        parts += [(np.flatnonzero(roles == role), question) for role, question in _QUESTION_OF_SIDE_PROBE.items()]
        n_main = len(parts[0][0])
        n_held = sum(len(rows) for rows, _ in parts)

        # Random rows are a fair sample of users and items. The newest rows come from the few who were active then.
        gaps = np.flatnonzero(roles == (Role.PROBE if tuned_for == Question.GAP else Role.SIDE_GAP))
        originals = gaps if len(gaps) else parts[0][0]
        rng = np.random.default_rng([seed, 4])
        for question, most in _MOST_COPIES.items():
            if question != tuned_for:
                copied = rng.choice(originals, min(len(originals), int(most * share)), replace=False)
                parts.append((np.sort(copied), question))

        rows = np.concatenate([rows for rows, _ in parts])
        imitates = np.concatenate([np.full(len(rows), question, np.uint8) for rows, question in parts])
        places = np.arange(len(rows))
        pairs = ratings.pairs.take(rows)
        return ProbeQueries(rows, pairs, ratings.values[rows], imitates, places < n_main, places >= n_held)

    @staticmethod
    def joined(parts: Sequence["ProbeQueries"]) -> "ProbeQueries":
        return ProbeQueries(
            rows=np.concatenate([part.rows for part in parts]),
            pairs=reduce(Pairs.followed_by, [part.pairs for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            imitates=np.concatenate([part.imitates for part in parts]),
            is_main=np.concatenate([part.is_main for part in parts]),
            is_copy=np.concatenate([part.is_copy for part in parts]),
        )

    def as_asked(self) -> Pairs:
        """The pairs as members get them. A copy has its user, its item or both `hidden`, and no time."""
        hides_user = self.is_copy & (self.imitates != Question.NEW_ITEM)
        hides_item = self.is_copy & (self.imitates != Question.NEW_USER)
        users = np.where(hides_user, hidden(self.pairs.users), self.pairs.users)
        items = np.where(hides_item, hidden(self.pairs.items), self.pairs.items)
        return Pairs(users, items, self.pairs.times * ~self.is_copy) if self.pairs.dated else Pairs(users, items)

    def is_usual(self, tuned_for: Question) -> np.ndarray:
        """A mask of the rows that stand for an ordinary query, of a known user and item."""
        return self.imitates == (Question.GAP if tuned_for >= Question.NEW_USER else tuned_for)
