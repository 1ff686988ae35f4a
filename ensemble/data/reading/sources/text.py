"""Delimited text. DuckDB parses it strictly, as text, and guesses nothing."""

import bisect
import contextlib
import os
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

from ensemble.data.reading.engine import MAX_LINE, EngineError, fetch_columns, fetch_rows, number_types
from ensemble.data.reading.sources import heading
from ensemble.data.reading.sources.decoding import rewritten
from ensemble.data.reading.sources.files import File
from ensemble.data.reading.sources.separators import BY_NAME, SPACES, find_separator, single_spaced
from ensemble.data.reading.table import SAMPLE_ROWS, Column, Roles, Table, counted, shown
from ensemble.errors import InputError

T = TypeVar("T")

HEAD_BYTES = 1 << 16  # a file up to this size is read without Arrow, which would slow `predict`'s start
_STAND_IN = "\x1f"  # for a separator that is longer than DuckDB takes
_SEAL = b'\n"\x01"\n'

# A cell that a short row lacks is NULL, and an empty one is '', since no cell is the character 1.
_SCAN = f"""read_csv($path, delim = $separator, quote = $quote, escape = $escape, columns = $columns, header = $header,
    null_padding = $ragged, parallel = NOT $ragged, nullstr = CASE WHEN $ragged THEN chr(1) ELSE '' END,
    auto_detect = false, hive_partitioning = false, compression = 'none', strict_mode = true,
    max_line_size = {MAX_LINE}, buffer_size = {MAX_LINE})"""


