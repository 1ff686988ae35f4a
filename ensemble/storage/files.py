"""Files that are replaced in one step, so that a reader finds the old one or the new one, whole."""

import contextlib
import json
import os
import re
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from ensemble.errors import StorageError

T = TypeVar("T")

_PARTIAL_FILE = re.compile(r"\.partial-[0-9a-f]{32}")
_SECONDS_FOR_A_FILE_IN_USE = 10


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"could not write {path}: {error.strerror or error}") from error


def partial_path(folder: Path) -> Path:
    """A new name in `folder` for a file that is still being written. The folder is made if it is missing."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".partial-{uuid.uuid4().hex}"


def _once_free(action: Callable[[], T]) -> T:
    """Windows will not replace a file that a reader or virus scanner has open, nor open one being replaced."""
    deadline = time.monotonic() + _SECONDS_FOR_A_FILE_IN_USE
    while sys.platform == "win32" and time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(0.01)
    return action()


def put_in_place(partial: Path, path: Path) -> None:
    """Rename a finished file to `path`, over any file that is there."""
    _once_free(lambda: partial.replace(path))


def open_plain_file(path: Path) -> BinaryIO:
    """Open a stored file for reading.

    Raises:
        ValueError: If it is a pipe or a device, which might never end.
    """
    if not stat.S_ISREG(path.stat().st_mode):
        raise ValueError("not a plain file")
    return _once_free(lambda: path.open("rb"))


def flush_to_disk(path: Path) -> None:
    """For a file that is about to stand in for an older one: a power cut must leave one of the two."""
    with path.open("r+b") as file:  # Windows flushes only a file that is open for writing
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is complete. After an error, `path` is as it was."""
    with writing(path):
        partial = partial_path(path.parent)
        try:
            with partial.open("wb") as file:
                yield file
            if path.exists():
                flush_to_disk(partial)
            put_in_place(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step, in UTF-8."""
    with replacing(path) as file:
        file.write(text.encode())


def json_text(value: Any) -> str:
    """Indented JSON. NaN and infinity are refused, since other programs cannot read them."""
    return json.dumps(value, indent=1, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    """Replace `path` in one step, with `json_text` of the value."""
    write_text(path, json_text(value))


def remove_partial_files(folder: Path) -> None:
    """Clear up after a writer that was killed. Only for a folder that nobody else is writing to."""
    for path in folder.glob(".partial-*"):
        if _PARTIAL_FILE.fullmatch(path.name):
            path.unlink(missing_ok=True)
