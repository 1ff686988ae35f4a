"""Timing against a calibration kernel, peak memory, and the gate that compares both with the baseline."""

import contextlib
import functools
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import psutil
from llvmlite.binding import get_host_cpu_name

import ensemble
from ensemble.data.synthetic import generate
from support import ROOT

# Not even ratios carry over from one kind of processor to another.
BASELINE, TARGETS = (ROOT / "results" / f"{kind}-{get_host_cpu_name()}.json" for kind in ("benchmarks", "speed"))
SLOWER, WORSE, LARGER = 1.2, 0.001, 1.3  # the most that passes: as a ratio of time, in RMSE, as a ratio of memory
_TIMER_NOISE, _MEMORY_NOISE = 0.1, 48  # in calibrations, and in MiB


@numba.njit
def _calibration_kernel(table, rows):
    """Owes nothing to the product, but like its kernels mixes arithmetic with fetches from the caches."""
    total = np.float32(0)
    for row in rows:
        for k in range(table.shape[1]):
            total += table[row, k] * table[row, k]
    return total


@functools.cache
def _calibration_input():
    rng = np.random.default_rng(0)
    return rng.random((20_000, 32), np.float32), rng.integers(0, 20_000, 300_000)


def seconds(action, rounds=1):
    """The least of some tries, since noise only ever adds."""
    best = np.inf
    for _ in range(rounds):
        began = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - began)
    return best


def epoch_seconds(fit, rounds=3):
    """The time for 11 epochs less the time for 1, divided by 10."""
    fit(1)
    return (seconds(lambda: fit(11), rounds) - seconds(lambda: fit(1), rounds)) / 10


def our_epoch(name, ratings, workers=1, **settings):
    return epoch_seconds(lambda epochs: ensemble.train(name, ratings, epochs=epochs, workers=workers, **settings), 5)


def calibration():
    return seconds(lambda: _calibration_kernel(*_calibration_input()), 5)


def regressions(now, before):
    """What got worse, in words."""
    limits = {
        "time": before["time"] * SLOWER + _TIMER_NOISE,
        "mib": before["mib"] * LARGER + _MEMORY_NOISE,
        "rmse": before.get("rmse", np.inf) + WORSE,
    }
    return [f"{key} went from {before[key]} to {now[key]}" for key, limit in limits.items() if now.get(key, 0) > limit]


def read_figures(path):
    return json.loads(path.read_text()) if path.exists() else {}


def write_figures(path, figures):
    lines = [
        f" {json.dumps(name)}: {json.dumps(value)}" for name, value in sorted((read_figures(path) | figures).items())
    ]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@contextlib.contextmanager
def watching(read, every):
    """Gives a list that ends up holding the peak of `read()`."""
    peak, stop = [0], threading.Event()

    def watch():
        while not stop.wait(every):
            peak[0] = max(peak[0], read())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()


def children_pss():
    """The summed proportional memory of every process that this one has started."""
    total = 0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += child.memory_full_info().pss
    return total


def run_command(*arguments, env=None, statuses=(0,)):
    """The installed command, in a process of its own. Gives its output."""
    done = subprocess.run(
        [Path(sys.executable).with_name("ensemble"), *map(str, arguments)], capture_output=True, text=True, env=env
    )
    assert done.returncode in statuses, done.stderr
    return done.stdout


def frame_of(ratings):
    pairs = ratings.pairs
    users, items = (
        np.array(ids.ids).astype(int)[at]
        for ids, at in ((ratings.user_ids, pairs.users), (ratings.item_ids, pairs.items))
    )
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.values, "time": pairs.times.astype(np.int64)})


class Case:
    """Synthetic ratings of one shape and size, with a random twentieth held out."""

    def __init__(self, shape, size, folder):
        sizes = {"dense": (size // 40, 100), "sparse": (size // 100, 3000), "wide": (size // 20, size // 20)}
        users, items = sizes[shape] if size > 10_000 else (None, None)
        rows = frame_of(generate(size, users=users, items=items).ratings)
        held = np.random.default_rng(0).random(len(rows)) < 0.05
        self.known, self.held, self.folder = rows[~held], rows[held], folder
        self.ratings = ensemble.read(self.known)

    def rmse(self, predictions):
        return float(np.sqrt(np.mean((predictions - self.held.rating) ** 2)))

    def predict(self, model):
        return model.predict(self.held.user, self.held.item, self.held.time)

    @functools.cached_property
    def csv(self):
        self.known.to_csv(self.folder / "ratings.csv", index=False)
        return self.folder / "ratings.csv"

    @functools.cached_property
    def run(self):
        ensemble.fit(self.ratings, out=self.folder / "run")
        return ensemble.Run.open(self.folder / "run")
