"""Rows without a rating: purchases, clicks and plays."""

import pytest

from ensemble.data.reading import ReadOptions, read_events, read_ratings, with_events
from ensemble.errors import InputError
from support import command

NOON = 1_700_000_000


def events(ratings):
    pairs = ratings.unrated
    columns = [ratings.user_ids.texts(pairs.users), ratings.item_ids.texts(pairs.items), ratings.unrated_weights]
    columns += [pairs.times] if pairs.dated else []
    return list(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("user,item\na,x\nb,x\n\na,x\n", [("b", "x", 1), ("a", "x", 2)]),
        ("a,x\nb,y\n", [("a", "x", 1), ("b", "y", 1)]),
        (f"1,2,{NOON + 5}\n1,2,{NOON}\n", [("1", "2", 2, NOON + 5)]),
        ("user,item,plays\na,x,300\na,x,2\nb,x,\nc,x,0\n", [("a", "x", 302), ("b", "x", 1)]),
        ("user,item,event\na,x,view\na,x,Add to cart\nb,x,purchase\n", [("a", "x", 4), ("b", "x", 5)]),
        ("user,item,event,quantity\na,x,purchase,2\n", [("a", "x", 10)]),
        (f"a,x,view,{NOON}\nb,x,buy,{NOON}\n", [("a", "x", 1, NOON), ("b", "x", 5, NOON)]),
        (f"timestamp,visitorid,event,itemid,transactionid\n{NOON},7,view,8,\n", [("7", "8", 1, NOON)]),
    ],
)
def test_a_file_without_ratings_is_events(write, content, expected):
    ratings = read_ratings(write(content))
    assert events(ratings) == expected
    assert len(ratings) == len(ratings.values) == 0
    assert ratings.unrated_weights.dtype == "float32"


def test_rows_in_memory_are_events():
    assert events(read_ratings([("zoe", "Alien")])) == [("zoe", "Alien", 1)]


@pytest.mark.parametrize("content", ["user,item,plays,note\na,x,7,4\n", "user,item,verdict\na,x,good\nb,x,bad\n"])
def test_a_column_that_may_be_the_rating_stops_the_reading(write, content):
    with pytest.raises(InputError, match=r"--rating-column.*--weight-column.*--events"):
        read_ratings(write(content))
    assert events(read_ratings(write(content), ReadOptions(events=True)))[0][:2] == ("a", "x")


def test_a_column_can_be_named_as_the_rating_or_the_weight(write, rows):
    path = write("user,item,plays,note\na,x,7,4\n")
    assert rows(read_ratings(path, ReadOptions(rating="plays"))) == [("a", "x", 7)]
    assert events(read_ratings(path, ReadOptions(weight="note"))) == [("a", "x", 4)]


def test_words_can_be_given_weights(write):
    path = write("user,item,event\na,x,view\nb,x,Refund\nc,x,swipe\n")
    with pytest.raises(InputError, match=r"line 3: 'Refund'.*--event-weights"):
        read_ratings(path)
    ratings = read_ratings(path, ReadOptions(event_weights="view=0.5, refund=0,swipe=2"))
    assert events(ratings) == [("a", "x", 0.5), ("c", "x", 2)]


def test_stars_and_events_mix_and_a_rating_wins(write, rows):
    one_file = write("user,item,event,rating\na,x,rate,4\na,x,view,\na,y,buy,\nb,y,,\n")
    two_files = [write("a,x,4\n", "stars.csv"), write("user,item,count\na,x,1\na,y,5\n", "plays.csv")]
    added = with_events(
        read_ratings([("a", "x", 4), ("a", "y", 0)], ReadOptions(unrated=0)), read_ratings([("a", "x")])
    )
    added = with_events(added, read_events([("a", "y", 3)] * 4))
    for ratings in (read_ratings(one_file), read_ratings(two_files), added):
        assert rows(ratings) == [("a", "x", 4)]
        assert events(ratings) == [("a", "y", 5)]


def test_inspect_shows_events(write):
    shown = command("inspect", write("user,item,plays\na,x,1\nb,x,3\n")).out
    assert "Events   2, with weights from 1 to 3, mean 2" in shown
    assert "weight: 'plays'" in shown


@pytest.mark.parametrize(("count", "decimal"), [("1.500", ","), ("1,500", "."), ("1\u00a0500", None)])
def test_counts_with_a_thousands_separator(write, count, decimal):
    path = write(f"user;item;plays\na;x;{count}\na;y;3\n")
    if decimal:
        with pytest.raises(InputError, match=r"line 2.*--decimal"):
            read_ratings(path)
    assert read_ratings(path, ReadOptions(decimal=decimal)).unrated_weights.tolist() == [1500, 3]


def test_events_to_add_may_be_none(write, rows):
    ratings = read_ratings([("a", "x", 4)])
    for source in ([], write("user,item\n"), {"user": [], "item": []}):
        assert rows(with_events(ratings, read_events(source))) == [("a", "x", 4)]
