"""Columns of times become seconds since 1970."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np

from ensemble.data.reading.cells.dates import DATE, ORDERS, parse_dates
from ensemble.data.reading.cells.numbers import as_number, is_missing, plain_numbers
from ensemble.data.reading.engine import arrow_cells, first_cast, iso_times
from ensemble.data.reading.table import Column, as_list, joined
from ensemble.errors import InputError
from members.data import DAY, NO_TIME, NO_TIMES
from members.kernels.jit import Times

_UNITS = ("epoch", "spreadsheet")
_SPREADSHEET_1970 = 25_569  # spreadsheets count days from the end of 1899
_LAST_SECOND = 2**32 - 1
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d")  # such a date goes straight to DuckDB
_NOT_A_DATE = -math.inf  # in place of seconds; NaN stands for an empty cell


def _unit_of(number: float) -> str:
    """What a number counts. As epochs, the first two kinds would fall in 1970."""
    if _SPREADSHEET_1970 < number < _SPREADSHEET_1970 + _LAST_SECOND // DAY:
        return "spreadsheet"
    return "%Y%m%d" if 1970_01_01 <= number <= 2105_12_31 and 1_01 <= number % 1_00_00 <= 12_31 else "epoch"


def is_date(value: Any) -> bool:
    return bool(DATE.match(value.strip())) if isinstance(value, str) else isinstance(value, date | np.datetime64)


def looks_like_times(values: list[Any]) -> bool:
    """Whether most of a column's first values are dates, or numbers that no rating scale reaches."""

    def is_time(value: Any) -> bool:
        number = as_number(value)
        return is_date(value) if number is None else 1e7 <= number < math.inf or _unit_of(number) != "epoch"

    given = [value for value in values if not is_missing(value)][:20]
    return 2 * sum(map(is_time, given)) > len(given)


