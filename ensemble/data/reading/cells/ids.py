"""Columns of ids become positions."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble.data.reading.cells.numbers import is_blank
from ensemble.data.reading.table import FEW_ROWS, Column, as_list, counted, joined, listed
from ensemble.data.vocabulary import Vocabulary, id_text
from ensemble.text import from_spreadsheet_text
from members.kernels.jit import Ints

BLANK = -1  # in place of a position, for an empty cell

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]+))?[eE]\+([0-9]{2})")
_NO_ID = ("na", "n/a", "nan", "null", "none", "\\n", "#n/a", "#div/0", "#ref", "#value", "#name?")
_ROUNDED = "is an id that has lost its last digits. Export the ids again, as text"


def clean_id(value: Any) -> str:
    """An id as text, with the marks of a trip through floating point undone. Empty for an empty cell."""
    if isinstance(value, str) and value.isascii() and value.isalnum():
        return value
    if is_blank(value):
        return ""
    if isinstance(value, float | np.floating) and np.spacing(np.abs(value)) > 1:
        raise ValueError(_ROUNDED)
    text = id_text(value)
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if scientific := _SCIENTIFIC.fullmatch(text):
        decimals = scientific[1] or ""
        exponent = int(scientific[2])
        if len(decimals) < exponent and exponent >= 11:  # where spreadsheets start to round
            raise ValueError(_ROUNDED)
        if len(decimals.rstrip("0")) <= exponent:
            return str(int(text[0] + decimals.ljust(exponent, "0")[:exponent]))
    return unicodedata.normalize("NFC", text.strip("\0\ufeff"))


def clean_written_id(value: Any) -> str:
    """As `clean_id`, less what kept it text in a spreadsheet: our own apostrophe, or Goodreads' `="0439023483"`."""
    if isinstance(value, str):
        if value.isascii() and value.isalnum():
            return value
        is_wrapped = value.startswith('="') and value.endswith('"')
        value = value[2:-1] if is_wrapped else from_spreadsheet_text(value)
    return clean_id(value)


def _is_integers(column: Column) -> bool:
    return isinstance(column.values, np.ndarray) and np.can_cast(column.values.dtype, np.int64)


def read_ids(columns: Sequence[Column]) -> tuple[Vocabulary, Ints]:
    """The ids of one column after another, in the order of first appearance, and each row's position or BLANK."""
    in_memory = not any(column.table.is_file for column in columns)
    if all(map(_is_integers, columns)) and sum(map(len, columns)) > FEW_ROWS:
        column = columns[0]
        if len(columns) > 1:
            column = Column(column.table, joined([part.by_row(part.values) for part in columns]))
        column = column.distinct()
        return Vocabulary(column.values, whole_numbers=True), np.asarray(column.codes, np.int32)
    position_of = {"": BLANK}
    parts: list[Any] = []
    are_numbers = True  # a file has no types, so its ids are numbers if they all look so
    for column in columns:
        if isinstance(column.values, np.ndarray) and column.values.dtype in (np.float32, np.float16):
            column.refuse(column.by_row(np.spacing(np.abs(column.values)) > 1), _ROUNDED)
        column = column.distinct()
        if in_memory and any(isinstance(value, str | bytes) for value in as_list(column.values)):
            are_numbers = False
        ids = column.converted(clean_written_id if "header" in column.table.form and not in_memory else clean_id)
        by_value = np.array([position_of.setdefault(text, len(position_of) - 1) for text in ids], np.int32)
        is_same = np.array_equal(by_value, np.arange(len(ids)))
        parts.append(column.codes if is_same else column.by_row(by_value))
    return Vocabulary(list(position_of)[1:], are_numbers), joined(parts)


def doubtful_ids(vocabulary: Vocabulary, side: str) -> list[str]:
    """Notes on ids that may stand for none, and on ids that differ only in case, a space, an apostrophe or a dot."""
    if vocabulary.are_integers:
        return []
    text = unicodedata.normalize("NFKC", "\0".join([*vocabulary.ids, ""])).casefold()
    text = text.replace("\u2019", "'").replace("\u2018", "'").replace("\u200b", "").replace("  ", " ")
    for mark in ".,;!":
        text = text.replace(f"{mark}\0", "\0")
    keys = text.split("\0")[: len(vocabulary)]
    distinct_keys = set(keys)
    notes = []
    if gaps := [vocabulary.ids[keys.index(key)] for key in _NO_ID if key in distinct_keys]:
        notes.append(f"Took {listed(gaps)} as one {side}'s id. If it stands for an unknown {side}, remove those rows")
    if len(distinct_keys) == len(keys):
        return notes
    groups: dict[str, list[str]] = {}
    for key, original in zip(keys, vocabulary.ids, strict=False):
        groups.setdefault(key, []).append(original)
    alike = [group for group in groups.values() if len(group) > 1]
    count = counted(sum(map(len, alike)), f"{side} id")
    return [*notes, f"Kept apart {count} that look alike, such as {listed(alike[0], 3)}"]
