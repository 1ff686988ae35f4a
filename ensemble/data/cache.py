"""Data sets that are slow to read are kept as bundles in the user's cache folder, and memory-mapped from there."""

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Queries, Ratings, Source
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import EnsembleError, InputError
from ensemble.storage.bundles import digest, prefixed, read_bundle, remove_bundle, with_prefix, write_bundle
from members.data import Pairs
from members.layout import State

_KIND = "cached data set"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("mf-ensemble", appauthor=False)


def cached(folder: Path, files: Sequence[Path], read: Callable[[], Dataset]) -> Dataset:
    """What `read` makes of these files of `folder`. It is called again once a name, a size or a time has changed.

    A folder has one entry. A cache that is damaged or cannot be written costs time and nothing else.
    """
    origin = str(folder.resolve())
    entry = cache_folder() / "read" / digest(origin)
    about = {"origin": origin, "files": _fingerprint(files)}
    with contextlib.suppress(EnsembleError):
        if _about(entry) == about:
            return _dataset_from(read_bundle(entry, _KIND).arrays)
    dataset = read()
    with contextlib.suppress(EnsembleError, OSError, NotImplementedError):  # the last: a file system without locks
        return _keep(entry, about, dataset)
    return dataset


def _fingerprint(files: Sequence[Path]) -> str:
    try:
        statuses = [(file.name, file.stat()) for file in files]
    except OSError as error:
        raise InputError(f"could not read {error.filename}: {error.strerror}") from error
    return digest(version("mf-ensemble"), [(name, status.st_size, status.st_mtime_ns) for name, status in statuses])


def _about(entry: Path) -> dict[str, Any]:
    return read_bundle(entry, _KIND, prefix="no array has this name").about


def _keep(entry: Path, about: dict[str, Any], dataset: Dataset) -> Dataset:
    """Store the data set, and give it back mapped, so that the system may drop its pages."""
    from filelock import FileLock

    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.parent / "lock"):
        for other in entry.parent.glob("*/"):
            if other == entry or _is_orphan(other):
                remove_bundle(other)
        write_bundle(entry, _KIND, about, _arrays_of(dataset))
        return _dataset_from(read_bundle(entry, _KIND, verify=False).arrays)


def _is_orphan(entry: Path) -> bool:
    try:
        return not Path(_about(entry)["origin"]).exists()
    except EnsembleError:
        return True


def _packed(value: Any) -> np.ndarray:
    """Half a million ids would slow every look at the manifest."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _unpacked(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())


def _arrays_of(dataset: Dataset) -> State:
    arrays = {"titles": _packed(dict(dataset.titles))}
    for name, part in vars(dataset).items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
        elif isinstance(part, Queries):
            arrays |= prefixed(f"{name}.", _arrays_of_part(part))
    return arrays


def _arrays_of_part(part: Queries) -> State:
    arrays = {"ids": _packed([list(part.user_ids.ids), list(part.item_ids.ids)])}
    arrays |= prefixed("pairs.", vars(part.pairs))
    if isinstance(part, Ratings):
        arrays |= {"values": part.values, "words": _packed([asdict(part.source), part.notes])}
        arrays |= prefixed("unrated.", vars(part.unrated))
    return arrays


def _dataset_from(arrays: State) -> Dataset:
    ratings = _part_from(arrays, "ratings")
    assert isinstance(ratings, Ratings)
    qualifying = _part_from(arrays, "qualifying") if "qualifying.ids" in arrays else None
    return Dataset(ratings, arrays.get("probe_rows"), qualifying, _unpacked(arrays["titles"]), arrays.get("quiz_rows"))


def _part_from(all_arrays: State, name: str) -> Queries:
    arrays = with_prefix(all_arrays, f"{name}.")
    user_ids, item_ids = map(Vocabulary, _unpacked(arrays["ids"]))
    pairs = Pairs(**with_prefix(arrays, "pairs."))
    if "values" not in arrays:
        return Queries(user_ids, item_ids, pairs)
    source, notes = _unpacked(arrays["words"])
    unrated = Pairs(**with_prefix(arrays, "unrated."))
    return Ratings(user_ids, item_ids, pairs, arrays["values"], unrated, Source(**source), tuple(notes))
