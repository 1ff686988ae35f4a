"""Alternating least squares with a ridge, plain and non-negative."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from members.contract import Cost, Shape, Training
from members.data import Interactions, RatingMatrix
from members.epochs import IterativeMember
from members.factors import FactorMember
from members.kernels.jit import Matrix
from members.layout import Array, Layout
from members.least_squares.kernel import Method
from members.least_squares.rows import AlternatingTrainer, RowSettings, View, alternating_cost, fold_in_rows

_WARM_SWEEPS, _COLD_SWEEPS = 8, 200  # of coordinate descent: from the last epoch's row, and from zero


class RidgeSettings(RowSettings):
    penalty: float = Field(0.03, ge=0, description="How strongly factors are drawn towards 0, per rating (λ).")
    ridge: float = Field(
        8, ge=0, description="The same, once for each user or item. With 0, this is Bell and Koren's equation 4."
    )
    bias_shrinkage: float = Field(4, ge=0, description="Draws a bias towards the mean bias, as so many ratings would.")

    @model_validator(mode="after")
    def _has_one_solution(self) -> Self:
        if not self.penalty and not self.ridge:
            raise ValueError("penalty and ridge cannot both be 0")
        return self


class AlsSettings(RidgeSettings):
    non_negative: bool = Field(False, description="Whether the factors are kept at 0 or above. The biases stay free.")


class AlsTrainer(AlternatingTrainer[AlsSettings]):
    def __init__(self, settings: AlsSettings, training: Training) -> None:
        super().__init__(settings, training)
        if settings.non_negative:
            for rows in (self.arrays["user_rows"], self.arrays["item_rows"]):
                np.abs(rows, out=rows)

    def plan_step(self, view: View, epoch: int) -> tuple[Matrix, Method]:
        settings = self.settings
        mean_row = self.arrays[f"{view.side}_rows"][-1]
        mean = np.zeros(self.size - 1)
        mean[0] = mean_row[view.unknowns(self.size)[0]]  # the bias
        precision = np.diag([settings.bias_shrinkage] + [settings.ridge] * settings.factors)
        prior = view.prior(precision, mean)
        return prior, Method(settings.penalty, sweeps=_WARM_SWEEPS if settings.non_negative else 0)


class Als(FactorMember[AlsSettings], IterativeMember[AlsSettings]):
    """Equation 4 of Bell and Koren (2007), with biases, by alternating least squares.

        prediction = mean + b_u + b_i + p_u . q_i

    An epoch gives every item, then every user, the bias and factors that minimise, over its n ratings,

        sum(error^2) + (penalty * n + ridge) * |factors|^2 + bias_shrinkage * (bias - its side's mean bias)^2

    With `non_negative` the factors are at least 0, and a step is a few sweeps of coordinate descent.
    An unknown user or item gets the mean row. Folding in is the users' step.
    """

    settings_class = AlsSettings
    trainer_class = AlsTrainer
    layout: ClassVar[Layout] = {**FactorMember.layout, "user_prior": Array("size size")}

    @classmethod
    def cost(cls, settings: AlsSettings, shape: Shape) -> Cost:
        return alternating_cost(settings, shape, copies=3)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        method = Method(self.settings.penalty, sweeps=_COLD_SWEEPS if self.settings.non_negative else 0)
        return self.with_users(ratings, user_rows=fold_in_rows(ratings, self.state, method))
