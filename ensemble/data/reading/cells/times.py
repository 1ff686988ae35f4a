"""Columns of times become seconds since 1970."""

import contextlib
import functools
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from itertools import combinations
from typing import Any

import numpy as np

from ensemble.data.reading.cells.dates import ORDERS, depends_on_order, parse_date, seconds_of
from ensemble.data.reading.cells.distinct import convert_each, distinct
from ensemble.data.reading.cells.numbers import as_number, is_missing, plain_numbers
from ensemble.data.reading.options import option
from ensemble.data.reading.table import CellError, Cells, Column, arrow_to_numpy
from ensemble.errors import InputError
from members.data import DAY, NO_TIME
from members.kernels.jit import Times

_UNITS = ("epoch", "spreadsheet")
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_LAST_SECOND = 2**32 - 1
_REMEDY = f"Correct it, give {option('date_format')}, or set {option('time')} to none"


def _unit_of(low: float, high: float) -> str:
    """What numbers from `low` to `high` count. As epochs, the first two kinds would all fall in 1970."""
    if low > _SPREADSHEET_1970 and high < _SPREADSHEET_1970 + _LAST_SECOND // DAY:
        return "spreadsheet"
    are_days = (1970_01_01 <= end <= 2105_12_31 and 1_01 <= end % 1_00_00 <= 12_31 for end in (low, high))
    return "yyyymmdd" if all(are_days) else "epoch"


def looks_like_times(values: list[Any]) -> bool:
    """Whether most of a column's first values are dates, or numbers that no rating scale reaches."""

    def is_time(value: Any) -> bool:
        if (number := as_number(value)) is not None:
            return 1e7 <= number < math.inf or _unit_of(number, number) != "epoch"
        for order in ORDERS:
            with contextlib.suppress(ValueError):
                return not math.isnan(_written_time(value, order))
        return False

    given = [value for value in values if not is_missing(value)][:20]
    return 2 * sum(map(is_time, given)) > len(given)


def _written_time(value: Any, order: str) -> float:
    """A date in text or as an object. NaN for an empty cell."""
    if is_missing(value):
        return math.nan
    if isinstance(value, np.datetime64):
        return float(value.astype("datetime64[s]").astype(np.int64))
    if isinstance(value, date):
        return seconds_of(value)
    try:
        if "%" in order:
            text = str(int(value)) if isinstance(value, float) else str(value).strip()
            return seconds_of(datetime.strptime(text, order))
        return parse_date(str(value), order)
    except (ValueError, OverflowError, re.error):
        raise ValueError(f"is not a date, or is not spelled like those before it. {_REMEDY}") from None


