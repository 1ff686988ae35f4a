"""Objects in memory, and what becomes of repeated and unrated pairs."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from ensemble.data.numbering import distinct_integers
from ensemble.data.reading import ReadOptions, read_ratings
from ensemble.errors import InputError
from support import planted_ratings

FORMS = {
    "pandas": lambda frame: frame,
    "float ids": lambda frame: frame.astype({"user": float, "item": np.float32}),
    "text": lambda frame: frame.astype(str),
    "objects": lambda frame: frame.astype(object),
    "categories": lambda frame: frame.astype({"user": "category", "item": str}).astype({"item": "category"}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "index": lambda frame: frame.set_index(["user", "item"]),
    "unnamed": lambda frame: frame.set_axis(range(4), axis=1),
    "datetimes": lambda frame: frame.assign(time=pd.to_datetime(frame.time, unit="s")),
    "zoned": lambda frame: frame.assign(time=pd.to_datetime(frame.time, unit="s", utc=True).dt.tz_convert("Japan")),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy().with_columns(pl.col("item").cast(pl.String)),
    "polars categories": lambda frame: pl.from_pandas(frame.astype({"user": str})).cast({"user": pl.Categorical}),
    "arrow": lambda frame: pa.concat_tables([pa.table(frame)[:7], pa.table(frame)[7:]]),
    "dict": lambda frame: {name: frame[name].to_numpy() for name in reversed(frame.columns)},
    "tuples": lambda frame: list(frame.itertuples(index=False, name=None)),
    "records": lambda frame: frame.to_dict("records"),
    "array": lambda frame: frame.to_numpy(),
    "structured array": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("size", [20, 2000])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_arrays_of_the_file(write, rows, form, size):
    pairs, values = planted_ratings()
    frame = pd.DataFrame({"user": pairs.users, "item": pairs.items, "rating": values, "time": pairs.times})[:size]
    from_file, ratings = read_ratings(write(frame.to_csv(index=False))), read_ratings(form(frame))
    assert rows(ratings) == rows(from_file) == [(str(u), str(i), r, t) for u, i, r, t in frame.itertuples(index=False)]
    assert ratings.user_ids == from_file.user_ids
    assert ratings.item_ids.ids == [str(item) for item in frame["item"].unique()]
    arrays = (ratings.pairs.users, ratings.pairs.items, ratings.values, ratings.pairs.times)
    assert [array.dtype for array in arrays] == [np.int32, np.int32, np.float32, np.uint32]
    assert all(array.flags.c_contiguous for array in arrays)
    assert read_ratings(ratings) is ratings


def test_ratings_do_not_share_the_users_memory():
    columns = {"user": np.arange(900), "item": np.arange(900), "rating": np.ones(900, np.float32)}
    ratings = read_ratings(columns)
    columns["rating"][:] = 7
    assert ratings.values.max() == 1


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_sparse_matrix_has_its_stored_entries_row_by_row(rows, layout):
    matrix = scipy.sparse.coo_array(([5.0, 0.0, 2.0], ([3, 0, 0], [0, 4, 1]))).asformat(layout)
    assert rows(read_ratings(matrix)) == [("0", "1", 2), ("0", "4", 0), ("3", "0", 5)]


@pytest.mark.parametrize("size", [3, 900])
@pytest.mark.parametrize("dtype", [float, "Int64", object, "string"])
def test_gaps_in_a_frame(size, dtype):
    gappy = pd.Series([*range(size - 1), None], dtype="Int64").astype(dtype)
    ratings = read_ratings(pd.DataFrame({"user": range(size), "item": 1, "rating": gappy}))
    assert ratings.values.tolist() == list(range(size - 1))
    assert ratings.notes == (f"the table: left out 1 row without a rating, from row {size}",)
    with pytest.raises(InputError, match=f"row {size} has no user"):
        read_ratings(pd.DataFrame({"user": gappy, "item": 1, "rating": 3}))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "NoneType cannot be read"),
        ([], "is empty"),
        ([1, 2, 3], "row 1: '1' is not a row"),
        ([(1, 2, np.inf)], "row 1: 'inf' is not a finite rating"),
        ([(1, [2], 3)], "is not a single value"),
        ([(2.0**60, 2, 3)], "lost its last digits"),
        ({"user": [1, 2], "item": [1, 2], "rating": [1]}, "differ in length"),
        (pa.table({name: pa.array([], pa.string()) for name in ("user", "item", "rating")}), "holds no ratings"),
    ],
)
def test_bad_objects_are_refused_with_the_cause(source, message):
    with pytest.raises(InputError, match=message):
        read_ratings(source)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(1, 5), st.integers(1, 3)), min_size=1))
def test_repeats_resolve_to_the_latest_and_then_the_last(entries):
    latest = {(user, item): row for row, (user, item, _, _) in sorted(enumerate(entries), key=lambda e: e[1][3])}
    kept = [entries[row] for row in sorted(latest.values())]
    ratings = read_ratings(dict(zip(("user", "item", "rating", "time"), np.array(entries).T, strict=True)))
    users, items = ratings.user_ids.texts(ratings.pairs.users), ratings.item_ids.texts(ratings.pairs.items)
    assert list(zip(map(int, users), map(int, items), ratings.values, ratings.pairs.times, strict=True)) == kept
    assert ratings.user_ids.ids == list(dict.fromkeys(users))
    dropped = len(entries) - len(kept)
    assert [note.split()[1] for note in ratings.notes if "1970" not in note] == ([str(dropped)] if dropped else [])


def test_one_id_in_several_spellings_is_one_pair(rows):
    assert rows(read_ratings([(12, "x", 2), ("0012", "x", 1), ("12", "x", 3), (12.0, "x", 5)])) == [
        ("0012", "x", 1),
        ("12", "x", 5),
    ]


def test_unrated_pairs_are_set_apart_and_never_displace_a_rating(rows):
    entries = [("a", "x", 7), ("a", "x", 0), ("b", "y", 0), ("b", "y", 0)]
    ratings = read_ratings(entries, ReadOptions(unrated=0))
    assert rows(ratings) == [("a", "x", 7)]
    assert (ratings.unrated.users.tolist(), ratings.item_ids.texts(ratings.unrated.items).tolist()) == ([1], ["y"])
    assert rows(read_ratings(entries)) == [("a", "x", 0), ("b", "y", 0)]


@given(st.lists(st.one_of(st.integers(-5, 5), st.integers(-(2**63), 2**63 - 1))))
def test_integers_are_numbered_by_first_appearance(values):
    distinct, codes = distinct_integers(np.array(values * 2, np.int64))
    assert distinct.tolist() == list(dict.fromkeys(values))
    assert distinct[codes].tolist() == values * 2
