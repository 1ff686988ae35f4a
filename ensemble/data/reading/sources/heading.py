"""Rows as people lay them out, in text and on sheets alike: titles, then a header, the data, and perhaps totals."""

import re
from collections import Counter
from typing import Any

from ensemble.data.reading.cells.numbers import as_number, is_blank, is_missing, numbers_among
from ensemble.data.reading.cells.times import looks_like_times
from ensemble.data.reading.names import corner_role, is_unnamed, name_ranks, plain_name, roles_named
from ensemble.data.reading.options import COLUMN_OPTIONS
from ensemble.data.reading.table import SAMPLE_ROWS, Table, listed
from ensemble.errors import InputError

Row = list[Any]

MAX_TITLE_ROWS = 50
HEAD_RECORDS = MAX_TITLE_ROWS + SAMPLE_ROWS


def filled(row: Row) -> int:
    return sum(not is_blank(cell) for cell in row)


def extent(row: Row) -> int:
    """A row's length without the empty cells at its end."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if not is_blank(cell)), 0)


def has_numbers(row: Row) -> bool:
    return any(as_number(cell) is not None for cell in row)


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith(("#", "%", "```"))


def is_footer(row: Row) -> bool:
    """Whether the last row is totals or the like, rather than a rating by a user whose name is Sum."""
    if re.fullmatch(r"(grand )?totals?:?|```|\(\d+ rows?\)", row[0].strip(), re.IGNORECASE):
        return True
    return plain_name(row[0]) in ("sum", "average", "mean") and filled(row[:2]) < 2


def _named_header(table: Table, rows: list[Row]) -> int | None:
    """The first row that names most roles, if any names two."""
    choices = [getattr(table.options, role) for role in COLUMN_OPTIONS]
    given = {plain_name(choice) for choice in choices if isinstance(choice, str) and not choice.isdigit()}
    best = None
    most = 1
    for number, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if filled(row[:3]) == 3 and has_numbers(row[2:3]) and not is_comment(row):
            break  # the data has begun
        names = [cell for cell in row if len(cell) > 1 or number == 0]
        chosen = [name for name in names if plain_name(name) in given]
        usual = [name for name in names if name_ranks(name) and name not in chosen]
        count = len(chosen) + min(len(usual), len(roles_named(usual)))
        if count > most and (chosen or roles_named(usual) & {"user", "item"}) and not has_numbers(row[:3]):
            best = number
            most = count
    return best


def _is_numbered_header(table: Table, row: Row, below: list[Row]) -> bool:
    """Whether a row is 0, 1, 2, ..., as pandas writes columns without names. It could also be user 0's first row."""
    users = [other[0] for other in below]
    if len(row) < 2 or row != [str(column) for column in range(len(row))] or not users or "0" in users:
        return False
    if len(row) > 3 or not has_numbers(users):
        return True
    doubt = f"the first row, {listed(row)}, may number the columns or be data"
    if len(row) == 3:
        raise InputError(f"{table.name}: {doubt}. Set {table.option('header')} to say whether it is a header")
    table.notes.append(f"{doubt}. It was taken as data; if it is a header, give {table.option('header')}")
    return False


def _heads_matrix(table: Table, row: Row, below: list[Row]) -> bool:
    """Whether a row is a corner cell and then ids. Under a corner of any name, numbers are ids if they only rise."""
    across = row[1 : extent(row)]
    down = [other[0] for other in below]
    if len(across) < 2 or not down or not all(len(set(ids)) == len(ids) == filled(ids) for ids in (across, down)):
        return False
    numbers = numbers_among(across)
    only_rise = len(numbers) == len(across) > (2 if table.options.matrix else 5) and numbers == sorted(numbers)
    return is_unnamed(row[0]) or bool(corner_role(row[0])) or (only_rise and not has_numbers(row[:1]))


def _looks_like_header(table: Table, row: Row, below: list[Row]) -> bool:
    """Whether a row has words where those below have numbers or dates, and repeats none of their values."""
    if _heads_matrix(table, row, below) or _is_numbered_header(table, row, below):
        return True
    if has_numbers(row) or any(looks_like_times([cell]) for cell in row):
        return False
    evidence = 0
    for number, cell in enumerate(row):
        column = [other[number] for other in below if number < len(other) and not is_missing(other[number])]
        if cell in column or (column and number and is_missing(cell)):
            return False
        if column and (all(as_number(value) is not None for value in column) or looks_like_times(column)):
            evidence += 1
    if plain_name(row[0]) == "id" or name_ranks(row[0]).keys() & {"user", "item"}:
        evidence += 2 if len(row[0]) > 1 else 1
    # A rating is always a number. In a bare pair, one word above numbers may well be an id.
    if evidence >= (1 if extent(row) > 2 or roles_named(row) else 2):
        return True
    if below and len(row) > 1 and not re.search(r"\d", "".join(row)):
        table.notes.append(f"took {listed(row)} as data. If it is a header, give {table.option('header')}")
    return False


def find_start(table: Table, rows: list[Row]) -> tuple[int, bool]:
    """The table's first row, below any titles, and whether that is a header."""
    options = table.options
    if options.header is not False and (named := _named_header(table, rows)) is not None:
        return named, True
    lengths = Counter(len(row) for row in rows if filled(row) > 1)
    usual = max(lengths, key=lambda length: (lengths[length], length), default=1)

    def is_title(row: Row) -> bool:
        if options.matrix and len(row) == usual and all(map(is_missing, row)):
            return False  # a user without ratings, who still has a number
        if row[0].endswith(":") or (is_comment(row) and len(row) != usual):
            return True
        if len(row) == usual == 2 and len(" ".join(row).split()) == 1:
            return False  # half a pair
        return not has_numbers(row) and (filled(row) < min(usual, 2) or len(row) != usual)

    first = next((number for number, row in enumerate(rows) if not is_title(row)), 0)
    if not rows or options.header is not None:
        return first, bool(rows and options.header)
    below = [row for row in rows[first + 1 :] if filled(row) >= min(usual, 2)]
    return first, _looks_like_header(table, rows[first], below)
