from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from ensemble.data.reading import ReadOptions, queries_from_columns, read_ratings
from ensemble.errors import InputError

MIDNIGHT = int(datetime(2024, 1, 31, tzinfo=UTC).timestamp())
EVENING = MIDNIGHT + 18 * 3600 + 30 * 60


@pytest.fixture
def times(write):
    def times(texts, **options):
        lines = "".join(f"a;{item};3;{text}\n" for item, text in enumerate(texts))
        return read_ratings(write("user;item;rating;date\n" + lines), ReadOptions(**options)).pairs.times.tolist()

    return times


DAYS = "2024-01-31|2024/1/31|31/01/2024|1/31/2024|1/31/24|31.01.2024|31 Jan 2024|31-Jan-24|January 31st, 2024"
DAYS += "|01 31, 2024|20240131|45322|2024年1月31日"
MOMENTS = f"{EVENING}|{EVENING}.25|{EVENING}123|{EVENING}123456|{EVENING}123456789|{EVENING:,}|45322.7708333333"
MOMENTS += "|2024-01-31 18:30|2024-01-31T18:30:00.5Z|2024-01-31T20:30:00+02:00|2024-01-31 18:30:00 UTC"
MOMENTS += "|1/31/2024 6:30 PM|Wed, 31 Jan 2024 13:30:00 -0500|Wed Jan 31 18:30:00 +0000 2024"


@pytest.mark.parametrize(
    ("text", "expected"),
    [(text, MIDNIGHT) for text in DAYS.split("|")] + [(text, EVENING) for text in MOMENTS.split("|")],
)
@pytest.mark.usefixtures("small_blocks")
def test_the_usual_spellings(times, text, expected):
    assert times([text, ""] * 300) == [expected, 0] * 300


def test_day_and_month_are_never_guessed(times):
    with pytest.raises(InputError, match=r"line 3: '01/02/2024' may be 01 February 2024 or 02 January 2024.*--date-f"):
        times(["01/01/2024", "01/02/2024"])
    assert times(["01/02/2024"], date_format="dmy") == [MIDNIGHT + 86400]
    assert times(["01/02/2024"], date_format="%m/%d/%Y") == [MIDNIGHT - 29 * 86400]
    with pytest.raises(InputError, match="31 January 2024 or 24 January 2031"):
        times(["31/01/24"])


@pytest.mark.usefixtures("small_blocks")
def test_one_late_date_settles_the_order(times):
    assert times(["01/02/2024"] * 2000 + ["31/01/2024"])[0] == MIDNIGHT + 86400
    assert times(["01/02/2024"] * 2000 + ["01/31/2024"])[0] == MIDNIGHT - 29 * 86400


@pytest.mark.parametrize(
    "wrong", ["01/31/2024", "30/02/2024", "soon", "1969-12-31", "-5", "5000000000", "31/1/24 25:00"]
)
def test_a_wrong_date_is_named(times, wrong):
    with pytest.raises(InputError, match=f"line 3: '{wrong}'"):
        times(["31/01/2024", wrong])


def test_an_empty_column_of_times_is_no_dates(times):
    assert times(["", "n/a"]) == []


def test_an_unknown_date_format_is_refused(times):
    with pytest.raises(InputError, match="one of dmy, mdy"):
        times(["1"], date_format="DD/MM/YYYY")


def test_times_in_memory():
    zoned = datetime(2024, 1, 31, 19, 30, tzinfo=timezone(timedelta(hours=1)))
    mixed = [EVENING, zoned, np.datetime64("2024-01-31T18:30"), "2024-01-31 18:30", date(2024, 1, 31), None, np.nan]
    assert queries_from_columns("a", "x", mixed).pairs.times.tolist() == [EVENING] * 4 + [MIDNIGHT, 0, 0]
    typed = np.array(["2024-01-31T18:30", "NaT"], "datetime64[ns]")
    assert queries_from_columns("a", "x", typed).pairs.times.tolist() == [EVENING, 0]
