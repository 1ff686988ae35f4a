"""Tables with a row for each user and a column for each item."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ensemble.data.reading.cells.numbers import RatingReader, as_number, is_missing
from ensemble.data.reading.layout import chosen_column
from ensemble.data.reading.names import is_corner, plain_name, roles_named
from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.table import Column, Table
from ensemble.errors import InputError
from members.kernels.jit import Floats

_USUAL_MARKERS = (0, -1, 99, -99, 999, -999)
_JUDGED_COLUMNS = 500


def _counted_marker(table: Table) -> float | None:
    """The marker of unrated cells, if the first column counts each row's other cells, as in Jester's files."""
    if table.header or not 5 < table.width <= _JUDGED_COLUMNS:
        return None
    cells = np.array([list(map(as_number, table.sample(column))) for column in range(table.width)], np.float64)
    for marker in _USUAL_MARKERS:
        if (cells[1:] == marker).any() and np.mean(cells[0] == (cells[1:] != marker).sum(axis=0)) > 0.9:
            return marker
    return None


def _has_matrix_header(table: Table) -> bool:
    """Whether the header is a corner cell and then items' ids, above one row for each user."""
    if not table.header or table.width < 3 or {"item", "rating"} & roles_named(table.header[1:]):
        return False
    if not is_corner(table.header[0]):
        return False
    users = table.sample(0)
    columns = [table.sample(column) for column in range(1, min(table.width, _JUDGED_COLUMNS))]
    values = {value for column in columns for value in column if not is_missing(value)}
    # A narrow table may as well be a rating on each row, under unusual names.
    has_gaps = sum(any(map(is_missing, column)) for column in columns) > 1
    is_numbered = all(as_number(name) is not None for name in table.header[1:])
    is_matrix_shaped = (table.width > 5 or has_gaps or is_numbered) and len(set(users)) == len(users)
    return is_matrix_shaped and all(_may_be_rating(as_number(value)) for value in values)


def _may_be_rating(number: float | None) -> bool:
    return number is not None and (abs(number) <= 100 or number in _USUAL_MARKERS)


def _starts_with_ids(table: Table) -> bool:
    """Whether the first column is headed like ids, holds words, or holds whole numbers that no ratings would be."""
    if table.header and (plain_name(table.header[0]) in ("id", "name") or is_corner(table.header[0])):
        return True
    first = table.sample(0)
    if any(not is_missing(value) and as_number(value) is None for value in first):
        return True
    whole = [number for number in map(as_number, first) if number is not None and number.is_integer()]
    if len(set(whole)) < len(first):
        return False
    return len(whole) >= 50 or (len(whole) >= 6 and whole == sorted(whole)) or not all(map(_may_be_rating, whole))


def _check_unmarked(table: Table, columns: range) -> None:
    """With no marker given and no empty cell, a flood of zeros or 99s is more likely gaps than ratings."""
    cells = [value for column in columns[:_JUDGED_COLUMNS] for value in table.sample(column)]
    if cells and not any(map(is_missing, cells)):
        commonest = Counter(map(as_number, cells)).most_common(1)[0][0]
        if commonest in _USUAL_MARKERS:
            raise InputError(
                f"{table.name}: the matrix has no empty cell, and its commonest value is {commonest:g}. Set "
                f"{option('missing')} to {commonest:g} if that stands for no rating, or to none if it is a rating"
            )


@dataclass(frozen=True)
class MatrixLayout:
    user: int | None  # the column of ids, without which users are numbered
    items: range
    missing: str | float | None

    @staticmethod
    def of(table: Table, options: ReadOptions) -> "MatrixLayout | None":
        """None if the table is not a matrix."""
        names_columns = any((options.item, options.rating, options.weight, options.event, options.events))
        if options.matrix is False or (names_columns and not options.matrix):
            return None
        if (marker := _counted_marker(table)) is not None and options.user is None:
            return MatrixLayout(None, range(1, table.width), marker if options.missing is None else options.missing)
        if not options.matrix and not _has_matrix_header(table):
            return None
        if options.user is not None:
            user: int | None = chosen_column(table, "user", options.user)
        else:
            user = 0 if table.width and _starts_with_ids(table) else None
        items = range(0 if user is None else user + 1, table.width)
        if options.missing is None:
            _check_unmarked(table, items)
        return MatrixLayout(user, items, options.missing)

    def item_column(self, table: Table) -> Column:
        """Without a header, a file's items are numbered from 1 and an array's from 0."""
        numbers = np.arange(len(self.items)) + bool(table.form)
        ids = table.header[self.items.start :] if table.header else numbers
        return Column(ids, f"{table.name}, column", range(self.items.start + 1, table.width + 1), bool(table.form))

    def batches(self, table: Table, options: ReadOptions, users_before: int) -> Iterator[tuple[Column, Floats]]:
        """Some rows' users, and their ratings with NaN for the gaps."""
        reader = RatingReader(options.model_copy(update={"missing": self.missing}))
        number = users_before + bool(table.form)
        for first, *columns in table.batches([self.user or 0, *self.items]):
            values = np.stack([reader.read(column) for column in columns], axis=1)
            yield replace(first, cells=np.arange(number, number + len(values))) if self.user is None else first, values
            number += len(values)
