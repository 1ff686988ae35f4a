"""Numbers as text."""

from typing import NamedTuple


class _Unit(NamedTuple):
    below: float  # it is used for fewer seconds than this
    seconds: int
    pattern: str


_TIME_UNITS = (
    _Unit(10, 1, "{:.2f} s"),
    _Unit(120, 1, "{:.1f} s"),
    _Unit(7200, 60, "{:.1f} min"),
    _Unit(float("inf"), 3600, "{:.1f} h"),
)


def score(value: float) -> str:
    """With four decimals, or with fewer for errors in the hundreds and above, as those of prices can be."""
    whole_digits = len(str(int(abs(value))))
    decimals = min(4, max(0, 6 - whole_digits))
    return f"{value:.{decimals}f}"


def signed_score(value: float) -> str:
    if round(value, 4) == 0:
        return score(0)
    sign = "+" if value > 0 else "\N{MINUS SIGN}"
    return sign + score(abs(value))


def share(value: float) -> str:
    return f"{value:.2%}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def epochs(value: float) -> str:
    return f"{round(value, 1):g}"


def duration(seconds: float, like: float | None = None) -> str:
    """`like` is another time whose unit to use, such as the mean that this is the deviation of."""
    if like is None:
        if seconds < 0.005:
            return "<0.01 s"
        like = seconds
    unit = next(unit for unit in _TIME_UNITS if like < unit.below)
    return unit.pattern.format(seconds / unit.seconds)


def memory(size: float) -> str:
    if size < 2**20:
        return "<1 MiB"
    if size < 2**30:
        return f"{size / 2**20:.0f} MiB"
    return f"{size / 2**30:.1f} GiB"


def counted(number: int, noun: str) -> str:
    """Such as `1 member` or `2,000 users`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def short_count(number: int) -> str:
    """In at most four characters, up to a billion."""
    for size, letter in ((10**6, "M"), (1000, "k")):
        if number >= size:
            decimals = 1 if number < 10 * size else 0
            return f"{number / size:.{decimals}f}{letter}"
    return str(number)
