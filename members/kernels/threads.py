"""Sharing work among threads. Kernels release the GIL, so plain threads run them side by side.

The budget is how many threads a call may use. No result may depend on it: a part of the work writes only its own rows,
and sums over parts are taken in a fixed order.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from members.kernels.blas import limit_this_thread, one_blas_thread
from members.kernels.limits import core_limit

T = TypeVar("T")
R = TypeVar("R")

CORES = core_limit()
_PARTS_PER_THREAD = 4  # evens out parts that turn out slow
_SMALLEST_PART = 4096  # waking a thread costs more than fewer units of work


class _ThisThread(threading.local):
    budget: int | None = None  # None leaves it to the process's
    in_part = False  # whether it is working on a part, which is not shared out again


_this_thread = _ThisThread()
_process_budget = CORES


def _within_cores(threads: int) -> int:
    return max(1, min(threads, CORES))


def thread_budget() -> int:
    """How many threads the calling thread may share its next step among."""
    if _this_thread.in_part:
        return 1
    return _this_thread.budget or _process_budget


def set_thread_budget(threads: int) -> None:
    """Set the budget of every thread that has none of its own. This is for a worker process, which is all ours.

    It takes effect at the next parallel step, even of a fit that is under way.
    """
    global _process_budget
    _process_budget = _within_cores(threads)


@contextlib.contextmanager
def using_threads(threads: int | None = None) -> Iterator[None]:
    """Give the calling thread a budget for a while, and hold BLAS to one thread so that results repeat.

    Calls from other threads keep their own budgets, and nothing stays changed afterwards.

    Args:
        threads: The most threads to use. None keeps the present budget.

    Example:
        >>> with using_threads(1):
        ...     thread_budget()
        1
    """
    before = _this_thread.budget
    if threads:
        _this_thread.budget = _within_cores(threads)
    try:
        with one_blas_thread():
            yield
    finally:
        _this_thread.budget = before


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(CORES, thread_name_prefix="kernel", initializer=limit_this_thread)


def parallel_map(function: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """Call a function on every part, on as many threads as the budget allows.

    Args:
        function: What to do with one part.
        parts: The parts. How they are cut must not depend on the budget if their results are then added up.

    Returns:
        The results, in the order of the parts.

    Example:
        >>> parallel_map(sum, [(1, 2), (3, 4)])
        [3, 7]
    """
    threads = min(thread_budget(), len(parts))
    if threads <= 1:
        return [function(part) for part in parts]
    waiting = iter(range(len(parts)))
    results = {}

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
        if not other.cancel():  # one that is still queued behind another caller's work has nothing left to do
            other.result()
    return [results[index] for index in range(len(parts))]


def balanced_cuts(start: np.ndarray, parts: int) -> list[int]:
    """Cut rows of different sizes into parts of about equal size.

    Args:
        start: The rows' offsets: row r has the entries from `start[r]` to `start[r + 1]`.
        parts: How many parts to make.

    Returns:
        The first row of each part, and then the number of rows.

    Example:
        >>> balanced_cuts(np.array([0, 6, 8, 10, 12]), 2)
        [0, 1, 4]
    """
    inner = np.searchsorted(start, np.arange(1, parts) * (start[-1] / parts))
    return [0, *inner.tolist(), len(start) - 1]


def for_rows(kernel: Callable[..., Any], rows: int | np.ndarray, *args: Any, weight: int = 1) -> None:
    """Call `kernel(first, last, *args)` on ranges that cover all rows. Where they are cut depends on the budget.

    Args:
        kernel: A function that works on the rows from `first` up to `last`, and writes to no others.
        rows: The number of rows or, when they differ in size, their offsets.
        *args: The kernel's other arguments.
        weight: How much dearer one row, or one entry of a row, is than a short scalar product.

    Example:
        >>> def square(first, last, out):
        ...     out[first:last] = np.arange(first, last) ** 2
        >>> out = np.zeros(4, int)
        >>> for_rows(square, len(out), out)
        >>> out
        array([0, 1, 4, 9])
    """
    if isinstance(rows, np.ndarray):
        count = len(rows) - 1
        work = int(rows[-1]) * weight
    else:
        count = rows
        work = rows * weight
    threads = thread_budget()
    parts = min(threads * _PARTS_PER_THREAD, work // _SMALLEST_PART, count)
    if parts <= 1 or threads == 1:
        kernel(0, count, *args)
        return
    if isinstance(rows, np.ndarray):
        cuts = balanced_cuts(rows, parts)
    else:
        cuts = [count * part // parts for part in range(parts + 1)]
    parallel_map(lambda span: kernel(*span, *args), list(pairwise(cuts)))
