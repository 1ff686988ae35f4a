import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ensemble.data.reading import id_column, queries_from_columns, read_queries, read_titles
from ensemble.errors import InputError


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,x\nb,y\n\na,x\n", [("a", "x"), ("b", "y"), ("a", "x")]),
        ("ann,B00X\nbob,55\n", [("ann", "B00X"), ("bob", "55")]),
        ("ann,B00X,1970-01-02\nbob,55,\n", [("ann", "B00X", 86400), ("bob", "55", 0)]),
        ("Kunde,Artikel\n1,55\n", [("1", "55")]),
        ("1 2", [("1", "2")]),
        ("Item;User\nx;a\n", [("a", "x")]),
        ("1\t2\t5\n", [("1", "2")]),
        ("1\t2\t5\t887431973\n", [("1", "2", 887431973)]),
        ("1,2,887431973\n1,3,\n", [("1", "2", 887431973), ("1", "3", 0)]),
        ("1,2,1970-01-02\n", [("1", "2", 86400)]),
        ("user,item,rating\na,x,?!\n", [("a", "x")]),
        ("user,item\n", []),
        ("", []),
    ],
)
def test_pairs_from_a_file(write, rows, content, expected):
    assert rows(read_queries(write(content))) == expected


def test_no_pair_is_left_out(write):
    with pytest.raises(InputError, match="line 1 has no item"):
        read_queries(write("ann,\nbob,x\n"))
    with pytest.raises(InputError, match="row 2 has no user"):
        read_queries([(1, 2), (None, None)])


@pytest.mark.parametrize("column", [list, tuple, iter, np.array, pd.Series, pd.Index, pl.Series, pa.array])
@pytest.mark.parametrize("ids", [[7, 12, 7], [7.0, 12.0, 7.0], ["7", "12", "7"]])
def test_columns_of_any_library(rows, column, ids):
    assert rows(queries_from_columns(column(ids), "x")) == [("7", "x"), ("12", "x"), ("7", "x")]
    vocabulary, positions = id_column(column(ids * 300))
    assert (vocabulary.ids, positions.tolist()) == (["7", "12"], [0, 1, 0] * 300)


def test_single_values_go_with_every_entry(rows):
    assert rows(queries_from_columns(np.int64(1), "xy", [5, None])) == [("1", "xy", 5), ("1", "xy", 0)]
    assert rows(queries_from_columns([], "x", [])) == []
    with pytest.raises(InputError, match="2 users, 3 items"):
        queries_from_columns([1, 2], [1, 2, 3])
    with pytest.raises(InputError, match="items, entry 2: 'None' is not an id"):
        queries_from_columns([1, 2], [1, None])


def test_reading_text_imports_only_what_it_needs(write):
    few = write("user,item,date\n1,2,2020-01-01\n", "few.csv")
    many = write("".join(f"{n},2,3,{'2020-01-01' if n % 9 else ''}\n" for n in range(9000)), "many.csv")
    script = """if True:
        import sys
        def loaded(): print(*sorted({"duckdb", "numpy", "pandas", "pyarrow"} & set(sys.modules)))
        from ensemble.data.reading import ReadOptions; loaded()
        from ensemble.data.reading import read_queries, read_ratings
        read_queries(sys.argv[1]); loaded()
        read_ratings(sys.argv[2]); loaded()
    """
    result = subprocess.run([sys.executable, "-c", script, few, many], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["", "numpy", "duckdb numpy pyarrow"]


TITLES = {"1": "Léon, the Film (1994)", "20": '"Quoted" Cats'}


@pytest.mark.parametrize(
    "content",
    [
        '1::Léon, the Film (1994)::A|B|C|D\n20::"Quoted" Cats::A|B|C|D\n',
        '1|Léon, the Film (1994)|01-Jan-1995||0|1\n20|"Quoted" Cats|01-Jan-1995||0|1\n',
        'movieId,title,genres\n1,"Léon, the Film (1994)",A|B\n20,"""Quoted"" Cats",A\n30,,A\n',
        'Name\tYear\tID\nLéon, the Film (1994)\t1994\t1\n"""Quoted"" Cats"\t1998\t20\n',
    ],
)
def test_titles_from_a_file(write, content):
    assert read_titles(write(content, encoding="latin-1")) == TITLES


@pytest.mark.parametrize(("content", "message"), [("movieId,genres\n1,A\n", "--title"), ("", "holds no titles")])
def test_a_file_without_titles_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_titles(write(content))


def test_titles_from_objects():
    columns = {"title": list(TITLES.values()), "item_id": [1.0, 20.0]}
    series = pd.Series(columns["title"], [1, 20])
    for source in (TITLES, series.to_dict(), series, columns, pd.DataFrame(columns), list(TITLES.items())):
        assert read_titles(source) == TITLES
