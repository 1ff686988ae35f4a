"""Reading ratings."""

from pathlib import PurePath
from typing import Any

import numpy as np

from ensemble.data.ratings import Ratings, Source
from ensemble.data.reading.assembly import kept_rows, resolved
from ensemble.data.reading.cells.ids import BLANK
from ensemble.data.reading.cells.numbers import RatingReader
from ensemble.data.reading.layout import rating_layout
from ensemble.data.reading.matrix import MatrixLayout
from ensemble.data.reading.options import DEFAULTS, ReadOptions, option
from ensemble.data.reading.pairs import GrowingArray, PairReader
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.table import Table, counted
from ensemble.errors import InputError
from members.data import DAY

Understanding = dict[str, Any]  # how one file was read, in JSON's types


class _Collector:
    """The rows of one table after another."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._pairs = PairReader(options.date_format)
        self._values = GrowingArray(np.float32)
        self._matrix_rows = 0
        self._has_gaps = False
        self.notes: list[str] = []

    def read(self, table: Table) -> Understanding:
        if not table.width:
            raise InputError(f"{table.name} is empty")
        matrix = MatrixLayout.of(table, self._options)
        found = self._read_matrix(table, matrix) if matrix else self._read_rows(table)
        self.notes += [f"{PurePath(table.name).name}: {note}" for note in table.notes]
        return {"name": table.name, **table.form, "header": table.header is not None, **found}

    def _read_rows(self, table: Table) -> Understanding:
        layout, reader = rating_layout(table, self._options), RatingReader(self._options)
        lacking, first_lacking = 0, 0
        for batch in table.batches(list(layout.values())):
            columns = dict(zip(layout, batch, strict=True))
            values = reader.read(columns["rating"])
            gaps = np.isnan(values)
            empty = self._pairs.read(columns, required=~gaps)
            self._values.append(values)
            if gaps.any():
                self._has_gaps = True
                rows = np.flatnonzero(gaps & ~empty)
                if len(rows) and not lacking:
                    first_lacking = columns["rating"].numbers[rows[0]]
                lacking += len(rows)
        if lacking:
            unit = "line" if table.form.get("format") == "text" else "row"
            table.notes.append(f"left out {counted(lacking, 'row')} without a rating, from {unit} {first_lacking}")
        return {
            "layout": "rows",
            "columns": {role: table.label(column) for role, column in layout.items()},
            "ignored": [table.label(column) for column in range(table.width) if column not in layout.values()],
            "decimal": reader.decimal or ".",
            "date_format": self._pairs.times.date_format if "time" in layout else None,
        }

    def _read_matrix(self, table: Table, matrix: MatrixLayout) -> Understanding:
        if not matrix.items:
            raise InputError(f"{table.name} has no columns of ratings")
        header = matrix.item_column(table)
        items = self._pairs.items.read(header)
        for labels, values in matrix.batches(table, self._options, self._matrix_rows):
            users, rated = self._pairs.users.read(labels), ~np.isnan(values)
            labels.refuse((users == BLANK) & rated.any(axis=1), "is not a user's id, but the row has ratings")
            header.refuse((items == BLANK) & rated.any(axis=0), "is not an item's id, but the column has ratings")
            self._pairs.add(np.repeat(users, rated.sum(axis=1)), np.broadcast_to(items, rated.shape)[rated])
            self._values.append(values[rated])
            self._matrix_rows += len(users)
        self._has_gaps = True
        user = "row number" if matrix.user is None else table.label(matrix.user)
        item = "header" if table.header else "column number"
        return {"layout": "matrix", "columns": {"user": user, "item": item}, "missing": matrix.missing}

    def rows(self) -> Ratings:
        """Those that have a value. Pairs may still be repeated."""
        queries = self._pairs.finish()
        rows = Ratings(queries.user_ids, queries.item_ids, queries.pairs, self._values.whole())
        return kept_rows(rows, ~np.isnan(rows.values)) if self._has_gaps else rows


def inspect_ratings(source: Any, options: ReadOptions = DEFAULTS) -> tuple[Ratings, list[Understanding]]:
    """The ratings, and how each file was understood."""
    if isinstance(source, Ratings):
        return source, []
    collector = _Collector(options)
    with open_tables(source, options, "ratings") as tables:
        files = [collector.read(table) for table in tables]
    name = PurePath(files[0]["name"]).name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    origin = Source(name) if "format" in files[0] else Source()
    rows, notes = collector.rows(), collector.notes
    del collector  # its buffers would be one more copy of the rows
    if rows.pairs.dated and rows.pairs.times.max() < 365 * DAY:
        notes.append(f"Read as seconds, the times all fall in 1970. If that is wrong, give {option('date_format')}")
    ratings = resolved(rows, options.unrated, origin, notes)
    if not len(ratings):
        cause = f": every value is that of {option('unrated')}" if len(ratings.unrated) else ""
        raise InputError(f"{files[0]['name']} holds no ratings{cause}")
    return ratings, files


def read_ratings(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """Ratings from a path, a list of paths, a data frame, a dict of columns, a list of rows or a sparse matrix."""
    return inspect_ratings(source, options)[0]
