"""Small synthetic data and other helpers for all tests."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from ensemble.cli import app
from ensemble.errors import EnsembleError
from members.contract import Training
from members.data import DAY, Interactions, Pairs, Probe, RatingMatrix

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="needs ../shared/data")


def planted_ratings(n_users=150, n_items=60, density=0.4, noise=0.4, seed=0):
    """Synthetic stars from biases and three factors, in random order: pairs and values."""
    rng = np.random.default_rng(seed)
    users, items = rng.permutation(np.argwhere(rng.random((n_users, n_items)) < density)).T.astype(np.int32)
    tastes, traits = rng.normal(0, 0.6, (n_users, 3)), rng.normal(0, 0.6, (n_items, 3))
    scores = 3.4 + rng.normal(0, 0.5, n_users)[users] + rng.normal(0, 0.5, n_items)[items]
    scores += (tastes[users] * traits[items]).sum(1) + rng.normal(0, noise, len(users))
    times = 10**9 + DAY * (users + 30 * rng.integers(0, 4, len(users))) + rng.integers(0, 900, len(users))
    pairs = Pairs(users.copy(), items.copy(), times.astype(np.uint32))
    return pairs, np.clip(np.round(scores), 1, 5).astype(np.float32)


def planted_training(n_users=150, n_items=60, dated=True, **options):
    """A fit's input. The last user and the last item have no ratings, and every array is read-only, as under Ray."""
    pairs, values = planted_ratings(n_users - 1, n_items - 1, **options)
    pairs = pairs if dated else pairs.undated()
    tenth = len(values) // 10
    probe, unrated, train = slice(tenth), slice(tenth, tenth + tenth // 2), slice(tenth + tenth // 2, None)
    training = Training(
        RatingMatrix.of(pairs.take(train), values[train], n_users, n_items),
        Interactions.group(pairs.take(unrated), n_users, n_items)[0],
        Probe(pairs.take(probe), values[probe]),
    )
    for part in (training.ratings, training.unrated, training.probe.pairs):
        freeze(vars(part))
    return training


def freeze(arrays):
    for array in arrays.values():
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
    return arrays


def planted_frame(n_users=200, n_items=80, **options):
    """`planted_ratings` as a user's table, with ids like u7 and i12."""
    pairs, values = planted_ratings(n_users, n_items, **options)
    ids = {"user": [f"u{user}" for user in pairs.users], "item": [f"i{item}" for item in pairs.items]}
    return pd.DataFrame(ids | {"rating": values, "time": pairs.times.astype(np.int64)})


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    """Run the `ensemble` command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = app([str(argument) for argument in arguments], standalone_mode=False) or 0
        except EnsembleError as error:
            status = error.exit_status
            print(error, file=err)
    return Outcome(status, out.getvalue(), err.getvalue())


def planted_events(n_users=200, n_items=120, seed=0):
    """Synthetic purchases, oldest first. A user mostly buys the items whose number leaves the same remainder by 4."""
    rng = np.random.default_rng(seed)
    same_crowd = np.arange(n_users)[:, None] % 4 == np.arange(n_items) % 4
    users, items = rng.permutation(np.argwhere(rng.random(same_crowd.shape) < np.where(same_crowd, 0.4, 0.01))).T
    times = 10**9 + np.sort(rng.integers(0, 300 * DAY, len(users)))
    return pd.DataFrame({"user": [f"u{user}" for user in users], "item": [f"i{item}" for item in items], "time": times})


class Shop(NamedTuple):
    ratings: pd.DataFrame
    items: pd.DataFrame
    users: pd.DataFrame


def planted_shop(n_users=300, n_items=200, seed=0):
    """Synthetic stars that follow attributes. A user's region picks and likes one genre, and old items are better."""
    rng = np.random.default_rng(seed)
    genres, years = np.arange(n_items) % 4, rng.integers(1950, 2020, n_items)
    regions = np.arange(n_users) % 4
    is_theirs = regions[:, None] == genres
    users, items = rng.permutation(np.argwhere(rng.random(is_theirs.shape) < np.where(is_theirs, 0.4, 0.08))).T
    scores = 2.6 + 1.4 * is_theirs[users, items] + (1985 - years[items]) / 50 + rng.normal(0, 0.4, n_items)[items]
    stars = np.clip(np.round(scores + rng.normal(0, 0.5, len(users))), 1, 5)
    names = np.array(["Comedy", "Drama", "Horror", "Western"])
    return Shop(
        pd.DataFrame({"user": [f"u{user}" for user in users], "item": [f"i{item}" for item in items], "rating": stars}),
        pd.DataFrame(
            {
                "item": [f"i{item}" for item in range(n_items)],
                "title": [f"Film number {item}" for item in range(n_items)],
                "genres": [names[genre] + rng.choice(["", "|Short"]) for genre in genres],
                "year": years,
            }
        ),
        pd.DataFrame({"user": [f"u{user}" for user in range(n_users)], "region": np.array(list("NESW"))[regions]}),
    )


def numbers_of(ids):
    """Of planted ids, such as u7."""
    return pd.Series(ids).astype(str).str[1:].astype(int).to_numpy()
