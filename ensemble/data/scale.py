"""The users' scale of ratings, and the one that members work on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from blend.blender import Bounds
from members.kernels.jit import Floats

# That of five-star ratings, which every published setting assumes.
WORKING_MEAN = 3.6
WORKING_DEVIATION = 1.1

_USUAL_SCALES = ((0.0, 1.0), (1.0, 5.0), (0.5, 5.0), (0.0, 5.0), (1.0, 10.0), (0.0, 10.0))
_LIKED_FROM = 0.75  # of the way up the scale: four stars of five
_TOP_OF_THE_RANGE = 0.1
_LEAST_SHARE_AT_THE_TOP = 0.01  # counts and prices thin out towards their highest value; ratings do not
_FEW_RATINGS = 100  # so few may well lack the ends of their scale


@dataclass(frozen=True)
class Scale:
    """rating = shift + factor * working value. Predictions stay between `low` and `high`, the ratings' extremes."""

    low: float
    high: float
    shift: float = 0.0
    factor: float = 1.0
    ends: tuple[float, float] | None = None  # what a rating can be; None for counts and prices, which have no top
    count: int = 0  # of the ratings that it was made from
    floor_share: float = 0.0  # of counts or prices: the share that are at `low`

    @staticmethod
    def of(values: Floats, standardise: bool, declared: tuple[float, float] | None = None) -> "Scale":
        low = float(values.min())
        high = float(values.max())
        ends = ends_of(values, low, high)
        floor_share = 0.0 if ends else np.count_nonzero(values == low) / len(values)
        scale = Scale(low, high, ends=declared or ends, count=len(values), floor_share=floor_share)
        if not standardise:
            return scale
        mean = float(values.mean(dtype=np.float64))
        squares = sum(np.square(part.astype(np.float64) - mean).sum() for part in _in_parts(values))
        factor = float(np.sqrt(squares / len(values))) / WORKING_DEVIATION or 1.0
        return replace(scale, shift=mean - factor * WORKING_MEAN, factor=factor)

    @staticmethod
    def restore(stored: Mapping[str, Any], working_values: Floats) -> "Scale":
        """What a stored scale lacks follows from the model's ratings."""
        scale = Scale(**stored)
        if scale.count:
            return scale
        ends = ends_of(scale.to_ratings(working_values), scale.low, scale.high)
        return replace(scale, ends=ends, count=len(working_values))

    @property
    def liked(self) -> float:
        """The lowest rating that says that the user liked the item. Any count or price does."""
        return self.ends[0] + _LIKED_FROM * (self.ends[1] - self.ends[0]) if self.ends else -np.inf

    @property
    def working_bounds(self) -> Bounds:
        return Bounds(*self.to_working(np.array([self.low, self.high], np.float32)).tolist())

    def to_working(self, values: Floats) -> Floats:
        if (self.shift, self.factor) == (0, 1):
            return values
        working = np.empty(len(values), np.float32)
        for part, out in zip(_in_parts(values), _in_parts(working), strict=True):
            out[:] = (part.astype(np.float64) - self.shift) / self.factor
        return working

    def unclipped(self, working: np.ndarray) -> np.ndarray:
        return self.shift + self.factor * working.astype(np.float64)

    def to_ratings(self, working: np.ndarray) -> np.ndarray:
        """Whatever is at an end of the working scale gets that end exactly, which rounding would miss."""
        bounds = self.working_bounds
        ratings = np.clip(self.unclipped(working), self.low, self.high)
        ratings[working <= bounds.low] = _as_typed(self.low)
        ratings[working >= bounds.high] = _as_typed(self.high)
        return ratings

    def tails(self, level: float) -> tuple[float, float]:
        """The quantiles of the errors between which an interval lies.

        Counts pile up at their lowest value. A lower bound would miss none of those or all, so it is left there.
        """
        outside = 1 - level
        return (0, level) if self.floor_share >= outside / 2 else (outside / 2, 1 - outside / 2)

    def to_interval(self, working: np.ndarray, level: float) -> np.ndarray:
        """The bounds of intervals. They pass the extremes seen only if those are too few to hold `level` themselves."""
        chance_outside = 2 / (self.count + 1)
        if chance_outside <= 1 - level:
            return self.to_ratings(working)
        margin = (self.high - self.low) * chance_outside / (1 - level) / 2
        lowest = self.low - margin if self.low < 0 else max(0, self.low - margin)
        return np.clip(self.unclipped(working), *(self.ends or (lowest, self.high + margin)))


def _as_typed(value: float) -> float:
    """The float32 nearest to 9.95 stands for 9.95, so a bound there must hold a rating of 9.95."""
    return float(str(np.float32(value)))


def ends_of(values: Floats, low: float, high: float) -> tuple[float, float] | None:
    """The ends of the scale that these ratings, from `low` to `high`, were given on; None if it seems to have none."""
    usual = next((ends for ends in _USUAL_SCALES if ends[0] <= low and high <= ends[1]), None)
    if len(values) < _FEW_RATINGS:
        return usual
    at_the_top = np.count_nonzero(values >= high - _TOP_OF_THE_RANGE * (high - low))
    if at_the_top < max(_LEAST_SHARE_AT_THE_TOP * len(values), 5):
        return usual if usual and high == usual[1] else None
    return usual if usual and high - low >= (usual[1] - usual[0]) / 2 else (low, high)


def _in_parts(values: Floats) -> list[Floats]:
    """So that no 64-bit copy of all the ratings is made."""
    return np.array_split(values, 1 + len(values) // 2**20)
