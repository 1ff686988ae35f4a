"""The driver: a child process that holds our connection to Ray, and the backend that stands for it in the parent.

The parent sends pickled calls down the child's stdin and reads one answer to each from its stdout. The pipes join only
these two processes. The child ends when its stdin does.
"""

import contextlib
import functools
import itertools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from ensemble.errors import EnsembleError
from ensemble.scheduling.backend import Backend, BackendLostError, Listener, Node
from ensemble.scheduling.cluster import connection
from ensemble.scheduling.cluster.backends import Cluster, LocalRay
from ensemble.scheduling.janitor import Janitor
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import Event, Task, ends_task

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_READY = b"the driver is ready\n"  # Python's start-up may print something before it
_SECONDS_TO_LEAVE = 2


class _Call(NamedTuple):
    method: str  # of `_Relay`
    arguments: tuple[Any, ...]


class _News(NamedTuple):
    task_number: int
    event: Event


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


class _Relay:
    """The child's side: a backend whose callbacks are replaced by task numbers."""

    def open(self, make_backend: Callable[[], Backend]) -> None:
        self._backend = make_backend()
        self._threads: dict[int, int] = {}
        self._news: list[_News] = []

    def nodes(self) -> list[Node]:
        return self._backend.nodes()

    def start(self, number: int, task: Task, stage: StoredStage, node: str) -> None:
        def listener(event: Event) -> None:
            self._news.append(_News(number, event))

        self._backend.start(task, stage, node, listener, threads=lambda: self._threads[number])

    def wait(self, threads: dict[int, int]) -> list[_News]:
        self._threads = threads
        self._backend.wait()
        news = self._news
        self._news = []
        return news


def serve() -> None:
    """The child's program. When it ends, Ray disconnects and stops its actors."""
    calls = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    # Ray prints to stdout, and its processes inherit both streams.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    answers.write(_READY)
    answers.flush()
    relay = _Relay()
    while calls.peek():
        call = pickle.load(calls)
        try:
            _send(answers, getattr(relay, call.method)(*call.arguments))
        except EnsembleError as error:
            _send(answers, error)


class _RunningTask(NamedTuple):
    listener: Listener
    threads: Callable[[], int]


class Driver(Backend):
    """The parent's side. Get one from `local` or `joined`."""

    def __init__(self, make_backend: Callable[[], Backend], janitor: Janitor | None = None) -> None:
        self._janitor = janitor
        self._running: dict[int, _RunningTask] = {}
        self._numbers = itertools.count()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        path = [str(Path(folder).absolute()) for folder in sys.path]
        # In a session of its own, it hears no Ctrl-C, and Ray's `setpgrp` on macOS cannot take Ctrl-C away from us.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, *path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._calls = self._process.stdin
        self._answers = self._process.stdout
        try:
            if janitor:
                janitor.watch(self._process)
            for line in self._answers:
                if line.endswith(_READY):
                    break
            self._call("open", make_backend)
        except BaseException:
            self.close()
            raise

    @classmethod
    def local(cls, cores: int, memory: float) -> Self:
        """Start a Ray on this machine, with this many cores and this many bytes for tasks.

        Raises:
            UnsafeStartError: If it might reach beyond this machine. Nothing is left running.
        """
        connection.check_local_start()
        with contextlib.ExitStack() as on_failure:
            janitor = Janitor()
            on_failure.callback(janitor.sweep)
            driver = cls(functools.partial(LocalRay, cores, memory, janitor.folder), janitor)
            on_failure.pop_all()
        return driver

    @classmethod
    def joined(cls, address: str, cores: int | None, memory: float | None) -> Self:
        """Join the cluster at `address`. `cores` and `memory` are as for `Cluster`.

        Raises:
            InputError: If it cannot be joined.
        """
        connection.check_answers(address)
        return cls(functools.partial(Cluster.at, address, cores, memory))

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            _send(self._calls, _Call(method, arguments))
            answer = pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise BackendLostError(f"the process that talks to Ray ended ({self._last_words()})") from None
        if isinstance(answer, EnsembleError):
            raise answer
        return answer

    def _last_words(self) -> str:
        self._end_process()
        if self._process.returncode < 0:
            return f"signal {-self._process.returncode}"
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exit status {self._process.returncode}"

    def nodes(self) -> list[Node]:
        return self._call("nodes")

    def start(self, task: Task, stage: StoredStage, node: str, listener: Listener, threads: Callable[[], int]) -> None:
        number = next(self._numbers)
        self._running[number] = _RunningTask(listener, threads)
        self._call("start", number, task, stage, node)

    def wait(self) -> None:
        threads = {number: task.threads() for number, task in self._running.items()}
        for number, event in self._call("wait", threads):
            listener = self._running[number].listener
            if ends_task(event):
                del self._running[number]
            listener(event)

    def _end_process(self) -> None:
        for pipe in (self._calls, self._answers):
            with contextlib.suppress(OSError):
                pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_LEAVE)
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        if self._janitor:
            self._janitor.sweep()  # a Ray of our own holds nothing that is worth an orderly end
        self._end_process()
        self._log.close()
