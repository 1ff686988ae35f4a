"""The cores and memory that a container, systemd or Slurm allows this process.

Linux keeps such limits in a tree of control groups, and the limit of any group above a process holds for it. The
readers in Ray and joblib look only at the tree's root, which is right in a container but misses systemd and Slurm.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_OWN_GROUPS = Path("/proc/self/cgroup")
_TREES = Path("/sys/fs/cgroup")
_MIB = 2**20


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:  # another system than Linux, or no such controller here
        return ""


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, for the controller `cpu` or `memory`.

    A container may see its own group as the root, and then the deeper folders do not exist.
    """
    for line in _text(_OWN_GROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # version 2 has one tree for all
            tree = _TREES
        elif controller in controllers.split(","):
            tree = _TREES / controller
        else:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for level in [group, *group.parents]:
            yield tree / level


def _limit(text: str) -> float:
    """No limit is written as `max`, -1 or 0, or not at all."""
    return int(text) if text.strip().isdecimal() and int(text) > 0 else math.inf


def _slurm(name: str) -> float:
    """Slurm gives its limits in variables, also where it does not enforce them with control groups."""
    return _limit(os.environ.get(f"SLURM_{name}", ""))


def _cpu_quota(group: Path) -> float:
    """In cores: the microseconds that the group may run in each period, over the period's."""
    quota, _, period = _text(group / "cpu.max").partition(" ")
    if not quota:
        quota = _text(group / "cpu.cfs_quota_us")
        period = _text(group / "cpu.cfs_period_us")
    if math.isinf(_limit(quota)) or math.isinf(_limit(period)):
        return math.inf
    return int(quota) / int(period)


def core_limit() -> int:
    """How many cores this process can keep busy."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = [visible, _slurm("CPUS_ON_NODE")]
    limits += [_cpu_quota(group) for group in _groups("cpu")]
    return math.ceil(min(limits))


def memory_limit() -> float:
    """The most bytes that this process and its children may hold. Infinite if only the machine's size limits them."""
    limits = [_slurm("MEM_PER_NODE") * _MIB, _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE") * _MIB]
    for group in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits.append(_limit(_text(group / name)))
    return min(limits)
