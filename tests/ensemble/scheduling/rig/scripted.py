"""A user's own member, installed by the tests. It keeps a journal, and waits or fails when told to."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

import blend
import members
from members.contract import Cost
from members.epochs import EpochSettings, IterativeMember, Trainer
from members.kernels.threads import thread_budget
from members.layout import Array

HELD_AT = 2  # the epoch


class ScriptedSettings(EpochSettings):
    label: str
    epochs: int = 4
    early_stopping: bool = False
    rate: float = 0.3
    pause: float = 0
    ballast: int = 1  # numbers that it stores beside its biases
    gib: float = 0  # what it claims to need


def _backing_of(array):
    """The file that an array is mapped from, with its inode and the array's place in it."""
    if sys.platform != "linux":
        return None
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, offset, _, inode, *name = line.split()
        low, high = (int(end, 16) for end in span.split("-"))
        if low <= array.ctypes.data < high:
            return " ".join([*name, inode, str(int(offset, 16) + array.ctypes.data - low)])


class ScriptedTrainer(Trainer):
    def __init__(self, settings, training):
        super().__init__(settings, training)
        self.arrays = {
            "biases": np.zeros(training.ratings.n_items + 1, np.float32),
            "ballast": np.arange(settings.ballast, dtype=np.float32),
        }

    def _note(self, control, epoch):
        entry = {
            "label": self.settings.label,
            "epoch": epoch,
            "pid": os.getpid(),
            "parent": os.getppid(),
            "folder": str(Path.cwd()),
            "threads": thread_budget(),
            "ratings": _backing_of(self.training.ratings.values),
            "packages": [blend.__file__, members.__file__],
        }
        with (control / "journal").open("a") as journal:
            journal.write(json.dumps(entry) + "\n")

    def run_epoch(self, phase, epoch):
        control, ratings = Path(os.environ["SCRIPTED_CONTROL"]), self.training.ratings
        self._note(control, epoch)
        time.sleep(self.settings.pause)
        while epoch == HELD_AT and (order := _order(control / self.settings.label)):
            match order:
                case "wait":
                    time.sleep(0.02)
                case "wait for two threads" if thread_budget() == 2:
                    break
                case "wait for two threads":
                    time.sleep(0.02)
                case "stay deaf":  # as a long kernel is
                    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
                    time.sleep(600)
                case "diverge":
                    return np.inf
                case "exit":
                    sys.exit("gone")
                case "crash":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "interrupt":
                    raise KeyboardInterrupt
                case _:
                    raise RuntimeError(order)
        biases = self.arrays["biases"]
        errors = np.bincount(ratings.items, ratings.values - biases[ratings.items], len(biases))
        biases += self.settings.rate * errors / np.append(ratings.item_counts + 1, 1)
        self.arrays["ballast"] += 1
        return 1.0


def _order(path):
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


class Scripted(IterativeMember):
    settings_class, trainer_class = ScriptedSettings, ScriptedTrainer
    layout = {"biases": Array("items+1"), "ballast": Array("ballast")}

    @classmethod
    def cost(cls, settings, shape):
        return Cost(settings.gib * 2**30, settings.epochs)

    def predict(self, pairs):
        return self.state["biases"][pairs.items]

    def fold_in(self, ratings, unrated):
        return type(self)(self.settings, ratings, self.state)
