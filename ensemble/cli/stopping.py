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

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_CLEAR_UP = 3


def _exit(number: int) -> NoReturn:
    """At once: a normal exit would wait for threads that are in the middle of an epoch."""
    show_cursor = b"\x1b[?25h\n" if os.isatty(2) else b""  # progress bars hide it
    with contextlib.suppress(OSError):
        os.write(2, show_cursor + b"Stopped\n")
    os._exit(128 + number)


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The signal raises KeyboardInterrupt. Compiled code holds that back, so a thread ends the process if it lasts.

    That loses nothing: files are replaced in one step, and Ray's processes end with this one.
    """
    received: list[int] = []
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not break off the clearing up
            raise KeyboardInterrupt

    def watch() -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] in _SIGNALS:
                    time.sleep(_SECONDS_TO_CLEAR_UP)
                    _exit(number[0])

    threading.Thread(target=watch, daemon=True).start()
    wakeup = signal.set_wakeup_fd(writer.fileno())
    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield
    finally:
        if received:
            with contextlib.suppress(OSError):
                sys.stderr.flush()
            _exit(received[0])
        for number, handler in handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)
        writer.close()
