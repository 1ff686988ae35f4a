"""Gaussian priors, by Gibbs sampling."""

from typing import ClassVar, Self

import numpy as np

from members.contract import Cost, Shape, Training, restated
from members.data import Interactions, RatingMatrix
from members.epochs import FixedTrainer, IterativeMember, SamplerSettings
from members.factors import FactorMember
from members.kernels.jit import Matrix
from members.kernels.scalars import random_stream
from members.kernels.vectors import aligned_copy
from members.layout import Array, Layout, State
from members.least_squares.kernel import Method
from members.least_squares.rows import AlternatingTrainer, RowSettings, View, alternating_cost, fold_in_rows

_MEAN_WEIGHT = 2  # the hyperprior's mean of 0 counts as so many rows
_PRIORS, _ROWS, _NOISE = range(3)  # uses of random numbers
_AVERAGED = ("user_rows", "item_rows", "user_prior")


class BpmfSettings(SamplerSettings, RowSettings):
    burn_in: float = restated(SamplerSettings, "burn_in", 0.2)
    averages: int = restated(SamplerSettings, "averages", 5)


def draw_prior(rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A precision and a mean from their Normal-Wishart posterior, given the rows."""
    count, size = rows.shape
    average = rows.mean(axis=0)
    weight = _MEAN_WEIGHT + count
    scatter = np.eye(size) + rows.T @ rows - count**2 / weight * np.outer(average, average)
    # Bartlett's decomposition of a draw from the Wishart distribution.
    bartlett = np.tril(rng.standard_normal((size, size)), -1)
    np.fill_diagonal(bartlett, np.sqrt(rng.chisquare(size + count - np.arange(size))))
    root = np.linalg.solve(np.linalg.cholesky(scatter).T, bartlett)
    precision = root @ root.T
    mean = count / weight * average + np.linalg.solve(root.T, rng.standard_normal(size)) / weight**0.5
    return precision, mean


class BpmfTrainer(AlternatingTrainer[BpmfSettings], FixedTrainer[BpmfSettings]):
    def __init__(self, settings: BpmfSettings, training: Training) -> None:
        super().__init__(settings, training)
        self.dropped = int(settings.burn_in * settings.epochs)
        self.runs = min(settings.averages, settings.epochs - self.dropped)
        for name in _AVERAGED:
            self.arrays[f"{name}_sums"] = np.zeros((self.runs, *self.arrays[name].shape), np.float32)
        self.arrays["samples"] = np.zeros(self.runs, np.float32)
        self.arrays["noise"] = np.ones(1)

    def plan_step(self, view: View, epoch: int) -> tuple[Matrix, Method]:
        seed = self.training.seed
        noise = float(self.arrays["noise"][0])
        rng = np.random.default_rng(random_stream(seed, _PRIORS, epoch, view.fixed))
        precision, mean = draw_prior(view.rated_rows(self.arrays[f"{view.side}_rows"], self.size), rng)
        method = Method(noise=noise, stream=random_stream(seed, _ROWS, epoch, view.fixed))
        return view.prior(noise * precision, mean), method

    def finish_epoch(self, epoch: int, squared_errors: float) -> None:
        rng = np.random.default_rng(random_stream(self.training.seed, _NOISE, epoch))
        self.arrays["noise"][0] = (1 + squared_errors) / rng.chisquare(1 + len(self.training.ratings))
        if epoch >= self.dropped:
            run = (epoch - self.dropped) * self.runs // (self.settings.epochs - self.dropped)
            self.arrays["samples"][run] += 1
            for name in _AVERAGED:
                self.arrays[f"{name}_sums"][run] += self.arrays[name]

    def shows_progress(self, epoch: int) -> bool:
        return epoch >= self.dropped and super().shows_progress(epoch)

    def state(self) -> State:
        samples = self.arrays["samples"]
        per_run = np.maximum(samples, 1)[:, None, None]
        user_rows = np.concatenate(self.arrays["user_rows_sums"], axis=1)
        user_rows /= samples.sum()
        return {
            "offset": self.arrays["offset"],
            "user_rows": user_rows,
            "item_rows": np.concatenate(self.arrays["item_rows_sums"] / per_run, axis=1),
            "user_priors": self.arrays["user_prior_sums"] / per_run,
            "shares": samples / samples.sum(),
        }


class Bpmf(FactorMember[BpmfSettings], IterativeMember[BpmfSettings]):
    """Equation 5 of Bell and Koren (2007), with biases, by the Gibbs sampler of Salakhutdinov and Mnih (2008).

        rating ~ Normal(mean + b_u + b_i + p_u . q_i, noise)        (b_u, p_u) ~ Normal(m, S), and items likewise

    m and S have a Normal-Wishart prior (mean 0 of weight 2, unit scale, as many degrees of freedom as coordinates) and
    1 / noise a Gamma(1/2, 1/2). An epoch draws the items' m, S and rows, then the users', then the noise.

    Factors turn slowly from sample to sample, so they are averaged only within each of a few runs of samples. A saved
    row is the runs' rows side by side, the user's weighted by the run's share: its product is the mean prediction.
    Folding in takes the user's posterior mean in each run. An unknown user or item gets the mean row.
    """

    settings_class = BpmfSettings
    trainer_class = BpmfTrainer
    layout: ClassVar[Layout] = {**FactorMember.layout, "user_priors": Array("runs size size"), "shares": Array("runs")}

    @classmethod
    def cost(cls, settings: BpmfSettings, shape: Shape) -> Cost:
        return alternating_cost(settings, shape, copies=5 + 2 * settings.averages)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        state = self.state
        runs = len(state["shares"])
        local, items = ratings.with_own_items()
        item_rows = np.hsplit(state["item_rows"][items], runs)
        cold_rows = np.hsplit(state["user_rows"][-1:], runs)
        user_rows = []
        for run, share in enumerate(state["shares"]):
            run_state = {
                "offset": state["offset"],
                "user_prior": state["user_priors"][run],
                "item_rows": aligned_copy(item_rows[run]),
                "user_rows": cold_rows[run] / share,
            }
            user_rows.append(share * fold_in_rows(local, run_state, Method()))
        return self.with_users(ratings, user_rows=np.hstack(user_rows))
