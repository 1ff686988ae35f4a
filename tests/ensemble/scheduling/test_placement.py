"""Where members train, for each mixture of options, variables and Rays. No Ray is started here."""

import importlib.metadata
import os
import socket
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

from ensemble.errors import InputError
from ensemble.scheduling import resources
from ensemble.scheduling.backend import InProcess
from ensemble.scheduling.cluster import connection
from ensemble.scheduling.cluster.backends import Cluster
from ensemble.scheduling.cluster.driver import Driver
from ensemble.scheduling.resources import Resources

from .rig import with_local_ray

ONE, OTHER = "one.invalid:6379", "other.invalid:6379"  # only stand-ins ever get these


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr("ensemble.scheduling.backend.CORES", 2)


@pytest.mark.parametrize(
    ("address", "variable", "running", "workers", "expected"),
    [
        (None, None, None, None, "a local Ray"),
        (None, None, None, 1, "this process"),
        (ONE, None, None, None, ONE),
        (ONE, None, None, 1, ONE),
        (ONE, OTHER, None, None, ONE),
        (None, ONE, None, None, ONE),
        (None, ONE, None, 1, ONE),
        (None, "", None, None, "a local Ray"),
        (None, "local", None, None, "a local Ray"),
        ("local", ONE, None, None, "a local Ray"),
        ("local", ONE, ONE, 1, "this process"),
        ("auto", ONE, None, None, ONE),
        ("auto", "local", None, None, "auto"),
        (None, None, ONE, None, "the program's Ray"),
        (None, None, ONE, 1, "this process"),
        (None, ONE, ONE, 1, "the program's Ray"),
        (ONE, None, ONE, 1, "the program's Ray"),
        ("auto", None, ONE, 1, "the program's Ray"),
        (OTHER, None, ONE, 1, OTHER),
        (OTHER, None, ONE, None, OTHER),
    ],
)
def test_a_cluster_that_is_named_is_never_passed_over(
    address, variable, running, workers, expected, two_cores, monkeypatch
):
    ray = SimpleNamespace(get_runtime_context=lambda: SimpleNamespace(gcs_address=running))
    monkeypatch.setattr(resources, "running_ray", lambda: ray if running else None)
    monkeypatch.setattr(Cluster, "of_the_program", lambda *_: "the program's Ray")
    monkeypatch.setattr(Driver, "joined", lambda address, *_: address)
    monkeypatch.setattr(Driver, "local", lambda *_: "a local Ray")
    if variable is not None:
        monkeypatch.setenv("RAY_ADDRESS", variable)
    wanted = Resources(workers, address)
    is_here = expected in ("this process", "a local Ray")
    assert (wanted.largest_task(0) is not None) == is_here
    backend = wanted.backend(overlapping_seconds=100 if is_here else 0, shared_bytes=0)
    assert ("this process" if isinstance(backend, InProcess) else backend) == expected


@pytest.mark.parametrize("address", ["", "localhost", "http://localhost:8265", "localhost:99999", ":6379", "ray://"])
def test_an_address_must_be_a_host_and_port(address, bench):
    with pytest.raises(InputError, match="host:port"):
        bench.run(bench.experiment("a"), address=address)


def test_joining_can_never_start_a_plain_ray(monkeypatch):
    seen = []
    ray = SimpleNamespace(init=lambda address, **_: seen.append((address, os.environ.get("RAY_ADDRESS"))))
    monkeypatch.setitem(sys.modules, "ray", ray)
    with mock.patch.dict(os.environ, RAY_ADDRESS="local"):
        connection.join("auto")
        with pytest.raises(InputError):
            connection.join("local")
    assert seen == [("auto", None)]


@pytest.mark.parametrize("named_by", ["the option", "the variable"])
@pytest.mark.parametrize("listens", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_address_without_a_cluster_is_an_error(listens, named_by, bench, monkeypatch):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        if named_by == "the variable":
            monkeypatch.setenv("RAY_ADDRESS", address)
        with pytest.raises(InputError, match=f"could not join the Ray cluster at {address}"):
            bench.run(bench.experiment("a"), workers=1, address=address if named_by == "the option" else None)
    assert not bench.journal()


def assert_trains_here_and_says_once(reason, bench, caplog):
    assert bench.run(bench.experiment("ab", repeats=2), workers=2).succeeded
    assert {entry["pid"] for entry in bench.journal()} == {os.getpid()}
    assert caplog.text.count("Members train one at a time") == 1
    assert reason in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="Windows starts no Ray of any release")
@pytest.mark.parametrize("release", ["2.60.1", "2.62.0", "2.610.0"])
def test_another_release_of_ray_is_not_started(release, bench, two_cores, monkeypatch, caplog):
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda name: release if name == "ray" else version(name))
    monkeypatch.setattr("ensemble.scheduling.cluster.driver.Janitor", None)  # a fault in the guard starts nothing
    assert_trains_here_and_says_once(f'this is {release} (pip install "ray==2.61.*"', bench, caplog)


@with_local_ray
def test_the_driver_checks_the_ray_that_it_really_imports(bench, tmp_path, monkeypatch, caplog):
    (tmp_path / "stand-in").mkdir()
    (tmp_path / "stand-in" / "ray.py").write_text("__version__ = '2.62.0'")
    monkeypatch.syspath_prepend(tmp_path / "stand-in")
    assert_trains_here_and_says_once("this is 2.62.0", bench, caplog)


@with_local_ray
def test_a_ray_that_was_imported_too_early_is_not_started(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace())
    with pytest.raises(connection.UnsafeStartError, match="before its loopback settings"), connection.safe_start():
        pass


class NoConnectionError(Exception):
    pass


def public_ray(free_cpus, private):
    """Two nodes of four CPUs, as Ray's public calls show them."""

    def not_connected():
        raise NoConnectionError("Ray has not been started yet")

    ray = SimpleNamespace(
        remote=lambda actor_class: actor_class,
        nodes=lambda: [{"NodeID": name, "Alive": True, "Resources": {"CPU": 4, "memory": 9}} for name in "ab"],
        available_resources=lambda: {"CPU": free_cpus} if free_cpus else {},
        get_runtime_context=lambda: SimpleNamespace(get_node_id=lambda: "a"),
        exceptions=SimpleNamespace(RaySystemError=NoConnectionError),
    )
    if private == "raise, as under Ray Client":
        ray._private = SimpleNamespace(state=SimpleNamespace(available_resources_per_node=not_connected))
    return ray


@pytest.mark.parametrize("private", ["are gone", "raise, as under Ray Client"])
@pytest.mark.parametrize(("free_cpus", "cores"), [(8, [4, 4]), (5, [4, 1]), (0, [0, 0])])
def test_a_cluster_needs_no_private_name(free_cpus, cores, private):
    cluster = Cluster(public_ray(free_cpus, private), cores=None, memory=None)
    assert [node.cores for node in cluster.nodes()] == cores
