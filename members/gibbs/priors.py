"""What is expected of a side's rows before their ratings are seen. It is learnt from the rows themselves.

    prior mean of row r = trend[0] + trend[1] * log(1 + ratings of r) + sum of y_j over j in N(r) / sqrt|N(r)|
                          + the summary of r's attributes, if any, times their slopes

N(r) holds the other side's rows that r has an interaction with, rated or not, and y are their *implicit factors*.
The trend, y and the slopes are the coefficients of a Bayesian linear regression of the rows. Each column has a
regression of its own, and a *block* of LANES columns is drawn at a time.
A *residual* is a row less its prior mean.
"""

from typing import NamedTuple

import numpy as np

from members.attributes import Attributes, Summary
from members.data import key_counts
from members.factors import BIASES, constant_beside
from members.gibbs.draws import Move, draw_precision, draw_stream, draw_weights
from members.gibbs.rows import Prior
from members.kernels.jit import Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, lean_kernel
from members.kernels.scalars import f32, random_normal
from members.kernels.vectors import LANES, aligned_zeros, fma, load, padded, splat, store
from members.layout import State

COVARIATES = 2  # of the trend

# Where the precisions start.
_FIRST_BIAS_PRECISION = 10
_FIRST_FACTOR_PRECISION = 20
_FIRST_IMPLICIT_PRECISION = 80

_FIRST_SLOPE_PRECISION = 50  # times that of a row, like the next
_LEAST_SLOPE_PRECISION = 1

_PINNED = 1e30  # the precision that keeps the implicit factors of a fixed coordinate at 0


class Feedback(NamedTuple):
    """The interactions, grouped by the other side: its row j has one with each of `rows[start[j] : start[j + 1]]`."""

    start: Longs
    rows: Ints


class Regression(NamedTuple):
    """The regression of one block of the rows on the implicit factors."""

    feedback: Feedback
    scale: Floats  # by row: 1 / sqrt|N(r)|
    weighted_scale: Floats  # the same, times the row's prior weight
    residuals: MatrixOut
    residual_precision: Floats  # by column
    factors: MatrixOut
    factor_precision: Floats  # by column


@lean_kernel
def draw_implicit_factors(regression: Regression, stream: int, move: Move, scratch: FloatsOut) -> None:
    """Draw each y_j in turn, keeping the residuals up to date. `scratch` holds one vector."""
    feedback, residuals, factors = regression.feedback, regression.residuals, regression.factors
    for j in range(len(feedback.start) - 1):
        rows = feedback.rows[feedback.start[j] : feedback.start[j + 1]]
        even = odd = splat(0)  # two sums take turns, so that neither waits for its last addition
        squares = f32(0)
        for n in range(len(rows)):
            row = np.uint32(rows[n])  # unsigned: no test for < 0
            weighted = regression.weighted_scale[row]
            even, odd = odd, fma(splat(weighted), load(residuals, np.int64(row) * LANES), even)
            squares += weighted * regression.scale[row]
        store(scratch, 0, even + odd)

        for k in range(LANES):
            precision = regression.residual_precision[k]
            variance = f32(1) / (precision * squares + regression.factor_precision[k])
            to_mean = (precision * scratch[k] - regression.factor_precision[k] * factors[j, k]) * variance
            noise = move.heat * np.sqrt(variance) * random_normal(stream, j * LANES + k)
            scratch[k] = to_mean * move.reach + noise if squares > 0 else f32(0)

        change = load(scratch, 0)
        store(factors, j * LANES, load(factors, j * LANES) + change)
        for n in range(len(rows)):
            row = np.uint32(rows[n])
            at = np.int64(row) * LANES
            store(residuals, at, fma(splat(-regression.scale[row]), change, load(residuals, at)))


@lean_kernel
def _find_residuals(rows: Matrix, means: Matrix, column: int, residuals: MatrixOut) -> None:
    """Rows less means, for the block that starts at `column`."""
    for row in range(len(rows)):
        at = row * rows.shape[1] + column
        store(residuals, row * LANES, load(rows, at) - load(means, at))


