"""What the tests of scheduling share: small experiments, commands whose processes are watched, and Rays on loopback.

Every Ray here is started through `safe_start`, in a child process. A start takes seconds, so tests share them.
"""

from .bench import Bench, files_in, install_scripted, outcome, scripted
from .marks import on_linux, with_local_ray
from .processes import ENSEMBLE, alive, wait_until

__all__ = [
    "ENSEMBLE",
    "Bench",
    "alive",
    "files_in",
    "install_scripted",
    "on_linux",
    "outcome",
    "scripted",
    "wait_until",
    "with_local_ray",
]
