"""New items in users' lists. They get lists of their own, which are then merged with those of the fitted items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blend.ranking.ranker import Items
from blend.ranking.shortlists import Lists
from ensemble.data.vocabulary import Vocabulary
from ensemble.serving.overlay import Group
from ensemble.serving.served import Served
from members.data import UNKNOWN, Pairs
from members.factors import with_rows
from members.kernels.jit import Floats, Matrix
from members.ranking.contract import Contributions

_CANDIDATES_BY_RATING = 200


def merged(first: Lists, second: Lists, n: int) -> Lists:
    """Each user's best `n` of both."""
    items = np.hstack([first.items, second.items])
    scores = np.hstack([first.scores, second.scores])
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]  # an empty place's score is NaN, which goes last
    return Lists(np.take_along_axis(items, order, axis=1), np.take_along_axis(scores, order, axis=1))


@dataclass(frozen=True)
class NewItemLists:
    """For some users. Candidates and exclusions number the new items from 0."""

    served: Served
    users: Vocabulary
    groups: list[Group]

    @cached_property
    def _user_rows(self) -> Matrix:
        return self.served.new_items.pickers(self.users, self.groups).rows

    def likeliest(
        self, n: int, candidates: Items | None, excluded: Items | None, include_seen: bool, exhaustive: bool
    ) -> Lists:
        """With the items' positions in the catalogue, and the chance of a pick as the score."""
        new_items = self.served.new_items
        ranker = new_items.rows.ranker(self._user_rows, *new_items.met_by(self.users))
        everyone = np.arange(len(self.users), dtype=np.int32)
        lists = ranker.top(
            everyone, n, items=candidates, exclude=excluded, include_seen=include_seen, exhaustive=exhaustive
        )
        return Lists(np.where(lists.items == UNKNOWN, lists.items, lists.items + new_items.first), lists.scores)

    def as_scores(self, chances: Matrix, usual: Lists) -> Matrix:
        """On the scale of the users' `usual` lists of fitted items."""
        base = self.served.base
        has_rows = self.served.new_items.pickers(self.users, self.groups).sizes > 0
        are_logits = has_rows & bool(base.ranker.blend.state)
        return base.tastes.as_scores(chances, self._user_rows, usual.scores, are_logits)

    def shortlist_size(self, n: int, exhaustive: bool) -> int:
        """For lists by rating."""
        count = len(self.served.new_items)
        return count if exhaustive else min(count, max(n, _CANDIDATES_BY_RATING))

    def reasons(self, item: int, usual: Lists) -> Contributions:
        """Of the one user: their fitted items behind a new one, each with how much lower its score would be without."""
        [(source, _, positions)] = self.groups
        new_items = self.served.new_items
        row = new_items.rows.item_rows[item - new_items.first]
        if positions[0] == UNKNOWN:
            return Contributions(np.zeros(0, np.int32), np.zeros(0, np.float32))
        member = source.taste_member
        item_rows = with_rows(member.state["item_rows"], np.array([new_items.first], np.int32), row[None])
        knows_it = type(member)(member.settings, member.rated, member.state | {"item_rows": item_rows})
        own = knows_it.contributions(
            source.ratings.of_users(positions), source.events.of_users(positions), new_items.first
        )
        scores = self.as_scores((self._user_rows[0] @ row - np.append(own.amounts, 0))[None], usual)[0]
        order = np.argsort(scores[:-1], kind="stable")
        return Contributions(own.items[order], scores[-1] - scores[order])


def predicted_ratings(served: Served, groups: list[Group], items: np.ndarray) -> Floats:
    """On the working scale, for a row of items per user. It is NaN for an empty place."""
    predictions = np.full(items.shape, np.nan, np.float32)
    for group in groups:
        rows, places = np.nonzero(items[group.entries] != UNKNOWN)
        pairs = Pairs(group.positions[rows], items[group.entries[rows], places])
        predictions[group.entries[rows], places] = served.new_items.stack_for(group, pairs.items).predict(pairs)
    return predictions
