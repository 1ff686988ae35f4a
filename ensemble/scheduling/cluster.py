"""The one module that knows Ray.

A plain `ray.init()` asks cloud metadata services about the machine and listens on every interface, and no argument
stops either. `local_ray` does, through environment variables that Ray reads once, on import, and some private names.
Read Ray's start-up code again before widening its version pin.
"""

import contextlib
import logging
import math
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from ensemble.errors import EnsembleError, InputError
from ensemble.scheduling.backend import Backend, BackendLostError, Listener, Node
from ensemble.scheduling.janitor import janitor
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import Failed, Task, ends_task
from ensemble.storage.bundles import CHUNK_BYTES

_STORE_BYTES_PER_CORE = 6 * CHUNK_BYTES  # a local store holds only chunks on their way
_CONNECT_SECONDS = 10
_WORKER_START_SECONDS = 120
_SHUNNED_SECONDS = 50  # less than a run waits for a free CPU
_LOOK_AGAIN_SECONDS = 1  # at a cluster's nodes


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back. A Ray that was half imported, started or stopped crashes the process on its next start."""
    handler, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or handler is None:
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


@_uninterrupted()
def _import_ray(local: bool) -> Any:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_ENABLE_AUTO_CONNECT="0")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # it answers SIGTERM with a stack trace
    if local:
        os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token")  # the first means loopback
        if not os.environ.get("RAY_AUTH_TOKEN"):
            os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # so that none is written to ~/.ray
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
    """Gives Ray and a private temporary folder, for starting nodes on loopback. Nothing of either is left after it."""
    if not can_start_safely():
        raise EnsembleError("Ray was imported before its loopback settings were made")
    ray = _import_ray(local=True)
    from ray._private import services

    if not can_start_safely():
        raise EnsembleError("Ray did not take the loopback settings")
    with (
        janitor() as hired,
        # Without a dashboard, the API server's process does nothing but probe cloud metadata addresses.
        mock.patch.object(services, "start_api_server", return_value=("", None)),
        mock.patch.object(services, "ConsolePopen", hired.start),
    ):
        (folder := Path(hired.folder, "r")).mkdir()  # Ray opens its folder to all users, so it goes within ours
        yield ray, str(folder)


@contextlib.contextmanager
def _without_helpers(ray: Any) -> Iterator[None]:
    """No autoscaler or log reader, and idle stand-ins for the two agents. They take seconds, and a run uses none."""
    services, names = ray._private.services, ray._raylet
    start = services.ConsolePopen
    idle = subprocess.list2cmdline([sys.executable, "-I", "-S", "-c", "import time; time.sleep(1e9)"])
    ports = (
        names.METRICS_AGENT_PORT_NAME,
        names.METRICS_EXPORT_PORT_NAME,
        names.DASHBOARD_AGENT_LISTEN_PORT_NAME,
        names.RUNTIME_ENV_AGENT_PORT_NAME,
    )

    def start_without_agents(command: list[str], **options: Any) -> Any:
        flags = dict(word.partition("=")[::2] for word in command)
        if agents := [flag for flag in flags if flag.endswith("_agent_command")]:
            command = [word for word in command if not word.startswith(tuple(agents))]
            command += [f"{agent}={idle}" for agent in agents]
            for port in ports:  # the raylet waits to be told these; -1 is how an agent says "none"
                names.persist_port(flags["--session_dir"], flags["--node_id"], port, -1)
        return start(command, **options)

    with (
        mock.patch.multiple(ray._private.node.Node, start_monitor=mock.DEFAULT, start_log_monitor=mock.DEFAULT),
        mock.patch.object(services, "ConsolePopen", start_without_agents),
    ):
        yield


class _StaysEmpty(list[str]):
    def extend(self, paths: Any) -> None:
        """Ignored."""


@_uninterrupted()
def _connect(ray: Any, **options: Any) -> None:
    """Ray would put the current folder first on its workers' path, take SIGTERM for itself, and print to stdout."""
    job = ray.job_config.JobConfig()
    job._py_driver_sys_path = _StaysEmpty()
    with (
        mock.patch.object(ray._private.utils, "set_sigterm_handler"),
        mock.patch.object(ray._private.worker, "listen_error_messages"),
    ):
        ray.init(job_config=job, logging_level=logging.ERROR, log_to_driver=False, **options)


@_uninterrupted()
def _disconnect(ray: Any) -> None:
    ray.shutdown(wait_for_processes=True)


