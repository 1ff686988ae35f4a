"""A run that is long enough to be disturbed at a random moment."""

import contextlib
import os
import signal
import time

from .bench import scripted

MEMBERS = {
    "a": scripted("a", pause=0.03, epochs=8),
    "b": scripted("b", pause=0.03, epochs=6, rate=0.1),
    "factors": {"model": "brismf", "factors": 6, "epochs": 8, "residual_of": "b", "corrections": ["q"]},
}
_EPOCHS = 2 * (8 + 6)  # of the scripted members, with a refit


def wait_for_a_random_epoch(run, bench, rng):
    epochs = rng.integers(1, _EPOCHS - 4)
    run.wait_until(lambda: len(bench.journal()) >= epochs)
    time.sleep(rng.uniform(0, 0.03))


def kill_latest_worker(bench):
    with contextlib.suppress(ProcessLookupError):  # on a busy machine the moment may come too late
        os.kill(bench.journal()[-1]["pid"], signal.SIGKILL)
