"""Runs on a local Ray while its workers are killed or its members fail. The tests share one Ray."""

import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

import ensemble
from ensemble.experiment.files import parse_experiment
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources

from .rig import alive, on_linux, outcome, scripted, with_local_ray
from .rig.moments import MEMBERS, kill_latest_worker, wait_for_a_random_epoch

pytestmark = [on_linux, with_local_ray]

OWN_MODEL = """
import os
from pathlib import Path

import numpy as np
from beside import SHRINKAGE

class ItemMeans:
    def __init__(self, log):
        self.log = log

    def fit(self, users, items, ratings):
        Path(self.log).write_text(str(os.getpid()))
        self.means = np.bincount(items, ratings - 3) / (np.bincount(items) + SHRINKAGE) + 3

    def predict(self, users, items):
        return self.means[items]
"""


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, list(sys.path), sys.excepthook, os.getpgrp(), "ray" in sys.modules


def test_a_run_changes_nothing_in_its_process_and_hands_on_freed_cores(bench, local_ray, monkeypatch):
    """This is the test that starts the Ray, from a thread, and with a relative path for its folder."""
    monkeypatch.chdir(bench.folder)
    before = process_state()
    bench.order("a", "wait for two threads")
    out = bench.out.relative_to(bench.folder)
    local_ray.release()
    run = bench.hold(lambda: bench.run_in_background(bench.experiment("ab"), local_ray, out), "b")
    run.wait_until(lambda: bench.journal("a", 2))
    assert process_state() == before
    bench.let_go("b")
    run.finish()
    assert process_state() == before
    assert [entry["threads"] for entry in bench.journal("a")] == [1, 1, 1, 2]
    assert {entry["folder"] for entry in bench.journal()} == {str(bench.folder)}
    assert os.getpid() not in {entry["pid"] for entry in bench.journal()}


def test_a_killed_worker_carries_on_from_its_checkpoint(bench, local_ray):
    """The member is several chunks long, and another is built on it."""
    members = {"a": scripted("a", ballast=9 * 10**6), "b": scripted("b"), "c": scripted("c", residual_of="a")}
    experiment = bench.experiment(members)
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.run_in_background(experiment, local_ray), "a")
    run.wait_until(lambda: "b: done" in run.output and bench.checkpoints())
    os.kill(bench.journal("a")[-1]["pid"], signal.SIGKILL)
    bench.let_go("a")
    assert "a: its worker was lost" in run.finish()
    assert bench.trained() == ["a", "b", "c"]
    assert outcome(bench.out) == expected


def test_members_that_fail_for_good_are_named_and_the_rest_blend(bench, local_ray, monkeypatch):
    monkeypatch.setattr("ensemble.scheduling.scheduler._TRIES", 2)  # each costs a new worker
    monkeypatch.setattr(local_ray, "checkpoint_seconds", 600)
    orders = {"diverges": "diverge", "raises": "no luck", "exits": "exit", "crashes": "crash", "breaks": "interrupt"}
    for label, order in orders.items():
        bench.order(label, order)
    members = {label: scripted(label) for label in ["a", *orders]}
    members |= {"b": scripted("b", rate=0.1), "builds": scripted("builds", residual_of="raises")}
    run = bench.run_in_background(bench.experiment(members), local_ray, report=True)
    assert not run.result().succeeded

    reasons = {
        "diverges": "it diverged",
        "raises": "RuntimeError: no luck",
        "exits": "SystemExit: gone",
        "crashes": "its worker was lost",
        "breaks": "KeyboardInterrupt",
        "builds": "it needs 'raises'",
    }
    for name, reason in reasons.items():
        assert f"{name}: failed: {reason}" in run.output
    assert len(bench.journal("crashes", 0)) == 2
    assert len(bench.journal("raises", 0)) == 1
    results = ensemble.Run.open(bench.out).results
    assert {failure.name for failure in results.failures} == reasons.keys()
    assert {row.name for row in results.leaderboard} == {"a", "b", "blend"}
    assert "no luck" in (bench.out / "report.html").read_text()
    assert np.isfinite(ensemble.load(bench.out).predict(["u1"], ["i1"])).all()


