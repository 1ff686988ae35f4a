"""The users or, mirrored, the items, as the sampler holds them."""

import numpy as np

from members.factors import constant_beside
from members.gibbs.contexts import Contexts
from members.gibbs.draws import Move, draw_precision, draw_weights
from members.gibbs.priors import SampledPrior
from members.gibbs.rows import Effects, NoiseWeights, Report, RowScratch, RowStep, SideRatings, draw_rows
from members.kernels.jit import FloatsOut
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_zeros
from members.layout import State

_FIRST_EFFECT_PRECISION = 100


class SampledSide:
    """A row for each user or item and a last one for the unknown id, with their noise weights and time effects.

    Args:
        ratings: The ratings, grouped by these rows.
        contexts: Which time effects each of them has.
        prior: The rows' prior.
        bias_at: The coordinate of this side's bias.
        noise_shape: That of the gamma prior on the rows' noise weights.
    """

    def __init__(
        self, ratings: SideRatings, contexts: Contexts, prior: SampledPrior, bias_at: int, noise_shape: float
    ) -> None:
        self.ratings = ratings
        self.counts = ratings.counts()
        self.contexts = contexts
        self.prior = prior
        self.noise_shape = noise_shape
        self.report = Report.empty(len(self.counts))

        self.rows = aligned_zeros(*prior.mean.shape)
        self.rows[:, constant_beside(bias_at)] = 1
        self.noise_weight = np.ones(len(self.counts), np.float32)
        self.effects = np.zeros(len(contexts.buckets), np.float32)
        self.effect_precision = np.full(len(contexts.slots), _FIRST_EFFECT_PRECISION, np.float32)

    def arrays(self) -> State:
        """All that a sweep changes, and the next one reads."""
        return {
            "rows": self.rows,
            "noise_weight": self.noise_weight,
            "effects": self.effects,
            "effect_precision": self.effect_precision,
            **self.prior.arrays(),
        }

    def draw_rows(
        self, facing: "SampledSide", errors: FloatsOut, noise_precision: float, stream: int, move: Move
    ) -> None:
        """Draw every row and its time effects, given the `facing` side, and keep the ratings' errors up to date."""
        step = RowStep(
            ratings=self.ratings,
            errors=errors,
            rows=self.rows,
            facing=facing.rows,
            noise=NoiseWeights(self.noise_weight, facing.noise_weight * np.float32(noise_precision)),
            prior=self.prior.for_kernel(),
            effects=Effects(self.contexts.slots, self.contexts.effect_start, self.effects, self.effect_precision),
            report=self.report,
        )

        def draw(first: int, last: int) -> None:
            draw_rows(first, last, step, stream, move, RowScratch.for_rows(step, first, last))

        for_rows(draw, self.ratings.start, weight=4)

    def draw_noise_weights(self, rng: np.random.Generator) -> None:
        """The ratings of a row with large errors count for less."""
        self.noise_weight[:] = draw_weights(rng, self.noise_shape, self.report.squares, self.counts)

    def draw_effect_precisions(self, rng: np.random.Generator) -> None:
        """A context whose effects come out small gets a narrow prior."""
        for context, start in enumerate(self.contexts.effect_start):
            effects = self.effects[start[0] : start[-1]]
            self.effect_precision[context] = draw_precision(rng, effects @ effects, len(effects))

    def weighted_squares(self) -> float:
        """The sum of all squared errors, each times its noise precision, as this side's last draw left them."""
        return float(self.report.squares.astype(np.float64) @ self.noise_weight)
