"""The sweeps, and their running averages."""

import math
from statistics import NormalDist

import numpy as np

from members.contract import Training
from members.data import NO_TIME, Interactions
from members.epochs import FixedTrainer
from members.factors import ITEM_BIAS, USER_BIAS
from members.gibbs.contexts import Contexts, item_contexts, useful_bursts, user_contexts
from members.gibbs.kernels import PLAIN, SPREAD, Move
from members.gibbs.probit import draw_latents
from members.gibbs.settings import GibbsSettings
from members.gibbs.side import SampledSide, View, draw_precision
from members.kernels.scalars import random_stream
from members.kernels.threads import for_rows, parallel_map
from members.kernels.vectors import LANES, aligned_copy
from members.layout import State
from members.levels import find_levels, levels_of

_SETTLING_SWEEPS = 5  # before them, weights and cut points would adapt to errors that are about to vanish
_FIRST_NOISE_PRECISION = 1.5
_OVER_RELAXED = Move(reach=1.8, heat=0.6)


class Sampler(FixedTrainer[GibbsSettings]):
    remedy = "check the ratings for extreme values"

    def __init__(self, settings: GibbsSettings, training: Training) -> None:
        super().__init__(settings, training)
        ratings = training.ratings
        self._make_sides(ratings, training.unrated)
        self.edges, self.level_values, exact = find_levels(ratings.values, settings.levels)
        self.probit = len(self.edges) > 0 and {"probit": True, "auto": exact, "gaussian": False}[settings.likelihood]
        # The priors' constants suit targets of variance 1.
        self.scale = 1.0 if self.probit else float(ratings.values[:: max(1, len(ratings) // 10**6)].std()) or 1.0
        self.offset = 0.0 if self.probit else ratings.mean
        if not self.probit:
            self.edges, self.level_values = self.edges[:0], self.level_values[:1]
        self.arrays = self._first_state()
        self.averaged = [
            name for name in self._sample() if not name.endswith(("rows", "trend", "pulls", "prior_precision"))
        ]
        self.arrays |= {
            f"sum.{name}": np.zeros((1 if name in self.averaged else settings.averages, *array.shape), np.float32)
            for name, array in self._sample().items()
        }
        self.arrays["samples"] = np.zeros(settings.averages, np.int64)

    def _make_sides(self, rated: Interactions, unrated: Interactions) -> None:
        settings = self.settings
        item_start, users_by_item, rows_by_item = rated.by_item()
        self.bursts, self.span = np.zeros(0, np.int64), np.zeros(2, np.int64)
        contexts = Contexts.none(rated.n_users), Contexts.none(rated.n_items)
        if settings.time_effects and rated.dated and rated.times.max() > NO_TIME:
            self.bursts = useful_bursts(rated)
            self.span = np.array(
                [rated.times.min(where=rated.times > NO_TIME, initial=2**32 - 1), rated.times.max()], np.int64
            )
            contexts = user_contexts(rated, self.bursts), item_contexts(rated, self.span, rows_by_item)
        held_by_item = held_by_user = None
        if settings.implicit:
            met = rated.joined(unrated)
            held_by_item = met.by_item()[:2] if len(unrated) else (item_start, users_by_item)
            held_by_user = met.start, met.items
        user_view = View.of(rated.start, rated.items, None, contexts[0])
        item_view = View.of(item_start, users_by_item, rows_by_item, contexts[1])
        user_shapes = settings.user_noise_shape, settings.user_prior_shape
        item_shapes = settings.item_noise_shape, settings.item_prior_shape
        self.users = SampledSide(user_view, held_by_item, settings.factors, USER_BIAS, user_shapes)
        self.items = SampledSide(item_view, held_by_user, settings.factors, ITEM_BIAS, item_shapes)
        self.sides = {"user": self.users, "item": self.items}

    def _first_state(self) -> State:
        """The users start at 0, so every score does. The items' random factors break the symmetry."""
        ratings, item_rows = self.training.ratings, self.items.now["rows"]
        noise = np.random.default_rng([self.training.seed]).standard_normal(item_rows.shape, np.float32)
        item_rows[:, 2:] = 0.1 * (noise * self.items.free)[:, 2:]
        self.levels = levels_of(ratings.values if self.probit else ratings.values[:0], self.edges)
        below = [
            (np.count_nonzero(self.levels <= level) + 0.5) / (len(ratings) + 1) for level in range(len(self.edges))
        ]
        cut_mean = np.array([NormalDist().inv_cdf(share) for share in below], np.float32)
        errors = np.zeros(len(ratings), np.float32) if self.probit else (ratings.values - self.offset) / self.scale
        return {
            **{f"{name}_{key}": array for name, side in self.sides.items() for key, array in side.now.items()},
            "errors": errors,
            "latents": np.zeros(len(self.levels), np.float32),
            "noise_precision": np.array([_FIRST_NOISE_PRECISION], np.float32),
            "cuts": np.tile(cut_mean, (ratings.n_users + 1, 1)),
            "cut_mean": cut_mean,
            "cut_precision": np.full(len(cut_mean), 30, np.float32),
        }

    def run_epoch(self, phase: str, epoch: int) -> float:
        arrays, seed, settled = self.arrays, self.training.seed, epoch >= _SETTLING_SWEEPS
        rng, move = np.random.default_rng([seed, epoch, 0]), _OVER_RELAXED if settled else PLAIN
        if self.probit:
            self._draw_latents(settled and epoch % 2 == 1, rng)
        noise_precision = float(arrays["noise_precision"][0])
        for number, (side, facing) in enumerate([(self.users, self.items), (self.items, self.users)]):
            side.draw_rows(facing, arrays["errors"], noise_precision, random_stream(seed, epoch, number), move)
            if settled:
                side.draw_noise_weights(rng)
            side.draw_effect_precisions(rng)
        squares = self.items.weighted_squares() / noise_precision
        arrays["noise_precision"][0] = draw_precision(rng, np.array(squares), len(arrays["errors"]))
        self._draw_priors(epoch, move, rng)
        self._accumulate(epoch)
        return math.sqrt(squares / len(arrays["errors"]))

    def _draw_latents(self, move_cuts: bool, rng: np.random.Generator) -> None:
        arrays, view = self.arrays, self.users.view
        ratings = view.start, view.others, self.levels, arrays["latents"], arrays["errors"]
        weights = arrays["user_noise_weight"], arrays["item_noise_weight"] * arrays["noise_precision"]
        cuts = arrays["cuts"], arrays["cut_mean"], arrays["cut_precision"]
        for_rows(
            draw_latents, view.start, *ratings, *weights, *cuts, move_cuts, int(rng.integers(2**63)), 1.0, weight=2
        )
        if move_cuts:
            own = arrays["cuts"][self.users.counts > 0]
            arrays["cut_mean"][:] = own.mean(axis=0, dtype=np.float64)
            arrays["cut_precision"][:] = draw_precision(rng, np.square(own - arrays["cut_mean"]).sum(axis=0), len(own))

    def _draw_priors(self, epoch: int, move: Move, rng: np.random.Generator) -> None:
        """Given the rows, each side's and each column's prior is independent of the others."""
        blocks = len(self.users.free) // LANES
        parts = [(side, block) for side in self.sides.values() for block in range(blocks)]

        def draw(number: int) -> np.ndarray:
            side, block = parts[number]
            return side.draw_prior_columns(block, np.random.default_rng([self.training.seed, epoch, 1 + number]), move)

        distances = parallel_map(draw, range(len(parts)))
        if epoch >= _SETTLING_SWEEPS:
            self.users.draw_prior_weights(np.sum(distances[:blocks], axis=0), rng)
            self.items.draw_prior_weights(np.sum(distances[blocks:], axis=0), rng)

    def _sample(self) -> State:
        """What is averaged over the sweeps."""
        names = ["user_rows", "item_rows", "user_trend", "user_pulls", "user_prior_precision", "user_effects"]
        names += ["item_effects", "user_effect_precision", "item_effect_precision", "cuts", "cut_precision"]
        sample = {name: self.arrays[name] for name in names}
        for name, side in self.sides.items():
            sample[f"{name}_noise"] = np.where(side.counts > 0, 1 / side.now["noise_weight"], 1)
            sample[f"{name}_spread"] = side.report[SPREAD]
        sample["item_noise"] /= self.arrays["noise_precision"]
        return sample

    def _accumulate(self, epoch: int) -> None:
        settings, arrays = self.settings, self.arrays
        burn_in = int(settings.burn_in * settings.epochs)
        run = max(0, epoch - burn_in) * settings.averages // (settings.epochs - burn_in)
        restart = epoch <= burn_in  # until then the sums hold the latest sweep alone, for the progress figures
        if epoch < burn_in and not self.shows_progress(epoch):
            return
        for name, array in self._sample().items():
            sums = arrays[f"sum.{name}"][0 if name in self.averaged else run]
            if restart:
                sums[...] = 0
            sums += array
        arrays["samples"][run] = 1 if restart else arrays["samples"][run] + 1

    def state(self) -> State:
        """Runs of sweeps stand side by side as one wide factorization, whose product is the mean of theirs."""
        samples = self.arrays["samples"]
        runs = np.flatnonzero(samples)

        def by_run(name: str) -> np.ndarray:
            return np.stack([self.arrays[f"sum.{name}"][run] / np.float32(samples[run]) for run in runs])

        share = np.float32(1 / len(runs))
        state = {name: self.arrays[f"sum.{name}"][0] / np.float32(samples.sum()) for name in self.averaged}
        pulls = by_run("user_pulls")
        state |= {
            "user_rows": aligned_copy(np.hstack(list(by_run("user_rows") * share))),
            "item_rows": aligned_copy(np.hstack(list(by_run("item_rows")))),
            "user_trend": np.hstack(list(by_run("user_trend") * share)),
            "user_pulls": np.hstack(list(np.concatenate(pulls) * share)),
            "user_prior_variance": np.hstack(list(share / by_run("user_prior_precision"))),
            "edges": self.edges,
            "level_values": self.level_values,
            "scale": np.array([self.offset, self.scale], np.float32),
            "bursts": self.bursts,
            "span": self.span,
        }
        for name, side in self.sides.items():
            spread = state[f"{name}_spread"]
            spread[side.counts == 0] = spread.max()
            state[f"{name}_buckets"] = side.view.contexts.buckets
            state[f"{name}_effect_start"] = side.view.contexts.effect_start
            state[f"{name}_usual"] = side.view.usual_effects(state[f"{name}_effects"])
        state["cuts"][self.users.counts == 0] = state["cuts"][-1]
        return state
