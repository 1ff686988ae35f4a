"""The running sums of the sweeps' samples.

A factorization can be rotated without changing its scores, and the sampler's slowly does rotate. Factors may therefore
be averaged only over a *run* of consecutive sweeps. Everything else is averaged over all of them.
"""

from collections.abc import Collection

import numpy as np

from members.layout import State


class Averages:
    """Sums of samples.

    Args:
        sample: A sample, for the names and shapes of its arrays.
        runs: The number of runs.
        by_run: The names of the arrays that have a sum for each run.
    """

    def __init__(self, sample: State, runs: int, by_run: Collection[str]) -> None:
        self.by_run = by_run
        self.counts = np.zeros(runs, np.int64)
        self.sums = {}
        for name, array in sample.items():
            self.sums[name] = np.zeros((runs if name in by_run else 1, *array.shape), np.float32)

    def arrays(self) -> State:
        """All that `add` changes."""
        return {"samples": self.counts} | {f"sum.{name}": sums for name, sums in self.sums.items()}

    def restart(self) -> None:
        """Forget the samples so far, which must all be of the first run."""
        self.counts[0] = 0
        for sums in self.sums.values():
            sums[0] = 0

    def add(self, sample: State, run: int) -> None:
        self.counts[run] += 1
        for name, array in sample.items():
            self.sums[name][run if name in self.by_run else 0] += array

    def overall(self) -> State:
        """The mean of each array that is not kept by run."""
        count = np.float32(self.counts.sum())
        return {name: sums[0] / count for name, sums in self.sums.items() if name not in self.by_run}

    def of_runs(self, name: str) -> list[np.ndarray]:
        """An array's mean in each run that has samples."""
        return [self.sums[name][run] / np.float32(self.counts[run]) for run in np.flatnonzero(self.counts)]
