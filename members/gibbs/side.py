"""The users or, mirrored, the items, as the sampler holds them."""

from dataclasses import dataclass

import numpy as np

from members.data import key_counts
from members.factors import BIASES
from members.gibbs.contexts import Contexts
from members.gibbs.kernels import (
    SQUARES,
    Move,
    draw_implicit,
    draw_rows,
    find_residuals,
    restore_means,
    shift_residuals,
)
from members.kernels.jit import Floats, FloatsOut, Ints, Longs
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, padded
from members.layout import State


@dataclass(frozen=True)
class View:
    """The ratings grouped by one side's rows, with a last row, empty, for the unknown id."""

    start: Longs
    others: Ints
    error_rows: Ints  # each rating's row in user order; empty for the users
    contexts: Contexts

    @staticmethod
    def of(start: Longs, others: Ints, error_rows: Ints | None, contexts: Contexts) -> "View":
        rows = np.zeros(0, np.int32) if error_rows is None else error_rows
        return View(np.append(start, start[-1]), others, rows, contexts)

    def usual_effects(self, effects: Floats) -> Floats:
        """Each row's mean time effect over its ratings: what a query without a time can expect."""
        return (self.contexts.owner_sums(effects) / np.maximum(np.diff(self.start), 1)).astype(np.float32)


def draw_precision(rng: np.random.Generator, squares: np.ndarray, count: int | np.integer) -> np.ndarray:
    """The precision of `count` zero-mean values with this sum of squares, under a prior vague enough to let
    a factor that is not needed shrink away."""
    return rng.gamma((1 + count) / 2, 2 / (0.05 + squares))


def activity(counts: np.ndarray) -> np.ndarray:
    """The covariates of a prior mean: a constant, and how many ratings the row has."""
    return np.stack([np.ones(len(counts)), np.log1p(counts)], axis=1).astype(np.float32)


class SampledSide:
    """Rows with their priors and time effects. Everything that changes is in `now`."""

    def __init__(
        self,
        view: View,
        held: tuple[Longs, Ints] | None,
        factors: int,
        bias_at: int,
        shapes: tuple[float, float],
    ) -> None:
        """`held` groups the implicit feedback by the other side's rows."""
        self.view, self.held = view, held
        self.noise_shape, self.prior_shape = shapes
        self.counts = np.diff(view.start)
        size, width = len(self.counts), padded(BIASES + factors)
        self.n_rated = np.count_nonzero(self.counts)
        self.free = np.isin(np.arange(width), [bias_at, *range(BIASES, BIASES + factors)])
        self.covariates = activity(self.counts)
        self.report = np.zeros((2, size), np.float32)
        n_pulls = len(held[0]) - 1 if held else 0
        self.scale = np.zeros(size, np.float32)
        if held:
            self.scale[:] = np.maximum(1, key_counts(held[1], size)) ** -0.5
        self.now: State = {
            "rows": aligned_zeros(size, width),
            "prior_mean": aligned_zeros(size, width),
            "prior_precision": np.where(self.free, np.where(np.arange(width) < BIASES, 10, 20), np.inf).astype(
                np.float32
            ),
            "prior_weight": np.ones(size, np.float32),
            "noise_weight": np.ones(size, np.float32),
            "trend": np.zeros((2, width), np.float32),
            "pulls": aligned_zeros(width // LANES * n_pulls, LANES).reshape(width // LANES, n_pulls, LANES),
            "pull_precision": np.full(width, 80, np.float32),
            "effects": np.zeros(len(view.contexts.buckets), np.float32),
            "effect_precision": np.full(len(view.contexts.slots), 100, np.float32),
        }
        for constant in (self.now["rows"], self.now["prior_mean"], self.now["trend"][:1]):
            constant[:, 1 - bias_at] = 1
        self._residuals = aligned_zeros(width // LANES * size, LANES).reshape(-1, size, LANES)

    def draw_rows(
        self, facing: "SampledSide", errors: FloatsOut, noise_precision: float, stream: int, move: Move
    ) -> None:
        now, view = self.now, self.view
        ratings = view.start, view.others, view.error_rows, errors
        weights = now["noise_weight"], facing.now["noise_weight"] * np.float32(noise_precision)
        prior = now["prior_mean"], now["prior_precision"], now["prior_weight"]
        effects = view.contexts.slots, view.contexts.effect_start, now["effects"], now["effect_precision"]
        rows = now["rows"], facing.now["rows"]
        arguments = *ratings, *rows, *weights, *prior, *effects, stream, *move, self.report
        for_rows(draw_rows, view.start, *arguments, weight=4)

    def draw_noise_weights(self, rng: np.random.Generator) -> None:
        shape = self.noise_shape
        self.now["noise_weight"][:] = rng.gamma(shape + self.counts / 2, 1 / (shape + self.report[SQUARES] / 2))

    def weighted_squares(self) -> float:
        return float(self.report[SQUARES].astype(np.float64) @ self.now["noise_weight"])

    def draw_prior_columns(self, block: int, rng: np.random.Generator, move: Move) -> np.ndarray:
        """Redraw the prior of one vector's worth of columns. Gives each row's squared distance from its mean."""
        now, columns = self.now, slice(block * LANES, (block + 1) * LANES)
        free, residuals = self.free[columns], self._residuals[block]
        precision = np.where(free, now["prior_precision"][columns], 1).astype(np.float32)
        weight = now["prior_weight"] * (self.counts > 0)
        find_residuals(now["rows"], now["prior_mean"], columns.start, residuals)

        weighted = self.covariates.T * weight
        covariance = np.linalg.inv(weighted @ self.covariates + np.eye(2))
        noise = np.linalg.cholesky(covariance) @ rng.standard_normal((2, LANES)) / np.sqrt(precision)
        change = ((covariance @ (weighted @ residuals - now["trend"][:, columns]) + noise) * free).astype(np.float32)
        now["trend"][:, columns] += change
        shift_residuals(self.covariates, change, residuals)

        if self.held:
            pulls, stream = now["pulls"][block], int(rng.integers(2**63))
            pull_precision = np.where(free, now["pull_precision"][columns], 1e30).astype(np.float32)
            scales = self.scale, self.scale * weight
            draw_implicit(
                *self.held,
                *scales,
                residuals,
                pulls,
                precision,
                pull_precision,
                stream,
                *move,
                np.empty_like(precision),
            )
            squares = np.einsum("jk,jk->k", pulls, pulls)
            now["pull_precision"][columns] = draw_precision(rng, squares, np.count_nonzero(pulls[:, free.argmax()]))
        restore_means(now["rows"], now["prior_mean"], columns.start, residuals)

        precision = draw_precision(rng, weight @ residuals, self.n_rated).astype(np.float32)
        now["prior_precision"][columns] = np.where(free, precision, np.inf)
        return residuals @ (precision * free)

    def draw_prior_weights(self, distances: np.ndarray, rng: np.random.Generator) -> None:
        """Rows far from their prior mean get a wider prior, which makes it a Student's t."""
        shape = self.prior_shape
        weights = rng.gamma(shape + self.free.sum() / 2, 1 / (shape + distances / 2))
        self.now["prior_weight"][:] = np.where(self.counts > 0, weights, 1)

    def draw_effect_precisions(self, rng: np.random.Generator) -> None:
        for context, (begin, end) in enumerate(self.view.contexts.effect_start[:, [0, -1]]):
            effects = self.now["effects"][begin:end]
            self.now["effect_precision"][context] = draw_precision(rng, effects @ effects, end - begin)
