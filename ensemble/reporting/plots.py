"""Where things go in the plots, in per cent of the plotting area, so that a plot fits any width and its text does not
shrink. `templates/plots.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ensemble.reporting.exports import duration
from ensemble.reporting.standings import Entry

_COLOURS = 8  # in style.css
_MOST_BARS = 16
_MOST_CURVES, _MOST_POINTS = 60, 120
_SHORTEST_TIME = 0.001


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    @staticmethod
    def linear(title: str, low: float, high: float, least_step: float = 0.0001) -> "Axis":
        """With round ticks at both ends."""
        rough = max((high - low) / 5, least_step, abs(high) * 1e-6)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        values = [number * step for number in range(first, max(math.ceil(high / step), first + 1) + 1)]
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return Axis(title, values[0], values[-1], {value: f"{value:.{decimals}f}" for value in values})

    @staticmethod
    def log(title: str, low: float, high: float) -> "Axis":
        low, high = low / 1.5, high * 1.5
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        factors = (1, 2, 5) if high < 300 * low else (1,)
        values = [value for power in powers for factor in factors if low <= (value := factor * 10.0**power) <= high]
        return Axis(f"{title}, logarithmic", low, high, {value: f"{value:g}" for value in values}, True)

    def place(self, value: float) -> float:
        at, low, high = (math.log(v) if self.logarithmic else v for v in (value, self.low, self.high))
        return round(100 * (at - low) / (high - low), 2)


class Line(NamedTuple):
    label: str
    colour: int | None  # None for one of the crowd
    points: Sequence[tuple[float, float]]


class Dot(NamedTuple):
    x: float
    y: float
    kind: str
    hint: str
    label: str = ""


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    lines: Sequence[Line]
    dots: Sequence[Dot] = field(default_factory=list)


class Bar(NamedTuple):
    label: str
    value: float
    left: float
    width: float


def bars(values: Mapping[str, float]) -> list[Bar]:
    """The largest in size, from the highest value down, either side of a common zero."""
    largest = sorted(values, key=lambda label: -abs(values[label]))[:_MOST_BARS]
    low, high = min([0, *values.values()]), max([0, *values.values()])
    unit = 100 / ((high - low) or 1)
    return [
        Bar(label, values[label], (min(values[label], 0) - low) * unit, abs(values[label]) * unit)
        for label in sorted(largest, key=lambda label: -values[label])
    ]


def learning_curves(members: Sequence[Entry]) -> Plot | None:
    """The top is cut off, or the first epochs would flatten the rest."""
    curves = {entry: [point for point in entry.row.curve if point[0] >= 1] for entry in members}
    lines = [
        Line(
            entry.label,
            number if number < _COLOURS else None,
            [*curve[: -1 : 1 + len(curve) // _MOST_POINTS], curve[-1]],
        )
        for number, (entry, curve) in enumerate(pair for pair in curves.items() if len(pair[1]) > 1)
    ][:_MOST_CURVES]
    if not lines:
        return None
    bests = [min(score for _, score in line.points) for line in lines]
    worst = max(score for line in lines for _, score in line.points)
    lengths = [max(epoch for epoch, _ in line.points) for line in lines]
    uneven = max(lengths) > 8 * min(lengths)
    return Plot(
        Axis.log("Epoch", 1.5, max(lengths)) if uneven else Axis.linear("Epoch", 0, max(lengths), least_step=1),
        Axis.linear("Probe RMSE", min(bests), min(worst, 1.06 * max(bests[:_COLOURS]))),
        lines,
    )


def best_for_their_time(entries: Sequence[Entry]) -> list[Entry]:
    """Those that nothing faster beats on the probe, fastest first."""
    front: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: (entry.row.seconds or 0, entry.row.probe_loss())):
        if not front or entry.row.probe_loss() < front[-1].row.probe_loss():
            front.append(entry)
    return front


def error_against_time(entries: Sequence[Entry]) -> Plot | None:
    """Of entries that were trained here. The best for their time are joined, and carry their ranks where those fit."""
    if len(entries) < 2:
        return None
    points = {entry: (max(entry.row.seconds or 0, _SHORTEST_TIME), entry.row.probe_loss()) for entry in entries}
    seconds, errors = zip(*points.values(), strict=True)
    x, y = Axis.log("Seconds", min(seconds), max(seconds)), Axis.linear("Probe RMSE", min(errors), max(errors))
    front, labelled = best_for_their_time(entries), dict[Entry, tuple[float, float]]()
    for entry in reversed(front):
        across, up = x.place(points[entry][0]), y.place(points[entry][1])
        if all(abs(across - other[0]) > 7 or abs(up - other[1]) > 6 for other in labelled.values()):
            labelled[entry] = across, up
    dots = [
        Dot(at, error, e.row.kind, f"{e.label}: {error:.4f} in {duration(at)}", str(e.rank) if e in labelled else "")
        for e, (at, error) in reversed(points.items())
    ]
    return Plot(x, y, [Line("", None, [points[entry] for entry in front])], dots)


def _short(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1000:.{1 if count < 10_000 else 0}f}k"


def error_by_support(side: str, entries: Sequence[Entry], starts: list[int], errors: list[list[float]]) -> Plot | None:
    if len(starts) < 2:
        return None
    ends = (dict.fromkeys([_short(start), _short(following - 1)]) for start, following in pairwise(starts))
    ranges = [*map("\N{EN DASH}".join, ends), f"{_short(starts[-1])}+"]
    return Plot(
        Axis(f"{side.capitalize()} support", -0.4, len(ranges) - 0.6, dict(enumerate(ranges))),
        Axis.linear("RMSE", min(map(min, errors)), max(map(max, errors))),
        [Line(entry.label, number, list(enumerate(errors[number]))) for number, entry in enumerate(entries)],
    )
