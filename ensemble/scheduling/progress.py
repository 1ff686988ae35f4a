"""Progress on stderr: a live bar per member in a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Sequence
from typing import Any, Self

from ensemble.scheduling.jobs import Job
from ensemble.scheduling.task import EpochDone
from ensemble.text import printable

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.rmse_factor = 1.0  # from the working scale to the user's
        self._bars: Any = None
        self._bar_of: dict[Job, Any] = {}
        self._last_line: dict[Job, float] = {}
        self._rmse: dict[Job, str] = {}
        self._left = 0

    def __enter__(self) -> Self:
        if self.shown and sys.stderr.isatty():
            from rich import console, progress

            name, status = (
                progress.TextColumn(f"{{task.{field}}}", markup=False) for field in ("description", "fields[status]")
            )
            columns = name, progress.BarColumn(), status, progress.TimeElapsedColumn()
            self._bars = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    def say(self, text: str) -> None:
        if self.shown:
            print(printable(text), file=sys.stderr, flush=True)

    def plan(self, jobs: Sequence[Job], missing: Sequence[Job]) -> None:
        self._left = len(missing)
        if len(missing) < len(jobs):
            self.say(f"Reusing {len(jobs) - len(missing)} of {len(jobs)} fits")

    def _label(self, job: Job) -> str:
        return printable(job.member.name + (f" ({job.stage.name})" if job.chooser else ""))

    def started(self, job: Job) -> None:
        self._last_line[job] = time.monotonic()
        if self._bars and job not in self._bar_of:
            self._bar_of[job] = self._bars.add_task(self._label(job), total=None, status="")

    def advanced(self, job: Job, event: EpochDone) -> None:
        if event.probe_rmse is not None:
            self._rmse[job] = f", probe RMSE {event.probe_rmse * self.rmse_factor:.4f}"
        status = f"epoch {event.epoch} of {event.planned}{self._rmse.get(job, '')}"
        if self._bars:
            self._bars.update(self._bar_of[job], completed=event.epoch, total=event.planned, status=status)
        elif time.monotonic() - self._last_line[job] > _SECONDS_BETWEEN_LINES:
            self._last_line[job] = time.monotonic()
            self.say(f"{self._label(job)}: {status}")

    def ended(self, job: Job) -> None:
        self._left -= 1
        if job in self._bar_of:
            self._bars.remove_task(self._bar_of.pop(job))
        outcome = f"done in {job.about['seconds']:.1f} s" if job.about else f"failed: {job.failure}"
        self.say(f"{self._label(job)}: {outcome} ({self._left} to go)")
