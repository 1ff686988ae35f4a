"""A folder of Netflix's files as a data set."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ensemble.data import marker
from ensemble.data.cache import cached
from ensemble.data.dataset import Dataset
from ensemble.data.netflix.files import PER_MOVIE_FOLDER, PROBE_FILE, QUALIFYING_FILE, Files
from ensemble.data.netflix.parsing import (
    JUDGING,
    PROBE,
    QUALIFYING,
    TRAINING,
    Blocks,
    first_true,
    read_blocks,
    read_titles,
)
from ensemble.data.ratings import Queries, Ratings, Source
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.data import UNKNOWN, Pairs, group_rows
from members.kernels.jit import Ints, IntsOut, Longs, lean_kernel

# Probe10 is tenth 0. A path names a list in the form of probe.txt.
ProbeChoice = Literal["probe10", "all"] | int | str | Path


def is_netflix_folder(path: str | Path) -> bool:
    return bool(Files.find(Path(path)).training)


def read_netflix(folder: str | Path, probe: ProbeChoice = "probe10") -> Dataset:
    """The ratings of the training files, with whichever of the other files are there.

    Args:
        folder: Where Netflix's files are.
        probe: `probe10`, `all`, a tenth from 0 to 9, or the path of a list in the form of probe.txt.
    """
    folder = Path(folder)
    files = Files.find(folder)
    if not files.training:
        raise InputError(
            f"{folder} holds neither combined_data_1.txt nor a folder {PER_MOVIE_FOLDER} of mv_*.txt files"
        )
    if isinstance(probe, int) and not 0 <= probe <= 9:
        raise InputError(f"probe must be probe10, all, a tenth from 0 to 9 or a file, not {probe}")
    # A user's list is read first, so that a mistake in it shows at once.
    listed = None
    if not isinstance(probe, int) and probe not in ("probe10", "all"):
        listed = read_blocks([Path(probe)], PROBE)
    dataset = cached(folder, files.present(), lambda: _read_files(files))
    if listed is None:
        rows, note = _part_of_probe(dataset.probe_rows, probe, folder)
    else:
        rows = _probe_rows(listed, dataset.ratings)
        note = f"the probe is the list in {Path(str(probe)).name}"
    ratings = replace(dataset.ratings, notes=(note,))
    dataset = replace(dataset, ratings=ratings, probe_rows=None if rows is None else np.unique(rows))
    return with_source(dataset, marker.SYNTHETIC if files.are_synthetic() else Source(folder.resolve().name))


def with_source(dataset: Dataset, source: Source) -> Dataset:
    qualifying = dataset.qualifying
    if isinstance(qualifying, Ratings):
        qualifying = replace(qualifying, source=source)
    return replace(dataset, ratings=replace(dataset.ratings, source=source), qualifying=qualifying)


def _part_of_probe(rows: np.ndarray | None, probe: ProbeChoice, folder: Path) -> tuple[np.ndarray | None, str]:
    if rows is None and probe == "probe10":
        return None, f"there is no {PROBE_FILE}, so the files give no probe"
    if rows is None:
        raise InputError(f"probe {probe} needs {folder / PROBE_FILE}")
    if probe == "all":
        return rows, f"the probe is all of {PROBE_FILE}"
    tenth = probe if isinstance(probe, int) else 0
    if tenth >= len(rows):
        raise InputError(f"{folder / PROBE_FILE} has only {len(rows)} entries, so tenth {tenth} is empty")
    return rows[tenth::10], (
        f"the probe is every tenth entry of {PROBE_FILE} from entry {tenth + 1}, a stand-in for the paper's Probe10, "
        "whose rule is lost; the other nine tenths are trained on"
    )


def _read_files(files: Files) -> Dataset:
    """Its `probe_rows` are all of probe.txt, in that file's order."""
    if files.judging and not files.qualifying:
        raise InputError(f"{files.judging} needs {QUALIFYING_FILE} beside it, which says whose ratings these are")
    blocks = read_blocks(files.training, TRAINING)
    ratings = _rated(_distinct_queries(blocks), blocks.marks)
    probe_rows = _probe_rows(read_blocks([files.probe], PROBE), ratings) if files.probe else None
    dataset = Dataset(ratings, probe_rows, titles=read_titles(files.titles, "latin-1") if files.titles else {})
    if not files.qualifying:
        return dataset
    asked = read_blocks([files.qualifying], QUALIFYING)
    qualifying = _distinct_queries(asked)
    if (row := first_true(_rows_in(ratings, qualifying) != UNKNOWN)) is not None:
        raise asked.refusal(row, f"{_pair_text(qualifying, row)} are in the training files too")
    if not files.judging:
        return replace(dataset, qualifying=qualifying)
    judged = read_blocks([files.judging], JUDGING)
    _check_aligned(judged, qualifying)
    return replace(dataset, qualifying=_rated(qualifying, judged.numbers), quiz_rows=_quiz_rows(judged.marks))


