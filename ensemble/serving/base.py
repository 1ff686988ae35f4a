"""The part of a model that training made. Later arrivals never change it."""

from dataclasses import asdict, dataclass
from functools import cached_property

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
from members.registry import find_member

_PICKS_MODEL = "implicit-als"
_PICKS_SETTINGS = {"factors": 32, "epochs": 5, "ratings": "ignored"}


def _stored(side: Catalogue) -> StoredSide:
    return StoredSide(list(side.ids.ids), side.numeric, dict(side.titles))


def _catalogue(side: StoredSide) -> Catalogue:
    return Catalogue(Vocabulary(side.ids), side.numeric, side.titles)


@dataclass(frozen=True, eq=False)
class Base:
    users: Catalogue
    items: Catalogue
    scale: Scale | None  # None if there are only events
    ratings: RatingMatrix  # on the working scale
    events: RatingMatrix  # its values are their weights
    stack: Stack | None  # what predicts ratings, if anything does
    fitted_ranker: StoredRanker | None = None

    @staticmethod
    def of(parts: ModelParts) -> "Base":
        return Base(
            users=_catalogue(parts.users),
            items=_catalogue(parts.items),
            scale=Scale.restore(parts.scale, parts.ratings.values) if parts.scale else None,
            ratings=parts.ratings,
            events=parts.events,
            stack=parts.stack,
            fitted_ranker=parts.ranker,
        )

    def parts(self, arrivals: Arrivals | None = None) -> ModelParts:
        return ModelParts(
            users=_stored(self.users),
            items=_stored(self.items),
            scale=asdict(self.scale) if self.scale else None,
            ratings=self.ratings,
            events=self.events,
            stack=self.stack,
            ranker=self.stored_ranker,
            arrivals=arrivals or Arrivals.none(),
        )

    @cached_property
    def stored_ranker(self) -> StoredRanker:
        """A model that was not tuned for lists learns who picks what, and weighs that by its predicted ratings."""
        if self.fitted_ranker:
            return self.fitted_ranker
        entry = find_member(_PICKS_MODEL)
        with using_threads():
            member = entry.member_class.fit(entry.settings(**_PICKS_SETTINGS), Training(self.ratings, self.events))
        ranker = Ranker(self.ratings, self.events, {_PICKS_MODEL: member}, RankingBlend.of_one(_PICKS_MODEL))
        return StoredRanker(ranker, {_PICKS_MODEL: _PICKS_MODEL}, weighted_by_rating=True)

    @cached_property
    def last_time(self) -> int:
        return int(max(rows.times.max(initial=NO_TIME) for rows in (self.ratings, self.events)))

    @property
    def ranker(self) -> Ranker:
        return self.stored_ranker.ranker
