"""The blend's model: a small network that turns the features of a candidate into one score.

    x = (sign(f) * log(1 + |f| / scale) - centre) / spread,    for each feature f
    score = direct . x + output . relu(hidden x + biases)

Tables hold a row per feature and a column per candidate, so that sixteen candidates are scored at once.
"""

from typing import NamedTuple

import numpy as np

from members.kernels.jit import Floats, FloatsOut, Longs, Matrix, MatrixOut, lean_kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, at_least, fma, held_vectors, load, splat, store
from members.layout import Array, Layout

NETWORK_LAYOUT: Layout = {
    "scales": Array("features"),
    "centres": Array("features"),
    "spreads": Array("features"),
    "direct": Array("features"),
    "hidden": Array("units features"),
    "biases": Array("units"),
    "output": Array("units"),
}
_VECTORS = 6  # of candidates at once: independent sums keep the processor's pipeline full
_TILE = _VECTORS * LANES


class Scaling(NamedTuple):
    scales: Floats
    centres: Floats
    spreads: Floats

    @staticmethod
    def of(table: Matrix) -> "Scaling":
        """A feature is linear up to its typical size and logarithmic beyond, which tames the members' long tails."""
        sample = table[:, :: 1 + table.shape[1] // 20_000]
        scales = np.ones(len(table), np.float32)
        for number, feature in enumerate(np.abs(sample)):
            if feature.any():
                scales[number] = max(np.median(feature[feature > 0]), 1e-20)
        squashed = Scaling(scales, np.zeros_like(scales), np.ones_like(scales)).apply(sample)[:, : sample.shape[1]]
        spreads = squashed.std(axis=1)
        return Scaling(scales, squashed.mean(axis=1), np.where(spreads > 1e-4, spreads, np.float32(1)))

    def apply(self, table: Matrix) -> MatrixOut:
        """The network's inputs, with spare columns up to a whole tile."""
        size = table.shape[1]
        inputs = aligned_zeros(len(table), -(-size // _TILE) * _TILE)
        for number, feature in enumerate(table):
            own = inputs[number, :size]
            np.abs(feature, out=own)
            own /= self.scales[number]
            own += 1
            np.log(own, out=own)
            np.copysign(own, feature, out=own)
            own -= self.centres[number]
            own /= self.spreads[number]
        return inputs


class Weights(NamedTuple):
    direct: Floats
    hidden: Matrix
    biases: Floats
    output: Floats

    @staticmethod
    def mean(networks: list["Weights"]) -> "Weights":
        """One network whose score is the mean of theirs."""
        return Weights(
            direct=np.mean([network.direct for network in networks], axis=0),
            hidden=np.concatenate([network.hidden for network in networks]),
            biases=np.concatenate([network.biases for network in networks]),
            output=np.concatenate([network.output for network in networks]) / np.float32(len(networks)),
        )


@lean_kernel
def _score_tiles(first: int, last: int, inputs: Matrix, weights: Weights, tile: MatrixOut, out: FloatsOut) -> None:
    scores = held_vectors()
    sums = held_vectors()
    for begin in range(first * _TILE, last * _TILE, _TILE):
        for v in range(_VECTORS):
            scores[v] = splat(0)
        for feature in range(len(inputs)):
            for v in range(_VECTORS):
                values = load(inputs, feature * inputs.shape[1] + begin + v * LANES)
                store(tile, feature * _TILE + v * LANES, values)
                scores[v] = fma(splat(weights.direct[feature]), values, scores[v])
        for unit in range(len(weights.output)):
            for v in range(_VECTORS):
                sums[v] = splat(weights.biases[unit])
            for feature in range(len(inputs)):
                weight = splat(weights.hidden[unit, feature])
                for v in range(_VECTORS):
                    sums[v] = fma(weight, load(tile, feature * _TILE + v * LANES), sums[v])
            for v in range(_VECTORS):
                scores[v] = fma(splat(weights.output[unit]), at_least(sums[v], splat(0)), scores[v])
        for v in range(_VECTORS):
            store(out, begin + v * LANES, scores[v])


def network_scores(weights: Weights, scaling: Scaling, table: Matrix) -> FloatsOut:
    """A score per candidate, the same alone and in any batch."""
    inputs = scaling.apply(table)
    out = np.empty(inputs.shape[1], np.float32)

    def score(first: int, last: int) -> None:
        _score_tiles(first, last, inputs, weights, aligned_zeros(len(inputs), _TILE), out)

    for_rows(score, inputs.shape[1] // _TILE, weight=_TILE)
    return out[: table.shape[1]]


class Batch(NamedTuple):
    """The candidates of a few users."""

    inputs: Matrix
    start: Longs
    targets: Floats  # a hit's weight in the loss; 0 for the other candidates


def loss_gradient(weights: Weights, batch: Batch) -> Weights:
    """Of the sum over candidates of `-target * log(the softmax of the scores over the user's candidates)`."""
    begins = batch.start[:-1]
    counts = np.diff(batch.start)
    units = weights.hidden @ batch.inputs
    np.maximum(units, -weights.biases[:, None], out=units)  # each is off by its bias, which the softmax ignores
    scores = weights.direct @ batch.inputs + weights.output @ units
    odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, begins), counts))
    errors = odds * np.repeat(np.add.reduceat(batch.targets, begins) / np.add.reduceat(odds, begins), counts)
    errors -= batch.targets
    output = units @ errors
    np.greater(units, -weights.biases[:, None], out=units)
    weighted = batch.inputs * errors
    return Weights(
        direct=weighted.sum(axis=1),
        hidden=weights.output[:, None] * (units @ weighted.T),
        biases=weights.output * (units @ errors),
        output=output,
    )
