"""Columns of ratings become numbers, with NaN where there is none."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from ensemble.data.reading.cells.distinct import convert_each, distinct, is_blank
from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.table import Cells, Column, arrow_to_numpy, shown
from members.kernels.jit import Floats

_NOTHING = {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?", "."}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([., '])[0-9]{3}(\1[0-9]{3})+")  # an epoch, as a spreadsheet may show it
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_missing(value: Any) -> bool:
    return is_blank(value) or (isinstance(value, str) and value.strip().lower() in _NOTHING)


def _plain(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")).strip()


def as_number(value: Any) -> float | None:
    """A cell's number, with either decimal mark. None if it holds anything else."""
    if isinstance(value, str):
        text = _plain(value)
        if _NUMBER.fullmatch(text):
            return float(text.replace(",", "."))
        return float(text.replace(grouped[1], "")) if (grouped := _GROUPED.fullmatch(text)) else None
    try:
        return None if is_blank(value) or isinstance(value, np.datetime64) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """The whole column at once, if it holds nothing but numbers as programs write them."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "iufb" else None
    try:
        if isinstance(cells, list):
            return np.array(cells, np.float64) if set(map(type, cells)) <= {int, float, type(None)} else None
        cells[:20].cast("float64")  # a cast that fails still visits every row, and slowly
        return arrow_to_numpy(cells.cast("float64"))
    except (ValueError, OverflowError):
        return None


class RatingReader:
    """Reads one table's ratings, and remembers the decimal mark that they have shown."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self.decimal: str | None = options.decimal

    def read(self, column: Column) -> Floats:
        numbers = plain_numbers(column.cells) if self.decimal != "," or isinstance(column.cells, np.ndarray) else None
        with np.errstate(over="ignore"):
            values = (self._parse(column) if numbers is None else numbers).astype(np.float32)
        if (marker := as_number(self._options.missing)) is not None:
            values[values == np.float32(marker)] = np.nan
        column.refuse(np.isinf(values), "is not a finite rating")
        if self._options.scale:
            low, high = self._options.scale
            outside = (values < low) | (values > high)
            if self._options.unrated is not None:
                outside &= values != self._options.unrated
            column.refuse(outside, f"is outside the scale of {low:g} to {high:g}. Are the columns in the right order?")
        return values

    def _parse(self, column: Column) -> np.ndarray:
        values, codes = distinct(column)
        if self.decimal is None:
            texts = (_plain(value) for value in values if isinstance(value, str))
            telling = (text for text in texts if _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text))
            self.decimal = "," if any("," in text for text in telling) else None
        return np.array(convert_each(column, values, codes, self._rating), np.float64)[codes]

    def _rating(self, value: Any) -> float:
        if is_missing(value) or (isinstance(value, str) and value.strip() == self._options.missing):
            return math.nan
        number = as_number(value)
        if number is None:
            raise ValueError(
                f"is not a rating. Correct it, give it as {option('missing')} if it stands for no rating, "
                f"or name the ratings' column with {option('rating')}"
            )
        other_mark = "." if self.decimal == "," else ","
        if isinstance(value, str) and other_mark in value:
            if self._options.decimal:
                raise ValueError(f"does not have the decimal mark {shown(self.decimal)}")
            if _MAYBE_THOUSANDS.fullmatch(_plain(value)):
                raise ValueError(f"may have a decimal mark or a thousands separator. Give {option('decimal')}")
        return number
