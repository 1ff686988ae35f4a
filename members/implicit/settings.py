"""The settings of the factorizations with implicit feedback."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from members.contract import restated
from members.epochs import OrderedSettings
from members.factors import FACTORS


class ImplicitSettings(OrderedSettings):
    usual_epochs: ClassVar[int] = 30

    factors: int = Field(46, ge=1, le=100_000, description=FACTORS)
    patience: int = restated(OrderedSettings, "patience", 3)
    user_factors: bool = Field(
        True, description="Whether users have factors p. Without them, a user is a bias and the items that they chose."
    )
    tied: bool = Field(False, description="Whether an item's factors q also serve as its implicit factors y.")
    init_deviation: float = Field(
        0.02, gt=0, description="The standard deviation of the first q. The rest starts at 0."
    )
    decay: float = Field(0.9, gt=0, le=1, description="What every learning rate is multiplied by after each epoch.")

    learning_rate: float = Field(0.025, gt=0, description="The size of a step on p and q.")
    penalty: float = Field(0.027, ge=0, description="How strongly p and q are drawn towards 0.")
    implicit_learning_rate: float = Field(0.0022, ge=0, description="The size of a step on y.")
    implicit_penalty: float = Field(0.001, ge=0, description="The penalty on y.")
    bias_learning_rate: float = Field(0.007, ge=0, description="The size of a step on the biases.")
    bias_penalty: float = Field(0.02, ge=0, description="The penalty on the biases.")

    @model_validator(mode="after")
    def _decay_is_stable(self) -> Self:
        for name, rate in self:
            penalty = name.replace("learning_rate", "penalty")
            if name != penalty and rate * getattr(self, penalty) >= 1:
                raise ValueError(f"{name} times {penalty} must be below 1")
        return self


class DatedSettings(ImplicitSettings):
    periods: int = Field(30, ge=1, le=1000, description="The number of periods, in each of which an item has a bias.")
    day_factors: int = Field(14, ge=0, le=100_000, description="How many of a user's factors also vary by the day.")

    drift_learning_rate: float = Field(2e-5, ge=0, description="The size of a step on a user's slow drift.")
    drift_penalty: float = Field(20, ge=0, description="The penalty on that drift.")
    day_learning_rate: float = Field(0.0005, ge=0, description="The size of a step on a user's factors for one day.")
    day_penalty: float = Field(0.05, ge=0, description="The penalty on those factors.")
    day_bias_learning_rate: float = Field(0.0025, ge=0, description="The size of a step on a user's bias for one day.")
    day_bias_penalty: float = Field(0.02, ge=0, description="The penalty on that bias.")
    scale_learning_rate: float = Field(
        0.005, ge=0, description="The size of a step on c, by which a user multiplies the items' biases."
    )
    scale_penalty: float = Field(0.03, ge=0, description="How strongly c is drawn towards 1.")
    period_learning_rate: float = Field(0.0005, ge=0, description="The size of a step on an item's bias for a period.")
    period_penalty: float = Field(0.1, ge=0, description="The penalty on that bias.")
    frequency_learning_rate: float = Field(
        0.00015, ge=0, description="The size of a step on an item's bias for how busy the user's day is."
    )
    frequency_penalty: float = Field(0.02, ge=0, description="The penalty on that bias.")
