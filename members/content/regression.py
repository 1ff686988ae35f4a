"""From attributes to rows of factors, by kernel ridge regression. With x a row's features and s their `Summary`:

    kernel(a, b) = 1 + sum over groups g of weight_g * (x_a . x_b within g) + weight_s * (s_a . s_b)²

The last term lets two attributes matter together, such as a genre and a decade. The weights maximise the marginal
likelihood, so a group that is noise gets next to none. An *example* is a row that has both attributes and factors.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from members.attributes import SUMMARY_WIDTH, Attributes, Summary
from members.data import Side
from members.kernels.jit import Floats, Matrix, MatrixOut
from members.kernels.threads import parallel_map
from members.layout import Array, Layout, State

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_FEWEST_EXAMPLES = 5
_EXAMPLES_AT_ONCE = 3000  # the time grows with their cube, so more are cut into batches and the fits are averaged
_TUNING_EXAMPLES = 800
_TUNING_ROUNDS = 5
_FIRST_WEIGHT = 0.2
_MOST_WEIGHT = 30.0  # times the noise; more would ask too much of single precision
_COMMON_SHARE = 0.04  # of the rows: a feature that more of them have is multiplied faster as a dense column
_ROWS_AT_ONCE = 2**16


class Regression(NamedTuple):
    """row = x @ linear + s' curvature s + intercept. A row that is not described gets the average."""

    linear: Matrix  # by feature and output
    directions: Matrix  # those of the `Summary`
    centre: Floats
    curvature: np.ndarray  # by component, component and output
    intercept: Floats
    average: Floats

    @staticmethod
    def layout(side: Side, outputs: str) -> Layout:
        return {
            f"{side}_regression_linear": Array(f"{side}_features {outputs}"),
            f"{side}_regression_directions": Array(f"{side}_features {SUMMARY_WIDTH}"),
            f"{side}_regression_centre": Array(f"{SUMMARY_WIDTH}"),
            f"{side}_regression_curvature": Array(f"{SUMMARY_WIDTH} {SUMMARY_WIDTH} {outputs}"),
            f"{side}_regression_intercept": Array(outputs),
            f"{side}_regression_average": Array(outputs),
        }

    @staticmethod
    def stored(side: Side, state: State) -> "Regression":
        return Regression(*(state[f"{side}_regression_{name}"] for name in Regression._fields))

    @staticmethod
    def constant(average: Floats) -> "Regression":
        """The regression of a side without attributes."""
        return Regression(
            linear=np.zeros((0, len(average)), np.float32),
            directions=np.zeros((0, SUMMARY_WIDTH), np.float32),
            centre=np.zeros(SUMMARY_WIDTH, np.float32),
            curvature=np.zeros((SUMMARY_WIDTH, SUMMARY_WIDTH, len(average)), np.float32),
            intercept=average,
            average=average,
        )

    def arrays(self, side: Side) -> State:
        arrays = self._asdict().items()
        return {f"{side}_regression_{name}": np.ascontiguousarray(array, np.float32) for name, array in arrays}

    @property
    def is_constant(self) -> bool:
        return not len(self.linear)

    def predict(self, attributes: Attributes) -> MatrixOut:
        """A row is predicted the same alone and in any batch, so every product is a sparse one and none is BLAS's."""
        from scipy.sparse import csr_array

        rows = np.tile(self.average, (len(attributes), 1))
        described = np.flatnonzero(attributes.is_described & (not self.is_constant))
        curvature = self.curvature.reshape(SUMMARY_WIDTH, -1)
        for first in range(0, len(described), _ROWS_AT_ONCE):
            batch = described[first : first + _ROWS_AT_ONCE]
            own = attributes.take(batch)
            components = Summary(self.directions, self.centre).components(own)
            bent = (csr_array(components) @ curvature).reshape(len(batch), SUMMARY_WIDTH, -1)
            rows[batch] = own.matrix() @ self.linear + np.einsum("rc,rco->ro", components, bent) + self.intercept
        return rows


class Targets(NamedTuple):
    """What a regression learns, with an entry for each row of the attributes."""

    rows: Matrix
    trust: np.ndarray  # from 0, for a row that is no example, to 1: the noise in a row goes with its inverse
    importance: Floats  # by output: how much an error in it costs


class Fitted(NamedTuple):
    regression: Regression
    held_out: MatrixOut  # every row's prediction, made without its own target
    weights: list[float] | None


def _gram(matrix: "csr_array") -> MatrixOut:
    is_common = np.bincount(matrix.indices, minlength=matrix.shape[1]) > _COMMON_SHARE * matrix.shape[0]
    common = matrix[:, np.flatnonzero(is_common)].toarray()
    gram = common @ common.T
    rare = matrix[:, np.flatnonzero(~is_common)]
    if rare.nnz:
        gram += (rare @ rare.T).toarray()
    return gram


