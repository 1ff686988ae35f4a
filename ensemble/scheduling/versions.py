"""The version of the code that makes a member's columns."""

import functools
import inspect
import sys
from pathlib import Path

import numba
import numpy as np
import scipy

import blend
import members
from ensemble.storage.bundles import digest
from members.registry import Entry, OwnEntry

_AROUND_A_FIT = ("scheduling/task.py", "scheduling/stage.py", "storage/arrays.py")


@functools.cache
def _hash_of_sources(root: Path) -> str:
    paths = [root] if root.is_file() else sorted(root.rglob("*.py"))
    return digest(*(np.frombuffer(path.read_bytes(), np.uint8) for path in paths))


def code_version(entry: Entry | None = None) -> str:
    """Changes with any code that could change a member's columns, a user's own package included."""
    roots = [Path(members.__file__).parent, Path(blend.__file__).parent]
    roots += [Path(__file__).parents[1] / name for name in _AROUND_A_FIT]
    own = entry.version if isinstance(entry, OwnEntry) else ""
    member_class = entry.member_class if entry and not own else None
    if member_class and not member_class.__module__.startswith("members."):
        top = getattr(sys.modules[member_class.__module__.partition(".")[0]], "__path__", None)
        roots += map(Path, top or [inspect.getfile(member_class)])
    return digest(*map(_hash_of_sources, roots), own, numba.__version__, np.__version__, scipy.__version__)
