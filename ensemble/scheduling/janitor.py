"""A process that clears up after a local Ray, even if the program that started both was killed. Not for Windows.

This file is also its script, which takes Ray's folder. Each line of its input is the id of a process that leads a
session. When the input ends, as it does when the program dies, every process of those sessions is killed and the folder
is removed.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

_LONGEST_TEMP_FOLDER = 22  # about 80 characters are added, and a socket's path has 103 on macOS
_SECONDS_FOR_PROCESSES_TO_GO = 10


def _short_private_folder() -> Path:
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMP_FOLDER:
        parent = "/tmp"
    return Path(tempfile.mkdtemp(prefix="ray", dir=parent))


class Janitor:
    """Starts the process. `folder` is private, temporary, and short enough to hold Ray's sockets."""

    def __init__(self) -> None:
        self.folder = _short_private_folder()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, self.folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that it outlives a signal to our whole process group
        )

    def watch(self, leader: subprocess.Popen) -> None:
        """Make sure that a process started with `start_new_session` does not outlive us, nor do its descendants."""
        assert self._process.stdin
        self._process.stdin.write(b"%d\n" % leader.pid)

    def sweep(self) -> None:
        """Clear up now, and wait until that is done. A second call does nothing."""
        if self._process.returncode is None:
            self._process.communicate(b"\n")  # an empty line, since a forked copy of us could keep the input open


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
    sessions = set()
    while line := sys.stdin.readline().strip():
        sessions.add(int(line))
    deadline = time.monotonic() + _SECONDS_FOR_PROCESSES_TO_GO
    while _kill_sessions(sessions) and time.monotonic() < deadline:
        time.sleep(0.01)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _main(sys.argv[1])
