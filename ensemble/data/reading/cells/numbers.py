"""Columns of ratings and weights become numbers, with NaN where there is none."""

import math
import re
import unicodedata
from typing import Any

import numpy as np

from ensemble.data.reading.engine import arrow_to_numpy, first_cast
from ensemble.data.reading.table import Cells, Column, as_list, shown

_NOTHING = {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?", "."}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([., '])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")  # as a spreadsheet shows it
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, in any library's spelling."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, np.ndarray):
        return False
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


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
        grouped = _GROUPED.fullmatch(text)
        return float(text.replace(grouped[1], "").replace(",", ".")) if grouped else None
    try:
        return None if is_blank(value) or isinstance(value, np.datetime64) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def numbers_among(values: list[Any]) -> list[float]:
    return [number for value in values if (number := as_number(value)) is not None]


def plain_numbers(cells: Cells) -> np.ndarray | None:
    """All the cells at once, if they hold nothing but numbers as programs write them."""
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "iufb" else None
    if isinstance(cells, list):
        return np.array(cells, np.float64) if set(map(type, cells)) <= {float, type(None)} else None
    cells = first_cast(cells, ["float64"])
    return arrow_to_numpy(cells) if cells.type == "float64" else None


def _decimal_mark(values: list[Any], role: str) -> str | None:
    """The mark of some value in which it cannot separate thousands. A rating such as 3.125 needs no such proof."""
    for mark in ",.":
        texts = (_plain(value) for value in values if isinstance(value, str) and mark in value)
        if any(_NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text) for text in texts):
            return mark
    return None if role == "weight" else "."


def _parsed(column: Column, role: str) -> np.ndarray:
    table = column.table
    column = column.distinct()
    decimal = table.options.decimal or table.form.get("decimal") or _decimal_mark(as_list(column.values), role)
    if decimal == ",":
        table.form["decimal"] = decimal

    def number_of(value: Any) -> float:
        if is_missing(value) or (isinstance(value, str) and value.strip() == table.options.missing):
            return math.nan
        number = as_number(value)
        if number is None:
            raise ValueError(
                f"is not a {role}. Correct it, give it as {table.option('missing')} if it stands for no {role}, "
                f"or name the {role}s' column with {table.option(role)}"
            )
        text = _plain(value) if isinstance(value, str) else ""
        if not re.search("[.,]", text) or (decimal and decimal in text):
            return number
        if _MAYBE_THOUSANDS.fullmatch(text):
            if not table.options.decimal:
                raise ValueError(f"may have a decimal mark or a thousands separator. Give {table.option('decimal')}")
            return float(re.sub("[.,]", "", text))
        if table.options.decimal and _NUMBER.fullmatch(text):
            raise ValueError(f"does not have the decimal mark {shown(decimal)}")
        return number

    return column.each(number_of, np.float64)


def read_numbers(column: Column, role: str, dtype: type = np.float32) -> np.ndarray:
    """Each row's number. `role` says what it is, such as `rating`."""
    options = column.table.options
    needs_a_look = not isinstance(column.values, np.ndarray) and (options.decimal == "," or role == "weight")
    numbers = None if needs_a_look else plain_numbers(column.values)
    with np.errstate(over="ignore"):
        values: np.ndarray = (_parsed(column, role) if numbers is None else column.by_row(numbers)).astype(dtype)
    if (marker := as_number(options.missing)) is not None:
        values[values == dtype(marker)] = np.nan
    column.refuse(np.isinf(values), f"is not a finite {role}")
    return values