def _typed_seconds(cells: Cells) -> np.ndarray | None:
    """The whole column at once, if it is datetime64, or Arrow text in ISO form."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return np.where(np.isnat(cells), np.nan, cells.astype("datetime64[s]").astype(np.int64))
    if isinstance(cells, np.ndarray | list) or "string" not in str(cells.type):
        return None
    import pyarrow as pa

    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:20].cast(pa.timestamp("us", zone))
            return np.floor(arrow_to_numpy(cells.cast(pa.timestamp("us", zone)).cast("int64")) / 1e6)
    return None


def _as_times(column: Column, seconds: np.ndarray) -> Times:
    if not 0 <= float(seconds.min()) <= float(seconds.max()) <= _LAST_SECOND:  # or one is NaN
        column.refuse((seconds < 0) | (seconds > np.float64(_LAST_SECOND)), f"is not between 1970 and 2106. {_REMEDY}")
    return (np.where(np.isnan(seconds), NO_TIME, seconds) if seconds.dtype.kind == "f" else seconds).astype(np.uint32)


class TimeReader:
    """Reads a column of times under every order of day, month and year that its dates have not yet ruled out."""

    def __init__(self, date_format: str | None = None) -> None:
        if date_format and "%" not in date_format and date_format not in (*ORDERS, *_UNITS):
            choices = ", ".join((*ORDERS, *_UNITS))
            raise InputError(f"Set {option('date_format')} to one of {choices}, or a pattern such as %d.%m.%Y")
        self._unit = date_format if date_format in _UNITS else None
        self._pattern = date_format if date_format and "%" in date_format else None
        orders = ORDERS if not date_format or self._unit else (date_format,)
        self._batches: dict[str, list[Times]] = {order: [] for order in orders}
        self._doubts: dict[tuple[str, str], InputError] = {}  # the first date on which two orders disagree

    @property
    def date_format(self) -> str:
        return self._unit or (next(iter(self._batches)) if len(self._batches) == 1 else "dates")

    def skip(self, rows: int) -> None:
        """Rows from a table without times."""
        self._add(np.broadcast_to(np.uint32(NO_TIME), rows))

    def read(self, column: Column) -> None:
        if not len(column.cells):
            return
        is_typed = isinstance(column.cells, np.ndarray) and column.cells.dtype.kind == "M"
        if (is_typed or not self._pattern) and (seconds := _typed_seconds(column.cells)) is not None:
            self._add(_as_times(column, seconds))
        elif not self._pattern and (numbers := plain_numbers(column.cells)) is not None:
            self._add(_as_times(column, self._counted_seconds(column, numbers)))
        else:
            self._read_mixed(column)

    def batches(self) -> list[Times]:
        """All that was read. Dates that still have two meanings are refused."""
        for orders, doubt in self._doubts.items():
            if all(order in self._batches for order in orders):
                raise doubt
        return next(iter(self._batches.values()))

    def _add(self, times: Times) -> None:
        for batches in self._batches.values():
            batches.append(times)

    def _counted_seconds(self, column: Column, numbers: np.ndarray) -> np.ndarray:
        low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        if not high > 0:
            return numbers
        self._unit = self._unit or _unit_of(low or numbers[numbers > 0].min(), high)
        if self._unit == "epoch":
            # Milli-, micro- or nanoseconds. Each would be far past 2106 in the unit before it.
            for _ in range(3 if high >= 10**11 else 0):
                numbers = np.where(numbers >= 10**11, numbers / 1000, numbers)
            return numbers
        numbers = np.where(numbers == 0, np.nan, numbers.astype(np.float64))
        if self._unit == "spreadsheet":
            return np.round((numbers - _SPREADSHEET_1970) * DAY)
        days, codes = distinct(Column(numbers, column.where, column.numbers))
        return np.array(convert_each(column, days, codes, functools.partial(_written_time, order="%Y%m%d")))[codes]

    def _read_mixed(self, column: Column) -> None:
        values, codes = distinct(column)
        numbers = np.array([None if self._pattern else as_number(value) for value in values], np.float64)
        counted = self._counted_seconds(column, numbers[codes])
        written = [value if math.isnan(number) else None for value, number in zip(values, numbers, strict=True)]

        def read_as(order: str) -> Times:
            seconds = convert_each(column, written, codes, functools.partial(_written_time, order=order))
            return _as_times(column, np.fmax(np.array(seconds)[codes], counted))

        if any(map(depends_on_order, written)):
            self._read_in_each_order(column, read_as)
        else:
            self._add(read_as(next(iter(self._batches))))

    def _read_in_each_order(self, column: Column, read_as: Callable[[str], Times]) -> None:
        readings: dict[str, Times] = {}
        failures = []
        for order in list(self._batches):
            try:
                readings[order] = read_as(order)
                self._batches[order].append(readings[order])
            except CellError as error:
                failures.append(error)
                del self._batches[order]
        if not readings:  # blame the value that stopped the order which got furthest
            raise max(failures, key=lambda error: error.row)
        self._note_doubts(column, readings)

    def _note_doubts(self, column: Column, readings: dict[str, Times]) -> None:
        for one, other in combinations(readings, 2):
            differs = readings[one] != readings[other]
            if (one, other) not in self._doubts and differs.any():
                row = int(differs.argmax())
                first, second = (datetime.fromtimestamp(int(readings[order][row]), UTC) for order in (one, other))
                self._doubts[one, other] = column.error(
                    row,
                    f"may be {first:%d %B %Y} or {second:%d %B %Y}, and no other date settles it. "
                    f"Set {option('date_format')} to {one} or {other}",
                )
