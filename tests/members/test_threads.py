import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from members.kernels import blas, threads
from members.kernels.threads import parallel_map, set_thread_budget, thread_budget, using_threads


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "CORES", 4)
    monkeypatch.setattr(threads, "_process_budget", 4)


class Caller:
    """A thread of the host's, which enters and leaves `using_threads` when it is told to."""

    def __init__(self):
        self.thread = ThreadPoolExecutor(1)
        self.stack = contextlib.ExitStack()

    def call(self, function, *args):
        return self.thread.submit(function, *args).result()

    def enter(self, budget=None):
        self.call(self.stack.enter_context, using_threads(budget))

    def leave(self):
        self.call(self.stack.close)


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_overlapping_calls_keep_their_own_budgets_and_leave_nothing_changed():
    if not blas_threads():
        pytest.skip("this BLAS has no count of threads to set")
    first, second = Caller(), Caller()
    with threadpool_limits(3, "blas"):
        first.enter(1)
        second.enter(2)
        assert (first.call(thread_budget), second.call(thread_budget), thread_budget()) == (1, 2, 4)
        first.leave()
        assert second.call(blas_threads) == {1}
        assert second.call(thread_budget) == 2
        second.leave()
        assert blas_threads() == {3}
    assert (first.call(thread_budget), second.call(thread_budget), thread_budget()) == (4, 4, 4)


class PerThreadLibrary(threading.local):
    internal_api = "mkl"
    num_threads = 3

    def set_num_threads(self, count):
        self.num_threads = count


def test_a_blas_that_counts_per_thread_is_limited_and_put_back_in_each(monkeypatch):
    library = PerThreadLibrary()
    monkeypatch.setattr(blas, "_libraries", lambda: [library])
    callers = [Caller(), Caller()]
    for caller in callers:
        caller.enter()
    for caller in callers:
        assert caller.call(getattr, library, "num_threads") == 1
        caller.leave()
        assert caller.call(getattr, library, "num_threads") == 3


def test_a_workers_budget_can_change_during_a_fit():
    fit = Caller()
    fit.enter()
    set_thread_budget(2)
    assert fit.call(thread_budget) == 2
    fit.leave()
    assert thread_budget() == 2


def test_a_part_is_not_shared_out_again():
    def budget_within(_):
        with using_threads(4):
            return thread_budget()

    assert parallel_map(budget_within, range(3)) == [1, 1, 1]
