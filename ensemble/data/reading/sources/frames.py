"""Tables whose columns have types: data frames, arrays, lists of rows, and Parquet files.

Objects are known by what they can do, so that no library is imported for a user who did not bring it.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ensemble.data.reading.names import roles_named
from ensemble.data.reading.options import ReadOptions
from ensemble.data.reading.sources.files import File, check_expansion
from ensemble.data.reading.table import FEW_ROWS, SAMPLE_ROWS, Cells, Column, Table, as_list, shown
from ensemble.errors import InputError

_NAME = "the table"
_PARQUET_BATCH = 1 << 21


def _arrow_cells(array: Any) -> Cells:
    import pyarrow as pa

    kind = array.type
    if pa.types.is_dictionary(kind):
        chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
        plain = pa.large_string() if pa.types.is_string_view(kind.value_type) else kind.value_type
        return _arrow_cells(
            pa.chunked_array([part.dictionary.cast(plain).take(part.indices) for part in chunks], plain)
        )
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        array = array.cast(pa.large_string())
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if pa.types.is_large_string(array.type) or (pa.types.is_integer(kind) and array.null_count):
        return array
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.to_numpy(zero_copy_only=False)
    return array.to_pylist()


def cells_of(values: Any, name: str) -> Cells:
    """One column from any library. A single value is a column of one."""
    if isinstance(values, list):
        return values
    if hasattr(values, "to_pylist"):
        return _arrow_cells(values)
    if hasattr(values, "to_arrow") and not hasattr(values, "columns"):  # Polars
        return _arrow_cells(values.to_arrow())
    if isinstance(values, str | bytes) or not (isinstance(values, Iterable) or hasattr(values, "__array__")):
        return [values]
    if not hasattr(values, "__array__"):
        return list(values)
    if hasattr(values, "dtype") and not isinstance(values.dtype, np.dtype) and hasattr(values, "isna"):
        import pyarrow as pa  # pandas' own types: text, categories, times with a zone, numbers with gaps

        try:
            return values.tolist() if len(values) <= FEW_ROWS else _arrow_cells(pa.array(values))
        except pa.ArrowException:  # categories of mixed types
            return values.tolist()
    array = np.atleast_1d(np.asarray(values))
    if array.ndim > 1:
        raise InputError(f"{name} must be one column, but has the shape {array.shape}")
    return array if array.dtype.kind in "iufM" else array.tolist()


def _table(header: Iterable[Any] | None, width: int, column: Callable[[int], Any]) -> Table:
    """Columns are converted only when asked for, since a frame may have many that are not needed."""
    names = None if header is None else [str(name).strip() for name in header]
    converted: dict[int, Cells] = {}

    def cells(number: int) -> Cells:
        if number not in converted:
            converted[number] = cells_of(column(number), f"Column {number + 1} of {_NAME}")
        return converted[number]

    def batches(wanted: Sequence[int]) -> Iterator[list[Column]]:
        lengths = [len(cells(number)) for number in wanted]
        if len(set(lengths)) > 1:
            raise InputError(f"The columns of {_NAME} differ in length: {', '.join(map(str, lengths))}")
        yield [Column(cells(number), f"{_NAME}, row", range(1, lengths[0] + 1)) for number in wanted]

    return Table(_NAME, names, width, lambda number: as_list(cells(number)[:SAMPLE_ROWS]), batches)


def _pandas_table(frame: Any, options: ReadOptions) -> Table:
    """The index counts as columns where it holds ids: if it has a name, or labels a matrix's rows."""
    index, labels = frame.index, frame.columns.get_level_values(-1).tolist()
    is_matrix = options.matrix or "item" in roles_named([str(frame.columns.names[-1])])
    levels = [n for n, name in enumerate(index.names) if (name is not None or is_matrix) and name not in labels]
    if is_matrix and "user" in roles_named([str(label) for label in labels[:1]]):
        levels = []
    header = [index.names[level] or "" for level in levels] + labels
    columns = [index.get_level_values(level) for level in levels] + [series for _, series in frame.items()]
    return _table(None if header == list(range(len(header))) else header, len(header), columns.__getitem__)


def _rows_table(rows: list[Any]) -> Table:
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return _table(keys, len(keys), lambda column: [row.get(keys[column]) for row in rows])
    for number, row in enumerate(rows, 1):
        if not isinstance(row, tuple | list | np.ndarray):
            raise InputError(f"{_NAME}, row {number}: {shown(row)} is not a row such as (user, item, rating)")
    header = getattr(rows[0], "_fields", None) if rows else None
    width = max(map(len, rows), default=0)
    return _table(header, width, lambda column: [row[column] if column < len(row) else None for row in rows])


def frame_table(source: Any, options: ReadOptions) -> Table:
    if hasattr(type(source), "iloc"):
        return _pandas_table(source if source.ndim == 2 else source.to_frame(), options)
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # a lazy frame
        source = source.collect()
    if hasattr(source, "tocoo"):
        entries = source.tocoo()
        if entries.ndim != 2:
            raise InputError(f"A sparse matrix must be users by items, but this has the shape {entries.shape}")
        order = np.lexsort((entries.col, entries.row)) if source.format != "csr" else slice(None)
        source = {"user": entries.row[order], "item": entries.col[order], "rating": entries.data[order]}
    if isinstance(source, Mapping):
        return _table(source, len(source), list(source.values()).__getitem__)
    if isinstance(source, np.ndarray) and source.dtype.names:
        return frame_table({name: source[name] for name in source.dtype.names}, options)
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return _table(None, source.shape[1], source.T.__getitem__)
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
        import pyarrow as pa

        table = pa.RecordBatchReader.from_stream(source).read_all()
        return _table(table.column_names, table.num_columns, table.column)
    if isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
        return _rows_table(list(source))
    raise InputError(f"A {type(source).__name__} cannot be read. Give a path, a data frame, or a list of rows")


def parquet_table(file: File, options: ReadOptions) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def read(size: int, columns: list[str]) -> Iterator[Any]:
        try:
            yield from parquet.iter_batches(size, columns=columns)
        except pa.ArrowException as error:
            raise OSError(str(error)) from None

    try:
        parquet = pq.ParquetFile(file.stream)
    except pa.ArrowException as error:
        raise OSError(str(error)) from None
    names, metadata = parquet.schema_arrow.names, parquet.metadata
    stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    check_expansion(file.name, file.stream.seek(0, io.SEEK_END), max(stored, metadata.num_rows))

    def sample(column: int) -> list[Any]:
        first = next(read(SAMPLE_ROWS, [names[column]]), None)
        return as_list(_arrow_cells(first.column(0))) if first else []

    def batches(wanted: Sequence[int]) -> Iterator[list[Column]]:
        done, chosen = 0, [names[column] for column in wanted]
        for batch in read(_PARQUET_BATCH, chosen):
            numbers = range(done + 1, done + len(batch) + 1)
            yield [Column(_arrow_cells(batch[name]), f"{file.name}, row", numbers, True) for name in chosen]
            done += len(batch)

    return Table(file.name, names, len(names), sample, batches, {"format": "parquet"})
