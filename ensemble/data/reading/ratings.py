"""Reading ratings."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from ensemble.data.ratings import Ratings, Source
from ensemble.data.reading.assembly import assembled, kept_rows
from ensemble.data.reading.cells.distinct import distinct
from ensemble.data.reading.cells.ids import BLANK
from ensemble.data.reading.cells.numbers import RatingReader, is_missing
from ensemble.data.reading.events import USUAL_WEIGHTS
from ensemble.data.reading.layout import Roles, prediction_layout, rating_layout
from ensemble.data.reading.matrix import MatrixLayout
from ensemble.data.reading.names import plain_name
from ensemble.data.reading.options import DEFAULTS, ReadOptions, option
from ensemble.data.reading.pairs import GrowingArray, PairReader
from ensemble.data.reading.scales import scale_without_wild_values
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.table import Column, Table, counted
from ensemble.data.vocabulary import id_text
from ensemble.errors import InputError
from members.data import DAY

Understanding = dict[str, Any]  # how one file was read, in JSON's types


class _Collector:
    """The rows of one table after another."""

    def __init__(self, options: ReadOptions, layout_of: Callable[[Table, ReadOptions], Roles] = rating_layout) -> None:
        self._options = options
        self._layout_of = layout_of
        self._weights: list[tuple[int, np.ndarray]] = []  # each batch's first row and weights; NaN if not an event
        self._rows = 0
        self._widest = (0.0, "")  # the rating that is furthest from 0, and its place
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
        layout, reader = self._layout_of(table, self._options), RatingReader(self._options)
        lacking, first_lacking = 0, 0
        for batch in table.batches(list(layout.values())):
            columns = dict(zip(layout, batch, strict=True))
            values = np.full(len(batch[0].cells), np.nan, np.float32)
            if "rating" in columns:
                values = reader.read(columns["rating"])
            gaps = np.isnan(values)
            empty = self._pairs.read(columns, required=~gaps)
            if "rating" not in columns or "event" in columns or "weight" in columns:
                weights = self._event_weights(columns, gaps & ~empty)
                self._weights.append((self._rows, weights))
                gaps &= np.isnan(weights)
            self._add_values(values, batch[0], 1)
            if gaps.any():
                self._has_gaps = True
                rows = np.flatnonzero(gaps & ~empty)
                if len(rows) and not lacking:
                    first_lacking = batch[0].numbers[rows[0]]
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

    def _add_values(self, values: np.ndarray, column: Column, rows: Any) -> None:
        sizes = np.nan_to_num(np.abs(values))
        if self._options.unrated is not None:
            sizes[values == np.float32(self._options.unrated)] = 0
        if sizes.max(initial=0) > abs(self._widest[0]):
            entry = int(sizes.argmax())
            self._widest = (float(values[entry]), column.place(entry if np.isscalar(rows) else rows[entry]))
        self._values.append(values)
        self._rows += len(values)

    def _event_weights(self, columns: dict[str, Column], unrated: np.ndarray) -> np.ndarray:
        weights = np.ones(len(unrated), np.float32)
        if "weight" in columns:
            given = RatingReader(self._options.model_copy(update={"scale": None})).read(columns["weight"])
            columns["weight"].refuse(unrated & (given < 0), "is not a weight, since it is below 0")
            weights = np.nan_to_num(given, nan=1)
        if "event" in columns:
            given_weights = self._options.event_weights or {}
            weight_of = USUAL_WEIGHTS | {plain_name(word): weight for word, weight in given_weights.items()}
            weight_of[""] = 0 if "rating" in columns else 1
            words, codes = distinct(columns["event"])
            plain = ["" if is_missing(word) else plain_name(id_text(word)) for word in words]
            weights *= np.array([weight_of.get(word, np.nan) for word in plain], np.float32)[codes]
            problem = f"is not a usual word for an event. Give its weight, or 0, in {option('event_weights')}"
            columns["event"].refuse(unrated & np.isnan(weights), problem)
        return np.where(unrated & (weights > 0), weights, np.float32(np.nan))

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
            self._add_values(values[rated], labels, np.nonzero(rated)[0])
            self._matrix_rows += len(users)
        self._has_gaps = True
        user = "row number" if matrix.user is None else table.label(matrix.user)
        item = "header" if table.header else "column number"
        return {"layout": "matrix", "columns": {"user": user, "item": item}, "missing": matrix.missing}

    def _check_scale(self, values: np.ndarray, name: str) -> None:
        if scale := scale_without_wild_values(values):
            value, place = self._widest
            raise InputError(
                f"{place}: '{value:g}' is far outside the other ratings, which run from {scale[0]:g} to {scale[1]:g}. "
                f"Correct it, give it as {option('missing')} if it stands for no rating, or give {option('scale')}"
            )

    def finish(self, name: str, check_scale: bool) -> Ratings:
        rows, values, weights = self._pairs.finish(), self._values.whole(), None
        marked = self._options.unrated
        if self._weights or marked is not None:
            weights = np.full(len(values), np.nan, np.float32)
            for first, batch in self._weights:
                weights[first : first + len(batch)] = batch
        if weights is not None and marked is not None:
            is_marked = values == np.float32(marked)
            values[is_marked] = np.nan
            weights[is_marked] = 1
            count = counted(int(is_marked.sum()), "row")
            self.notes.append(f"Took {count} with the value {marked:g} as met but not rated")
        if check_scale and not self._options.scale:
            self._check_scale(values[~np.isnan(values)], name)
        if self._has_gaps:
            keep = ~np.isnan(values if weights is None else np.fmax(values, weights))
            rows, values = kept_rows(rows, keep), values[keep]
            weights = None if weights is None else weights[keep]
        if rows.pairs.dated and rows.pairs.times.max() < 365 * DAY:
            self.notes.append(
                f"Read as seconds, the times all fall in 1970. If that is wrong, give {option('date_format')}"
            )
        ratings = assembled(rows, values, weights)
        if not len(ratings) and not len(ratings.unrated):
            raise InputError(f"{name} holds no ratings")
        return replace(ratings, notes=(*self.notes, *ratings.notes), scale=self._options.scale)


def _read(
    source: Any, options: ReadOptions, collector: _Collector, check_scale: bool
) -> tuple[Ratings, list[Understanding]]:
    with open_tables(source, options, "ratings") as tables:
        files = [collector.read(table) for table in tables]
    name = PurePath(files[0]["name"]).name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    origin = Source(name) if "format" in files[0] else Source()
    return replace(collector.finish(files[0]["name"], check_scale), source=origin), files


def inspect_ratings(source: Any, options: ReadOptions = DEFAULTS) -> tuple[Ratings, list[Understanding]]:
    """The ratings, and how each file was understood."""
    if isinstance(source, Ratings):
        return source, []
    return _read(source, options, _Collector(options), check_scale=True)


def read_ratings(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """Ratings and events from a path, a list of paths, a data frame, columns, rows or a sparse matrix."""
    return inspect_ratings(source, options)[0]


def read_events(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """Every row as an event, whether or not the source has ratings. `with_events` adds the result to other data."""
    of_events = {"events": True, "rating": None, "unrated": None, "scale": None, "matrix": False}
    return read_ratings(source, options.model_copy(update=of_events))


def read_predictions(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """A user's own predictions, as `values`. The option `rating` names their column."""
    options = options.model_copy(update={"matrix": bool(options.matrix)})
    return _read(source, options, _Collector(options, prediction_layout), check_scale=False)[0]
