"""Files as other programs and sites export them. All the data is invented."""

import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ensemble.data.reading import ReadOptions, read_export, read_queries, read_ratings
from ensemble.data.reading.engine import fetch_rows
from ensemble.data.summary import opening_lines
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.kernels.threads import using_threads
from support import command

REVIEWS = [
    {"rating": 5, "title": "Sturdy", "images": [], "asin": "K1-RED", "parent_asin": "K1", "user_id": "ada"},
    {"rating": 2, "title": "Too\nsmall", "images": [{"a": 1}], "asin": "K1-BLUE", "parent_asin": "K1", "user_id": "bo"},
    {"rating": 4.5, "title": "Bright", "images": [], "asin": "L7", "parent_asin": "L7", "user_id": "ada"},
]
LINES = "".join(json.dumps(review | {"timestamp": 1_600_000_000_123}) + "\n" for review in REVIEWS)
BLOCKS = "1:\n11,3,2004-03-05\n12,5,2005-01-17\n2:\n11,4,2004-06-09\n13,2,2003-11-30\n"
STARS = pd.DataFrame({"user": np.arange(18) // 3 + 11, "item": np.arange(18) % 4 + 21, "rating": np.arange(18) % 5 + 1})


def counts(ratings):
    return len(ratings), len(ratings.user_ids), len(ratings.item_ids)


def zipped(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "content",
    [LINES, gzip.compress(LINES.encode()), LINES.encode("utf-16"), "[" + LINES.strip().replace("}\n{", "},\n{") + "]"],
    ids=["lines", "gzip", "utf-16", "array"],
)
def test_reviews_as_json(write, rows, content):
    expected = [("ada", "K1", 5), ("bo", "K1", 2), ("ada", "L7", 4.5)]
    assert rows(read_ratings(write(content))) == [(*row, 1_600_000_000) for row in expected]


def test_a_late_json_value_is_not_bent_to_the_type_of_the_first(write, rows):
    records = [{"user": n, "item": 1, "rating": 4} for n in range(3000)] + [{"user": "0012", "item": 1, "rating": 4.5}]
    assert rows(read_ratings(write("\n".join(map(json.dumps, records)))))[-1] == ("0012", "1", 4.5)
    records[-1]["rating"] = "good"
    with pytest.raises(InputError, match="row 3001: 'good' is not a rating"):
        read_ratings(write("\n".join(map(json.dumps, records))))


@pytest.mark.parametrize(
    ("content", "message"),
    [(LINES[:-20], r"ratings\.csv cannot be read.*Malformed JSON"), (STARS.to_json(), "holds several values")],
)
def test_json_that_is_no_table(write, content, message):
    with pytest.raises(InputError, match=message):
        read_ratings(write(content))


def test_names_are_never_code(write, rows):
    names = {"user": 'u"); DROP TABLE x; --', "item": "it's", "rating": "$path"}
    frame = STARS.rename(columns=names)
    for content in (frame.to_csv(index=False), frame.to_json(orient="records"), frame.to_parquet()):
        assert rows(read_ratings(write(content, "a'); --.csv"), ReadOptions(**names))) == rows(read_ratings(STARS))


def test_the_engine_loads_nothing_and_keeps_to_the_budget():
    names = ["autoinstall_known_extensions", "autoload_known_extensions", "threads", "memory_limit"]
    with using_threads(1):
        settings = fetch_rows("SELECT name, value FROM duckdb_settings() WHERE name IN $names", {"names": names})
    assert [dict(settings)[name] for name in names] == ["false", "false", "1", "512.0 MiB"]


@pytest.mark.parametrize("ending", ["csv", "snappy.parquet"])
def test_spark_folders(tmp_path, rows, ending):
    def save(frame, name):
        path = tmp_path / f"{name}.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        (path.parent / "_SUCCESS").touch()
        (path.parent / f".{path.name}.crc").write_bytes(b"crc")
        frame.to_csv(path, index=False) if ending == "csv" else frame.to_parquet(path, index=False)

    save(STARS[:0], "parts/part-00000-0f8fad5b-d9cb-469f-a165-70867728950e-c000")
    save(STARS, "parts/part-00001-7c9e6679-7425-40de-944b-e07fc1f90ae7-c000")
    (tmp_path / "parts" / f"part-00002-7c9e6679-7425-40de-944b-e07fc1f90ae7-c000.{ending}").touch()
    assert rows(read_ratings(tmp_path / "parts")) == rows(read_ratings(STARS))

    save(STARS, "by-year/year=2020/part-00000")
    save(STARS[:1].assign(user=17), "by-year/year=2021/part-00000")
    assert counts(read_ratings(tmp_path / "by-year")) == (19, 7, 4)

    save(STARS[["user", "item"]][:1], "log/date=2024-01-31/month=1/event=purchase/part-00000")
    save(STARS[["user", "item"]][1:2], "log/date=2024-02-01/month=2/event=view/part-00000")
    events = read_ratings(tmp_path / "log")
    assert events.unrated_weights.tolist() == [5, 1]
    assert events.unrated.times.tolist() == [1_706_659_200, 1_706_745_600]


def test_netflix_files_one_at_a_time_or_zipped(write, rows, tmp_path):
    ratings = read_ratings(write(BLOCKS, "combined_data_1.txt"))
    assert counts(ratings) == (4, 3, 2)
    assert rows(ratings)[0] == ("11", "1", 3, 1_078_444_800)
    first, second = BLOCKS.split("2:")
    members = {"combined_data_1.txt": first, "combined_data_2.txt": "2:" + second, "probe.txt": "1:\n11\n"}
    assert rows(read_ratings(zipped(tmp_path / "archive.zip", members | {"movie_titles.csv": ""}))) == rows(ratings)
    assert rows(read_ratings(write(first, "mv_0000001.txt"))) == rows(ratings)[:2]
    assert rows(read_queries(write("1:\n11,2004-03-05\n"))) == [("11", "1", 1_078_444_800)]
    with pytest.raises(InputError, match=r"ratings\.csv, line 3"):
        read_ratings(write(gzip.compress(BLOCKS.replace("12,5", "12,9").encode())))


def test_scripts_beside_the_ratings_are_not_ratings(tmp_path):
    members = {"ml/ratings.dat": "1::2::5::838985046\n", "ml/split_ratings.sh": "#!/bin/sh", "ml/tags.dat": ""}
    assert len(read_ratings(zipped(tmp_path / "ml-10m.zip", members))) == 1


@pytest.mark.parametrize("index", [False, True])
def test_pandas_numbered_header_is_not_data(write, rows, index):
    dated = STARS.assign(time=1_500_000_000)
    assert rows(read_ratings(write(dated.set_axis(range(4), axis=1).to_csv(index=index)))) == rows(read_ratings(dated))


def test_a_row_that_may_be_a_numbered_header_stops_the_reading(write):
    path = write(STARS.set_axis(range(3), axis=1).to_csv(index=False))
    with pytest.raises(InputError, match="--header"):
        read_ratings(path)
    assert [len(read_ratings(path, ReadOptions(header=header))) for header in (True, False)] == [18, 19]
    assert len(read_ratings(write("0,1,2\n0,2,5\n1,1,3\n"))) == 3


def test_a_date_that_means_never_moves_no_other(write):
    with pytest.raises(InputError, match="line 5: '99991231' is not a date"):
        read_ratings(write("user,item,rating,date\na,b,1,20240131\nc,d,3,20240201\ne,f,2,20230615\ng,h,2,99991231\n"))


def test_an_assumed_order_is_said_with_a_sample(write):
    path = write("B00Q,A1W,3.0,1400000000\nB01Q,A2W,2.0,1400086400\n")
    said = (
        "order was assumed: users such as 'B00Q', 'B01Q', items such as 'A1W', 'A2W'. If that is wrong, give --user-c"
    )
    assert said in command("inspect", path).out
    first, second = opening_lines(read_ratings(path))
    assert "user: 'column 1'" in first
    assert said in first
    assert second == "2 ratings from 2 to 3, by 2 users of 2 items, dated 2014-05-13 to 2014-05-14"
    swapped = read_ratings(path, ReadOptions(user=2, item=1))
    assert swapped.user_ids.ids == ["A1W", "A2W"]
    assert "assumed" not in opening_lines(swapped)[0]


@pytest.mark.parametrize(
    ("values", "marker", "left"), [([3, 0, 0] * 4 + [4, 0, 0, 5, 0, 0], 0, 6), ([-1, 10, 6, 8, 9, 9], -1, 15)]
)
def test_a_likely_marker_of_no_rating_stops_the_reading(values, marker, left):
    frame = STARS.assign(rating=np.resize(values, 18))
    with pytest.raises(InputError, match=rf"--unrated\) to {marker}\..*--scale\) to {marker} {max(values)}"):
        read_ratings(frame)
    assert len(read_ratings(frame, ReadOptions(unrated=marker))) == left
    assert len(read_ratings(frame, ReadOptions(scale=(marker, max(values))))) == 18


@pytest.mark.parametrize(
    "values", [[0, 0, 0, 1], [-1, 1], [-1, -1, -1, 0, 1], [-2, -1, 0, 0, 0, 1, 2], [0, 1, 2, 3, 4, 5]]
)
def test_thumbs_and_scales_round_zero_need_no_option(values):
    assert len(read_ratings(STARS.assign(rating=np.resize(values, 18)))) == 18


@pytest.mark.parametrize(
    "content",
    [
        "Date,Name,Year,Rating\n2024-01-05,21,1999,4.5\n,,,\n2024-02-11,23,1987,2\n",
        'Book Id,Title,ISBN,My Rating,Average Rating\n7,Kite,"=""21""",4.5,3.9\n8,Moss,"=""23""",2,4.1\n',
        "21,4.5\n23,2\n",
        "me,21,4.5\nme,23,2\n",
        "Kunde,Artikel,Note\nme,21,4.5\nme,23,2\n",
    ],
)
def test_one_persons_export(write, rows, content):
    ratings = read_export(write(content), "me", Vocabulary(["21", "22", "23", "24"]))
    assert [row[:3] for row in rows(ratings)] == [("me", "21", 4.5), ("me", "23", 2)]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("user,item\na,x\nTotal,y\n", "skipped the last row, 'Total'"),
        ("who,what\na,x\nb,y\n", "took 'who', 'what' as data. If it is a header, give the option header (--header)"),
        ("who,what\n1,2\n3,4\n", "took 'who' as the user, 'what' as the item"),
        ("My pairs\nuser,item\na,x\n", "skipped 1 row above the table"),
        ("user,item\na,x\n# more\nb,y\n", "skipped 1 comment, from line 3"),
    ],
)
def test_skipped_and_doubtful_pairs_are_reported(write, caplog, content, said):
    read_queries(write(content))
    assert said in caplog.text


