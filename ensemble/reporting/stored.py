"""What reports read of a run's predictions and saved model. Only the columns and arrays in use leave the disk."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from blend.ranking.metrics import rank_discounts
from ensemble.errors import InputError, StorageError
from ensemble.reporting.metrics import NDCG, RECALL, RMSE, Metric
from ensemble.reporting.standings import ReportedRun
from ensemble.storage.bundles import MANIFEST
from ensemble.storage.model_format import read_model
from ensemble.storage.results import Part
from ensemble.storage.run_folder import MODEL, PREDICTIONS

Side = Literal["user", "item"]


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged file raises into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error


class Ids(NamedTuple):
    distinct: list[str]
    of_lines: np.ndarray  # each line's place among them


class HeldOut(ABC):
    """One part's file of predictions. It has a line for each held-out pair, and a column for each leaderboard row.

    Every metric is the sum of the lines' `terms` over the sum of their `weights`, or for RMSE the root of that. So any
    set of users can be scored by adding up their lines.
    """

    weights: np.ndarray

    def __init__(self, folder: Path, part: Part) -> None:
        self.path = folder / PREDICTIONS[part]
        with reading(self.path):
            self._metadata = pq.read_metadata(self.path)

    @abstractmethod
    def errors(self, name: str) -> np.ndarray:
        """How wrong the row of this name is on each line."""

    @abstractmethod
    def terms(self, name: str, metric: Metric) -> np.ndarray:
        """What each line adds to that row's metric."""

    def _column(self, name: str) -> pa.ChunkedArray:
        with pq.ParquetFile(self.path, metadata=self._metadata, read_dictionary=["user", "item"]) as file:
            return file.read([name], use_threads=False).column(name)

    def _numbers(self, name: str) -> np.ndarray:
        with reading(self.path):
            numbers = np.asarray(self._column(name), np.float32)
            if not np.isfinite(numbers).all():
                raise ValueError(f"{name} is not all numbers")
        return numbers

    def ids(self, side: Side) -> Ids:
        with reading(self.path):
            column = self._column(side).combine_chunks()
            return Ids(column.dictionary.to_pylist(), column.indices.to_numpy())


def figures_from_sums(metric: Metric, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The metric of some sets of lines, given each one's sums. A set with no lines gets 0."""
    means = terms / np.where(weights > 0, weights, 1)
    return np.sqrt(means) if metric == RMSE else means


class Predictions(HeldOut):
    """Of a run that predicts ratings, on a part whose ratings are known."""

    def __init__(self, folder: Path, part: Part) -> None:
        super().__init__(folder, part)
        self.ratings = self._numbers("rating")
        self.weights = np.broadcast_to(1.0, len(self.ratings))

    def errors(self, name: str) -> np.ndarray:
        return self._numbers(name) - self.ratings

    def terms(self, name: str, metric: Metric) -> np.ndarray:
        return self.terms_of(self._numbers(name), metric)

    def terms_of(self, predictions: np.ndarray | float, metric: Metric) -> np.ndarray:
        errors = np.subtract(predictions, self.ratings, dtype=np.float64)
        return np.square(errors) if metric == RMSE else np.abs(errors)


class Ranks(HeldOut):
    """Of a ranking run. A line is a relevant item, with its rank in its user's list, or 0 if the list lacks it.

    The lines of one list follow each other, and their weights add up to 1.
    """

    def __init__(self, folder: Path, part: Part, list_length: int) -> None:
        super().__init__(folder, part)
        self._list_length = list_length
        self._relevant = self._whole_numbers("relevant", 1, self._metadata.num_rows)
        self.weights = 1 / self._relevant

    def _whole_numbers(self, name: str, least: int, most: int) -> np.ndarray:
        numbers = self._numbers(name)
        if ((numbers < least) | (numbers > most)).any():
            raise StorageError(f"{self.path} was altered: {name} is out of range")
        return numbers.astype(np.int64)

    def errors(self, name: str) -> np.ndarray:
        """1 for an item that the list missed, and otherwise 0."""
        return (self._numbers(name) == 0).astype(np.float32)

    def terms(self, name: str, metric: Metric) -> np.ndarray:
        ranks = self._whole_numbers(name, 0, self._list_length)
        if metric.key == NDCG.key:
            worth_of_rank = np.append(0, rank_discounts(self._list_length))
            ideal = np.cumsum(worth_of_rank)[np.minimum(self._relevant, self._list_length)]
            return worth_of_rank[ranks] / ideal
        if metric.key == RECALL.key:
            return np.where(ranks > 0, self.weights, 0)
        return self._reciprocal_ranks(ranks) * self.weights

    def _reciprocal_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """For each line, one over the rank of the first hit in its list."""
        list_of_line = (np.cumsum(self.weights) - self.weights / 2).astype(np.int64)
        hits = np.flatnonzero(ranks)
        by_list = np.zeros(len(ranks))
        np.maximum.at(by_list, list_of_line[hits], 1 / ranks[hits])
        return by_list[list_of_line]


def held_out_files(run: ReportedRun, part: Part) -> list[HeldOut]:
    """A file for each of the run's folds and seeds, or none at all if one is missing."""
    folders = run.single_folders
    if not all((folder / PREDICTIONS[part]).is_file() for folder in folders):
        return []
    if run.results.objective == "ranking":
        return [Ranks(folder, part, run.results.protocol.list_length) for folder in folders]
    return [Predictions(folder, part) for folder in folders]


class UserNumbers:
    """Numbers users from 0 as they are met. A user has the same number in every file, which is what pairs them."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._numbers)

    def of_lines(self, file: HeldOut) -> np.ndarray:
        users = file.ids("user")
        numbers = [self._numbers.setdefault(user, len(self._numbers)) for user in users.distinct]
        return np.array(numbers, np.int32)[users.of_lines]


class SavedModel:
    """A run's model, unverified: checking its hashes would read gigabytes of factors."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / MODEL
        self.parts = read_model(self.path, verify=False)

    @staticmethod
    def of(folder: Path) -> "SavedModel | None":
        """None if the folder has no model."""
        return SavedModel(folder) if (folder / MODEL / MANIFEST).is_file() else None

    def support(self, side: Side, with_events: bool = False) -> dict[str, int]:
        """How many ratings the model holds of each user or item, by id."""
        parts = self.parts
        histories = [parts.ratings, parts.events] if with_events else [parts.ratings]
        ids = parts.users.ids if side == "user" else parts.items.ids
        counts = [history.user_counts if side == "user" else history.item_counts for history in histories]
        with reading(self.path):
            return dict(zip(ids, np.sum(counts, axis=0).tolist(), strict=False))  # later ids have no rows
