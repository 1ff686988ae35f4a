"""Progress on stderr: a live bar per member in a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Sequence
from time import monotonic
from typing import TYPE_CHECKING, Self

from ensemble.scheduling.jobs import Job
from ensemble.scheduling.task import EpochDone
from ensemble.scheduling.time_left import TimeLeft, rough_duration
from ensemble.text import printable

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 10  # about one job's epochs
_SECONDS_BEFORE_AN_ESTIMATE = 5  # a short run needs none
_SECONDS_BETWEEN_ESTIMATES = 1  # each one looks at every job


class _Bars:
    """A bar for each running job, under one for all of them. They vanish at the end."""

    def __init__(self) -> None:
        from rich import console, progress

        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._overall = self._display.add_task("All fits", status="", visible=False)
        self._by_job: dict[Job, rich.progress.TaskID] = {}
        self._display.start()

    def show_overall(self, done: int, total: int, status: str) -> None:
        if done == 0 and not self._by_job:
            self._display.reset(self._overall)  # its clock, for the next run of several
        self._display.update(self._overall, completed=done, total=total, status=status, visible=done < total)

    def add(self, job: Job, label: str) -> None:
        if job not in self._by_job:  # a job that is tried again keeps its bar
            self._by_job[job] = self._display.add_task(label, total=None, status="")

    def update(self, job: Job, event: EpochDone, status: str) -> None:
        self._display.update(self._by_job[job], completed=event.epoch, total=event.planned, status=status)

    def remove(self, job: Job) -> None:
        if job in self._by_job:
            self._display.remove_task(self._by_job.pop(job))

    def stop(self) -> None:
        self._display.stop()


def _label(job: Job) -> str:
    stage = f" ({job.stage.name})" if job.chooser else ""
    return printable(job.member.name + stage)


class Progress:
    """Tells the user how a run gets on. Bars appear only within its `with` block.

    Args:
        shown: Whether to write anything at all.
    """

    def __init__(self, shown: bool) -> None:
        self.shown = shown and sys.stderr is not None  # a program without a console has no stderr
        self.rmse_factor = 1.0  # from the working scale to the user's
        self._bars: _Bars | None = None
        self._last_line_at: dict[Job, float] = {}
        self._probe_rmse: dict[Job, float] = {}
        self.plan([], [])

    def __enter__(self) -> Self:
        if self.shown and sys.stderr.isatty():
            self._bars = _Bars()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def say(self, text: str) -> None:
        """Write a line that stays."""
        if self.shown:
            print(printable(text), file=sys.stderr, flush=True)

    def plan(self, jobs: Sequence[Job], missing: Sequence[Job]) -> None:
        """A run has these jobs, and must train the `missing` ones."""
        self._total = len(missing)
        self._done = 0
        self._time_left = TimeLeft(jobs)
        self._seconds_left: float | None = None
        self._next_estimate_at = monotonic() + _SECONDS_BEFORE_AN_ESTIMATE
        if len(missing) < len(jobs):
            self.say(f"Reusing {len(jobs) - len(missing)} of {len(jobs)} fits")
        self._update_overall()

    def started(self, job: Job) -> None:
        self._last_line_at[job] = monotonic()
        self._time_left.started(job)
        if self._bars:
            self._bars.add(job, _label(job))

    def advanced(self, job: Job, event: EpochDone) -> None:
        self._time_left.advanced(job, event.epoch / max(1, event.planned), monotonic())
        self._update_overall()
        if event.probe_rmse is not None:
            self._probe_rmse[job] = event.probe_rmse * self.rmse_factor
        status = f"epoch {event.epoch} of {event.planned}"
        if job in self._probe_rmse:
            status += f", probe RMSE {self._probe_rmse[job]:.4f}"
        if self._bars:
            self._bars.update(job, event, status)
        elif monotonic() - self._last_line_at[job] > _SECONDS_BETWEEN_LINES:
            self._last_line_at[job] = monotonic()
            self.say(f"{_label(job)}: {status} ({self._what_is_left()})")

    def ended(self, job: Job) -> None:
        """The job is done, or has failed for good."""
        self._done += 1
        self._time_left.ended(job)
        if self._bars:
            self._bars.remove(job)
        self._update_overall()
        outcome = f"done in {job.about['seconds']:.1f} s" if job.about else f"failed: {job.failure}"
        self.say(f"{_label(job)}: {outcome} ({self._what_is_left()})")

    def _update_overall(self) -> None:
        if self.shown and monotonic() >= self._next_estimate_at:
            self._seconds_left = self._time_left.seconds()
            self._next_estimate_at = monotonic() + _SECONDS_BETWEEN_ESTIMATES
        if self._bars:
            self._bars.show_overall(self._done, self._total, self._what_is_left())

    def _what_is_left(self) -> str:
        to_go = f"{self._total - self._done} to go"
        if self._seconds_left is None or self._done == self._total:
            return to_go
        return f"{to_go}, about {rough_duration(self._seconds_left)} left"