@contextlib.contextmanager
def local_ray(cores: int) -> Iterator[None]:
    options = {
        "address": "local",  # whatever RAY_ADDRESS says
        "include_dashboard": False,
        "num_cpus": cores,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # detecting them asks a metadata service
        "object_store_memory": min(cores * _STORE_BYTES_PER_CORE, 2**31),  # the most that macOS allows
    }
    with contextlib.ExitStack() as stack:
        try:
            with _uninterrupted():
                ray, folder = stack.enter_context(safe_start())
            stack.callback(_disconnect, ray)
            with _without_helpers(ray):
                _connect(ray, _temp_dir=folder, **options)
        except Exception as error:  # Ray raises plain ones
            raise EnsembleError(f"could not start Ray: {_summary(error)}; --workers 1 does without it") from error
        yield


@contextlib.contextmanager
def joined_ray(address: str) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    if address != "auto" and not (host and port.isdecimal() and 0 < int(port) < 2**16 and "://" not in host):
        raise InputError(f"--address is the head node's host:port, or auto, not {address!r}")
    if host in ("localhost", "127.0.0.1"):  # or Ray would look up this machine's outward address and use that
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    ray = _import_ray(local=False)
    with contextlib.ExitStack() as stack:
        stack.callback(_disconnect, ray)
        try:
            if host:
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            with mock.patch.dict(os.environ, RAY_gcs_server_port_wait_time_s="1"):  # one try, not minutes of them
                _connect(ray, address=address)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(
                f"could not join the Ray cluster at {address}: {error}\n"
                "This machine must be one of its nodes, and have its token"
            ) from None
        yield


def _summary(error: Exception) -> str:
    """The first line of Ray's own errors says what happened, and the last line of a traceback does."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if any(line.lstrip().startswith('File "') for line in lines) else 0].strip()


def _actor_class(first_on_path: list[str]) -> type:
    """A class that is sent whole, so that it can put the path right before a user's `blend.py` could hide ours."""
    last_on_path = {str(Path.cwd()), str(Path(sys.argv[0]).resolve().parent)}  # what a user's `ray.init()` puts first

    class EnsembleWorker:
        def __init__(self) -> None:
            sys.path[:] = [*first_on_path, *sorted(sys.path, key=last_on_path.__contains__)]

        def prepare(self) -> list[Any]:
            from ensemble.scheduling.worker import Worker

            self.worker = Worker()
            return []

        def start(self, task: Any, stage: Any) -> list[Any]:
            self.worker.start(task, stage)
            return []

        def next_events(self, threads: int) -> list[Any]:
            return self.worker.next_events(threads)

    return EnsembleWorker


@dataclass
class _Busy:
    actor: Any
    node: str
    listener: Listener
    threads: Callable[[], int]
    inputs: tuple[Task, Any] | None  # until the actor is up and has been sent them
    since: float


class RayBackend(Backend):
    """An actor for each running task, kept for the next one. A subclass says what the nodes are and what they need."""

    def __init__(self, connection: contextlib.AbstractContextManager[Any], first_on_path: list[str]) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(connection)
            self._ray = sys.modules["ray"]
            self._actor_class = self._ray.remote(_actor_class(first_on_path))
            self._connection = stack.pop_all()
        self._idle: dict[str, list[Any]] = {}  # by node
        self._busy: dict[Any, _Busy] = {}  # by the call that is awaited

    @abstractmethod
    def _inputs(self, task: Task, stage: StoredStage) -> tuple[Task, Any]:
        """The task and its stage, as they are sent."""

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        inputs, is_new = self._inputs(task, stage), not self._idle.get(node)
        if is_new:
            placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
            actor = self._actor_class.options(num_cpus=1, scheduling_strategy=placement).remote()
        else:
            actor = self._idle[node].pop()
        call = actor.prepare.remote() if is_new else actor.start.remote(*inputs)
        self._busy[call] = _Busy(actor, node, listener, threads, inputs if is_new else None, time.monotonic())

    def wait(self) -> None:
        if not self._busy:
            return time.sleep(_LOOK_AGAIN_SECONDS / 4)
        self._ray.wait(list(self._busy), timeout=0.5)
        for call in self._ray.wait(list(self._busy), num_returns=len(self._busy), timeout=0)[0]:
            try:
                events = self._ray.get(call)
            except self._ray.exceptions.RayError as error:
                self._lose(call, f"its worker was lost ({_summary(error)})")
                continue
            busy = self._busy.pop(call)
            if busy.inputs:
                self._busy[busy.actor.start.remote(*busy.inputs)], busy.inputs = busy, None
            elif events and ends_task(events[-1]):
                self._idle.setdefault(busy.node, []).append(busy.actor)
            else:
                self._busy[busy.actor.next_events.remote(busy.threads())] = busy
            for event in events:
                busy.listener(event)
        overdue = time.monotonic() - _WORKER_START_SECONDS
        for call in [call for call, busy in self._busy.items() if busy.inputs and busy.since < overdue]:
            self._lose(call, f"its worker did not start within {_WORKER_START_SECONDS} seconds")

    def _lose(self, call: Any, reason: str) -> None:
        """The node's idle actors go too: if they died with it, each would cost the task another try."""
        busy = self._busy.pop(call)
        for actor in [busy.actor, *self._idle.pop(busy.node, [])]:
            self._ray.kill(actor)
        busy.listener(Failed(reason, retry=True))

    def close(self) -> None:
        with self._connection:
            idle = [actor for actors in self._idle.values() for actor in actors]
            for actor in [*idle, *(busy.actor for busy in self._busy.values())]:
                self._ray.kill(actor)
            self._busy, self._idle = {}, {}


