"""Random values for a member's settings, for tuning to try."""

import math
from typing import Any

import numpy as np

Range = tuple[float, float]

_STRIDE = 0.5  # the deviation of a nearby value's logarithm from the present one's
_FROM_ZERO = 0.005  # where a setting that is 0 starts
_REACH = 5  # a setting without a range is drawn from a fifth of its value to five times it


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _size_of(bounds: Range) -> float:
    return max(_FROM_ZERO, abs(bounds[0]), abs(bounds[1]))


def nearby(setting: str, value: Any, rng: np.random.Generator) -> Any:
    """A random value near this one, and of its kind: a whole number, a number, or a pair of bounds."""
    if isinstance(value, tuple):
        bounds = list(value)
        bounds[rng.integers(2)] += rng.normal(0, _STRIDE * _size_of(value))
        return tuple(sorted(map(_three_digits, bounds)))
    step = rng.normal(0, _STRIDE)
    if isinstance(value, int):
        return max(1, round(value * math.exp(step)))
    if setting == "offset":  # it is a rating, so it has no natural zero
        return _three_digits(value + step)
    return _three_digits((value or _FROM_ZERO) * math.exp(step))


def usual_range(setting: str, value: Any) -> Range:
    """Where to draw a setting from, if the user gave it no range."""
    if isinstance(value, tuple):
        return -2 * _size_of(value), 2 * _size_of(value)
    if setting == "offset":
        return value - 2, value + 2
    centre = value or _FROM_ZERO
    return centre / _REACH, centre * _REACH


def anywhere(within: Range, like: Any, rng: np.random.Generator) -> Any:
    """A random value in the range, of the same kind as `like`. In a range above 0, its logarithm is uniform."""
    low, high = within

    def draw() -> float:
        drawn = math.exp(rng.uniform(math.log(low), math.log(high))) if low > 0 else rng.uniform(low, high)
        return min(max(_three_digits(drawn), low), high)

    if isinstance(like, tuple):
        return tuple(sorted([draw(), draw()]))
    return round(draw()) if isinstance(like, int) else draw()
