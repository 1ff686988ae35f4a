"""The records of delimited text: its titles, header and comments as well as its rows. Empty lines are not records."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

from ensemble.data.reading.engine import MAX_LINE, EngineError, fetch_columns, fetch_rows, number_types
from ensemble.data.reading.sources.decoding import rewritten
from ensemble.data.reading.sources.files import File, naming_faults
from ensemble.data.reading.sources.heading import HEAD_RECORDS, Row, extent, has_numbers, is_comment
from ensemble.data.reading.table import Column, Roles, Table, shown
from ensemble.errors import InputError

T = TypeVar("T")

SMALL_BYTES = 1 << 16  # a file up to this size is read without Arrow, which would slow `predict`'s start
_WIDEST = 1000  # DuckDB takes about 100 KB for each column

_MOST_COMMENTS = 100_000
_SEAL = '"\x01"'

# Where records are ragged, a cell that one lacks is NULL and an empty one is '', since no cell is the character 1.
_SCAN = f"""read_csv($path, delim = $separator, quote = $quote, escape = $escape, columns = $columns, header = $header,
    null_padding = $ragged, parallel = NOT $ragged, nullstr = CASE WHEN $ragged THEN chr(1) ELSE '' END,
    auto_detect = false, hive_partitioning = false, compression = 'none', strict_mode = true,
    max_line_size = {MAX_LINE}, buffer_size = {MAX_LINE})"""


def _too_long(table: Table, where: str) -> InputError:
    return InputError(
        f"{where} has more fields than the table. Put quotes round values that hold the separator, "
        f"or give {table.option('separator')}"
    )


class Records:
    """Parsed by DuckDB, strictly, and with nothing guessed."""

    def __init__(self, table: Table, file: File, separator: str, most_cells: int) -> None:
        self.table = table
        self.file = file
        self.separator = separator
        self.comments: list[int] = []  # the records that `load` skipped
        self._cells = most_cells + 1
        self._is_small = file.path.stat().st_size <= SMALL_BYTES
        self._ragged_file = file
        self._quotings = [{"quote": '"', "escape": '"'}, {"quote": '"', "escape": "\\"}]  # the second is MySQL's
        if separator not in ",; ":  # the others are often written with no thought of quoting
            self._quotings.append({"quote": "", "escape": ""})

    def _sealed(self) -> File:
        """On one thread, DuckDB lets a quote that is never closed swallow the rest, unless another one follows."""
        copy = rewritten(self.file, "utf_8")
        with copy.path.open("ab") as stream:
            stream.write(f"\n{_SEAL}\n".encode())
        return copy

    def _parameters(self, ragged: bool = True) -> dict[str, Any]:
        """Ragged records may have any length, and are read on one thread. The others must fit the table."""
        return self._quotings[0] | {
            "path": str((self._ragged_file if ragged else self.file).path),
            "separator": self.separator,
            "columns": {f"c{number}": "VARCHAR" for number in range(self._cells if ragged else self.table.width)},
            "header": not ragged and bool(self.table.header),
            "ragged": ragged,
        }

    def _in_any_quoting(self, read: Callable[[], T]) -> T:
        """The first quoting under which the file is well formed stays in use."""
        errors = []
        while self._quotings:
            try:
                return read()
            except EngineError as error:
                errors.append(str(error))
                del self._quotings[0]
        raise self._refusal(errors[0])

    def _refusal(self, message: str) -> InputError:
        table = self.table
        line = re.search(r"Line: (\d+)\nOriginal Line: (.*)", message)
        where = f"{table.name}, line {line[1]}: {shown(line[2])}" if line else table.name
        if "unterminated quote" in message:
            return InputError(f"{where} has a quote out of place")
        if "Expected Number of Columns" in message:
            return _too_long(table, where)
        if "Invalid unicode" in message:
            return InputError(f"{where} is not UTF-8, unlike the text before it. Give {table.option('encoding')}")
        if "line size" in message:
            return InputError(f"{table.name} has a line of over {MAX_LINE:,} bytes, so it is not a table")
        return InputError(f"{where} cannot be read: {message.splitlines()[0]}")

    def head(self) -> list[Row]:
        if self._is_small:
            self._ragged_file = self._sealed()
        records = self._in_any_quoting(lambda: fetch_rows(f"FROM {_SCAN} LIMIT {HEAD_RECORDS}", self._parameters()))
        return [row for row in map(_without_padding, records) if row not in ([], [_SEAL])]

    def load(self, roles: Roles, first: int, looks_plain: bool) -> dict[str, Column]:
        """Columns from the record `first` on. A file `looks_plain` if its head is only a header and full rows."""
        if looks_plain:
            parameters = self._parameters(ragged=False)
            types = {} if self._is_small else number_types(self.table, roles)
            typed = parameters["columns"] | {f"c{column}": kind for column, kind in types.items()}
            for columns in [typed, parameters["columns"]] if types else [typed]:
                with contextlib.suppress(EngineError):  # a later record has other text, length or quotes
                    return self._fetch(roles, "c{}", f"FROM {_SCAN}", parameters | {"columns": columns})
        if not self._is_small:
            self._ragged_file = self._sealed()
        return self._in_any_quoting(lambda: self._load_ragged(roles, first))

    def _fetch(self, roles: Roles, cell: str, rest: str, parameters: dict[str, Any]) -> dict[str, Column]:
        query = f"SELECT {', '.join(map(cell.format, roles.values()))} {rest}"
        if not self._is_small:
            return fetch_columns(self.table, list(roles), query, parameters)
        rows = fetch_rows(query, parameters)
        return {role: Column(self.table, [row[number] for row in rows]) for number, role in enumerate(roles)}

    def _load_ragged(self, roles: Roles, first: int) -> dict[str, Column]:
        """Short rows are filled out. DuckDB picks out the few that may be comments or too long, for Python to judge."""
        width = self.table.width
        self._cells = max(self._cells, width + 1)
        cells = [f"c{number}" for number in range(self._cells)]
        numbered = f"SELECT *, row_number() OVER () - 1 AS record FROM {_SCAN}"
        records = f"FROM ({numbered}) WHERE record >= {first} AND c0 <> '{_SEAL}'"
        may_be_comment = f"(c{width - 1} IS NULL OR c{width} IS NOT NULL) AND c0[1] IN ('#', '%', '`')"
        is_long = f"trim(concat({', '.join(cells[width:])})) <> ''"
        is_huge = f"strlen(concat({', '.join(cells)})) >= {MAX_LINE}"  # a quote that outlasts two buffers ends unseen
        query = f"{records} AND ({may_be_comment} OR {is_long} OR {is_huge}) LIMIT {_MOST_COMMENTS}"
        odd_records = fetch_rows(query, self._parameters())
        self.comments = []
        for *padded, record in odd_records:
            self._judge(_without_padding(padded), record)
        if len(odd_records) == _MOST_COMMENTS:
            raise InputError(f"{self.table.name} has {_MOST_COMMENTS:,} comments, or short rows that start like one")
        rest = f"{records} AND NOT list_contains($comments, record)"
        return self._fetch(roles, "nullif(c{}, '')", rest, self._parameters() | {"comments": self.comments})

    def _judge(self, row: Row, record: int) -> None:
        """A record of another length than the table's is skipped if it is a comment, and refused if it is too long."""
        if sum(len(cell.encode()) for cell in row) >= MAX_LINE:
            raise InputError(f"{self.table.name}, {self.place(record)} has a quote out of place")
        if is_comment(row) and not has_numbers(row[1:]):
            self.comments.append(record)
        elif extent(row) > self.table.width:
            raise _too_long(self.table, f"{self.table.name}, {self.place(record)}: {shown(' | '.join(row))}")

    def _continued_lines(self, record: int) -> int:
        """How many lines above a record only go on with a quoted value."""
        breaks = r"len(regexp_extract_all(concat(*COLUMNS(*)), '\n+'))"
        query = f"SELECT coalesce(sum({breaks}), 0) FROM (FROM {_SCAN} LIMIT {record})"
        return self._in_any_quoting(lambda: fetch_rows(query, self._parameters()))[0][0]

    def place(self, record: int) -> str:
        """DuckDB numbers no lines, so they are counted here. That is slow, and only for messages."""
        if self.table.form["format"] == "workbook":
            return f"row {record + 1}"
        with self.file.path.open("rb") as stream:
            numbers = (number for number, line in enumerate(stream, 1) if line != b"\n")
            return f"line {next(islice(numbers, record + self._continued_lines(record), None), record + 1)}"


