"""Columns of ids become positions."""

import re
import unicodedata
from itertools import count, repeat
from typing import Any

import numpy as np

from ensemble.data.numbering import distinct_integers
from ensemble.data.reading.cells.distinct import convert_each, distinct, is_blank
from ensemble.data.reading.table import FEW_ROWS, Column
from ensemble.data.vocabulary import Vocabulary, id_text
from ensemble.text import from_spreadsheet_text
from members.kernels.jit import Ints

BLANK = -1  # in place of a position, for an empty cell
_NEW = -2

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,]([0-9]+))?[eE]\+([0-9]{2})")
_ROUNDED = "is an id that has lost its last digits. Export the ids again, as text"


def clean_id(value: Any) -> str:
    """An id as text, with the marks of a trip through floating point undone. Empty for an empty cell."""
    if is_blank(value):
        return ""
    if isinstance(value, float) and abs(value) > 2**53:
        raise ValueError(_ROUNDED)
    text = id_text(value)
    if text.isascii() and text.isalnum():
        return text
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if scientific := _SCIENTIFIC.fullmatch(text):
        decimals, exponent = scientific[1] or "", int(scientific[2])
        if len(decimals) < exponent and exponent >= 11:  # where spreadsheets start to round
            raise ValueError(_ROUNDED)
        if len(decimals.rstrip("0")) <= exponent:
            return str(int(text[0] + decimals.ljust(exponent, "0")[:exponent]))
    return unicodedata.normalize("NFC", text.strip("\0\ufeff"))


class IdReader:
    """Numbers ids in the order in which they first appear, over any number of batches."""

    def __init__(self) -> None:
        self._numbers = np.zeros(0, np.int64)  # the ids so far, as long as only columns of whole numbers have come
        self._position_of: dict[str, int] = {}  # after that
        self._given_as_numbers = True

    def read(self, column: Column) -> Ints:
        cells = column.cells
        if column.in_file:
            self._given_as_numbers = False
        is_numbers = isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and np.can_cast(cells.dtype, np.int64)
        if is_numbers and len(cells) > FEW_ROWS and not self._position_of:
            return self._read_numbers(cells)
        return self._read_texts(column)

    def _read_numbers(self, cells: np.ndarray) -> Ints:
        (values, codes), known = distinct_integers(cells), len(self._numbers)
        self._numbers, positions = distinct_integers(np.concatenate([self._numbers, values]))
        return positions[known:][codes] if known else codes

    def _read_texts(self, column: Column) -> Ints:
        values, codes = distinct(column)
        if any(isinstance(value, str | bytes) for value in values):
            self._given_as_numbers = False
        if column.in_file:
            values = [from_spreadsheet_text(value) if isinstance(value, str) else value for value in values]
        known = self._position_of = self._position_of or dict(zip(["", *self.vocabulary().ids], count(BLANK)))
        positions = np.fromiter(map(known.get, values, repeat(_NEW)), np.int32, len(values))
        new = np.flatnonzero(positions == _NEW).tolist()
        texts = convert_each(column, values, codes, clean_id, new)
        positions[new] = [known.setdefault(text, len(known) - 1) for text in texts]
        return codes if np.array_equal(positions, np.arange(len(values))) else positions[codes]

    def vocabulary(self) -> Vocabulary:
        ids = list(self._position_of)[1:] if self._position_of else self._numbers
        return Vocabulary(ids, self._given_as_numbers)
