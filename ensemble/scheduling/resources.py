"""The cores, memory and cluster that a command may use, and the backend that it gets."""

import logging
from dataclasses import dataclass, field
from typing import Self

from ensemble.errors import InputError
from ensemble.scheduling.backend import Backend, InProcess, usable_cores, usable_memory

GIB = 2**30


@dataclass
class Resources:
    """Starts Ray when it is first worth it, and keeps it for later runs until closed."""

    workers: int | None = None  # cores in all
    address: str | None = None  # of a cluster to join
    memory: float | None = None  # GiB on each node
    ray_repaid_at: float = 0  # seconds of work that must be able to overlap for a local Ray to be started
    checkpoint_seconds: float = 120
    _ray: Backend | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for name, value in (("workers", self.workers), ("memory", self.memory)):
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")

    @property
    def cores(self) -> int:
        """On this machine."""
        return usable_cores(self.workers)

    def _task_memory(self, shared_bytes: int) -> float:
        return (self.memory * GIB if self.memory else usable_memory()) - shared_bytes

    def largest_task(self, shared_bytes: int) -> float | None:
        """The most memory that a task can have, if that is known before a cluster is asked."""
        from ensemble.scheduling import cluster

        return None if self.address or cluster.ray_is_running() else self._task_memory(shared_bytes)

    def backend(self, overlapping_seconds: float, shared_bytes: int) -> Backend:
        from ensemble.scheduling import cluster

        if self._ray is not None:
            return self._ray
        given = self._task_memory(shared_bytes) if self.memory else None
        if self.address and not cluster.ray_is_running():
            self._ray = cluster.Cluster(self.address, self.workers, given)
        elif cluster.ray_is_running() and self.workers != 1:
            self._ray = cluster.Cluster(None, self.workers, given)
        elif self.cores > 1 and overlapping_seconds > self.ray_repaid_at:
            if cluster.can_start_safely():
                self._ray = cluster.LocalRay(self.cores, self._task_memory(shared_bytes))
            else:
                logging.getLogger("ensemble").warning(
                    "Ray was imported with settings that reach beyond this machine, so members train one at a time; "
                    "start Ray yourself, or leave its import to ensemble"
                )
        return self._ray or InProcess(self.cores, self._task_memory(shared_bytes))

    def release(self) -> None:
        ray, self._ray = self._ray, None
        if ray is not None:
            ray.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
