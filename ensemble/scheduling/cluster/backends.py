"""Tasks in Ray's actors. These backends live in a process that is connected to Ray."""

import math
import os
import sys
import time
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

from ensemble.errors import EnsembleError
from ensemble.scheduling.backend import Backend, BackendLostError, Listener, Node
from ensemble.scheduling.cluster import connection
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import Failed, Task, ends_task
from ensemble.storage.bundles import CHUNK_BYTES

_STORE_BYTES_PER_CORE = 6 * CHUNK_BYTES  # a local store holds only chunks on their way
_LARGEST_STORE = 2**31  # the most that macOS allows
_WAIT_SECONDS = 0.25
_WORKER_START_SECONDS = 120
_AVOIDED_SECONDS = 50  # less than a run waits for a free CPU
_LOOK_AGAIN_SECONDS = 1  # at a cluster's nodes


def _actor_class(
    first_on_path: Sequence[str] = (), last_on_path: Sequence[str] = (), working_folder: str | None = None
) -> type:
    """A class that is sent whole, so that it can put a worker's path right before it imports anything of ours."""

    class EnsembleWorker:
        def __init__(self) -> None:
            for folder in last_on_path:
                if folder in sys.path:
                    sys.path.remove(folder)
                    sys.path.append(folder)
            sys.path[:0] = first_on_path
            if working_folder:
                os.chdir(working_folder)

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


class _Inputs(NamedTuple):
    """A task and its stage, as they are sent to an actor."""

    task: Task
    stage: Any


@dataclass
class _Assignment:
    """A task's place in an actor."""

    actor: Any
    node: str
    listener: Listener
    threads: Callable[[], int]
    began: float
    unsent: _Inputs | None = None  # kept back until a new actor is up

    @property
    def actor_is_starting(self) -> bool:
        return self.unsent is not None


class RayBackend(Backend):
    """An actor for each running task, kept for the next one. A subclass says what the nodes are and what they need."""

    def __init__(self, ray: Any, actor_class: type) -> None:
        self._ray = ray
        self._actor_class = ray.remote(actor_class)
        self._idle: dict[str, list[Any]] = defaultdict(list)  # actors, by node
        self._awaited: dict[Any, _Assignment] = {}  # by the call whose answer is awaited

    @abstractmethod
    def _inputs(self, task: Task, stage: StoredStage) -> _Inputs: ...

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        inputs = self._inputs(task, stage)
        if self._idle[node]:
            actor = self._idle[node].pop()
            call = actor.start.remote(inputs.task, inputs.stage)
            self._awaited[call] = _Assignment(actor, node, listener, threads, time.monotonic())
        else:
            actor = self._new_actor(node)
            call = actor.prepare.remote()
            self._awaited[call] = _Assignment(actor, node, listener, threads, time.monotonic(), unsent=inputs)

    def _new_actor(self, node: str) -> Any:
        placement = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        return self._actor_class.options(num_cpus=1, scheduling_strategy=placement).remote()

    def wait(self) -> None:
        calls = list(self._awaited)
        if not calls:
            time.sleep(_WAIT_SECONDS)
            return
        self._ray.wait(calls, timeout=_WAIT_SECONDS)
        answered, _ = self._ray.wait(calls, num_returns=len(calls), timeout=0)
        for call in answered:
            self._take_answer(call)
        for call, assignment in list(self._awaited.items()):
            if assignment.actor_is_starting and time.monotonic() - assignment.began > _WORKER_START_SECONDS:
                self._lose(call, f"its worker did not start within {_WORKER_START_SECONDS} seconds")

    def _take_answer(self, call: Any) -> None:
        """The actor gets its next call before the listener hears the events, so that the two work side by side."""
        try:
            events = self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            self._lose(call, f"its worker was lost ({connection.summary(error)})")
            return
        assignment = self._awaited.pop(call)
        actor = assignment.actor
        if assignment.unsent is not None:
            self._awaited[actor.start.remote(assignment.unsent.task, assignment.unsent.stage)] = assignment
            assignment.unsent = None
        elif events and ends_task(events[-1]):
            self._idle[assignment.node].append(actor)
        else:
            self._awaited[actor.next_events.remote(assignment.threads())] = assignment
        for event in events:
            assignment.listener(event)

    def _lose(self, call: Any, reason: str) -> None:
        """The node's idle actors go too: if they died with it, each would cost the task another try."""
        assignment = self._awaited.pop(call)
        for actor in [assignment.actor, *self._idle.pop(assignment.node, [])]:
            self._ray.kill(actor)
        assignment.listener(Failed(reason, retry=True))

    def close(self) -> None:
        actors = [assignment.actor for assignment in self._awaited.values()]
        for idle in self._idle.values():
            actors += idle
        self._awaited.clear()
        self._idle.clear()
        for actor in actors:
            self._ray.kill(actor)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class LocalRay(RayBackend):
    """A Ray of our own on this machine. Its workers map the run's files, so they all share one copy of the ratings."""

    def __init__(self, cores: int, memory: float, folder: Path) -> None:
        actor_class = _actor_class(first_on_path=list(sys.path), working_folder=str(Path.cwd()))
        store_bytes = min(cores * _STORE_BYTES_PER_CORE, _LARGEST_STORE)
        ray = connection.start_local(cores, store_bytes, folder)
        super().__init__(ray, actor_class)
        self._node = Node(ray.get_runtime_context().get_node_id(), cores=cores, slots=cores, memory=memory)
        self._servers = [child for child in psutil.Process().children() if child.name() in ("raylet", "gcs_server")]

    def nodes(self) -> list[Node]:
        return [self._node]

    def _inputs(self, task: Task, stage: StoredStage) -> _Inputs:
        return _Inputs(task, stage)

    def wait(self) -> None:
        if not all(_is_alive(server) for server in self._servers):
            raise BackendLostError("one of Ray's own processes died")
        super().wait()


