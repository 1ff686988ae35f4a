"""Folding in an item: from its first ratings, without retraining, for any kind of member.

Items differ from one another in certain ways, and a sample of known items, the *anchors*, shows which. So

    prediction(u, new item) = what is predicted of it without ratings + w . z_u

where z_u is how far the user's prediction for each anchor lies from their mean over the anchors. For an item with
attributes, only the part counts that the anchor's attributes do not foretell. The weights w have a standard normal
prior, and are their posterior mean given the item's ratings.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from members.data import Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut

Predict = Callable[[Pairs], Floats]

_ANCHORS = 95
_BIAS_VARIANCE = 0.03  # of the ratings' variance: a new item may lie further from the average than the anchors do
_SAMPLED_USERS = 500
_LEAST_NOISE = 0.3  # of the ratings' variance
_PAIRS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Anchors:
    items: Ints
    bias_deviation: float
    noise: float  # the variance of a rating, once its item is known

    @staticmethod
    def of(ratings: RatingMatrix, predict: Predict) -> "Anchors":
        """An item is the more likely to be one, the more ratings it has."""
        places = (np.arange(_ANCHORS) + 0.5) / _ANCHORS * len(ratings)
        items = np.searchsorted(np.cumsum(ratings.item_counts), places).astype(np.int32)
        sample = ratings.of_users(np.arange(0, ratings.n_users, 1 + ratings.n_users // _SAMPLED_USERS))
        users = sample.users() * np.int32(1 + ratings.n_users // _SAMPLED_USERS)
        variance = float(ratings.values[:: 1 + len(ratings) // 10**6].var()) + 1e-6
        explained = float(predict(Pairs(users, sample.items)).var()) if len(sample) else 0.0
        return Anchors(items, (_BIAS_VARIANCE * variance) ** 0.5, max(variance - explained, _LEAST_NOISE * variance))

    def leanings(self, users: Ints, predict: Predict) -> MatrixOut:
        """z for each of these users, with a last entry for the item's own bias."""
        distinct, numbers = np.unique(users, return_inverse=True)
        pairs = Pairs(np.repeat(distinct, len(self.items)), np.tile(self.items, len(distinct)))
        predictions = predict(pairs).reshape(len(distinct), len(self.items))
        leanings = np.full((len(distinct), len(self.items) + 1), self.bias_deviation, np.float32)
        leanings[:, :-1] = (predictions - predictions.mean(axis=1, keepdims=True)) / len(self.items) ** 0.5
        return leanings[numbers]

    def weights(self, leanings: Matrix, errors: Floats) -> Floats:
        """w, from the leanings of an item's raters and the errors of what was predicted for them."""
        exact = leanings.astype(np.float64)
        precision = exact.T @ exact + self.noise * np.eye(exact.shape[1])
        return np.linalg.solve(precision, exact.T @ errors).astype(np.float32)


class FoldedItems(NamedTuple):
    anchors: Anchors
    items: Ints  # rising
    weights: Matrix  # a row for each
    is_described: bool

    def changes(self, pairs: Pairs, predict: Predict, moods: Predict) -> Floats:
        """What each pair's item's own ratings, and its time, add to its prediction."""
        changes = np.zeros(len(pairs), np.float32)
        own = np.flatnonzero(np.isin(pairs.items, self.items))
        for first in range(0, len(own), _PAIRS_AT_ONCE):
            rows = own[first : first + _PAIRS_AT_ONCE]
            weights = self.weights[np.searchsorted(self.items, pairs.items[rows])]
            changes[rows] = np.einsum("rk,rk->r", self.anchors.leanings(pairs.users[rows], predict), weights)
        changes[own] += moods(pairs.take(own))
        return changes
