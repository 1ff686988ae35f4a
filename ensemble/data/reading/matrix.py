"""Tables with a row for each user and a column for each item, or the other way round."""

from collections import Counter

import numpy as np

from ensemble.data.reading.cells.numbers import as_number, is_missing, numbers_among, read_numbers
from ensemble.data.reading.cells.times import looks_like_times
from ensemble.data.reading.names import corner_role, is_unnamed, name_ranks, plain_name, roles_named
from ensemble.data.reading.roles import chosen_column, ignores_times
from ensemble.data.reading.table import Column, Table, as_list, listed
from ensemble.errors import InputError

_USUAL_MARKERS = (0, -1, 99, -99, 999, -999)
_JUDGED_COLUMNS = 500
_NOT_ITEMS = ("total", "sum", "average", "mean", "count", "age", "year", "id", "unnamed0")


def _counted_marker(table: Table) -> float | None:
    """The marker of unrated cells, if the first column counts each row's other cells, as in Jester's files."""
    if table.header or not 5 < table.width <= _JUDGED_COLUMNS or table.options.user is not None:
        return None
    cells = np.array([list(map(as_number, table.sample(column))) for column in range(table.width)], np.float64)
    for marker in _USUAL_MARKERS:
        if (cells[1:] == marker).any() and np.mean(cells[0] == (cells[1:] != marker).sum(axis=0)) > 0.9:
            return marker
    return None


def _may_be_rating(number: float | None) -> bool:
    return number is not None and (abs(number) <= 100 or number in _USUAL_MARKERS)


def _starts_with_ids(table: Table, column: int) -> bool:
    """Whether a column is headed like ids, holds words, or holds whole numbers that no ratings would be."""
    name = table.header[column] if table.header else "?"
    if table.header and (plain_name(name) in ("id", "name") or is_unnamed(name) or corner_role(name)):
        return True
    values = table.sample(column)
    if any(not is_missing(value) and as_number(value) is None for value in values):
        return True
    whole = [number for number in numbers_among(values) if number.is_integer()]
    if len(set(whole)) < len(values):
        return False
    return len(whole) >= 50 or (len(whole) >= 6 and whole == sorted(whole)) or not all(map(_may_be_rating, whole))


def _id_column(table: Table) -> int | None:
    """The column that says whose each row is. Without one, rows are numbered."""
    for role in ("user", "item"):
        if getattr(table.options, role) is not None:
            return chosen_column(table, role)
    names = table.header or []
    first = int(len(names) > 1 and "time" in name_ranks(names[0]))  # a form's answers start with their time
    if len(names) > 1 and is_unnamed(names[0]) and corner_role(names[1]) == "user":
        first = 1
    return first if _starts_with_ids(table, first) else None


def _columns_of_ratings(table: Table, first: int) -> list[int]:
    """The columns from `first` on, less those that say something else about a row, such as a town, a date or an age."""
    if not table.header:
        return list(range(first, table.width))
    lowest = {}
    for column in range(first, table.width):
        values = [value for value in table.sample(column) if not is_missing(value) and value != table.options.missing]
        numbers = numbers_among(values)
        if (
            (numbers or not values)
            and not looks_like_times(values)
            and plain_name(table.label(column)) not in _NOT_ITEMS
        ):
            lowest[column] = min((number for number in numbers if number not in _USUAL_MARKERS), default=0)
    beyond_stars = [column for column in lowest if lowest[column] > 10]
    of_stars = [column for column in lowest if column not in beyond_stars]
    stars = (number for column in of_stars for number in numbers_among(table.sample(column)))
    if len(of_stars) > len(beyond_stars) > 0 and all(star <= 10 or star in _USUAL_MARKERS for star in stars):
        return of_stars
    return list(lowest)


