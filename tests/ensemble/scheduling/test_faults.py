"""Runs on a local Ray and in one process, while their workers, or they themselves, are killed or stopped."""

import contextlib
import json
import os
import signal
import sys
import time

import numpy as np
import pytest

import ensemble
from ensemble.storage.run_folder import LEDGER

from .rig import DRIVER, on_linux, on_two_cores, outcome, scripted

pytestmark = [on_linux, on_two_cores]

MEMBERS = {
    "a": scripted("a", pause=0.03, epochs=8),
    "b": scripted("b", pause=0.03, epochs=6, rate=0.1),
    "factors": {"model": "brismf", "factors": 6, "epochs": 8, "residual_of": "b", "corrections": ["q"]},
}
EPOCHS = 2 * (8 + 6)  # of the scripted members, with the refit
STOP_SECONDS = 15  # on a busy machine


def moments(victim, in_ci, count):
    return [pytest.param(victim, seed, marks=() if seed < in_ci else pytest.mark.slow) for seed in range(count)]


@pytest.mark.parametrize(
    ("victim", "seed"), [*moments("worker", 1, 8), *moments("driver", 1, 12), *moments("node", 1, 8)]
)
def test_a_kill_at_any_moment_changes_no_byte(victim, seed, bench, request):
    rng = np.random.default_rng([seed, len(victim), ord(victim[0])])
    experiment = bench.experiment(MEMBERS, refit=True)
    expected = bench.undisturbed(experiment)
    nodes = request.getfixturevalue("nodes") if victim == "node" else None
    command = [*DRIVER, experiment, bench.out, *([nodes.address] if nodes else [])]

    run, epochs = bench.start(*command), rng.integers(1, EPOCHS - 4)
    if victim == "driver" and seed % 4 == 1:  # while Ray starts
        run.wait_until(run.look)
        time.sleep(rng.uniform(0, 1))
    elif victim == "driver" and seed % 4 == 2:  # while it writes its results
        run.wait_until(lambda: "(0 to go)" in run.output and "probe.parquet" in (bench.out / LEDGER).read_text())
        time.sleep(rng.uniform(0, 0.03))
    else:
        run.wait_until(lambda: len(bench.journal()) >= epochs)
        time.sleep(rng.uniform(0, 0.03))

    if victim == "driver":
        run.look()
        run.process.kill()
        assert run.process.wait() == -signal.SIGKILL
        bench.assert_nothing_left(run)
        run = bench.start(*command)
    elif nodes:
        nodes.order("kill a node")
        request.addfinalizer(lambda: nodes.order("add a node"))
    else:
        with contextlib.suppress(ProcessLookupError):  # on a busy machine the moment may come too late
            os.kill(bench.journal()[-1]["pid"], signal.SIGKILL)
    run.finish()
    assert outcome(bench.out) == expected
    assert not list(bench.out.rglob(".partial-*")) and not list(bench.out.glob("cache/checkpoint-*"))


def test_a_killed_worker_carries_on_from_its_checkpoint(bench):
    """The member is several chunks long, and another is built on it."""
    members = {"a": scripted("a", ballast=10**7), "b": scripted("b"), "c": scripted("c", residual_of="a")}
    experiment = bench.experiment(members)
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.start(*DRIVER, experiment, bench.out), "a")
    run.wait_until(lambda: list(bench.out.glob("cache/checkpoint-*/manifest.json")) and "b: done" in run.output)
    os.kill(bench.journal("a")[-1]["pid"], signal.SIGKILL)
    bench.order("a", "")
    assert "a: its worker was lost" in run.finish()
    assert bench.trained() == ["a", "b", "c"]
    assert outcome(bench.out) == expected


