import numpy as np
import pytest

from ensemble.data.reading import ReadOptions, read_queries, read_ratings, read_titles
from ensemble.errors import InputError
from support import SHARED_DATA, needs_shared_data

pytestmark = needs_shared_data


@pytest.mark.parametrize(
    ("path", "counts", "dated"),
    [
        ("ml-1m/ratings.dat", (1_000_209, 6040, 3706), True),
        ("ml-100k/u.data", (100_000, 943, 1682), True),
        ("ml-latest-small", (100_004, 671, 9066), True),
        ("filmtrust/ratings.txt", (35_497 - 3, 1508, 2071), False),
        ("amazon/digital_music.csv", (64_706, 5541, 3568), True),
        ("jester/jester_dataset_1_3.zip", (616_912, 24_938, 100), False),
        pytest.param("jester", (4_136_360, 73_421, 100), False, marks=pytest.mark.slow),
    ],
)
def test_published_counts(path, counts, dated):
    ratings = read_ratings(SHARED_DATA / path)
    assert (len(ratings), len(ratings.user_ids), len(ratings.item_ids)) == counts
    assert ratings.pairs.dated == dated


def test_a_test_file_as_ratings_and_as_queries(rows):
    path = SHARED_DATA / "ml-100k/u1.test"
    expected = [(str(user), str(item), rating, time) for user, item, rating, time in np.loadtxt(path, int)]
    assert rows(read_ratings(path)) == expected
    assert rows(read_queries(path)) == [(user, item, time) for user, item, _, time in expected]


def test_book_crossings_zeros_are_unrated():
    with pytest.raises(InputError, match="--unrated"):
        read_ratings(SHARED_DATA / "book-crossing")
    ratings = read_ratings(SHARED_DATA / "book-crossing", ReadOptions(unrated=0))
    assert (len(ratings) + len(ratings.unrated), ratings.values.min()) == (39_268, 1)
    assert (len(ratings.user_ids), len(ratings.item_ids)) == (4287, 29_248)


@pytest.mark.parametrize(("folder", "count"), [("ml-1m", 3883), ("ml-100k", 1682), ("ml-latest-small", 9125)])
def test_titles(folder, count):
    titles = read_titles(SHARED_DATA / folder)
    assert len(titles) == count
    assert "Misérables, Les (1995)" in titles.values()
