"""Columns of whole numbers as lines of text, at the speed of the disk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensemble.data.netflix.parsing import LARGEST_ID
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.data import DAY
from members.kernels.jit import Bytes, BytesOut, IntMatrix, Ints, Times, inline, lean_kernel

_NEWLINE, _COLON, _ZERO = b"\n:0"
_WIDEST = len(f"{LARGEST_ID}:\n")
_NO_MOVIES = np.zeros(0, np.int32)


class Field(NamedTuple):
    numbers: np.ndarray
    end: str
    digits: int = 1  # the fewest


@inline
def _put(number: int, digits: int, end: int, text: BytesOut, at: int) -> int:
    """Write a number with at least so many digits, and the byte `end`. Gives the place after them."""
    needed = 1
    power = 10
    while power <= number:
        needed += 1
        power *= 10
    after = at + max(needed, digits)
    rest = np.uint32(number)
    for place in range(after - 1, at - 1, -1):
        text[place] = _ZERO + rest % np.uint32(10)
        rest = np.uint32(rest // np.uint32(10))
    text[after] = end
    return after + 1


@lean_kernel
def _format(fields: IntMatrix, digits: Ints, ends: Bytes, movies: Ints, text: BytesOut) -> int:
    at = 0
    for row in range(fields.shape[1]):
        if len(movies) and (row == 0 or movies[row] != movies[row - 1]):
            at = _put(movies[row], 1, _COLON, text, at)
            text[at] = _NEWLINE
            at += 1
        for field in range(len(fields)):
            at = _put(fields[field, row], digits[field], ends[field], text, at)
    return at


def lines(fields: Sequence[Field], movies: Ints = _NO_MOVIES) -> memoryview:
    """A line per row, and a line `movie:` wherever the movie changes."""
    numbers = np.array([field.numbers for field in fields], np.int32)
    digits = np.array([field.digits for field in fields], np.int32)
    ends = np.array([ord(field.end) for field in fields], np.uint8)
    text = np.empty((numbers.size + len(movies)) * _WIDEST, np.uint8)
    return text[: _format(numbers, digits, ends, movies, text)].data


def last_date(times: Times) -> list[Field]:
    """The fields that end a line with `YYYY-MM-DD`."""
    days = times // DAY
    first = int(days.min(initial=2**16))
    calendar = np.arange(first, int(days.max(initial=0)) + 1).astype("datetime64[D]")
    months = calendar.astype("datetime64[M]")
    years, months_in = np.divmod(months.astype(np.int32), 12)
    table = np.array([years + 1970, months_in + 1, (calendar - months).astype(np.int32) + 1])
    year, month, day = table.take(days - first, axis=1)
    return [Field(year, "-", 4), Field(month, "-", 2), Field(day, "\n", 2)]


def numbers_of(ids: Vocabulary) -> Ints:
    for text in ids.ids:
        if not (text.isascii() and text.isdigit() and len(text) <= len(str(LARGEST_ID))):
            raise InputError(f"Netflix's files need ids that are whole numbers up to {LARGEST_ID:,}, not {text!r}")
    return np.array(ids.ids, np.int32)
