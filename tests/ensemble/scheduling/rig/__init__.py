"""What the tests of faults share: small experiments, commands whose processes are watched, and a loopback cluster.

Ray only ever starts in a child process, so that none of its settings reach other tests.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest
import yaml

from ensemble.experiment.files import load_experiment
from ensemble.running.runner import run_experiment
from ensemble.scheduling.backend import usable_cores
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from members import registry
from support import planted_ratings

HERE = Path(__file__).parent
ENSEMBLE = [sys.executable, "-P", "-c", "from ensemble.cli import main; main()"]
DRIVER = [sys.executable, HERE / "driver.py"]
PATIENCE = 120  # seconds; only a failing test waits that long

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
on_two_cores = pytest.mark.skipif(usable_cores(None) < 2, reason="one core starts no Ray")

# Every process of the cluster loads this, and so cannot see the folders of the machine that the run is started from.
_NO_SHARED_FILES = """
import sys
def refuse(event, arguments):
    if event == "open" and "driver-only" in str(arguments[0]):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(refuse)
"""


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def scripted(label, **settings):
    return {"model": "scripted", "label": label, **settings}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def outcome(folder):
    """The bytes of a run's predictions and model."""
    predictions = {name: (folder / name).read_bytes() for name in ("probe.parquet", "qualifying.parquet")}
    return predictions | files_in(folder / "model")


def install_scripted(folder):
    """As pip would."""
    info = folder / "scripted-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scripted\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{registry.ENTRY_POINT_GROUP}]\nscripted = scripted:Scripted\n")
    shutil.copy(HERE / "scripted.py", folder)
    return folder


def _python_path(*folders):
    return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])])


class Command:
    """A child process, with every descendant that it is seen to have."""

    def __init__(self, arguments, folder, environment):
        self._log = tempfile.NamedTemporaryFile("r", dir=folder.parent)  # noqa: SIM115
        with Path(self._log.name).open("a") as log:
            self.process = psutil.Popen(
                list(map(str, arguments)), cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
            )
        self.descendants = set()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while alive(self.process):
            self.look()
            time.sleep(0.1)

    def look(self):
        """Its living descendants."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self.descendants = self.descendants | set(self.process.children(recursive=True))
        return [process for process in self.descendants if alive(process)]

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def wait_until(self, condition):
        wait_until(lambda: condition() or not alive(self.process))
        assert condition(), self.output

    def finish(self, status=0, seconds=PATIENCE):
        assert self.process.wait(seconds) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def close(self):
        for process in [*self.look(), self.process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._log.close()


class Bench:
    """A folder with ratings, and the means to run experiments on them."""

    def __init__(self, root, plugin, temporary):
        self.folder, self.control, self.temporary = root / "driver-only", root / "control", temporary
        self.plugin, self.out, self.commands = plugin, self.folder / "out", []
        self.folder.mkdir()
        self.control.mkdir()
        self.write_ratings()
        self.environment = {"PYTHONPATH": _python_path(plugin), "TMPDIR": str(temporary)}

    def write_ratings(self, last=3):
        pairs, values = planted_ratings()
        values[-1] = last
        rows = (
            f"u{user},i{item},{value:g}\n" for user, item, value in zip(pairs.users, pairs.items, values, strict=True)
        )
        (self.folder / "ratings.csv").write_text("user,item,rating\n" + "".join(rows))

    def experiment(self, members, **keys):
        """`members` may be just the labels of scripted ones."""
        members = members if isinstance(members, dict) else {label: scripted(label) for label in members}
        content = {"data": "ratings.csv", "split": {"probe": 0.1, "qualifying": 0.1}, "members": members, **keys}
        (self.folder / "experiment.yaml").write_text(yaml.safe_dump(content))
        return self.folder / "experiment.yaml"

    def run(self, experiment, out=None, **options):
        """In this process."""
        resources, progress = Resources(1, **options), Progress(shown=False)
        return run_experiment(load_experiment(experiment), out or self.out, resources, progress, report=False)

    def undisturbed(self, experiment):
        self.run(experiment, self.folder / "undisturbed")
        self.trained()
        return outcome(self.folder / "undisturbed")

    def start(self, *arguments):
        self.commands.append(Command(arguments, self.folder, os.environ | self.environment))
        return self.commands[-1]

    def start_run(self, experiment, *options):
        return self.start(*ENSEMBLE, "run", experiment, "--out", self.out, *options)

    def order(self, label, order):
        """What that member does on reaching its third epoch; nothing, if empty."""
        (self.control / label).write_text(order)

    def journal(self, label=None, epoch=None):
        path = self.control / "journal"
        entries = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
        return [entry for entry in entries if label in (None, entry["label"]) and epoch in (None, entry["epoch"])]

    def trained(self):
        """The members that were started from scratch since it was last asked."""
        labels = sorted(entry["label"] for entry in self.journal(epoch=0))
        (self.control / "journal").unlink(missing_ok=True)
        return labels

    def hold(self, start, *labels):
        """Start a command, and give it back once these members wait in the middle of training."""
        for label in labels:
            self.order(label, "wait")
        command = start()
        command.wait_until(lambda: all(self.journal(label, 2) for label in labels))
        return command

    def assert_nothing_left(self, command):
        wait_until(lambda: not command.look() and not list(self.temporary.glob("ray*")), 20)


@pytest.fixture(scope="session")
def plugin(tmp_path_factory):
    return install_scripted(tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def bench(tmp_path, plugin, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:  # short, for Ray's sockets
        made = Bench(tmp_path, plugin, Path(temporary))
        monkeypatch.setenv("SCRIPTED_CONTROL", str(made.control))
        monkeypatch.syspath_prepend(plugin)
        registry._installed.cache_clear()
        yield made
        registry._installed.cache_clear()
        for command in made.commands:
            command.close()


class Nodes:
    def __init__(self, folder, plugin):
        (folder / "sitecustomize.py").write_text(_NO_SHARED_FILES)
        self.control, self.token = folder / "control", {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        environment = {"PYTHONPATH": _python_path(folder, plugin), "SCRIPTED_CONTROL": str(self.control)}
        self.process = subprocess.Popen(
            [sys.executable, "-P", HERE / "nodes.py"],
            cwd=folder,
            env=os.environ | environment | self.token,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.address = self.process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def order(self, order):
        print(order, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"


@pytest.fixture(scope="module")
def running_nodes(tmp_path_factory, plugin):
    started = Nodes(tmp_path_factory.mktemp("nodes"), plugin)
    yield started
    started.process.communicate(timeout=PATIENCE)


@pytest.fixture
def nodes(running_nodes, bench):
    """The cluster, with `bench` set up to use it."""
    running_nodes.control.unlink(missing_ok=True)
    running_nodes.control.symlink_to(bench.control)
    bench.environment |= running_nodes.token | {"RAY_AUTH_MODE": "token"}
    return running_nodes
