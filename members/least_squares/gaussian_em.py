"""Gaussian priors, learnt by expectation maximization."""

from typing import ClassVar, Self

import numpy as np

from members.contract import Cost, Shape, Training, restated
from members.data import Interactions, RatingMatrix
from members.epochs import IterativeMember
from members.factors import FactorMember
from members.kernels.jit import Matrix
from members.kernels.vectors import aligned_zeros
from members.layout import Array, Layout, State
from members.least_squares.kernel import Method
from members.least_squares.rows import AlternatingTrainer, RowSettings, View, alternating_cost, fold_in_rows

_FIRST_RIDGE = 10  # stands in for the priors until there are rows to learn them from
_LEAST_VARIANCE = 1e-6  # that of a factor which the ratings do not need falls without end


class GaussianEmSettings(RowSettings):
    usual_epochs: ClassVar[int] = 30

    # The probe's error wavers while the priors settle.
    patience: int = restated(RowSettings, "patience", 10)


class GaussianEmTrainer(AlternatingTrainer[GaussianEmSettings]):
    def __init__(self, settings: GaussianEmSettings, training: Training) -> None:
        super().__init__(settings, training)
        for name in ("user", "item"):
            self.arrays[f"{name}_variances"] = aligned_zeros(*self.arrays[f"{name}_rows"].shape)
        self.arrays["noise"] = np.ones(1, np.float32)

    def plan_step(self, view: View, epoch: int) -> tuple[Matrix, Method]:
        noise = float(self.arrays["noise"][0])
        variances = self.arrays[f"{view.side}_variances"]
        method = Method(noise=noise, variances=variances, facing_variances=self.arrays[f"{view.facing}_variances"])
        if epoch == 0:
            return view.prior(_FIRST_RIDGE * np.eye(self.size - 1), np.zeros(self.size - 1)), method
        rows = view.rated_rows(self.arrays[f"{view.side}_rows"], self.size)
        mean = rows.mean(axis=0)
        rows -= mean
        scatter = rows.T @ rows + np.diag(view.rated_rows(variances, self.size).sum(axis=0))
        covariance = scatter / len(rows) + _LEAST_VARIANCE * np.eye(len(mean))
        return view.prior(noise * np.linalg.inv(covariance), mean), method

    def finish_epoch(self, epoch: int, squared_errors: float) -> None:
        self.arrays["noise"][0] = (1 + squared_errors) / (1 + len(self.training.ratings))

    def state(self) -> State:
        return {name: self.arrays[name] for name in GaussianEm.layout}


class GaussianEm(FactorMember[GaussianEmSettings], IterativeMember[GaussianEmSettings]):
    """Equation 5 of Bell and Koren (2007), with biases, by variational EM.

        rating ~ Normal(mean + b_u + b_i + p_u . q_i, noise)        (b_u, p_u) ~ Normal(m, S), and items likewise

    Each coordinate of a row has a posterior mean and a variance of its own. For a user, with x the rows (1, q_i) of
    the rated items, v their variances and y the ratings less mean and b_i:

        C = sum(x x' + diag(v)) / noise + S^-1
        row = C^-1 (sum(x y) / noise + S^-1 m)        variance_k = 1 / C_kk

    Then m and S are the mean and the covariance of the rows, variances included, and the noise is the expected squared
    error. An unknown user or item gets the mean row. Folding in is the users' step.
    """

    settings_class = GaussianEmSettings
    trainer_class = GaussianEmTrainer
    layout: ClassVar[Layout] = {
        **FactorMember.layout,
        "user_prior": Array("size size"),
        "item_variances": Array("items+1 width"),
    }

    @classmethod
    def cost(cls, settings: GaussianEmSettings, shape: Shape) -> Cost:
        return alternating_cost(settings, shape, copies=10)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        facing = self.state["item_variances"]
        method = Method(variances=aligned_zeros(ratings.n_users + 1, facing.shape[1]), facing_variances=facing)
        return self.with_users(ratings, user_rows=fold_in_rows(ratings, self.state, method))
