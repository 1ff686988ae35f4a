"""Files that are replaced in one step, so that a reader finds the old one or the new one, whole."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ensemble.errors import StorageError

_PARTIAL_FILE = re.compile(r"\.partial-[0-9a-f]{32}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a missing permission into a clear error."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"could not write {path}: {error.strerror or error}") from error


def partial_path(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f".partial-{uuid.uuid4().hex}"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    with writing(path):
        partial = partial_path(path.parent)
        try:
            with partial.open("wb") as file:
                yield file
            if path.exists():
                flush_to_disk(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, allow_nan=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_text(value))


def remove_partial_files(folder: Path) -> None:
    """Clear up after a writer that was killed. Only for a folder that nobody else is writing to."""
    for path in folder.glob(".partial-*"):
        if _PARTIAL_FILE.fullmatch(path.name):
            path.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    """For a file that is about to stand in for an older one: a power cut must leave one of the two."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
