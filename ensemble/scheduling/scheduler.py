"""Runs the jobs that are missing: longest chain first, within the cores and memory there are."""

import functools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ensemble.errors import EnsembleError, InputError
from ensemble.scheduling.backend import Backend, BackendLostError, Node
from ensemble.scheduling.jobs import Job
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import GIB, Resources
from ensemble.scheduling.task import CHECKPOINT, MEMBER, ArrayBegins, BundleEnds, Chunk, EpochDone, Event, Failed
from ensemble.storage.bundles import BundleWriter, remove_bundle

_BACKEND_RESTARTS = 3
_TRIES = 4  # of one job in a row, without a new checkpoint
_TRIES_IN_COMPANY = 2  # then it gets a node to itself, in case its workers were killed for want of memory
_SECONDS_FOR_A_FREE_CPU = 60
_SECONDS_OF_SILENT_WAITING = 2


def refuse_oversized(name: str, needed: float, memory: float) -> None:
    """Raise InputError if the member called `name` needs more bytes than the `memory` that there is."""
    if needed > memory:
        raise InputError(
            f"member {name!r} needs about {needed / GIB:,.2f} GiB, and there are {max(memory, 0) / GIB:,.2f} GiB "
            "beside the ratings; give it fewer factors, or use a machine or cluster with more memory"
        )


def run_jobs(jobs: Sequence[Job], resources: Resources, progress: Progress) -> None:
    """Run the jobs whose results are not stored yet. Afterwards each job has its `about` or its `failure`.

    Args:
        jobs: Each must come after those that it waits for.
        resources: Where they may run. Any Ray that this starts is left running for the next call.
        progress: Hears how they get on.
    """
    for restarts in range(_BACKEND_RESTARTS + 1):
        try:
            _run_missing(jobs, resources, progress)
            return
        except BaseException as error:
            resources.release()  # tasks may still be under way there
            if not isinstance(error, BackendLostError) or restarts == _BACKEND_RESTARTS:
                raise
            progress.say(f"Starting Ray again: {error}")


def _chain_seconds(jobs: Sequence[Job]) -> dict[Job, float]:
    """Each job's time, plus that of the longest chain of jobs that waits for it."""
    chains = dict.fromkeys(jobs, 0.0)
    for job in reversed(jobs):
        chains[job] += job.cost.seconds
        for earlier in job.waits_for:
            if earlier in chains:
                chains[earlier] = max(chains[earlier], chains[job])
    return chains


def _run_missing(jobs: Sequence[Job], resources: Resources, progress: Progress) -> None:
    missing = [job for job in jobs if not (job.about or job.failure or job.reuse())]
    progress.plan(jobs, missing)
    if not missing:
        return
    stage_sizes = {job.stage.name: job.stage.size for job in missing}
    shared_bytes = sum(stage_sizes.values())
    largest = max(missing, key=lambda job: job.cost.bytes)
    memory_here = resources.largest_task(shared_bytes)
    if memory_here is not None:  # so that no Ray is started in vain
        refuse_oversized(largest.member.name, largest.cost.bytes, memory_here)

    chains = _chain_seconds(missing)
    all_seconds = sum(job.cost.seconds for job in missing)
    overlapping_seconds = round(all_seconds - max(chains.values()), 9)  # exactly 0 for a single chain
    backend = resources.backend(overlapping_seconds, shared_bytes)
    most_memory = max((node.memory for node in backend.nodes()), default=math.inf)
    refuse_oversized(largest.member.name, largest.cost.bytes, most_memory)

    longest_first = sorted(missing, key=lambda job: -chains[job])
    _Scheduler(longest_first, backend, resources.checkpoint_seconds, progress).run()


