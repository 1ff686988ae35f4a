"""Runs on someone else's Ray: two nodes on loopback that cannot open the run's files."""

import os
import shutil
import signal
import socket
import sys

import psutil
import pytest

from ensemble.errors import InputError
from ensemble.scheduling.cluster import joined_ray
from support import ROOT

from .rig import DRIVER, alive, install_scripted, on_linux, outcome, scripted, wait_until

pytestmark = on_linux


def test_two_nodes_give_the_bytes_of_one_process_and_get_the_ratings_once_each(bench, nodes):
    members = {label: scripted(label, rate=rate) for label, rate in zip("abcd", (0.1, 0.2, 0.3, 0.4), strict=True)}
    members["factors"] = {"model": "brismf", "factors": 6, "epochs": 8, "residual_of": "a", "corrections": ["q"]}
    experiment = bench.experiment(members)
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.start_run(experiment, "--address", nodes.address), "a", "b")
    for label in "ab":
        bench.order(label, "")
    run.finish()
    assert outcome(bench.out) == expected
    copies = {(entry["parent"], entry["ratings"]) for entry in bench.journal()}
    assert len(copies) == len(dict(copies)) == 2 and all("plasma" in copy for _, copy in copies)
    record = b"".join(path.read_bytes() for path in bench.out.rglob("*") if path.is_file())
    assert nodes.token["RAY_AUTH_TOKEN"].encode() not in record and nodes.address.encode() not in record


def test_a_lost_nodes_member_carries_on_elsewhere(bench, nodes):
    experiment = bench.experiment({"a": scripted("a"), "b": scripted("b", rate=0.1)})
    expected = bench.undisturbed(experiment)
    run = bench.hold(lambda: bench.start(*DRIVER, experiment, bench.out, nodes.address), "a", "b")
    run.wait_until(lambda: len(list(bench.out.glob("cache/checkpoint-*/manifest.json"))) == 2)
    nodes.order("kill a node")
    try:
        run.wait_until(lambda: "its worker was lost" in run.output)
        for label in "ab":
            bench.order(label, "")
        run.finish()
    finally:
        nodes.order("add a node")
    assert bench.trained() == ["a", "b"]
    assert outcome(bench.out) == expected


def test_a_run_waits_for_a_cpu_and_uses_only_those_that_are_free(bench, nodes):
    nodes.order("take a CPU")
    nodes.order("take a CPU")
    run = bench.start(*DRIVER, bench.experiment("ab"), bench.out, nodes.address)
    try:
        run.wait_until(lambda: "Waiting for a free CPU" in run.output)
    finally:
        nodes.order("free a CPU")
    try:
        assert "trying again" not in run.finish()
    finally:
        nodes.order("free a CPU")
    assert len({entry["pid"] for entry in bench.journal()}) == 1


@pytest.mark.slow
def test_a_node_that_cannot_start_workers_is_passed_over(bench, nodes):
    nodes.order("kill a node")
    nodes.order("add a broken node")
    try:
        output = bench.start(*DRIVER, bench.experiment("abc"), bench.out, nodes.address).finish()
    finally:
        nodes.order("kill a node")
        nodes.order("add a node")
    assert "no numba here" in output


def test_a_node_with_other_code_trains_nothing(bench, nodes, tmp_path):
    edited = install_scripted(tmp_path / "edited")
    with (edited / "scripted.py").open("a") as source:
        source.write("# edited\n")
    bench.environment["PYTHONPATH"] = os.pathsep.join([str(edited), bench.environment["PYTHONPATH"]])
    assert "has other versions" in bench.start_run(bench.experiment("a"), "--address", nodes.address).finish(status=1)
    assert not bench.journal()


def test_a_wrong_token_is_refused(bench, nodes):
    bench.environment["RAY_AUTH_TOKEN"] = "0" * 64
    output = bench.start_run(bench.experiment("a"), "--address", nodes.address).finish(status=2)
    assert f"could not join the Ray cluster at {nodes.address}" in output and "0" * 64 not in output


_USERS_SCRIPT = """
import os, sys
import ensemble
from ensemble.scheduling import cluster

cluster._StaysEmpty = list  # as with a user's own connection, the current folder comes first on the workers' path
with cluster.joined_ray(sys.argv[1]):
    assert ensemble.run("experiment.yaml", "out").succeeded
    ray = sys.modules["ray"]
    assert os.getcwd() in ray.get(ray.remote(lambda: sys.path[:2]).remote())
"""


def test_a_ray_that_the_user_started_is_used_and_left_running(bench, nodes, tmp_path):
    bench.experiment("ab")
    folder = tmp_path / "shared"  # the nodes can read this one
    bench.folder = shutil.copytree(bench.folder, folder)
    for name in ("blend", "members"):
        (folder / f"{name}.py").write_text("raise SystemExit('the wrong module')")
    (tmp_path / "script.py").write_text(_USERS_SCRIPT)
    bench.start(sys.executable, tmp_path / "script.py", nodes.address).finish()
    assert all("plasma" in entry["ratings"] for entry in bench.journal())
    assert {path for entry in bench.journal() for path in entry["packages"]} == {
        str(ROOT / name / "__init__.py") for name in ("blend", "members")
    }


@pytest.mark.slow
def test_a_killed_driver_leaves_no_worker_on_the_cluster(bench, nodes):

    run = bench.hold(lambda: bench.start_run(bench.experiment("ab"), "--address", nodes.address), "a", "b")
    workers = [psutil.Process(entry["pid"]) for entry in bench.journal(epoch=2)]
    run.process.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(alive, workers)), 30)


@pytest.mark.parametrize("listens", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_address_without_a_cluster_is_an_error(listens, bench):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        output = bench.start_run(bench.experiment("a"), "--address", address).finish(status=2)
    assert f"could not join the Ray cluster at {address}" in output


@pytest.mark.parametrize("address", ["", "local", "localhost", "ray://localhost:10001", "localhost:99999", ":6379"])
def test_an_address_must_be_a_host_and_port(address):
    with pytest.raises(InputError, match="host:port"), joined_ray(address):
        pass
