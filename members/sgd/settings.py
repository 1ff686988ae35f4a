"""The settings of the paper's factorizations."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from members.contract import restated
from members.data import Side
from members.epochs import EpochCount, OrderedSettings
from members.factors import FACTORS

Role = Literal["user", "item", "user_bias", "item_bias"]
ROLES: tuple[Role, ...] = ("user", "item", "user_bias", "item_bias")


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


Range = Annotated[tuple[float, float], AfterValidator(_ordered)]
_FractionalCount = Annotated[int | float, Field(gt=0, le=100_000)]


class SgdSettings(OrderedSettings):
    usual_epochs: ClassVar[int] = 40

    factors: int = Field(40, ge=1, le=100_000, description=FACTORS)
    epochs: _FractionalCount | Literal["auto"] = Field(  # type: ignore[assignment]
        "auto",
        description="The most passes over the ratings; with 1.1, a tenth of the users come twice. "
        "`auto` goes on for as long as held-out ratings gain.",
    )
    # Once the biases are learnt, the probe's error rests until the factors have grown: on small data, for long.
    patience: int = restated(OrderedSettings, "patience", 50)
    biases: bool = Field(True, description="Whether each user and item has a bias beside its factors.")
    offset: float | Literal["mean"] = Field("mean", description="The constant G that every prediction starts from.")

    learning_rate: float = Field(0.01, gt=0, description="The size of a step (η), wherever the next four are not set.")
    user_learning_rate: float | None = Field(None, ge=0, description="The size of a step on a user's factors.")
    item_learning_rate: float | None = Field(None, ge=0, description="The size of a step on an item's factors.")
    user_bias_learning_rate: float | None = Field(None, ge=0, description="The size of a step on a user's bias.")
    item_bias_learning_rate: float | None = Field(None, ge=0, description="The size of a step on an item's bias.")

    penalty: float = Field(
        0.05, ge=0, description="How strongly values are drawn towards 0 (λ), wherever the next four are not set."
    )
    user_penalty: float | None = Field(None, ge=0, description="The penalty on a user's factors.")
    item_penalty: float | None = Field(None, ge=0, description="The penalty on an item's factors.")
    user_bias_penalty: float | None = Field(None, ge=0, description="The penalty on a user's bias.")
    item_bias_penalty: float | None = Field(None, ge=0, description="The penalty on an item's bias.")

    user_init: Range = Field((-0.01, 0.01), description="The range that the users' first values are drawn from.")
    item_init: Range = Field((-0.01, 0.01), description="The range that the items' first values are drawn from.")

    non_negative: Literal["none", "users", "items", "both"] = Field(
        "none", description="Whose factors are kept at 0 or above, from their first values on. The biases stay free."
    )
    momentum: float = Field(0, ge=0, lt=1, description="The share of a row's last step that is added to its next.")

    drop_epochs: int = Field(0, ge=0, le=100_000, description="Further epochs with smaller steps.")
    drop_factor: float = Field(0.01, gt=0, le=1, description="What every learning rate is multiplied by in those.")
    retrain: Literal["none", "users", "both"] = Field(
        "none", description="Finally reset the users, and train again: the `users` alone, or `both` sides."
    )
    retrain_epochs: EpochCount | Literal["auto"] = Field("auto", description="As `epochs`, for that retraining.")

    blocks: int = Field(
        1, ge=1, le=64, description="How many threads can share an epoch. It changes the order of the ratings."
    )

    @model_validator(mode="after")
    def _decay_is_stable(self) -> Self:
        for role in ROLES:
            if self.rate_of(role) * self.penalty_of(role) >= 1:
                raise ValueError(f"{role}_learning_rate times {role}_penalty must be below 1")
        return self

    @classmethod
    def override(cls, published: Mapping[str, Any], given: Mapping[str, Any]) -> Self:
        """A `learning_rate` or `penalty` that the user gives replaces all four published ones."""
        replaced = {f"{role}_{name}" for role in ROLES for name in given}
        return super().override({key: value for key, value in published.items() if key not in replaced}, given)

    def tunable(self) -> dict[str, Any]:
        """The paper's 13 parameters (section 5.3), and the momentum if there is any."""
        rates = {f"{role}_learning_rate": self.rate_of(role) for role in ROLES}
        penalties = {f"{role}_penalty": self.penalty_of(role) for role in ROLES}
        others: dict[str, Any] = {"user_init": self.user_init, "item_init": self.item_init}
        if self.offset != "mean":
            others["offset"] = self.offset
        if self.momentum:
            others["momentum"] = self.momentum
        return rates | penalties | others

    def extra_penalties(self) -> Sequence[float]:
        """What a variant adds to the penalty of each factor."""
        return ()

    def keeps_non_negative(self, side: Side) -> bool:
        return self.non_negative in (f"{side}s", "both")

    def rate_of(self, role: Role) -> float:
        rate = getattr(self, f"{role}_learning_rate")
        return self.learning_rate if rate is None else rate

    def penalty_of(self, role: Role) -> float:
        penalty = getattr(self, f"{role}_penalty")
        return self.penalty if penalty is None else penalty
