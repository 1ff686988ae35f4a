"""Runs the jobs that are missing: longest chain first, within the cores and memory there are."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

from ensemble.errors import InputError
from ensemble.running.backend import Backend, Node
from ensemble.running.jobs import Job
from ensemble.running.progress import Progress
from ensemble.running.resources import GIB, Resources
from ensemble.running.task import CHECKPOINT, MEMBER, ArrayBegins, BundleEnds, Chunk, EpochDone, Event, Failed
from ensemble.storage import BundleWriter, remove_bundle

_TRIES = 4


def _chain_seconds(jobs: Sequence[Job]) -> dict[Job, float]:
    """Each job's time with that of the longest chain that waits for it."""
    after = dict.fromkeys(jobs, 0.0)
    for job in reversed(jobs):
        after[job] += job.cost.seconds
        for earlier in after.keys() & job.waits_for:
            after[earlier] = max(after[earlier], after[job])
    return after


def refuse_oversized(name: str, needed: float, memory: float) -> None:
    if needed > memory:
        raise InputError(
            f"member {name!r} needs about {needed / GIB:,.2f} GiB, and there are {max(memory, 0) / GIB:,.2f} GiB "
            "beside the ratings; give it fewer factors, or use a machine or cluster with more memory"
        )


def run_jobs(jobs: Sequence[Job], resources: Resources, progress: Progress) -> None:
    """Afterwards each job has its `about` or its `failure`. They must come after those that they wait for."""
    missing = [job for job in jobs if not (job.about or job.failure or job.reuse())]
    progress.plan(jobs, missing)
    if not missing:
        return
    shared_bytes = sum({job.stage.name: job.stage.size for job in missing}.values())
    largest = max(missing, key=lambda job: job.cost.bytes)
    if (memory := resources.largest_task(shared_bytes)) is not None:
        refuse_oversized(largest.member.name, largest.cost.bytes, memory)
    chains = _chain_seconds(missing)
    backend = resources.backend(sum(job.cost.seconds for job in missing) - max(chains.values()) - 1e-9, shared_bytes)
    refuse_oversized(
        largest.member.name, largest.cost.bytes, max((node.memory for node in backend.nodes()), default=math.inf)
    )
    _Scheduler(sorted(missing, key=lambda job: -chains[job]), backend, resources, progress).run()


class _Scheduler:
    def __init__(self, waiting: list[Job], backend: Backend, resources: Resources, progress: Progress) -> None:
        self.waiting, self.backend, self.resources, self.progress = waiting, backend, resources, progress
        self.running: dict[Job, str] = {}  # with its node
        self.writers: dict[Job, dict[str, BundleWriter]] = {}
        self.tries = Counter[Job]()

    def run(self) -> None:
        try:
            while self.waiting or self.running:
                if not self._start_one():
                    busy = Counter(self.running.values())
                    self.backend.wait(
                        {node.name: node.cores // max(1, busy[node.name]) for node in self.backend.nodes()}
                    )
        finally:
            for job in list(self.writers):
                self._stop_writing(job)

    def _room_for(self, job: Job) -> Node | None:
        def load(node: Node) -> list[Job]:
            return [other for other, name in self.running.items() if name == node.name]

        fitting = [
            node
            for node in self.backend.nodes()
            if len(load(node)) < node.slots and sum(other.cost.bytes for other in [job, *load(node)]) <= node.memory
        ]
        return min(fitting, key=lambda node: len(load(node)) / node.cores, default=None)

    def _start_one(self) -> bool:
        """Whether a job was started or given up."""
        for job in self.waiting:
            if failed := next((earlier for earlier in job.waits_for if earlier.failure), None):
                self._give_up(
                    job, failed.failure if failed is job.chooser else f"it needs {failed.member.name!r}, which failed"
                )
                return True
            if not all(earlier.about for earlier in job.waits_for):
                continue
            if node := self._room_for(job):
                self.waiting.remove(job)
                self.running[job] = node.name
                self.writers[job] = {kind: BundleWriter(job.folder(kind)) for kind in (CHECKPOINT, MEMBER)}
                self.tries[job] += 1
                self.progress.started(job)
                task = job.task(self.resources.checkpoint_seconds)
                self.backend.start(task, job.stage, node.name, functools.partial(self._hear, job))
                return True
            if not self.running:
                self._give_up(job, "no node that is left has the memory for it")
                return True
        return False

    def _hear(self, job: Job, event: Event) -> None:
        match event:
            case EpochDone():
                self.progress.advanced(job, event)
            case ArrayBegins(kind, name, dtype, shape):
                self.writers[job][kind].begin_array(name, dtype, shape)
            case Chunk(kind, data):
                self.writers[job][kind].add_chunk(data)
            case BundleEnds(kind, about):
                self.writers[job].pop(kind).commit(kind, about)
                self.writers[job][kind] = BundleWriter(job.folder(kind))
                if kind == MEMBER:
                    job.about = about
                    del self.running[job], self.writers[job]
                    remove_bundle(job.folder(CHECKPOINT))
                    self.progress.ended(job)
            case Failed(reason, retry):
                del self.running[job]
                self._stop_writing(job)
                self.waiting.insert(0, job)
                if retry and self.tries[job] < _TRIES:
                    self.progress.say(f"{job.member.name}: {reason}; trying again")
                else:
                    self._give_up(job, reason)

    def _stop_writing(self, job: Job) -> None:
        for writer in self.writers.pop(job).values():
            writer.abandon()

    def _give_up(self, job: Job, reason: str | None) -> None:
        self.waiting.remove(job)
        job.failure = reason
        self.progress.ended(job)
