"""The body of an actor. It fits in a thread, so that it can be asked for events and given cores meanwhile."""

import contextlib
import queue
import threading
import time

from ensemble.scheduling.stage import Stage, StoredStage
from ensemble.scheduling.task import Chunk, Event, Failed, Task, ends_task, perform
from ensemble.storage.bundles import CHUNK_BYTES
from members.kernels.threads import set_thread_budget

_PATIENCE = 0.2  # seconds before a caller with no news gets an empty answer


class Worker:
    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._room = threading.Condition()
        self._waiting_bytes = 0

    def start(self, task: Task, stage: Stage | StoredStage) -> None:
        set_thread_budget(1)
        threading.Thread(target=self._perform, args=(task, stage), daemon=True).start()

    def _perform(self, task: Task, stage: Stage | StoredStage) -> None:
        try:
            perform(task, stage.open() if isinstance(stage, StoredStage) else stage, self._emit)
        except BaseException as error:  # unless the task ends, the driver waits for ever
            self._emit(Failed(f"{type(error).__name__}: {error}"))

    def _emit(self, event: Event) -> None:
        if isinstance(event, Chunk):
            with self._room:  # a slow reader holds the sender back
                self._room.wait_for(lambda: self._waiting_bytes < 2 * CHUNK_BYTES)
                self._waiting_bytes += event.data.nbytes
            event = Chunk(event.kind, event.data.copy())  # of an array that training goes on to change
        self._events.put(event)

    def next_events(self, threads: int) -> list[Event]:
        set_thread_budget(threads)
        events, size, deadline = list[Event](), 0, time.monotonic() + _PATIENCE
        with contextlib.suppress(queue.Empty):
            while size < CHUNK_BYTES and not (events and ends_task(events[-1])):
                events.append(self._events.get(timeout=max(0, deadline - time.monotonic())))
                size += events[-1].data.nbytes if isinstance(events[-1], Chunk) else 0
        with self._room:
            self._waiting_bytes -= size
            self._room.notify()
        return events
