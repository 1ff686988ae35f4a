"""The body of an actor. It fits in a thread, so that it can be asked for events and given cores meanwhile."""

import contextlib
import queue
import threading
import time

from ensemble.running.stages import Stage
from ensemble.running.task import Chunk, Event, Task, ends_task, perform
from ensemble.storage import CHUNK_BYTES
from members.kernels.threads import set_thread_budget

_PATIENCE = 0.1  # seconds before a caller with no news gets an empty answer


class Worker:
    def __init__(self) -> None:
        self._events: queue.Queue[Event] = queue.Queue(maxsize=4)  # a slow reader holds the sender back

    def start(self, task: Task, stage: Stage) -> list[Event]:
        set_thread_budget(1)
        threading.Thread(target=perform, args=(task, stage, self._emit), daemon=True).start()
        return []

    def _emit(self, event: Event) -> None:
        # A chunk is a view of an array that training goes on to change.
        self._events.put(Chunk(event.kind, event.data.copy()) if isinstance(event, Chunk) else event)

    def next_events(self, threads: int) -> list[Event]:
        set_thread_budget(threads)
        events, size, deadline = list[Event](), 0, time.monotonic() + _PATIENCE
        with contextlib.suppress(queue.Empty):
            while size < CHUNK_BYTES and not (events and ends_task(events[-1])):
                events.append(self._events.get(timeout=max(0, deadline - time.monotonic())))
                size += events[-1].data.nbytes if isinstance(events[-1], Chunk) else 0
        return events
