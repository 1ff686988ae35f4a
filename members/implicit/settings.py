"""The settings of the factorizations with implicit feedback."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from members.epochs import OrderedSettings, Patience


class ImplicitSettings(OrderedSettings):
    usual_epochs: ClassVar[int] = 30

    factors: int = Field(46, ge=1, le=100_000)  # K; the two biases come on top
    patience: Patience = 3
    user_factors: bool = True  # p; without it a user is a bias and the items that they chose
    tied: bool = False  # y is q
    init_deviation: float = Field(0.02, gt=0)  # of q; all else starts at 0
    decay: float = Field(0.9, gt=0, le=1)  # multiplies every rate after each epoch

    learning_rate: float = Field(0.025, gt=0)  # of p and q
    penalty: float = Field(0.027, ge=0)
    implicit_learning_rate: float = Field(0.0022, ge=0)  # of y
    implicit_penalty: float = Field(0.001, ge=0)
    bias_learning_rate: float = Field(0.007, ge=0)
    bias_penalty: float = Field(0.02, ge=0)

    @model_validator(mode="after")
    def _decay_is_stable(self) -> Self:
        for name, rate in self:
            penalty = name.replace("learning_rate", "penalty")
            if name != penalty and rate * getattr(self, penalty) >= 1:
                raise ValueError(f"{name} times {penalty} must be below 1")
        return self


class TimedSettings(ImplicitSettings):
    periods: int = Field(30, ge=1, le=1000)
    day_factors: int = Field(14, ge=0, le=100_000)  # how many of a user's factors also vary by the day

    drift_learning_rate: float = Field(2e-5, ge=0)
    drift_penalty: float = Field(20, ge=0)
    day_learning_rate: float = Field(0.0005, ge=0)
    day_penalty: float = Field(0.05, ge=0)
    day_bias_learning_rate: float = Field(0.0025, ge=0)
    day_bias_penalty: float = Field(0.02, ge=0)
    scale_learning_rate: float = Field(0.005, ge=0)
    scale_penalty: float = Field(0.03, ge=0)
    period_learning_rate: float = Field(0.0005, ge=0)
    period_penalty: float = Field(0.1, ge=0)
    frequency_learning_rate: float = Field(0.00015, ge=0)
    frequency_penalty: float = Field(0.02, ge=0)
