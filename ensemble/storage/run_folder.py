"""A run folder: locked while in use, with a ledger of the names that runs have written there."""

import contextlib
import errno
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock, Timeout

from ensemble.errors import InputError, StorageError
from ensemble.storage.bundles import MANIFEST, remove_bundle
from ensemble.storage.files import remove_partial_files, write_json, writing

LEDGER = ".ensemble-run"
LOCK = ".ensemble-lock"
IN_USE = ".ensemble-in-use"  # stands in for the lock where the file system has none

EXPERIMENT = "experiment.yaml"
RECORD = "record.json"
RESULTS = "results.json"
REPORT = "report.html"
PREDICTIONS = {"probe": "probe.parquet", "qualifying": "qualifying.parquet"}
SUBMISSION = "submission.txt"
MODEL = "model"
CACHE = "cache"

_CACHE_ENTRY = re.compile(r"(member|checkpoint)-[0-9a-f]{32}|stage-(lists-)?(refit|probe-\d+)")
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)


def _system_lock(folder: Path) -> BaseFileLock | None:
    """A lock that ends with its process, however that ends. None on a file system without locks, as NFS can be."""
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is writing to {folder}; wait for it, or choose another folder") from None
    except NotImplementedError:  # how older releases of filelock report ENOSYS
        return None
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return None
        raise
    return lock


def _marker_lock(folder: Path) -> BaseFileLock:
    """A file whose presence is the lock. A run that is killed leaves it behind."""
    lock = SoftFileLock(folder / IN_USE)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"another run is writing to {folder}, or one was killed there; its file system has no locks to tell "
            f"which. If no run is under way, remove {folder / IN_USE}"
        ) from None
    return lock


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer in a folder, which is made if it is missing.

    Raises:
        InputError: At once, if another process or thread is writing there.
    """
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if (folder / LOCK).is_symlink():
        raise InputError(f"{folder / LOCK} is a link; remove it")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = _system_lock(folder) or _marker_lock(folder)
    try:
        yield
    finally:
        lock.release()


def _read_ledger(path: Path) -> set[str]:
    if not path.is_file():
        return set()
    try:
        return {str(name) for name in json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise StorageError(f"{path} is cut off or was altered; choose another folder") from error


class RunFolder:
    """Replaces and removes only the names on the ledger, so that a user's own files are safe. Get one from `opened`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ours = _read_ledger(path / LEDGER)

    def check_free(self, names: Iterable[str]) -> None:
        """Raise InputError if one of the names is a link, or is taken by a file that no run wrote."""
        for name in names:
            path = self.path / name
            if path.is_symlink() or (name not in self._ours and path.exists()):
                raise InputError(f"{path} is in the way, and no run wrote it; move it, or choose another folder")

    def claim(self, name: str) -> Path:
        """Put a name on the ledger, and give the path to write it to."""
        self.check_free([name])
        if name not in self._ours:
            self._ours.add(name)
            self._write_ledger()
        return self.path / name

    def remove(self, name: str) -> None:
        """Remove an earlier run's file or model, which no longer belongs with the rest."""
        path = self.path / name
        if name not in self._ours or path.is_symlink():
            return
        if path.is_dir():
            remove_bundle(path)
        else:
            path.unlink(missing_ok=True)
        if not path.exists():  # a folder stays if the user has put files in it
            self._ours.remove(name)
            self._write_ledger()

    def clear_cache(self, prefix: str = "") -> None:
        """Remove the cache's entries whose names start with `prefix`. With no prefix, the cache's folder goes too."""
        for entry in self._cache_entries():
            if entry.name.startswith(prefix):
                remove_bundle(entry)
        if not prefix:
            self.remove(CACHE)

    def tidy(self) -> None:
        """Clear up after a run that was killed."""
        for entry in self._cache_entries():
            if entry.is_symlink():
                raise InputError(f"{entry} is a link, and no run wrote it; remove it")
            if (entry / MANIFEST).exists():
                remove_partial_files(entry)
            else:
                remove_bundle(entry)
        remove_partial_files(self.path)
        if MODEL in self._ours:
            remove_partial_files(self.path / MODEL)

    def _write_ledger(self) -> None:
        write_json(self.path / LEDGER, sorted(self._ours))

    def _cache_entries(self) -> list[Path]:
        if CACHE not in self._ours:
            return []
        return [entry for entry in (self.path / CACHE).glob("*") if _CACHE_ENTRY.fullmatch(entry.name)]


@contextlib.contextmanager
def opened(path: Path, names: Iterable[str]) -> Iterator[RunFolder]:
    """Lock a run folder and clear up after any run that was killed there.

    Args:
        path: The folder. It is made if it is missing.
        names: What the run may write. If one of them could not be written later, the folder is refused now.
    """
    with locked(path):
        folder = RunFolder(path)
        folder.check_free(names)
        with writing(path):
            folder.tidy()
        yield folder
