"""The same list for everybody: what is picked most, over all time or of late."""

from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import DAY, NO_TIME, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, IntMatrixOut, Ints
from members.layout import Array, Layout
from members.ranking.contract import (
    NO_CONTRIBUTIONS,
    Contributions,
    RankingMember,
    RankingSettings,
    training_history,
)
from members.ranking.sparse import EMPTY, Allowed

RECENT_DAYS = 14  # the half-life of what is popular now
_FEWEST_RECENT_ROWS = 20  # so that a stray date far in the future does not become the present
_ALL_TIME_ROWS = 30  # the popularity of all time weighs as much as this many of today's rows


class PopularSettings(RankingSettings):
    half_life: float | None = Field(
        None, gt=0, description="In days: a row this much older counts half. Without it, all rows count alike."
    )


def _present(times: np.ndarray) -> int:
    """The time of the newest rows."""
    place = len(times) - min(_FEWEST_RECENT_ROWS, 1 + len(times) // _FEWEST_RECENT_ROWS)
    return int(np.partition(times, place)[place])


def _shares(sums: np.ndarray) -> np.ndarray:
    return sums / sums.sum() if sums.any() else sums


class Popular(RankingMember[PopularSettings]):
    """An item's score is its share of the weights of all rows.

    With a half-life, each weight is halved for every half-life that the row lies before the newest rows, and a row
    without a time has none. The shares of all time are then added as if they were 30 more rows. They break ties, and
    take over when little is recent.

    Every user gets the same scores, and an unknown item gets 0.
    """

    settings_class = PopularSettings
    layout: ClassVar[Layout] = {**RankingMember.layout, "shares": Array("items+1"), "present": Array("1", np.uint32)}

    @classmethod
    def cost(cls, settings: PopularSettings, shape: Shape) -> Cost:
        return Cost(bytes=16 * shape.ratings + 32 * shape.items, seconds=1e-8 * shape.ratings)

    @classmethod
    def fit(cls, settings: PopularSettings, training: Training) -> Self:
        history, state = training_history(settings, training)
        shares = _shares(history.item_sums(history.values))
        present = _present(history.times) if history.dated else NO_TIME
        if settings.half_life and present != NO_TIME:
            weights = (present - np.minimum(history.times, present)).astype(np.float32)
            weights *= np.float32(-1 / (settings.half_life * DAY))
            np.exp2(np.maximum(weights, -60, out=weights), out=weights)
            weights *= history.values
            weights[history.times == NO_TIME] = 0
            shares = _shares(history.item_sums(weights) + _ALL_TIME_ROWS * shares)
        state["shares"] = np.append(shares, 0).astype(np.float32)
        state["present"] = np.array([present], np.uint32)
        return cls(settings, training.ratings, state)

    @property
    def present(self) -> int:
        """When the training data ends, or NO_TIME."""
        return int(self.state["present"][0])

    @cached_property
    def order(self) -> Ints:
        """All items, the most popular first."""
        return np.argsort(-self.state["shares"][:-1], kind="stable").astype(np.int32)

    @cached_property
    def places(self) -> Ints:
        """Each item's place in `order`."""
        return np.argsort(self.order).astype(np.int32)

    def predict(self, pairs: Pairs) -> Floats:
        return self.state["shares"].take(pairs.items)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        folded = self.with_users(ratings)
        vars(folded).update(order=self.order, places=self.places)  # sorted once, not for every new user
        return folded

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        """Each user has room for `count` items and for every exclusion; the first `count` that are left win."""
        order = self.order
        places = self.places
        if not allowed.mask.all():
            is_allowed = allowed.mask[order] != 0
            order = order[is_allowed]
            places = np.where(is_allowed, np.cumsum(is_allowed) - 1, len(order))[places]
        excluded_counts = np.diff(allowed.start)
        room = np.minimum(count + excluded_counts, len(order))
        start = np.append(0, np.cumsum(room))
        is_free = np.ones(start[-1], bool)
        excluders = np.repeat(np.arange(len(users)), excluded_counts)
        excluded_places = places[allowed.excluded]
        is_free[(start[excluders] + excluded_places)[excluded_places < room[excluders]]] = False
        free = np.append(np.flatnonzero(is_free), start[-1])
        chosen = free[np.minimum(np.searchsorted(free, start[:-1, None]) + np.arange(count), len(free) - 1)]
        chosen_places = np.where(chosen < start[1:, None], chosen - start[:-1, None], len(order))
        return np.append(order, np.int32(EMPTY))[chosen_places]

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        return NO_CONTRIBUTIONS
