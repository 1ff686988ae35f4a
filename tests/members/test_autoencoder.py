import numpy as np
import pytest

from members.autoencoder.member import AutoencoderSettings, AutoencoderTrainer
from members.autoencoder.network import AdamArrays, adam_step, codes_of, gradients, inputs_of
from support import planted_training


def test_gradients_are_those_of_the_dense_network():
    trainer, rng = AutoencoderTrainer(AutoencoderSettings(units=64), planted_training(20, 15)), np.random.default_rng(0)
    for name in ("second_bias", "last", "last_bias"):
        trainer.arrays[name][:] = rng.normal(0, 0.1, trainer.arrays[name].shape)
    hide = rng.random(len(trainer.ratings)) < 0.3
    shown, hidden = trainer.ratings.select(~hide), trainer.ratings.select(hide)
    sparse, levels = inputs_of(shown, trainer.item_means)
    inputs = np.zeros((20, len(trainer.arrays["first"])))
    inputs[np.repeat(np.arange(20), np.diff(sparse.start)), sparse.columns] = sparse.values

    def forward(w):
        first = np.maximum(inputs @ w["first"], 0)
        codes = first + np.maximum(first @ w["second"] + w["second_bias"], 0)
        scores = codes @ w["last"].T + w["last_bias"] + trainer.item_means + levels[:, None]
        return codes, scores[hidden.users(), hidden.items] - hidden.values

    errors = gradients(trainer.arrays, trainer.item_means, shown, hidden, trainer.slopes)
    np.testing.assert_allclose(errors, forward(trainer.arrays)[1], atol=1e-5)
    np.testing.assert_allclose(codes_of(trainer.arrays, sparse), forward(trainer.arrays)[0], atol=1e-5)
    for name, slopes in trainer.slopes.items():
        nudge = 1e-7 * rng.normal(size=slopes.shape)
        up, down = (
            np.square(forward(trainer.arrays | {name: trainer.arrays[name] + sign * nudge})[1]).sum() / 2
            for sign in (1, -1)
        )
        assert (slopes * nudge).sum() == pytest.approx((up - down) / 2, rel=1e-3), name


def test_adam():
    weights, slopes, means, squares = (np.float32([value]) for value in (2, 3, 1, 4))
    adam_step(AdamArrays(weights, slopes, means, squares), 0.1, 0.5, 2)
    assert weights[0] == pytest.approx(2 - 0.1 * (1.2 / np.sqrt(4.05 / (1 - 0.99**2)) + 0.5 * 2))
    assert (slopes[0], means[0], squares[0]) == pytest.approx((0, 1.2, 4.05))
