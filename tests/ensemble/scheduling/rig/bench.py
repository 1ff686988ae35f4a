"""A folder with ratings, and the means to run experiments on them."""

import json
import os
import shutil
import threading
from concurrent.futures import Future
from pathlib import Path

import yaml

from ensemble.experiment.files import load_experiment
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from members import registry
from support import planted_ratings

from .processes import ENSEMBLE, PATIENCE, Command, wait_until


def scripted(label, **settings):
    return {"model": "scripted", "label": label, **settings}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    shutil.copy(Path(__file__).with_name("scripted.py"), folder)
    return folder


def python_path(*folders):
    paths = [*folders, os.environ.get("PYTHONPATH")]
    return os.pathsep.join(str(path) for path in paths if path)


class _RecordedProgress(Progress):
    def __init__(self):
        self.output = ""
        super().__init__(shown=False)

    def say(self, text):
        self.output += text + "\n"


class BackgroundRun:
    """A run in a thread of this process. It leaves its Ray running."""

    def __init__(self, experiment, out, resources, report):
        self._progress = _RecordedProgress()
        self._future = Future()
        threading.Thread(target=self._run, args=(experiment, out, resources, report), daemon=True).start()

    def _run(self, experiment, out, resources, report):
        try:
            loaded = load_experiment(experiment)
            run = run_experiment(loaded, out, resources, self._progress, RunOptions(report=report, more_to_come=True))
            self._future.set_result(run)
        except BaseException as error:
            self._future.set_exception(error)

    @property
    def output(self):
        return self._progress.output

    def wait_until(self, condition):
        wait_until(lambda: condition() or self._future.done())
        assert condition(), (self.output, self.result())

    def result(self):
        return self._future.result(PATIENCE)

    def finish(self):
        assert self.result().succeeded, self.output
        return self.output


class Bench:
    def __init__(self, root, plugin, temporary):
        self.root = root
        self.folder = root / "driver-only"  # the cluster's nodes cannot open a path with this name in it
        self.out = self.folder / "out"
        self.control = root / "control"
        self.temporary = temporary
        self.environment = {"PYTHONPATH": python_path(plugin), "TMPDIR": str(temporary)}  # of its commands
        self.commands = []
        self.folder.mkdir()
        self.control.mkdir()
        self.write_ratings()

    def write_ratings(self, last=3):
        pairs, values = planted_ratings()
        values[-1] = last
        rows = zip(pairs.users, pairs.items, values, strict=True)
        lines = [f"u{user},i{item},{value:g}\n" for user, item, value in rows]
        (self.folder / "ratings.csv").write_text("user,item,rating\n" + "".join(lines))

    def experiment(self, members, **keys):
        """`members` may be just the labels of scripted ones."""
        if not isinstance(members, dict):
            members = {label: scripted(label) for label in members}
        content = {"data": "ratings.csv", "split": {"probe": 0.1, "qualifying": 0.1}, "members": members, **keys}
        (self.folder / "experiment.yaml").write_text(yaml.safe_dump(content))
        return self.folder / "experiment.yaml"

    def run(self, experiment, out=None, workers=1, **options):
        """In this thread."""
        with Resources(workers, **options) as resources:
            loaded = load_experiment(experiment)
            return run_experiment(loaded, out or self.out, resources, Progress(shown=False), RunOptions(report=False))

    def undisturbed(self, experiment):
        self.run(experiment, self.folder / "undisturbed", address="local")
        self.trained()
        return outcome(self.folder / "undisturbed")

    def run_in_background(self, experiment, resources, out=None, report=False):
        return BackgroundRun(experiment, out or self.out, resources, report)

    def start(self, *arguments):
        log = self.root / f"command-{len(self.commands)}.log"
        self.commands.append(Command(arguments, self.folder, os.environ | self.environment, log))
        return self.commands[-1]

    def start_run(self, experiment, *options):
        return self.start(*ENSEMBLE, "run", experiment, "--out", self.out, *options)

    def at_python_start(self, code):
        """Every Python process of its commands runs this code first."""
        folder = self.root / "site"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(code)
        self.environment["PYTHONPATH"] = os.pathsep.join([str(folder), self.environment["PYTHONPATH"]])

    def order(self, label, order):
        """What that member does on reaching its third epoch; nothing, if empty."""
        (self.control / label).write_text(order)

    def hold(self, start, *labels):
        """Start a command or a run, and give it back once these members wait in the middle of training."""
        for label in labels:
            self.order(label, "wait")
        started = start()
        started.wait_until(lambda: all(self.journal(label, 2) for label in labels))
        return started

    def let_go(self, *labels):
        for label in labels:
            self.order(label, "")

    def journal(self, label=None, epoch=None):
        """An entry for each epoch that a scripted member has begun."""
        path = self.control / "journal"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        entries = [json.loads(line) for line in whole_lines]
        return [entry for entry in entries if label in (None, entry["label"]) and epoch in (None, entry["epoch"])]

    def trained(self):
        """The members that were started from scratch since it was last asked."""
        labels = sorted(entry["label"] for entry in self.journal(epoch=0))
        (self.control / "journal").unlink(missing_ok=True)
        return labels

    def checkpoints(self):
        return list(self.out.glob("cache/checkpoint-*/manifest.json"))

    def assert_nothing_left(self, command):
        wait_until(lambda: not command.look() and not list(self.temporary.glob("ray*")), 20)