def test_a_long_review_in_an_unused_column(write):
    assert len(read_ratings(write(STARS.assign(text='a, "b"\n' * 30_000)[:3].to_csv(index=False)))) == 3


@pytest.mark.parametrize("size", [2, 900])
@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_float32_ids_that_may_have_merged_are_refused(write, size, dtype):
    frame = pd.DataFrame({"user": pd.Series(np.arange(size) + 2**24, dtype=dtype), "item": 1, "rating": 3})
    for source in (frame, write(frame.to_parquet())):
        with pytest.raises(InputError, match="lost its last digits"):
            read_ratings(source)


def test_a_sheets_ids_of_sixteen_digits_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (["user", "item", "rating"], [123456789012345, 1, 3], [1234567890123450, 1, 3]):
        book.active.append(row)
    book.save(tmp_path / "ratings.xlsx")
    with pytest.raises(InputError, match=r"row 3: .* lost its last digits"):
        read_ratings(tmp_path / "ratings.xlsx")


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("dtype", ["period[M]", "category", object])
def test_periods_are_their_first_days(size, dtype):
    months = pd.Series([pd.Period("2024-02", "M")] * size).astype(dtype)
    ratings = read_ratings(pd.DataFrame({"user": range(size), "item": 1, "rating": 3, "date": months}))
    assert set(ratings.pairs.times) == {1_706_745_600}


@pytest.mark.parametrize("users", [["Ana", "ana", "Ana."], ["a b", "a\u00a0b"], ["O'Neil", "O\u2019Neil"]])
def test_look_alike_ids_stay_apart_and_are_reported(users):
    ratings = read_ratings([(user, "x", 3) for user in [*users, "Bo"]])
    assert ratings.user_ids.ids == [*users, "Bo"]
    assert ratings.notes == (f"Kept apart {len(users)} user ids that look alike, such as {repr(users)[1:-1]}",)


def test_an_id_that_may_stand_for_none_is_reported(write):
    assert "Took '#N/A' as one user's id" in read_ratings(write("#N/A,x,1\nbob,x,2\n")).notes[0]
