"""How long some jobs will still take: their cost estimates, corrected by the pace so far. It is only ever shown."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ensemble.scheduling.jobs import Job

_SECONDS_TO_SETTLE = 1  # a job first compiles, or repeats the epochs of its checkpoint, and neither shows its pace
_LEAST_SHARE_MEASURED = 0.01  # of all the estimated work, before the pace is trusted


class _Mark(NamedTuple):
    time: float
    share_done: float


@dataclass
class _Run:
    """A running job that has reported an epoch."""

    first_heard: float
    settled: _Mark
    latest: _Mark


@dataclass
class _Pace:
    """How long some work really took, and how long it was estimated to take."""

    real_seconds: float = 0
    estimated_seconds: float = 0

    def add(self, real_seconds: float, estimated_seconds: float) -> None:
        self.real_seconds += real_seconds
        self.estimated_seconds += estimated_seconds


class TimeLeft:
    """Estimates err by a factor that differs between members, so a member's own pace is used as soon as it has one."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        self._running: dict[Job, _Run | None] = {}
        self._latest_done = {job.member.name: job for job in jobs if job.about}  # by member
        self._most_at_once = 1

    def started(self, job: Job) -> None:
        self._running[job] = None
        self._most_at_once = max(self._most_at_once, len(self._running))

    def advanced(self, job: Job, share_done: float, now: float) -> None:
        mark = _Mark(now, share_done)
        run = self._running[job] or _Run(first_heard=now, settled=mark, latest=mark)
        if now - run.first_heard < _SECONDS_TO_SETTLE:
            run.settled = mark
        run.latest = mark
        self._running[job] = run

    def ended(self, job: Job) -> None:
        self._running.pop(job, None)
        if job.about:
            self._latest_done[job.member.name] = job

    def seconds(self) -> float | None:
        """The wall time that is left, or None while too little has been measured to say."""
        by_member = self._paces()
        overall = _Pace()
        for pace in by_member.values():
            overall.add(pace.real_seconds, pace.estimated_seconds)
        if overall.estimated_seconds <= _LEAST_SHARE_MEASURED * sum(job.cost.seconds for job in self._jobs):
            return None
        job_seconds = 0.0
        for job in self._jobs:
            if job.about or job.failure:
                continue
            pace = by_member[job.member.name]
            if not pace.estimated_seconds:
                pace = overall
            run = self._running.get(job)
            share_left = 1 - run.latest.share_done if run else 1
            job_seconds += share_left * job.cost.seconds * pace.real_seconds / pace.estimated_seconds
        # The last jobs get the cores that the others free, so the whole keeps its speed to the end.
        return job_seconds / self._most_at_once

    def _paces(self) -> defaultdict[str, _Pace]:
        """By member, over the measured part of its running jobs and the one that finished last.

        Earlier ones are left out: the first may have compiled, and the machine's load may have changed since.
        """
        paces: defaultdict[str, _Pace] = defaultdict(_Pace)
        for name, job in self._latest_done.items():
            assert job.about
            paces[name].add(job.about["seconds"], job.cost.seconds)
        for job, run in self._running.items():
            if run and run.latest.share_done > run.settled.share_done:  # the share falls when more epochs are planned
                share_measured = run.latest.share_done - run.settled.share_done
                paces[job.member.name].add(run.latest.time - run.settled.time, share_measured * job.cost.seconds)
        return paces


def rough_duration(seconds: float) -> str:
    """With no more precision than an estimate has: `25 s`, `4 min` or `2.5 h`."""
    if seconds <= 90:
        return f"{5 * max(1, math.ceil(seconds / 5))} s"
    if seconds <= 90 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds / 3600:.1f} h"
