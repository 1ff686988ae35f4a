"""Delimited text as a table: its separator, and where its rows start and end."""

import bisect
import os
import re
from collections import Counter
from typing import Any

from ensemble.data.reading.sources.decoding import rewritten
from ensemble.data.reading.sources.files import File
from ensemble.data.reading.sources.heading import extent, filled, find_start, is_comment, is_footer
from ensemble.data.reading.sources.records import open_records
from ensemble.data.reading.sources.separators import BY_NAME, SPACES, find_separator, single_spaced
from ensemble.data.reading.table import Column, Roles, Table, counted, shown

HEAD_BYTES = 1 << 16  # a file's form is judged by this much of it
_STAND_IN = "\x1f"  # for a separator of several bytes


class TextTable(Table):
    def open(self, file: File, separator: str | None = None) -> None:
        """Look at the first records of a file from `as_utf8`. Its separator is found unless it is given."""
        if separator is None:
            separator = self._find_separator(file.start(HEAD_BYTES).decode(errors="replace"))
            self.form["separator"] = separator
        if separator == SPACES:
            file = rewritten(file, "utf_8", single_spaced)
        elif len(separator.encode()) > 1:
            file = rewritten(file, "utf_8", lambda lines: lines.replace(self.form["separator"], _STAND_IN))
            separator = _STAND_IN
        self._records = open_records(self, self._without_footer(file, separator), separator)
        self._read_heading()

    def _find_separator(self, head: str) -> str:
        if self.options.separator:
            return BY_NAME.get(self.options.separator.lower(), self.options.separator)
        hint = re.match(r'"?sep=(.)"?[,;]*\n', head)  # Excel's
        return hint[1] if hint else find_separator(head)

    def _without_footer(self, file: File, separator: str) -> File:
        with file.path.open("rb") as stream:
            tail_start = stream.seek(max(0, file.path.stat().st_size - HEAD_BYTES))
            above, _, last = stream.read().rstrip(f" \n\x1a{separator}".encode()).rpartition(b"\n")
        row = last.decode(errors="replace").replace('"', "").split(separator)
        if not above or last.count(b'"') % 2 or not is_footer(row):
            return file
        self.notes.append(f"skipped the last row, {shown(row[0])}")
        copy = rewritten(file, "utf_8")
        os.truncate(copy.path, tail_start + len(above) + 1)
        return copy

    def _read_heading(self) -> None:
        records = self._records.head()
        start, has_header = find_start(self, records)
        self._first = start + 1 if has_header else start  # the first record of data
        self._rows = [row for row in records[self._first :] if filled(row) and (len(row) > 1 or not is_comment(row))]
        if titles := [row for row in records[:start] if filled(row) and not row[0].startswith("sep=")]:
            text = next(cell for cell in titles[0] if cell.strip())
            self.notes.insert(0, f"skipped {counted(len(titles), 'row')} above the table, starting with {shown(text)}")
        lengths = Counter(map(len, self._rows))
        self.width = max((length for length, count in lengths.items() if 10 * count >= len(self._rows)), default=0)
        if has_header:
            self.header = [name.strip() for name in records[start]]
            is_numbered = all(row[0] == str(number) for number, row in enumerate(self._rows, 1))
            if is_numbered and set(map(extent, self._rows)) == {len(self.header) + 1}:
                self.header.insert(0, "")  # R numbers the rows, and gives that column no name
            self.width = len(self.header)
        self._looks_plain = start == 0 and self.width > 1 and all(len(row) == self.width for row in records)
        self.form["header"] = has_header

    def sample(self, column: int) -> list[Any]:
        return [row[column] if column < len(row) else "" for row in self._rows]

    def load(self, roles: Roles) -> dict[str, Column]:
        columns = self._records.load(roles, self._first, self._looks_plain)
        if comments := self._records.comments:
            self.notes.append(f"skipped {counted(len(comments), 'comment')}, from {self._records.place(comments[0])}")
        return columns

    def place(self, row: int) -> str:
        rows_above = [record - self._first - count for count, record in enumerate(self._records.comments)]
        return self._records.place(self._first + row + bisect.bisect_right(rows_above, row))
