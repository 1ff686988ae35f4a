"""The scheduler's choices, on a simulated backend whose clock ticks once per `wait`."""

import itertools
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble.errors import EnsembleError, InputError
from ensemble.scheduling import scheduler
from ensemble.scheduling.backend import Backend, BackendLostError, Node
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import GIB, Resources
from ensemble.scheduling.task import MEMBER, BundleEnds, Failed
from members.contract import Cost
from support import command

from .rig import scripted


class FakeJob:
    about = failure = chooser = None
    stage = SimpleNamespace(name="probe-1", size=0)

    def __init__(self, cache, name, seconds, gib=0, waits_for=(), losses=0):
        self.member, self.cost, self.cache = SimpleNamespace(name=name), Cost(gib * GIB, seconds), cache
        self.waits_for, self.losses = list(waits_for), losses

    def reuse(self):
        return False

    def folder(self, kind):
        return self.cache / f"{kind}-{self.member.name}"

    def task(self, checkpoint_seconds):
        return self


class Simulated(Backend):
    def __init__(self, *nodes):
        """Each node as its cores and GiB."""
        self.all_nodes = [Node(str(n), cores, cores, gib * GIB) for n, (cores, gib) in enumerate(nodes)]
        self.running, self.started, self.ticks = {}, [], []

    def nodes(self):
        return self.all_nodes

    def start(self, job, stage, node, listener, threads):
        assert all(earlier.about for earlier in job.waits_for)
        self.running[job] = SimpleNamespace(node=node, listener=listener, threads=threads, left=job.cost.seconds)
        self.started.append(job.member.name)

    def wait(self):
        self.ticks.append({job.member.name: (run.node, run.threads()) for job, run in self.running.items()})
        for job, run in list(self.running.items()):
            run.left -= 1
            if job.losses or not run.left:
                del self.running[job]
                run.listener(Failed("lost", retry=True) if job.losses else BundleEnds(MEMBER, {"seconds": 1}))
                job.losses = max(0, job.losses - 1)

    def close(self):
        pass

    def run(self, *jobs):
        resources = Resources(address="simulated:1")
        resources._ray = self
        scheduler.run_jobs(jobs, resources, Progress(shown=False))
        return self


@pytest.fixture
def job(tmp_path):
    return lambda *arguments, **options: FakeJob(tmp_path, *arguments, **options)


def test_the_longest_chain_starts_first(job):
    base = job("base", 1)
    jobs = job("short", 2), job("long", 4), base, job("on top", 5, waits_for=[base])
    assert Simulated((1, 1)).run(*jobs).started == ["base", "on top", "long", "short"]


def test_freed_cores_go_to_the_members_still_running(job):
    ticks = Simulated((5, 1)).run(job("a", 3), job("b", 2), job("c", 1)).ticks
    assert [[threads for _, threads in tick.values()] for tick in ticks] == [[2, 2, 1], [3, 2], [5]]


def test_a_small_member_runs_beside_a_large_one_while_another_large_one_waits(job):
    ticks = Simulated((3, 4)).run(job("a", 2, gib=3), job("b", 1, gib=3), job("small", 1, gib=1)).ticks
    assert list(map(list, ticks)) == [["a", "small"], ["a"], ["b"]]


@given(
    nodes=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 8)), min_size=1, max_size=3),
    wanted=st.lists(st.tuples(st.integers(1, 4), st.integers(0, 8), st.integers(0, 20), st.integers(0, 3)), max_size=9),
)
def test_every_member_finishes_and_no_node_is_ever_overfull(nodes, wanted, tmp_path_factory):
    cache, jobs, largest = tmp_path_factory.mktemp("cache"), {}, max(gib for _, gib in nodes)
    for number, (seconds, gib, need, losses) in enumerate(wanted):
        needs = list(jobs.values())[need : need + 1]
        jobs[str(number)] = FakeJob(cache, str(number), seconds, min(gib, largest), needs, losses)
    backend = Simulated(*nodes).run(*jobs.values())
    assert all(job.about for job in jobs.values())
    for tick, node in itertools.product(backend.ticks, backend.all_nodes):
        here = {name: threads for name, (place, threads) in tick.items() if place == node.name}
        assert sum(jobs[name].cost.bytes for name in here) <= node.memory
        assert sum(here.values()) in (0, node.cores)


def test_a_member_that_keeps_losing_its_worker_gets_a_node_to_itself_and_then_fails(job):
    doomed = job("doomed", 9, losses=99)
    after = job("after", 1, waits_for=[doomed])
    backend = Simulated((2, 1)).run(doomed, after, job("a", 3), job("b", 2))
    assert [len(tick) for tick in backend.ticks if "doomed" in tick] == [2, 2, 1, 1]
    assert (doomed.failure, after.failure) == ("lost", "it needs 'doomed', which failed")


def test_a_member_that_no_node_can_hold_is_refused_before_any_starts(job):
    backend = Simulated((2, 1), (2, 2))
    with pytest.raises(InputError, match=r"'huge' needs about 3.00 GiB, and there are 2.00 GiB.*fewer factors"):
        backend.run(job("a", 9), job("huge", 1, gib=3))
    assert not backend.started


def test_a_member_fails_if_the_only_node_that_could_hold_it_is_lost(job):
    backend, large, small = Simulated((1, 1), (1, 4)), job("large", 2, gib=3, losses=1), job("small", 1)
    wait = backend.wait
    backend.wait = lambda: (wait(), backend.all_nodes.__delitem__(slice(1, None)))
    backend.run(large, small)
    assert small.about and "no node that is left" in large.failure


@pytest.mark.parametrize("nodes", [[], [(0, 8)]])
def test_a_cluster_without_a_free_cpu_is_not_awaited_for_ever(nodes, job, monkeypatch):
    monkeypatch.setattr(scheduler, "_SECONDS_FOR_A_FREE_CPU", 0.01)
    with pytest.raises(EnsembleError, match="no CPU free"):
        Simulated(*nodes).run(job("a", 1))


def test_an_oversized_member_is_refused_before_ray_starts(bench, monkeypatch):
    monkeypatch.setattr("ensemble.scheduling.resources.Driver", None)
    experiment = bench.experiment({"a": scripted("a"), "huge": {"model": "brismf", "factors": 10_000}})
    with pytest.raises(InputError, match=r"member 'huge' needs about 0.02 GiB, and there are 0.01 GiB"):
        bench.run(experiment, workers=2, memory=0.01)
    assert not bench.journal()


def test_a_backend_that_is_lost_is_replaced_three_times(job, monkeypatch):
    backends = []

    def dies():
        raise BackendLostError("it died")

    def joined(*_):
        backends.append(Simulated((1, 1)))
        backends[-1].wait = dies
        return backends[-1]

    monkeypatch.setattr("ensemble.scheduling.resources.Driver.joined", joined)
    with pytest.raises(BackendLostError):
        scheduler.run_jobs([job("a", 1)], Resources(address="simulated:1"), Progress(shown=False))
    assert [backend.started for backend in backends] == [["a"]] * 4


def test_the_command_names_a_failed_member_and_exits_with_1(bench):
    bench.order("b", "no luck")
    done = command("run", bench.experiment("ab"), "--out", bench.out, "--workers", 1)
    assert done.status == 1
    assert "Member 'b' is missing: RuntimeError: no luck" in done.err
