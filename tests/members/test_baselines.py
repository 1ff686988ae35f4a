from dataclasses import replace

import numpy as np
import pydantic
import pytest

from members.baselines import sums
from members.baselines.biases import Biases, BiasSettings, Constant, ItemAverage
from members.baselines.global_effects import EFFECTS, GlobalEffects, GlobalEffectsSettings
from members.baselines.shrunk import Baseline, BaselineSettings
from members.contract import Settings, Training
from members.data import DAY, Interactions, Pairs, RatingMatrix
from support import planted_training

TRAINING = planted_training(40, 25)
UNPROBED = replace(TRAINING, probe=None)
RATINGS, QUERIES = TRAINING.ratings, TRAINING.probe.pairs
USERS, ITEMS, VALUES = RATINGS.users(), RATINGS.items, RATINGS.values.astype(float)


def test_the_constant_and_the_item_average_are_plain_means():
    np.testing.assert_allclose(Constant.fit(Settings(), TRAINING).predict(QUERIES), VALUES.mean(), rtol=1e-6)
    means = [VALUES[np.equal(ITEMS, item)].mean() for item in QUERIES.items]
    np.testing.assert_allclose(ItemAverage.fit(Settings(), TRAINING).predict(QUERIES), means, rtol=1e-6)


@pytest.mark.parametrize("smallest_part", [1, 10**6])
def test_biases_follow_their_equations(smallest_part, monkeypatch):
    monkeypatch.setattr(sums, "_SMALLEST_PART", smallest_part)
    deviations, of_users = VALUES - VALUES.mean(), np.zeros(RATINGS.n_users)
    for _ in range(3):
        of_items = np.bincount(ITEMS, deviations - of_users[USERS]) / (np.bincount(ITEMS) + 25)
        of_users = np.bincount(USERS, deviations - of_items[ITEMS]) / (np.bincount(USERS) + 10)
    member = Biases.fit(BiasSettings(epochs=3, item_shrinkage=25, user_shrinkage=10), UNPROBED)
    expected = VALUES.mean() + of_users[QUERIES.users] + of_items[QUERIES.items]
    np.testing.assert_allclose(member.predict(QUERIES), expected, atol=1e-5)
    np.testing.assert_allclose(member.residuals(RATINGS), VALUES - member.predict(RATINGS.pairs()), atol=1e-5)


