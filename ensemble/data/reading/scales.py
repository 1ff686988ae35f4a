"""Values that lie apart from a scale of stars: a slip such as 55 for 5.5, or a 0 or -1 that means "not rated"."""

import numpy as np

from ensemble.data.reading.table import Column, locate
from members.kernels.jit import Floats

_USUAL_TOP = 10  # no value up to this is wild
_HIGHEST_TOP = 100  # of a scale


def _is_scale(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether values look like stars, which crowd into their upper half. Counts and prices thin out there."""
    upper = counts[levels > (levels[0] + levels[-1]) / 2].sum()
    top = np.abs(levels).max()
    in_half_steps = (levels * 2 == np.round(levels * 2)).all()
    return bool(upper >= counts.sum() / 5 and top <= (_HIGHEST_TOP if in_half_steps else _USUAL_TOP))


def _scale_without_wild_values(values: Floats) -> tuple[float, float] | None:
    """The ends of the scale that the values are on, if some lie beyond twice its largest. Otherwise None."""
    if len(values) < 20 or (values.min() >= -_USUAL_TOP and values.max() <= _USUAL_TOP):
        return None
    levels, counts = np.unique(values, return_counts=True)
    sizes = np.unique(np.abs(levels))
    before_gap = (sizes[1:] > np.maximum(2 * sizes[:-1], _USUAL_TOP)) & (sizes[:-1] <= _HIGHEST_TOP)
    for top in sizes[:-1][before_gap]:
        inside = np.abs(levels) <= top
        # Several different slips are rare. One value that stands for "no rating", such as 99, may be common.
        most_wild = len(values) // 2 if np.count_nonzero(~inside) == 1 else 2 + len(values) // 100
        if counts[~inside].sum() <= most_wild and _is_scale(levels[inside], counts[inside]):
            return float(levels[inside][0]), float(levels[inside][-1])
    return None


def _unrated_marker(values: Floats) -> float | None:
    """0 or -1, if it is the lowest value, under a scale of stars, and far commoner than the step above it."""
    lowest = float(values.min(initial=1))
    if lowest not in (0, -1):
        return None
    at_lowest = np.count_nonzero(values == lowest)
    one_step_up = np.count_nonzero(values <= lowest + 1) - at_lowest
    by_chance = 2 if lowest == 0 else 0  # a few zeros need no explaining
    if at_lowest <= 3 * one_step_up + by_chance:
        return None
    levels, counts = np.unique(values[values > lowest], return_counts=True)
    if len(levels) < 2 or not 3 <= levels[-1] <= _USUAL_TOP:
        return None
    return lowest if not one_step_up or _is_scale(levels, counts) else None  # counts have many zeros, and some ones


def check_scale(values: Floats, columns: list[Column]) -> None:
    """Refuse a value outside the declared scale or, if there is none, one that lies apart from the others.

    Args:
        values: Each row's rating, or NaN.
        columns: Where they come from, one after another.
    """
    table = columns[0].table

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            column, row = locate(columns, int(wrong.argmax()))
            raise column.error(row, problem)

    if table.options.scale:
        low, high = table.options.scale
        problem = f"is outside the scale of {low:g} to {high:g}. Are the columns in the right order?"
        return refuse((values < low) | (values > high), problem)
    ratings = values[~np.isnan(values)] if np.isnan(values.max(initial=0)) else values
    if scale := _scale_without_wild_values(ratings):
        low, high = scale
        refuse(
            (values < low) | (values > high),
            f"is far outside the other ratings, which run from {low:g} to {high:g}. Correct it, give it as "
            f"{table.option('missing')} if it stands for no rating, or give {table.option('scale')}",
        )
    is_explained = table.options.missing is not None or table.options.unrated is not None or table.form.get("sparse")
    if not is_explained and (marker := _unrated_marker(ratings)) is not None:
        refuse(
            values == marker,
            f"lies apart from the other ratings, and may mean 'not rated'. If so, set {table.option('unrated')} to "
            f"{marker:g}. If it is a rating, set {table.option('scale')} to {marker:g} {ratings.max():g}",
        )
