"""Delimited text as people save it."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ensemble.data.reading import ReadOptions, read_queries, read_ratings
from ensemble.data.reading.sources import records
from ensemble.errors import InputError

CLEAN = "user,item,rating\nann,0012,4.5\nbob,12,0\nann,12,-2\n"
BODY = CLEAN.split("\n", 1)[1]
ROWS = [("ann", "0012", 4.5), ("bob", "12", 0), ("ann", "12", -2)]
SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": BODY.replace(",", "|"),
    "double colons": BODY.replace(",", "::"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  ann   0012 4.5\n  bob   12   0  \n  ann   12   -2\n",
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "decimal comma, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal comma in quotes": CLEAN.replace("4.5", '"4,5"'),
    "space after comma": CLEAN.replace(",", ", ").replace("0012", '"0012"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte order mark": "\ufeff" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "My ratings, all of them\n\nExported:,2024\n" + CLEAN,
    "title, no header": "My own ratings\n\n" + BODY,
    "padded title": "Ratings,,\n,,\n" + CLEAN,
    "comments": "# made by hand\n" + CLEAN.replace("bob", "# more\nbob"),
    "empty rows": CLEAN.replace("bob", "\n,,\n  \nbob") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,2.5\n,,\n",
    "other names": "User-ID,Movie ID,Score (stars)\n" + BODY,
    "typed names": "user_id:token,item_id:token,rating:float\n" + BODY,
    "unknown names": "Kunde,Artikel,Note\n" + BODY,
    "prediction": "user,item,prediction\n" + BODY,
    "other order": "Score,title,movieId,userId\n4.5,A,0012,ann\n0,B,12,bob\n-2,B,12,ann\n",
    "pandas' index": ",user,item,rating\n0,ann,0012,4.5\n1,bob,12.0,0\n2,ann,12,-2\n",
    "R's row names": '"user","item","rating"\n"1","ann","0012",4.5\n"2","bob","12",0\n"3","ann","12",-2\n',
    "typographic": CLEAN.replace("-", "\u2212").replace("4.5", "\uff14.\uff15"),
    "reviews": 'user,item,rating,text\nann,0012,4.5,"a;b\nc, ""d"""\nbob,12,0,12" tall\nann,12,-2\n',
}


@pytest.fixture(autouse=True, params=["as a small file", "as a large file"])
def any_size(request, monkeypatch):
    """Small files take a shorter way, which must give the same."""
    if request.param == "as a large file":
        monkeypatch.setattr(records, "SMALL_BYTES", -1)


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_every_dialect_gives_the_same_ratings(write, rows, content):
    assert rows(read_ratings(write(content))) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["José", "£", "Müller\u2019s"])
def test_encodings(write, encoding, name):
    padding = "".join(f"{n},1,3\n" for n in range(9000))  # the telling byte comes late
    for before in ("", padding):
        assert read_ratings(write(f"{before}{name},1,3\n", encoding=encoding)).user_ids.ids[-1] == name


def test_an_encoding_can_be_named(write):
    path = write("Юля,1,3\n", encoding="cp1251")
    assert "--encoding" in read_ratings(path).notes[0]
    assert read_ratings(path, ReadOptions(encoding="cp1251")).user_ids.ids == ["Юля"]
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match="--encoding"):
            read_ratings(path, ReadOptions(encoding=encoding))


def test_options_override(write, rows):
    path = write("user~item~rating~mine~date\na~x~1~2~soon\n")
    options = ReadOptions(separator="~", user="ITEM", item=1, rating="4", time="none")
    assert rows(read_ratings(path, options)) == [("x", "a", 2)]
    assert rows(read_ratings(write("7,8,9\n1,2,3\n"), ReadOptions(header=True))) == [("1", "2", 3)]
    assert rows(read_ratings(write("a;x;1,250\n"), ReadOptions(decimal=","))) == [("a", "x", 1.25)]
    assert rows(read_ratings(write("a,x,1\na,y,skip\n"), ReadOptions(missing="skip"))) == [("a", "x", 1)]


def test_a_later_value_settles_the_decimal_mark(write):
    assert read_ratings(write("a;x;1,250\na;y;3,5\n")).values.tolist() == [1.25, 3.5]


def test_what_is_left_out_is_reported(write, rows):
    ratings = read_ratings(write("Export\nuser,item,rating\nz,y,\na,x,1\nb,x,N/A\nc,x\nTotal,,1\n"))
    assert rows(ratings) == [("a", "x", 1)]
    assert (ratings.user_ids.ids, ratings.item_ids.ids) == (["a"], ["x"])
    assert ratings.notes == (
        "ratings.csv: skipped 1 row above the table, starting with 'Export'",
        "ratings.csv: skipped the last row, 'Total'",
        "ratings.csv: left out 3 rows without a rating, from line 3",
    )


