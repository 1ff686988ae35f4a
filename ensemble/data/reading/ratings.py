"""Reading ratings and events, one person's export, and a user's own predictions."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from ensemble.data.ratings import Ratings, Source, no_pairs, no_values
from ensemble.data.reading.assembly import assembled, kept_rows
from ensemble.data.reading.cells.ids import BLANK, clean_id, doubtful_ids
from ensemble.data.reading.cells.numbers import is_missing, read_numbers
from ensemble.data.reading.matrix import is_matrix, matrix_columns
from ensemble.data.reading.names import EVENT_WEIGHTS, plain_name
from ensemble.data.reading.options import DEFAULTS, Purpose, ReadOptions
from ensemble.data.reading.queries import Columns, read_pairs
from ensemble.data.reading.roles import (
    PAIR,
    best_named,
    id_column_of,
    known_share,
    named_columns,
    prediction_roles,
    rating_roles,
)
from ensemble.data.reading.scales import check_scale
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.table import Column, Table, counted, joined, locate
from ensemble.data.vocabulary import Vocabulary, id_text
from ensemble.errors import InputError
from members.data import DAY
from members.kernels.jit import Floats

_FILES = r"(.*[-_])?ratings?([-_.].*)?|u\.data|combined_data_\d+\.txt|mv_\d+\.txt"
_RATINGS = Purpose("ratings", _FILES, tuple(ReadOptions.model_fields.keys() - {"title"}))
_EVENTS = _RATINGS._replace(noun="events", usual_files=r"(pairs|events)\..*", argument="--unrated-pairs")
_PREDICTIONS = Purpose("predictions", r"predictions?\..*", (*PAIR, "rating", "decimal", "missing"), None)
_NO_COLUMN = -1  # the user's, in one person's export


def _load(tables: list[Table]) -> list[Columns]:
    loaded = []
    matrix_rows = 0
    for table in tables:
        if is_matrix(table):
            loaded.append(matrix_columns(table, matrix_rows))
            matrix_rows += table.form["rows"]
        else:
            loaded.append(table.read(rating_roles(table)))
    return loaded


def _event_weights(columns: Columns, is_unrated: np.ndarray) -> Floats:
    """Each row's weight as an event, or NaN if it is none: it has a rating, or weighs nothing."""
    weights = np.ones(len(is_unrated), np.float32)
    if "weight" in columns:
        weights = np.nan_to_num(read_numbers(columns["weight"], "weight"), nan=1)
        columns["weight"].refuse(is_unrated & (weights < 0), "is below 0, so it is no weight. Remove such rows")
    if "event" in columns:
        table = columns["event"].table
        given = {plain_name(word): weight for word, weight in (table.options.event_weights or {}).items()}
        weight_of = EVENT_WEIGHTS | given
        without_word = 0 if "rating" in columns else 1

        def weigh(word: Any) -> float:
            return without_word if is_missing(word) else weight_of.get(plain_name(id_text(word)), np.nan)

        weights *= columns["event"].each(weigh, np.float32)
        problem = f"is not a usual word for an event. Give its weight, or 0, in {table.option('event_weights')}"
        columns["event"].refuse(is_unrated & np.isnan(weights), problem)
    return np.where(is_unrated & (weights > 0), weights, np.float32(np.nan))


def _values_and_weights(columns: Columns) -> tuple[Floats, Floats]:
    """Each row's rating, and its weight as an event. Either is NaN where the row is not of that kind."""
    table = columns["user"].table
    nothing = np.broadcast_to(np.float32(np.nan), len(columns["user"]))
    values = read_numbers(columns["rating"], "rating") if "rating" in columns else nothing
    has_events = "rating" not in columns or "weight" in columns or "event" in columns
    weights = _event_weights(columns, np.isnan(values)) if has_events else nothing
    if table.options.unrated is not None and "rating" in columns:
        is_marked = values == np.float32(table.options.unrated)
        values[is_marked] = np.nan
        weights = np.where(is_marked, np.float32(1), weights)
        marked = counted(np.count_nonzero(is_marked), "row")
        table.notes.append(f"took {marked} with the value {table.options.unrated:g} as met but not rated")
    return values, weights


