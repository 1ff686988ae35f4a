"""Small synthetic histories for the tests of lists."""

import functools
from typing import NamedTuple

import numpy as np

from members.contract import Training
from members.data import DAY, NO_TIMES, Interactions, Pairs, RatingMatrix
from members.kernels.threads import using_threads
from members.registry import find_member
from support import freeze

N_USERS, N_ITEMS = 400, 150
# The defaults suit a million rows.
SMALL_DATA_SETTINGS = {
    "ease": {"penalty": 30},
    "next-item": {"penalty": 10},
    "graph-filter": {"factors": 12},
    "implicit-als": {"factors": 12, "penalty": 5},
    "sequence-network": {"factors": 16, "units": 32, "epochs": 10},
    "als": {"factors": 2, "epochs": 3},
}


class Planted(NamedTuple):
    training: Training
    last: Interactions  # each user's last item, which is held out


@functools.cache
def planted_walks(n_users=N_USERS, n_items=N_ITEMS, seed=0):
    """Synthetic users who walk along a ring of items, or jump to a hit, which changes halfway through time.

    A third of the rows are weighted events. The last user and the last item have no rows, and all is read-only.
    """
    rng = np.random.default_rng(seed)
    ring = rng.permutation(n_items - 1)
    rows, last = [], []
    for user in range(n_users - 1):
        day = rng.integers(0, 200)
        steps = ring[(rng.integers(len(ring)) + np.cumsum(rng.geometric(0.5, rng.integers(6, 16)))) % len(ring)]
        hits = ring[((day > 100) + 20 * rng.integers(0, 4, len(steps))) % len(ring)]
        *items, last_item = dict.fromkeys(np.where(rng.random(len(steps)) < 0.2, hits, steps))
        rows += [(user, item, 10**9 + DAY * day + place) for place, item in enumerate(items)]
        last.append(last_item)
    users, items, times = np.array(rows).T
    pairs = Pairs(users.astype(np.int32), items.astype(np.int32), times.astype(np.uint32))
    stars = rng.choice(np.float32([1, 3, 4, 5]), len(pairs), p=[0.1, 0.2, 0.4, 0.3])
    plays = np.ceil(rng.pareto(1, len(pairs))).astype(np.float32)
    is_event = rng.random(len(pairs)) < 1 / 3
    ratings = RatingMatrix.of(pairs.take(~is_event), stars[~is_event], n_users, n_items)
    events = RatingMatrix.of(pairs.take(is_event), plays[is_event], n_users, n_items)
    for part in (ratings, events):
        freeze(vars(part))
    return Planted(Training(ratings, events), item_rows([[item] for item in last] + [[]], n_items))


def item_rows(rows, n_items=N_ITEMS):
    """Undated interactions from a list of each user's items."""
    start = np.cumsum([0, *map(len, rows)])
    return Interactions(start, np.int32([item for row in rows for item in row]), NO_TIMES, n_items)


def rated_rows(rows, n_items=N_ITEMS):
    """Undated ratings from a dictionary for each user."""
    plain = item_rows(rows, n_items)
    values = np.float32([value for row in rows for value in row.values()])
    return RatingMatrix(plain.start, plain.items, NO_TIMES, n_items, values)


def own_items(training, user):
    parts = (training.ratings, training.unrated)
    return {item for part in parts for item in part.of_users(np.array([user])).items.tolist()}


def all_pairs(users, n_items=N_ITEMS):
    return Pairs(np.repeat(np.int32(users), n_items), np.tile(np.arange(n_items, dtype=np.int32), len(users)))


def fit_member(name, training=None, **given):
    entry = find_member(name)
    settings = entry.settings(**SMALL_DATA_SETTINGS.get(name, {}) | given)
    with using_threads():
        return entry.member_class.fit(settings, training or planted_walks().training)


fitted_member = functools.cache(fit_member)
