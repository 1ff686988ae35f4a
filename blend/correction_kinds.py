"""What the name of a correction says. `blend.corrections` has the equations.

A name is `q`, `time`, `s1` or `s2`. The last two can take `user-` in front, to use similar users in place of similar
items, and an ending such as `-top30`, to use only the 30 most similar.
"""

import functools
import re
from typing import Literal, NamedTuple, cast

Correction = str  # its name
Formula = Literal["q", "s1", "s2", "time"]

_NAME = re.compile(r"(?P<users>user-)?(?P<formula>s1|s2)(-top(?P<nearest>[1-9][0-9]{0,5}))?")
_ALPHAS: dict[Formula, tuple[float, ...]] = {
    "q": (),
    "s1": (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16, 24),
    "s2": (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 16),
    "time": (0.25, 0.5, 1, 2),
}


class Kind(NamedTuple):
    """A correction, apart from its alpha."""

    formula: Formula
    by_users: bool = False  # whether the neighbours are the item's other raters, and not the user's other items
    nearest: int = 0  # how many of the most similar neighbours count; 0 for all

    @property
    def alphas(self) -> tuple[float, ...]:
        """What the probe chooses from. There are none if the formula has no alpha."""
        return _ALPHAS[self.formula]

    @property
    def needs_item_factors(self) -> bool:
        return self.formula != "time" and not self.by_users


@functools.lru_cache(256)
def kind_of(name: Correction) -> Kind:
    """Read a correction's name.

    Args:
        name: Such as `s2` or `user-s1-top50`.

    Returns:
        What it says.

    Raises:
        ValueError: If there is no such correction.

    Example:
        >>> kind_of("user-s1-top50")
        Kind(formula='s1', by_users=True, nearest=50)
    """
    if name in _ALPHAS:
        return Kind(cast(Formula, name))
    match = _NAME.fullmatch(name)
    if match is None:
        raise ValueError(
            f"there is no correction {name!r}; choose from q, time, s1, s2, user-s1 and user-s2, "
            "of which the last four may end like -top30"
        )
    return Kind(cast(Formula, match["formula"]), bool(match["users"]), int(match["nearest"] or 0))
