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

from .rig import files_in, on_linux, scripted, with_local_ray

pytestmark = on_linux


def is_loopback(address):
    ip = ipaddress.ip_address(address.ip)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback


# Every Python process of the run notes the hosts that it looks up, connects to or sends to.
_NOTES_CONTACTS = """
import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    with open(os.environ["SCRIPTED_CONTROL"] + "/contacts", "a") as contacts:
        print(host, file=contacts)
sys.addaudithook(note)
"""


def assert_on_loopback(processes):
    sockets = [connection for process in processes for connection in process.net_connections("inet")]
    listening = [connection for connection in sockets if connection.status == psutil.CONN_LISTEN]
    assert len(listening) >= 6  # the control store, the node, its agent, two workers and the driver
    addresses = [address for connection in sockets for address in (connection.laddr, connection.raddr) if address]
    assert all(is_loopback(address) for address in addresses)
    assert not any(word.endswith("dashboard.py") for process in processes for word in process.cmdline())


def token_of(run):
    environments = [server.environ() for server in [*run.named("raylet"), *run.named("gcs_server")]]
    assert [environment["RAY_AUTH_MODE"] for environment in environments] == ["token", "token"]
    (token,) = {environment["RAY_AUTH_TOKEN"] for environment in environments}
    return token


@with_local_ray
def test_a_local_run_keeps_to_itself(bench, tmp_path, monkeypatch):
    """One run, since each costs a start of Ray: its sockets, token, processes, imports and records."""
    for name in ("blend", "members", "ensemble", "scripted", "numpy", "ray", "psutil", "random", "sitecustomize"):
        (bench.folder / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'a').write(__name__)")
    secret = secrets.token_hex(8)
    (tmp_path / "home").mkdir()
    bench.at_python_start(_NOTES_CONTACTS)
    bench.environment |= {"MY_PASSWORD": secret, "HOME": str(tmp_path / "home"), "RAY_AUTH_MODE": "disabled"}
    bench.environment |= {"RAY_ADDRESS": "local", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    experiment = bench.experiment("ab")
    run = bench.hold(lambda: bench.start_run(experiment, "--workers", 2), "a", "b")

    processes = [run.process, *run.look()]
    assert_on_loopback(processes)
    token = token_of(run)
    assert len(token) == 64
    assert not any(token in word for process in processes for word in process.cmdline())
    assert next(bench.temporary.glob("ray*")).stat().st_mode & 0o077 == 0

    (gcs,) = run.named("gcs_server")
    port = next(one.laddr.port for one in gcs.net_connections() if one.status == psutil.CONN_LISTEN)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "0" * 64)
    with pytest.raises(InputError, match=r"(?i)authentication") as refusal:
        bench.run(experiment, tmp_path / "other", address=f"127.0.0.1:{port}")
    assert "0" * 64 not in str(refusal.value)

    bench.let_go("a", "b")
    written = run.finish().encode() + b"".join(files_in(bench.out).values())
    assert not run.look()
    assert not list(bench.temporary.glob("ray*"))
    assert set((bench.control / "contacts").read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    assert not (tmp_path / "imported").exists()
    assert not (tmp_path / "home" / ".ray").exists()
    packages = {path for entry in bench.journal() for path in entry["packages"]}
    assert packages == {str(ROOT / name / "__init__.py") for name in ("blend", "members")}
    assert token.encode() not in written
    assert secret.encode() not in written
    record = (bench.out / "record.json").read_text()
    assert not any(f'"{text}"' in record for text in (getpass.getuser(), socket.gethostname()))
    assert "/" not in record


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
        ("members: {a: {model: 'this:s'}}", "If you trust it, give --allow-code"),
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
    manifest["arrays"]["stack.item_features"] = name = f"array-{xxhash.xxh3_128_hexdigest(file.getvalue())}.npy"
    (folder / name).write_bytes(file.getvalue())


def with_plain_pickle(manifest, folder):
    manifest["arrays"]["stack.item_features"] = name = f"array-{xxhash.xxh3_128_hexdigest(pickle.dumps(Payload()))}.npy"
    (folder / name).write_bytes(pickle.dumps(Payload()))


def with_path(manifest, folder):
    manifest["arrays"]["stack.item_features"] = "../model/" + manifest["arrays"]["stack.item_features"]


def with_module(manifest, folder):
    manifest["about"]["stack"]["members"][0]["model"] = "this:s"


def with_too_few_items(manifest, folder):
    del manifest["about"]["items"]["ids"][5:]


def with_a_short_array(manifest, folder):
    manifest["arrays"]["stack.member-0.biases"] = manifest["arrays"]["stack.member-0.ballast"]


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
