"""Runs on someone else's Ray: two nodes on loopback that cannot open the run's files."""

import os
import shutil
import signal
import sys
from dataclasses import replace

import numpy as np
import psutil
import pytest

from ensemble.errors import InputError, TrainingError
from ensemble.scheduling.task import perform
from support import ROOT

from .rig import alive, files_in, install_scripted, on_linux, outcome, scripted, wait_until, with_local_ray
from .rig.moments import MEMBERS, wait_for_a_random_epoch

pytestmark = [on_linux, with_local_ray]


def trained_on_the_cluster(bench):
    entries = bench.journal()
    return bool(entries) and all("plasma" in entry["ratings"] for entry in entries)


def test_two_nodes_give_the_bytes_of_one_process_and_get_the_ratings_once_each(bench, nodes):
    members = {label: scripted(label, rate=rate) for label, rate in zip("abcd", (0.1, 0.2, 0.3, 0.4), strict=True)}
    members["factors"] = {"model": "brismf", "factors": 6, "epochs": 8, "residual_of": "a", "corrections": ["q"]}
    experiment = bench.experiment(members)
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.run_in_background(experiment, nodes.resources), "a", "b")
    bench.let_go("a", "b")
    run.finish()
    assert outcome(bench.out) == expected
    assert trained_on_the_cluster(bench)
    copies = {(entry["parent"], entry["ratings"]) for entry in bench.journal()}
    assert len(copies) == len(dict(copies)) == 2
    written = b"".join(files_in(bench.out).values())
    assert nodes.token.encode() not in written
    assert nodes.address.encode() not in written


def test_a_lost_nodes_member_carries_on_elsewhere(bench, nodes, request):
    experiment = bench.experiment({"a": scripted("a"), "b": scripted("b", rate=0.1)})
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.run_in_background(experiment, nodes.resources), "a", "b")
    run.wait_until(lambda: len(bench.checkpoints()) == 2)
    nodes.order("kill a node")
    request.addfinalizer(lambda: nodes.order("add a node"))
    run.wait_until(lambda: "its worker was lost" in run.output)
    bench.let_go("a", "b")
    run.finish()
    assert bench.trained() == ["a", "b"]
    assert outcome(bench.out) == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_a_node_lost_at_any_moment_changes_no_byte(seed, bench, nodes, request):
    experiment = bench.experiment(MEMBERS, refit=True)
    expected = bench.undisturbed(experiment)
    run = bench.run_in_background(experiment, nodes.resources)
    wait_for_a_random_epoch(run, bench, np.random.default_rng([seed, 3]))
    nodes.order("kill a node")
    request.addfinalizer(lambda: nodes.order("add a node"))
    run.finish()
    assert outcome(bench.out) == expected
    assert not list(bench.out.rglob(".partial-*"))
    assert not list(bench.out.glob("cache/checkpoint-*"))


def test_a_run_waits_for_a_cpu_and_uses_only_those_that_are_free(bench, nodes, monkeypatch):
    """The cluster is named only as `ray job submit` names it."""
    monkeypatch.setenv("RAY_ADDRESS", nodes.address)
    monkeypatch.setattr(nodes.resources, "address", None)
    monkeypatch.setattr("ensemble.scheduling.scheduler._SECONDS_OF_SILENT_WAITING", 0)
    nodes.resources.release()
    nodes.order("take a CPU")
    nodes.order("take a CPU")
    run = bench.run_in_background(bench.experiment("ab"), nodes.resources)
    try:
        run.wait_until(lambda: "Waiting for a free CPU" in run.output)
    finally:
        nodes.order("free a CPU")
    try:
        assert "trying again" not in run.finish()
    finally:
        nodes.order("free a CPU")
    assert trained_on_the_cluster(bench)
    assert len({entry["pid"] for entry in bench.journal()}) == 1


@pytest.mark.slow
def test_a_node_that_cannot_start_workers_is_passed_over(bench, nodes):
    nodes.resources.release()
    nodes.order("kill a node")
    nodes.order("add a broken node")
    try:
        output = bench.run_in_background(bench.experiment("abc"), nodes.resources).finish()
    finally:
        nodes.resources.release()
        nodes.order("kill a node")
        nodes.order("add a node")
    assert "no numba here" in output


