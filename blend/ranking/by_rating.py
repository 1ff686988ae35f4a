"""Lists that follow a stack's predicted ratings, with no blend fitted for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from blend.features import typical_rating
from blend.ranking.blend import RankingBlend
from blend.ranking.features import MEMBER
from blend.ranking.ranker import Ranker
from blend.stack import Stack
from members.contract import Cost, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, IntMatrixOut, Ints, Matrix, MatrixOut
from members.ranking.contract import NO_CONTRIBUTIONS, Contributions, RankingMember, RankingSettings, best_among
from members.ranking.sparse import Allowed

_RATING = "predicted rating"
_CANDIDATES_BY_RATING = 200  # for a list of ten
_CANDIDATES_BY_CHANCE = 100
_LIKED_ABOVE = 0.25  # the mean, in deviations of the ratings
_SHARPNESS = 2.0


class _StackAsMember(RankingMember[RankingSettings]):
    """A stack in the place of a member. It is made for one request, and is never fitted or stored."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(RankingSettings(), stack.ratings, {})
        self.stack = stack

    @classmethod
    def cost(cls, settings: RankingSettings, shape: Shape) -> Cost:
        raise TypeError("a stack is fitted member by member")

    @classmethod
    def fit(cls, settings: RankingSettings, training: Training) -> Self:
        raise TypeError("a stack is fitted member by member")

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        return type(self)(self.stack.fold_in(ratings, unrated))

    def predict(self, pairs: Pairs) -> Floats:
        return self.stack.predict(pairs)

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        items = np.flatnonzero(allowed.mask).astype(np.int32)

        def rough_scores(part: Ints) -> MatrixOut:
            scores = self.stack.score_all_items(part)
            assert scores is not None
            return scores if len(items) == scores.shape[1] else scores.take(items, axis=1)

        return best_among(items, rough_scores, users, count, allowed)

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        return NO_CONTRIBUTIONS


class _RatingRanker(Ranker):
    @cached_property
    def _of_popular(self) -> Ranker:
        """A new user has predicted ratings too."""
        return self


def by_predicted_rating(ranker: Ranker, stack: Stack) -> Ranker:
    """The highest predictions first. The weightiest member makes the shortlist, if it has a fast way to one."""
    is_fast = stack.score_all_items(np.zeros(0, np.int32)) is not None
    blend = RankingBlend([MEMBER + _RATING], {_RATING: _CANDIDATES_BY_RATING} if is_fast else {}, {})
    return _RatingRanker(ranker.ratings, ranker.unrated, {_RATING: _StackAsMember(stack)}, blend, ranker.popular)


@dataclass(frozen=True)
class _PickedAndLiked(RankingBlend):
    """The chance that the user picks the item, times a smooth chance that they then like it."""

    mean: float
    deviation: float

    def scores(self, table: Matrix) -> Floats:
        chances, predictions = table
        above_liked = (predictions - self.mean) / max(self.deviation, 1e-6) - _LIKED_ABOVE
        return (np.maximum(chances, 1e-9) / (1 + np.exp(np.clip(-_SHARPNESS * above_liked, -50, 50)))).astype(
            np.float32
        )


def weighted_by_rating(ranker: Ranker, stack: Stack) -> Ranker:
    """`ranker` has one member, whose score is roughly the chance of a pick."""
    [name] = ranker.blend.members
    features = [MEMBER + name, MEMBER + _RATING]
    blend = _PickedAndLiked(features, {name: _CANDIDATES_BY_CHANCE}, {}, *typical_rating(stack.item_features))
    members = {name: ranker.members[name], _RATING: _StackAsMember(stack)}
    return Ranker(ranker.ratings, ranker.unrated, members, blend, ranker.popular)