def _inverse_root(covariance: MatrixOut) -> Matrix:
    """R, such that R' R is the inverse. It uses up the covariance."""
    from scipy.linalg import lapack

    root, _ = lapack.spotrf(covariance.T, lower=True, overwrite_a=True)
    return lapack.strtri(root, lower=True, overwrite_c=True)[0]


def _tuned_weights(examples: Attributes, summary: Summary, targets: Matrix) -> list[float]:
    """MacKay's fixed point: each term's weight grows by how much it explains, over how much it would by chance.

    It takes all examples to be equally noisy. Rows with few ratings are shrunk, so they vary no more than the others.
    """
    matrix = examples.matrix()
    components = summary.components(examples)
    of_groups = [_gram(matrix[:, first:last]) for first, last in pairwise(examples.group_start)]
    terms = np.stack([*of_groups, np.square(components @ components.T)]).reshape(len(of_groups) + 1, -1)
    weights = np.full(len(terms), _FIRST_WEIGHT, np.float32)
    noise = np.eye(len(targets), dtype=np.float32)
    for _ in range(_TUNING_ROUNDS):
        root = _inverse_root((weights @ terms).reshape(len(targets), -1) + noise + 1)
        inverse = root.T @ root
        duals = inverse @ targets
        explained = duals @ duals.T
        of_noise = explained.trace() / inverse.trace()
        by_chance = np.maximum(of_noise * (terms @ inverse.reshape(-1)), 1e-20)
        weights = np.clip(weights * (terms @ explained.reshape(-1)) / by_chance, 0, _MOST_WEIGHT)
    return [round(weight, 5) for weight in weights.tolist()]


class _Batch(NamedTuple):
    linear: Matrix
    curvature: np.ndarray
    intercept: Floats
    own_pull: Matrix  # how far each example's own target moves its prediction


def _fit_batch(examples: Attributes, summary: Summary, targets: Matrix, noise: Floats, weights: Floats) -> _Batch:
    feature_weights = np.repeat(weights[:-1], np.diff(examples.group_start))
    matrix = examples.matrix()
    components = summary.components(examples)
    covariance = _gram(matrix.multiply(np.sqrt(feature_weights)).tocsr())
    covariance += weights[-1] * np.square(components @ components.T) + 1
    covariance[np.diag_indices(len(noise))] += noise
    root = _inverse_root(covariance)
    duals = root.T @ (root @ targets)
    inverse_diagonal = np.einsum("ji,ji->i", root, root)
    products = (components[:, :, None] * components[:, None, :]).reshape(len(noise), -1)
    return _Batch(
        linear=feature_weights[:, None] * (matrix.T @ duals),
        curvature=weights[-1] * (products.T @ duals).reshape(SUMMARY_WIDTH, SUMMARY_WIDTH, -1),
        intercept=duals.sum(axis=0),
        own_pull=duals * (1 / inverse_diagonal - noise)[:, None],
    )


def fit_regression(
    attributes: Attributes | None, targets: Targets, most_examples: int, weights: Sequence[float] | None
) -> Fitted:
    """Learn from the most trusted examples. `weights` are those of an earlier fit on the same attributes, if any."""
    average = (targets.trust @ targets.rows / max(targets.trust.sum(), 1e-9)).astype(np.float32)
    examples = np.flatnonzero(targets.trust * (attributes.is_described if attributes else 0))
    if attributes is None or len(examples) < _FEWEST_EXAMPLES:
        return Fitted(Regression.constant(average), np.tile(average, (len(targets.rows), 1)), None)
    examples = examples[np.argsort(-targets.trust[examples], kind="stable")[:most_examples]]
    summary = Summary.of(attributes, examples)
    noise = (targets.trust[examples].mean() / np.maximum(targets.trust, 1e-6)).astype(np.float32)
    if weights is None or len(weights) != len(attributes.group_start):
        rows = examples[:: -(-len(examples) // _TUNING_EXAMPLES)]
        weighed = (targets.rows[rows] - average) * targets.importance
        weights = _tuned_weights(attributes.take(rows), summary, weighed)

    def fit_batch(rows: np.ndarray) -> _Batch:
        return _fit_batch(attributes.take(rows), summary, targets.rows[rows] - average, noise[rows], kernel_weights)

    kernel_weights = np.array(weights, np.float32)
    count = -(-len(examples) // _EXAMPLES_AT_ONCE)
    parts = [examples[first::count] for first in range(count)]
    batches = parallel_map(fit_batch, parts)
    regression = Regression(
        linear=np.mean([batch.linear for batch in batches], axis=0),
        directions=summary.directions,
        centre=summary.centre,
        curvature=np.mean([batch.curvature for batch in batches], axis=0),
        intercept=average + np.mean([batch.intercept for batch in batches], axis=0),
        average=average,
    )
    held_out = regression.predict(attributes)
    for rows, batch in zip(parts, batches, strict=True):
        held_out[rows] -= batch.own_pull / count
    return Fitted(regression, held_out, list(weights))