class _Scheduler:
    def __init__(self, waiting: list[Job], backend: Backend, checkpoint_seconds: float, progress: Progress) -> None:
        self.waiting = waiting  # in the order in which they should start
        self.backend = backend
        self.checkpoint_seconds = checkpoint_seconds
        self.progress = progress
        self.running: dict[Job, str] = {}  # each with the name of its node
        self.writers: dict[Job, dict[str, BundleWriter]] = {}  # by the kind of bundle
        self.losses: Counter[Job] = Counter()

    def run(self) -> None:
        try:
            while self.waiting or self.running:
                if self._advance():
                    continue
                if self.running:
                    self.backend.wait()
                else:
                    self._wait_for_a_cpu()
        finally:
            for job in list(self.writers):
                self._stop_writing(job)

    def _wait_for_a_cpu(self) -> None:
        began = time.monotonic()
        said = False
        while not self._advance():
            waited = time.monotonic() - began
            if waited > _SECONDS_FOR_A_FREE_CPU:
                raise EnsembleError(
                    f"the Ray cluster had no CPU free for {_SECONDS_FOR_A_FREE_CPU} seconds; finished members are "
                    "kept, so run the same command again when it has"
                )
            if waited > _SECONDS_OF_SILENT_WAITING and not said:
                self.progress.say("Waiting for a free CPU in the Ray cluster")
                said = True
            self.backend.wait()

    def _advance(self) -> bool:
        """Start the first job that can start, or give up one that never can. Says whether it did either."""
        nodes = self.backend.nodes()
        free_nodes = [node for node in nodes if len(self._jobs_on(node.name)) < node.slots]
        if not free_nodes:
            return False
        for job in self.waiting:
            reason = self._inherited_failure(job)
            if reason:
                self._give_up(job, reason)
                return True
            if not all(earlier.about for earlier in job.waits_for):
                continue
            roomy_nodes = [node for node in free_nodes if self._has_room(node, job)]
            if roomy_nodes:
                self._start(job, self._emptiest(roomy_nodes))
                return True
            if all(job.cost.bytes > node.memory for node in nodes):
                self._give_up(job, "no node that is left has the memory for it")
                return True
        return False

    def _inherited_failure(self, job: Job) -> str | None:
        for earlier in job.waits_for:
            if earlier.failure and earlier is job.chooser:
                return earlier.failure
            if earlier.failure:
                return f"it needs {earlier.member.name!r}, which failed"
        return None

    def _jobs_on(self, node: str) -> list[Job]:
        return [job for job, name in self.running.items() if name == node]

    def _has_room(self, node: Node, newcomer: Job) -> bool:
        jobs = [newcomer, *self._jobs_on(node.name)]
        if len(jobs) > 1 and any(self.losses[job] >= _TRIES_IN_COMPANY for job in jobs):
            return False
        return sum(job.cost.bytes for job in jobs) <= node.memory

    def _emptiest(self, nodes: list[Node]) -> Node:
        """The node with the fewest jobs per core, and of several such the largest."""
        return min(nodes, key=lambda node: (len(self._jobs_on(node.name)) / node.cores, -node.cores))

    def _threads(self, job: Job) -> int:
        """The node's cores are shared out among its jobs, and the earliest get what is left over."""
        name = self.running[job]
        cores = sum(node.cores for node in self.backend.nodes() if node.name == name)  # none if it was just lost
        jobs = self._jobs_on(name)
        share, left_over = divmod(cores, len(jobs))
        if jobs.index(job) < left_over:
            share += 1
        return max(1, share)

    def _start(self, job: Job, node: Node) -> None:
        self.waiting.remove(job)
        self.running[job] = node.name
        self.writers[job] = {kind: BundleWriter(job.folder(kind)) for kind in (CHECKPOINT, MEMBER)}
        self.progress.started(job)
        listener = functools.partial(self._hear, job)
        threads = functools.partial(self._threads, job)
        self.backend.start(job.task(self.checkpoint_seconds), job.stage, node.name, listener, threads)

    def _hear(self, job: Job, event: Event) -> None:
        match event:
            case EpochDone():
                self.progress.advanced(job, event)
            case ArrayBegins(kind, name, dtype, shape):
                self.writers[job][kind].begin_array(name, dtype, shape)
            case Chunk(kind, data):
                self.writers[job][kind].add_chunk(data)
            case BundleEnds(kind, about):
                self.writers[job][kind].commit(kind, about)
                if kind == MEMBER:
                    self._finish(job, about)
                else:
                    self._note_checkpoint(job)
            case Failed(reason, retry):
                self._fail(job, reason, retry)

    def _note_checkpoint(self, job: Job) -> None:
        """A job that gets further each time is not given up, however often it loses its worker."""
        self.writers[job][CHECKPOINT] = BundleWriter(job.folder(CHECKPOINT))
        self.losses[job] = min(self.losses[job], _TRIES_IN_COMPANY)

    def _finish(self, job: Job, about: dict[str, Any]) -> None:
        job.about = about
        del self.running[job]
        del self.writers[job]
        remove_bundle(job.folder(CHECKPOINT))
        self.progress.ended(job)

    def _fail(self, job: Job, reason: str, retry: bool) -> None:
        del self.running[job]
        self._stop_writing(job)
        self.waiting.insert(0, job)
        self.losses[job] += 1
        if retry and self.losses[job] < _TRIES:
            self.progress.say(f"{job.member.name}: {reason}; trying again")
        else:
            self._give_up(job, reason)

    def _stop_writing(self, job: Job) -> None:
        for writer in self.writers.pop(job).values():
            writer.abandon()

    def _give_up(self, job: Job, reason: str) -> None:
        self.waiting.remove(job)
        job.failure = reason
        self.progress.ended(job)
