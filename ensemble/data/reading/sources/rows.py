"""Rows as people lay them out, in text and on sheets alike: titles, then a header, the data, and perhaps totals."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ensemble.data.reading.cells.distinct import is_blank
from ensemble.data.reading.cells.numbers import as_number, is_missing
from ensemble.data.reading.cells.times import looks_like_times
from ensemble.data.reading.names import is_corner, plain_name, roles_named
from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.table import SAMPLE_ROWS, Column, counted, shown
from ensemble.errors import InputError

Row = list[Any]

_MAX_TITLE_ROWS = 50
_FOOTER = re.compile(r"(grand )?totals?:?|```|\(\d+ rows?\)", re.IGNORECASE)
_FOOTER_OR_NAME = re.compile(r"(sum|average|mean):?", re.IGNORECASE)


def _filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def _extent(row: Row) -> int:
    """A row's length without the empty cells at its end."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if not is_blank(cell)), 0)


def _is_comment(row: Row) -> bool:
    return bool(row) and isinstance(row[0], str) and row[0].startswith(("#", "%", "```"))


def _has_numbers(row: Row) -> bool:
    return any(as_number(cell) is not None for cell in row)


def is_footer(row: Row) -> bool:
    """Whether the last row is totals or the like, rather than a rating by a user whose name is Sum."""
    first = str(row[0]).strip() if row else ""
    return bool(_FOOTER.fullmatch(first) or (_FOOTER_OR_NAME.fullmatch(first) and _filled(row[:2]) < 2))


def _named_header(rows: list[Row], options: ReadOptions) -> int | None:
    """The first row that names most roles, if any names two."""
    chosen = {"user": options.user, "item": options.item, "rating": options.rating, "title": options.title}
    given = {plain_name(name): role for role, name in chosen.items() if isinstance(name, str) and not name.isdigit()}
    best, most = None, 1
    for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if _filled(row[:3]) == 3 and _has_numbers(row[2:3]) and not _is_comment(row):
            break  # the data has begun
        names = [cell for cell in row if isinstance(cell, str) and (len(cell) > 1 or number == 0)]
        roles = roles_named(names) | {given[name] for name in map(plain_name, names) if name in given}
        known = sum(bool(roles_named([name])) or plain_name(name) in given for name in names)
        if min(len(roles), known) > most and roles & {"user", "item"} and not _has_numbers(row[:3]):
            best, most = number, min(len(roles), known)
    return best


def _heads_matrix(row: Row, below: list[Row]) -> bool:
    """Whether a row is a corner cell and then items' ids, which may be numbers."""
    corner, items = row[0], row[1 : _extent(row)]
    users = [other[0] for other in below]
    all_differ = all(len(set(ids)) == len(ids) == _filled(ids) for ids in (items, users))
    return len(items) > 1 and bool(users) and all_differ and is_corner(str(corner))


def _looks_like_header(row: Row, below: list[Row]) -> bool:
    """Whether a row has words where those below have numbers or dates, and repeats none of their values."""
    if _heads_matrix(row, below):
        return True
    if _has_numbers(row) or any(looks_like_times([cell]) for cell in row):
        return False
    evidence = 0
    for number, cell in enumerate(row):
        column = [other[number] for other in below if number < len(other) and not is_missing(other[number])]
        if cell in column or (column and number and is_missing(cell)):
            return False
        evidence += bool(column) and (all(as_number(value) is not None for value in column) or looks_like_times(column))
    # A rating is always a number. In a bare pair, one word above numbers may well be an id.
    return evidence >= (1 if _extent(row) > 2 or roles_named(list(map(str, row))) else 2)


def _find_start(rows: list[Row], options: ReadOptions) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    if options.header is not False and (named := _named_header(rows, options)) is not None:
        return named, True
    lengths = Counter(len(row) for row in rows if _filled(row) > 1)
    usual = max(lengths, key=lambda length: (lengths[length], length), default=0)

    def is_title(row: Row) -> bool:
        if options.matrix and len(row) == usual > 0 and all(map(is_missing, row)):
            return False  # a user without ratings, who still has a number
        is_label = bool(row) and str(row[0]).endswith(":")
        if is_label or (_is_comment(row) and len(row) != usual):
            return True
        if len(row) == usual == 2 and len(" ".join(map(str, row)).split()) == 1:
            return False  # half a pair
        return not _has_numbers(row) and (_filled(row) < 2 or len(row) != usual)

    first = next((number for number, row in enumerate(rows) if not is_title(row)), None)
    if first is None:
        return 0, bool(options.header and rows)
    if options.header is not None:
        return first, options.header
    return first, _looks_like_header(rows[first], [row for row in rows[first + 1 :] if _filled(row) > 1])


@dataclass(frozen=True)
class Heading:
    """What a file's first rows say about the rest."""

    header: list[str] | None
    width: int
    first: int  # the index of the first row of data
    rows: list[Row]  # the first rows of data
    notes: list[str]

    @staticmethod
    def of(rows: list[Row], options: ReadOptions) -> "Heading":
        rows = rows[: _MAX_TITLE_ROWS + SAMPLE_ROWS]
        start, has_header = _find_start(rows, options)
        data = [row for row in rows[start + has_header :] if _filled(row) and not (_is_comment(row) and len(row) < 2)]
        titles = [row for row in rows[:start] if _filled(row)]
        notes = []
        if titles:
            text = next(cell for cell in titles[0] if not is_blank(cell))
            notes.append(f"skipped {counted(len(titles), 'row')} above the table, starting with {shown(text)}")
        if not has_header:
            lengths = Counter(map(len, data))
            width = max((length for length, count in lengths.items() if 10 * count >= len(data)), default=0)
            return Heading(None, width, start, data, notes)
        header = [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in rows[start]]
        if data and all(_extent(row) == len(header) + 1 and row[0] == str(n) for n, row in enumerate(data, 1)):
            header.insert(0, "")  # R numbers the rows, and gives that column no name
        return Heading(header, len(header), start + 1, data, notes)

    def sample(self, column: int) -> list[Any]:
        return [row[column] if column < len(row) else "" for row in self.rows]

    def columns(self, rows: list[Row], where: str, numbers: Sequence[int], wanted: Sequence[int]) -> list[Column]:
        """Rows as columns. Short rows are filled out, comments among them are skipped, and long rows are refused."""
        if set(map(len, rows)) - {self.width}:
            fitted, kept = [], []
            for row, number in zip(rows, numbers, strict=True):
                if not row:
                    continue
                if len(row) != self.width and _is_comment(row) and not _has_numbers(row[1:]):
                    self.note_skipped(f"the comment {shown(row[0])}")
                    continue
                if len(row) > self.width and _extent(row) > self.width:
                    raise InputError(
                        f"{where} {number}: {shown(' | '.join(map(str, row)))} has {_extent(row)} fields where the "
                        f"table has {self.width}. Put quotes round values that hold the separator, "
                        f"or give {option('separator')}"
                    )
                fitted.append(row + [""] * (self.width - len(row)))
                kept.append(number)
            rows, numbers = fitted, kept
        return [Column([row[column] for row in rows], where, numbers, True) for column in wanted]

    def note_skipped(self, what: str) -> None:
        if len(self.notes) < 5:
            self.notes.append(f"skipped {what}")
        elif len(self.notes) == 5:
            self.notes.append("skipped more such rows")
