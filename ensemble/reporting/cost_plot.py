"""The rows' probe figures against their training times. A row gets a dot only if its label has room."""

from collections.abc import Sequence
from typing import NamedTuple

from ensemble.reporting.axes import CHARACTER_WIDTH, HEIGHT, LEAST_WIDTH, Axis, linear_axis, log_axis
from ensemble.reporting.plots import CROWD, Line, Point
from ensemble.reporting.standings import Standing, Standings

_MOST_DOTS = 16
_SHORTEST_TIME = 0.001  # seconds
_MOST_STRETCH = 3  # how many times as wide as on a phone the plot can be
_DOT_SIZE = 8  # pixels
_LABEL_HEIGHT = 14
_DIRECTIONS = [(1, 0), (0, -1), (0, 1), (-1, 0), (1, -1), (1, 1), (-1, -1), (-1, 1)]  # from a dot to its label


class Dot(NamedTuple):
    standing: Standing
    point: Point
    label_offset: Point  # from the dot's centre to its label's, in pixels to the right and down


class CostPlot(NamedTuple):
    x: Axis
    y: Axis
    lines: Sequence[Line]  # one, through the front
    dots: Sequence[Dot]
    front: Sequence[Standing]
    listed: Sequence[Standing]  # those with a dot or on the front, by rank
    left_out: int


class _Box(NamedTuple):
    """A mark or a label, in pixels. A wider plot moves the dots apart, but a label keeps its offset from its dot."""

    dot: Point  # on the narrowest plot
    offset: Point
    width: float
    height: float

    @property
    def centre(self) -> Point:
        return Point(self.dot.x + self.offset.x, self.dot.y + self.offset.y)

    def overlaps(self, other: "_Box") -> bool:
        """On a plot of any width."""
        if abs(self.centre.y - other.centre.y) >= (self.height + other.height) / 2:
            return False
        when_narrowest = self.centre.x - other.centre.x
        when_widest = when_narrowest + (_MOST_STRETCH - 1) * (self.dot.x - other.dot.x)
        reach = (self.width + other.width) / 2
        return min(when_narrowest, when_widest) < reach and max(when_narrowest, when_widest) > -reach


def best_for_their_time(rows: Sequence[Standing]) -> list[Standing]:
    """The front: those that nothing faster beats on the probe, fastest first."""
    front: list[Standing] = []
    for standing in sorted(rows, key=lambda one: (one.row.seconds or 0, one.row.probe_loss())):
        if not front or standing.row.probe_loss() < front[-1].row.probe_loss():
            front.append(standing)
    return front


def _thinned(front: Sequence[Standing]) -> list[Standing]:
    """Evenly spaced, from the best to the fastest, so that a long front leaves dots for the other rows."""
    step = 1 + (len(front) - 1) // (_MOST_DOTS // 2)
    return [*front[::-step], front[0]]


def _label_boxes(dot: Point, label: str) -> list[_Box]:
    """The places round a dot where its label could go, without reaching the labels of the axes."""
    width = (len(label) + 0.5) * CHARACTER_WIDTH
    boxes = []
    for right, down in _DIRECTIONS:
        offset = Point(right * (width + _DOT_SIZE + 3) / 2, down * (_LABEL_HEIGHT + _DOT_SIZE + 1) / 2)
        box = _Box(dot, offset, width, _LABEL_HEIGHT)
        if box.centre.x > width / 2 and 0 <= box.centre.y <= HEIGHT:
            boxes.append(box)
    return boxes


def _labelled_dots(points: dict[Standing, Point], x: Axis, y: Axis) -> list[Dot]:
    """Earlier points get room first."""
    marks: dict[Standing, _Box] = {}
    for standing, point in points.items():
        dot = Point(x.place(point.x) / 100 * LEAST_WIDTH, (1 - y.place(point.y) / 100) * HEIGHT)
        marks[standing] = _Box(dot, Point(0, 0), _DOT_SIZE, _DOT_SIZE)

    taken = list(marks.values())
    dots = []
    for standing, mark in marks.items():
        free = [box for box in _label_boxes(mark.dot, str(standing.rank)) if not any(map(box.overlaps, taken))]
        if free:
            taken.append(free[0])
            dots.append(Dot(standing, points[standing], free[0].offset))
    return dots


def cost_plot(standings: Standings, shown: Sequence[Standing]) -> CostPlot | None:
    """Of the rows that were trained here. Corrected members crowd round the plain one, so only the front's are kept."""
    points = {}
    for standing in shown:
        row = standing.row
        figure = standings.metric.of(row, "probe")
        is_from_a_file = row.kind == "member" and row.model is None
        if standing.rank and figure is not None and not is_from_a_file:
            points[standing] = Point(max(row.seconds or 0, _SHORTEST_TIME), figure)
    if len(points) < 2:
        return None

    front = best_for_their_time(list(points))
    others = [standing for standing in points if standing.row.kind != "corrected"]
    by_importance = dict.fromkeys([standings.headline, *_thinned(front), *others])
    wanted = [standing for standing in by_importance if standing in points][:_MOST_DOTS]
    times = [points[standing].x for standing in wanted]
    figures = [points[standing].y for standing in wanted]
    x = log_axis("Seconds of training", min(times), max(times)).for_across()
    y = linear_axis(f"Probe {standings.metric.name}", min(figures), max(figures))

    dots = _labelled_dots({standing: points[standing] for standing in wanted}, x, y)
    named = {*front, *(dot.standing for dot in dots)}
    listed = [standing for standing in points if standing in named]
    line = Line("", CROWD, [points[standing] for standing in front])
    return CostPlot(x, y, [line], dots, front, listed, left_out=len(points) - len(dots))
