"""What the rows' predictions say: which differences are real, which members err alike, and on whom."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ensemble.reporting.bootstrap import Difference, UserBootstrap
from ensemble.reporting.metrics import Metric
from ensemble.reporting.standings import ReportedRun, Standing, Standings
from ensemble.reporting.stored import HeldOut, Side, figures_from_sums, held_out_files

_MOST_CORRELATED_LINES = 100_000
_SUPPORT_BINS = 6


class BySupport(NamedTuple):
    """Figures in bins of support, which is the number of training rows that a user or an item has."""

    starts: list[int]  # the least support in each bin
    figures: dict[Standing, list[float]]


class Analysis:
    """Of those among the `shown` rows that were scored on the part that judges, and whose predictions are at hand."""

    def __init__(self, standings: Standings, shown: Sequence[Standing]) -> None:
        self._standings = standings
        self._first_file: dict[Standing, HeldOut] = {}  # of repeated runs
        scored = [one for one in shown if standings.figure(one) is not None and not one.is_mean_rating]

        bootstrap = UserBootstrap(standings.metric)
        rows_of: dict[ReportedRun, list[Standing]] = {}
        for standing in scored:
            rows_of.setdefault(standing.run, []).append(standing)
        sums_of = {}
        for run, rows in rows_of.items():
            if files := held_out_files(run, standings.part):
                self._first_file |= dict.fromkeys(rows, files[0])
                names = [standing.row.name for standing in rows]
                sums_of[run] = [bootstrap.sums(file, names) for file in files]

        self.has_predictions = bool(self._first_file)
        self.users = bootstrap.users
        self.has_intervals = bootstrap.has_enough_users
        self._resampled: dict[Standing, np.ndarray] = {}
        if self.has_intervals:
            for run, sums in sums_of.items():
                self._resampled.update(zip(rows_of[run], bootstrap.resampled(sums), strict=True))

    def difference(self, standing: Standing, other: Standing | None) -> Difference | None:
        """The row's figure less the other's. None if there is no interval for it."""
        if other is None or other is standing or not {standing, other} <= self._resampled.keys():
            return None
        value = (self._standings.figure(standing) or 0) - (self._standings.figure(other) or 0)
        return Difference.from_resamples(value, self._resampled[standing] - self._resampled[other])

    def with_same_lines(self, rows: Sequence[Standing]) -> list[Standing]:
        """Those whose predictions can be laid side by side. Of repeated runs, it is the first that counts."""
        at_hand = [standing for standing in rows if standing in self._first_file]
        if not at_hand:
            return []
        split = at_hand[0].run.results.data.split_digest
        return [standing for standing in at_hand if standing.run.results.data.split_digest == split]

    def correlations(self, rows: Sequence[Standing]) -> np.ndarray:
        """Of the rows' errors. They are NaN for a row whose error never varies."""
        step = 1 + len(self._first_file[rows[0]].weights) // _MOST_CORRELATED_LINES
        samples = []
        for standing in rows:
            errors = self._first_file[standing].errors(standing.row.name)
            samples.append(errors[::step].astype(np.float64))
        centred = np.array(samples) - np.mean(samples, axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            directions = centred / np.linalg.norm(centred, axis=1, keepdims=True)
        return directions @ directions.T

    def by_support(self, rows: Sequence[Standing], metric: Metric, side: Side, support: Mapping[str, int]) -> BySupport:
        """The bins have about equal weight. `support` is by id."""
        first = self._first_file[rows[0]]
        ids = first.ids(side)
        support_of_lines = np.array([support.get(one, 0) for one in ids.distinct])[ids.of_lines]
        shares = np.arange(_SUPPORT_BINS) / _SUPPORT_BINS
        starts = np.unique(np.quantile(support_of_lines, shares, weights=first.weights, method="inverted_cdf"))
        bins = np.searchsorted(starts, support_of_lines, side="right") - 1
        weights = np.bincount(bins, first.weights)

        figures = {}
        for standing in rows:
            terms = self._first_file[standing].terms(standing.row.name, metric)
            figures[standing] = figures_from_sums(metric, np.bincount(bins, terms), weights).tolist()
        return BySupport(starts.tolist(), figures)
