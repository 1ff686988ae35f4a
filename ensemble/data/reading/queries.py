"""Reading pairs: those to predict, and candidates or exclusions for lists. Every row is kept, in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.data.reading.cells.ids import BLANK, read_ids
from ensemble.data.reading.cells.times import read_times
from ensemble.data.reading.options import DEFAULTS, Purpose, ReadOptions
from ensemble.data.reading.roles import PAIR, best_named, id_column_of, known_share, pair_roles
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.sources.frames import MemoryTable, cells_of
from ensemble.data.reading.table import Column, Table, locate
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.data import Pairs
from members.kernels.jit import Ints

_PAIRS = Purpose("pairs", r"(pairs|queries|qualifying)\..*", (*PAIR, "time", "date_format"))

Columns = dict[str, Column]  # one table's, by role


def read_pairs(tables: Sequence[Columns], required: np.ndarray | bool) -> Queries:
    """Every row, with BLANK for both ids of an empty one. One id alone is refused, and so is none where `required`."""
    times = read_times([columns.pop("time", len(columns["user"])) for columns in tables])
    user_ids, users = read_ids([columns["user"] for columns in tables])
    item_ids, items = read_ids([columns["item"] for columns in tables])
    if users.min(initial=0) == BLANK or items.min(initial=0) == BLANK:
        is_needed = (users != BLANK) | (items != BLANK) | required
        for role, positions in (("user", users), ("item", items)):
            if (wrong := is_needed & (positions == BLANK)).any():
                column, row = locate([columns[role] for columns in tables], int(wrong.argmax()))
                raise InputError(f"{column.table.name}, {column.place(row)} has no {role}. Fill it in or remove it")
    return Queries(user_ids, item_ids, Pairs(users, items, times))


def _queries(tables: list[Table]) -> Queries:
    if not tables[0].width:
        return queries_from_columns([], [])
    # An object's rows are matched to their predictions by number, so none may be left out.
    queries = read_pairs([table.read(pair_roles(table)) for table in tables], required=not tables[0].is_file)
    for table in tables:
        table.log_notes()
    is_empty = queries.pairs.users == BLANK
    return queries.take(~is_empty) if is_empty.any() else queries


def read_queries(source: Any, options: ReadOptions = DEFAULTS) -> Queries:
    """Users, items and perhaps times. Ratings among them are ignored, and what was skipped or doubtful is logged.

    Args:
        source: Whatever `read_ratings` takes.
        options: What the user said about it.
    """
    if isinstance(source, Queries):
        return source
    with open_tables(source, options, _PAIRS) as tables:
        return _queries(tables)


def _are_whole_lines(table: Table, known_items: Vocabulary) -> bool:
    """Whether what looked like a separator is part of the ids, as the space in `Toy Story` is."""
    rows = zip(*map(table.sample, range(table.width)), strict=True)
    lines = [table.form["separator"].join(row) for row in rows] if "separator" in table.form else []
    return bool((known_items.positions(Vocabulary(lines)) >= 0).any())


def read_selection(
    source: Any, known_items: Vocabulary, argument: str = "--items", options: ReadOptions = DEFAULTS
) -> Vocabulary | Queries:
    """Candidates or exclusions.

    Args:
        source: A file or table with a column of items, and perhaps one of users.
        known_items: The model's items, by which their column is known where it has no usual name.
        argument: The shell's flag for this input, which messages name.
        options: What the user said about it.

    Returns:
        Items, which hold for all users, or pairs of a user and an item.
    """
    purpose = Purpose("a list of items", r"(items|candidates|exclude)\..*", PAIR, argument)
    with open_tables(source, options, purpose) as tables:
        first = tables[0]
        if first.width > 1 and first.options == DEFAULTS and _are_whole_lines(first, known_items):
            return read_selection(source, known_items, argument, ReadOptions(separator="\x1f"))
        has_users = first.options.user is not None or bool(best_named(first, "user", {}))
        if not has_users and first.width > 1 and first.options.item is None and not best_named(first, "item", {}):
            has_users = known_share(first, 1, known_items) > known_share(first, 0, known_items) / 2
            if has_users:
                first.notes.append(f"took it as users and items. For a list of items, give {first.option('item')}")
        if has_users:
            return _queries(tables)
        if not first.width:
            return Vocabulary([])
        columns = [table.load({"item": id_column_of(table, "item", known_items, {})})["item"] for table in tables]
        for table in tables:
            table.log_notes()
        return read_ids(columns)[0]


class _Entries(MemoryTable):
    """Columns that were handed to a call as its arguments."""

    def place(self, row: int) -> str:
        return f"entry {row + 1}"


def _column(values: Any, name: str) -> Column:
    return Column(_Entries(name, DEFAULTS, _PAIRS), cells_of(values, name))


def id_column(ids: Any, name: str = "ids") -> tuple[Vocabulary, Ints]:
    """The distinct ids in a column or a single value, and each entry's position among them."""
    column = _column(ids, name)
    vocabulary, positions = read_ids([column])
    column.refuse(positions == BLANK, "is not an id")
    return vocabulary, positions


def queries_from_columns(users: Any, items: Any, times: Any = None) -> Queries:
    """Queries from columns of any library. A single user, item or time goes with every entry of the others."""
    user_ids, user_positions = id_column(users, "users")
    item_ids, item_positions = id_column(items, "items")
    arrays: dict[str, np.ndarray] = {"users": user_positions, "items": item_positions}
    if times is not None:
        column = _column(times, "times")
        seconds = read_times([column])
        arrays["times"] = seconds if len(seconds) else np.zeros(len(column), np.uint32)
    lengths = {len(array) for array in arrays.values()} - {1} or {1}
    if len(lengths) > 1:
        raise InputError(f"The lengths differ: {', '.join(f'{len(array):,} {name}' for name, array in arrays.items())}")
    length = lengths.pop()
    pairs = Pairs(*(array if len(array) == length else np.repeat(array, length) for array in arrays.values()))
    return Queries(user_ids, item_ids, pairs if pairs.times.any() else pairs.undated())