class _SentStage(NamedTuple):
    key: str
    reference: Any


class Cluster(RayBackend):
    """Someone else's Ray, of any release, through a node or through Ray Client. No shared file system is assumed."""

    def __init__(self, ray: Any, cores: int | None, memory: float | None, last_on_path: Sequence[str] = ()) -> None:
        """`cores` caps those used in all, and `memory` stands in for what Ray says of each node."""
        super().__init__(ray, _actor_class(last_on_path=last_on_path))
        self._cores = cores
        self._memory = memory
        self._stages: dict[str, _SentStage] = {}  # by name
        self._nodes: list[Node] = []
        self._look_again_at = -math.inf
        self._avoided_until: dict[str, float] = {}  # by node

    @classmethod
    def at(cls, address: str, cores: int | None, memory: float | None) -> Self:
        """Join the cluster at `address`. Only a driver may."""
        return cls(connection.join(address), cores, memory)

    @classmethod
    def of_the_program(cls, cores: int | None, memory: float | None) -> Self:
        """Use the connection that this program has made by itself.

        Its `ray.init()` has put two folders first on the workers' path, where a user's `blend.py` would hide ours.
        """
        script_folder = Path(sys.argv[0]).resolve().parent
        return cls(connection.running_ray(), cores, memory, last_on_path=[str(script_folder), str(Path.cwd())])

    def nodes(self) -> list[Node]:
        if time.monotonic() > self._look_again_at:
            self._nodes = self._look_at_nodes()
            self._look_again_at = time.monotonic() + _LOOK_AGAIN_SECONDS
        return self._nodes

    def _look_at_nodes(self) -> list[Node]:
        """A node's cores are those that our actors hold, and those that other jobs leave free."""
        totals = self._resources_by_node()
        held = self._cpus_held()
        free = self._cpus_free(totals, held)
        avoided = {name for name, until in self._avoided_until.items() if until > time.monotonic()}
        if avoided >= totals.keys():
            avoided = set()
        cores_left = self._cores or sys.maxsize
        nodes = []
        for name in sorted(totals, key=lambda name: (-held[name], name)):
            offered = 0 if name in avoided else free.get(name, 0)
            cores = int(min(held[name] + offered, totals[name]["CPU"], cores_left))
            memory = totals[name].get("memory", 0) if self._memory is None else self._memory
            nodes.append(Node(name, cores=cores, slots=cores, memory=memory))
            cores_left -= cores
        return nodes

    def _resources_by_node(self) -> dict[str, dict[str, float]]:
        """Of the living nodes that have a CPU."""
        living = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        if self._ray.get_runtime_context().get_node_id() not in living:
            raise EnsembleError("this machine's Ray node has died; start it again, and then the same command")
        return {name: resources for name, resources in living.items() if resources.get("CPU", 0) >= 1}

    def _cpus_held(self) -> Counter[str]:
        held = Counter({node: len(actors) for node, actors in self._idle.items()})
        held.update(assignment.node for assignment in self._awaited.values() if not assignment.actor_is_starting)
        return held

    def _cpus_free(self, totals: dict[str, dict[str, float]], held: Counter[str]) -> dict[str, float]:
        """Only a call for Ray's developers says where the free CPUs are. Ray Client lacks it, and a release may.

        Then the public count for the whole cluster is dealt out, first to the nodes that have not failed us lately.
        """
        try:
            by_node = self._ray._private.state.available_resources_per_node()
            return {name: resources.get("CPU", 0) for name, resources in by_node.items()}
        except (AttributeError, self._ray.exceptions.RaySystemError):
            pass
        left = self._ray.available_resources().get("CPU", 0)
        free = {}
        for name in sorted(totals, key=lambda name: self._avoided_until.get(name, -math.inf)):
            free[name] = min(left, totals[name]["CPU"] - held[name])
            left -= free[name]
        return free

    def _lose(self, call: Any, reason: str) -> None:
        """A node that cannot start workers is always the emptiest, and would use up every task's tries."""
        assignment = self._awaited[call]
        if assignment.actor_is_starting:
            self._avoided_until[assignment.node] = time.monotonic() + _AVOIDED_SECONDS
        self._look_again_at = -math.inf
        super()._lose(call, reason)

    def _inputs(self, task: Task, stage: StoredStage) -> _Inputs:
        return _Inputs(task.for_another_machine(), self._stage_reference(stage))

    def _stage_reference(self, stage: StoredStage) -> Any:
        """A stage is put in the object store once. Ray then sends it once to each node that needs it."""
        key = stage.key + stage.unrated_key
        if stage.name in self._stages and self._stages[stage.name].key != key:
            del self._stages[stage.name]  # first, to make room
        if stage.name not in self._stages:
            try:
                self._stages[stage.name] = _SentStage(key, self._ray.put(stage.open()))
            except self._ray.exceptions.RayError as error:
                reason = connection.summary(error)
                raise EnsembleError(f"the ratings do not fit in Ray's object store: {reason}") from None
        return self._stages[stage.name].reference

    def close(self) -> None:
        self._stages.clear()
        super().close()
