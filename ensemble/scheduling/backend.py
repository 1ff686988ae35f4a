"""Where tasks run: what the scheduler needs of any such place, and this process as the simplest one."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from ensemble.errors import EnsembleError
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import Event, Task, perform
from members.kernels.threads import CORES, using_threads

Listener = Callable[[Event], None]


class Node(NamedTuple):
    name: str
    cores: int
    slots: int  # how many tasks it runs at once, at most
    memory: float  # in bytes, for tasks


class BackendLostError(EnsembleError):
    """The backend as a whole has died. A new one can take over."""

    exit_status = 1


class Backend(ABC):
    @abstractmethod
    def nodes(self) -> list[Node]: ...

    @abstractmethod
    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        """The listener hears the task's events, during this call or `wait`. `threads` gives its present budget."""

    @abstractmethod
    def wait(self) -> None:
        """Deliver some events, or let a moment pass."""

    @abstractmethod
    def close(self) -> None: ...


def _container_limit(name: str) -> list[float]:
    with contextlib.suppress(OSError, ValueError):  # no cgroup, or "max"
        return [float(word) for word in (Path("/sys/fs/cgroup") / name).read_text().split()]
    return []


def usable_cores(workers: int | None) -> int:
    quota = _container_limit("cpu.max")
    return min(CORES, workers or CORES, math.ceil(quota[0] / quota[1]) if quota else CORES)


def usable_memory() -> float:
    in_use = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - in_use for limit in _container_limit("memory.max"))])


class InProcess(Backend):
    """One task at a time, on all the threads."""

    def __init__(self, cores: int, memory: float) -> None:
        self.node = Node("this process", cores, 1, memory)

    def nodes(self) -> list[Node]:
        return [self.node]

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        with using_threads(threads()):
            perform(task, stage.open(), listener)

    def wait(self) -> None:
        """Nothing is ever under way."""

    def close(self) -> None:
        """Nothing was started."""
