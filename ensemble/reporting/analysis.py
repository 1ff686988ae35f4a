"""What the rows' errors say: which differences are real, which members err alike, and on whom."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemble.reporting.standings import Entry
from ensemble.reporting.stored import Predictions, SavedModel
from ensemble.storage.results import Part
from ensemble.storage.run_folder import PREDICTIONS

RESAMPLES = 1000
MOST_GROUPS = 2000  # of users. Drawing random groups gives the variance that drawing users does, at a fixed cost
_FEWEST_USERS = 10
_MOST_CORRELATED_ROWS = 100_000
_SUPPORT_BINS = 6


class Difference(NamedTuple):
    """One RMSE less another, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_resamples(cls, value: float, resampled: np.ndarray) -> "Difference":
        """`resampled` holds the same difference in each resample."""
        low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
        return cls(value, low, high)

    @property
    def real(self) -> bool:
        return self.low > 0 or self.high < 0


class ErrorSums(NamedTuple):
    """Of one file of predictions, by group of users."""

    counts: np.ndarray  # of its rows
    squares: np.ndarray  # a row for each of some columns: the sums of its squared errors


class UserBootstrap:
    """Draws users with replacement. A resample has the same users in every file, so its differences are paired.

    Take the `sums` of all files first, since the resamples are drawn from all the users that those held.
    """

    def __init__(self) -> None:
        self._user_numbers: dict[str, int] = {}

    @property
    def users(self) -> int:
        return len(self._user_numbers)

    @property
    def has_enough_users(self) -> bool:
        return self.users >= _FEWEST_USERS

    def _groups(self, predictions: Predictions) -> np.ndarray:
        """Each row's. A user has the same one in every file."""
        ids, rows = predictions.ids("user")
        known = self._user_numbers
        numbers = np.array([known.setdefault(user, len(known)) for user in ids])
        at_random = np.random.default_rng(1).integers(MOST_GROUPS, size=len(known))
        return np.where(numbers < MOST_GROUPS, numbers, at_random[numbers])[rows]

    def sums(self, predictions: Predictions, columns: Sequence[str]) -> ErrorSums:
        groups = self._groups(predictions)
        squares = np.zeros((len(columns), MOST_GROUPS))
        for place, column in enumerate(columns):
            squares[place] = np.bincount(groups, np.square(predictions.errors(column), dtype=np.float64), MOST_GROUPS)
        return ErrorSums(np.bincount(groups, minlength=MOST_GROUPS), squares)

    @functools.cached_property
    def _times_drawn(self) -> np.ndarray:
        """A row for each group and a column for each resample."""
        groups = min(self.users, MOST_GROUPS)
        draws = np.random.default_rng(0).integers(groups, size=(RESAMPLES, groups))
        return np.array([np.bincount(draw, minlength=groups) for draw in draws], np.float64).T

    def resampled_rmse(self, repeats: Sequence[ErrorSums]) -> np.ndarray:
        """A row for each column of the sums: its RMSE in each resample, as a mean over the repeated runs."""
        groups = len(self._times_drawn)
        by_repeat = []
        for repeat in repeats:
            counts = repeat.counts[:groups] @ self._times_drawn
            squares = repeat.squares[:, :groups] @ self._times_drawn
            by_repeat.append(np.sqrt(squares / np.maximum(counts, 1)))
        return np.mean(by_repeat, axis=0)


class Analysis:
    """Of the entries that were scored on this part and whose predictions are still in their folders."""

    def __init__(self, entries: Sequence[Entry], part: Part) -> None:
        self.part = part
        self._predictions = functools.lru_cache(8)(lambda folder: Predictions(folder, part))
        by_run = {run: list[Entry]() for run in dict.fromkeys(entry.run for entry in entries)}
        for entry in entries:
            by_run[entry.run] += [entry] if entry.row.rmse(part) is not None else []
        kept = [
            (run.single_folders, own)
            for run, own in by_run.items()
            if own and all((folder / PREDICTIONS[part]).is_file() for folder in run.single_folders)
        ]
        self.entries = {entry for _, own in kept for entry in own}
        bootstrap = UserBootstrap()
        sums = []
        for folders, own in kept:
            columns = [entry.row.name for entry in own]
            sums.append([bootstrap.sums(self._predictions(folder), columns) for folder in folders])
        self.users = bootstrap.users
        self.has_intervals = bootstrap.has_enough_users
        self._resampled: dict[Entry, np.ndarray] = {}
        if self.has_intervals:
            for (_, own), repeats in zip(kept, sums, strict=True):
                self._resampled.update(zip(own, bootstrap.resampled_rmse(repeats), strict=True))

    def difference(self, entry: Entry, other: Entry) -> Difference | None:
        if entry is other or not {entry, other} <= self._resampled.keys():
            return None
        value = (entry.row.rmse(self.part) or 0) - (other.row.rmse(self.part) or 0)
        return Difference.from_resamples(value, self._resampled[entry] - self._resampled[other])

    def with_same_rows(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those whose errors can be laid side by side. Of repeated runs, it is the first that counts."""
        kept = [entry for entry in entries if entry in self.entries]
        return [entry for entry in kept if entry.run.results.data.split_digest == kept[0].run.results.data.split_digest]

    def _first_predictions(self, entry: Entry) -> Predictions:
        return self._predictions(entry.run.single_folders[0])

    def correlations(self, entries: Sequence[Entry]) -> np.ndarray:
        """NaN for an entry whose error never varies."""
        step = 1 + len(self._first_predictions(entries[0]).ratings) // _MOST_CORRELATED_ROWS
        errors = np.array([self._first_predictions(e).errors(e.row.name)[::step].astype(np.float64) for e in entries])
        errors -= errors.mean(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            errors /= np.linalg.norm(errors, axis=1, keepdims=True)
        return errors @ errors.T

    def by_support(self, entries: Sequence[Entry], model: SavedModel, side: str) -> tuple[list[int], list[list[float]]]:
        """The least support in each of some bins with about as many rows, and each entry's RMSE in each bin."""
        ids, rows = self._first_predictions(entries[0]).ids(side)
        support = np.array([model.support[side].get(one, 0) for one in ids])[rows]
        starts = np.unique(np.quantile(support, np.arange(_SUPPORT_BINS) / _SUPPORT_BINS, method="lower"))
        bins = np.searchsorted(starts, support, side="right") - 1
        squares = (np.square(self._first_predictions(e).errors(e.row.name), dtype=np.float64) for e in entries)
        counts = np.bincount(bins)
        return starts.tolist(), [np.sqrt(np.bincount(bins, square) / counts).tolist() for square in squares]
