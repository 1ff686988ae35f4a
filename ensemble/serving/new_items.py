"""Items that no member was fitted on: what their attributes and their later rows say of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from blend.new_items import FoldedItems
from blend.stack import Stack
from ensemble.data.vocabulary import Vocabulary
from ensemble.serving.base import Base
from ensemble.serving.overlay import Group, Overlay, histories_of, rows_of_users
from members.data import UNKNOWN, Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix

if TYPE_CHECKING:
    from blend.ranking.newcomers import ItemRows, Pickers


def _described_rows(base: Base, ids: Vocabulary, average: Floats) -> Matrix:
    """For users without rows: what their attributes say, or else the average user's."""
    from members.content.picks import ContentPicks

    member = base.taste_member
    if isinstance(member, ContentPicks) and base.users.attributes and member.describes("user"):
        return member.expected_of_users(base.users.attributes.take(base.users.ids.positions(ids)))
    return np.tile(average, (len(ids), 1))


@dataclass(frozen=True, eq=False)
class NewItems:
    """All of it is worked out when first needed. Threads that race for something only repeat the work."""

    base: Base
    overlay: Overlay
    _weights: dict[int, Floats] = field(default_factory=dict)  # by item

    @property
    def first(self) -> int:
        """The position of the first of them."""
        return self.base.ratings.n_items

    def __len__(self) -> int:
        return len(self.base.items) - self.first

    def _ids_of(self, users: np.ndarray) -> Vocabulary:
        return Vocabulary(self.overlay.user_ids.texts(users).tolist())

    # Ratings

    @cached_property
    def _later_ratings(self) -> RatingMatrix:
        """Of items without a rating in training, with a row for each item and the overlay's users as its columns."""
        rows = self.overlay.ratings
        had_ratings = np.pad(self.base.has_ratings, (0, len(self)))
        rows = rows.take(~had_ratings[rows.pairs.items])
        mirrored = rows._replace(pairs=Pairs(rows.pairs.items, rows.pairs.users, rows.pairs.times))
        return histories_of(mirrored, rows.take(np.zeros(0, int)), len(self.base.items), len(self.overlay.user_ids))[0]

    def _fold_in(self, items: Ints, is_described: bool) -> None:
        anchors = self.base.anchors
        ratings = self._later_ratings.of_users(items)
        rated_items = items[ratings.users()]
        raters, numbers = np.unique(ratings.items, return_inverse=True)
        errors = ratings.values.copy()
        leanings = np.empty((len(raters), len(anchors.items) + 1), np.float32)
        for source, entries, positions in self.overlay.groups(self.base, self._ids_of(raters)):
            assert source.stack
            rows = np.flatnonzero(np.isin(numbers, entries))
            users = positions[np.searchsorted(entries, numbers[rows])]
            pairs = replace(ratings.pairs().take(rows), users=users, items=rated_items[rows])
            errors[rows] -= source.stack.predict(pairs.undated()) + source.stack.moods(pairs)
            leanings[entries] = anchors.leanings(positions, source.stack.left_to_learn(is_described))
        for item, first, last in zip(items.tolist(), ratings.start[:-1], ratings.start[1:], strict=True):
            self._weights[item] = anchors.weights(leanings[numbers[first:last]], errors[first:last])

    def _folded(self, items: Ints, is_described: bool) -> FoldedItems:
        if unfolded := [item for item in items.tolist() if item not in self._weights]:
            self._fold_in(np.array(unfolded, np.int32), is_described)
        weights = np.array([self._weights[item] for item in items.tolist()])
        return FoldedItems(self.base.anchors, items, weights, is_described)

    def stack_for(self, group: Group, items: Ints) -> Stack:
        """The group's stack, with those of these items folded in whose ratings all came later."""
        stack = group.source.stack
        assert stack
        if not len(self.overlay.ratings.values) or not len(self._later_ratings):
            return stack
        items = np.unique(items[(items != UNKNOWN) & (self._later_ratings.user_counts[items] > 0)])
        attributes = self.base.items.attributes
        is_described = attributes.take(items).is_described if attributes else np.zeros(len(items), bool)
        kinds = np.unique(is_described).tolist()
        return replace(stack, folded_items=[self._folded(items[is_described == kind], kind) for kind in kinds])

    # Lists

    @cached_property
    def _later_rows(self) -> tuple[RatingMatrix, RatingMatrix]:
        """The overlay's ratings and events of the new items, which are numbered from 0."""
        own = [rows.take(rows.pairs.items >= self.first) for rows in (self.overlay.ratings, self.overlay.events)]
        ratings, events = (rows._replace(pairs=Pairs(rows.pairs.users, rows.pairs.items - self.first)) for rows in own)
        return histories_of(ratings, events, len(self.overlay.user_ids), len(self))

    def met_by(self, ids: Vocabulary) -> tuple[RatingMatrix, RatingMatrix]:
        """These users' ratings and events of the new items. Both the users and the items are numbered from 0."""
        users = self.overlay.user_ids.positions(ids)
        ratings, events = (
            RatingMatrix.of(*rows_of_users(rows, users), len(ids), len(self)) for rows in self._later_rows
        )
        return ratings, events

    def pickers(self, ids: Vocabulary, groups: list[Group]) -> "Pickers":
        """These users' rows in `Base.tastes`."""
        from blend.ranking.newcomers import Pickers

        average = self.base.tastes.average_user
        pickers = Pickers(np.empty((len(ids), len(average)), np.float32), np.empty(len(ids), np.float32))
        for source, entries, positions in groups:
            own = Pickers.of(source.taste_member, source.ratings, source.events, positions)
            pickers.rows[entries] = own.rows
            pickers.sizes[entries] = own.sizes
        if len(strangers := np.flatnonzero(~pickers.rows.any(axis=1))):
            pickers.rows[strangers] = _described_rows(self.base, Vocabulary(ids.texts(strangers).tolist()), average)
        return pickers

    @cached_property
    def pick_counts(self) -> np.ndarray:
        ratings, events = self._later_rows
        return ratings.item_counts + events.item_counts

    @cached_property
    def rows(self) -> "ItemRows":
        """Their rows in `Base.tastes`."""
        from blend.ranking.newcomers import ItemRows
        from members.content.picks import ContentPicks

        member = self.base.taste_member
        attributes = self.base.items.attributes
        expected = None
        if isinstance(member, ContentPicks) and attributes and member.describes("item"):
            expected = member.expected_of_items(attributes.take(np.arange(self.first, len(attributes))))
        picks = member.history_of(*self._later_rows)
        users = np.flatnonzero(picks.user_counts)
        ids = self._ids_of(users)
        pickers = self.pickers(ids, self.overlay.groups(self.base, ids))
        return ItemRows.of(self.base.tastes.new_rows(picks.of_users(users), pickers, expected))
