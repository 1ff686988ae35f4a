"""The estimate of the time left, on a simulated clock."""

import re
import sys
from types import SimpleNamespace

import pytest

from ensemble.scheduling import progress as progress_module
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.task import EpochDone
from ensemble.scheduling.time_left import TimeLeft, rough_duration
from members.contract import Cost


class FakeJob:
    about = failure = chooser = None

    def __init__(self, member, estimated_seconds):
        self.member = SimpleNamespace(name=member)
        self.cost = Cost(0, estimated_seconds)


def finish(time_left, job, seconds):
    time_left.started(job)
    job.about = {"seconds": seconds}
    time_left.ended(job)


def test_nothing_is_said_until_enough_has_been_measured():
    jobs = [FakeJob("tiny", 0.001), FakeJob("large", 100)]
    time_left = TimeLeft(jobs)
    assert time_left.seconds() is None
    finish(time_left, jobs[0], 3)  # which was all start-up
    assert time_left.seconds() is None


def test_a_member_goes_by_its_own_pace_and_others_by_that_of_all():
    jobs = [FakeJob("slow", 10), FakeJob("quick", 30), FakeJob("slow", 20), FakeJob("new", 100)]
    time_left = TimeLeft(jobs)
    finish(time_left, jobs[0], 50)
    finish(time_left, jobs[1], 30)
    assert time_left.seconds() == pytest.approx(20 * 5 + 100 * 2)
    jobs[3].failure = "it diverged"
    assert time_left.seconds() == pytest.approx(20 * 5)


def test_a_slow_first_fit_is_forgotten_after_the_second():
    jobs = [FakeJob("a", 10) for _ in range(3)]
    time_left = TimeLeft(jobs)
    finish(time_left, jobs[0], 50)
    finish(time_left, jobs[1], 4)
    assert time_left.seconds() == pytest.approx(4)


def test_jobs_that_run_side_by_side_share_the_time():
    jobs = [FakeJob(name, 10) for name in "abcd"]
    time_left = TimeLeft(jobs)
    time_left.started(jobs[1])
    finish(time_left, jobs[0], 20)
    assert time_left.seconds() == pytest.approx(3 * 20 / 2)


def test_epochs_that_a_checkpoint_repeats_do_not_count_towards_the_pace():
    job = FakeJob("a", 7)
    time_left = TimeLeft([job])
    time_left.started(job)
    for epoch in range(1, 51):
        time_left.advanced(job, epoch / 100, now=30)
    for epoch in range(51, 61):
        time_left.advanced(job, epoch / 100, now=30 + 2 * (epoch - 50))
    assert time_left.seconds() == pytest.approx(40 * 2)


def test_a_job_that_plans_more_epochs_never_gets_a_negative_time():
    jobs = [FakeJob("a", 10), FakeJob("b", 10)]
    time_left = TimeLeft(jobs)
    finish(time_left, jobs[0], 10)
    time_left.started(jobs[1])
    time_left.advanced(jobs[1], 18 / 20, now=0)
    time_left.advanced(jobs[1], 25 / 50, now=5)
    assert time_left.seconds() == pytest.approx(5)


@pytest.mark.parametrize(("seconds", "text"), [(0, "5 s"), (22, "25 s"), (90, "90 s"), (200, "3 min"), (9000, "2.5 h")])
def test_durations_are_rounded(seconds, text):
    assert rough_duration(seconds) == text


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(progress_module, "monotonic", lambda: clock.now)
    return clock


def train_two_members(clock, seconds_per_epoch):
    """Each has 100 epochs, and is estimated at a second in all."""
    jobs = [FakeJob("a", 1), FakeJob("b", 1)]
    with Progress(shown=True) as progress:
        progress.plan(jobs, jobs)
        for job in jobs:
            progress.started(job)
            for epoch in range(1, 101):
                clock.now += seconds_per_epoch
                progress.advanced(job, EpochDone(epoch, 100, None))
            job.about = {"seconds": 100 * seconds_per_epoch}
            progress.ended(job)


def test_plain_lines_show_the_time_left(clock, capsys):
    train_two_members(clock, seconds_per_epoch=3)
    lines = capsys.readouterr().err.splitlines()
    assert "a: epoch 20 of 100 (2 to go, about 9 min left)" in lines
    assert "a: done in 300.0 s (1 to go, about 5 min left)" in lines
    assert lines[-1] == "b: done in 300.0 s (0 to go)"


def test_a_short_run_shows_no_estimate(clock, capsys):
    train_two_members(clock, seconds_per_epoch=0.02)
    assert capsys.readouterr().err == "a: done in 2.0 s (1 to go)\nb: done in 2.0 s (0 to go)\n"


def test_the_bars_show_the_time_left(clock, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    train_two_members(clock, seconds_per_epoch=3)
    assert re.search(r"All fits [^\n]*1 to go, about 5 min left", capsys.readouterr().err)
