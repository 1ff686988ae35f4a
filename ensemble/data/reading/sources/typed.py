"""Files whose columns have names and types: JSON, JSON Lines and Parquet."""

import contextlib
import functools
import re
from typing import Any

from ensemble.data.reading.engine import MAX_LINE, fetch_columns, fetch_rows, number_types
from ensemble.data.reading.sources.files import File, check_expansion, naming_faults
from ensemble.data.reading.table import SAMPLE_ROWS, Column, Roles, Table, as_list, shown
from ensemble.errors import InputError

_JSON = f"read_json($path, hive_partitioning = false, compression = 'uncompressed', maximum_object_size = {MAX_LINE}"
_PARQUET = "read_parquet($path, hive_partitioning = false)"
_STORED = """SELECT sum(total_uncompressed_size), sum(num_values) FILTER (column_id = 0) FROM parquet_metadata($path)"""


class TypedTable(Table):
    def open_parquet(self, file: File) -> None:
        self._parameters: dict[str, Any] = {"path": str(file.path)}
        self._scan = _PARQUET
        [sizes] = fetch_rows(_STORED, self._parameters)
        check_expansion(file.name, file.path.stat().st_size, max(size or 0 for size in sizes))
        self._describe()

    def open_json(self, file: File) -> None:
        """Single values are read as text. A type guessed from the first records would round a later 4.5 in silence."""
        self._parameters = {"path": str(file.path)}
        self._scan = f"{_JSON}, records = true, sample_size = 2048, map_inference_threshold = -1)"
        self._describe()
        lists = {"VARCHAR[]": "VARCHAR[]", "DOUBLE[]": "DOUBLE[]", "BIGINT[]": "DOUBLE[]"}
        self._parameters["columns"] = {name: lists.get(kind, "VARCHAR") for name, kind in self._types.items()}
        self._scan = f"{_JSON}, records = true, columns = $columns)"

    def _describe(self) -> None:
        self._types = {name: kind for name, kind, *_ in fetch_rows(f"DESCRIBE FROM {self._scan}", self._parameters)}
        self.header = list(self._types)
        self.width = len(self.header)

    def _fetch(self, roles: Roles, parameters: dict[str, Any], limit: str = "") -> dict[str, Column]:
        cells = ", ".join(f"#{column + 1}" for column in roles.values())
        with naming_faults(self.name):
            return fetch_columns(self, list(roles), f"SELECT {cells} FROM {self._scan} {limit}", parameters)

    @functools.cached_property
    def _samples(self) -> list[list[Any]]:
        every_column = {str(column): column for column in range(self.width)}
        columns = self._fetch(every_column, self._parameters, f"LIMIT {SAMPLE_ROWS}")
        return [as_list(column.values) for column in columns.values()]

    def sample(self, column: int) -> list[Any]:
        return self._samples[column]

    def load(self, roles: Roles) -> dict[str, Column]:
        for role in roles.keys() & {"user", "item", "rating", "time"}:
            name = self.label(roles[role])
            if re.search(r"^(STRUCT|MAP)|\]$", self._types.get(name, "")):
                raise InputError(f"{self.name}: {shown(name)} holds several values in a row. Save a record per {role}")
        if "columns" in self._parameters and (types := number_types(self, roles)):
            typed = self._parameters["columns"] | {self.label(column): kind for column, kind in types.items()}
            with contextlib.suppress(InputError):  # a later record has other text
                return self._fetch(roles, self._parameters | {"columns": typed})
        return self._fetch(roles, self._parameters)
