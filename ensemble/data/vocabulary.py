"""The one place where ids turn into positions. An id is text; a position is a number from 0."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from members.data import UNKNOWN
from members.kernels.jit import Ints


def id_text(value: Any) -> str:
    """`12`, `12.0` and `"12"` are one id. `"0012"` is another."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()


@dataclass(frozen=True)
class Vocabulary:
    """Distinct ids, in the order of their positions."""

    ids: Sequence[str]

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def _position_of(self) -> dict[str, int]:
        return {text: position for position, text in enumerate(self.ids)}

    @functools.cached_property
    def _texts(self) -> np.ndarray:
        return np.array(self.ids, dtype=object)

    def positions(self, ids: Iterable[str]) -> Ints:
        """UNKNOWN for an id that is not here. For a long column, look up its distinct ids and index the result."""
        position_of = self._position_of
        return np.fromiter((position_of.get(text, UNKNOWN) for text in ids), np.int32)

    def texts(self, positions: np.ndarray) -> np.ndarray:
        return self._texts[positions]

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """These ids at their positions, and then the other's new ones."""
        return Vocabulary([*self.ids, *(text for text in other.ids if text not in self._position_of)])