@lean_kernel
def _shift_residuals(covariates: Matrix, change: Matrix, residuals: MatrixOut) -> None:
    """`residuals -= covariates @ change`"""
    for row in range(len(residuals)):
        shift = fma(splat(covariates[row, 0]), load(change, 0), splat(covariates[row, 1]) * load(change, LANES))
        store(residuals, row * LANES, load(residuals, row * LANES) - shift)


@lean_kernel
def _set_means_and_square(rows: Matrix, means: MatrixOut, column: int, residuals: MatrixOut) -> None:
    """Set the block's means to the rows less the residuals, and then square the residuals."""
    for row in range(len(rows)):
        at = row * rows.shape[1] + column
        residual = load(residuals, row * LANES)
        store(means, at, load(rows, at) - residual)
        store(residuals, row * LANES, residual * residual)


def trend_covariates(counts: np.ndarray) -> Matrix:
    """For each row, what the trend multiplies: a constant, and the logarithm of how many ratings it has."""
    return np.stack([np.ones(len(counts)), np.log1p(counts)], axis=1).astype(np.float32)


def _summaries(attributes: Attributes | None, has_ratings: np.ndarray) -> Matrix:
    """They are 0 for a row without ratings, which must stay as the unknown id's."""
    if attributes is None:
        return np.zeros((len(has_ratings), 0), np.float32)
    attributes = attributes.padded(len(has_ratings))
    summary = Summary.of(attributes, np.flatnonzero(has_ratings & attributes.is_described))
    return summary.components(attributes) * has_ratings[:, None]


def _zero_blocks(blocks: int, rows: int) -> np.ndarray:
    return aligned_zeros(blocks * rows, LANES).reshape(blocks, rows, LANES)


