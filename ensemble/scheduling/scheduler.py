"""Runs the jobs that are missing: longest chain first, within the cores and memory there are."""

import functools
import math
import time
from collections import Counter
from collections.abc import Sequence

from ensemble.errors import EnsembleError, InputError
from ensemble.scheduling.backend import Backend, BackendLostError, Node
from ensemble.scheduling.jobs import Job
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import GIB, Resources
from ensemble.scheduling.task import CHECKPOINT, MEMBER, ArrayBegins, BundleEnds, Chunk, EpochDone, Event, Failed
from ensemble.storage.bundles import BundleWriter, remove_bundle

_TRIES = 4  # in a row, without a new checkpoint
_TRIES_IN_COMPANY = 2  # then it gets a node to itself, in case its workers were killed for want of memory
_SECONDS_FOR_A_FREE_CPU = 60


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
    for _ in range(_TRIES - 1):
        try:
            return _run_missing(jobs, resources, progress)
        except BackendLostError as error:
            progress.say(f"Starting Ray again: {error}")
            resources.release()
    _run_missing(jobs, resources, progress)


def _run_missing(jobs: Sequence[Job], resources: Resources, progress: Progress) -> None:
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
        self.losses = Counter[Job]()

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
        began, said = time.monotonic(), False
        while not self._advance():
            waited = time.monotonic() - began
            if waited > _SECONDS_FOR_A_FREE_CPU:
                raise EnsembleError(
                    f"the Ray cluster had no CPU free for {_SECONDS_FOR_A_FREE_CPU} seconds; finished members are "
                    "kept, so run the same command again when it has"
                )
            if waited > 2 and not said:
                said = True
                self.progress.say("Waiting for a free CPU in the Ray cluster")
            self.backend.wait()

    def _on(self, node: str) -> list[Job]:
        return [job for job, name in self.running.items() if name == node]

    def _threads(self, job: Job) -> int:
        """The node's cores are shared out among its jobs, and the earliest get what is left over."""
        node = self.running[job]
        company = self._on(node)
        share, over = divmod(sum(n.cores for n in self.backend.nodes() if n.name == node), len(company))
        return max(1, share + (company.index(job) < over))

    def _fit_together(self, jobs: list[Job], node: Node) -> bool:
        sociable = len(jobs) == 1 or all(self.losses[job] < _TRIES_IN_COMPANY for job in jobs)
        return sociable and sum(job.cost.bytes for job in jobs) <= node.memory

    def _advance(self) -> bool:
        """Whether a job was started or given up."""
        nodes = self.backend.nodes()
        free = {node: company for node in nodes if len(company := self._on(node.name)) < node.slots}
        for job in self.waiting if free else ():
            if failed := next((earlier for earlier in job.waits_for if earlier.failure), None):
                needs = f"it needs {failed.member.name!r}, which failed"
                self._give_up(job, failed.failure if failed is job.chooser else needs)
                return True
            if not all(earlier.about for earlier in job.waits_for):
                continue
            if fitting := [node for node, company in free.items() if self._fit_together([job, *company], node)]:
                self._start(job, min(fitting, key=lambda node: (len(free[node]) / node.cores, -node.cores)))
                return True
            if all(job.cost.bytes > node.memory for node in nodes):
                self._give_up(job, "no node that is left has the memory for it")
                return True
        return False

    def _start(self, job: Job, node: Node) -> None:
        self.waiting.remove(job)
        self.running[job] = node.name
        self.writers[job] = {kind: BundleWriter(job.folder(kind)) for kind in (CHECKPOINT, MEMBER)}
        self.progress.started(job)
        listener, threads = functools.partial(self._hear, job), functools.partial(self._threads, job)
        self.backend.start(job.task(self.resources.checkpoint_seconds), job.stage, node.name, listener, threads)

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
                self.writers[job][kind] = BundleWriter(job.folder(kind))
                self.losses[job] = min(self.losses[job], _TRIES_IN_COMPANY)
                if kind == MEMBER:
                    job.about = about
                    del self.running[job], self.writers[job]
                    remove_bundle(job.folder(CHECKPOINT))
                    self.progress.ended(job)
            case Failed(reason, retry):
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

    def _give_up(self, job: Job, reason: str | None) -> None:
        self.waiting.remove(job)
        job.failure = reason
        self.progress.ended(job)
