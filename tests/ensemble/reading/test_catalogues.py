"""Titles, attributes, candidates and exclusions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ensemble.data.reading import Input, read_attributes, read_selection, read_titles
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from support import SHARED_DATA, needs_shared_data

KNOWN = Vocabulary(["21", "22", "23"])
TITLES = {"21": "Kite", "22": "Lamp, The"}


@pytest.mark.parametrize(
    "content",
    [
        'book_id,isbn,title\n21,111,Kite\n22,222,"Lamp, The"\n',
        'book_id,isbn,title\n1,21,Kite\n2,22,"Lamp, The"\n',
        'work,code,title\n1,21,Kite\n2,22,"Lamp, The"\n',
        "item_id:token\tmovie_title:token_seq\trelease_year:token\n21\tKite\t1999\n22\tLamp, The\t2003\n",
        "Kite;21\nLamp, The;22\n",
        '{"id": 21, "name": "Kite"}\n{"id": 22, "name": "Lamp, The"}\n',
    ],
)
def test_titles_come_from_the_column_whose_ids_match(write, content):
    assert read_titles(write(content), known_ids=KNOWN) == TITLES


def test_netflixs_titles(write):
    path = write("21,1999,Kite\n22,NULL,Lamp, The\n", "movie_titles.csv")
    assert read_titles(path) == {"21": "Kite (1999)", "22": "Lamp, The"}


def test_titles_that_match_nothing_are_reported(write, caplog):
    read_titles(write("item,title\n7,Kite\n"), known_ids=KNOWN)
    assert "such as '7', is a known item, such as '21'" in caplog.text


FILMS = pd.DataFrame(
    {
        "title": ["Kite", None, "1984"],
        "item": [22, 21, 30],
        "year": [1999, np.nan, 1950],
        "released": pd.to_datetime(["1999-01-31", None, "1950-06-01"]),
        "code": ["02138", "10001", None],
    }
)


def assert_films(table):
    assert table.ids.ids == ["22", "21", "30"]
    assert list(table.columns) == ["title", "year", "released", "code"]
    assert table.columns["title"].tolist() == ["Kite", None, "1984"]
    assert table.columns["code"].tolist() == ["02138", "10001", None]
    np.testing.assert_array_equal(table.columns["year"], [1999, np.nan, 1950], strict=True)
    dates = np.array(["1999-01-31", "NaT", "1950-06-01"], "datetime64[s]")
    np.testing.assert_array_equal(table.columns["released"], dates, strict=True)


@pytest.mark.parametrize(
    "content",
    [
        FILMS.to_csv(),
        FILMS.to_csv(index=False, sep=";", decimal=",", date_format="%d-%b-%Y"),
        FILMS.to_json(orient="records", date_format="iso"),
        FILMS.to_parquet(),
    ],
    ids=["csv", "spreadsheet", "json", "parquet"],
)
def test_attributes_from_a_file(write, content):
    assert_films(read_attributes(write(content), "item", known_ids=KNOWN))


@pytest.mark.parametrize(
    "source", [FILMS, FILMS.set_index("item"), FILMS.set_index("item").rename_axis(None), pl.from_pandas(FILMS)]
)
def test_attributes_from_a_frame(source):
    table = read_attributes(source, "item", known_ids=KNOWN)
    assert_films(table)
    assert table.ids.whole_numbers


@pytest.mark.parametrize("form", ["frame", "arrays", "polars", "parquet", "json"])
def test_lists_and_embeddings(write, form):
    frame = pd.DataFrame({"id": [1, 2, 3], "tags": [["a", "b"], None, ["c"]], "vector": [[0.5, 1.0], None, [2.0, 3.0]]})
    sources = {
        "frame": frame,
        "arrays": frame.assign(vector=[np.float32([0.5, 1]), np.nan, np.float32([2, 3])]),
        "polars": pl.from_pandas(frame).cast({"vector": pl.Array(pl.Float32, 2)}),
        "parquet": write(frame.to_parquet(), "a.parquet"),
        "json": write(frame.to_json(orient="records"), "a.json"),
    }
    columns = read_attributes(sources[form], "user").columns
    assert columns["tags"].tolist() == [["a", "b"], None, ["c"]]
    np.testing.assert_array_equal(columns["vector"], np.float32([[0.5, 1], [np.nan] * 2, [2, 3]]), strict=True)


@pytest.mark.usefixtures("small_blocks")
def test_all_rows_and_parts_decide_what_a_column_holds(write):
    lines = "".join(f"{n},{n},{n},{n}\n" for n in range(1, 2000))
    parts = [write(f"id,a,b,c\n{lines}2000,1.5,n/a,x\n", "1.csv"), write("id,a,b,c\n1,7,8,9\n", "2.csv")]
    for source in (parts[0], parts):
        columns = read_attributes(source, "item").columns
        assert [column.dtype.kind for column in columns.values()] == ["f", "f", "O"]
        assert (columns["a"][-1], np.isnan(columns["b"][-1]), columns["c"][1]) == (1.5, True, "2")
    assert columns["a"][0] == 7


def test_attributes_of_unknown_ids_are_refused_with_examples(write):
    with pytest.raises(InputError, match=r"such as '7', is a known item, such as '21'.*--item-attributes-option item"):
        read_attributes(write("item,genre\n7,Drama\n"), "item", known_ids=KNOWN)


def test_attribute_dates_with_two_meanings(write):
    path = write("user,born\n1,01/02/1950\n")
    with pytest.raises(InputError, match=r"line 2: '01/02/1950'.*--user-attributes-option date_format"):
        read_attributes(path, "user")
    assert str(read_attributes(Input(path, date_format="dmy"), "user").columns["born"][0]) == "1950-02-01T00:00:00"


@needs_shared_data
@pytest.mark.parametrize(
    ("path", "side", "count", "kinds"),
    [
        ("ml-1m/movies.dat", "item", 3883, "OO"),
        ("ml-1m/users.dat", "user", 6040, "OffO"),
        ("ml-1m/films.csv.gz", "item", 3883, "OOfO"),
        ("ml-100k/u.item", "item", 1682, "OMfO" + "f" * 19),
        ("ml-100k/u.user", "user", 943, "fOOO"),
    ],
)
def test_movielens_attributes(path, side, count, kinds):
    table = read_attributes(SHARED_DATA / path, side, known_ids=Vocabulary(np.arange(1, 900)))
    assert (len(table.ids), table.ids.ids[0]) == (count, "1")
    assert "".join(column.dtype.kind for column in table.columns.values()) == kinds


@pytest.mark.parametrize(
    "content", ["21\n\n23\n", "movieId\n21\n23\n", "title,item\nA,21\nB,23\n", "21,Kite\n23,Moss\n", "sku name\n21\n23"]
)
def test_a_list_of_items_for_all_users(write, content):
    assert read_selection(write(content), KNOWN).ids == ["21", "23"]


def test_items_with_spaces_in_their_ids(write):
    known = Vocabulary(["Toy Story", "Blade Runner"])
    assert read_selection(write("Toy Story\nBlade Runner\n"), known) == known


@pytest.mark.parametrize("content", ["user,item\n7,21\n22,23\n", "7,21\n22,23\n", "7 21 4.5\n22 23 3\n"])
def test_items_for_each_user(write, rows, content):
    assert rows(read_selection(write(content), KNOWN)) == [("7", "21"), ("22", "23")]


def test_a_stray_word_among_numbers_is_reported(write, caplog):
    path = write('item,price\n1,"1,200.25"\n2,3\n3,unknown\n')
    assert read_attributes(path, "item").columns["price"].dtype == object
    assert "took 'price' as text, since it holds 'unknown'" in caplog.text
    assert read_attributes(Input(path, missing="unknown"), "item").columns["price"][:2].tolist() == [1200.25, 3]