class SampledPrior:
    """One side's prior, as the sampler holds it.

    Args:
        counts: Each row's number of ratings.
        feedback: The interactions, or None for a model without implicit factors.
        factors: The number of factors in a row.
        bias_at: The coordinate of this side's bias.
        shape: That of the gamma prior on the rows' weights.
        attributes: Those of all rows but the last, or None.
    """

    def __init__(
        self,
        counts: Longs,
        feedback: Feedback | None,
        factors: int,
        bias_at: int,
        shape: float,
        attributes: Attributes | None = None,
    ) -> None:
        n_rows = len(counts)
        width = padded(BIASES + factors)
        self.feedback = feedback
        self.shape = shape
        self.blocks = width // LANES
        self.has_ratings = counts > 0
        self.covariates = trend_covariates(counts)
        self.free = np.zeros(width, bool)  # the coordinates that are drawn
        self.free[bias_at] = True
        self.free[BIASES : BIASES + factors] = True
        self.scale = np.zeros(n_rows, np.float32)
        if feedback:
            self.scale[:] = np.maximum(1, key_counts(feedback.rows, n_rows)) ** -0.5
        self.summaries = _summaries(attributes, self.has_ratings)
        self._residuals = _zero_blocks(self.blocks, n_rows)

        self.trend = np.zeros((COVARIATES, width), np.float32)
        self.trend[0, constant_beside(bias_at)] = 1
        self.mean = aligned_zeros(n_rows, width)
        self.mean[:, constant_beside(bias_at)] = 1
        self.precision = np.full(width, np.inf, np.float32)
        self.precision[self.free] = _FIRST_FACTOR_PRECISION
        self.precision[bias_at] = _FIRST_BIAS_PRECISION
        self.weight = np.ones(n_rows, np.float32)
        self.implicit_factors = _zero_blocks(self.blocks, len(feedback.start) - 1 if feedback else 0)
        self.implicit_precision = np.full(width, _FIRST_IMPLICIT_PRECISION, np.float32)
        self.slopes = np.zeros((self.summaries.shape[1], width), np.float32)
        self.slope_precision = np.full(self.blocks, _FIRST_SLOPE_PRECISION, np.float32)

    def arrays(self) -> State:
        """All that a sweep changes."""
        return {
            "trend": self.trend,
            "prior_mean": self.mean,
            "prior_precision": self.precision,
            "prior_weight": self.weight,
            "implicit_factors": self.implicit_factors,
            "implicit_precision": self.implicit_precision,
            "slopes": self.slopes,
            "slope_precision": self.slope_precision,
        }

    def for_kernel(self) -> Prior:
        return Prior(self.mean, self.precision, self.weight)

    def draw_block(self, block: int, rows: Matrix, rng: np.random.Generator, move: Move) -> Floats:
        """Draw one block's trend, implicit factors and precisions, given the rows.

        Returns:
            Each row's squared distance from its new prior mean within the block, in prior deviations.
        """
        columns = slice(block * LANES, (block + 1) * LANES)
        free = self.free[columns]
        residuals = self._residuals[block]
        precision = np.where(free, self.precision[columns], 1).astype(np.float32)
        weight = self.weight * self.has_ratings

        _find_residuals(rows, self.mean, columns.start, residuals)
        self._draw_trend(columns, residuals, precision, weight, rng)
        if len(self.slopes):  # with random numbers of their own, so that useless attributes leave the chain as it was
            self._draw_slopes(block, residuals, precision, weight, rng.spawn(1)[0])
        if self.feedback:
            regression = Regression(
                feedback=self.feedback,
                scale=self.scale,
                weighted_scale=self.scale * weight,
                residuals=residuals,
                residual_precision=precision,
                factors=self.implicit_factors[block],
                factor_precision=np.where(free, self.implicit_precision[columns], _PINNED).astype(np.float32),
            )
            draw_implicit_factors(regression, draw_stream(rng), move, np.empty(LANES, np.float32))
            self._draw_implicit_precision(columns, regression.factors, rng)
        _set_means_and_square(rows, self.mean, columns.start, residuals)
        squares = residuals

        precision = draw_precision(rng, weight @ squares, np.count_nonzero(self.has_ratings)).astype(np.float32)
        self.precision[columns] = np.where(free, precision, np.inf)
        return squares @ (precision * free)

    def _draw_trend(
        self, columns: slice, residuals: MatrixOut, precision: Floats, weight: Floats, rng: np.random.Generator
    ) -> None:
        """Both of its coefficients at once. Their prior is that of one row with a mean of 0."""
        weighted = self.covariates.T * weight
        covariance = np.linalg.inv(weighted @ self.covariates + np.eye(COVARIATES))
        to_mean = covariance @ (weighted @ residuals - self.trend[:, columns])
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal((COVARIATES, LANES)) / np.sqrt(precision)
        change = ((to_mean + noise) * self.free[columns]).astype(np.float32)
        self.trend[:, columns] += change
        _shift_residuals(self.covariates, change, residuals)

    def _draw_slopes(
        self, block: int, residuals: MatrixOut, precision: Floats, weight: Floats, rng: np.random.Generator
    ) -> None:
        """As the trend, but with a prior whose width is drawn too. So attributes that say nothing shrink away."""
        columns = slice(block * LANES, (block + 1) * LANES)
        free = self.free[columns]
        slopes = self.slopes[:, columns]
        weighted = self.summaries.T * weight
        gram = (weighted @ self.summaries).astype(np.float64)
        covariance = np.linalg.inv(gram + self.slope_precision[block] * np.eye(len(slopes)))
        to_mean = covariance @ (weighted @ residuals - self.slope_precision[block] * slopes)
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal(slopes.shape) / np.sqrt(precision)
        change = ((to_mean + noise) * free).astype(np.float32)
        slopes += change
        residuals -= self.summaries @ change
        drawn = draw_precision(rng, np.square(slopes).sum(axis=0) @ precision, len(slopes) * free.sum())
        self.slope_precision[block] = max(float(drawn), _LEAST_SLOPE_PRECISION)

    def _draw_implicit_precision(self, columns: slice, factors: Matrix, rng: np.random.Generator) -> None:
        squares = np.einsum("jk,jk->k", factors, factors)
        a_free_column = self.free[columns].argmax()
        count = np.count_nonzero(factors[:, a_free_column])  # the factors of a row without interactions stay 0
        self.implicit_precision[columns] = draw_precision(rng, squares, count)

    def draw_weights(self, distances: np.ndarray, rng: np.random.Generator) -> None:
        """Rows far from their prior mean get a wider prior, which makes it a Student's t."""
        weights = draw_weights(rng, self.shape, distances, self.free.sum())
        self.weight[:] = np.where(self.has_ratings, weights, 1)
