"""Puts a synthetic data set together."""

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.marker import SYNTHETIC
from ensemble.data.ratings import Ratings
from ensemble.data.synthetic.activity import HELD_OUT, draw_activity
from ensemble.data.synthetic.choices import choose_items, draw_lineup
from ensemble.data.synthetic.opinions import draw_opinions, rate
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.data import Pairs

FEWEST_RATINGS = 1_000
MOST_RATINGS = 200_000_000
MOST_IDS = 2_000_000  # of users, and of items

_FULL_SCALE = 100_000_000
_NETFLIX_USERS = 480_189
_NETFLIX_ITEMS = 17_770


def _shape(ratings: int, users: int | None, items: int | None) -> tuple[int, int]:
    if not FEWEST_RATINGS <= ratings <= MOST_RATINGS:
        raise InputError(f"ratings must be from {FEWEST_RATINGS:,} to {MOST_RATINGS:,}, not {ratings:,}")
    scale = min(ratings / _FULL_SCALE, 1)
    users = round(_NETFLIX_USERS * scale**0.8) if users is None else users
    items = round(_NETFLIX_ITEMS * scale**0.45) if items is None else items
    for name, count, fewest in ("users", users, 10), ("items", items, 2 * HELD_OUT):
        most = min(ratings // 2, MOST_IDS)
        if not fewest <= count <= most:
            raise InputError(f"with {ratings:,} ratings, {name} must be from {fewest} to {most:,}, not {count:,}")
    if ratings > users * (items - HELD_OUT):
        raise InputError(
            f"{users:,} users and {items:,} items have room for {users * (items - HELD_OUT):,} ratings, "
            f"not {ratings:,}; ask for more users or items"
        )
    return users, items


def generate(ratings: int, seed: int = 0, users: int | None = None, items: int | None = None) -> Dataset:
    """Exactly so many ratings, users and items, the probe included, and a qualifying set on top.

    Each user's latest nine ratings are held out; a third of them go to the probe. The counts of users and items follow
    the number of ratings unless given, and are Netflix's from 100 million.

    Args:
        ratings: How many, from 1,000 to 200 million.
        seed: The same one gives the same data, on any number of threads.
        users: How many.
        items: How many.
    """
    n_users, n_items = _shape(ratings, users, items)
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}")
    rng = np.random.default_rng(seed)
    activity = draw_activity(ratings, n_users, n_items, rng)
    lineup = draw_lineup(activity, n_items, rng)
    opinions = draw_opinions(activity, lineup, rng)
    chosen = choose_items(activity, lineup, opinions.tastes, opinions.traits, rng)
    stars = rate(activity, lineup, opinions, chosen, rng)

    item_numbers = rng.permutation(n_items).astype(np.int32) + 1
    titles = {
        str(number): f"Synthetic film {number}, series {series + 1}"
        for number, series in zip(item_numbers.tolist(), lineup.series.tolist(), strict=True)
    }
    user_numbers = np.repeat(np.arange(1, n_users + 1, dtype=np.int32), np.diff(activity.start))
    known = np.ones(len(chosen), bool)
    known[activity.qualifying_rows] = False

    def part(rows: np.ndarray) -> Ratings:
        user_ids, row_users = Vocabulary.of_numbers(user_numbers[rows])
        item_ids, row_items = Vocabulary.of_numbers(item_numbers[chosen[rows]])
        pairs = Pairs(row_users, row_items, activity.times[rows])
        return Ratings(user_ids, item_ids, pairs, stars[rows], source=SYNTHETIC)

    probe_rows = activity.probe_rows - np.searchsorted(activity.qualifying_rows, activity.probe_rows)
    qualifying = part(activity.qualifying_rows)
    quiz_rows = np.sort(rng.permutation(len(qualifying))[: len(qualifying) // 2])
    return Dataset(part(known), probe_rows, qualifying, titles, quiz_rows)
