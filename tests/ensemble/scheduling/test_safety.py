"""What a local run opens to the network, and what a stranger's files can and cannot do."""

import getpass
import io
import ipaddress
import json
import os
import pickle
import secrets
import socket
import sys

import numpy as np
import psutil
import pytest
import xxhash

import ensemble
from ensemble.errors import EnsembleError, InputError
from ensemble.experiment.files import load_experiment
from ensemble.storage.bundles import digest
from support import ROOT

from .rig import files_in, on_linux, on_two_cores, scripted

pytestmark = on_linux


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


@on_two_cores
def test_a_local_run_keeps_to_itself(bench, tmp_path):
    """One run, since each costs a start of Ray: its sockets, token, processes, imports and records."""
    for name in ("blend", "members", "ensemble", "scripted", "numpy", "ray", "psutil", "random", "sitecustomize"):
        (bench.folder / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'a').write(__name__)")
    secret = secrets.token_hex(8)
    (tmp_path / "home").mkdir()
    bench.environment |= {"MY_PASSWORD": secret, "HOME": str(tmp_path / "home"), "RAY_AUTH_MODE": "disabled"}
    bench.environment |= {"RAY_ADDRESS": "127.0.0.1:1", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    run = bench.hold(lambda: bench.start_run(bench.experiment("ab"), "--workers", 2), "a", "b")

    processes = [run.process, *run.look()]
    sockets = [connection for process in processes for connection in process.net_connections("inet")]
    listening = [connection for connection in sockets if connection.status == psutil.CONN_LISTEN]
    assert len(listening) >= 5  # the store, the node, two workers and the driver
    assert all(is_loopback(address) for one in sockets for address in (one.laddr, one.raddr) if address)
    commands = [" ".join(process.cmdline()[:4]) for process in processes]
    assert not any("dashboard" in command.lower().partition(" --")[0] for command in commands)
    servers = [process.environ() for process in processes if process.name() in ("raylet", "gcs_server")]
    (token,) = {environment["RAY_AUTH_TOKEN"] for environment in servers}
    assert [environment["RAY_AUTH_MODE"] for environment in servers] == ["token"] * 2 and len(token) == 64
    assert not any(token in word for process in processes for word in process.cmdline())
    assert next(bench.temporary.glob("ray*")).stat().st_mode & 0o077 == 0

    gcs = next(process for process in processes if process.name() == "gcs_server")
    port = next(one.laddr.port for one in gcs.net_connections() if one.status == psutil.CONN_LISTEN)
    bench.environment |= {
        "RAY_AUTH_TOKEN": "0" * 64,
        "RAY_AUTH_MODE": "token",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    stranger = bench.start_run(bench.experiment("ab"), "--address", f"127.0.0.1:{port}", "--out", tmp_path / "other")
    assert "authentication" in stranger.finish(status=2).lower()

    for label in "ab":
        bench.order(label, "")
    written = run.finish().encode() + b"".join(files_in(bench.out).values())
    assert not (tmp_path / "imported").exists() and not (tmp_path / "home" / ".ray").exists()
    assert {path for entry in bench.journal() for path in entry["packages"]} == {
        str(ROOT / name / "__init__.py") for name in ("blend", "members")
    }
    assert token.encode() not in written and secret.encode() not in written
    record = (bench.out / "record.json").read_text()
    assert not any(f'"{text}"' in record for text in (getpass.getuser(), socket.gethostname())) and "/" not in record


_IMPORTS_RAY_FIRST = """
import os, sys
from ensemble.scheduling import cluster
os.environ.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)
ray = cluster._import_ray(local=False)
cluster.LocalRay = None  # so that a fault in the guard starts nothing
import ensemble
assert ensemble.run(*sys.argv[1:], workers=2).succeeded and not ray.is_initialized()
"""


@on_two_cores
def test_a_ray_imported_with_outward_settings_is_not_started(bench):
    run = bench.start(sys.executable, "-c", _IMPORTS_RAY_FIRST, bench.experiment("ab"), bench.out)
    assert "members train one at a time" in run.finish()


def laughs(nest):
    return "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {nest(', '.join([f'*a{n}'] * 9))}\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (laughs(lambda aliases: f"[{aliases}]"), "aliases expand"),
        (laughs(lambda aliases: f"{{<<: [{aliases}]}}"), "aliases expand"),
        ("members: &loop {a: *loop}", "aliases expand"),
        (f"title: &long {'x' * 500_000}\nmembers: {{a: {{model: brismf, x: [{'*long, ' * 5000}]}}}}", "aliases expand"),
        ("[" * 100_000, "not valid YAML"),
        ("#" * 2**21, "at most 1 MiB"),
        (
            f"members: {{a: {{model: brismf, {''.join(f'k{n}: {{grid: [1, 2]}}, ' for n in range(60))}}}}}",
            "at most 1000",
        ),
        ("title: !!python/object/apply:os.mkdir [ran]", "not valid YAML"),
        ("members: {a: {model: 'this:s'}}", "there is no member"),
    ],
    ids=["lists", "merges", "loop", "long text", "deep", "large", "grid", "tag", "module"],
)
def test_a_hostile_experiment_is_refused(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "experiment.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_experiment(tmp_path / "experiment.yaml")
    assert not (tmp_path / "ran").exists() and "this" not in sys.modules


def test_no_name_in_an_experiment_becomes_a_path(bench, tmp_path):
    members = {name: scripted("a", rate=rate) for name, rate in (("../../x", 0.1), (str(tmp_path / "y"), 0.2))}
    experiment = bench.experiment(members, title="../z", blends={"../../../w": "least-squares"}, repeats=2)
    before = set(tmp_path.rglob("*"))
    assert bench.run(experiment).succeeded
    assert {path for path in set(tmp_path.rglob("*")) - before if not path.is_relative_to(bench.out)} == {
        bench.control / "journal"
    }


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def with_pickle(manifest, folder):
    file = io.BytesIO()
    np.save(file, np.array([Payload()]), allow_pickle=True)
    manifest["arrays"]["picks"] = name = f"array-{xxhash.xxh3_128_hexdigest(file.getvalue())}.npy"
    (folder / name).write_bytes(file.getvalue())


def with_plain_pickle(manifest, folder):
    manifest["arrays"]["picks"] = name = f"array-{xxhash.xxh3_128_hexdigest(pickle.dumps(Payload()))}.npy"
    (folder / name).write_bytes(pickle.dumps(Payload()))


def with_path(manifest, folder):
    manifest["arrays"]["picks"] = "../model/" + manifest["arrays"]["picks"]


def with_module(manifest, folder):
    manifest["about"]["members"][0]["model"] = "this:s"


def with_too_few_items(manifest, folder):
    del manifest["about"]["items"][5:]


def with_a_short_array(manifest, folder):
    manifest["arrays"]["member-0.biases"] = manifest["arrays"]["member-0.ballast"]


@pytest.mark.parametrize(
    "forge", [with_pickle, with_plain_pickle, with_path, with_module, with_too_few_items, with_a_short_array]
)
def test_a_forged_model_is_refused_even_with_the_right_hashes(forge, bench, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench.run(bench.experiment("a"))
    path = bench.out / "model" / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["digest"]
    path.write_text(json.dumps(manifest | {"digest": digest(manifest)}))
    ensemble.load(bench.out)
    forge(manifest, path.parent)
    path.write_text(json.dumps(manifest | {"digest": digest(manifest)}))
    with pytest.raises(EnsembleError, match=str(path.parent)):
        ensemble.load(bench.out)
    assert not (tmp_path / "ran").exists() and "this" not in sys.modules