def _is_matrix(table: Table) -> bool:
    """Whether the header is a corner cell and then ids, above one row for each user or item."""
    if not table.header or table.width < 3 or (ids := _id_column(table)) is None:
        return False
    others = table.header[ids + 1 :]
    if roles_named(others[:_JUDGED_COLUMNS]) & {"user", "item", "rating", "weight", "event"}:
        return False
    rated = [table.sample(column) for column in _columns_of_ratings(table, ids + 1)]
    values = {str(value) for sample in rated for value in sample if not is_missing(value)} - {table.options.missing}
    # A narrow table may as well be a rating on each row, under unusual names.
    has_gaps = sum(any(map(is_missing, sample)) for sample in rated) > 1
    is_numbered = len(rated) == len(others) == len(numbers_among(others)) > 1
    has_corner = is_unnamed(table.header[ids]) or corner_role(table.header[ids])
    is_shaped = has_gaps or (has_corner and (len(rated) > 4 or is_numbered))
    rows = list(map(str, table.sample(ids)))
    return bool(is_shaped) and len(set(rows)) == len(rows) and all(_may_be_rating(as_number(v)) for v in values)


def _check_unmarked(table: Table, columns: list[int]) -> None:
    """With no marker given and no empty cell, a flood of zeros or 99s is more likely gaps than ratings."""
    cells = [value for column in columns[:_JUDGED_COLUMNS] for value in table.sample(column)]
    if cells and table.options.missing is None and not any(map(is_missing, cells)):
        [(commonest, _)] = Counter(map(as_number, cells)).most_common(1)
        if commonest in _USUAL_MARKERS and commonest != table.options.unrated:
            raise InputError(
                f"{table.name}: the matrix has no empty cell, and its commonest value is {commonest:g}. Set "
                f"{table.option('missing')} to {commonest:g} if that stands for no rating, or to none if it is a rating"
            )


def is_matrix(table: Table) -> bool:
    """Whether to read a table as a matrix. Options that name columns speak against it."""
    options = table.options
    against = [role for role in ("rating", "weight", "event") if getattr(options, role) is not None]
    if options.time is not None and not ignores_times(table):
        against.append("time")
    if options.user is not None and options.item is not None:
        against.append("item")
    if options.matrix and against:
        raise InputError(f"{table.name}: {table.option(against[0])} does not go with {table.option('matrix')}")
    if options.matrix is not None or against:
        return bool(options.matrix) and not table.form.get("sparse")
    return _counted_marker(table) is not None or _is_matrix(table)


def matrix_columns(table: Table, rows_before: int) -> dict[str, Column]:
    """A row for each filled cell. Rows without ids are numbered on from `rows_before`."""
    first_number = 1 if table.is_file else 0
    if (marker := _counted_marker(table)) is not None and table.options.missing is None:
        table.options = table.options.model_copy(update={"missing": marker})
    ids = None if marker is not None else _id_column(table)
    first = 0 if ids is None and marker is None else (ids or 0) + 1
    rated = _columns_of_ratings(table, first)
    if not rated:
        raise InputError(f"{table.name} has no columns of ratings")
    if others := [table.label(column) for column in sorted(set(range(table.width)) - {*rated, ids or 0})]:
        table.notes.append(f"left out {listed(others)}, since it is not a column of ratings")
    _check_unmarked(table, rated)

    columns = table.load({"ids": ids or 0} | {str(column): column for column in rated})
    cells = np.stack([read_numbers(columns.pop(str(column)), "rating") for column in rated], axis=1)
    rows, places = np.nonzero(~np.isnan(cells))
    row_ids = columns["ids"].distinct()
    if ids is None:
        row_ids = Column(table, np.arange(len(cells)) + first_number + rows_before, np.arange(len(cells)))
    labels = [getattr(table, "labels", table.header)[column] for column in rated] if table.header else None
    down = Column(table, as_list(row_ids.values), np.asarray(row_ids.codes, np.int32)[rows], rows)
    across = Column(table, labels or list(range(first_number, first_number + len(rated))), places.astype("i4"), rows)

    corner = corner_role(table.label(ids)) if ids is not None else None
    has_item_rows = table.options.item is not None or (table.options.user is None and corner == "item")
    down_role, across_role = ("item", "user") if has_item_rows else ("user", "item")
    sources = {down_role: "row number" if ids is None else table.label(ids)}
    sources[across_role] = "header" if labels else "column number"
    value_role = "weight" if table.options.events else "rating"
    sources[value_role] = "cells"
    table.form |= {"layout": "matrix", "columns": sources, "missing": table.options.missing, "rows": len(cells)}
    table.form["order_assumed"] = not corner and table.options.user is None and table.options.item is None
    return {down_role: down, across_role: across, value_role: Column(table, cells[rows, places], rows=rows)}