def _queries(blocks: Blocks) -> Queries:
    user_ids, users = Vocabulary.of_numbers(blocks.numbers)
    item_ids, items = Vocabulary.of_numbers(blocks.movies)
    return Queries(user_ids, item_ids, Pairs(users, blocks.by_row(items), blocks.times))


def _rated(queries: Queries, stars: np.ndarray) -> Ratings:
    return Ratings(queries.user_ids, queries.item_ids, queries.pairs, stars.astype(np.float32))


def _pair_text(queries: Queries, row: int) -> str:
    pairs = queries.pairs
    return f"user {queries.user_ids.ids[pairs.users[row]]} and movie {queries.item_ids.ids[pairs.items[row]]}"


@lean_kernel
def _match(
    start: Longs, users: Ints, asked_start: Longs, asked_order: Ints, asked_users: Ints, row_of: IntsOut, found: IntsOut
) -> int:
    """Find asked pairs among rows that are grouped by item. Gives the first row that repeats a pair, or UNKNOWN."""
    for item in range(len(start) - 1):
        first = start[item]
        for row in range(first, start[item + 1]):
            if row_of[users[row]] >= first:
                return row
            row_of[users[row]] = row
        for asked in asked_order[asked_start[item] : asked_start[item + 1]]:
            if row_of[asked_users[asked]] >= first:
                found[asked] = row_of[asked_users[asked]]
    return UNKNOWN


def _matches(queries: Queries, asked: Pairs) -> tuple[Ints, int]:
    """The row of each asked pair of known positions, and the first repeated row. The items must be in order."""
    n_items = len(queries.item_ids)
    start = np.searchsorted(queries.pairs.items, np.arange(n_items + 1, dtype=np.int32))
    asked_start, asked_order = group_rows(asked.items, n_items)
    row_of = np.full(len(queries.user_ids), UNKNOWN, np.int32)  # each user's latest row so far
    found = np.full(len(asked), UNKNOWN, np.int32)
    repeated = _match(start, queries.pairs.users, asked_start, asked_order, asked.users, row_of, found)
    return found, repeated


def _distinct_queries(blocks: Blocks) -> Queries:
    """One block per movie, which leaves the items in order, and no pair twice."""
    _, firsts = np.unique(blocks.movies, return_index=True)
    if (block := first_true(~np.isin(np.arange(len(blocks.movies)), firsts))) is not None:
        raise blocks.refusal(blocks.start[block], f"a second block of movie {blocks.movies[block]} starts here")
    queries = _queries(blocks)
    _, repeated = _matches(queries, queries.pairs.take(slice(0)))
    if repeated != UNKNOWN:
        raise blocks.refusal(repeated, f"{_pair_text(queries, repeated)} come twice")
    return queries


def _rows_in(ratings: Ratings, queries: Queries) -> Ints:
    pairs = queries.pairs_in(ratings.user_ids, ratings.item_ids).undated()
    known = (pairs.users != UNKNOWN) & (pairs.items != UNKNOWN)
    rows = np.full(len(pairs), UNKNOWN, np.int32)
    rows[known] = _matches(ratings, pairs.take(known))[0]
    return rows


def _probe_rows(blocks: Blocks, ratings: Ratings) -> Longs:
    queries = _queries(blocks)
    rows = _rows_in(ratings, queries)
    if (row := first_true(rows == UNKNOWN)) is not None:
        raise blocks.refusal(row, f"{_pair_text(queries, row)} are in no training file; is one missing or cut off?")
    return rows.astype(np.int64)


def _check_aligned(judged: Blocks, qualifying: Queries) -> None:
    movies = np.array(qualifying.item_ids.ids, np.int32)[qualifying.pairs.items]
    shared = min(len(movies), len(judged))
    if (row := first_true(judged.by_row(judged.movies)[:shared] != movies[:shared])) is not None:
        raise judged.refusal(row, f"this row of {QUALIFYING_FILE} is of movie {movies[row]}; the two must line up")
    if len(judged) != len(movies):
        reason = f"the file has {len(judged):,} rows and {QUALIFYING_FILE} has {len(movies):,}; the two must line up"
        raise judged.refusal(min(len(judged) - 1, len(movies)), reason)


def _quiz_rows(flags: np.ndarray) -> Longs | None:
    """Copies of judging.txt label the halves both ways. Netflix's quiz is the smaller half."""
    labels, counts = np.unique(flags, return_counts=True)
    return np.flatnonzero(flags == labels[counts.argmin()]) if len(labels) == 2 else None
