"""The body of an actor. It fits in a thread, so that it can be asked for events and given cores meanwhile."""

import queue
import threading
import time

from ensemble.scheduling.stage import Stage, StoredStage
from ensemble.scheduling.task import Chunk, Event, Failed, Task, ends_task, perform
from ensemble.storage.bundles import CHUNK_BYTES
from members.kernels.threads import set_thread_budget

_SECONDS_PER_ANSWER = 0.2  # events are gathered for at most this long
_MOST_WAITING_BYTES = 2 * CHUNK_BYTES  # beyond this, a slow reader holds the task back


class Worker:
    """Runs one task at a time."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._room = threading.Condition()
        self._waiting_bytes = 0

    def start(self, task: Task, stage: Stage | StoredStage) -> None:
        """Start the task, on one thread until `next_events` allows more."""
        set_thread_budget(1)
        threading.Thread(target=self._perform, args=(task, stage), daemon=True).start()

    def next_events(self, threads: int) -> list[Event]:
        """Let the task use this many threads from now on, and give any events that it has had since the last call."""
        set_thread_budget(threads)
        deadline = time.monotonic() + _SECONDS_PER_ANSWER
        events = []
        size = 0
        while size < CHUNK_BYTES:
            try:
                event = self._events.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                break
            events.append(event)
            if isinstance(event, Chunk):
                size += event.data.nbytes
            if ends_task(event):
                break
        with self._room:
            self._waiting_bytes -= size
            self._room.notify()
        return events

    def _perform(self, task: Task, stage: Stage | StoredStage) -> None:
        try:
            if isinstance(stage, StoredStage):
                stage = stage.open()
            perform(task, stage, self._emit)
        except BaseException as error:  # unless the task ends, the scheduler waits for ever
            self._emit(Failed(f"{type(error).__name__}: {error}"))

    def _emit(self, event: Event) -> None:
        if isinstance(event, Chunk):
            with self._room:
                self._room.wait_for(lambda: self._waiting_bytes < _MOST_WAITING_BYTES)
                self._waiting_bytes += event.data.nbytes
            event = Chunk(event.kind, event.data.copy())  # of an array that training goes on to change
        self._events.put(event)