class LocalRay(RayBackend):
    """A Ray of our own on this machine. Its workers map the run's files, so they all share one copy of the ratings."""

    def __init__(self, cores: int, memory: float) -> None:
        super().__init__(local_ray(cores), [str(Path(folder).absolute()) for folder in sys.path])
        self._node = Node(self._ray.get_runtime_context().get_node_id(), cores, cores, memory)

    def nodes(self) -> list[Node]:
        return [self._node]

    def _inputs(self, task: Task, stage: StoredStage) -> tuple[Task, Any]:
        return task, stage

    def wait(self) -> None:
        if not self._ray._private.worker._global_node.remaining_processes_alive():
            self._busy, self._idle = {}, {}  # asking a dead Ray to end them would take a minute
            raise BackendLostError("one of Ray's own processes died")
        super().wait()


class Cluster(RayBackend):
    """Someone else's Ray: at `address`, or the one that this process is in. No shared file system is assumed."""

    def __init__(self, address: str | None, cores: int | None, memory: float | None) -> None:
        """`cores` caps those used in all; `memory` stands in for what Ray says of each node."""
        super().__init__(joined_ray(address) if address else contextlib.nullcontext(), [])
        self._cores, self._memory = cores, memory
        self._stages: dict[str, tuple[str, Any]] = {}
        self._nodes: list[Node] = []
        self._look_again_at = -math.inf
        self._shunned_until: dict[str, float] = {}

    def nodes(self) -> list[Node]:
        if time.monotonic() > self._look_again_at:
            self._nodes, self._look_again_at = list(self._look()), time.monotonic() + _LOOK_AGAIN_SECONDS
        return self._nodes

    def _look(self) -> Iterator[Node]:
        """A node's cores are those that other jobs leave free."""
        living = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        if self._ray.get_runtime_context().get_node_id() not in living:
            raise EnsembleError("this machine's Ray node has died; start it again, and then the same command")
        working = {name: total for name, total in living.items() if total.get("CPU", 0) >= 1}
        shunned = {name for name, until in self._shunned_until.items() if until > time.monotonic()}
        shunned = shunned if working.keys() - shunned else set()
        free, left = self._ray._private.state.available_resources_per_node(), self._cores or sys.maxsize
        ours = Counter(busy.node for busy in self._busy.values() if not busy.inputs)
        ours.update({node: len(actors) for node, actors in self._idle.items()})
        for name in sorted(working, key=lambda name: (-ours[name], name)):
            offered = 0 if name in shunned else free.get(name, {}).get("CPU", 0)
            cores = int(min(offered + ours[name], working[name]["CPU"], left))
            yield Node(name, cores, cores, working[name].get("memory", 0) if self._memory is None else self._memory)
            left -= cores

    def _lose(self, call: Any, reason: str) -> None:
        """A node that cannot start workers is always the emptiest, and would use up every task's tries."""
        if (busy := self._busy[call]).inputs:
            self._shunned_until[busy.node] = time.monotonic() + _SHUNNED_SECONDS
        self._look_again_at = -math.inf
        super()._lose(call, reason)

    def _inputs(self, task: Task, stage: StoredStage) -> tuple[Task, Any]:
        """A stage is put once. Ray then sends it once to each node that needs it."""
        key = stage.key + stage.unrated_key
        if self._stages.get(stage.name, (None,))[0] != key:
            self._stages.pop(stage.name, None)
            try:
                self._stages[stage.name] = key, self._ray.put(stage.open())
            except self._ray.exceptions.RayError as error:
                raise EnsembleError(f"the ratings do not fit in Ray's object store: {_summary(error)}") from None
        return task.for_another_machine(), self._stages[stage.name][1]

    def close(self) -> None:
        self._stages = {}
        super().close()
