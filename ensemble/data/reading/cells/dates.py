"""The usual spellings of one date."""

import contextlib
import functools
import re
from datetime import UTC, date, datetime

from members.data import DAY

ORDERS = ("dmy", "mdy", "ymd")  # of the day, month and year in a date such as 01/02/03

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: month for month, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_OPEN = re.compile(r"(?<![\d:])\d\d?[-/., ]+\d\d?[-/., ]+\d")
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *")
_CLOCK = re.compile(
    r"(?:t| at |[ ,]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:([-+])(\d\d):?(\d\d)?)?"
)
_PART = r"([a-z]+|\d+)(?:st|nd|rd|th)?"
_DAY = re.compile(rf"{_PART}[-/., 年]+{_PART}[-/., 月]+{_PART}[.日]?")
_FIRST_DAY = date(1970, 1, 1).toordinal()


def seconds_of(moment: date) -> float:
    """Seconds since 1970. A time without a zone is taken as UTC, whatever the machine's zone."""
    if not isinstance(moment, datetime):
        return (moment.toordinal() - _FIRST_DAY) * DAY
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


@functools.lru_cache(maxsize=1 << 16)
def _parse_day(text: str, order: str) -> float:
    match = _DAY.fullmatch(_WEEKDAY.sub("", text))
    if not match:
        raise ValueError(text)
    parts = match.groups()
    if parts[0].isalpha():
        order = "mdy"
    elif len(parts[0]) == 4:
        order = "ymd"
    elif parts[1].isalpha():
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2 or len(month) > 9:
        raise ValueError(text)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 70 else 2000
    return seconds_of(date(century + int(year), _MONTHS.get(month) or int(month), int(day)))


def parse_date(text: str, order: str) -> float:
    """Seconds since 1970, or a ValueError. `order` counts only where the spelling leaves it open."""
    if _ISO.match(text):
        with contextlib.suppress(ValueError):
            return seconds_of(datetime.fromisoformat(text))
    text = text.strip().lower()
    clock = _CLOCK.search(text)
    if not clock:
        return _parse_day(text, order)
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("0")
    if int(hour) > (23 if half == "0" else 12) or int(minute) > 59 or int(second) > 60:
        raise ValueError(text)
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
    offset = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    day = _parse_day(text[: clock.start()] + text[clock.end() :], order)
    return day + (hours * 60 + int(minute) - offset) * 60 + int(second)


def depends_on_order(value: object) -> bool:
    return isinstance(value, str) and not _ISO.match(value) and bool(_OPEN.search(value))