def _seconds_of(value: Any, pattern: str | None) -> float:
    """Of a date as an object, in ISO form or in the pattern. A time without a zone is UTC, whatever the machine's."""
    if is_missing(value):
        return math.nan
    if isinstance(value, np.datetime64):
        return float(value.astype("datetime64[s]").astype(np.int64))
    if hasattr(value, "to_timestamp"):  # pandas' Period
        value = value.to_timestamp()
    if not isinstance(value, date):
        text = str(value).strip().removesuffix(".0")
        try:
            value = datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)
        except (ValueError, re.error):
            return _NOT_A_DATE
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _counted_seconds(column: Column, numbers: np.ndarray) -> np.ndarray:
    """Most of the numbers decide what all of them count, so that one stray value is refused and moves no other."""
    spread = numbers[:: 1 + len(numbers) // 1000]
    spread = spread[spread > 0] if (spread > 0).any() else numbers[numbers > 0]
    if not len(spread):
        return numbers
    units = [_unit_of(number) for number in spread[:1000].tolist()]
    unit = column.table.options.date_format
    if unit not in _UNITS:
        unit = next((unit for unit in ("spreadsheet", "%Y%m%d") if units.count(unit) >= 0.6 * len(units)), "epoch")
    column.table.form["date_format"] = unit
    if unit == "epoch":
        # Milli-, micro- or nanoseconds. Each would be far past 2106 in the unit before it.
        for _ in range(3):
            is_finer = numbers >= 10**11
            if not is_finer.any():
                break
            numbers = np.where(is_finer, numbers / 1000, numbers)
        return numbers
    numbers = np.where(numbers == 0, np.nan, numbers.astype(np.float64))
    if unit == "spreadsheet":
        return np.round((numbers - _SPREADSHEET_1970) * DAY)
    return Column(column.table, numbers).each(lambda day: _seconds_of(day, unit), np.float64)


def readings_of(column: Column) -> dict[str, np.ndarray]:
    """Each row's seconds, under each order of day, month and year that the options allow."""
    date_format = column.table.options.date_format or ""
    pattern = date_format if "%" in date_format else None
    if date_format and not pattern and date_format not in (*ORDERS, *_UNITS):
        choices = ", ".join((*ORDERS, *_UNITS))
        raise InputError(f"Set {column.table.option('date_format')} to one of {choices}, or a pattern such as %d.%m.%Y")
    orders = [date_format] if date_format in ORDERS else list(ORDERS)
    if not pattern and (numbers := plain_numbers(column.values)) is not None:
        return dict.fromkeys(orders, column.by_row(_counted_seconds(column, numbers)))
    cells = column.values
    if not pattern and getattr(cells, "type", None) == "large_string":
        cells = arrow_cells(first_cast(cells, iso_times()))
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        seconds = cells.astype("datetime64[s]", copy=False).view(np.int64)
        if np.isnat(cells).any():
            seconds = np.where(np.isnat(cells), np.nan, seconds)
        return dict.fromkeys(orders, column.by_row(seconds))
    column = column.distinct()
    values = as_list(column.values)
    is_spelled = np.array(
        [not pattern and isinstance(value, str) and bool(_YEAR_LAST.match(value)) for value in values], bool
    )
    others = np.flatnonzero(~is_spelled).tolist()
    numbers = np.full(len(values), np.nan)
    numbers[others] = [None if pattern else as_number(values[index]) for index in others]
    seconds = _counted_seconds(column, numbers).copy()
    for index in np.flatnonzero(np.isnan(numbers) & ~is_spelled).tolist():
        seconds[index] = _seconds_of(values[index], pattern)
    spelled = np.flatnonzero(is_spelled | ((seconds == _NOT_A_DATE) & np.isnan(numbers)))
    if pattern or not len(spelled):
        return dict.fromkeys(orders, column.by_row(seconds))
    readings = {}
    for order, parsed in parse_dates([str(values[index]) for index in spelled], orders).items():
        seconds[spelled] = np.nan_to_num(parsed, nan=_NOT_A_DATE)
        readings[order] = column.by_row(seconds)
    return readings


def _first_wrong(seconds: np.ndarray) -> int:
    """The first row that is no time that we can hold, or the number of rows."""
    if not len(seconds) or 0 <= float(seconds.min()) <= float(seconds.max()) <= _LAST_SECOND:  # unless one is NaN
        return len(seconds)
    wrong = (seconds < 0) | (seconds > np.float64(_LAST_SECOND))
    return int(wrong.argmax()) if wrong.any() else len(seconds)


def _refuse_doubt(column: Column, readings: dict[str, np.ndarray], one: str, other: str) -> None:
    if readings[one] is readings[other]:
        return
    differs = np.nan_to_num(readings[one]) != np.nan_to_num(readings[other])
    if differs.any():
        row = int(differs.argmax())
        first, second = (datetime.fromtimestamp(readings[order][row], UTC) for order in (one, other))
        raise column.error(
            row,
            f"may be {first:%d %B %Y} or {second:%d %B %Y}, and no other date settles it. "
            f"Set {column.table.option('date_format')} to {one} or {other}",
        )


def read_times(columns: Sequence[Column | int]) -> Times:
    """The times of one column after another, or NO_TIMES. A number stands for so many rows without a time.

    Day and month are told apart by all the columns together. Dates that still have two meanings are refused.
    """
    dated = {part: (column, readings_of(column)) for part, column in enumerate(columns) if isinstance(column, Column)}
    orders = list(ORDERS)
    for column, readings in dated.values():
        reach = {order: _first_wrong(readings[order]) for order in orders if order in readings}
        orders = [order for order in reach if reach[order] == len(column)]
        if not orders:  # blame the value that stopped the order which got furthest
            raise column.error(
                max(reach.values()),
                "is not a date from 1970 to 2106, or is not spelled like the others. "
                f"Correct it, give {column.table.option('date_format')}, or set {column.table.option('time')} to none",
            )
    parts = {}
    for part, (column, readings) in dated.items():
        for other in orders[1:]:
            _refuse_doubt(column, readings, orders[0], other)
        column.table.form.setdefault("date_format", orders[0] if len(orders) == 1 else "dates")
        seconds = readings[orders[0]]
        if seconds.dtype != np.uint32 or not column.table.is_file:  # never share the user's memory
            seconds = np.fmax(seconds, NO_TIME, out=np.empty(len(seconds), np.uint32), casting="unsafe")
        parts[part] = seconds
    if not any(times.any() for times in parts.values()):
        return NO_TIMES
    parts |= {part: np.zeros(rows, np.uint32) for part, rows in enumerate(columns) if isinstance(rows, int)}
    return joined([parts[part] for part in sorted(parts)])
