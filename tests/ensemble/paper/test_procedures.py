import numpy as np
import pytest

from ensemble.paper.procedures import unexplained_errors
from ensemble.paper.retraining import predictions_in_training, without_last
from members.factors import ITEM_BIAS, USER_BIAS
from members.sgd.member import SgdTrainer
from members.sgd.settings import SgdSettings
from support import planted_training


def test_a_methods_mean_and_a_sets_difficulty_are_explained_and_nothing_else():
    errors = np.add.outer([0.9, 0.95, 1.0], [0.0, 0.01, -0.02, 0.03])
    interaction = np.outer([1, -1, 0], [1, 0, -1, 0]) * 0.001
    np.testing.assert_allclose(unexplained_errors(errors + interaction), interaction, atol=1e-12)


@pytest.mark.parametrize("count", [0, 3, 22])
def test_each_users_newest_ratings_are_discarded(count):
    ratings = planted_training().ratings
    kept = without_last(ratings, count)
    for user in range(ratings.n_users):
        own = ratings.items[ratings.start[user] : ratings.start[user + 1]]
        expected = own[: max(0, len(own) - count)]
        np.testing.assert_array_equal(kept.items[kept.start[user] : kept.start[user + 1]], expected)


def test_intra_training_scores_each_user_straight_after_their_last_rating():
    training, rate, penalty = planted_training(), 0.05, 0.02
    settings, pairs = SgdSettings(factors=4, epochs=3, learning_rate=rate, penalty=penalty), training.probe.pairs
    trainer = SgdTrainer(settings, training)
    for epoch in range(2):
        trainer.run_epoch("epochs", epoch)
    schedule, expected = trainer.schedule, np.zeros(len(pairs))
    p, q = (trainer.state()[name].astype(float) for name in ("user_rows", "item_rows"))
    for user, item, value in zip(*schedule.examples, strict=False):
        error = value - p[user] @ q[item]
        steps = rate * (error * q[item] - penalty * p[user]), rate * (error * p[user] - penalty * q[item])
        p[user], q[item] = p[user] + steps[0], q[item] + steps[1]
        p[user, ITEM_BIAS] = q[item, USER_BIAS] = 1
        asked = pairs.users == trainer.order.users[user]
        expected[asked] = q[pairs.items[asked]] @ p[user] + trainer.offset
    np.testing.assert_allclose(predictions_in_training(settings, training, pairs), expected, atol=1e-4)
