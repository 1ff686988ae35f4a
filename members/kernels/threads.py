"""One thread budget for the process. Kernels release the GIL, so plain threads share their work.

No result may depend on the budget: a part writes only its own rows, and sums over parts are taken in a fixed order.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_PARTS_PER_THREAD = 4  # evens out parts that turn out slow
_SMALLEST_PART = 4096  # waking a thread costs more than fewer units of work

_budget = CORES
_this_thread = threading.local()


def thread_budget() -> int:
    return 1 if getattr(_this_thread, "in_part", False) else _budget


def set_thread_budget(threads: int) -> None:
    """Takes effect at the next parallel step, even of a fit that is under way."""
    global _budget
    _budget = max(1, min(threads, CORES))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def using_threads(threads: int | None = None) -> Iterator[None]:
    """Set the budget for a while. BLAS gets one thread, since its sums depend on how many it has."""
    before = _budget
    set_thread_budget(threads or before)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        set_thread_budget(before)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(CORES, thread_name_prefix="kernel")


def parallel_map(function: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """`function` of every part, in order, on as many threads as the budget allows."""
    threads = min(thread_budget(), len(parts))
    if threads <= 1:
        return [function(part) for part in parts]
    waiting, results = iter(range(len(parts))), {}

    def work() -> None:
        _this_thread.in_part = True
        try:
            for index in waiting:
                results[index] = function(parts[index])
        finally:
            _this_thread.in_part = False
            for _ in waiting:  # after an error or Ctrl-C, leave the others nothing to start
                pass

    others = [_pool(os.getpid()).submit(work) for _ in range(threads - 1)]
    work()
    for other in others:
        other.result()
    return [results[index] for index in range(len(parts))]


def balanced_cuts(start: np.ndarray, parts: int) -> list[int]:
    """Row numbers that cut rows with the offsets `start` into `parts` of about equal size."""
    inner = np.searchsorted(start, np.arange(1, parts) * (start[-1] / parts))
    return [0, *inner.tolist(), len(start) - 1]


def for_rows(kernel: Callable[..., Any], rows: int | np.ndarray, *args: Any, weight: int = 1) -> None:
    """Call `kernel(first, last, *args)` on ranges that cover all rows.

    `rows` is their number, or their offsets when they differ in size. `weight` says how much dearer one unit of work
    is than a short scalar product. Where the ranges are cut depends on the budget.
    """
    count, work = (len(rows) - 1, int(rows[-1])) if isinstance(rows, np.ndarray) else (rows, rows)
    parts = min(thread_budget() * _PARTS_PER_THREAD, work * weight // _SMALLEST_PART, count)
    if parts <= 1 or thread_budget() == 1:
        kernel(0, count, *args)
        return
    uneven = isinstance(rows, np.ndarray)
    cuts = balanced_cuts(np.asarray(rows), parts) if uneven else [count * part // parts for part in range(parts + 1)]
    parallel_map(lambda part: kernel(cuts[part], cuts[part + 1], *args), range(parts))
