"""The sampler's settings. Its penalties are inferred, so there are few."""

from typing import Literal

from pydantic import Field

from members.epochs import SamplerSettings
from members.factors import FACTORS


class GibbsSettings(SamplerSettings):
    factors: int = Field(30, ge=1, le=4096, description=FACTORS)
    likelihood: Literal["auto", "probit", "gaussian"] = Field(
        "auto",
        description="`probit` treats ratings as ordered levels, and `gaussian` as numbers. "
        "`auto` is `probit` if there are at most `levels` distinct ratings.",
    )
    levels: int = Field(12, ge=2, le=32, description="The most levels under `probit`. A finer scale is cut into bins.")
    implicit: bool = Field(True, description="Whether to learn from which items each user chose, rated or not.")
    attributes: bool = Field(True, description="Whether the users' and items' attributes, if any, inform the priors.")
    time_effects: bool = Field(True, description="Whether to learn from the ratings' times.")
    user_noise_shape: float = Field(15, gt=0, description="Larger makes the users more alike in how noisy they are.")
    item_noise_shape: float = Field(50, gt=0, description="Larger makes the items more alike in how noisy they are.")
    user_prior_shape: float = Field(
        8, gt=0, description="Larger makes the users more alike in how far their factors may stray from the expected."
    )
    item_prior_shape: float = Field(
        8, gt=0, description="Larger makes the items more alike in how far their factors may stray from the expected."
    )
