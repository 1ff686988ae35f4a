"""Commands and programs that are killed or stopped, with a local Ray and without."""

import os
import signal
import sys
import time

import numpy as np
import pytest

from ensemble.storage.run_folder import LEDGER

from .rig import ENSEMBLE, on_linux, outcome, with_local_ray
from .rig.moments import MEMBERS, wait_for_a_random_epoch

pytestmark = on_linux

STOP_SECONDS = 15  # on a busy machine

_WITH_CHECKPOINTS = """
import sys
from pathlib import Path
from ensemble.experiment.files import load_experiment
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources

with Resources(2, checkpoint_seconds=0) as resources:
    experiment = load_experiment(Path(sys.argv[1]))
    run_experiment(experiment, Path(sys.argv[2]), resources, Progress(True), RunOptions(report=False))
"""


@with_local_ray
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))])
def test_a_program_killed_at_any_moment_leaves_nothing_and_loses_no_byte(seed, bench):
    rng = np.random.default_rng([seed, 2])
    experiment = bench.experiment(MEMBERS, refit=True)
    run = bench.start(sys.executable, "-P", "-c", _WITH_CHECKPOINTS, experiment, bench.out)
    if seed % 4 == 1:  # while Ray starts
        run.wait_until(run.look)
        time.sleep(rng.uniform(0, 2))
    elif seed % 4 == 2:  # while it writes its results
        run.wait_until(lambda: "(0 to go)" in run.output and "probe.parquet" in (bench.out / LEDGER).read_text())
        time.sleep(rng.uniform(0, 0.03))
    else:
        wait_for_a_random_epoch(run, bench, rng)
        assert run.named("raylet")
        assert list(bench.temporary.glob("ray*"))

    run.look()
    os.killpg(run.process.pid, signal.SIGKILL)
    run.process.wait()
    bench.assert_nothing_left(run)
    assert bench.run(experiment).succeeded
    assert outcome(bench.out) == bench.undisturbed(experiment)
    assert not list(bench.out.rglob(".partial-*"))
    assert not list(bench.out.glob("cache/checkpoint-*"))


def assert_stops(run, bench, number):
    os.killpg(run.process.pid, number)  # as a terminal does
    assert run.finish(128 + number, STOP_SECONDS).endswith("Stopped\n")
    bench.assert_nothing_left(run)


def one_by_default(first, second):
    return pytest.mark.parametrize("number", [first, pytest.param(second, marks=pytest.mark.slow)])


_IN_A_HURRY = "from ensemble.cli import main, stopping; stopping._SECONDS_TO_CLEAR_UP = 0.2; main()"


@one_by_default(signal.SIGTERM, signal.SIGINT)
def test_a_signal_stops_the_command_while_a_kernel_runs(number, bench):
    bench.order("a", "stay deaf")
    options = ["--out", bench.out, "--workers", 1]
    run = bench.start(sys.executable, "-P", "-c", _IN_A_HURRY, "run", bench.experiment("a"), *options)
    run.wait_until(lambda: bench.journal(epoch=2))
    time.sleep(0.1)
    assert_stops(run, bench, number)


@with_local_ray
@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("moment", ["Ray starts", "workers train"])
def test_a_signal_stops_the_command_and_its_ray(moment, number, bench):
    bench.order("a", "wait")
    run = bench.start_run(bench.experiment("ab"), "--workers", 2)
    run.wait_until(lambda: run.named("gcs_server") if moment == "Ray starts" else bench.journal("a", 2))
    assert_stops(run, bench, number)


# Without prctl, Ray does what it does on macOS: it moves its caller to a process group of its own.
_AS_ON_MACOS = """
import ctypes, os
find, setpgrp = ctypes.CDLL.__getitem__, os.setpgrp
def without_prctl(library, name):
    if name == "prctl":
        raise AttributeError(name)
    return find(library, name)
def noted_setpgrp():
    open(os.environ["SCRIPTED_CONTROL"] + "/setpgrp", "w").close()
    setpgrp()
ctypes.CDLL.__getitem__, os.setpgrp = without_prctl, noted_setpgrp
"""
_MAKE = ["sh", "-c", 'trap : INT; "$@"; exit $?', "sh"]  # it leads the process group, and waits for the command


@with_local_ray
def test_ctrl_c_stops_a_starting_ray_under_make_on_macos(bench):
    bench.at_python_start(_AS_ON_MACOS)
    bench.order("a", "wait")
    run = bench.start(*_MAKE, *ENSEMBLE, "run", bench.experiment("ab"), "--out", bench.out, "--workers", 2)
    run.wait_until(lambda: run.named("gcs_server"))
    assert (bench.control / "setpgrp").exists()
    assert_stops(run, bench, signal.SIGINT)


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


@with_local_ray
@pytest.mark.slow
@pytest.mark.parametrize("delay", [0.1, 0.8, 2, 5])
def test_a_program_can_run_again_after_ctrl_c(delay, bench):
    bench.order("a", "wait")
    run = bench.start(sys.executable, "-c", _INTERRUPTED_PROGRAM, bench.experiment("ab"), bench.out)
    run.wait_until(run.look)
    time.sleep(delay)
    run.process.send_signal(signal.SIGINT)
    assert "left: []" in run.finish()
