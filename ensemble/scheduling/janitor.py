"""A process that clears up after a local Ray, even if the driver was killed. Run as a script, with Ray's folder.

Each line of its input is a process that leads a session of its own. When the input ends, as it does when the driver
dies, every process of those sessions is killed and the folder is removed.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import psutil

_LONGEST_TEMP_FOLDER = 22  # about 80 characters are added, and a socket's path has 103 on macOS
_PATIENCE = 10  # seconds for killed processes to go


@dataclass
class Janitor:
    folder: str  # private and temporary
    _process: subprocess.Popen[bytes]
    _started: list[subprocess.Popen[bytes]]

    def start(self, command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        """`subprocess.Popen` for a process that must not outlive this one, and nor must its descendants."""
        process = subprocess.Popen(command, start_new_session=True, **options)
        self._started.append(process)
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % process.pid)
        return process

    def sweep(self) -> None:
        self._process.communicate(b"\n")  # a forked copy of this process could keep the input from ending
        for process in self._started:
            process.kill()
            process.wait()


@contextlib.contextmanager
def janitor() -> Iterator[Janitor]:
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="ray", dir=short)
    silent: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-P", __file__, folder]
    hired = Janitor(folder, subprocess.Popen(command, 0, stdin=subprocess.PIPE, start_new_session=True, **silent), [])
    try:
        yield hired
    finally:
        hired.sweep()


def _kill_sessions(sessions: set[int]) -> bool:
    """Whether any of their processes was alive."""
    found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if os.getsid(process.pid) in sessions and process.status() != psutil.STATUS_ZOMBIE:
                process.kill()
                found = True
    return found


def _main(folder: str) -> None:
    sessions = {int(line) for line in itertools.takewhile(str.strip, sys.stdin)}
    deadline = time.monotonic() + _PATIENCE
    while _kill_sessions(sessions) and time.monotonic() < deadline:
        time.sleep(0.01)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _main(sys.argv[1])
