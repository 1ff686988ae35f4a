"""Ratings that do not belong to their scale, predictions, and ids on their way out and back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensemble.cli.output import write_csv
from ensemble.data.reading import ReadOptions, id_column, read_predictions, read_queries, read_ratings, read_selection
from ensemble.errors import InputError
from ensemble.text import from_spreadsheet_text, spreadsheet_text


def with_values(values):
    return {"user": np.arange(len(values)), "item": np.arange(len(values)) % 7, "rating": np.array(values, float)}


SCALES = {
    "stars": lambda rng, size: rng.choice([1, 2, 3, 4, 5], size, p=[0.05, 0.1, 0.25, 0.35, 0.25]),
    "half steps to ten": lambda rng, size: rng.integers(2, 21, size) / 2,
    "thumbs": lambda rng, size: rng.integers(0, 2, size),
    "round zero": lambda rng, size: rng.uniform(-10, 10, size).round(2),
}
HEAVY_TAILED = {
    "plays": lambda rng, size: rng.zipf(1.8, size),
    "quantities": lambda rng, size: rng.geometric(0.6, size) * rng.choice([1, 12], size, p=[0.998, 0.002]),
    "counts from zero": lambda rng, size: rng.zipf(2.2, size) - 1,
    "prices": lambda rng, size: rng.lognormal(3, 1.2, size).round(2),
    "price points": lambda rng, size: rng.choice([9.99, 19.99, 24.99, 999], size, p=[0.4, 0.3, 0.299, 0.001]),
}


@pytest.mark.parametrize("wild", [999, -999, 55])
@pytest.mark.parametrize("size", [60, 22_000])
@pytest.mark.parametrize("draw", SCALES.values(), ids=SCALES)
def test_a_wild_value_is_refused_unless_the_scale_admits_it(draw, size, wild):
    values = draw(np.random.default_rng(0), size)
    assert read_ratings(with_values(values)).scale is None
    values[40] = wild
    with pytest.raises(InputError, match=f"row 41: '{wild}' is far outside.*--missing.*--scale"):
        read_ratings(with_values(values))
    assert len(read_ratings(with_values(values), ReadOptions(missing=wild))) == size - 1
    assert read_ratings(with_values(values), ReadOptions(scale=(-999, 999))).scale == (-999, 999)
    assert read_predictions(with_values(values)).values[40] == wild


@pytest.mark.parametrize("size", [100, 1000, 22_000])
@pytest.mark.parametrize("draw", HEAVY_TAILED.values(), ids=HEAVY_TAILED)
def test_counts_and_prices_are_not_refused(draw, size):
    for seed in range(20):
        assert len(read_ratings(with_values(draw(np.random.default_rng(seed), size)))) == size


@pytest.mark.parametrize(
    "content",
    [
        "user,item,rating,prediction\na,x,4,3.5\n",
        "uid,iid,r_ui,est\na,x,4,3.5\n",
        "user,item,prediction,lower,upper\na,x,3.5,2,5\n",
        "user,item,rating,time\na,x,3.5,1700000000\n",
        "a,x,3.5\n",
    ],
)
def test_predictions_are_never_the_true_ratings(write, rows, content):
    assert rows(read_predictions(write(content))) == [("a", "x", 3.5)]


@pytest.mark.parametrize("header", ["user,item,rating,score\n", "user,item,pred_a,pred_b\n", ""])
def test_two_columns_that_may_be_the_prediction(write, rows, header):
    path = write(header + "a,x,4,3.5\n")
    with pytest.raises(InputError, match=r"which column is the prediction.*option rating"):
        read_predictions(path)
    assert rows(read_predictions(path, ReadOptions(rating=4))) == [("a", "x", 3.5)]


def test_our_own_csv_reads_back_as_the_same_ids(write, capsys):
    ids = ["+1-555-0100", "@bob@example.social", "=x", "'=x", "''=x", "'bob", "'-5", "-A1-B1", "a;=1", "a;'=1"]
    write_csv({"user": np.array(ids, object), "item": np.array(ids, object), "prediction": np.ones(len(ids))})
    path = write(capsys.readouterr().out)
    for data in (read_ratings(path), read_queries(path), read_predictions(path)):
        assert data.user_ids.ids == data.item_ids.ids == ids
    assert read_selection(path, data.item_ids).item_ids.ids == ids


@pytest.mark.parametrize(
    ("text", "written"),
    [("a;=1+1", "a;'=1+1"), ("\uff1d1+1", "'\uff1d1+1"), ("-A1-B1", "'-A1-B1"), ("a\t@SUM(A1)", "a\t'@SUM(A1)")],
)
def test_no_cell_starts_a_formula_however_the_line_is_split(text, written):
    assert spreadsheet_text(text) == written


@settings(max_examples=500)
@given(st.text("'\"=-+@; \t\nA1x", max_size=8))
def test_the_apostrophes_can_be_taken_away_again(text):
    assert from_spreadsheet_text(spreadsheet_text(text)) == text


@pytest.mark.parametrize("size", [3, 900])
@pytest.mark.parametrize("dtype", [int, float, "Int64", "category", object])
def test_numbers_are_whole_number_ids(write, dtype, size):
    frame = pd.DataFrame({"user": pd.Series(range(size), dtype=dtype), "item": "7", "rating": 3})
    ratings = read_ratings(frame)
    assert ratings.user_ids.whole_numbers
    assert not ratings.item_ids.whole_numbers
    assert read_ratings(write(frame.to_csv())).user_ids.whole_numbers
    assert read_ratings(write(frame.to_parquet())).user_ids.whole_numbers
    some, _ = ratings.user_ids.renumbered(np.array([2, 0], np.int32))
    assert some.extended(id_column("5")[0]).whole_numbers
    assert not some.extended(id_column("zoe")[0]).whole_numbers
    assert not id_column([1.5, 2])[0].whole_numbers
