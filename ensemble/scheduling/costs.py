"""The time and memory that training takes, without what numba spends on compiling or loading kernels.

That is spent once in a process, and would be charged to whichever member came first.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from numba.core import event

_SECONDS_BETWEEN_SAMPLES = 0.05


class _Meter(event.Listener):
    """Reads a quantity of the process, but stands still for as long as any thread is in numba's compiler."""

    def __init__(self, measure: Callable[[], float]) -> None:
        self._measure = measure
        self._lock = threading.Lock()
        self._compilations = 0  # that are under way; one may be within another
        self._stopped_at = 0.0
        self._left_out = 0.0
        event.register("numba:compiler_lock", self)  # it is held for loading from the cache too

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._compilations:
                self._stopped_at = self._measure()
            self._compilations += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._compilations == 1:
                self._left_out += self._measure() - self._stopped_at
            self._compilations = max(0, self._compilations - 1)  # it may have begun before this meter was made

    def read(self) -> float:
        with self._lock:
            now = self._stopped_at if self._compilations else self._measure()
            return now - self._left_out


def _private_memory() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


_clock = _Meter(time.perf_counter)
_memory = _Meter(_private_memory)


def working_seconds() -> float:
    """Like `time.perf_counter`, on a clock that stops while kernels are compiled or loaded."""
    return _clock.read()


@contextmanager
def watching_memory() -> Iterator[Callable[[], int]]:
    """Gives a function for the most bytes that the process's private memory has grown by."""
    before = _memory.read()
    peak = before
    stop = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not stop.wait(_SECONDS_BETWEEN_SAMPLES):
            peak = max(peak, _memory.read())

    def growth() -> int:
        return int(max(peak, _memory.read()) - before)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield growth
    finally:
        stop.set()