def _ratings(tables: list[Table], loaded: list[Columns], checks_scale: bool) -> Ratings:
    first = tables[0]
    numbers = [_values_and_weights(columns) for columns in loaded]
    values = joined([values for values, _ in numbers])
    weights = joined([weights for _, weights in numbers])
    is_rated = ~np.isnan(values)
    rows = read_pairs(loaded, required=is_rated)
    places = [columns.get("rating", columns["user"]) for columns in loaded]
    if checks_scale:
        check_scale(values, places)
    is_kept = is_rated
    if not is_rated.all():
        is_filled = rows.pairs.users != BLANK
        is_kept = is_rated | (is_filled & ~np.isnan(weights))
        if (left_out := is_filled & ~is_kept).any():
            column, row = locate(places, int(left_out.argmax()))
            lack = "without a rating" if is_rated.any() else "without a rating or a weight above 0"
            column.table.notes.append(f"left out {counted(left_out.sum(), 'row')} {lack}, from {column.place(row)}")
    notes = [note for table in tables for note in table.named_notes()]
    loaded.clear()  # the columns would be one more copy of the rows
    places.clear()
    if not is_kept.any() and first.purpose is not _EVENTS:  # events that are added to ratings may be none
        raise InputError(f"{first.name} holds no {first.purpose.noun}")
    if not is_kept.all() or any(table.form["layout"] == "matrix" for table in tables):
        rows = kept_rows(rows, is_kept)
        values = values[is_kept]
        weights = weights[is_kept]
    if rows.pairs.dated and rows.pairs.times.max() < 365 * DAY:
        notes.append(
            f"Read as seconds, the times all fall in 1970. If that is wrong, give {first.option('date_format')}"
        )
    ratings = assembled(rows, values, None if is_rated.sum() == len(values) else weights)
    notes += [*ratings.notes, *doubtful_ids(ratings.user_ids, "user"), *doubtful_ids(ratings.item_ids, "item")]
    name = PurePath(first.name).name + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
    return replace(
        ratings,
        source=Source(name) if first.is_file else Source(),
        notes=tuple(notes),
        scale=first.options.scale,
        files=tuple({"name": table.name, **table.form, "header": bool(table.header)} for table in tables),
    )


def _read(
    source: Any, options: ReadOptions, purpose: Purpose, load: Callable[[list[Table]], list[Columns]] = _load
) -> Ratings:
    with open_tables(source, options, purpose) as tables:
        first = tables[0]
        if not first.width and purpose is _EVENTS:
            return Ratings(Vocabulary([]), Vocabulary([]), no_pairs(), no_values())
        if not first.width:
            raise InputError(f"{first.name} is empty")
        return _ratings(tables, load(tables), checks_scale=purpose is _RATINGS)


def read_ratings(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """Ratings, events, or both.

    Args:
        source: A path, a list of paths, a data frame, a dict of columns, a list of rows, a sparse matrix, or an
            `Input` of one of these.
        options: What the user said about it.
    """
    return source if isinstance(source, Ratings) else _read(source, options, _RATINGS)


def read_events(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """Every row as an event, whether or not it has a rating. `with_events` adds the result to other data.

    Args:
        source: Whatever `read_ratings` takes.
        options: What the user said about it. They may be shared with ratings, so those about ratings are dropped.
    """
    if isinstance(source, Ratings):
        weights = np.concatenate([np.ones(len(source), np.float32), source.unrated_weights])
        return replace(source.take(slice(0)), unrated=source.pairs.followed_by(source.unrated), unrated_weights=weights)
    about_ratings = dict.fromkeys(("rating", "unrated", "scale", "matrix"))
    return _read(source, options.shared().model_copy(update=about_ratings | {"events": True}), _EVENTS)


def read_predictions(source: Any, options: ReadOptions = DEFAULTS) -> Ratings:
    """A user's own predictions, as `values`. They are held to no scale.

    Args:
        source: Whatever `read_ratings` takes.
        options: What the user said about it. `rating` names the column of predictions.
    """

    def load(tables: list[Table]) -> list[Columns]:
        return [table.read(prediction_roles(table)) for table in tables]

    return _read(source, options, _PREDICTIONS, load)


def _has_no_users(table: Table, user: str, known_items: Vocabulary) -> bool:
    if table.options.user is not None or table.options.matrix or best_named(table, "user", {}):
        return False
    if user in map(id_text, table.sample(0)):
        return False
    return bool(table.header) or (table.width <= 2 and known_share(table, 0, known_items) > 0)


def read_export(source: Any, user: Any, known_items: Vocabulary, options: ReadOptions = DEFAULTS) -> Ratings:
    """One person's ratings, as Goodreads or Letterboxd export them. A table with a column of users is read as usual.

    Args:
        source: Whatever `read_ratings` takes.
        user: The id to give the person.
        known_items: The model's items, by which their column is known.
        options: What the user said about it.
    """

    def load(tables: list[Table]) -> list[Columns]:
        if not all(_has_no_users(table, clean_id(user), known_items) for table in tables):
            return _load(tables)
        loaded = []
        for table in tables:
            taken = named_columns(table, ("rating",), {"user": _NO_COLUMN})
            taken["item"] = id_column_of(table, "item", known_items, taken)
            roles = rating_roles(table, taken)
            del roles["user"]
            columns = table.read(roles)
            codes = columns["item"].each(lambda item: not clean_id(item), np.int32)  # an empty row has no user either
            loaded.append(columns | {"user": Column(table, [user, None], codes)})
        return loaded

    return source if isinstance(source, Ratings) else _read(source, options, _RATINGS, load)
