"""Where tasks run: what the scheduler needs of any such place, and this process as the simplest one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import psutil

from ensemble.errors import EnsembleError
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import Event, Task, perform
from members.kernels.limits import memory_limit
from members.kernels.threads import CORES, using_threads

Listener = Callable[[Event], None]


class Node(NamedTuple):
    """A machine, as far as this run may use it."""

    name: str
    cores: int
    slots: int  # how many tasks it runs at once, at most
    memory: float  # in bytes, for tasks


class BackendLostError(EnsembleError):
    """The backend as a whole has died. A new one can take over."""

    exit_status = 1


class Backend(ABC):
    """A place that runs tasks. The scheduler decides which task goes to which node, and when."""

    @abstractmethod
    def nodes(self) -> list[Node]:
        """The nodes as they are now. A cluster's come and go."""

    @abstractmethod
    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        """Start a task.

        Args:
            task: What to fit.
            stage: The ratings to fit it on.
            node: The name of a node that has a free slot.
            listener: Hears the task's events, during this call or during `wait`.
            threads: Gives the number of threads that the task may use at the moment.
        """

    @abstractmethod
    def wait(self) -> None:
        """Deliver some events, or let a moment pass."""

    @abstractmethod
    def close(self) -> None:
        """Stop every task, and whatever was started for them."""


def usable_cores(workers: int | None) -> int:
    """The cores that this process may use, but no more than `workers`."""
    return min(CORES, workers or CORES)


def usable_memory() -> float:
    """The bytes that this process may still take: what the machine has free, or what is left of its limit."""
    in_use = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, memory_limit() - in_use)


class InProcess(Backend):
    """One task at a time, on all the threads."""

    def __init__(self, cores: int, memory: float) -> None:
        self.node = Node("this process", cores=cores, slots=1, memory=memory)

    def nodes(self) -> list[Node]:
        return [self.node]

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        with using_threads(threads()):
            perform(task, stage.open(), listener)

    def wait(self) -> None:
        """Nothing is ever under way."""

    def close(self) -> None:
        """Nothing was started."""