def test_members_that_fail_for_good_are_named_and_the_rest_blend(bench):
    orders = {"diverges": "diverge", "raises": "no luck", "exits": "exit", "crashes": "crash", "breaks": "interrupt"}
    for label, order in orders.items():
        bench.order(label, order)
    members = {label: scripted(label) for label in ["a", *orders]}
    members |= {"b": scripted("b", rate=0.1), "builds": scripted("builds", residual_of="raises")}
    run = bench.start_run(bench.experiment(members), "--workers", 2)
    output = run.finish(status=1)

    reasons = {
        "diverges": "it diverged",
        "raises": "RuntimeError: no luck",
        "exits": "SystemExit: gone",
        "crashes": "its worker was lost",
        "breaks": "KeyboardInterrupt",
        "builds": "it needs 'raises'",
    }
    for name, reason in reasons.items():
        assert f"Member {name!r} is missing: {reason}" in output
    assert len(bench.journal("crashes", 0)) == 4 and len(bench.journal("raises", 0)) == 1
    results = json.loads((bench.out / "results.json").read_text())
    assert {failure["name"] for failure in results["failures"]} == reasons.keys()
    assert {row["name"] for row in results["leaderboard"]} == {"a", "b", "blend"}
    assert "no luck" in (bench.out / "report.html").read_text()
    assert np.isfinite(ensemble.load(bench.out).predict(["u1"], ["i1"])).all()
    assert not run.look() and not list(bench.temporary.glob("ray*"))


@pytest.mark.parametrize(
    ("number", "moment"),
    [
        (signal.SIGINT, "Ray starts"),
        (signal.SIGTERM, "workers train"),
        (signal.SIGINT, "a kernel runs"),
        pytest.param(signal.SIGTERM, "Ray starts", marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, "workers train", marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, "a kernel runs", marks=pytest.mark.slow),
    ],
)
def test_a_signal_stops_the_command_and_leaves_nothing(number, moment, bench):
    experiment = bench.experiment("ab")
    for label in "ab":
        bench.order(label, "stay deaf" if moment == "a kernel runs" else "wait")
    run = bench.start_run(experiment, "--workers", 1 if moment == "a kernel runs" else 2)
    run.wait_until(lambda: len(run.look()) > 2 if moment == "Ray starts" else bench.journal(epoch=2))
    time.sleep(0.1)
    os.killpg(run.process.pid, number)  # as a terminal does
    assert run.finish(128 + number, STOP_SECONDS).endswith("Stopped\n")
    bench.assert_nothing_left(run)


def test_killing_the_whole_process_group_leaves_nothing(bench):
    run = bench.hold(lambda: bench.start_run(bench.experiment("ab"), "--workers", 2), "a", "b")
    assert len(run.look()) > 4 and list(bench.temporary.glob("ray*"))
    os.killpg(run.process.pid, signal.SIGKILL)
    bench.assert_nothing_left(run)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_a_local_ray_that_dies_is_started_again(name, bench):
    experiment = bench.experiment("ab")
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.start_run(experiment, "--workers", 2), "a", "b")
    next(process for process in run.look() if process.name() == name).kill()
    run.wait_until(lambda: "Starting Ray again" in run.output)
    for label in "ab":
        bench.order(label, "")
    run.finish()
    bench.assert_nothing_left(run)
    assert outcome(bench.out) == expected


_INTERRUPTED_PROGRAM = """
import os, signal, sys, ensemble, psutil
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts out ignoring it
try:
    ensemble.run(*sys.argv[1:], workers=2)
except KeyboardInterrupt:
    print("left:", psutil.Process().children())
os.remove(os.environ["SCRIPTED_CONTROL"] + "/a")
assert ensemble.run(*sys.argv[1:], workers=2).succeeded
"""


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 0.3, 0.8, 3])
def test_a_program_can_run_again_after_ctrl_c(delay, bench):
    bench.order("a", "wait")
    run = bench.start(sys.executable, "-c", _INTERRUPTED_PROGRAM, bench.experiment("ab"), bench.out)
    run.wait_until(run.look)
    time.sleep(delay)
    run.process.send_signal(signal.SIGINT)
    assert "left: []" in run.finish()
