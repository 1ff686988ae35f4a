"""Intervals for the difference between two rows, from a paired bootstrap over users."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemble.reporting.metrics import RMSE, Metric
from ensemble.reporting.stored import HeldOut, UserNumbers, figures_from_sums

RESAMPLES = 1000
MOST_GROUPS = 2000  # of users. Drawing random groups gives the variance that drawing users does, at a fixed cost
FEWEST_USERS = 10


class Difference(NamedTuple):
    """One figure less another, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_resamples(cls, value: float, resampled: np.ndarray) -> "Difference":
        """`resampled` holds the same difference in each resample."""
        low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
        return cls(value, low, high)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


class GroupSums(NamedTuple):
    """Of the lines of one file, by group of users."""

    weights: np.ndarray
    terms: np.ndarray  # a row for each of some of the file's columns


class UserBootstrap:
    """Draws users with replacement. A resample has the same users in every file, so its differences are paired.

    Take the `sums` of all files first, since the resamples are drawn from all the users that those held.
    """

    def __init__(self, metric: Metric = RMSE) -> None:
        self._metric = metric
        self._user_numbers = UserNumbers()

    @property
    def users(self) -> int:
        return len(self._user_numbers)

    @property
    def has_enough_users(self) -> bool:
        return self.users >= FEWEST_USERS

    def _groups_of_lines(self, file: HeldOut) -> np.ndarray:
        """The first users each begin a group, and the later ones join those at random."""
        users = self._user_numbers.of_lines(file)
        at_random = np.random.default_rng(1).integers(MOST_GROUPS, size=self.users)
        return np.where(users < MOST_GROUPS, users, at_random[users])

    def sums(self, file: HeldOut, columns: Sequence[str]) -> GroupSums:
        groups = self._groups_of_lines(file)
        terms = [np.bincount(groups, file.terms(column, self._metric), MOST_GROUPS) for column in columns]
        return GroupSums(np.bincount(groups, file.weights, MOST_GROUPS), np.array(terms))

    @functools.cached_property
    def _times_drawn(self) -> np.ndarray:
        """A row for each group and a column for each resample."""
        groups = min(self.users, MOST_GROUPS)
        draws = np.random.default_rng(0).integers(groups, size=(RESAMPLES, groups))
        return np.array([np.bincount(draw, minlength=groups) for draw in draws], np.float64).T

    def resampled(self, repeats: Sequence[GroupSums]) -> np.ndarray:
        """A row for each column of the sums: its metric in each resample, as a mean over the repeated runs."""
        groups = len(self._times_drawn)
        by_repeat = []
        for repeat in repeats:
            terms = repeat.terms[:, :groups] @ self._times_drawn
            weights = repeat.weights[:groups] @ self._times_drawn
            by_repeat.append(figures_from_sums(self._metric, terms, weights))
        return np.mean(by_repeat, axis=0)
