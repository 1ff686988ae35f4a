"""Holding BLAS, which does NumPy's matrix products, to one thread. Its sums depend on how many threads it has."""

import contextlib
import threading
from collections.abc import Iterator

from threadpoolctl import LibController, OpenBLASController, get_cached_controller


def _libraries() -> list[LibController]:
    return get_cached_controller().select(user_api="blas").lib_controllers


def _is_set_per_thread(library: LibController) -> bool:
    """Whether each calling thread has a count of its own. Otherwise the whole process shares one."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return library.internal_api == "mkl"


def _set_for_process(library: LibController, threads: int) -> None:
    # threadpoolctl obeys only the thread that set OpenBLAS first, and the last caller to leave may be another.
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(threads)
    OpenBLASController.clear_controlling_thread()


class _SharedLimit:
    """The first caller sets the process's count to 1, and the last one to leave puts it back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._before: dict[str, tuple[LibController, int]] = {}

    @contextlib.contextmanager
    def held(self, libraries: list[LibController]) -> Iterator[None]:
        with self._lock:
            self._callers += 1
        try:
            self._limit(libraries)
            yield
        finally:
            self._leave()

    def _limit(self, libraries: list[LibController]) -> None:
        with self._lock:
            for library in libraries:
                if library.filepath not in self._before:
                    self._before[library.filepath] = (library, library.num_threads)
                    _set_for_process(library, 1)

    def _leave(self) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                for library, threads in self._before.values():
                    _set_for_process(library, threads)
                self._before.clear()


_SHARED_LIMIT = _SharedLimit()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS has one thread inside this block. Blocks may overlap, in any threads; afterwards all is as it was."""
    shared = []
    with contextlib.ExitStack() as stack:
        for library in _libraries():
            if _is_set_per_thread(library):
                stack.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(1)
            else:
                shared.append(library)
        with _SHARED_LIMIT.held(shared):
            yield


def limit_this_thread() -> None:
    """For a thread of our own: hold it to one BLAS thread for good, where that touches no other thread."""
    for library in _libraries():
        if _is_set_per_thread(library):
            library.set_num_threads(1)
