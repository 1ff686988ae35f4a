"""Tables in memory: data frames, arrays and lists of rows. They need no parsing, and so no engine.

Objects are known by what they can do, so that no library is imported for a user who did not bring it.
"""

import functools
import io
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from ensemble.data.reading.engine import arrow_cells
from ensemble.data.reading.names import corner_role, name_ranks
from ensemble.data.reading.table import FEW_ROWS, SAMPLE_ROWS, Cells, Column, Roles, Table, as_list, shown
from ensemble.errors import InputError


def cells_of(values: Any, name: str) -> Cells:
    """One column from any library. A single value is a column of one."""
    if isinstance(values, list):
        return values
    if hasattr(values, "to_pylist"):
        return arrow_cells(values)
    if hasattr(values, "to_arrow") and not hasattr(values, "columns"):  # Polars
        return arrow_cells(values.to_arrow())
    if isinstance(values, str | bytes) or not (isinstance(values, Iterable) or hasattr(values, "__array__")):
        return [values]
    if not hasattr(values, "__array__"):
        return list(values)
    if hasattr(values, "isna") and not isinstance(getattr(values, "dtype", None), np.dtype) and values.ndim == 1:
        return _pandas_cells(getattr(values, "array", values))
    array = np.atleast_1d(np.asarray(values))
    if array.ndim > 1:
        raise InputError(f"{name} must be one column, but has the shape {array.shape}")
    return array if array.dtype.kind in "iufM" else array.tolist()


def _pandas_cells(array: Any) -> Cells:
    """pandas' own types: text, categories, periods, times with a zone, and numbers with gaps."""
    import pyarrow as pa

    if hasattr(getattr(array, "categories", array), "to_timestamp"):
        return np.asarray(array.astype(getattr(array, "categories", array).dtype).to_timestamp())
    try:
        return array.tolist() if len(array) <= FEW_ROWS and array.dtype.kind != "f" else arrow_cells(pa.array(array))
    except (pa.ArrowException, TypeError):  # categories of mixed types, or a sparse column
        return array.tolist()


class MemoryTable(Table):
    labels: list[Any]  # the header as it was given, numbers and all

    def open(self, source: Any) -> Self:
        if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # a lazy frame
            source = source.collect()
        if hasattr(type(source), "iloc"):
            self._open_pandas(source if source.ndim == 2 else source.to_frame())
        elif hasattr(source, "tocoo"):
            self._open_sparse(source)
        elif isinstance(source, Mapping):
            self._hold(list(source), list(source.values()).__getitem__)
        elif isinstance(source, np.ndarray) and source.dtype.names:
            self.open({name: source[name] for name in source.dtype.names})
        elif isinstance(source, np.ndarray) and source.ndim == 2:
            self._hold(list(range(source.shape[1])), source.T.__getitem__)
        elif hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):
            import pyarrow as pa

            table = pa.RecordBatchReader.from_stream(source).read_all()
            self._hold(table.column_names, table.column)
        elif isinstance(source, Iterable) and not isinstance(source, bytes | io.IOBase):
            self._open_rows(list(source))
        else:
            raise InputError(f"A {type(source).__name__} cannot be read. Give a path, a data frame, or a list of rows")
        return self

    def _hold(self, labels: list[Any], column: Callable[[int], Any]) -> None:
        """Columns are converted only when asked for, since a frame may have many that are not needed."""
        self.labels = labels
        self.width = len(labels)
        if labels != list(range(self.width)):
            self.header = [str(label).strip() for label in labels]
        self.form["header"] = self.header is not None
        name = self.name  # the cache must not hold the table, which would then outlive its use
        self._cells = functools.cache(lambda number: cells_of(column(number), f"Column {number + 1} of {name}"))

    def _open_pandas(self, frame: Any) -> None:
        """The index counts as columns where it holds ids: if it has a name, or labels a matrix or a catalogue."""
        labels = frame.columns.get_level_values(-1).tolist()
        levels = [level for level, name in enumerate(frame.index.names) if name is not None and name not in labels]
        is_matrix = self.options.matrix or name_ranks(str(frame.columns.names[-1])).keys() & {"user", "item"}
        is_catalogue = self.purpose.noun in ("titles", "attributes") and type(frame.index).__name__ != "RangeIndex"
        if is_catalogue or (is_matrix and not (labels and corner_role(str(labels[0])))):
            levels = list(range(frame.index.nlevels))
        columns = [frame.index.get_level_values(level) for level in levels] + [series for _, series in frame.items()]
        self._hold([frame.index.names[level] or "" for level in levels] + labels, columns.__getitem__)

    def _open_sparse(self, matrix: Any) -> None:
        entries = matrix.tocoo()
        if entries.ndim != 2:
            raise InputError(f"A sparse matrix must be users by items, but this has the shape {entries.shape}")
        order = slice(None) if matrix.format == "csr" else np.lexsort((entries.col, entries.row))
        value = "weight" if self.options.events else "rating"
        self.open({"user": entries.row[order], "item": entries.col[order], value: entries.data[order]})
        self.form["sparse"] = True

    def _open_rows(self, rows: list[Any]) -> None:
        if rows and all(isinstance(row, Mapping) for row in rows):
            keys = list(dict.fromkeys(key for row in rows for key in row))
            return self._hold(keys, lambda column: [row.get(keys[column]) for row in rows])
        for number, row in enumerate(rows, 1):
            if not isinstance(row, tuple | list | np.ndarray):
                raise InputError(f"{self.name}, row {number}: {shown(row)} is not a row such as (user, item, rating)")
        labels = getattr(rows[0], "_fields", None) if rows else None
        if rows and self.options.header and not labels:
            labels = rows.pop(0)
        labels = list(range(max(map(len, rows), default=0)) if labels is None else labels)
        self._hold(labels, lambda column: [row[column] if column < len(row) else None for row in rows])

    def sample(self, column: int) -> list[Any]:
        return as_list(self._cells(column)[:SAMPLE_ROWS])

    def load(self, roles: Roles) -> dict[str, Column]:
        columns = {role: Column(self, self._cells(number)) for role, number in roles.items()}
        lengths = [len(column) for column in columns.values()]
        if len(set(lengths)) > 1:
            raise InputError(f"The columns of {self.name} differ in length: {', '.join(map(str, lengths))}")
        return columns
