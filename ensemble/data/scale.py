"""The scale that members work on."""

from dataclasses import dataclass

import numpy as np

from members.kernels.jit import Floats

# That of five-star ratings, which every published setting assumes.
WORKING_MEAN, WORKING_DEVIATION = 3.6, 1.1


@dataclass(frozen=True)
class Scale:
    """rating = shift + factor * working value. Predictions stay between `low` and `high`, the ratings' extremes."""

    low: float
    high: float
    shift: float = 0.0
    factor: float = 1.0

    @staticmethod
    def of(values: Floats, standardise: bool) -> "Scale":
        low, high = float(values.min()), float(values.max())
        if not standardise:
            return Scale(low, high)
        mean = float(values.mean(dtype=np.float64))
        squares = sum(np.square(part.astype(np.float64) - mean).sum() for part in _in_parts(values))
        factor = float(np.sqrt(squares / len(values))) / WORKING_DEVIATION or 1.0
        return Scale(low, high, mean - factor * WORKING_MEAN, factor)

    @property
    def working_bounds(self) -> tuple[float, float]:
        low, high = self.to_working(np.array([self.low, self.high], np.float32)).tolist()
        return low, high

    def to_working(self, values: Floats) -> Floats:
        if (self.shift, self.factor) == (0, 1):
            return values
        working = np.empty(len(values), np.float32)
        for part, out in zip(_in_parts(values), _in_parts(working), strict=True):
            out[:] = (part.astype(np.float64) - self.shift) / self.factor
        return working

    def to_ratings(self, working: np.ndarray) -> np.ndarray:
        return np.clip(self.shift + self.factor * working.astype(np.float64), self.low, self.high)


def _in_parts(values: Floats) -> list[Floats]:
    """So that no 64-bit copy of all the ratings is made."""
    return np.array_split(values, 1 + len(values) // 2**20)
