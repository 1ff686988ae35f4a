"""What the plots of lines and bars show. `templates/plots.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ensemble.reporting import spelling
from ensemble.reporting.analysis import BySupport
from ensemble.reporting.axes import Axis, Tick, linear_axis, log_axis
from ensemble.reporting.standings import Standing, Standings
from ensemble.storage.results import Row

_COLOURS = 8  # in style.css
_MOST_BARS = 16
_MOST_CURVES = 60
_MOST_POINTS = 120  # of a curve
_UNEVEN = 8  # if one curve is so many times as long as another, the epochs get a logarithmic axis
_HEADROOM = 1.06  # the curves are cut off at this multiple of the worst final RMSE among those in colour

CROWD = "crowd"


class Colours:
    """A row has one colour on the whole page. The headline and the best members have their own; the rest are grey."""

    def __init__(self, standings: Standings) -> None:
        self._classes = {standings.headline: "headline"}
        self._members = {(member.run, member.row.name): member for member in standings.members}
        for number, member in enumerate(standings.members[:_COLOURS]):
            self._classes[member] = f"colour-{number}"

    def of(self, standing: Standing) -> str:
        """A class of style.css."""
        return self._classes.get(standing, CROWD)

    def of_column(self, blend: Standing, column: str) -> str:
        """That of the member whose prediction or correction term, such as `big.s2`, the column is."""
        for name in (column, column.rpartition(".")[0]):
            if member := self._members.get((blend.run, name)):
                return self.of(member)
        return CROWD


class Point(NamedTuple):
    x: float
    y: float


class Line(NamedTuple):
    label: str
    colour: str
    points: Sequence[Point]


class LinePlot(NamedTuple):
    x: Axis
    y: Axis
    lines: Sequence[Line]


class Bar(NamedTuple):
    label: str
    value: float
    left: float  # in per cent of the width
    width: float


def bars(values: Mapping[str, float]) -> list[Bar]:
    """The largest in size, from the highest value down, on either side of a common zero."""
    largest = sorted(values, key=lambda label: abs(values[label]), reverse=True)[:_MOST_BARS]
    low = min([0, *values.values()])
    high = max([0, *values.values()])
    per_cent = 100 / ((high - low) or 1)
    found = []
    for label in sorted(largest, key=lambda label: values[label], reverse=True):
        value = values[label]
        found.append(Bar(label, value, left=(min(value, 0) - low) * per_cent, width=abs(value) * per_cent))
    return found


def _curve_as_kept(row: Row) -> list[Point]:
    """Up to the epoch that was kept. Later ones were undone or are a retraining, and either would look like a fault."""
    kept = row.settings.get("epochs")
    last = math.ceil(kept) if isinstance(kept, int | float) and math.isfinite(kept) else math.inf
    points = [Point(epoch, score) for epoch, score in row.curve if 1 <= epoch <= last]
    step = 1 + len(points) // _MOST_POINTS
    return points[:-1:step] + points[-1:]


def _curve_label(member: Standing) -> str:
    settings = member.row.settings
    if settings.get("retrain", "none") == "none":
        return member.label
    return f"{member.label}, before retraining took it to {spelling.score(member.row.probe_loss())}"


def learning_curves(members: Sequence[Standing], colours: Colours) -> LinePlot | None:
    """The top is cut off, or the first epochs would flatten the rest."""
    lines = [Line(_curve_label(member), colours.of(member), _curve_as_kept(member.row)) for member in members]
    lines = [line for line in lines if len(line.points) > 1][:_MOST_CURVES]
    if not lines:
        return None

    longest = max(line.points[-1].x for line in lines)
    shortest = min(line.points[-1].x for line in lines)
    if longest > _UNEVEN * shortest:
        x = log_axis("Epoch", 1.5, longest)
    else:
        x = linear_axis("Epoch", 0, longest, least_step=1)

    scores = []
    for line in lines:
        scores += [point.y for point in line.points]
    top = _HEADROOM * max(line.points[-1].y for line in lines[:_COLOURS])
    y = linear_axis("Probe RMSE", min(scores), min(max(scores), top))
    return LinePlot(x.for_across(), y, lines)


def _bin_labels(starts: Sequence[int]) -> list[list[str]]:
    """Each is on two lines, so that six of them fit side by side on a phone."""
    labels = []
    for start, following in pairwise(starts):
        first = spelling.short_count(start)
        last = spelling.short_count(following - 1)
        labels.append([first] if first == last else [f"{first}\N{EN DASH}", last])
    labels.append([f"{spelling.short_count(starts[-1])}+"])
    return labels


def support_plot(found: BySupport, x_title: str, y_title: str, colours: Colours) -> LinePlot | None:
    if len(found.starts) < 2:
        return None
    ticks = [Tick(number, label) for number, label in enumerate(_bin_labels(found.starts))]
    lines = []
    for standing, figures in found.figures.items():
        points = [Point(number, figure) for number, figure in enumerate(figures)]
        lines.append(Line(standing.label, colours.of(standing), points))
    lowest = min(map(min, found.figures.values()))
    highest = max(map(max, found.figures.values()))
    return LinePlot(Axis(x_title, -0.4, len(ticks) - 0.6, ticks), linear_axis(y_title, lowest, highest), lines)
