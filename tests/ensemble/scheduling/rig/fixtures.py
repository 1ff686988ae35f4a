import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ensemble.scheduling.janitor import Janitor
from ensemble.scheduling.resources import Resources
from members import registry

from .bench import Bench, install_scripted, python_path

# Every process of the cluster loads this, and so cannot see the folders of the machine that the run is started from.
_NO_SHARED_FILES = """
import sys
def refuse(event, arguments):
    if event == "open" and "driver-only" in str(arguments[0]):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse)
"""


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    return install_scripted(tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def bench(tmp_path, plugin, monkeypatch):
    short = None if sys.platform == "win32" else "/tmp"  # for Ray's sockets
    with tempfile.TemporaryDirectory(dir=short) as temporary:
        made = Bench(tmp_path, plugin, Path(temporary))
        monkeypatch.setenv("SCRIPTED_CONTROL", str(made.control))
        monkeypatch.syspath_prepend(plugin)
        registry._installed.cache_clear()
        yield made
        registry._installed.cache_clear()
        for command in made.commands:
            command.close()


def _point(link, bench):
    """Workers that outlast a test find each test's orders through a link."""
    link.unlink(missing_ok=True)
    link.symlink_to(bench.control)


@pytest.fixture(scope="module")
def shared_local_ray(tmp_path_factory):
    with Resources(2, checkpoint_seconds=0) as resources:
        yield resources, tmp_path_factory.mktemp("local") / "control"


@pytest.fixture
def local_ray(shared_local_ray, bench, monkeypatch):
    """Resources with two cores and a checkpoint after every epoch. Their Ray starts with the first run that uses it."""
    resources, control = shared_local_ray
    _point(control, bench)
    monkeypatch.setenv("SCRIPTED_CONTROL", str(control))
    return resources


class Nodes:
    """A cluster on loopback, and one connection to it for tests to share."""

    def __init__(self, folder, plugin, janitor):
        (folder / "sitecustomize.py").write_text(_NO_SHARED_FILES)
        self.control = folder / "control"
        self.token = secrets.token_hex(32)
        environment = {
            "PYTHONPATH": python_path(folder, plugin),
            "SCRIPTED_CONTROL": str(self.control),
            "RAY_AUTH_TOKEN": self.token,
        }
        self.process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("nodes.py"), janitor.folder],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        janitor.watch(self.process)
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")
        self.resources = Resources(2, self.address, checkpoint_seconds=0)

    def order(self, order):
        """Gives the answer."""
        print(order, file=self.process.stdin, flush=True)
        status, _, answer = self.process.stdout.readline().strip().partition(" ")
        assert status == "done"
        return answer


@pytest.fixture(scope="module")
def running_nodes(tmp_path_factory, plugin):
    janitor = Janitor()
    try:
        started = Nodes(tmp_path_factory.mktemp("nodes"), plugin, janitor)
        with started.resources:
            yield started
    finally:
        janitor.sweep()
    started.process.communicate()


@pytest.fixture
def nodes(running_nodes, bench, monkeypatch):
    """The cluster, set up for `bench`. Release `resources` before joining in another way, to free its CPUs."""
    _point(running_nodes.control, bench)
    monkeypatch.setenv("RAY_AUTH_TOKEN", running_nodes.token)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    return running_nodes