def test_a_users_own_models_train_on_workers(bench, local_ray):
    """One comes from a file, and one is a class that no worker could import. Each notes the process that fits it."""
    (bench.folder / "own.py").write_text(OWN_MODEL)
    (bench.folder / "beside.py").write_text("SHRINKAGE = 5\n")

    class UserMeans:
        def __init__(self, log):
            self.log = log

        def fit(self, users, items, ratings):
            Path(self.log).write_text(str(os.getpid()))
            self.means = np.bincount(users, ratings) / np.maximum(np.bincount(users), 1)

        def predict(self, users, items):
            return self.means[users]

    logs = {name: bench.root / f"{name}.log" for name in ("file", "class")}
    members = {
        "file": {"model": "own.py:ItemMeans", "log": str(logs["file"])},
        "class": {"model": UserMeans, "log": str(logs["class"])},
        "a": scripted("a"),  # its cost makes the run worth a Ray
    }
    keys = {"data": "ratings.csv", "split": {"probe": 0.1, "qualifying": 0.1}, "members": members}
    experiment = parse_experiment(keys, bench.folder, allow_code=True)

    def run(out, resources):
        options = RunOptions(report=False, more_to_come=True)
        assert run_experiment(experiment, out, resources, Progress(shown=False), options).succeeded
        return {int(log.read_text()) for log in logs.values()}

    with Resources(1) as alone:
        assert run(bench.folder / "alone", alone) == {os.getpid()}
    assert os.getpid() not in run(bench.out, local_ray)
    assert outcome(bench.out) == outcome(bench.folder / "alone")


def test_a_second_ray_starts_and_ends_beside_the_first(bench, local_ray):
    """As when two threads of a program each call `run`. The second is on loopback too, with a token of its own."""
    first = bench.hold(lambda: bench.run_in_background(bench.experiment("ab"), local_ray), "a")
    first_processes = set(psutil.Process().children(recursive=True))
    before = process_state()
    runs = []
    experiment = bench.experiment("cd")
    second = threading.Thread(target=lambda: runs.append(bench.run(experiment, bench.folder / "second", workers=2)))
    bench.order("c", "wait")
    second.start()
    first.wait_until(lambda: bench.journal("c", 2) or not second.is_alive())

    raylets = [psutil.Process(bench.journal(label)[0]["parent"]) for label in "ac"]
    assert all("--node_ip_address=127.0.0.1" in raylet.cmdline() for raylet in raylets)
    assert len({raylet.environ()["RAY_AUTH_TOKEN"] for raylet in raylets}) == 2
    bench.let_go("c")
    second.join()
    assert runs[0].succeeded
    assert set(psutil.Process().children()) <= first_processes
    assert process_state() == before
    bench.let_go("a")
    first.finish()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_worker_killed_at_any_moment_changes_no_byte(seed, bench, local_ray):
    experiment = bench.experiment(MEMBERS, refit=True)
    expected = bench.undisturbed(experiment)
    run = bench.run_in_background(experiment, local_ray)
    wait_for_a_random_epoch(run, bench, np.random.default_rng([seed, 1]))
    kill_latest_worker(bench)
    run.finish()
    assert outcome(bench.out) == expected
    assert not list(bench.out.rglob(".partial-*"))
    assert not list(bench.out.glob("cache/checkpoint-*"))


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["raylet", "gcs_server", "driver"])
def test_a_local_ray_that_dies_is_started_again(victim, bench, local_ray):
    experiment = bench.experiment("ab")
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.run_in_background(experiment, local_ray), "a", "b")
    driver = psutil.Process(bench.journal()[0]["parent"]).parent()
    processes = {process.name(): process for process in driver.children()} | {"driver": driver}
    processes[victim].kill()
    run.wait_until(lambda: "Starting Ray again" in run.output)
    assert not any(alive(process) for process in processes.values())
    bench.let_go("a", "b")
    run.finish()
    assert outcome(bench.out) == expected
