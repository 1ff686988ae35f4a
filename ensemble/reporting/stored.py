"""What reports read of a run's predictions and saved model. Only the columns and arrays in use leave the disk."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ensemble.errors import InputError, StorageError
from ensemble.storage.bundles import MANIFEST
from ensemble.storage.model_format import read_model
from ensemble.storage.results import Part
from ensemble.storage.run_folder import MODEL, PREDICTIONS


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error


class Predictions:
    """One part's file, whose ratings are known."""

    def __init__(self, folder: Path, part: Part) -> None:
        self.path = folder / PREDICTIONS[part]
        with reading(self.path):
            self._file = pq.ParquetFile(self.path, read_dictionary=["user", "item"])
            self.ratings = self._numbers("rating")

    def _column(self, name: str) -> pa.ChunkedArray:
        return self._file.read([name], use_threads=False).column(name)

    def _numbers(self, name: str) -> np.ndarray:
        numbers = np.asarray(self._column(name), np.float32)
        if not (len(numbers) and np.isfinite(numbers).all()):
            raise ValueError(f"{name} is not all numbers")
        return numbers

    def errors(self, name: str) -> np.ndarray:
        with reading(self.path):
            return self._numbers(name) - self.ratings

    def ids(self, side: str) -> tuple[list[str], np.ndarray]:
        """The distinct ids of the users or the items, and each row's number among them."""
        with reading(self.path):
            column = self._column(side).combine_chunks()
            return column.dictionary.to_pylist(), column.indices.to_numpy()


class SavedModel:
    """A run's model, unverified: checking its hashes would read gigabytes of factors."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / MODEL
        self.parts = read_model(self.path, verify=False)
        ratings = self.parts.ratings
        events = self.parts.events
        self.support = {  # the number of ratings, or of events if there are none, by side and id
            "user": dict(zip(self.parts.users.ids, (ratings or events).user_counts.tolist(), strict=True)),
            "item": dict(zip(self.parts.items.ids, (ratings or events).item_counts.tolist(), strict=True)),
        }

    @staticmethod
    def of(folder: Path) -> "SavedModel | None":
        return SavedModel(folder) if (folder / MODEL / MANIFEST).is_file() else None
