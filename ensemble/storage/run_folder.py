"""A run folder: locked while in use, with a ledger of the names that runs have written there."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ensemble.errors import InputError, StorageError
from ensemble.storage.bundles import MANIFEST, remove_bundle
from ensemble.storage.files import remove_partial_files, write_json, writing

LEDGER, LOCK = ".ensemble-run", ".ensemble-lock"
EXPERIMENT, RECORD, RESULTS, REPORT = "experiment.yaml", "record.json", "results.json", "report.html"
PREDICTIONS = {"probe": "probe.parquet", "qualifying": "qualifying.parquet"}
SUBMISSION, MODEL, CACHE = "submission.txt", "model", "cache"

_CACHE_ENTRY = re.compile(r"(member|checkpoint)-[0-9a-f]{32}|stage-(refit|probe-\d+)")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if (folder / LOCK).is_symlink():
        raise InputError(f"{folder / LOCK} is a link; remove it")
    lock = FileLock(folder / LOCK)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise InputError(f"another run is writing to {folder}; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            names = json.loads((path / LEDGER).read_bytes()) if (path / LEDGER).is_file() else []
            self._ours = {str(name) for name in names}
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise StorageError(f"{path / LEDGER} is cut off or was altered; choose another folder") from error

    def check_free(self, names: Iterable[str]) -> None:
        for name in names:
            path = self.path / name
            if path.is_symlink() or (name not in self._ours and path.exists()):
                raise InputError(f"{path} is in the way, and no run wrote it; move it, or choose another folder")

    def claim(self, name: str) -> Path:
        """The path to write `name` to."""
        self.check_free([name])
        if name not in self._ours:
            self._ours.add(name)
            write_json(self.path / LEDGER, sorted(self._ours))
        return self.path / name

    def remove(self, name: str) -> None:
        """Remove an earlier run's file or model, which no longer belongs with the rest."""
        path = self.path / name
        if name in self._ours and not path.is_symlink():
            remove_bundle(path) if path.is_dir() else path.unlink(missing_ok=True)
            if not path.exists():
                self._ours.remove(name)
                write_json(self.path / LEDGER, sorted(self._ours))

    def _cache_entries(self) -> list[Path]:
        entries = (self.path / CACHE).glob("*") if CACHE in self._ours else ()
        return [entry for entry in entries if _CACHE_ENTRY.fullmatch(entry.name)]

    def clear_cache(self, prefix: str = "") -> None:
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
            if not (entry / MANIFEST).exists():
                remove_bundle(entry)
        for folder in [self.path, *([self.path / MODEL] if MODEL in self._ours else []), *self._cache_entries()]:
            remove_partial_files(folder)


@contextlib.contextmanager
def opened(path: Path, names: Iterable[str]) -> Iterator[RunFolder]:
    """Refuses at once if any of `names` could not be written later."""
    with locked(path):
        folder = RunFolder(path)
        folder.check_free(names)
        with writing(path):
            folder.tidy()
        yield folder
