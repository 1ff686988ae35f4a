"""Columns that were worked out from the very rows that are fitted on, such as an item's average rating.

Such a column has seen the probe, and a truly new item cannot have it. What gives it away is that it is too exact. An
owner's mean rating holds the luck of who happened to rate it, and nothing from outside can foretell that luck.
"""

import numpy as np

from ensemble.data.attribute_kinds import AttributeKind
from ensemble.data.attributes.cells import as_numbers, as_texts, is_given
from ensemble.data.ratings import Ratings
from members.data import Side, key_counts, key_sums

_FEWEST_OWNERS = 12  # in a band of counts
_MOST_CATEGORIES = 12
_LUCK_LEFT = 0.5  # of the variance that luck must leave
_MEDIAN_SQUARE = 0.455  # of a standard normal
_COUNT_LIKENESS = 0.995


def _ranks(numbers: np.ndarray) -> np.ndarray:
    ordered = np.sort(numbers)
    return np.searchsorted(ordered, numbers, "left") + np.searchsorted(ordered, numbers, "right")


def _regressors(values: np.ndarray, name: str, kind: AttributeKind) -> np.ndarray | None:
    if kind == "number":
        return as_numbers(values, name)[:, None]
    codes = as_texts(values).dictionary_encode().indices.to_numpy()
    return np.eye(codes.max() + 1)[codes][:, 1:] if 0 < codes.max() < _MOST_CATEGORIES else None


class LeakFinder:
    """For one side of some ratings."""

    def __init__(self, ratings: Ratings, side: Side) -> None:
        rated = {"user": ratings.pairs.users, "item": ratings.pairs.items}
        sizes = {"user": len(ratings.user_ids), "item": len(ratings.item_ids)}
        facing: Side = "item" if side == "user" else "user"
        events = ratings.unrated.users if side == "user" else ratings.unrated.items
        self.counts = key_counts(rated[side], sizes[side])
        self.event_counts = key_counts(events, sizes[side])
        self.means = key_sums(rated[side], ratings.values, sizes[side]) / np.maximum(self.counts, 1)

        # Without the other side's biases, which cancel where everyone rates everything.
        errors = ratings.values - self.means.astype(np.float32)[rated[side]]
        facing_counts = key_counts(rated[facing], sizes[facing])
        biases = key_sums(rated[facing], errors, sizes[facing]) / (facing_counts + 10)
        errors -= biases.astype(np.float32)[rated[facing]]
        freedom = len(errors) - int(np.count_nonzero(self.counts))
        self.luck = float(np.square(errors).sum(dtype=np.float64)) / max(1, freedom)

    def _follows_counts(self, numbers: np.ndarray, owners: np.ndarray) -> bool:
        for counts in (self.counts, self.event_counts, self.counts + self.event_counts):
            if len(np.unique(counts[owners])) < _FEWEST_OWNERS / 2 or not np.ptp(numbers):
                continue
            if abs(np.corrcoef(_ranks(numbers), _ranks(counts[owners]))[0, 1]) > _COUNT_LIKENESS:
                return True
        return False

    def _follows_means(self, regressors: np.ndarray, owners: np.ndarray) -> bool:
        """Each band of counts gets a line of its own, so that a sum, or a mean that was shrunk, is found too."""
        counts = self.counts[owners]
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        bands = min(16, len(order) // (_FEWEST_OWNERS * regressors.shape[1]))
        if not (bands and self.luck):
            return False
        left = []
        explained = []
        for rows in np.array_split(order, bands):
            means = self.means[owners[rows]]
            shares = 1 / counts[rows, None]
            terms = np.hstack([np.ones_like(shares), shares, regressors[rows], regressors[rows] * shares])
            terms /= np.abs(terms).max(axis=0) + 1e-30
            root = np.sqrt(counts[rows])
            solution, _, rank, _ = np.linalg.lstsq(terms * root[:, None], means * root)
            squares = counts[rows] * np.square(means - terms @ solution) * len(rows) / (len(rows) - rank)
            left.append(squares)
            explained.append(counts[rows] * np.square(means - means.mean()))
        # The owners with the fewest ratings hold the most luck, so rounding hides it least there.
        for count in (max(1, bands // 3), bands):
            squares = np.concatenate(left[:count])
            limit = _LUCK_LEFT * _MEDIAN_SQUARE * self.luck * np.exp(-5 / np.sqrt(len(squares)))
            if np.median(squares) < min(limit, np.median(np.concatenate(explained[:count])) / 3):
                return True
        return False

    def reason(self, name: str, kind: AttributeKind, values: np.ndarray, owners: np.ndarray) -> str | None:
        """Why a column gives the answers away, if it does. `owners` has the position of each of its cells."""
        given = np.flatnonzero(is_given(values)) if kind in ("number", "category") else ()
        if len(given) < _FEWEST_OWNERS or (regressors := _regressors(values[given], name, kind)) is None:
            return None
        if kind == "number" and self._follows_counts(regressors[:, 0], owners[given]):
            return "it counts the very rows that are fitted on"
        if self._follows_means(regressors, owners[given]):
            return "it was worked out from the very ratings that are fitted on"
        return None
