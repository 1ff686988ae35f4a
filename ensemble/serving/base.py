"""What training made, and the catalogues of users and items, which may have grown since."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from blend.features import AT
from blend.new_items import Anchors
from blend.ranking.blend import RankingBlend
from blend.ranking.ranker import Ranker
from blend.stack import Stack
from ensemble.data.catalogue import Catalogue
from ensemble.data.scale import Scale
from ensemble.data.vocabulary import Vocabulary
from ensemble.storage.model_format import Arrivals, ModelParts, StoredRanker, StoredSide
from members.contract import Training
from members.data import NO_TIME, RatingMatrix
from members.kernels.threads import using_threads
from members.ranking.low_rank import LowRankMember
from members.registry import find_member

if TYPE_CHECKING:
    from blend.ranking.newcomers import Tastes

_PICKS_MODEL = "implicit-als"
_PICKS_SETTINGS = {"factors": 32, "epochs": 5, "ratings": "ignored"}
_KEPT_WHEN_CATALOGUES_CHANGE = ("_picks", "tastes", "anchors", "last_time", "has_ratings")


def _stored(side: Catalogue) -> StoredSide:
    encoding = side.encoding.as_json() if side.encoding else None
    return StoredSide(list(side.ids.ids), side.numeric, dict(side.titles), encoding, side.attributes, side.changed)


def _catalogue(side: StoredSide) -> Catalogue:
    encoding = None
    if side.encoding:
        from ensemble.data.attributes.encoding import Encoding

        encoding = Encoding.from_json(side.encoding)
    return Catalogue(Vocabulary(side.ids), side.numeric, side.titles, encoding, side.attributes, side.changed)


@dataclass(frozen=True, eq=False)
class Base:
    """Members know the first `ratings.n_users` users and `ratings.n_items` items of the catalogues."""

    users: Catalogue
    items: Catalogue
    scale: Scale | None  # None if there are only events
    ratings: RatingMatrix  # on the working scale
    events: RatingMatrix  # its values are their weights
    fitted_stack: Stack | None  # what predicts ratings, if anything does
    fitted_ranker: StoredRanker | None = None

    @staticmethod
    def of(parts: ModelParts) -> "Base":
        return Base(
            users=_catalogue(parts.users),
            items=_catalogue(parts.items),
            scale=Scale.restore(parts.scale, parts.ratings.values) if parts.scale else None,
            ratings=parts.ratings,
            events=parts.events,
            fitted_stack=parts.stack,
            fitted_ranker=parts.ranker,
        )

    def parts(self, arrivals: Arrivals | None = None) -> ModelParts:
        return ModelParts(
            users=_stored(self.users),
            items=_stored(self.items),
            scale=asdict(self.scale) if self.scale else None,
            ratings=self.ratings,
            events=self.events,
            stack=self.fitted_stack,
            ranker=self.stored_ranker,
            arrivals=arrivals or Arrivals.none(),
        )

    def with_catalogues(self, **catalogues: Any) -> "Base":
        """`users` or `items`, in which the ids so far keep their positions."""
        other = replace(self, **catalogues)
        vars(other).update({name: own for name, own in vars(self).items() if name in _KEPT_WHEN_CATALOGUES_CHANGE})
        return other

    @cached_property
    def stack(self) -> Stack | None:
        """The fitted one, told of the attributes that came later."""
        stack = self.fitted_stack
        if stack and self.items.attributes and len(items := self.items.changed):
            stack = stack.with_attributes("item", items, self.items.attributes.take(items))
        if stack and self.users.attributes and len(users := self.users.fitted_but_changed(self.ratings.n_users)):
            stack = stack.with_attributes("user", users, self.users.attributes.take(users))
        return stack

    @cached_property
    def has_ratings(self) -> np.ndarray:
        """A mask of the fitted items that had a rating in training."""
        assert self.fitted_stack
        return self.fitted_stack.item_features[:-1, AT.item_support] > 0

    @cached_property
    def anchors(self) -> Anchors:
        assert self.fitted_stack
        return Anchors.of(self.ratings, self.fitted_stack.predict_roughly)

    @cached_property
    def _picks(self) -> LowRankMember:
        entry = find_member(_PICKS_MODEL)
        with using_threads():
            member = entry.member_class.fit(entry.settings(**_PICKS_SETTINGS), Training(self.ratings, self.events))
        assert isinstance(member, LowRankMember)
        return member

    @cached_property
    def stored_ranker(self) -> StoredRanker:
        """A model that was not tuned for lists learns who picks what, and weighs that by its predicted ratings."""
        if self.fitted_ranker:
            return self.fitted_ranker
        ranker = Ranker(self.ratings, self.events, {_PICKS_MODEL: self._picks}, RankingBlend.of_one(_PICKS_MODEL))
        return StoredRanker(ranker, {_PICKS_MODEL: _PICKS_MODEL}, weighted_by_rating=True)

    @cached_property
    def ranker(self) -> Ranker:
        """The stored one, told of the attributes that came later."""
        ranker = self.stored_ranker.ranker
        items = self.items.fitted_but_changed(self.ratings.n_items)
        if not (self.items.attributes and len(items)):
            return ranker
        attributes = self.items.attributes.take(items)
        members = {name: member.with_attributes("item", items, attributes) for name, member in ranker.members.items()}
        return replace(ranker, members=members)

    @cached_property
    def tastes(self) -> "Tastes":
        """What lists new items. It is the member that has learnt from attributes, if there is one."""
        from blend.ranking.newcomers import Tastes

        members = [one for one in self.stored_ranker.ranker.members.values() if isinstance(one, LowRankMember)]
        members.sort(key=lambda member: not member.describes_newcomers)
        return Tastes.of(members[0] if members else self._picks, self.ratings, self.events)

    @property
    def taste_member(self) -> LowRankMember:
        return self.tastes.member

    @cached_property
    def last_time(self) -> int:
        return int(max(rows.times.max(initial=NO_TIME) for rows in (self.ratings, self.events)))
