"""One sweep of the sampler, and the model that the sweeps add up to."""

import math
from typing import NamedTuple

import numpy as np

from members.contract import Training
from members.data import NO_TIME, RatingMatrix
from members.epochs import FixedTrainer
from members.factors import BIASES, ITEM_BIAS, USER_BIAS
from members.gibbs.averages import Averages
from members.gibbs.contexts import Contexts, item_contexts, time_span, useful_bursts, user_contexts
from members.gibbs.draws import OVER_RELAXED, PLAIN, Move, draw_precision, draw_stream
from members.gibbs.priors import Feedback, SampledPrior
from members.gibbs.probit import LatentScratch, LatentStep, draw_cut_prior, draw_latents, first_cuts
from members.gibbs.rows import NoiseWeights, SideRatings
from members.gibbs.settings import GibbsSettings
from members.gibbs.side import SampledSide
from members.gibbs.stored import IMPLICIT_FACTORS
from members.kernels.jit import Floats
from members.kernels.scalars import random_stream
from members.kernels.threads import for_rows, parallel_map
from members.kernels.vectors import aligned_copy
from members.layout import State
from members.levels import find_levels, levels_of

_SETTLING_SWEEPS = 5  # before them, weights and cut points would adapt to errors that are about to vanish
_FIRST_NOISE_PRECISION = 1.5
_FIRST_FACTOR_DEVIATION = 0.1
_KEPT_BY_RUN = ("user_rows", "item_rows", "user_trend", "user_implicit_factors", "user_prior_precision")


class _Link(NamedTuple):
    """How the ratings become the targets that the scores are fitted to. The priors suit targets of variance 1."""

    edges: Floats  # between the levels under ordered probit; otherwise empty
    level_values: Floats
    offset: float  # otherwise the target is (rating - offset) / scale
    scale: float

    @property
    def probit(self) -> bool:
        return len(self.edges) > 0


