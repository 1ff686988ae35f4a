"""The settings of the paper's factorizations."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from members.data import Side
from members.epochs import EpochCount, OrderedSettings, Patience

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

    factors: int = Field(40, ge=1, le=100_000)  # K; the two biases come on top
    epochs: _FractionalCount | Literal["auto"] = "auto"  # type: ignore[assignment]
    # Once the biases are learnt, the probe's error rests until the factors have grown: on small data, for long.
    patience: Patience = 50
    biases: bool = True
    offset: float | Literal["mean"] = "mean"  # G

    learning_rate: float = Field(0.01, gt=0)  # η, wherever none of the next four is given
    user_learning_rate: float | None = Field(None, ge=0)
    item_learning_rate: float | None = Field(None, ge=0)
    user_bias_learning_rate: float | None = Field(None, ge=0)
    item_bias_learning_rate: float | None = Field(None, ge=0)

    penalty: float = Field(0.05, ge=0)  # λ, likewise
    user_penalty: float | None = Field(None, ge=0)
    item_penalty: float | None = Field(None, ge=0)
    user_bias_penalty: float | None = Field(None, ge=0)
    item_bias_penalty: float | None = Field(None, ge=0)

    user_init: Range = (-0.01, 0.01)
    item_init: Range = (-0.01, 0.01)

    non_negative: Literal["none", "users", "items", "both"] = "none"  # the biases stay free
    momentum: float = Field(0, ge=0, lt=1)  # sigma

    drop_epochs: int = Field(0, ge=0, le=100_000)  # further epochs, with every rate multiplied by `drop_factor`
    drop_factor: float = Field(0.01, gt=0, le=1)
    retrain: Literal["none", "users", "both"] = "none"  # then reset the users, and train them (U) or both sides (UM)
    retrain_epochs: EpochCount | Literal["auto"] = "auto"

    blocks: int = Field(1, ge=1, le=64)  # a side; as many threads can share an epoch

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
        others = {name: getattr(self, name) for name in ("user_init", "item_init", "offset", "momentum")}
        unused = {"offset": self.offset == "mean", "momentum": not self.momentum}
        return rates | penalties | {name: value for name, value in others.items() if not unused.get(name)}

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
