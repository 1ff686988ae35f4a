"""Whether rows differ from a chosen baseline by more than chance: paired t-tests over users, with Holm's correction.

A user's lines are added up over all folds and seeds before the test. So each user counts once however often the
experiment is repeated, and weighs in the test as they do in the figure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from ensemble.errors import InputError
from ensemble.reporting.bootstrap import FEWEST_USERS
from ensemble.reporting.metrics import Metric
from ensemble.reporting.standings import Standing, Standings
from ensemble.reporting.stored import Predictions, UserNumbers, held_out_files
from ensemble.storage.run_folder import PREDICTIONS


class PairedTest(NamedTuple):
    p_value: float  # corrected for the number of tests
    is_better: bool  # than the baseline


@dataclass(frozen=True)
class Significance:
    baseline: Standing
    users: int
    tests: dict[tuple[Standing, Metric], PairedTest]


def paired_p_value(differences: np.ndarray) -> float:
    """Of Student's two-sided test that the differences have a mean of zero."""
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    if standard_error == 0:
        return 0.0 if differences.any() else 1.0
    t = differences.mean() / standard_error
    return float(2 * stdtr(len(differences) - 1, -abs(t)))


def holm_corrected(p_values: Sequence[float]) -> list[float]:
    """The smallest of m values is multiplied by m, the next by m - 1 and so on, and none overtakes a larger one."""
    corrected = [0.0] * len(p_values)
    largest = 0.0
    for smaller_ones, place in enumerate(np.argsort(p_values)):
        largest = max(largest, (len(p_values) - smaller_ones) * p_values[place])
        corrected[place] = min(1.0, largest)
    return corrected


class _UserTotals:
    """Adds up each user's lines, over the files of a row's run."""

    def __init__(self, standings: Standings) -> None:
        numbers = UserNumbers()
        self._files = {}
        self._users_of_lines = {}
        for run in standings.runs:
            self._files[run] = held_out_files(run, standings.part)
            if not self._files[run]:
                raise InputError(
                    f"a test against a baseline needs {PREDICTIONS[standings.part]}; {run.folder} lacks it"
                )
            for file in self._files[run]:
                self._users_of_lines[file] = numbers.of_lines(file)
        self.users = len(numbers)

    def of(self, standing: Standing, metric: Metric) -> np.ndarray:
        """Divided by the number of files, so that runs with more and fewer seeds can be compared."""
        files = self._files[standing.run]
        totals = np.zeros(self.users)
        for file, data in zip(files, standing.run.single_data, strict=True):
            if standing.is_mean_rating and isinstance(file, Predictions):
                terms = file.terms_of(data.mean or 0, metric)
            else:
                terms = file.terms(standing.row.name, metric)
            totals += np.bincount(self._users_of_lines[file], terms, self.users)
        return totals / len(files)


def against_baseline(standings: Standings, name: str) -> Significance:
    """Test each metric of every other row, on the part that judges. All those tests are corrected together."""
    baseline = standings.named(name)
    if standings.figure(baseline) is None:
        raise InputError(f"the baseline {name!r} has no {standings.part} figures to test against")
    totals = _UserTotals(standings)
    if totals.users < FEWEST_USERS:
        raise InputError(f"a test against a baseline needs {FEWEST_USERS} users, and only {totals.users} were scored")

    others = [other for other in standings.all if other is not baseline and standings.figure(other) is not None]
    tests = {}
    for metric in standings.metrics:
        theirs = totals.of(baseline, metric)
        for standing in others:
            ours = totals.of(standing, metric)
            is_better = metric.gain(float(ours.sum()), float(theirs.sum())) > 0
            tests[standing, metric] = PairedTest(paired_p_value(ours - theirs), is_better)

    corrected = holm_corrected([test.p_value for test in tests.values()])
    for key, p_value in zip(list(tests), corrected, strict=True):
        tests[key] = tests[key]._replace(p_value=p_value)
    return Significance(baseline, totals.users, tests)
