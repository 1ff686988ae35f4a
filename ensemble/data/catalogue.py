"""One side of the data, the users or the items: who or what they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ensemble.data.vocabulary import Vocabulary


def _is_whole_number(text: str) -> bool:
    """Spelled as Python spells one that fits 64 bits, so that nothing is lost by giving it back as a number."""
    digits = text.removeprefix("-")
    return digits.isascii() and digits.isdecimal() and len(digits) < 19 and str(int(text)) == text


@dataclass(frozen=True)
class Catalogue:
    """It can hold ids that have no ratings."""

    ids: Vocabulary
    numeric: bool = False  # whether whole-number ids came as numbers, and so go back as numbers
    titles: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each position's id, as results show it."""
        return self.labels_of(self.ids)

    def labels_of(self, ids: Vocabulary) -> np.ndarray:
        """Any ids of this side, as results show them: so that they can be joined to the table that they came from."""
        texts = list(ids.ids)
        if not self.numeric:
            return np.array(texts, object)
        labels = [int(text) if _is_whole_number(text) else text for text in texts]
        return np.array(labels, np.int64 if all(isinstance(label, int) for label in labels) else object)

    def columns(self, positions: np.ndarray, **figures: np.ndarray) -> dict[str, np.ndarray]:
        """For a table of items: their ids, these figures, and their titles if there are any."""
        columns = {"item": self.labels[positions], **figures}
        if self.titles:
            columns["title"] = self._titles[positions]
        return columns

    @cached_property
    def _titles(self) -> np.ndarray:
        return np.array([self.titles.get(one, "") for one in self.ids.ids], object)
