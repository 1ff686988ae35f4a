"""Claims that one row beats another. A claim holds only if the 95% interval of its gain lies above zero."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field
from scipy.special import stdtrit

from ensemble.reporting.bootstrap import Difference, UserBootstrap
from ensemble.reporting.stored import Predictions
from ensemble.storage.results import Comparison, Row, StoredRun, Verdict
from members.contract import Settings

_HOW_MADE = {
    "qualifying_rmse": "a gain in RMSE on held-out ratings has a paired bootstrap interval, over users",
    "epochs": "a seed has just one best epoch, so a gain in epochs has a paired t interval, over seeds",
}


class Side(NamedTuple):
    """One of the two things that a claim compares."""

    run: str
    row: str  # or the name of a grid of members

    @staticmethod
    def named(name: str) -> "Side":
        run, _, row = name.partition(": ")
        return Side(run, row)


class _Result(NamedTuple):
    """A side's row with one seed."""

    run: StoredRun
    row: Row


def _row_of(side: Side, run: StoredRun) -> Row | None:
    """Of a grid, it is the member that is best on this seed's probe. None if the member failed."""
    by_name = {row.name: row for row in run.results.leaderboard}
    if side.row in by_name:
        return by_name[side.row]
    grid = [row for row in by_name.values() if row.kind == "member" and row.name.startswith(f"{side.row}[")]
    return min(grid, key=Row.probe_loss, default=None)


def _results_of(side: Side, seeds: Sequence[StoredRun]) -> list[_Result]:
    """Empty if the row is missing with any seed: a mean over the seeds that went well would flatter it."""
    results = []
    for run in seeds:
        row = _row_of(side, run)
        if row is None:
            return []
        results.append(_Result(run, row))
    return results


def _rmse_gain(gain: float, winner: Sequence[_Result], loser: Sequence[_Result]) -> Difference | None:
    """Users are paired by their ids, so the two sides may come from runs that hold out different rows."""
    bootstrap = UserBootstrap()
    winner_sums = [bootstrap.sums(Predictions(run.folder, "qualifying"), [row.name]) for run, row in winner]
    loser_sums = [bootstrap.sums(Predictions(run.folder, "qualifying"), [row.name]) for run, row in loser]
    if not bootstrap.has_enough_users:
        return None
    resampled = bootstrap.resampled(loser_sums) - bootstrap.resampled(winner_sums)
    return Difference.from_resamples(gain, resampled[0])


def gain_over_seeds(winner: Sequence[float], loser: Sequence[float]) -> Difference | None:
    """Student's interval for the mean of the differences, seed by seed. None unless there are seeds to pair."""
    if len(winner) != len(loser) or len(winner) < 2:
        return None
    gains = [theirs - ours for ours, theirs in zip(winner, loser, strict=True)]
    mean = statistics.fmean(gains)
    standard_error = statistics.stdev(gains) / math.sqrt(len(gains))
    margin = float(stdtrit(len(gains) - 1, 0.975)) * standard_error
    return Difference(mean, mean - margin, mean + margin)


def _comparison(gain: Difference) -> Comparison:
    if gain.low > 0:
        return "holds"
    return "contradicted" if gain.high < 0 else "undecided"


class Claim(Settings):
    """That one row of a study's runs beats another. It holds only if the 95% interval of the gain lies above zero."""

    name: str = Field(description="The claim, in words.")
    of: str = Field(
        description="The row that should win, as `<run>: <row>`. "
        "The name of a grid stands for its member that is best on the probe, seed by seed."
    )
    gain_over: str = Field(description="The row that should lose, in the same form.")
    metric: Literal["qualifying_rmse", "epochs"] = Field(
        "qualifying_rmse", description="What the winner has less of: error on held-out ratings, or best epochs."
    )

    @property
    def sides(self) -> tuple[Side, Side]:
        """The winner and the loser."""
        return Side.named(self.of), Side.named(self.gain_over)

    def _verdict(self, **found: Any) -> Verdict:
        return Verdict(name=self.name, expected=0, metric=self.metric, of=self.of, gain_over=self.gain_over, **found)

    def not_run(self, why: str) -> Verdict:
        return self._verdict(measured=None, status="not-run", note=why)

    def check(self, runs: Mapping[str, Sequence[StoredRun]]) -> Verdict:
        """The verdict, given the folders of each run's seeds. A claim about a member that failed is missed."""
        winner, loser = (_results_of(side, runs.get(side.run, [])) for side in self.sides)
        if not winner or not loser:
            return self._verdict(measured=None, status="missed")
        ours = [getattr(result.row, self.metric) for result in winner]
        theirs = [getattr(result.row, self.metric) for result in loser]
        if None in ours or None in theirs:
            return self.not_run(f"this run has no {self.metric}")

        if self.metric == "epochs":
            gain = gain_over_seeds(ours, theirs)
            lacking = "the same number of `repeats` on both sides, and at least 2"
        else:
            gain = _rmse_gain(statistics.fmean(theirs) - statistics.fmean(ours), winner, loser)
            lacking = "more users"
        if gain is None:
            return self.not_run(f"an interval needs {lacking}")

        comparison = _comparison(gain)
        return self._verdict(
            measured=gain.value,
            interval=(gain.low, gain.high),
            comparison=comparison,
            status="met" if comparison == "holds" else "missed",
            reason=_HOW_MADE[self.metric],
        )
