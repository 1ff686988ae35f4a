import numpy as np
import pandas as pd
import pytest

from ensemble.data.reading import ReadOptions, read_ratings
from ensemble.errors import InputError

ROWS = [("ann", "10", 5), ("ann", "30", 0), ("bob", "20", 2)]


@pytest.mark.parametrize("corner", ["", "userId", "user/movie"])
def test_a_labelled_matrix_with_gaps_needs_no_option(write, rows, corner):
    assert rows(read_ratings(write(f"{corner},10,20,30\nann,5,,0\nbob,NA,2,\ncat,,,\n"))) == ROWS


@pytest.mark.parametrize("values", ["rating", ["rating"]])
def test_a_pivoted_frame(rows, values):
    frame = pd.DataFrame(ROWS, columns=["user", "item", "rating"]).pivot(index="user", columns="item", values=values)
    assert rows(read_ratings(frame)) == ROWS


def test_a_likely_marker_must_be_named(write, rows):
    path = write("user,10,20,30\nann,5,99,0\nbob,99,2,99\n")
    with pytest.raises(InputError, match=r"commonest value is 99.*--missing"):
        read_ratings(path)
    assert rows(read_ratings(path, ReadOptions(missing="99"))) == ROWS
    assert len(read_ratings(path, ReadOptions(missing="none"))) == 6


def test_rows_that_start_with_their_count_are_numbered_on_through_the_parts(write, rows):
    parts = [write("2,99,0,99,99,-9.5\n0,99,99,99,99,99\n", "1.csv"), write("1,99,99,3,99,99\n", "2.csv")]
    assert rows(read_ratings(parts)) == [("1", "2", 0), ("1", "5", -9.5), ("3", "3", 3)]


def test_a_bare_matrix(write, rows):
    options = ReadOptions(matrix=True, missing=0)
    assert rows(read_ratings(write("5,0\n\n3,4\n"), options)) == [("1", "1", 5), ("2", "1", 3), ("2", "2", 4)]
    assert rows(read_ratings(np.array([[5, 0], [3, 4]]), options)) == [("0", "0", 5), ("1", "0", 3), ("1", "1", 4)]
    assert rows(read_ratings(write("A,B\n5,0\n3,0\n"), options)) == [("1", "A", 5), ("2", "A", 3)]
    assert rows(read_ratings(write("701,5,0\n702,0,4\n"), options)) == [("701", "1", 5), ("702", "2", 4)]
    with pytest.raises(InputError, match="--matrix"):
        read_ratings(write("5,0,3,0,1,2\n3,4,0,0,1,2\n"))


def test_a_rating_per_row_under_odd_names_is_no_matrix(write, rows):
    assert rows(read_ratings(write("user,venue,points\n1,7,3\n2,8,\n"))) == [("1", "7", 3)]
