"""Whatever the size, the scale, the times and the question: no worse than shrunk biases, and honest intervals.

The data is synthetic. Each figure is a mean over seeds.
"""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import ensemble
from members.data import DAY

QUESTIONS = ("gap", "future", "new user", "new item")
ASKED = 400  # of each kind


class World:
    """Users and items with biases and tastes. Users drift over time, and have good days and bad."""

    def __init__(self, rows, scale, seed):
        self.rng = rng = np.random.default_rng([rows, seed])
        self.scale = scale
        self.n_users = max(3, round(rows**0.62))
        self.n_items = max(4, round(1.5 * rows**0.55))
        self.user_biases, self.drifts = rng.normal(0, [[0.45], [0.2]], (2, self.n_users + ASKED))
        self.item_biases = rng.normal(0, 0.45, self.n_items + ASKED)
        self.tastes = rng.normal(0, 0.45, (self.n_users + ASKED, 3))
        self.traits = rng.normal(0, 0.45, (self.n_items + ASKED, 3))
        self.moods = rng.normal(0, 0.2, (self.n_users + ASKED, 16))
        chances = np.outer(rng.lognormal(0, 0.7, self.n_users), rng.lognormal(0, 0.7, self.n_items)).ravel()
        self.cells = rng.choice(len(chances), min(rows + ASKED, len(chances)), replace=False, p=chances / chances.sum())
        self.known = self.rows(*np.divmod(self.cells[:rows], self.n_items))
        self.unrated = np.divmod(rng.choice(self.cells[rows:], ASKED), self.n_items)

    def rows(self, users, items, months=(0, 12)):
        rng = self.rng
        month = rng.integers(*months, len(users))
        scores = self.user_biases[users] + self.item_biases[items] + (self.tastes[users] * self.traits[items]).sum(1)
        scores += self.drifts[users] * (month - 6) / 6 + self.moods[users, month] + rng.normal(0, 0.65, len(users))
        ratings = {
            "stars": np.clip(np.round(3.5 + scores), 1, 5),
            "thumbs": 1.0 * (scores > -0.4),
            "counts": 1.0 + rng.poisson(np.exp(0.8 + 0.8 * scores)),
        }[self.scale]
        times = 10**9 + DAY * (30 * month + users % 30) + rng.integers(0, 3000, len(users))
        return pd.DataFrame({"user": users, "item": items, "rating": ratings, "time": times})

    def asked(self, question):
        users, items = self.unrated
        users = self.n_users + np.arange(ASKED) if question == "new user" else users
        items = self.n_items + np.arange(ASKED) if question == "new item" else items
        return self.rows(users, items, (12, 16) if question == "future" else (0, 12))


def shrunk_biases(known, asked):
    mean = known.rating.mean()
    of_users = pd.Series(0.0, known.user.unique())
    for _ in range(10):
        left = (known.rating - mean - known.user.map(of_users)).groupby(known.item)
        of_items = left.sum() / (left.count() + 5)
        left = (known.rating - mean - known.item.map(of_items)).groupby(known.user)
        of_users = left.sum() / (left.count() + 5)
    predictions = mean + asked.user.map(of_users).fillna(0) + asked.item.map(of_items).fillna(0)
    return predictions.clip(known.rating.min(), known.rating.max())


class Figures(NamedTuple):
    biases: float
    with_times: float
    without_times: float
    coverage: float


def figures_of(preset, rows, scale, missing, seed):
    world = World(rows, scale, seed)
    known = world.known.assign(time=world.known.time.where(world.rng.random(rows) >= missing))
    # Few counts can look like stars with one wild value, which is refused unless the scale admits it.
    model = ensemble.fit(ensemble.read(known, scale=(1, 10**4) if scale == "counts" else None), preset, workers=1)
    for question in QUESTIONS:
        asked = world.asked(question)
        if not (asked.user.isin(known.user) | asked.item.isin(known.item)).any():
            asked = asked[:99]  # a long request with no known id is taken for a mistake
        table = model.predict_interval(asked.user, asked.item, asked.time)
        predictions = shrunk_biases(known, asked), table.prediction, model.predict(asked.user, asked.item)
        errors = [np.sqrt(np.mean(np.square(np.asarray(own) - asked.rating))) for own in predictions]
        yield Figures(*errors, asked.rating.between(table.lower, table.upper).mean())


def check(preset, rows, scale, missing, seeds):
    by_seed = [list(figures_of(preset, rows, scale, missing, seed)) for seed in range(seeds)]
    for question, means in zip(QUESTIONS, np.mean(by_seed, axis=0), strict=True):
        figures = Figures(*means.round(4).tolist())
        assert figures.with_times <= 1.01 * figures.biases, (question, figures)
        assert figures.without_times <= 1.01 * figures.biases, (question, figures)
        assert figures.with_times <= 1.005 * figures.without_times, (question, figures)
        assert figures.coverage >= 0.85, (question, figures)


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "ensemble")


@pytest.mark.parametrize(
    ("rows", "scale", "missing", "seeds"),
    [(5, "stars", 0, 12), (50, "thumbs", 0.5, 8), (400, "counts", 0, 5), (3000, "stars", 0.99, 3)],
)
def test_fast(rows, scale, missing, seeds):
    check("fast", rows, scale, missing, seeds)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fast", "paper", "best"])
@pytest.mark.parametrize(("rows", "seeds"), [(5, 30), (20, 20), (100, 12), (500, 8), (3000, 4), (20_000, 3)])
@pytest.mark.parametrize("scale", ["stars", "thumbs", "counts"])
@pytest.mark.parametrize("missing", [0, 0.5, 0.99])
def test_every_preset(preset, rows, seeds, scale, missing):
    check(preset, rows, scale, missing, seeds)
