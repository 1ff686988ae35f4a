"""The blend's network against plain NumPy."""

import numpy as np
import pytest

from blend.ranking.network import Batch, Scaling, Weights, loss_gradient, network_scores

FEATURES, UNITS = 5, 7


def random_weights(rng, dtype=np.float32):
    shapes = [FEATURES, (UNITS, FEATURES), UNITS, UNITS]
    return Weights(*(rng.standard_normal(shape).astype(dtype) for shape in shapes))


def plain_scores(weights, inputs):
    return weights.direct @ inputs + weights.output @ (weights.hidden @ inputs + weights.biases[:, None]).clip(0)


@pytest.mark.parametrize("size", [1, 96, 250])
def test_the_scores_of_two_networks_together(size):
    rng = np.random.default_rng(0)
    table = (rng.standard_cauchy((FEATURES, size)) * [[1e-6], [1], [1e6], [0], [1]]).astype(np.float32)
    scaling = Scaling.of(table)
    squashed = np.sign(table) * np.log1p(np.abs(table) / scaling.scales[:, None])
    inputs = (squashed - scaling.centres[:, None]) / scaling.spreads[:, None]
    np.testing.assert_allclose(inputs.mean(axis=1), 0, atol=1e-5)
    networks = [random_weights(rng), random_weights(rng)]
    expected = np.mean([plain_scores(weights, inputs) for weights in networks], axis=0)
    np.testing.assert_allclose(network_scores(Weights.mean(networks), scaling, table), expected, atol=1e-4)


def test_the_gradient():
    rng = np.random.default_rng(0)
    batch = Batch(
        rng.standard_normal((FEATURES, 30)), np.array([0, 10, 11, 30]), rng.random(30) * (rng.random(30) < 0.3)
    )

    def loss(weights):
        users = np.split(np.exp(plain_scores(weights, batch.inputs)), batch.start[1:-1])
        return -batch.targets @ np.log(np.concatenate([odds / odds.sum() for odds in users]))

    weights = random_weights(rng, np.float64)
    gradients = loss_gradient(weights, batch)
    for name, array in weights._asdict().items():
        step = 1e-6 * rng.standard_normal(array.shape)
        change = (loss(weights._replace(**{name: array + step})) - loss(weights._replace(**{name: array - step}))) / 2
        assert (getattr(gradients, name) * step).sum() == pytest.approx(change, rel=1e-4)
