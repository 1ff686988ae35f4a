"""Ctrl-C and SIGTERM end the command within seconds, whatever it is doing."""

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from typing import NoReturn

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGBREAK")  # the last is Ctrl-Break, which only Windows has
_SECONDS_TO_CLEAR_UP = 3
_STDERR = 2
_SHOW_CURSOR = b"\x1b[?25h\n"  # progress bars hide it


def _exit(number: int) -> NoReturn:
    """At once: a normal exit would wait for threads that are in the middle of an epoch."""
    with contextlib.suppress(OSError):
        if os.isatty(_STDERR):
            os.write(_STDERR, _SHOW_CURSOR)
        os.write(_STDERR, b"Stopped\n")
    os._exit(128 + number)


def _exit_soon_after_a_signal(wakeups: socket.socket, numbers: list[int]) -> None:
    with wakeups:
        while wakeup := wakeups.recv(1):
            if wakeup[0] in numbers:
                time.sleep(_SECONDS_TO_CLEAR_UP)
                _exit(wakeup[0])


@contextlib.contextmanager
def _watchdog(numbers: list[int]) -> Iterator[None]:
    """Python writes a signal's number to a socket as it arrives, even while the main thread is in compiled code."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=_exit_soon_after_a_signal, args=(reader, numbers), daemon=True).start()
    earlier = signal.set_wakeup_fd(writer.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        writer.close()


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The signal raises KeyboardInterrupt. Compiled code holds that back, so a thread ends the process if it lasts.

    That loses nothing: files are replaced in one step, and Ray's processes end with this one.
    """
    numbers = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not break off the clearing up
            raise KeyboardInterrupt

    with _watchdog(numbers):
        earlier_handlers = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            yield
        finally:
            if received:
                with contextlib.suppress(OSError):
                    sys.stderr.flush()
                _exit(received[0])
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)
