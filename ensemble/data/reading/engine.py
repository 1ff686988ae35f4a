"""DuckDB, which parses every file. Paths and options reach it as parameters, and columns by their numbers."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble.data.numbering import distinct_integers
from ensemble.data.reading.table import Cells, Column, Roles, Table
from members.kernels.threads import thread_budget

MAX_LINE = 1 << 24  # bytes

_MOST_THREADS = 8  # more would only wait for the one thread that takes their rows
_MIB_PER_THREAD = 256  # it holds buffers only: rows leave it in batches
_BATCH_CELLS = 1 << 20


class EngineError(OSError):
    """A file that DuckDB cannot read, with its own message."""


@functools.lru_cache(maxsize=2)
def _database(threads: int, process: int) -> Any:
    """It writes no file, and loads no extension, which could reach the network. A forked child gets its own."""
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "threads": threads,
        "memory_limit": f"{_MIB_PER_THREAD * (threads + 1)}MiB",
        "temp_directory": "",
        "enable_external_file_cache": False,
    }
    return duckdb.connect(config=settings)


@contextmanager
def connected() -> Iterator[Any]:
    """A connection for one thread's queries, within the thread budget."""
    import duckdb

    try:
        with _database(min(thread_budget(), _MOST_THREADS), os.getpid()).cursor() as connection:
            connection.execute("SET enable_progress_bar = false; SET arrow_large_buffer_size = true")
            yield connection
    except (duckdb.Error, OSError) as error:  # Arrow hands on an error in a late batch as an OSError
        raise EngineError(str(error)) from None


def fetch_rows(query: str, parameters: dict[str, Any]) -> list[tuple[Any, ...]]:
    with connected() as connection:
        return connection.execute(query, parameters).fetchall()


def first_cast(cells: Any, kinds: list[Any]) -> Any:
    """Arrow cells as the first of these types that holds them all, or else as they are."""
    for kind in kinds:
        with suppress(ValueError, NotImplementedError):
            cells[:20].cast(kind)  # a cast that fails still visits every row, and slowly
            return cells.cast(kind)
    return cells


def iso_times() -> list[Any]:
    import pyarrow as pa

    return [pa.timestamp("us"), pa.timestamp("us", "UTC")]


def _encoded(cells: Any) -> tuple[Any, np.ndarray]:
    """The distinct values of Arrow cells, and each cell's index among them."""
    import pyarrow as pa

    if pa.types.is_signed_integer(cells.type) and not cells.null_count:  # our kernel is twice as fast as Arrow's
        values, codes = distinct_integers(arrow_to_numpy(cells))
        return pa.Array.from_buffers(cells.type, len(values), [None, pa.py_buffer(values)]), codes
    encoded = cells.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, arrow_to_numpy(encoded.indices)


class _Gatherer:
    """One column's batches, each made small as it comes: ids become codes, and plain text becomes numbers or times."""

    def __init__(self, table: Table, role: str) -> None:
        self._table = table
        self._role = role
        self._chunks: list[Any] = []  # the batches, or their distinct values
        self._codes = bytearray()  # it grows in place, where joining batches would need twice the memory
        self._lengths: list[int] = []

    def add(self, cells: Any) -> None:
        import pyarrow as pa

        options = self._table.options
        is_text = cells.type == "large_string"
        is_id = self._role in ("user", "item") and pa.types.is_integer(cells.type)
        if is_id or (is_text and self._role in ("user", "item", "event", "weight")):
            cells, codes = _encoded(cells)
            self._codes += codes.data
            self._lengths.append(len(codes))
        elif self._role == "rating" and not (is_text and options.decimal == ","):
            cells = first_cast(cells, ["float32"])
        elif self._role == "time" and (is_text or cells.type in ("int64", "double")) and not options.date_format:
            cells = first_cast(cells, ["uint32", "float64", *iso_times()] if is_text else ["uint32"])
        self._chunks.append(pa.concat_arrays([cells]))  # a copy, since any one column keeps its whole batch alive

    def column(self) -> Column:
        import pyarrow as pa

        if len({chunk.type for chunk in self._chunks}) > 1:
            self._chunks = [chunk.cast("large_string") for chunk in self._chunks]
        column = Column(self._table, arrow_cells(pa.chunked_array(self._chunks)) if self._chunks else [])
        if not self._lengths:
            return column
        column = column.distinct()
        assert column.codes is not None
        codes = np.frombuffer(self._codes, np.int32)
        batches = np.split(codes, np.cumsum(self._lengths))
        final_codes = np.split(column.codes, np.cumsum([len(chunk) for chunk in self._chunks]))
        for batch, final in zip(batches, final_codes, strict=True):
            batch[:] = final.take(batch)
        return replace(column, codes=codes)


def fetch_columns(table: Table, roles: list[str], query: str, parameters: dict[str, Any]) -> dict[str, Column]:
    """A query's columns, by role."""
    gatherers = {role: _Gatherer(table, role) for role in roles}
    with connected() as connection:
        for batch in connection.sql(query, params=parameters).to_arrow_reader(max(_BATCH_CELLS // len(roles), 100)):
            for role, cells in zip(roles, batch.columns, strict=True):
                gatherers[role].add(cells)
    return {role: gatherers.pop(role).column() for role in roles}


def number_types(table: Table, roles: Roles) -> dict[int, str]:
    """Types for the columns of text that start with plain numbers. DuckDB parses numbers as fast as it copies text."""
    types = {}
    for role in roles.keys() & {"rating", "time"}:
        texts = [value for value in table.sample(roles[role]) if value]
        is_spelled_out = table.options.date_format if role == "time" else table.options.decimal == ","
        if texts and not is_spelled_out and all(re.fullmatch(r"-?\d+(\.\d+)?", str(text)) for text in texts):
            types[roles[role]] = "DOUBLE" if role == "time" else "FLOAT"
    return types


def arrow_to_numpy(array: Any) -> np.ndarray:
    """Arrow numbers, with NaN for nulls. Arrow's own `to_numpy` and `fill_null` would import pandas."""
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    if not array.null_count:
        return np.from_dlpack(array)
    given = np.from_dlpack(array.drop_null())
    numbers = np.full(len(array), np.nan, given.dtype if given.dtype.kind == "f" else np.float64)
    numbers[np.from_dlpack(array.is_valid().cast("uint8")).view(bool)] = given
    return numbers


def arrow_cells(array: Any) -> Cells:
    """Numbers and times as NumPy's. Text, lists and integers with gaps stay Arrow's, in chunks."""
    import pyarrow as pa

    array = array if hasattr(array, "chunks") else pa.chunked_array([array])
    kind = array.type
    if pa.types.is_dictionary(kind):
        plain = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        decoded = [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in array.chunks]
        return arrow_cells(pa.chunked_array(decoded, plain))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return array.cast(pa.large_string())
    if pa.types.is_date(kind):
        return arrow_cells(array.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind):
        counts = arrow_to_numpy(array.cast("int64"))
        return (counts.astype if array.null_count else counts.view)(f"datetime64[{kind.unit}]")
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not array.null_count):
        return arrow_to_numpy(array)
    return array if pa.types.is_integer(kind) or pa.types.is_nested(kind) else array.to_pylist()