def test_a_task_that_was_made_for_other_code_trains_nothing(bench, monkeypatch):
    def on_a_node_with_other_code(task, stage, emit):
        perform(replace(task.for_another_machine(), code="another version"), stage, emit)

    monkeypatch.setattr("ensemble.scheduling.backend.perform", on_a_node_with_other_code)
    with pytest.raises(TrainingError, match="has other versions"):
        bench.run(bench.experiment("a"))
    assert not bench.journal()


@pytest.mark.slow
def test_a_node_with_other_code_trains_nothing(bench, nodes, tmp_path, monkeypatch):
    nodes.resources.release()
    edited = install_scripted(tmp_path / "edited")
    with (edited / "scripted.py").open("a") as source:
        source.write("# edited\n")
    monkeypatch.syspath_prepend(edited)
    monkeypatch.setenv("RAY_ADDRESS", nodes.address)
    with pytest.raises(TrainingError, match="has other versions"):
        bench.run(bench.experiment("a"), workers=1)
    assert not bench.journal()


_USERS_SCRIPT = """
import os, sys
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_ENABLE_AUTO_CONNECT="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0")
import ensemble, ray

address = sys.argv[1]
assert address.removeprefix("ray://").startswith("127.0.0.1:")
ray.init(address=address)  # which puts the current folder first on the workers' path
assert ensemble.run("experiment.yaml", "out", {options}).succeeded
assert ray.is_initialized() and ray.nodes()
"""


def test_a_programs_own_connection_is_used_even_with_one_worker_and_left_open(bench, nodes, tmp_path):
    nodes.resources.release()
    bench.experiment("a")
    bench.folder = shutil.copytree(bench.folder, tmp_path / "shared")  # the nodes can read this one
    for name in ("blend", "members"):
        (bench.folder / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "script.py").write_text(_USERS_SCRIPT.format(options="workers=1, address=address"))
    run = bench.start(sys.executable, tmp_path / "script.py", nodes.address)
    run.finish()
    assert not run.descendants
    assert trained_on_the_cluster(bench)
    packages = {path for entry in bench.journal() for path in entry["packages"]}
    assert packages == {str(ROOT / name / "__init__.py") for name in ("blend", "members")}


@pytest.mark.slow
@pytest.mark.parametrize("connected_by", ["the address", "the program"])
def test_ray_client_gives_the_same_bytes(connected_by, bench, nodes):
    pytest.importorskip("grpc", reason="needs ray[client]")
    nodes.resources.release()
    built_on_a = {"model": "brismf", "factors": 6, "epochs": 8, "residual_of": "a"}
    experiment = bench.experiment({"a": scripted("a"), "b": scripted("b", rate=0.1), "c": built_on_a})
    expected = bench.undisturbed(experiment)
    address = f"ray://127.0.0.1:{nodes.order('serve clients')}"
    if connected_by == "the address":
        assert bench.run(experiment, workers=2, address=address).succeeded
    else:
        bench.start(sys.executable, "-c", _USERS_SCRIPT.format(options=""), address).finish()
    assert trained_on_the_cluster(bench)
    assert outcome(bench.out) == expected


@pytest.mark.slow
def test_a_wrong_token_is_refused(bench, nodes, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with pytest.raises(InputError, match=f"could not join the Ray cluster at {nodes.address}") as refusal:
        bench.run(bench.experiment("a"), address=nodes.address)
    assert "0" * 64 not in str(refusal.value)


@pytest.mark.slow
def test_a_killed_command_leaves_no_worker_on_the_cluster(bench, nodes):
    nodes.resources.release()
    run = bench.hold(lambda: bench.start_run(bench.experiment("ab"), "--address", nodes.address), "a", "b")
    processes = [*run.look(), *(psutil.Process(entry["pid"]) for entry in bench.journal(epoch=2))]
    os.killpg(run.process.pid, signal.SIGKILL)
    wait_until(lambda: not any(alive(process) for process in processes), 30)
