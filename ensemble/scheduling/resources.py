"""The cores, memory and cluster that a command may use, and the backend that it gets."""

import logging
import os
from dataclasses import dataclass, field
from typing import Self

from ensemble.errors import InputError
from ensemble.scheduling.backend import Backend, InProcess, usable_cores, usable_memory
from ensemble.scheduling.cluster.backends import Cluster
from ensemble.scheduling.cluster.connection import AUTO, UnsafeStartError, running_ray
from ensemble.scheduling.cluster.driver import Driver

GIB = 2**30
LOCAL = "local"  # the address that means no cluster, as it does to Ray


@dataclass
class Resources:
    """Starts or joins Ray when it is first needed, and keeps it for later runs until released.

    Attributes:
        workers: The most cores to use in all. None means all that there are.
        address: The cluster to train on. None leaves it to the variable `RAY_ADDRESS`, and `local` means no cluster.
        memory: The GiB to use on each machine. None means what is free.
        ray_repaid_at: A local Ray is started only if more than this many seconds of work can overlap.
        checkpoint_seconds: How long a member trains between checkpoints.
    """

    workers: int | None = None
    address: str | None = None
    memory: float | None = None
    ray_repaid_at: float = 0
    checkpoint_seconds: float = 120
    _ray: Backend | None = field(default=None, init=False)
    _local_ray_refused: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        for name, value in (("workers", self.workers), ("memory", self.memory)):
            if value is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")

    @property
    def cores(self) -> int:
        """The cores to use on this machine."""
        return usable_cores(self.workers)

    def largest_task(self, shared_bytes: int) -> float | None:
        """The most bytes that a task can have beside `shared_bytes` of ratings, or None if a cluster must be asked."""
        if self._cluster_address() is not None or self._uses_the_programs_ray():
            return None
        return self._task_memory(shared_bytes)

    def backend(self, overlapping_seconds: float, shared_bytes: int) -> Backend:
        """Where to run some jobs. A cluster that was asked for is used or refused, never passed over.

        Args:
            overlapping_seconds: How much of their work could be done beside the longest chain of them.
            shared_bytes: The size of the ratings, of which each machine holds one copy.
        """
        if self._ray is None:
            self._ray = self._cluster(shared_bytes)
        if self._ray is None and self.cores > 1 and overlapping_seconds > self.ray_repaid_at:
            self._ray = self._local_ray(shared_bytes)
        return self._ray or InProcess(self.cores, self._task_memory(shared_bytes))

    def release(self) -> None:
        """Stop a local Ray, or leave the cluster. A Ray that the program started goes on running."""
        ray = self._ray
        self._ray = None
        if ray is not None:
            ray.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _task_memory(self, shared_bytes: int) -> float:
        total = self.memory * GIB if self.memory else usable_memory()
        return total - shared_bytes

    def _cluster_address(self) -> str | None:
        """As in `ray.init`, `RAY_ADDRESS` counts where no address is given, and says what `auto` means."""
        if self.address == LOCAL:
            return None
        from_environment = os.environ.get("RAY_ADDRESS", "")
        if self.address in (None, AUTO) and from_environment not in ("", LOCAL):
            return from_environment
        return self.address

    def _uses_the_programs_ray(self) -> bool:
        """Its connection is preferred to one of ours, since its workers get the program's own runtime environment."""
        ray = running_ray()
        if ray is None:
            return False
        if self.address is None:
            return self.workers != 1 or self._cluster_address() is not None
        return self.address in (AUTO, ray.get_runtime_context().gcs_address)

    def _cluster(self, shared_bytes: int) -> Backend | None:
        memory = self._task_memory(shared_bytes) if self.memory else None
        if self._uses_the_programs_ray():
            return Cluster.of_the_program(self.workers, memory)
        address = self._cluster_address()
        return None if address is None else Driver.joined(address, self.workers, memory)

    def _local_ray(self, shared_bytes: int) -> Backend | None:
        if self._local_ray_refused:
            return None
        try:
            return Driver.local(self.cores, self._task_memory(shared_bytes))
        except UnsafeStartError as error:
            self._local_ray_refused = True
            logging.getLogger("ensemble").warning("Members train one at a time, in this process, because %s", error)
            return None
