import numpy as np
import pytest

from blend.features import FEATURES, TIME_FEATURES, item_features, query_features
from members.data import DAY, UNKNOWN, Pairs, RatingMatrix

NOON = 1000 * DAY + DAY // 2
RATED = Pairs(
    np.int32([0, 0, 0, 0, 1]), np.int32([0, 1, 2, 3, 0]), np.uint32([NOON - 9, NOON, NOON, NOON + 3 * DAY, DAY])
)
RATINGS = RatingMatrix.of(RATED, np.float32([1, 5, 4, 2, 3]), 2, 5)


def described(user, item, time):
    pair = Pairs(np.int32([user]), np.int32([item]), np.uint32([time]))
    return dict(zip(FEATURES, query_features(pair, RATINGS, item_features(RATINGS, 5), 1, 5)[0], strict=True))


def test_a_query_is_described_by_its_user_item_and_moment():
    expected = {
        "user_support": np.log(5),
        "user_mean": 3,
        "item_support": np.log(3),
        "item_mean": (1 + 3 + 3 * 3) / 5,
        "item_age": 999.5,
        "gap_before": np.log(10),
        "gap_after": np.log(1 + 3 * DAY),
        "rating_before": -2,
        "rating_after": -1,
        "day_support": np.log(4),
        "second_support": np.log(3),
        "second_mean": 1.5,
        "second_deviation": 0.5,
    }
    features = described(0, 0, NOON)
    assert {name: features[name] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_without_a_time_those_features_are_zero():
    features = described(0, 0, 0)
    assert not any(features[name] for name in TIME_FEATURES)


def test_strangers_are_typical():
    features = described(UNKNOWN, UNKNOWN, NOON)
    assert np.isfinite(list(features.values())).all()
    assert [features[name] for name in ("user_mean", "item_mean", "user_support", "item_support")] == pytest.approx(
        [3, 3, 0, 0]
    )
