"""Bundles: a folder with a JSON manifest and the `.npy` files that it names. Nothing is pickled.

An array's file is named after a hash of its bytes and the manifest is replaced last, in one step. So a bundle is
always whole, as it was or as it is to be, and a cut-off or altered file is noticed.
"""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from ensemble.errors import EnsembleError, InputError, StorageError
from ensemble.storage import array_files
from ensemble.storage.files import (
    flush_to_disk,
    open_plain_file,
    partial_path,
    put_in_place,
    remove_partial_files,
    write_text,
    writing,
)
from members.layout import State

FORMAT = 2
MANIFEST = "manifest.json"
CHUNK_BYTES = 2**24


class Bundle(NamedTuple):
    """A bundle's content: plain JSON values, and arrays by name."""

    about: dict[str, Any]
    arrays: State


class BundleAt(NamedTuple):
    """Where to read a bundle that was just written or verified."""

    folder: Path
    kind: str
    prefix: str = ""

    def read(self) -> Bundle:
        return read_bundle(self.folder, self.kind, verify=False, prefix=self.prefix)


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def digest(*parts: Any) -> str:
    """A hash of arrays and of JSON values."""
    hasher = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype.str}{part.shape}".encode())
            hasher.update(_bytes_of(part).data)
        else:
            hasher.update(json.dumps(part, sort_keys=True).encode())
    return hasher.hexdigest()


def chunks_of(array: np.ndarray) -> Iterator[np.ndarray]:
    """An array's bytes, in pieces of at most `CHUNK_BYTES`."""
    raw = _bytes_of(array)
    for start in range(0, len(raw), CHUNK_BYTES):
        yield raw[start : start + CHUNK_BYTES]


def prefixed(prefix: str, named: Mapping[str, Any]) -> dict[str, Any]:
    """The same values, with `prefix` in front of every name."""
    return {prefix + name: value for name, value in named.items()}


