import numpy as np
import pytest

import ensemble
from ensemble.data.splits import SplitSpec, probe_numbers, qualifying_mask, usual_probe_share
from ensemble.errors import InputError


def test_seed_0_gives_the_reference_split(frame):
    mask = qualifying_mask(ensemble.read(frame), SplitSpec(qualifying=0.1), 0)
    np.testing.assert_array_equal(mask, np.random.default_rng(0).random(len(frame)) < 0.1)


def test_latest_holds_out_each_users_newest_with_ties_in_file_order(frame):
    frame = frame.assign(time=frame.time // 10**6 * 10**6)
    mask = qualifying_mask(ensemble.read(frame), SplitSpec(kind="latest", qualifying=5), 0)
    assert set(np.flatnonzero(mask)) == set(frame.sort_values("time", kind="stable").groupby("user").tail(5).index)


def test_a_latest_probe_leaves_users_half_their_ratings():
    ratings = ensemble.read(
        [(user, item, 3, 10**9 + item) for user, count in enumerate((1, 3, 9)) for item in range(count)]
    )
    numbers = probe_numbers(ratings, SplitSpec(kind="latest", probe=2, probes=3), 0)
    assert numbers.tolist() == [3, 3, 3, 0, 3, 3, 3, 3, 3, 1, 1, 0, 0]


def test_random_probes_are_disjoint_and_even(frame):
    counts = np.bincount(probe_numbers(ensemble.read(frame), SplitSpec(probe=0.1, probes=3), 0))
    assert counts[:3].tolist() == [round(0.1 * len(frame))] * 3


def test_the_probe_is_larger_on_small_data_and_smaller_on_huge():
    assert [usual_probe_share(count) for count in (10**3, 10**5, 10**6, 10**8)] == [0.2, 0.1, 0.05, 0.005]


def test_latest_needs_dates(frame):
    with pytest.raises(InputError, match="needs dates"):
        ensemble.fit(frame.drop(columns="time"), split="latest")