class TextTable(Table):
    """A record is what DuckDB calls a row: the titles, the header and comments are records too."""

    def open(self, file: File, separator: str | None = None) -> None:
        """Look at the first records of a file from `as_utf8`."""
        head = file.start(HEAD_BYTES).decode(errors="replace")
        if hint := re.match(r'"?sep=(.)"?[,;]*\n', head):  # Excel's
            separator = hint[1]
        if self.options.separator:
            separator = BY_NAME.get(self.options.separator.lower(), self.options.separator)
        separator = separator or find_separator(head)
        if self.form["format"] == "text":
            self.form["separator"] = separator
        if separator == SPACES:
            file = rewritten(file, "utf_8", single_spaced)
        elif len(separator.encode()) > 2:
            file = rewritten(file, "utf_8", lambda lines: lines.replace(self.form["separator"], _STAND_IN))
            separator = _STAND_IN
        self._separator = separator
        self._file = self._without_footer(file)
        self._quotings = [{"quote": '"', "escape": '"'}, {"quote": '"', "escape": "\\"}]  # the second is MySQL's
        if separator in ("\t", "|", "::", _STAND_IN):  # often written with no thought of quoting
            self._quotings.append({"quote": "", "escape": ""})
        with self._file.path.open("rb") as stream:
            first_lines = islice(stream, heading.MAX_TITLE_ROWS + SAMPLE_ROWS)
            self._cells = 2 + max((line.count(separator.encode()) for line in first_lines), default=0)
        self._skipped: list[int] = []  # the records that are comments
        self._is_small = self._file.path.stat().st_size <= HEAD_BYTES
        self._ragged_file = self._sealed() if self._is_small else self._file
        self._read_heading()

    def _without_footer(self, file: File) -> File:
        with file.path.open("rb") as stream:
            tail_start = stream.seek(max(0, file.path.stat().st_size - HEAD_BYTES))
            above, _, last = stream.read().rstrip(f" \n\x1a{self._separator}".encode()).rpartition(b"\n")
        row = last.decode(errors="replace").replace('"', "").split(self._separator)
        if not above or last.count(b'"') % 2 or not heading.is_footer(row):
            return file
        self.notes.append(f"skipped the last row, {shown(row[0])}")
        copy = rewritten(file, "utf_8")
        os.truncate(copy.path, tail_start + len(above) + 1)
        return copy

    def _sealed(self) -> File:
        """On one thread, DuckDB lets a quote that is never closed swallow the rest, unless another one follows."""
        copy = rewritten(self._file, "utf_8")
        with copy.path.open("ab") as stream:
            stream.write(_SEAL)
        return copy

    def _read_heading(self) -> None:
        query = f"FROM {_SCAN} LIMIT {heading.MAX_TITLE_ROWS + SAMPLE_ROWS}"
        records = self._in_any_quoting(lambda: fetch_rows(query, self._parameters()))
        rows = [[cell for cell in record if cell is not None] for record in records]
        rows = [row for row in rows if row and row != [_SEAL.decode().strip()]]
        start, has_header = heading.find_start(self, rows)
        self._first = start + has_header  # the first record of data
        self._rows = [row for row in rows[self._first :] if heading.filled(row)]
        self._rows = [row for row in self._rows if len(row) > 1 or not heading.is_comment(row)]
        if titles := [row for row in rows[:start] if heading.filled(row) and not row[0].startswith("sep=")]:
            text = next(cell for cell in titles[0] if cell.strip())
            self.notes.insert(0, f"skipped {counted(len(titles), 'row')} above the table, starting with {shown(text)}")
        lengths = Counter(map(len, self._rows))
        self.width = max((length for length, count in lengths.items() if 10 * count >= len(self._rows)), default=0)
        if has_header:
            self.header = [name.strip() for name in rows[start]]
            is_numbered = all(row[0] == str(number) for number, row in enumerate(self._rows, 1))
            if is_numbered and set(map(heading.extent, self._rows)) == {len(self.header) + 1}:
                self.header.insert(0, "")  # R numbers the rows, and gives that column no name
            self.width = len(self.header)
        self._is_plain = start == 0 and self.width > 1 and all(len(row) == self.width for row in rows)
        self.form["header"] = has_header

    def _parameters(self, ragged: bool = True) -> dict[str, Any]:
        """Ragged records may have any length, and are read on one thread. The others must fit the table."""
        columns = {f"c{number}": "VARCHAR" for number in range(self._cells if ragged else self.width)}
        form = {"separator": self._separator, "ragged": ragged, "header": not ragged and bool(self.header)}
        file = self._ragged_file if ragged else self._file
        return {"path": str(file.path), "columns": columns} | form | self._quotings[0]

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
        line = re.search(r"Line: (\d+)(?:\nOriginal Line: (.*))?", message)
        where = f"{self.name}, line {line[1]}: {shown(line[2] or '')}" if line else self.name
        if "unterminated quote" in message:
            return InputError(f"{where} has a quote out of place")
        if "Expected Number of Columns" in message:
            return self._too_long(where)
        if "unicode" in message.lower():
            return InputError(f"{where} is not UTF-8, unlike the text before it. Give {self.option('encoding')}")
        if "line size" in message.lower():
            return InputError(f"{self.name} has a line of over {MAX_LINE:,} bytes, so it is not a table")
        return InputError(f"{where} cannot be read: {message.splitlines()[0]}")

    def _too_long(self, where: str) -> InputError:
        return InputError(
            f"{where} has more fields than the table. Put quotes round values that hold the separator, "
            f"or give {self.option('separator')}"
        )

    def sample(self, column: int) -> list[Any]:
        return [row[column] if column < len(row) else "" for row in self._rows]

    def load(self, roles: Roles) -> dict[str, Column]:
        if self._is_plain:
            parameters = self._parameters(ragged=False)
            types = {} if self._is_small else number_types(self, roles)
            typed = parameters["columns"] | {f"c{column}": kind for column, kind in types.items()}
            for columns in [typed, parameters["columns"]] if types else [typed]:
                with contextlib.suppress(EngineError):  # a later record has other text, length or quotes
                    return self._fetch(roles, "c{}", f"FROM {_SCAN}", parameters | {"columns": columns})
        if not self._is_small:
            self._ragged_file = self._sealed()
        return self._in_any_quoting(lambda: self._load_ragged(roles))

    def _fetch(self, roles: Roles, cell: str, rest: str, parameters: dict[str, Any]) -> dict[str, Column]:
        query = f"SELECT {', '.join(map(cell.format, roles.values()))} {rest}"
        if not self._is_small:
            return fetch_columns(self, list(roles), query, parameters)
        rows = fetch_rows(query, parameters)
        return {role: Column(self, [row[number] for row in rows]) for number, role in enumerate(roles)}

    def _load_ragged(self, roles: Roles) -> dict[str, Column]:
        """Short rows are filled out, comments among them are skipped, and long rows are refused."""
        self._cells = max(self._cells, self.width + 1)
        beyond = ", ".join(f"c{number}" for number in range(self.width, self._cells))
        records = f"FROM (SELECT *, row_number() OVER () - 1 AS record FROM {_SCAN}) WHERE record >= {self._first}"
        records += """ AND c0 <> '"' || chr(1) || '"'"""  # the seal is NULL, unless quotes are off
        may_be_comment = f"(c{self.width - 1} IS NULL OR c{self.width} IS NOT NULL) AND c0[1] IN ('#', '%', '`')"
        odd = f"{records} AND (trim(concat({beyond})) <> '' OR {may_be_comment}) LIMIT 100000"
        self._skipped = []
        for *cells, record in fetch_rows(odd, self._parameters()):
            row = [cell for cell in cells if cell is not None]
            if heading.is_comment(row) and not heading.has_numbers(row[1:]):
                self._skipped.append(record)
            elif heading.extent(row) > self.width:
                raise self._too_long(f"{self.name}, {self._place_of_record(record)}: {shown(' | '.join(row))}")
        parameters = self._parameters() | {"skipped": self._skipped}
        columns = self._fetch(
            roles, "nullif(c{}, '')", f"{records} AND NOT list_contains($skipped, record)", parameters
        )
        if self._skipped:
            first = self._place_of_record(self._skipped[0])
            self.notes.append(f"skipped {counted(len(self._skipped), 'comment')}, from {first}")
        return columns

    def place(self, row: int) -> str:
        rows_above = [record - self._first - count for count, record in enumerate(self._skipped)]
        return self._place_of_record(self._first + row + bisect.bisect_right(rows_above, row))

    def _place_of_record(self, record: int) -> str:
        """DuckDB numbers no lines: it passes over empty ones, and a quoted value may span several. This is slow."""
        if self.form["format"] == "workbook":
            return f"row {record + 1}"
        breaks = r"len(regexp_extract_all(concat(*COLUMNS(*)), '\n+'))"
        query = f"SELECT coalesce(sum({breaks}), 0) FROM (FROM {_SCAN} LIMIT {record})"
        [[continued]] = self._in_any_quoting(lambda: fetch_rows(query, self._parameters()))
        with self._file.path.open("rb") as stream:
            numbers = (number for number, line in enumerate(stream, 1) if line != b"\n")
            return f"line {next(islice(numbers, record + continued, None), record + 1)}"
