"""A user's history: their ratings and events in one sequence, each row with a weight that says how much it counts."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from members.data import NO_TIME, NO_TIMES, Interactions, RatingMatrix
from members.kernels.jit import Floats, FloatsOut, Ints
from members.ranking.sparse import EMPTY, SparseRows

RatingUse = Literal["weights", "dislikes", "ignored"]

# On the working scale, where ratings have a mean of 3.6 and a deviation of 1.1.
_DISLIKED = 2.6
_LIKED = 4.0
_MOST_RATING_WEIGHT = 1.5
_MOST_EVENT_WEIGHT = 6.0
_NEGLIGIBLE = 0.01  # a decay below this is as good as 0


class Weighting(NamedTuple):
    """What a fit learns about the scale of its data, so that later users are weighted in the same way."""

    disliked: float  # a rating up to this has no weight
    typical_event: float  # an event of this value has a weight of 1

    @staticmethod
    def of(ratings: RatingMatrix, unrated: Interactions) -> "Weighting":
        disliked = _DISLIKED
        if len(ratings) and ratings.values.min() < ratings.values.max():
            # Where most thumbs point down, a thumb down is close to the mean. It is still a dislike.
            disliked = max(disliked, float(ratings.values.min()))
        if isinstance(unrated, RatingMatrix) and len(unrated):
            return Weighting(disliked, float(np.median(unrated.values)))
        return Weighting(disliked, 1.0)

    def as_array(self) -> Floats:
        return np.array(self, np.float32)

    def rating_weights(self, ratings: Floats, use: RatingUse) -> FloatsOut:
        """With `weights`: 0 for a dislike, rising to 1 for a good rating and a little further for the best."""
        if use == "ignored":
            return np.ones(len(ratings), np.float32)
        if use == "dislikes":
            return (ratings > np.float32(self.disliked)).astype(np.float32)
        weights = ratings - np.float32(self.disliked)
        weights /= np.float32(max(_LIKED - self.disliked, 0.1))
        return np.clip(weights, 0, _MOST_RATING_WEIGHT, out=weights)

    def event_weights(self, unrated: Interactions) -> FloatsOut:
        """The logarithm keeps a song played a thousand times from drowning all the others."""
        if not isinstance(unrated, RatingMatrix):
            return np.ones(len(unrated), np.float32)
        return np.minimum(np.log2(1 + unrated.values / np.float32(self.typical_event)), _MOST_EVENT_WEIGHT)


def merge_history(ratings: RatingMatrix, unrated: Interactions, weighting: Weighting, use: RatingUse) -> RatingMatrix:
    """Ratings and events together, oldest first, with weights as the values. Rows without a time come first."""
    rating_weights = weighting.rating_weights(ratings.values, use)
    if not len(unrated):
        return ratings.with_values(rating_weights)
    event_weights = weighting.event_weights(unrated)
    if not len(ratings):
        return RatingMatrix(unrated.start, unrated.items, unrated.times, unrated.n_items, event_weights)
    pairs = ratings.pairs().followed_by(unrated.pairs())
    return RatingMatrix.of(pairs, np.concatenate([rating_weights, event_weights]), ratings.n_users, ratings.n_items)


def as_rows(history: RatingMatrix) -> SparseRows:
    return SparseRows(history.start, history.items, history.values)


def user_sums(history: RatingMatrix) -> FloatsOut:
    """Each user's sum of weights."""
    sums = np.zeros(history.n_users, np.float32)
    has_rows = history.user_counts > 0
    sums[has_rows] = np.add.reduceat(history.values, history.start[:-1][has_rows])
    return sums


def ages(history: Interactions) -> Ints:
    """For each row, how many of its user's rows come after it."""
    ends = np.repeat(history.start[1:].astype(np.int32), history.user_counts)
    return np.subtract(ends, np.arange(1, len(history) + 1, dtype=np.int32), out=ends)


def has_time(history: Interactions) -> np.ndarray:
    return history.times != NO_TIME if history.dated else np.zeros(len(history), bool)


def sequences(history: RatingMatrix, longest: int) -> RatingMatrix:
    """Each user's newest rows, of those whose place in time is known."""
    return history.select(has_time(history) & (ages(history) < longest))


def thinned(history: RatingMatrix, longest: int, seed: int) -> RatingMatrix:
    """A random share of each long history, so that about `longest` rows are left of it."""
    if history.user_counts.max(initial=0) <= longest:
        return history
    shares = (longest / np.maximum(history.user_counts, 1)).astype(np.float32)
    draws = np.random.default_rng(seed).random(len(history), np.float32)
    return history.select(draws < np.repeat(shares, history.user_counts))


def most_popular(history: RatingMatrix, most_items: int) -> tuple[RatingMatrix, Ints]:
    """The rows of the most popular items, which are numbered afresh, and the positions that those items had."""
    popularity = history.item_sums(history.values)
    items = np.argsort(-popularity, kind="stable")[: min(most_items, np.count_nonzero(popularity))]
    numbers = np.full(history.n_items, EMPTY, np.int32)
    numbers[items] = np.arange(len(items))
    renumbered = replace(history, items=numbers[history.items], n_items=len(items))
    return renumbered.select(renumbered.items != EMPTY), items.astype(np.int32)


def reach(decay: float) -> int:
    """How many rows it takes for a decay below 1 to make a weight negligible."""
    return 1 + int(np.log(_NEGLIGIBLE) / np.log(max(decay, _NEGLIGIBLE / 2)))


def profiles(history: RatingMatrix, decay: float = 1.0) -> RatingMatrix:
    """The rows that shape a user's scores, each weight times `decay` for every later row. Dislikes are left out.

    The order of rows without a time means nothing, so they share the decays of the oldest places equally.
    """
    weights = history.values
    if decay < 1:
        by_age = np.append(decay ** np.arange(reach(decay)), 0).astype(np.float32)
        decays = by_age[np.minimum(ages(history), reach(decay))]
        undated = ~has_time(history)
        users = history.users()[undated]
        decays[undated] = np.bincount(users, decays[undated])[users] / np.bincount(users)[users]
        weights = weights * decays
    undated_history = RatingMatrix(history.start, history.items, NO_TIMES, history.n_items, weights)
    return undated_history if weights.all() else undated_history.select(weights > 0)
