"""Reading tables with a row for each item or user: titles and attributes."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from ensemble.data.attribute_kinds import AttributeKind
from ensemble.data.attribute_table import AttributeTable
from ensemble.data.reading.cells.ids import BLANK, read_ids
from ensemble.data.reading.cells.numbers import as_number, is_blank, is_missing, plain_numbers, read_numbers
from ensemble.data.reading.cells.times import is_date, readings_of
from ensemble.data.reading.engine import arrow_to_numpy
from ensemble.data.reading.names import is_unnamed, plain_name
from ensemble.data.reading.options import DEFAULTS, Purpose, ReadOptions
from ensemble.data.reading.roles import (
    best_named,
    chosen_column,
    fill_by_position,
    id_column_of,
    named_columns,
    unclear,
)
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.table import SAMPLE_ROWS, Cells, Column, Table, as_list, counted, listed, shown
from ensemble.data.vocabulary import Vocabulary, id_text
from ensemble.errors import InputError
from members.data import UNKNOWN, Side

_ITEM_FILES = r"(movies|items|titles|books|movie_titles)\..*|u\.item"
_TITLES = Purpose("titles", _ITEM_FILES, ("item", "title"), "--titles")
_CODE = r"^0\d"
_LISTS = (list, tuple, set, np.ndarray)


def _mismatch(table: Table, side: Side, ids: Vocabulary, known_ids: Vocabulary | None) -> str:
    """What to say if none of the ids is known. Empty if one is."""
    if known_ids is None or not len(known_ids) or (known_ids.positions(ids) != UNKNOWN).any():
        return ""
    return (
        f"none of its ids, such as {listed(ids.ids, 3)}, is a known {side}, such as {listed(known_ids.ids, 3)}. "
        f"Correct them, or name their column with {table.option(side)}"
    )


def _clean_text(value: Any) -> str | None:
    return None if is_blank(value) else unicodedata.normalize("NFC", id_text(value))  # a sheet holds 1984 as 1984.0


def read_titles(source: Any, options: ReadOptions = DEFAULTS, known_ids: Vocabulary | None = None) -> dict[str, str]:
    """Titles by item id. An item that comes twice has its last title.

    Args:
        source: A file, a data frame, a pandas Series or a mapping.
        options: What the user said about it.
        known_ids: The items that have ratings, by which the column of ids is known among several.
    """
    is_series = hasattr(source, "iloc") and not hasattr(source, "columns")
    if is_series or (isinstance(source, Mapping) and all(np.ndim(title) == 0 for title in source.values())):
        source = {"item": list(source.keys()), "title": [title for _, title in source.items()]}
    titles: dict[str, str] = {}
    with open_tables(source, options, _TITLES) as tables:
        for table in tables if tables[0].width else ():
            roles = named_columns(table, ("title",))
            if table.header and not roles and named_columns(table, ("item",)):
                raise unclear(table, "no column has a usual name for the title", table.option("title"))
            roles["item"] = id_column_of(table, "item", known_ids, roles)
            fill_by_position(table, roles, ("title",))
            columns = table.load(roles)
            ids, positions = read_ids([columns["item"]])
            texts = columns["title"].each(_clean_text, object)
            is_given = texts.astype(bool)
            columns["title"].refuse(is_given & (positions == BLANK), "is a title without an item")
            titles.update(zip(ids.texts(positions[is_given]), texts[is_given], strict=True))
        if tables[0].is_file and not titles:
            raise InputError(f"{tables[0].name} holds no titles")
        if titles and (mismatch := _mismatch(tables[0], "item", Vocabulary(list(titles)), known_ids)):
            tables[0].notes.append(mismatch)
        for table in tables:
            table.log_notes()
    return titles


def titles_in(table: AttributeTable) -> dict[str, str]:
    """The titles by id, if a column of the attributes holds them."""
    texts = map(_clean_text, table.columns[table.title].tolist()) if table.title else ()
    return {one: text for one, text in zip(table.ids.ids, texts, strict=False) if text}


def _list_values(column: Column) -> np.ndarray:
    """Lists of numbers that all have one length are an embedding. Other lists hold labels."""
    cells = column.values
    if not isinstance(cells, list) and re.search(r"list<\w*: (half)?(float|double)>", str(cells.type)):
        lengths = arrow_to_numpy(cells.combine_chunks().value_lengths())
        if len(sizes := np.unique(lengths[lengths > 0])) == 1:
            vectors = np.full((len(cells), int(sizes[0])), np.nan, np.float32)
            vectors[lengths > 0] = arrow_to_numpy(cells.combine_chunks().flatten()).reshape(-1, int(sizes[0]))
            return vectors
    rows = [cell if isinstance(cell, _LISTS) else [] if is_blank(cell) else [cell] for cell in as_list(cells)]
    widths = set(map(len, rows)) - {0}
    if len(widths) == 1 and all(isinstance(next(iter(row)), float | np.floating) for row in rows if len(row)):
        gap = np.full(widths.pop(), np.nan)
        return np.array([row if len(row) else gap for row in rows], np.float32)
    labels = ([text for text in map(_clean_text, row) if text] or None for row in rows)
    return np.fromiter(labels, object, len(rows))


def _dates(column: Column) -> np.ndarray | None:
    """None unless every value is a date. Dates that have two meanings are refused."""
    readings = [seconds for seconds in readings_of(column).values() if not np.isinf(seconds).any()]
    if any(not np.array_equal(readings[0], other, equal_nan=True) for other in readings[1:]):
        row = int(np.argmax(np.fmax.reduce(readings) > np.fmin.reduce(readings)))
        raise column.error(row, f"may have its day or its month first. Give {column.table.option('date_format')}")
    return np.floor(readings[0]).astype("datetime64[s]") if readings else None


def _attribute_values(column: Column, name: str) -> np.ndarray:
    """Numbers or dates if every value is one, and otherwise text. A code such as 02138 is text."""
    options = column.table.options
    cells = column.values
    if isinstance(cells, np.ndarray):
        return cells.astype("datetime64[s]" if cells.dtype.kind == "M" else np.float64)
    kinds = set(map(type, cells)) if isinstance(cells, list) else set()
    if kinds.intersection(_LISTS) or "list<" in str(getattr(cells, "type", "")):
        return _list_values(column)
    if dict in kinds or re.match("struct|map", str(getattr(cells, "type", ""))):
        return _list_values(Column(column.table, [cell and str(cell) for cell in as_list(cells)]))
    if not isinstance(cells, list) and plain_numbers(cells) is not None and not _has_codes(cells):
        return read_numbers(column, "value", np.float64)

    def is_given(value: Any) -> bool:
        return not is_missing(value) and value != options.missing

    column = column.distinct()
    values = as_list(column.values)
    first = list(islice(filter(is_given, values), SAMPLE_ROWS))
    if all(map(_is_amount, filter(is_given, values))):
        return read_numbers(column, "value", np.float64)
    if 2 * sum(map(_is_amount, first)) > len(first):
        stray = next(value for value in filter(is_given, values) if not _is_amount(value))
        if as_number(stray) is None:
            advice = f"If that stands for no value, give it as {column.table.option('missing')}"
            column.table.notes.append(f"took {shown(name)} as text, since it holds {shown(stray)}. {advice}")
    if first and all(map(is_date, first)) and (dates := _dates(column)) is not None:
        return dates
    return column.each(lambda value: None if value == options.missing else _clean_text(value), object)


def _has_codes(cells: Cells) -> bool:
    import pyarrow.compute as pc

    return cells.type == "large_string" and pc.any(pc.match_substring_regex(cells, _CODE)).as_py()


def _is_amount(value: Any) -> bool:
    is_code = isinstance(value, str) and re.match(_CODE, value)
    return not is_code and as_number(value) is not None


def read_attributes(
    source: Any, side: Side, options: ReadOptions = DEFAULTS, known_ids: Vocabulary | None = None
) -> AttributeTable:
    """What is known about users or items. An id that comes twice has its last row.

    Args:
        source: A file or table. The ids are its first column, or have a usual name, or match `known_ids`.
        side: `user` or `item`.
        options: What the user said about it.
        known_ids: The ids that have ratings. If they are given, a table that has none of them is refused.
    """
    usual_files = _ITEM_FILES if side == "item" else r"users\..*|u\.user"
    taken = (side, "decimal", "missing", "date_format", "kinds", *(["title"] if side == "item" else []))
    purpose = Purpose("attributes", usual_files, taken, f"--{side}-attributes")
    with open_tables(source, options, purpose) as tables:
        first = tables[0]
        if first.width < 2:
            raise InputError(f"{first.name} holds no attributes: it needs a column of ids and at least one other")
        loaded: list[dict[str, Column]] = []
        for table in tables:
            id_column = id_column_of(table, side, known_ids, {})
            others = [column for column in range(table.width) if column != id_column]
            others = [column for column in others if not (table.header and is_unnamed(table.header[column]))]
            names = {f".{table.label(column)}": column for column in others}  # the dot keeps them apart from roles
            if len(names) < len(others) or (loaded and names.keys() | {side} != loaded[0].keys()):
                raise InputError(f"{table.name}: the columns need different names, and the same ones in every part")
            loaded.append(table.load({side: id_column} | names))
        ids, positions = read_ids([columns[side] for columns in loaded])
        if mismatch := _mismatch(first, side, ids, known_ids):
            raise InputError(f"{first.name}: {mismatch}")
        filled = np.flatnonzero(positions != BLANK)
        rows = np.zeros(len(ids), np.int64)
        rows[positions[filled]] = filled
        if len(rows) < len(positions):
            first.notes.append(
                f"left out {counted(len(positions) - len(rows), 'row')} whose id is empty or comes again"
            )
        columns = {}
        for name in list(loaded[0])[1:]:
            columns[name[1:]] = _attribute_values(_whole([part.pop(name) for part in loaded]), name[1:])[rows]
        for table in tables:
            table.log_notes()
        title = _title_column(first, id_column_of(first, side, known_ids, {}), columns) if side == "item" else None
        return AttributeTable(first.name, ids, columns, title, _given_kinds(first, columns))


def _title_column(table: Table, id_column: int, columns: Mapping[str, np.ndarray]) -> str | None:
    """It has a usual name or, without a header, comes first and holds mostly distinct texts."""
    if table.options.title is not None:
        name = table.label(chosen_column(table, "title"))
        return name if name in columns else None
    if table.header:
        named = best_named(table, "title", {"item": id_column})
        return table.label(named[0]) if named and columns[table.label(named[0])].ndim == 1 else None
    name, values = next(iter(columns.items()))
    texts = [cell for cell in values[:SAMPLE_ROWS].tolist() if isinstance(cell, str)]
    is_title = len(set(texts)) > 0.9 * min(len(values), SAMPLE_ROWS) and not any("|" in text for text in texts)
    return name if is_title else None


def _given_kinds(table: Table, columns: Mapping[str, np.ndarray]) -> dict[str, AttributeKind]:
    """The option names a column as the header does, or by its number."""
    names = {spelling: name for name in columns for spelling in (plain_name(name), name)}
    names |= {str(number + 1): table.label(number) for number in range(table.width) if table.label(number) in columns}
    kinds = {}
    for given, kind in (table.options.kinds or {}).items():
        if not (name := names.get(given, names.get(plain_name(given)))):
            raise InputError(f"{table.name} has no column {given!r}; its attributes are {listed(list(columns), 12)}")
        if columns[name].ndim == 2 and kind not in ("embedding", "ignore"):
            raise InputError(
                f"{table.name}: the column {name!r} holds lists of numbers, so it can only be an embedding"
            )
        kinds[name] = kind
    return kinds


def _whole(parts: list[Column]) -> Column:
    """The parts of one column together, so that all of them decide what it holds."""
    if len(parts) == 1:
        return parts[0]
    return Column(parts[0].table, [cell for part in parts for cell in as_list(part.values)])
