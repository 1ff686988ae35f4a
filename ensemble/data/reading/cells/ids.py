"""Columns of ids become positions."""

import re
import unicodedata
from itertools import count, repeat
from typing import Any

import numpy as np

from ensemble.data.reading.cells.distinct import convert_each, distinct, is_blank
from ensemble.data.reading.table import Column
from ensemble.data.vocabulary import Vocabulary, id_text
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
        self._position_of: dict[str, int] = {"": BLANK}

    def read(self, column: Column) -> Ints:
        values, codes = distinct(column)
        known = self._position_of
        is_integers = isinstance(column.cells, np.ndarray) and column.cells.dtype.kind in "iu"
        if is_integers and len(known) == 1:  # nothing to clean or merge
            known.update(zip(map(str, values), count()))
            return codes
        positions = np.fromiter(map(known.get, values, repeat(_NEW)), np.int32, len(values))
        new = np.flatnonzero(positions == _NEW).tolist()
        texts = convert_each(column, values, codes, str if is_integers else clean_id, new)
        positions[new] = [known.setdefault(text, len(known) - 1) for text in texts]
        return codes if np.array_equal(positions, np.arange(len(values))) else positions[codes]

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(list(self._position_of)[1:])
