"""A limit of one core and 1 GiB, as each kind of machine states it, on a simulated host of 64 cores."""

import math
import os

import pytest

from ensemble.scheduling.backend import usable_memory
from members.kernels import limits

GIB = 2**30
UNLIMITED_V1 = 9223372036854771712
ONE_CORE_V1 = {"cpu.cfs_quota_us": 100000, "cpu.cfs_period_us": 100000}


def within(group, files):
    return {f"{group}/{name}": value for name, value in files.items()}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "_TREES", tmp_path / "trees")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def set_up(own_groups="", files=(), variables=()):
        if own_groups:
            (tmp_path / "cgroup").write_text(own_groups)
        for name, value in dict(files).items():
            (tmp_path / "trees" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "trees" / name).write_text(f"{value}\n")
        for name, value in dict(variables).items():
            monkeypatch.setenv(name, str(value))

    return set_up


LIMITED = {
    "a container, v2": {"own_groups": "0::/\n", "files": {"cpu.max": "100000 100000", "memory.max": GIB}},
    "a container, v1, whose own group is the root": {
        "own_groups": "5:memory:/docker/3f\n4:cpu,cpuacct:/docker/3f\n1:name=systemd:/docker/3f\n",
        "files": within("cpu", ONE_CORE_V1) | {"memory/memory.limit_in_bytes": GIB},
    },
    "systemd, with the limits on a slice above": {
        "own_groups": "0::/work.slice/fit.service\n",
        "files": within("work.slice", {"cpu.max": "50000 100000", "memory.max": 4 * GIB, "memory.high": GIB})
        | within("work.slice/fit.service", {"cpu.max": "max 100000", "memory.max": "max"}),
    },
    "Slurm, v1": {
        "own_groups": "5:memory:/slurm/job_7/step_0\n4:cpu,cpuacct:/slurm/job_7/step_0\n0::/\n",
        "files": within("cpu/slurm/job_7", ONE_CORE_V1)
        | {"memory/memory.limit_in_bytes": UNLIMITED_V1, "memory/slurm/job_7/memory.limit_in_bytes": GIB},
    },
    "Slurm --mem, without groups": {"variables": {"SLURM_CPUS_ON_NODE": 1, "SLURM_MEM_PER_NODE": 1024}},
    "Slurm --mem-per-cpu, without groups": {"variables": {"SLURM_CPUS_ON_NODE": 1, "SLURM_MEM_PER_CPU": 1024}},
}


@pytest.mark.parametrize("kind", LIMITED)
def test_a_run_plans_for_the_limit(kind, machine):
    machine(**LIMITED[kind])
    assert limits.core_limit() == 1
    assert limits.memory_limit() == GIB
    assert usable_memory() < GIB


UNLIMITED = {
    "macOS or Windows": {},
    "v2": {"own_groups": "0::/a\n", "files": {"a/cpu.max": "max 100000", "a/memory.max": "max"}},
    "v1": {"own_groups": "4:cpu:/\n", "files": within("cpu", ONE_CORE_V1 | {"cpu.cfs_quota_us": -1})},
    "another group's limit": {"own_groups": "0::/a\n", "files": {"b/cpu.max": "100000 100000", "b/memory.max": GIB}},
    "Slurm --mem=0": {"variables": {"SLURM_MEM_PER_NODE": 0}},
}


@pytest.mark.parametrize("kind", UNLIMITED)
def test_without_a_limit_the_whole_host_counts(kind, machine):
    machine(**UNLIMITED[kind])
    assert limits.core_limit() == 64
    assert limits.memory_limit() == math.inf


def test_part_of_a_core_counts_as_one(machine):
    machine("0::/\n", {"cpu.max": "250000 100000"})
    assert limits.core_limit() == 3
