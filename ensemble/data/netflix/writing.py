"""Submissions, and synthetic data sets as files."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from ensemble.data import marker
from ensemble.data.dataset import Dataset
from ensemble.data.netflix.files import JUDGING_FILE, PER_MOVIE_FOLDER, PROBE_FILE, QUALIFYING_FILE, TITLES_FILE, Files
from ensemble.data.netflix.formatting import Field, last_date, lines, numbers_of
from ensemble.data.ratings import Queries, Ratings
from ensemble.errors import InputError
from ensemble.storage.files import replacing
from members.data import group_rows
from members.kernels.jit import Ints, Longs
from members.kernels.threads import balanced_cuts, parallel_map, thread_budget

TrainingFiles = Literal["combined", "per-movie"]

ROWS_AT_ONCE = 2**18
_COMBINED_FILES = 4
_DECIMALS = 4


def _by_movie(queries: Queries, order_of: Callable[[str], str | int]) -> tuple[Longs, Ints]:
    """Offsets and rows, with the movies sorted and each one's rows in their present order."""
    ranks = np.argsort(np.argsort([order_of(text) for text in queries.item_ids.ids])).astype(np.int32)
    return group_rows(ranks[queries.pairs.items], len(ranks))


def _official_order(queries: Queries) -> Ints:
    """Movies sort as text, as in qualifying.txt: 1, 10, 100, ..."""
    return _by_movie(queries, str)[1]


def _write_blocks(file: BinaryIO, queries: Queries, rows: np.ndarray, fields: list[Field]) -> None:
    file.write(lines(fields, numbers_of(queries.item_ids)[queries.pairs.items[rows]]))


def write_submission(queries: Queries, predictions: np.ndarray, file: BinaryIO) -> None:
    """qualifying.txt with a prediction, clipped to 1 to 5, in place of each user's line.

    Queries that are grouped by movie, as those from that file are, keep their order.
    """
    if len(predictions) != len(queries) or not np.isfinite(predictions).all():
        raise InputError(f"a submission needs one finite prediction for each of the {len(queries):,} pairs")
    items = queries.pairs.items
    changes_of_movie = np.count_nonzero(np.diff(items))
    is_grouped = changes_of_movie < np.count_nonzero(np.bincount(items))
    rows = np.arange(len(queries)) if is_grouped else _official_order(queries)
    scaled = np.rint(np.clip(predictions[rows].astype(np.float64), 1, 5) * 10**_DECIMALS).astype(np.int32)
    whole, fraction = np.divmod(scaled, 10**_DECIMALS)
    _write_blocks(file, queries, rows, [Field(whole, "."), Field(fraction, "\n", _DECIMALS)])


def _write_in_parts(file: BinaryIO, cuts: list[int], text_of: Callable[[slice], memoryview]) -> None:
    parts = [slice(begin, end) for begin, end in pairwise(cuts)]
    batch = 4 * thread_budget()
    for at in range(0, len(parts), batch):
        file.writelines(parallel_map(text_of, parts[at : at + batch]))


def write_csv(dataset: Dataset, file: str | Path) -> None:
    """A synthetic data set's `ratings`, the probe among them, as `user,item,rating,date`."""
    file = Path(file)
    ratings = dataset.ratings
    users = numbers_of(ratings.user_ids)
    items = numbers_of(ratings.item_ids)

    def text_of(rows: slice) -> memoryview:
        pairs = ratings.pairs.take(rows)
        ids = [Field(users[pairs.users], ","), Field(items[pairs.items], ",")]
        return lines([*ids, Field(ratings.values[rows], ","), *last_date(pairs.times)])

    with marker.generating(file.parent, [file]), replacing(file) as output:
        output.write(b"user,item,rating,date\n")
        _write_in_parts(output, [*range(0, len(ratings), ROWS_AT_ONCE), len(ratings)], text_of)


def write_netflix(dataset: Dataset, folder: str | Path, layout: TrainingFiles = "combined") -> None:
    """A synthetic data set as Netflix's files. It replaces an earlier one, and nothing else."""
    folder = Path(folder)
    ratings = dataset.ratings
    qualifying = dataset.qualifying
    assert dataset.probe_rows is not None and dataset.quiz_rows is not None and isinstance(qualifying, Ratings)
    start, order = _by_movie(ratings, int)
    if layout == "combined":
        cuts = sorted(set(balanced_cuts(start, _COMBINED_FILES)))
        training = [folder / f"combined_data_{number}.txt" for number in range(1, len(cuts))]
    else:
        cuts = list(range(len(start)))
        training = [folder / PER_MOVIE_FOLDER / f"mv_{movie:07}.txt" for movie in np.sort(numbers_of(ratings.item_ids))]
    others = [folder / name for name in (PROBE_FILE, QUALIFYING_FILE, JUDGING_FILE, TITLES_FILE)]
    with marker.generating(folder, [*others, *training], old=Files.find(folder).present()):
        # These come first: with them there, reading notices that a training file was never written.
        _write_probe(folder / PROBE_FILE, ratings.take(dataset.probe_rows))
        _write_qualifying(folder / QUALIFYING_FILE, folder / JUDGING_FILE, qualifying, dataset.quiz_rows)
        _write_titles(folder / TITLES_FILE, dataset.titles)
        movie_starts = [start[first : last + 1] for first, last in pairwise(cuts)]
        _write_training(dict(zip(training, movie_starts, strict=True)), ratings, order)


def _write_training(movie_starts: Mapping[Path, Longs], ratings: Ratings, order: Ints) -> None:
    users = numbers_of(ratings.user_ids)
    movies = numbers_of(ratings.item_ids)

    def text_of(part: slice) -> memoryview:
        taken = ratings.take(order[part])
        fields = [Field(users[taken.pairs.users], ","), Field(taken.values, ","), *last_date(taken.pairs.times)]
        return lines(fields, movies[taken.pairs.items])

    for path, start in movie_starts.items():
        cuts = balanced_cuts(start - start[0], 1 + (start[-1] - start[0]) // ROWS_AT_ONCE)
        with replacing(path) as file:
            _write_in_parts(file, start[cuts].tolist(), text_of)


def _users(queries: Queries, rows: np.ndarray, end: str) -> Field:
    return Field(numbers_of(queries.user_ids)[queries.pairs.users[rows]], end)


def _write_probe(path: Path, probe: Queries) -> None:
    rows = _official_order(probe)
    with replacing(path) as file:
        _write_blocks(file, probe, rows, [_users(probe, rows, "\n")])


def _write_qualifying(path: Path, judging_path: Path, qualifying: Ratings, quiz_rows: np.ndarray) -> None:
    rows = _official_order(qualifying)
    with replacing(path) as file:
        _write_blocks(file, qualifying, rows, [_users(qualifying, rows, ","), *last_date(qualifying.pairs.times[rows])])
    in_test = np.isin(rows, quiz_rows, invert=True)
    with replacing(judging_path) as file:
        _write_blocks(file, qualifying, rows, [Field(qualifying.values[rows], ","), Field(in_test, "\n")])


def _write_titles(path: Path, titles: Mapping[str, str]) -> None:
    with replacing(path) as file:
        file.writelines(f"{movie},NULL,{titles[movie]}\n".encode("latin-1") for movie in sorted(titles, key=int))
