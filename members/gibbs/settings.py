"""The sampler's settings. Its penalties are inferred, so there are few."""

from typing import Literal

from pydantic import Field

from members.epochs import FixedSettings


class GibbsSettings(FixedSettings):
    factors: int = Field(30, ge=1, le=4096)  # with the two biases, 30, 46, 62, ... fill whole vectors
    epochs: int = Field(120, ge=1, le=100_000)  # sweeps; more never hurt, so there is no early stopping
    burn_in: float = Field(0.15, ge=0, lt=1)  # the share of the sweeps that is discarded
    averages: int = Field(4, ge=1, le=64)  # runs of sweeps whose mean factors are kept; the model's size follows it
    likelihood: Literal["auto", "probit", "gaussian"] = "auto"  # auto is probit when there are few distinct ratings
    levels: int = Field(12, ge=2, le=32)  # at most; under probit, finer scales are binned
    implicit: bool = True  # whether who rated what shifts the priors
    time_effects: bool = True
    # Shapes of the gamma priors on each row's noise precision and prior precision. Larger makes rows more alike.
    user_noise_shape: float = Field(15, gt=0)
    item_noise_shape: float = Field(50, gt=0)
    user_prior_shape: float = Field(8, gt=0)
    item_prior_shape: float = Field(8, gt=0)
