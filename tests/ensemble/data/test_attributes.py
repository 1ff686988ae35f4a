"""From a table of attributes to their matrix."""

import json

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.data.attributes.describing import describe
from ensemble.data.attributes.encoding import Encoding
from ensemble.data.catalogue import Catalogue
from ensemble.data.reading import read_attributes
from ensemble.errors import InputError
from support import command, planted_shop

SHOP = planted_shop()
RATINGS = ensemble.read(SHOP.ratings)
N = len(SHOP.items)


def every_kind():
    rng = np.random.default_rng(0)
    words = ["a", "ship", "storm", "lost", "love", "city", "night", "war", "the", "Ärger"]
    table = SHOP.items.assign(
        brand=rng.choice(["Acme", "Big Co", "Tiny"], N),
        tags=[", ".join(rng.choice(words, 2, replace=False)) for _ in range(N)],
        released=pd.Timestamp("2001-02-13") + pd.to_timedelta(rng.integers(0, 3000, N), unit="D"),
        plot=[" ".join(rng.choice(words, rng.integers(8, 30))) + ", they say." for _ in range(N)],
        in_stock=rng.integers(0, 2, N),
        url=[f"shop.example/{n}" for n in range(N)],
        **{f"dim_{k}": rng.normal(size=N).round(4) for k in range(5)},
    )
    gaps = rng.random(table.shape) < 0.1
    gaps[:, :2] = False
    return table.mask(gaps)


def catalogue_of(source):
    table = read_attributes(source, "item", known_ids=RATINGS.item_ids)
    return Catalogue(RATINGS.item_ids, encoding=describe(table, "item", RATINGS).encoding).with_table(table)


def dense(catalogue):
    return catalogue.attributes.matrix().toarray()


def test_kinds_are_found_and_shown_by_inspect(tmp_path):
    SHOP.ratings.to_csv(tmp_path / "ratings.csv", index=False)
    every_kind().to_csv(tmp_path / "items.csv", index=False)
    arguments = "inspect", tmp_path / "ratings.csv", "--item-attributes", tmp_path / "items.csv"
    columns = json.loads(command(*arguments, "--json").out)["item_attributes"]["columns"]
    assert {column["name"]: column["kind"] for column in columns} == {
        **{"title": "text", "genres": "labels", "year": "number", "brand": "category", "tags": "labels"},
        **{"released": "date", "plot": "text", "in_stock": "flag", "url": "category"},
        **{f"dim_{k}": "embedding" for k in range(5)},
    }
    text = command(*arguments, "--item-attributes-option", "kinds=Year=category,6=ignore").out
    for line in ("title: the titles", "genres: labels, 5 features", "year: category", "tags: ignore", "url: left out"):
        assert line in text
    assert "no column 'yr'" in command(*arguments, "--item-attributes-option", "kinds=yr=category").err


def test_a_file_and_a_frame_in_another_order_give_one_matrix(tmp_path):
    table = every_kind()
    table.to_csv(tmp_path / "items.csv", index=False, sep=";")
    np.testing.assert_allclose(dense(catalogue_of(tmp_path / "items.csv")), dense(catalogue_of(table[::-1])), atol=1e-6)


def test_a_stored_encoding_gives_a_later_row_the_same_features(tmp_path):
    table = every_kind()
    catalogue = catalogue_of(table)
    stored = Encoding.from_json(json.loads(json.dumps(catalogue.encoding.as_json())))
    for row in range(12):
        table[row : row + 1].assign(item="later").rename(columns=str.upper).to_csv(tmp_path / "one.csv", index=False)
        later = Catalogue(RATINGS.item_ids, encoding=stored).with_table(read_attributes(tmp_path / "one.csv", "item"))
        original = catalogue.ids.ids.index(f"i{row}")
        np.testing.assert_allclose(dense(later)[-1], dense(catalogue)[original], atol=1e-6)


def test_a_correction_changes_only_its_own_cells():
    table = every_kind()
    correction = pd.DataFrame({"item": ["i3"], "genres": ["Horror"], "dim_2": [0.5]})
    corrected = catalogue_of(table).with_table(read_attributes(correction, "item"))
    table.loc[3, ["genres", "dim_2"]] = "Horror", 0.5
    whole = Catalogue(RATINGS.item_ids, encoding=corrected.encoding).with_table(read_attributes(table, "item"))
    np.testing.assert_allclose(dense(corrected), dense(whole), atol=1e-6)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"year": ["soon"]}, "'year' must hold numbers, and holds 'soon'"),
        ({"released": [1999]}, "'released' must hold dates"),
        ({"colour": ["red"]}, "has the columns 'colour', and the model was fitted with 'title', 'genres'"),
    ],
)
def test_a_later_table_that_does_not_fit_is_refused(later, message):
    with pytest.raises(InputError, match=message):
        catalogue_of(every_kind()).with_table(read_attributes(pd.DataFrame({"item": ["new"]} | later), "item"))


def test_a_table_whose_ids_match_nothing_is_refused_with_examples_of_both():
    with pytest.raises(InputError, match=r"such as 'film-i0'.* such as 'i\d+'"):
        ensemble.fit(SHOP.ratings, item_attributes=SHOP.items.assign(item="film-" + SHOP.items.item))


def left_out(column):
    table = read_attributes(column.rename("it").reset_index(), "item")
    return describe(table, "item", RATINGS).left_out


BY_ITEM = SHOP.ratings.groupby("item").rating


@pytest.mark.parametrize(
    "column",
    [
        BY_ITEM.mean(),
        BY_ITEM.mean().round(1),
        100 - 20 * BY_ITEM.mean(),
        (BY_ITEM.sum() + 3 * 20) / (BY_ITEM.count() + 20),
        BY_ITEM.sum(),
        BY_ITEM.count(),
        np.log(BY_ITEM.count()),
    ],
    ids=["mean", "rounded", "rescaled", "shrunk", "sum", "count", "log-count"],
)
def test_a_column_that_was_worked_out_from_the_ratings_is_left_out(column):
    assert "the very" in left_out(column)["it"]


@pytest.mark.parametrize("seed", range(5))
def test_an_outside_score_stays_even_if_it_is_perfect(seed):
    rng = np.random.default_rng(seed)
    quality = pd.Series(rng.normal(3, 0.6, N), pd.Index(SHOP.items.item, name="item"))
    stars = quality[SHOP.ratings.item].to_numpy() + rng.normal(0, 0.8, len(SHOP.ratings))
    table = read_attributes(quality.rename("critics").reset_index(), "item")
    assert describe(table, "item", ensemble.read(SHOP.ratings.assign(rating=stars))).left_out == {}
