"""A plot's axes. Places are in per cent of the plotting area, so a plot fits any width and its text stays legible."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# In pixels: the plotting area on a small phone, and a character of a label. Labels that fit there fit anywhere.
LEAST_WIDTH = 228
HEIGHT = 230
CHARACTER_WIDTH = 6.5

_USUAL_STEPS = 5
_LOG_MARGIN = 1.5  # a factor, at either end


class Tick(NamedTuple):
    value: float
    lines: Sequence[str]  # of its label

    @property
    def width(self) -> float:
        return max(map(len, self.lines)) * CHARACTER_WIDTH


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: list[Tick]
    is_logarithmic: bool = False

    def place(self, value: float) -> float:
        """From 0 at the low end to 100 at the high end."""
        scaled = math.log if self.is_logarithmic else float
        share = (scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low))
        return round(100 * share, 2)

    def for_across(self) -> "Axis":
        """Without the ticks whose labels would run into their neighbours' on a phone."""
        for step in range(1, len(self.ticks)):
            if self._fit_across(self.ticks[::step]):
                return self._replace(ticks=self.ticks[::step])
        return self._replace(ticks=self.ticks[:1])

    def _fit_across(self, ticks: Sequence[Tick]) -> bool:
        end_of_last = -math.inf
        for tick in ticks:
            centre = self.place(tick.value) / 100 * LEAST_WIDTH
            if centre - tick.width / 2 < end_of_last + CHARACTER_WIDTH / 2:
                return False
            end_of_last = centre + tick.width / 2
        return True


def linear_axis(title: str, low: float, high: float, least_step: float = 0.0001) -> Axis:
    """It covers the range, with round ticks at both ends."""
    rough_step = max((high - low) / _USUAL_STEPS, least_step, abs(high) * 1e-6)
    power = 10.0 ** math.floor(math.log10(rough_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough_step)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = [Tick(number * step, [f"{number * step:.{decimals}f}"]) for number in range(first, last + 1)]
    return Axis(title, first * step, last * step, ticks)


def log_axis(title: str, low: float, high: float) -> Axis:
    """Its ticks are at 1, 2, 5, 10 and so on or, if it is long, at the powers of ten."""
    low /= _LOG_MARGIN
    high *= _LOG_MARGIN
    factors = (1, 2, 5) if high < 100 * low else (1,)
    ticks = []
    for power in range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1):
        for factor in factors:
            value = factor * 10.0**power
            if low <= value <= high:
                ticks.append(Tick(value, [f"{value:g}"]))
    return Axis(f"{title} (logarithmic)", low, high, ticks, is_logarithmic=True)
