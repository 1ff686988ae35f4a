"""What reports read of a run's predictions and saved model. Only the columns and arrays in use leave the disk."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ensemble.errors import InputError, StorageError
from ensemble.reporting.schema import Part
from ensemble.storage.bundles import MANIFEST, read_bundle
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
    """The bundle as it lies there: loading it as a `Model` would hash gigabytes of factors."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / MODEL
        self.about, self.arrays = read_bundle(self.path, "model", verify=False)
        with reading(self.path):
            item_counts = np.zeros(len(self.about["items"]), np.int64)
            np.add.at(item_counts, self.arrays["ratings.items"], 1)  # bincount would copy them as int64
            self.support = {  # the number of ratings, by side and id
                "user": dict(zip(self.about["users"], np.diff(self.arrays["ratings.start"]).tolist(), strict=True)),
                "item": dict(zip(self.about["items"], item_counts.tolist(), strict=True)),
            }

    @staticmethod
    def of(folder: Path) -> "SavedModel | None":
        return SavedModel(folder) if (folder / MODEL / MANIFEST).is_file() else None
