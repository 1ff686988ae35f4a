import numpy as np
import pandas as pd
import pytest

from ensemble.data.reading import ReadOptions, read_ratings
from ensemble.errors import InputError
from support import command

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


BY_ITEM = ",ada,bram,cleo,dov,edda,finn\nKite,5,,3,4,,1\nLamp,,4,2,,5,2\nMoss,1,2,,4,4,\n"


@pytest.mark.parametrize(("corner", "options"), [("movie", {}), ("movie", {"item": "movie"}), ("", {"item": 1})])
def test_a_row_per_item(write, rows, corner, options):
    ratings = read_ratings(write(corner + BY_ITEM), ReadOptions(**options))
    assert (len(ratings.user_ids), ratings.item_ids.ids) == (6, ["Kite", "Lamp", "Moss"])
    assert rows(ratings)[0] == ("ada", "Kite", 5)


def test_without_a_corner_the_rows_are_said_to_be_taken_for_users(write):
    assert "users such as 'Kite', 'Lamp', items such as 'ada'" in command("inspect", write(BY_ITEM)).out


@pytest.mark.parametrize(
    ("content", "counts"),
    [
        ("Critic,Kite,Lamp,Moss,Nook,Oar\nada,5,,3,4,\nbram,,4,2,,1\ncleo,1,2,,4,4\n", (10, 3, 5)),
        ("Person,Kite,Lamp,Moss,Nook,town\nada,5,,3,4,Eastby\nbram,,4,2,,Westby\ncleo,1,2,,4,Eastby\n", (8, 3, 4)),
        ("Timestamp,Name,Age,Kite,Lamp,Moss\n2024-01-31,ada,31,5,,3\n2024-01-31,bram,52,,4,2\n", (4, 2, 3)),
        ("Name,Kite,Lamp,Moss,Years here\nada,5,,3,31\nbram,,4,2,12\n", (4, 2, 3)),
    ],
)
@pytest.mark.parametrize("matrix", [None, True])
def test_a_surveys_other_columns_are_not_items(write, content, counts, matrix):
    ratings = read_ratings(write(content), ReadOptions(matrix=matrix))
    assert (len(ratings), len(ratings.user_ids), len(ratings.item_ids)) == counts


def test_a_pivoted_frames_numbers_are_whole_number_ids():
    frame = pd.DataFrame({"user": [1, 1, 2], "item": [0, 2, 1], "rating": 3})
    ratings = read_ratings(frame.pivot(index="user", columns="item", values="rating"))
    assert ratings.user_ids.whole_numbers
    assert ratings.item_ids.texts(ratings.pairs.items).tolist() == ["0", "2", "1"]


def test_rising_numbers_beside_any_corner_are_a_header(write, rows):
    assert rows(read_ratings(write("Kunde,10,20,30\nann,5,,0\nbob,,2,\n"), ReadOptions(matrix=True))) == ROWS


def test_a_matrix_of_thousands_of_columns(write, rows):
    header = "user," + ",".join(f'"Film, {n}"' for n in range(3000))
    text = f"Survey\n{header}\nann,5{',' * 2999}4\nbob,,2\n"
    assert rows(read_ratings(write(text))) == [("ann", "Film, 0", 5), ("ann", "Film, 2999", 4), ("bob", "Film, 1", 2)]