def _without_padding(cells: Any) -> Row:
    return [cell for cell in cells if cell is not None]


class PythonRecords(Records):
    """Parsed by the csv module, where DuckDB costs too much: memory for a wide matrix, time for a few lines."""

    def _records(self) -> Iterator[Row]:
        with naming_faults(self.table.name), self.file.path.open(encoding="utf-8") as text:
            yield from filter(None, csv.reader(text, delimiter=self.separator, strict=True))

    def head(self) -> list[Row]:
        return list(islice(self._records(), HEAD_RECORDS))

    def _rows(self, first: int) -> Iterator[Row]:
        for record, row in islice(enumerate(self._records()), first, None):
            if len(row) != self.table.width:
                self._judge(row, record)
            if record not in self.comments[-1:]:
                yield row + [""] * (self.table.width - len(row))

    def load(self, roles: Roles, first: int, looks_plain: bool) -> dict[str, Column]:
        rows = self._rows(first)
        if self._is_small:
            batch = list(rows)
            return {role: Column(self.table, [row[column] or None for row in batch]) for role, column in roles.items()}
        import pyarrow as pa

        chunks: dict[str, list[Any]] = {role: [] for role in roles}
        while batch := list(islice(rows, 1000)):
            for role, column in roles.items():
                chunks[role].append(pa.array([row[column] or None for row in batch], pa.large_string()))
        return {role: Column(self.table, pa.chunked_array(chunks[role], pa.large_string())) for role in roles}

    def _continued_lines(self, record: int) -> int:
        return sum(len(re.findall("\n+", "".join(row))) for row in islice(self._records(), record))


def open_records(table: Table, file: File, separator: str) -> Records:
    """A small file is left to Python only if it has no quotes, so that there is nothing for parsers to differ on."""
    with file.path.open("rb") as stream:
        first_lines = b"".join(islice(stream, HEAD_RECORDS))
    unquoted = re.sub(rb'"[^"]*"', b"", first_lines)
    most_cells = 1 + max(line.count(separator.encode()) for line in unquoted.split(b"\n"))
    is_trivial = file.path.stat().st_size <= SMALL_BYTES and b'"' not in file.path.read_bytes()
    return (PythonRecords if is_trivial or most_cells > _WIDEST else Records)(table, file, separator, most_cells)
