import numpy as np
import pytest
from scipy.special import expit, softmax

from members.rbm import member as rbm
from support import planted_training

TRAINING = planted_training(40, 25)
RATINGS = TRAINING.ratings


def hidden_of(state, user, codes, conditional):
    rated, unrated = (part.items[part.start[user] : part.start[user + 1]] for part in (RATINGS, TRAINING.unrated))
    visible = state["basis"][1:, codes].T - state["centres"][rated, 1:]
    present = state["weights"][np.concatenate([rated, unrated]), 0].sum(axis=0) * conditional
    return expit(state["hidden_biases"] + present + np.einsum("it,itf->f", visible, state["weights"][rated, 1:])) - 0.5


@pytest.mark.parametrize("member_class", [rbm.Rbm, rbm.ConditionalRbm])
def test_the_prediction_is_the_expected_level(member_class):
    member = member_class.fit(rbm.RbmSettings(learning_rate=0.1, early_stopping=False), TRAINING)
    state, pairs, expected = member.state, TRAINING.probe.pairs, []
    for u, i in zip(pairs.users, pairs.items, strict=True):
        codes = RATINGS.values[RATINGS.start[u] : RATINGS.start[u + 1]].astype(int) - 1
        weights = state["basis"][1:].T @ state["weights"][i, 1:]
        logits = (
            state["level_biases"][i] + state["leanings"][u] + weights @ hidden_of(state, u, codes, member.uses_unrated)
        )
        expected.append(softmax(logits[:5]) @ np.arange(1, 6))
    np.testing.assert_allclose(member.predict(pairs), expected, atol=1e-4)


def test_a_step_is_contrastive_divergence():
    settings = rbm.RbmSettings(learning_rate=0.5)
    trainer = rbm.ConditionalRbmTrainer(settings, TRAINING)
    before = {name: array.copy() for name, array in (trainer.arrays | trainer.fixed).items()}
    sampled = trainer.contrast(np.array([0]), stream=7).model_codes
    trainer.learn_batch(np.array([0]), 1.0, stream=7)
    items, seen = RATINGS.items[: RATINGS.start[1]], RATINGS.values[: RATINGS.start[1]].astype(int) - 1
    assert (seen != sampled).any()
    data, model = (
        (before["basis"][:, codes].T - before["centres"][items])[:, :, None] * hidden_of(before, 0, codes, True)
        for codes in (seen, sampled)
    )
    shares, weights = np.array([[settings.presence_share], [1], [settings.bend_share]]), before["weights"][items]
    step = 0.5 * trainer.item_paces[items, None, None] * (shares * (data - model) - settings.penalty * weights)
    np.testing.assert_allclose(trainer.arrays["weights"][items], weights + step, atol=1e-5)
