"""Tables with a row for each user and a column for each item."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ensemble.data.reading.cells.numbers import RatingReader, as_number, is_missing
from ensemble.data.reading.layout import chosen_column
from ensemble.data.reading.names import roles_named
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
        if (cells[1:] == marker).any() and np.array_equal(cells[0], (cells[1:] != marker).sum(axis=0)):
            return marker
    return None


def _has_matrix_header(table: Table) -> bool:
    """Whether the header is a corner cell and then items' ids, above one row for each user."""
    if not table.header or table.width < 3 or {"item", "rating"} & roles_named(table.header[1:]):
        return False
    if table.header[0] and "user" not in roles_named(table.header[0].replace("\\", "/").split("/")):
        return False
    users = table.sample(0)
    cells = [value for column in range(1, min(table.width, _JUDGED_COLUMNS)) for value in table.sample(column)]
    is_wide = table.width > 5 or any(map(is_missing, cells)) or all(map(as_number, table.header[1:]))
    is_numeric = all(is_missing(value) or as_number(value) is not None for value in cells)
    return is_wide and is_numeric and len(set(users)) == len(users)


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
        names_columns = options.item is not None or options.rating is not None
        if options.matrix is False or (names_columns and not options.matrix):
            return None
        if (marker := _counted_marker(table)) is not None and options.user is None:
            return MatrixLayout(None, range(1, table.width), marker if options.missing is None else options.missing)
        if not options.matrix and not _has_matrix_header(table):
            return None
        if options.user is not None:
            user = chosen_column(table, "user", options.user)
        else:
            is_labelled = any(not is_missing(value) and as_number(value) is None for value in table.sample(0))
            has_corner = table.header and (not table.header[0] or roles_named(table.header[:1]))
            first = table.sample(0)
            all_differ = len(set(first)) == len(first) and not any(map(is_missing, first))
            user = 0 if is_labelled or has_corner or (table.header and all_differ) else None
        items = range(0 if user is None else user + 1, table.width)
        if options.missing is None:
            _check_unmarked(table, items)
        return MatrixLayout(user, items, options.missing)

    def item_column(self, table: Table) -> Column:
        """Without a header, a file's items are numbered from 1 and an array's from 0."""
        numbers = np.arange(len(self.items)) + bool(table.form)
        ids = table.header[self.items.start :] if table.header else numbers
        return Column(ids, f"{table.name}, column", range(self.items.start + 1, table.width + 1))

    def batches(self, table: Table, options: ReadOptions, users_before: int) -> Iterator[tuple[Column, Floats]]:
        """Some rows' users, and their ratings with NaN for the gaps."""
        reader = RatingReader(options.model_copy(update={"missing": self.missing}))
        number = users_before + bool(table.form)
        for first, *columns in table.batches([self.user or 0, *self.items]):
            values = np.stack([reader.read(column) for column in columns], axis=1)
            yield replace(first, cells=np.arange(number, number + len(values))) if self.user is None else first, values
            number += len(values)
