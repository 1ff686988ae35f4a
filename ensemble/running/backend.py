"""Where tasks run: what the scheduler needs of any such place, and this process as the simplest one."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import psutil

from ensemble.running.stages import StoredStage
from ensemble.running.task import Event, Task, perform
from members.kernels.threads import CORES, using_threads

Listener = Callable[[Event], None]


class Node(NamedTuple):
    name: str
    cores: int
    slots: int  # how many tasks it runs at once, at most
    memory: float  # in bytes, for tasks


class Backend(ABC):
    @abstractmethod
    def nodes(self) -> list[Node]: ...

    @abstractmethod
    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener) -> None:
        """The listener hears the task's events, during this call or during `wait`."""

    @abstractmethod
    def wait(self, threads: Mapping[str, int]) -> None:
        """Deliver some events. `threads` gives each node's present budget per task."""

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
    return min([psutil.virtual_memory().available, *_container_limit("memory.max")])


class InProcess(Backend):
    """One task at a time, on all the threads."""

    def __init__(self, cores: int, memory: float) -> None:
        self.node = Node("this process", cores, 1, memory)

    def nodes(self) -> list[Node]:
        return [self.node]

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener) -> None:
        with using_threads(self.node.cores):
            perform(task, stage.open(), listener)

    def wait(self, threads: Mapping[str, int]) -> None:
        """Nothing is ever under way."""

    def close(self) -> None:
        """Nothing was started."""