def test_odd_ids_stay_text(write):
    ratings = read_ratings(write('NA,1.10,1\n#1,1.1,2\n"a\\"b",1e+05,3\nJose\u0301,1.2e+01,3\nJosé,1e5,3\nSum,x,1\n'))
    assert ratings.user_ids.ids == ["NA", "#1", 'a"b', "José", "Sum"]
    assert ratings.item_ids.ids == ["1.10", "1.1", "100000", "12", "1e5", "x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "holds no ratings"),
        (CLEAN + "\ncat,7,good\n", "ratings.csv, line 6: 'good' is not a rating"),
        (CLEAN + "cat,7,1e99\n", "line 5: '(1e99|inf)' is not a finite rating"),
        (CLEAN + "cat,7,3,5\n", "line 5: .* has more fields than the table"),
        (CLEAN + ",7,3\n", "line 5 has no user"),
        (CLEAN + ",,3\n", "line 5 has no user"),
        ("1\n" + BODY, "line 1 has no item"),
        (BODY + CLEAN, "line 4: 'rating' is not a rating"),
        (CLEAN + 'cat,"7,3\ndan,8,4\n', "line 5: .* has a quote out of place"),
        (CLEAN + "cat,9.78044E+12,3\n", "line 5: .* lost its last digits"),
        ("a;x;1,250\n", "line 1: '1,250' may have a decimal mark .*--decimal"),
        ("user,rating,date\na,1,2020-01-01\n", "no column for the item.*--item"),
        ("user,item,price,year\na,x,1,2020\n", "no column has a usual name for the rating.*--rating"),
        ("user,book_id,movie_id,rating\na,x,y,1\n", "the item may be 'book_id' or 'movie_id'"),
        ("".join(f"{n},{n % 5},{n * 37}\n" for n in range(30)), "ratings may be column 3 or column 2"),
        ("".join(f"{n},7,{n},{n % 5}\n" for n in range(30)), "ratings may be column 3 or column 4"),
        ("a~x~1\n", "--separator"),
        ("<!DOCTYPE html>\n", "is not a table"),
        (bytes(range(256)) * 4, "is not text"),
    ],
)
def test_bad_files_are_refused_with_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(write(content))


def test_a_value_outside_a_declared_scale_is_refused(write):
    with pytest.raises(InputError, match="line 2: '1764' is outside the scale of 0 to 1"):
        read_ratings(write("1,1,0.05\n1,0,1764\n"), ReadOptions(scale=(0, 1)))


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
@pytest.mark.usefixtures("small_blocks")
def test_long_files_keep_order_and_line_numbers(write, rows, separator):
    rng = np.random.default_rng(0)
    expected = [(f"u{rng.integers(900)}", f"{n:05}", n % 9 / 2, 10**9 + n if n % 700 else 0) for n in range(5000)]
    lines = [separator.join(map(str, row)).removesuffix(f"{separator}0") + separator * (not row[3]) for row in expected]
    lines[2000:2000] = ["", "# a remark"]
    lines[4000:4000] = [""]
    assert rows(read_ratings(write("\n".join(lines)))) == expected
    lines[4500] = separator.join(["a", "b", "oops", "1"])
    with pytest.raises(InputError, match="line 4501: 'oops'"):
        read_ratings(write("\n".join(lines)))


@pytest.mark.usefixtures("small_blocks")
def test_quoted_line_breaks_survive_the_cuts_between_blocks(write, rows):
    expected = [(f'say "{n}",\n\nplease', str(n), 3) for n in range(3000)]
    text = io.StringIO()
    csv.writer(text).writerows([("user", "item", "rating"), *expected])
    assert rows(read_ratings(write(text.getvalue()))) == expected


@pytest.mark.usefixtures("small_blocks")
def test_an_unclosed_quote_swallows_no_rows(write):
    lines = ["user,item,rating,text"] + [f"{n},1,3,fine" for n in range(500)]
    lines[300] = '7,7,3,"never closed'
    with pytest.raises(InputError, match="line 301"):
        read_ratings(write("\n".join(lines)))


PIECES = [*',,,;\t |"\n\n\n#\\\0é', "::", "1", "2", "3.5", "99", "user", "item", "rating", "date", "1/2/2020", "Total"]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from([None, True]), st.sampled_from([None, True]))
def test_any_text_gives_sound_data_or_a_clear_error(write, pieces, matrix, header):
    for read in (read_ratings, read_queries):
        try:
            data = read(write("".join(pieces)), ReadOptions(matrix=matrix, header=header).shared())
        except InputError as error:
            assert "ratings.csv" in str(error)
        else:
            assert {*data.pairs.users, *getattr(data, "unrated", data.pairs).users} == set(range(len(data.user_ids)))
            assert np.isfinite(getattr(data, "values", 0)).all()


@pytest.mark.slow
def test_a_quote_that_stays_open_for_longer_than_any_line_swallows_no_rows(write):
    lines = "".join(f"{n},1,3,1000000000\n" for n in range(1000))
    with pytest.raises(InputError, match=r"line 1001\b"):
        read_ratings(write(lines + '7,"7,3,1\n' + lines * 2500))
