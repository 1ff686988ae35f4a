"""Bundles: a folder with a JSON manifest and the `.npy` files that it names. Nothing is pickled.

An array's file is named after a hash of its bytes and the manifest is replaced last, in one step. So a bundle is
always whole, as it was or as it is to be, and a cut-off or altered file is noticed.
"""

import contextlib
import functools
import io
import json
import os
import re
import sys
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import xxhash

from ensemble.errors import EnsembleError, InputError, StorageError
from ensemble.storage.files import flush_to_disk, partial_path, remove_partial_files, write_text, writing
from members.layout import State

FORMAT = 1
MANIFEST = "manifest.json"
CHUNK_BYTES = 2**24

_ARRAY_FILE = re.compile(r"array-[0-9a-f]{32}\.npy")


class Bundle(NamedTuple):
    about: dict[str, Any]
    arrays: State


class BundleAt(NamedTuple):
    """Where to read a bundle that was just written or verified."""

    folder: Path
    kind: str
    prefix: str = ""

    def read(self) -> Bundle:
        return read_bundle(self.folder, self.kind, verify=False, prefix=self.prefix)


def digest(*parts: Any) -> str:
    """A hash of arrays and of JSON values."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()


def chunks_of(array: np.ndarray) -> Iterator[np.ndarray]:
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return (raw[at : at + CHUNK_BYTES] for at in range(0, len(raw), CHUNK_BYTES))


class BundleWriter:
    """Writes arrays piece by piece, so that none has to be in memory whole. Nothing counts until `commit`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}
        self._open: tuple[str, Path, xxhash.xxh3_128] | None = None

    def begin_array(self, name: str, dtype: str, shape: Iterable[int]) -> None:
        self._finish_array()
        with writing(self.folder):
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(
                header, {"descr": dtype, "fortran_order": False, "shape": tuple(shape)}
            )
            self._open = name, partial_path(self.folder), xxhash.xxh3_128()
        self.add_chunk(np.frombuffer(header.getvalue(), np.uint8))

    def add_chunk(self, chunk: np.ndarray) -> None:
        assert self._open is not None
        _, partial, hasher = self._open
        hasher.update(chunk.data)
        with writing(self.folder), partial.open("ab") as file:
            file.write(chunk.data)

    def _finish_array(self) -> None:
        if self._open is not None:
            name, partial, hasher = self._open
            self.files[name] = f"array-{hasher.hexdigest()}.npy"
            with writing(self.folder):
                if (self.folder / MANIFEST).exists():
                    flush_to_disk(partial)
                partial.replace(self.folder / self.files[name])
            self._open = None

    def add(self, name: str, array: np.ndarray) -> None:
        self._finish_array()
        if not self._link(name, array):
            self.begin_array(name, array.dtype.str, array.shape)
            for chunk in chunks_of(array):
                self.add_chunk(chunk)

    def _link(self, name: str, array: np.ndarray) -> bool:
        """An array that is the whole of another bundle's file need not be copied, or even read."""
        mapped = array.base
        if not isinstance(mapped, _MappedArray) or mapped.__array_interface__ != array.__array_interface__:
            return False
        source = Path(str(mapped.filename))
        if not _ARRAY_FILE.fullmatch(source.name):  # reached through a link
            return False
        try:
            if (self.folder / MANIFEST).exists():
                flush_to_disk(source)
            partial = partial_path(self.folder)
            os.link(source, partial)
            partial.replace(self.folder / source.name)
            partial.unlink(missing_ok=True)  # renaming onto the same file leaves both names
        except OSError:  # another file system, or the source is gone
            return False
        self.files[name] = source.name
        return True

    def commit(self, kind: str, about: Mapping[str, Any]) -> None:
        self._finish_array()
        content = json.loads(json.dumps({"kind": kind, "format": FORMAT, "about": about, "arrays": self.files}))
        write_text(self.folder / MANIFEST, json.dumps({**content, "digest": digest(content)}))
        self._remove_arrays_except(self.files.values())

    def abandon(self) -> None:
        """Remove what was written, and leave the bundle that was there."""
        if self._open is not None:
            self._open[1].unlink(missing_ok=True)
        with contextlib.suppress(EnsembleError):
            whole = (self.folder / MANIFEST).exists()
            self._remove_arrays_except(_read_manifest(self.folder)["arrays"].values() if whole else ())

    def _remove_arrays_except(self, needed: Iterable[str]) -> None:
        for name in {path.name for path in self.folder.glob("array-*")} - set(needed):
            if _ARRAY_FILE.fullmatch(name):
                with contextlib.suppress(OSError):  # still mapped, where that prevents it
                    (self.folder / name).unlink()


