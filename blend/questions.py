"""The kinds of question that a query can ask. Each kind has errors of its own, and may have a blend of its own."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from members.data import NO_TIME, Interactions, Pairs
from members.kernels.jit import Matrix, Times


class Question(IntEnum):
    """The first five are about a user and an item that both have ratings."""

    UNDATED = 0  # it has no time, or none that can be set beside the user's own
    GAP = 1  # before the user's last rating
    NEXT = 2  # from the user's last rating to the end of the data
    FUTURE = 3  # after the end of the data, as far ahead as the probe has looked
    DISTANT = 4  # later still
    NEW_USER = 5
    NEW_ITEM = 6
    NEW_PAIR = 7  # both are new


class Period(NamedTuple):
    """When a model's ratings were given, and for how many seconds after them its probe has looked."""

    first: int
    last: int
    horizon: int

    @staticmethod
    def of(ratings: Interactions, horizon: int) -> "Period":
        last = int(ratings.times.max(initial=NO_TIME))
        first = int(ratings.times.min(where=ratings.times != NO_TIME, initial=last))
        return Period(first, last, horizon)


def has_time(pairs: Pairs) -> np.ndarray:
    return pairs.times != NO_TIME if pairs.dated else np.zeros(len(pairs), bool)


def last_times(ratings: Interactions, users: np.ndarray) -> Times:
    """When each of these users last rated; NO_TIME for one who is unknown or has no dated rating."""
    if not ratings.dated:
        return np.full(len(users), NO_TIME, np.uint32)
    ends = ratings.start[users + 1]
    has_ratings = (users >= 0) & (ends > ratings.start[users])
    return np.where(has_ratings, ratings.times[ends - 1], np.uint32(NO_TIME))


def questions_of(pairs: Pairs, ratings: Interactions, item_table: Matrix, period: Period) -> np.ndarray:
    """Each pair's `Question`. `item_table` is that of `item_features`, whose first column is 0 for a new item."""
    questions = np.full(len(pairs), Question.UNDATED, np.uint8)
    if pairs.dated:
        times = pairs.times.astype(np.int64)
        users_last = last_times(ratings, pairs.users).astype(np.int64)
        end = np.maximum(users_last, period.last)  # a user who was folded in may have rated since
        questions[:] = Question.GAP
        questions[times >= users_last] = Question.NEXT
        questions[times > end] = Question.FUTURE
        questions[times > end + period.horizon] = Question.DISTANT
        questions[(times == NO_TIME) | (users_last == NO_TIME) | (times < period.first)] = Question.UNDATED

    is_new_user = (pairs.users < 0) | (ratings.start[pairs.users + 1] == ratings.start[pairs.users])
    is_new_item = item_table[pairs.items, 0] == 0
    questions[is_new_user] = Question.NEW_USER
    questions[is_new_item] = Question.NEW_ITEM
    questions[is_new_user & is_new_item] = Question.NEW_PAIR
    return questions
