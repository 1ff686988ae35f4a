from dataclasses import replace

import numpy as np
import pytest

from members.data import DAY
from members.factors import ITEM_BIAS, USER_BIAS
from members.registry import find_member
from support import planted_training

TRAINING = planted_training(30, 25)
RATINGS, UNRATED = TRAINING.ratings, TRAINING.unrated


def paper_epoch(trainer, arrays, pace):
    """Every parameter takes its step after every rating, each y_j included."""
    s, f = trainer.settings, trainer.latent
    p, q, y = arrays["user_rows"], arrays["item_rows"], arrays["implicit_rows"]
    ratings, unrated = trainer.training.ratings, trainer.training.unrated  # in the order of the epoch
    for row, (u, i) in enumerate(zip(ratings.users(), ratings.items, strict=True)):
        chosen = np.concatenate([part.items[part.start[u] : part.start[u + 1]] for part in (ratings, unrated)])
        norm = len(chosen) ** -0.5
        taste, user_bias = p[u, f] + norm * y[chosen, f].sum(axis=0), p[u, USER_BIAS]
        item_bias, scale, trait = q[i, ITEM_BIAS], 1, q[i, f].copy()
        slopes = [(p, (u, USER_BIAS), 1, "bias_"), (y, (chosen, f), norm * trait, "implicit_")]
        slopes += [(p, (u, f), trait, "")] * s.user_factors
        if trainer.dated:
            drift, days, effects = arrays["drift_rows"], arrays["day_rows"], arrays["item_effects"]
            day = trainer.row_days[row]
            dev, (period, frequency) = trainer.deviations[day], (columns[day] for columns in trainer.columns)
            taste = taste + dev * drift[u, f] + days[day, f]
            user_bias += dev * drift[u, USER_BIAS] + days[day, USER_BIAS]
            item_bias += effects[i, period] + effects[i, frequency]
            scale += p[u, ITEM_BIAS] + days[day, ITEM_BIAS]
            slopes += [(drift, (u, f), dev * trait, "drift_"), (drift, (u, USER_BIAS), dev, "drift_")]
            slopes += [(days, (day, f), trait, "day_"), (days, (day, USER_BIAS), 1, "day_bias_")]
            slopes += [(p, (u, ITEM_BIAS), item_bias, "scale_"), (days, (day, ITEM_BIAS), item_bias, "scale_")]
            slopes += [(effects, (i, period), scale, "period_"), (effects, (i, frequency), scale, "frequency_")]
        slopes += [(q, (i, ITEM_BIAS), scale, "bias_"), (q, (i, f), taste, "")]
        error = ratings.values[row] - ratings.mean - user_bias - scale * item_bias - trait @ taste
        for array, at, slope, role in slopes:
            rate, penalty = getattr(s, role + "learning_rate"), getattr(s, role + "penalty")
            array[at] += pace * rate * (error * slope - penalty * array[at])


@pytest.mark.parametrize("name", ["nsvd1", "svd++", "timesvd++"])
def test_an_epoch_follows_the_equations(name):
    entry = find_member(name)
    given = {"day_factors": 20, "drift_learning_rate": 0.001} if name == "timesvd++" else {}
    settings = entry.settings(factors=20, order="date", init_deviation=0.2, implicit_penalty=0.5, **given)
    trainer = entry.member_class.trainer_class(settings, TRAINING)
    expected = {key: array.astype(float) for key, array in trainer.arrays.items()}
    for epoch in range(2):
        trainer.run_epoch("epochs", epoch)
        paper_epoch(trainer, expected, settings.decay**epoch)
    for key, array in expected.items():
        np.testing.assert_allclose(trainer.arrays[key], array, atol=1e-5, err_msg=key)


def test_nsvd2_describes_a_user_by_the_item_factors():
    entry = find_member("nsvd2")
    state = entry.member_class.fit(entry.settings(), TRAINING).state
    chosen = RATINGS.joined(UNRATED)
    rows = state["item_rows"][chosen.items[: chosen.start[1]], 2:]
    np.testing.assert_allclose(state["user_rows"][0, 2:], rows.sum(axis=0) / np.sqrt(len(rows)), atol=1e-6)


def test_dated_queries_get_the_day_and_undated_ones_the_average():
    training = planted_training()
    ratings, entry = training.ratings, find_member("timesvd++")
    mood = np.random.default_rng(0).normal(0, 1, (ratings.n_users, 7))[ratings.users(), ratings.times // DAY % 7]
    moody = ratings.with_values((ratings.values + mood).astype(np.float32))
    member = entry.member_class.fit(
        entry.settings(day_bias_learning_rate=0.05), replace(training, ratings=moody, probe=None)
    )
    dated, undated = member.predict(ratings.pairs()), member.predict(ratings.pairs().undated())
    assert np.std(dated - moody.values) < 0.8 * np.std(undated - moody.values)
    assert np.abs(np.bincount(ratings.users(), dated - undated) / ratings.user_counts[:-1]).max() < 0.1