def plain_global_effects(shrinkages, dated):
    """Predictions for the probe, whose rows follow the training rows in every array here."""
    everything = RATINGS.pairs().followed_by(QUERIES)
    user, item, known = everything.users, everything.items, np.arange(len(everything)) < len(RATINGS)

    def statistic(function, keys, column=VALUES):
        return np.array([function(column[keys[known] == key]) for key in keys], float)

    def age(keys):
        return np.sqrt(np.maximum(0, everything.times - statistic(np.min, keys, RATINGS.times)) // DAY)

    ages = [(user, age(user)), (user, age(item)), (item, age(item)), (item, age(user))]
    effects = [(item, None), (user, None), *ages]
    for owner, other in ((user, item), (item, user)):
        effects += [(owner, statistic(np.mean, other)), (owner, np.sqrt(statistic(len, other)))]
    effects += [(user, statistic(np.std, item)), (item, statistic(np.std, user))]

    fitted = np.full(len(everything), VALUES.mean())
    for number, ((owner, raw), shrinkage) in enumerate(zip(effects, shrinkages, strict=False)):
        x = np.ones(len(owner)) if raw is None else raw - statistic(np.mean, owner, raw[known])
        squares, count = statistic(np.sum, owner, x[known] ** 2), statistic(len, owner)
        slope = statistic(np.sum, owner, (VALUES - fitted[known]) * x[known]) / np.maximum(squares, 1e-9)
        effect = slope * count / (count + shrinkage) * np.clip(x, -np.sqrt(squares), np.sqrt(squares))
        fitted += effect * (known | dated | (number not in range(2, 6)))
    return fitted[~known]


@pytest.mark.parametrize(("effects", "dated"), [(1, True), (2, True), (6, True), (12, True), (12, False)])
def test_global_effects_follow_their_equations(effects, dated):
    shrinkages = tuple(range(2, 2 + effects))
    member = GlobalEffects.fit(GlobalEffectsSettings(effects=effects, shrinkage=shrinkages), TRAINING)
    predictions = member.predict(QUERIES if dated else QUERIES.undated())
    np.testing.assert_allclose(predictions, plain_global_effects(shrinkages, dated), atol=1e-4)
    assert member.uses_times == (effects > 2)


def test_the_probe_chooses_the_shrinkage():
    chosen, default = (GlobalEffects.fit(GlobalEffectsSettings(), training) for training in (TRAINING, UNPROBED))
    assert default.settings.shrinkage == tuple(effect.shrinkage for effect in EFFECTS)
    assert TRAINING.probe.rmse(chosen.predict(QUERIES)) < TRAINING.probe.rmse(default.predict(QUERIES))


def test_a_slope_over_two_days_is_not_carried_on_for_years():
    pairs = Pairs(np.int32([0, 0]), np.int32([0, 1]), np.uint32([DAY, 2 * DAY]))
    training = Training(RatingMatrix.of(pairs, np.float32([2, 4]), 1, 3), Interactions.none(1, 3))
    member = GlobalEffects.fit(GlobalEffectsSettings(effects=3, shrinkage=(1e9, 1e9, 0)), training)
    later = Pairs(np.int32([0, 0]), np.int32([2, 2]), np.uint32([2 * DAY, 3000 * DAY]))
    np.testing.assert_allclose(member.predict(later), [4, 3 + np.sqrt(2)], rtol=1e-5)


def test_too_few_shrinkages_are_refused():
    with pytest.raises(pydantic.ValidationError, match="each of the 3 effects"):
        GlobalEffectsSettings(effects=3, shrinkage=(1, 2))


def shrunk_means(owners, deviations, count, shrinkage):
    return np.bincount(owners, deviations, count) / (np.bincount(owners, minlength=count) + shrinkage)


def test_the_baseline_follows_its_equations():
    """The last user and the last item have no ratings, and -1 is an unknown id."""
    mean, n_users, n_items = VALUES.mean(), RATINGS.n_users, RATINGS.n_items
    of_users = np.zeros(n_users)
    for _ in range(6):
        of_items = shrunk_means(ITEMS, VALUES - mean - of_users[USERS], n_items, 2)
        of_users = shrunk_means(USERS, VALUES - mean - of_items[ITEMS], n_users, 7)
    member = Baseline.fit(BaselineSettings(user_shrinkage=7, item_shrinkage=2), TRAINING)
    expected = mean + of_users[USERS] + of_items[ITEMS]
    np.testing.assert_allclose(member.predict(Pairs(USERS, ITEMS)), expected, atol=1e-5)

    user_means = mean + shrunk_means(USERS, VALUES - mean, n_users, 7)
    item_means = mean + shrunk_means(ITEMS, VALUES - mean, n_items, 2)
    for new_user, new_item in ((-1, -1), (n_users - 1, n_items - 1)):
        new_users, new_items = np.full_like(USERS, new_user), np.full_like(ITEMS, new_item)
        np.testing.assert_allclose(member.predict(Pairs(USERS, new_items)), user_means[USERS], atol=1e-5)
        np.testing.assert_allclose(member.predict(Pairs(new_users, ITEMS)), item_means[ITEMS], atol=1e-5)
        np.testing.assert_allclose(member.predict(Pairs(new_users, new_items)), mean, atol=1e-5)


def test_the_baselines_shrinkage_is_the_noises_variance_over_the_biases():
    rng = np.random.default_rng(0)
    users, items = np.argwhere(rng.random((2000, 1500)) < 0.02).T.astype(np.int32).copy()
    values = rng.normal(0, 0.5, 2000)[users] + rng.normal(0, 0.25, 1500)[items] + rng.normal(3, 1, len(users))
    settings = Baseline.of(RatingMatrix.of(Pairs(users, items), values.astype(np.float32), 2000, 1500)).settings
    assert settings.user_shrinkage == pytest.approx(1 / 0.5**2, rel=0.15)
    assert settings.item_shrinkage == pytest.approx(1 / 0.25**2, rel=0.15)


def test_the_baseline_of_a_few_ratings_takes_the_usual_shrinkage():
    """No user or item has two ratings, so nothing is measured: each side's biases have 12% of the variance."""
    each = np.arange(3, dtype=np.int32)
    settings = Baseline.of(RatingMatrix.of(Pairs(each, each), np.float32([1, 3, 5]), 3, 3)).settings
    assert (settings.user_shrinkage, settings.item_shrinkage) == pytest.approx((0.76 / 0.12, 0.76 / 0.12))
