"""The usual spellings of dates, which DuckDB parses."""

import re

import numpy as np

from ensemble.data.reading.engine import arrow_to_numpy, connected

# Of the day, month and year in a date such as 01/02/03, once its parts are set off by single spaces.
ORDERS = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}

_IN_ANY_ORDER = ["%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y", "%Y %b %d"]
_CLOCK = (
    r"(?:t| at |[ ,]+)(\d\d?):([0-5]\d)(?::([0-6]\d)(?:[.,]\d+)?)?\s*(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:([-+])(\d\d):?(\d\d)?)?"
)
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_NOT_NEEDED = rf"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(?:st|nd|rd|th)|({_MONTH})[a-z]*"
_PART = rf"(?:\d{{1,4}}(?:st|nd|rd|th)?|(?:{_MONTH})[a-z]*)"
DATE = re.compile(rf"(?:[a-z]+,? )?{_PART}[-/., 年]+{_PART}[-/., 月]+\d\d?(?:\d\d)?(?![\d-])", re.IGNORECASE)

# Texts become their day, still as text, and the seconds into it.
_SPLIT = """
WITH lowered AS (SELECT lower(trim(text)) AS text FROM texts),
parts AS (
    SELECT regexp_replace(text, $clock, '') AS day,
        regexp_extract(text, $clock, ['hour', 'minute', 'second', 'half', 'sign', 'zone', 'zone_minute']) AS clock
    FROM lowered),
numbers AS (
    SELECT day, ('0' || clock.hour)::INT AS hour,
        CASE clock.half WHEN '' THEN hour WHEN 'a' THEN hour % 12 ELSE hour % 12 + 12 END AS hours,
        (clock.sign || '1')::INT * (('0' || clock.zone)::INT * 60 + ('0' || clock.zone_minute)::INT) AS zone_minutes,
        (hours * 60 + ('0' || clock.minute)::INT - zone_minutes) * 60 + ('0' || clock.second)::INT AS seconds
    FROM parts)
SELECT day, CASE WHEN hour < 24 THEN seconds END AS seconds FROM numbers"""

_DAYS = r"""
WITH spaced AS (
    SELECT trim(regexp_replace(regexp_replace(day, $not_needed, '\1\2', 'g'), '[-/., 年月日\pZ]+', ' ', 'g')) AS day
    FROM days)
SELECT epoch(CASE WHEN regexp_matches(day, '^\d{4} \d') THEN try_strptime(day, '%Y %m %d')
    ELSE try_strptime(day, $patterns) END) FROM spaced"""


def parse_dates(texts: list[str], orders: list[str]) -> dict[str, np.ndarray]:
    """Seconds since 1970 under each order, which counts only where the spelling leaves it open. NaN for no date."""
    import pyarrow as pa

    readings = {}
    with connected() as connection:
        connection.register("texts", pa.table({"text": texts}))
        split = connection.sql(_SPLIT, params={"clock": _CLOCK}).to_arrow_table()
        days = split["day"].dictionary_encode().combine_chunks()
        connection.register("days", pa.table({"day": days.dictionary}))
        for order in orders:
            parameters = {"not_needed": _NOT_NEEDED, "patterns": ORDERS[order] + _IN_ANY_ORDER}
            midnights = arrow_to_numpy(connection.sql(_DAYS, params=parameters).to_arrow_table().column(0))
            readings[order] = midnights[arrow_to_numpy(days.indices)] + arrow_to_numpy(split["seconds"])
    return readings