def _choose_link(settings: GibbsSettings, ratings: RatingMatrix) -> _Link:
    levels = find_levels(ratings.values, settings.levels)
    wants_probit = settings.likelihood == "probit" or (settings.likelihood == "auto" and levels.exact)
    if wants_probit and len(levels.edges):
        return _Link(levels.edges, levels.values, offset=0.0, scale=1.0)
    sample = ratings.values[:: max(1, len(ratings) // 10**6)]
    return _Link(levels.edges[:0], levels.values[:1], offset=ratings.mean, scale=float(sample.std()) or 1.0)


class Sampler(FixedTrainer[GibbsSettings]):
    """An epoch is one sweep. `GibbsFactorization` has the model's equations."""

    remedy = "check the ratings for extreme values"

    def __init__(self, settings: GibbsSettings, training: Training) -> None:
        super().__init__(settings, training)
        ratings = training.ratings
        self._make_sides()
        self._break_symmetry()
        self.link = _choose_link(settings, ratings)
        self.noise_precision = np.array([_FIRST_NOISE_PRECISION], np.float32)

        # Every score starts at 0, so an error starts as its target. A latent score is a target that is itself drawn.
        if self.link.probit:
            self.levels = levels_of(ratings.values, self.link.edges)
            self.errors = np.zeros(len(ratings), np.float32)
        else:
            self.levels = np.zeros(0, np.uint8)
            self.errors = (ratings.values - self.link.offset) / self.link.scale
        self.latents = np.zeros(len(self.levels), np.float32)
        self.cuts = first_cuts(self.levels, len(self.link.edges), ratings.n_users + 1)

        self.averages = Averages(self._sample(), settings.averages, _KEPT_BY_RUN)
        self.arrays = {
            "errors": self.errors,
            "latents": self.latents,
            "noise_precision": self.noise_precision,
            **{f"cut_{name}": array for name, array in self.cuts._asdict().items()},
            **{f"user_{name}": array for name, array in self.users.arrays().items()},
            **{f"item_{name}": array for name, array in self.items.arrays().items()},
            **self.averages.arrays(),
        }

    def run_epoch(self, phase: str, epoch: int) -> float:
        seed = self.training.seed
        rng = np.random.default_rng([seed, epoch, 0])
        settled = epoch >= _SETTLING_SWEEPS
        move = OVER_RELAXED if settled else PLAIN
        noise_precision = float(self.noise_precision[0])

        # 1. Under ordered probit: the latent score behind each rating and, in every other sweep, the cut points.
        if self.link.probit:
            self._draw_latents(move_cuts=settled and epoch % 2 == 1, rng=rng)

        # 2 and 3. The users given the items, and then the items given the users.
        for number, (side, facing) in enumerate([(self.users, self.items), (self.items, self.users)]):
            side.draw_rows(facing, self.errors, noise_precision, random_stream(seed, epoch, number), move)
            if settled:
                side.draw_noise_weights(rng)
            side.draw_effect_precisions(rng)

        # 4. The overall noise, given the errors that are left.
        squares = self.items.weighted_squares() / noise_precision
        self.noise_precision[0] = draw_precision(rng, np.array(squares), len(self.errors))

        # 5. Both sides' priors, given their rows.
        distances = self._draw_priors(epoch, move)
        if settled:
            for name, side in self.sides.items():
                side.prior.draw_weights(distances[name], rng)

        # 6. This sweep's sample joins the averages.
        self._add_sample(epoch)
        return math.sqrt(squares / len(self.errors))

    def _draw_latents(self, move_cuts: bool, rng: np.random.Generator) -> None:
        step = LatentStep(
            ratings=self.users.ratings,
            levels=self.levels,
            latents=self.latents,
            errors=self.errors,
            noise=NoiseWeights(self.users.noise_weight, self.items.noise_weight * self.noise_precision),
            cuts=self.cuts,
        )
        stream = draw_stream(rng)

        def draw(first: int, last: int) -> None:
            draw_latents(first, last, step, move_cuts, stream, PLAIN.heat, LatentScratch.for_users(step, first, last))

        for_rows(draw, self.users.ratings.start, weight=2)
        if move_cuts:
            draw_cut_prior(self.cuts, self.users.counts > 0, rng)

    def _draw_priors(self, epoch: int, move: Move) -> State:
        """Gives, by side, each row's squared distance from its prior mean.

        Given the rows, each block of either side's prior is independent of the others, so threads share the blocks.
        """
        blocks = self.users.prior.blocks
        parts = [(side, block) for side in self.sides.values() for block in range(blocks)]

        def draw(number: int) -> Floats:
            side, block = parts[number]
            rng = np.random.default_rng([self.training.seed, epoch, 1 + number])
            return side.prior.draw_block(block, side.rows, rng, move)

        distances = parallel_map(draw, range(len(parts)))
        return {"user": np.sum(distances[:blocks], axis=0), "item": np.sum(distances[blocks:], axis=0)}

    def _add_sample(self, epoch: int) -> None:
        """Until the burn-in is over the averages hold the latest sample alone, for the progress figures."""
        settings = self.settings
        burn_in = int(settings.burn_in * settings.epochs)
        if epoch < burn_in and not self.shows_progress(epoch):
            return
        if epoch <= burn_in:
            self.averages.restart()
        run = max(0, epoch - burn_in) * settings.averages // (settings.epochs - burn_in)
        self.averages.add(self._sample(), run)

    def _sample(self) -> State:
        """What is averaged over the sweeps. The users' prior is kept for folding in."""
        sample = {
            "user_trend": self.users.prior.trend,
            "user_implicit_factors": self.users.prior.implicit_factors,
            "user_prior_precision": self.users.prior.precision,
            "cuts": self.cuts.points,
            "cut_precision": self.cuts.precision,
        }
        for name, side in self.sides.items():
            sample[f"{name}_rows"] = side.rows
            sample[f"{name}_effects"] = side.effects
            sample[f"{name}_effect_precision"] = side.effect_precision
            sample[f"{name}_noise"] = np.where(side.counts > 0, 1 / side.noise_weight, 1)
            sample[f"{name}_spread"] = side.report.spread
        sample["item_noise"] /= self.noise_precision
        return sample

    def state(self) -> State:
        """The arrays of `stored.LAYOUT`."""
        state = self.averages.overall() | self._runs_side_by_side()
        state |= {
            "edges": self.link.edges,
            "level_values": self.link.level_values,
            "scale": np.array([self.link.offset, self.link.scale], np.float32),
            "bursts": self.bursts,
            "span": self.span,
        }
        for name, side in self.sides.items():
            spread = state[f"{name}_spread"]
            spread[side.counts == 0] = spread.max()
            state[f"{name}_buckets"] = side.contexts.buckets
            state[f"{name}_effect_start"] = side.contexts.effect_start
            state[f"{name}_usual"] = side.contexts.usual_effects(state[f"{name}_effects"], side.counts)
        state["cuts"][self.users.counts == 0] = state["cuts"][-1]
        return state

    def _runs_side_by_side(self) -> State:
        """One wide factorization whose product is the mean of the runs' products: the users' side carries the share."""
        of_runs = self.averages.of_runs
        share = np.float32(1 / np.count_nonzero(self.averages.counts))
        implicit_blocks = np.concatenate(of_runs("user_implicit_factors"))
        return {
            "user_rows": aligned_copy(np.hstack(of_runs("user_rows")) * share),
            "item_rows": aligned_copy(np.hstack(of_runs("item_rows"))),
            "user_trend": np.hstack(of_runs("user_trend")) * share,
            IMPLICIT_FACTORS: np.hstack(list(implicit_blocks)) * share,
            "user_prior_variance": share / np.hstack(of_runs("user_prior_precision")),
        }

    def _make_sides(self) -> None:
        settings = self.settings
        rated, unrated = self.training.ratings, self.training.unrated
        by_item = rated.by_item()
        user_ratings = SideRatings.of(rated.start, rated.items)
        item_ratings = SideRatings.of(by_item.start, by_item.users, by_item.rows)

        if settings.time_effects and rated.dated and rated.times.max() > NO_TIME:
            self.bursts = useful_bursts(rated)
            self.span = time_span(rated)
            of_users = user_contexts(rated, self.bursts)
            of_items = item_contexts(rated, self.span, by_item.rows)
        else:
            self.bursts = np.zeros(0, np.int64)
            self.span = np.zeros(2, np.int64)
            of_users = Contexts.none(rated.n_users)
            of_items = Contexts.none(rated.n_items)

        user_feedback = item_feedback = None
        if settings.implicit:
            interactions = rated.joined(unrated)
            mirrored = interactions.by_item() if len(unrated) else by_item
            user_feedback = Feedback(mirrored.start, mirrored.users)
            item_feedback = Feedback(interactions.start, interactions.items)

        factors = settings.factors
        attributes = self.training.attributes if settings.attributes else {}
        user_prior = SampledPrior(
            user_ratings.counts(), user_feedback, factors, USER_BIAS, settings.user_prior_shape, attributes.get("user")
        )
        item_prior = SampledPrior(
            item_ratings.counts(), item_feedback, factors, ITEM_BIAS, settings.item_prior_shape, attributes.get("item")
        )
        self.users = SampledSide(user_ratings, of_users, user_prior, USER_BIAS, settings.user_noise_shape)
        self.items = SampledSide(item_ratings, of_items, item_prior, ITEM_BIAS, settings.item_noise_shape)
        self.sides = {"user": self.users, "item": self.items}

    def _break_symmetry(self) -> None:
        """The items start with random factors. The users start at 0, and are drawn first."""
        rows = self.items.rows
        noise = np.random.default_rng([self.training.seed]).standard_normal(rows.shape, np.float32)
        rows[:, BIASES:] = _FIRST_FACTOR_DEVIATION * (noise * self.items.prior.free)[:, BIASES:]
