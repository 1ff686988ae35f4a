from datetime import date

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.data.splits import Role, SplitSpec, probe_numbers, probe_roles, qualifying_mask, usual_probe_share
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


def test_time_holds_out_the_newest_share_or_from_a_date(frame):
    ratings = ensemble.read(frame)
    by_share = qualifying_mask(ratings, SplitSpec(kind="time", qualifying=0.1), 0)
    np.testing.assert_array_equal(by_share, frame.time >= np.quantile(frame.time, 0.9))
    for day in ("2002-03-01", date(2002, 3, 1)):
        by_date = qualifying_mask(ratings, SplitSpec(kind="time", qualifying=day), 0)
        np.testing.assert_array_equal(by_date, frame.time >= 1_014_940_800)


@pytest.mark.parametrize(("kind", "side"), [("new-users", "user"), ("new-items", "item")])
def test_new_ones_are_held_out_whole(frame, kind, side):
    for spec in (SplitSpec(kind=kind, qualifying=0.2), SplitSpec(kind=kind, folds=5, fold=2)):
        mask = qualifying_mask(ensemble.read(frame), spec, 0)
        assert not set(frame[side][mask]) & set(frame[side][~mask])
        assert frame[side][mask].nunique() == frame[side].nunique() // 5


def test_random_takes_a_count_per_user(frame):
    masks = [qualifying_mask(ensemble.read(frame), SplitSpec(kind="random", qualifying=3), seed) for seed in (0, 1)]
    assert all(frame.user[mask].value_counts().tolist() == [3] * 200 for mask in masks)
    assert (masks[0] != masks[1]).any()


def test_side_probes_hold_the_newest_rows_of_all(frame):
    [roles] = probe_roles(ensemble.read(frame), SplitSpec(kind="latest", probe=2, side_probes=True), 0)
    assert set(roles) == {Role.TRAINING, Role.PROBE, Role.SIDE_GAP, Role.SIDE_FUTURE}
    assert frame.time[roles == Role.SIDE_FUTURE].min() > frame.time[roles != Role.SIDE_FUTURE].max()


def test_folds_of_a_time_split_are_periods_that_each_train_on_their_past(ratings_csv, tmp_path):
    keys = {
        "data": str(ratings_csv),
        "split": {"kind": "time", "qualifying": 0.3, "folds": 3},
        "members": {"b": "biases"},
    }
    ensemble.export_split(keys, tmp_path / "split")
    total = len(pd.read_csv(ratings_csv))
    earlier = 0.7 * total
    for fold in (1, 2, 3):
        folder = tmp_path / "split" / f"seed-0-fold-{fold}"
        train, probe, qualifying = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "probe", "qualifying"))
        assert train.time.max() < probe.time.min() <= probe.time.max() < qualifying.time.min()
        assert len(train) + len(probe) == pytest.approx(earlier, abs=2)
        assert len(qualifying) == pytest.approx(total / 10, abs=2)
        earlier = len(train) + len(probe) + len(qualifying)
    assert earlier == total
