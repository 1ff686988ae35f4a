"""Child processes, and waiting for things to happen."""

import contextlib
import subprocess
import sys
import threading
import time

import psutil

ENSEMBLE = [sys.executable, "-P", "-c", "from ensemble.cli import main; main()"]
PATIENCE = 120  # seconds; only a failing test waits that long


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Command:
    """A child process in a session of its own, with every descendant that it is seen to have."""

    def __init__(self, arguments, folder, environment, log):
        self._log = log
        with log.open("a") as file:
            self.process = psutil.Popen(
                [str(argument) for argument in arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self.descendants = set()
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self):
        while alive(self.process):
            self.look()
            time.sleep(0.1)

    def look(self):
        """Its living descendants."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self.descendants = self.descendants | set(self.process.children(recursive=True))
        return [process for process in self.descendants if alive(process)]

    def named(self, name):
        """Its living descendants of that name."""
        found = []
        for process in self.look():
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.name() == name:
                    found.append(process)
        return found

    @property
    def output(self):
        return self._log.read_text(encoding="utf-8")

    def wait_until(self, condition):
        wait_until(lambda: condition() or not alive(self.process))
        assert condition(), self.output

    def finish(self, status=0, seconds=PATIENCE):
        assert self.process.wait(seconds) == status, self.output
        assert "Traceback" not in self.output, self.output
        return self.output

    def close(self):
        for process in [*self.look(), self.process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