def write_bundle(folder: Path, kind: str, about: Mapping[str, Any], arrays: State) -> dict[str, str]:
    """Gives each array's file name, which is a hash of it."""
    writer = BundleWriter(folder)
    try:
        for name, array in arrays.items():
            writer.add(name, array)
        writer.commit(kind, about)
    except BaseException:
        writer.abandon()
        raise
    return writer.files


def remove_bundle(folder: Path) -> None:
    """Remove a bundle's own files, and its folder if nothing else is in it."""
    (folder / MANIFEST).unlink(missing_ok=True)
    BundleWriter(folder).abandon()
    remove_partial_files(folder)
    with contextlib.suppress(OSError):
        folder.rmdir()


def kind_of_bundle(folder: Path) -> str | None:
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        return str(content["kind"]) if "digest" in content and "arrays" in content else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _open_plain_file(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ValueError("a pipe or a device may never end")
    return path.open("rb")


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        with _open_plain_file(path) as file:
            content = json.load(file)
        if content["format"] > FORMAT:
            raise InputError(f"{path} is in format {content['format']}, from a later release; upgrade mf-ensemble")
        whole = content.pop("digest") == digest(content) and "kind" in content and isinstance(content["about"], dict)
        if whole and all(map(_ARRAY_FILE.fullmatch, content["arrays"].values())):
            return content
    except OSError as error:
        raise StorageError(f"could not read {path}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise StorageError(f"{path} is cut off or was altered")


class _MappedArray(np.memmap):
    """Marks the whole of a bundle's file."""


@functools.cache
def _allow_many_open_files() -> None:
    """Every mapped array holds a file open, and a process may start with room for only 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))


def _map_array(path: Path, verify: bool) -> np.ndarray:
    _allow_many_open_files()
    try:
        with _open_plain_file(path) as file:
            if verify:  # read, not mapped: the pages then count against nobody's memory
                hasher = xxhash.xxh3_128()
                while block := file.read(2**20):
                    hasher.update(block)
                if path.name != f"array-{hasher.hexdigest()}.npy":
                    raise ValueError("wrong hash")
                file.seek(0)
            np.lib.format.read_magic(file)
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
            if fortran_order or dtype.kind not in "fiub" or file.tell() % np.lib.format.ARRAY_ALIGN:
                raise ValueError("not plain numbers")
            if 0 in shape:
                return np.zeros(shape, dtype)
            return np.asarray(_MappedArray(path, dtype, "r", file.tell(), shape))
    except OSError as error:
        raise StorageError(f"could not read {path}: {error.strerror}") from error
    except (ValueError, TypeError, OverflowError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error


def read_bundle(folder: Path, kind: str, verify: bool = True, prefix: str = "") -> Bundle:
    """The arrays whose names start with `prefix`, without it, memory-mapped and read-only."""
    content = _read_manifest(folder)
    if content["kind"] != kind:
        raise InputError(f"{folder} holds a {content['kind']}, not a {kind}")
    files = with_prefix(content["arrays"], prefix)
    return Bundle(content["about"], {name: _map_array(folder / file, verify) for name, file in files.items()})


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in named.items()}


def with_prefix(named: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The inverse of `prefixed`."""
    return {name[len(prefix) :]: value for name, value in named.items() if name.startswith(prefix)}
