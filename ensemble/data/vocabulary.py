"""The one place where ids turn into positions. An id is text; a position is a number from 0."""

import functools
from collections.abc import Sequence
from itertools import count, repeat
from typing import Any

import numpy as np

from ensemble.data.numbering import distinct_integers
from members.data import UNKNOWN
from members.kernels.jit import Ints

_NUMBERS_PER_TEXT = 50  # looking one id up as text costs as much as going through so many numbers


def id_text(value: Any) -> str:
    """`12`, `12.0` and `"12"` are one id. `"0012"` is another."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode().strip()
    return str(value).strip()


class Vocabulary:
    """Distinct ids, in the order of their positions. Whole numbers become text only if someone reads them.

    Args:
        ids: Texts, or an array of integers.
        whole_numbers: Whether the ids go back to the user as numbers if all are whole: not if they came as strings.
    """

    def __init__(self, ids: Sequence[str] | np.ndarray, whole_numbers: bool = False) -> None:
        self._given = ids
        self._given_as_numbers = whole_numbers

    @staticmethod
    def of_numbers(column: np.ndarray) -> tuple["Vocabulary", Ints]:
        """The distinct ids in the order of their first appearance, and each row's position."""
        distinct, positions = distinct_integers(column)
        return Vocabulary(distinct), positions

    def __len__(self) -> int:
        return len(self._given)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and list(self.ids) == list(other.ids)

    @property
    def whole_numbers(self) -> bool:
        """Whether all the ids are whole numbers, and came as numbers or in a file."""
        return self._given_as_numbers and self._numbers is not None

    @property
    def are_integers(self) -> bool:
        """Whether the ids are held as an array of integers, and not as text."""
        return isinstance(self._given, np.ndarray)

    @functools.cached_property
    def ids(self) -> Sequence[str]:
        """The ids as text."""
        if isinstance(self._given, np.ndarray):
            return list(map(str, self._given.tolist()))
        return self._given

    @functools.cached_property
    def _position_of(self) -> dict[str, int]:
        return dict(zip(self.ids, count()))

    @functools.cached_property
    def _texts(self) -> np.ndarray:
        return np.array(self.ids, dtype=object)

    @functools.cached_property
    def _numbers(self) -> np.ndarray | None:
        """None unless every id is a whole number, spelled as Python spells it."""
        if isinstance(self._given, np.ndarray):
            return self._given.astype(np.int64, copy=False)
        try:
            numbers = np.array(self._given, np.int64)
        except (ValueError, OverflowError):
            return None
        return numbers if Vocabulary(numbers).ids == list(self._given) else None

    def positions(self, other: "Vocabulary") -> Ints:
        """Where the other's ids are here, or UNKNOWN."""
        many_numbers = isinstance(other._given, np.ndarray) and len(other) * _NUMBERS_PER_TEXT > len(self)
        if many_numbers and self._numbers is not None:
            _, codes = distinct_integers(np.concatenate([self._numbers, other._given]))
            positions = codes[len(self) :]
            return np.where(positions < len(self), positions, UNKNOWN)
        return np.fromiter(map(self._position_of.get, other.ids, repeat(UNKNOWN)), np.int32, len(other))

    def texts(self, positions: np.ndarray) -> np.ndarray:
        """The ids at these positions, as text."""
        return self._texts[positions]

    def renumbered(self, positions: Ints) -> tuple["Vocabulary", Ints]:
        """Just the ids at these positions, as if nothing else had been read, and their new positions."""
        old, new = distinct_integers(positions)
        ids = self._given[old] if isinstance(self._given, np.ndarray) else self.texts(old).tolist()
        return Vocabulary(ids, self._given_as_numbers), new

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """These ids at their positions, and then the other's new ones. Whole numbers stay so if the new ids are too."""
        if not len(self):
            return other
        new_ids = other.texts(self.positions(other) == UNKNOWN)
        return Vocabulary([*self.ids, *new_ids], self._given_as_numbers)
