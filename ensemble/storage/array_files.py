"""One array of a bundle: a `.npy` file of plain numbers, named after the hash of its bytes."""

import contextlib
import io
import math
import re
import sys
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xxhash

from ensemble.errors import StorageError
from ensemble.storage.files import open_plain_file

_NAME = re.compile(r"array-[0-9a-f]{32}\.npy")
_BLOCK_BYTES = 2**20
_MOST_OPEN_FILES = 2**16


class _WholeFile(np.memmap):
    """Marks a mapping of the whole of an array's file."""


def is_array_file(name: str) -> bool:
    """Whether a file's name is one that `array_file_name` gives."""
    return _NAME.fullmatch(name) is not None


def array_file_name(hasher: xxhash.xxh3_128) -> str:
    """The name for a file whose bytes have all gone through `hasher`."""
    return f"array-{hasher.hexdigest()}.npy"


def array_header(dtype: str, shape: Iterable[int]) -> bytes:
    """What comes before the numbers in the file."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": tuple(shape)})
    return header.getvalue()


def file_behind(array: np.ndarray) -> Path | None:
    """The file that an array was mapped from, if the array is exactly that file's content."""
    mapping = array.base
    if not isinstance(mapping, _WholeFile) or mapping.__array_interface__ != array.__array_interface__:
        return None
    path = Path(str(mapping.filename)).resolve()
    return path if is_array_file(path.name) else None  # a symbolic link may lead to any name


@contextlib.contextmanager
def _naming_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"could not read {path}: {error.strerror}") from error
    except (ValueError, TypeError, OverflowError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error


def _keep_room_for_files(newest: BinaryIO) -> None:
    """Every mapped array holds a file open, and a process may start with room for only 256.

    The limit belongs to the whole program, so it is raised only once half of it is used.
    """
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if 0 < soft < most and newest.fileno() > soft // 2:  # a new file gets the lowest number that is free
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, most), hard))


def open_array_file(path: Path) -> BinaryIO:
    """Open a file for `read_array`. From then on it can be read, even if a writer removes it."""
    with _naming_faults(path):
        file = open_plain_file(path)
    _keep_room_for_files(file)
    return file


def _name_by_content(file: BinaryIO) -> str:
    """The file is read rather than mapped, so that its pages count against nobody's memory."""
    hasher = xxhash.xxh3_128()
    while block := file.read(_BLOCK_BYTES):
        hasher.update(block)
    file.seek(0)
    return array_file_name(hasher)


def read_array(file: BinaryIO, verify: bool) -> np.ndarray:
    """The read-only array in an open file, which may be closed afterwards.

    The array is memory-mapped, except on Windows. There a mapped file could be neither replaced nor removed for as long
    as the array lived, so it is read into memory.

    Args:
        file: From `open_array_file`.
        verify: Whether to check the file's bytes against its name.

    Raises:
        StorageError: If the file is damaged, or holds anything but plain numbers.
    """
    path = Path(file.name)
    with _naming_faults(path):
        if verify and _name_by_content(file) != path.name:
            raise ValueError("wrong hash")
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        start = file.tell()
        if fortran_order or dtype.kind not in "fiub" or start % np.lib.format.ARRAY_ALIGN:
            raise ValueError("not plain numbers")
        if file.seek(0, io.SEEK_END) - start != math.prod(shape) * dtype.itemsize:
            raise ValueError("wrong length")
        if 0 in shape:
            return np.zeros(shape, dtype)
        if sys.platform == "win32":
            file.seek(start)
            array = np.fromfile(file, dtype).reshape(shape)
            array.flags.writeable = False
            return array
        return np.asarray(_WholeFile(file, dtype, "r", start, shape))