def with_prefix(named: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The inverse of `prefixed`: the values whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


class _UnfinishedArray(NamedTuple):
    name: str
    partial: Path
    hasher: xxhash.xxh3_128


class BundleWriter:
    """Writes arrays piece by piece, so that none has to be in memory whole. Nothing counts until `commit`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}  # by the array's name
        self._unfinished: _UnfinishedArray | None = None

    def begin_array(self, name: str, dtype: str, shape: Iterable[int]) -> None:
        """Start an array whose bytes will come through `add_chunk`."""
        self._finish_array()
        with writing(self.folder):
            self._unfinished = _UnfinishedArray(name, partial_path(self.folder), xxhash.xxh3_128())
        self.add_chunk(np.frombuffer(array_files.array_header(dtype, shape), np.uint8))

    def add_chunk(self, chunk: np.ndarray) -> None:
        """Append bytes to the array that was begun last."""
        assert self._unfinished is not None
        self._unfinished.hasher.update(chunk.data)
        with writing(self.folder), self._unfinished.partial.open("ab") as file:
            file.write(chunk.data)

    def add(self, name: str, array: np.ndarray) -> None:
        """Write a whole array."""
        self._finish_array()
        if self._link(name, array):
            return
        self.begin_array(name, array.dtype.str, array.shape)
        for chunk in chunks_of(array):
            self.add_chunk(chunk)

    def commit(self, kind: str, about: Mapping[str, Any]) -> None:
        """Put the new bundle in the place of the old one."""
        self._finish_array()
        content = {"kind": kind, "format": FORMAT, "about": about, "arrays": self.files}
        content = json.loads(json.dumps(content))  # the digest must be that of what a reader gets
        write_text(self.folder / MANIFEST, json.dumps({**content, "digest": digest(content)}))
        self._remove_arrays_except(self.files.values())

    def abandon(self) -> None:
        """Remove what was written, and leave the bundle that was there."""
        if self._unfinished is not None:
            self._unfinished.partial.unlink(missing_ok=True)
        with contextlib.suppress(EnsembleError):
            earlier = _read_manifest(self.folder)["arrays"] if self._replaces_a_bundle() else {}
            self._remove_arrays_except(earlier.values())

    def _replaces_a_bundle(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def _finish_array(self) -> None:
        if self._unfinished is None:
            return
        file_name = array_files.array_file_name(self._unfinished.hasher)
        with writing(self.folder):
            if self._replaces_a_bundle():
                flush_to_disk(self._unfinished.partial)
            put_in_place(self._unfinished.partial, self.folder / file_name)
        self.files[self._unfinished.name] = file_name
        self._unfinished = None

    def _link(self, name: str, array: np.ndarray) -> bool:
        """An array that is the whole of another bundle's file need not be copied, or even read."""
        source = array_files.file_behind(array)
        if source is None:
            return False
        try:
            if self._replaces_a_bundle():
                flush_to_disk(source)
            partial = partial_path(self.folder)
            os.link(source, partial)
            put_in_place(partial, self.folder / source.name)
            partial.unlink(missing_ok=True)  # renaming onto the same file leaves both names
        except OSError:  # another file system, one without hard links, or the source is gone
            return False
        self.files[name] = source.name
        return True

    def _remove_arrays_except(self, needed: Iterable[str]) -> None:
        present = {path.name for path in self.folder.glob("array-*") if array_files.is_array_file(path.name)}
        for name in present - set(needed):
            with contextlib.suppress(OSError):  # on Windows, while a reader has it open; the next writer removes it
                (self.folder / name).unlink()


def write_bundle(folder: Path, kind: str, about: Mapping[str, Any], arrays: State) -> dict[str, str]:
    """Write a bundle in the place of any that is in `folder`. After an error, the old one is still whole.

    Args:
        folder: Where to write. It is made if it is missing.
        kind: What the bundle holds, such as "model". A reader must ask for the same kind.
        about: Values that JSON can hold.
        arrays: Arrays of plain numbers, by name.

    Returns:
        Each array's file name, which is a hash of it.
    """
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
    """The kind that a folder's manifest names, or None if that is no manifest of ours."""
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
        return str(content["kind"]) if "digest" in content and "arrays" in content else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _is_whole(manifest: dict[str, Any], stored_digest: str) -> bool:
    return (
        stored_digest == digest(manifest)
        and "kind" in manifest
        and isinstance(manifest["about"], dict)
        and all(array_files.is_array_file(name) for name in manifest["arrays"].values())
    )


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        with open_plain_file(path) as file:
            manifest = json.load(file)
        stored_digest = manifest.pop("digest")
        if manifest["format"] > FORMAT and stored_digest == digest(manifest):
            raise InputError(f"{path} is in format {manifest['format']}, from a later release; upgrade mf-ensemble")
        if _is_whole(manifest, stored_digest):
            return manifest
    except OSError as error:
        raise StorageError(f"could not read {path}: {error.strerror}") from error
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        pass
    raise StorageError(f"{path} is cut off or was altered")


def _manifest_identity(folder: Path) -> tuple[int, int] | None:
    """Changes whenever the manifest is replaced, even by one with the same content."""
    try:
        status = (folder / MANIFEST).stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _read_once(folder: Path, kind: str, verify: bool, prefix: str) -> Bundle:
    manifest = _read_manifest(folder)
    if manifest["kind"] != kind:
        raise InputError(f"{folder} holds a {manifest['kind']}, not a {kind}")
    with contextlib.ExitStack() as stack:
        # All are opened before any is read, which leaves a writer only a moment in which to remove one.
        files = {}
        for name, file_name in with_prefix(manifest["arrays"], prefix).items():
            files[name] = stack.enter_context(array_files.open_array_file(folder / file_name))
        arrays = {}
        for name, file in files.items():
            with file:
                arrays[name] = array_files.read_array(file, verify)
    return Bundle(manifest["about"], arrays)


def read_bundle(folder: Path, kind: str, verify: bool = True, prefix: str = "") -> Bundle:
    """Read a bundle. If another process replaces it meanwhile, this gives the old one or the new one, whole.

    Args:
        folder: The bundle's folder.
        kind: The kind that it must be.
        verify: Whether to check every array's bytes against its hash.
        prefix: Only the arrays whose names start with this are read, and their names lose it.

    Returns:
        The bundle, with read-only arrays.

    Raises:
        StorageError: If a file is missing or damaged.
        InputError: If the bundle is of another kind, or from a later release.
    """
    while True:
        identity = _manifest_identity(folder)
        try:
            return _read_once(folder, kind, verify, prefix)
        except StorageError:
            # A writer removes the old arrays only after it has replaced the manifest.
            if _manifest_identity(folder) == identity:
                raise
