"""The one module that knows Ray.

A plain `ray.init()` asks cloud metadata services about the machine and listens on every interface, and no argument
stops either. `local_ray` does, through environment variables that Ray reads once, on import, and two private names.
Read Ray's start-up code again before widening its version pin.
"""

import contextlib
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from ensemble.errors import EnsembleError, InputError
from ensemble.running.backend import Backend, Listener, Node
from ensemble.running.stages import StoredStage
from ensemble.running.task import Failed, Task, ends_task
from ensemble.running.worker import Worker

_SPARE_STORE_BYTES = 2**28  # for events on their way
_LONGEST_TEMP_FOLDER = 26  # Ray adds about 80 characters, and a socket's path has 107


def _import_ray(local: bool) -> Any:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_ENABLE_AUTO_CONNECT="0")
    if local:
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")  # the first means loopback
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # so that none is written to ~/.ray
        for name in ("RAY_REDIS_ADDRESS", "RAY_RUNTIME_ENV_HOOK", "RAY_JOB_CONFIG_JSON_ENV_VAR"):
            os.environ.pop(name, None)
    import ray

    return ray


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def can_start_safely() -> bool:
    """Not if the caller has imported Ray with its own, outward, settings."""
    if "ray" not in sys.modules:
        return True
    constants = sys.modules["ray"]._private.ray_constants
    return os.environ.get("RAY_AUTH_MODE") == "token" and not (
        constants.ENABLE_RAY_CLUSTER or constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    )


@contextlib.contextmanager
def safe_start() -> Iterator[tuple[Any, str]]:
    """Gives Ray and a private temporary folder, for starting nodes on loopback."""
    if not can_start_safely():
        raise EnsembleError("Ray was imported before its loopback settings were made")
    ray = _import_ray(local=True)
    from ray._private import services

    if not can_start_safely():
        raise EnsembleError("Ray did not take the loopback settings")
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="ray", dir=short)
    try:
        # Without a dashboard, the API server's process does nothing but probe cloud metadata addresses.
        with mock.patch.object(services, "start_api_server", return_value=("", None)):
            yield ray, folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _connected(ray: Any, **options: Any) -> Iterator[None]:
    """Ray puts the current folder on its workers' path, where a user's own `blend.py` would hide ours."""
    job = ray.job_config.JobConfig()
    job._py_driver_sys_path = _Fixed([str(Path(__file__).parents[2])] if options["address"] == "local" else [])
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(job_config=job, logging_level=logging.ERROR, log_to_driver=False, **options)
        yield
    finally:
        ray.shutdown(wait_for_processes=True)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


class _Fixed(list[str]):
    def extend(self, paths: Any) -> None:
        """Ignored."""


@contextlib.contextmanager
def local_ray(cores: int, shared_bytes: int) -> Iterator[None]:
    store = shared_bytes + _SPARE_STORE_BYTES
    with safe_start() as (ray, folder):
        options = {
            "address": "local",  # whatever RAY_ADDRESS says
            "include_dashboard": False,
            "num_cpus": cores,
            "num_gpus": 0,
            "resources": {"TPU": 0},  # detecting them asks a metadata service
            "object_store_memory": min(store, 2**31) if sys.platform == "darwin" else store,
            "_temp_dir": folder,
        }
        with _connected(ray, **options):
            yield


@contextlib.contextmanager
def joined_ray(address: str) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdigit() and "://" not in host):
        raise InputError(f"--address is the head node's host:port, or auto, not {address!r}")
    if host in ("localhost", "127.0.0.1"):  # or Ray would look up this machine's outward address and use that
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = _import_ray(local=False)
    with contextlib.ExitStack() as stack:
        try:
            if host:
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()  # Ray would try for minutes
            stack.enter_context(_connected(ray, address=address))
        except (OSError, RuntimeError, ValueError, OverflowError, ray.exceptions.RayError) as error:
            raise InputError(f"could not join the Ray cluster at {address}: {error}") from None
        yield


@dataclass
class _Busy:
    actor: Any
    node: str
    listener: Listener


class RayBackend(Backend):
    """An actor for each running task, kept for the next one. Nothing assumes a shared file system."""

    def __init__(
        self, connection: contextlib.AbstractContextManager[Any], cores: int | None, memory: float | None
    ) -> None:
        """`cores` caps those used in all; `memory` stands in for what Ray says of each node."""
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(connection)
        self._ray, self._cores, self._memory = sys.modules["ray"], cores, memory
        self._actor_class = self._ray.remote(Worker)
        self._stages: dict[str, tuple[str, Any]] = {}
        self._idle: dict[str, list[Any]] = {}
        self._busy: dict[Any, _Busy] = {}  # by the call that is awaited
        self._nodes: list[Node] | None = None

    def nodes(self) -> list[Node]:
        if self._nodes is None:
            self._nodes, left = [], self._cores or sys.maxsize
            for node in self._ray.nodes():
                cores = min(int(node["Resources"].get("CPU", 0)), left)
                if node["Alive"] and cores:
                    memory = self._memory or node["Resources"].get("memory", 0)
                    self._nodes.append(Node(node["NodeID"], cores, cores, memory))
                    left -= cores
        return self._nodes

    def _shared(self, stage: StoredStage) -> Any:
        """Put once; Ray then sends it once to each node that needs it."""
        key = stage.key + stage.unrated_key
        if self._stages.get(stage.name, (None,))[0] != key:
            self._stages.pop(stage.name, None)
            self._stages[stage.name] = key, self._ray.put(stage.open())
        return self._stages[stage.name][1]

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener) -> None:
        if self._idle.get(node):
            actor = self._idle[node].pop()
        else:
            placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
            actor = self._actor_class.options(num_cpus=1, scheduling_strategy=placement).remote()
        self._busy[actor.start.remote(task, self._shared(stage))] = _Busy(actor, node, listener)

    def wait(self, threads: Mapping[str, int]) -> None:
        for call in self._ray.wait(list(self._busy), timeout=0.5)[0]:
            busy = self._busy.pop(call)
            try:
                events = self._ray.get(call)
            except self._ray.exceptions.RayError as error:
                self._ray.kill(busy.actor)
                self._nodes = None
                busy.listener(Failed(f"its worker was lost ({str(error).strip().splitlines()[0]})", retry=True))
                continue
            if events and ends_task(events[-1]):
                self._idle.setdefault(busy.node, []).append(busy.actor)
            else:
                self._busy[busy.actor.next_events.remote(threads.get(busy.node, 1))] = busy
            for event in events:
                busy.listener(event)

    def close(self) -> None:
        with self._resources:
            for actor in [
                *(busy.actor for busy in self._busy.values()),
                *(a for idle in self._idle.values() for a in idle),
            ]:
                self._ray.kill(actor)
            self._busy, self._idle, self._stages = {}, {}, {}
