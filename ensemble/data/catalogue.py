"""One side of the data, the users or the items: who or what they are."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ensemble.data.attribute_table import AttributeTable
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.attributes import Attributes

if TYPE_CHECKING:
    from ensemble.data.attributes.encoding import Encoding


def _is_whole_number(text: str) -> bool:
    """Spelled as Python spells one that fits 64 bits, so that nothing is lost by giving it back as a number."""
    digits = text.removeprefix("-")
    return digits.isascii() and digits.isdecimal() and len(digits) < 19 and str(int(text)) == text


@dataclass(frozen=True)
class Catalogue:
    """The ids that members were fitted on come first. Those that follow have attributes alone, or came later."""

    ids: Vocabulary
    numeric: bool = False  # whether whole-number ids came as numbers, and so go back as numbers
    titles: Mapping[str, str] = field(default_factory=dict)
    encoding: "Encoding | None" = None
    attributes: Attributes | None = None  # if there is an encoding
    changed: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))  # whose attributes no fit has seen

    def __len__(self) -> int:
        return len(self.ids)

    def with_ids(self, ids: Vocabulary) -> "Catalogue":
        """With those of these ids that are new, undescribed."""
        if (self.ids.positions(ids) >= 0).all():
            return self
        everyone = self.ids.extended(ids)
        return replace(self, ids=everyone, attributes=self.attributes and self.attributes.padded(len(everyone)))

    def with_table(self, table: AttributeTable) -> "Catalogue":
        """The table's cells replace those that its ids had in the same columns. New ids join the catalogue."""
        from ensemble.data.reading.catalogues import titles_in

        titled = replace(self, titles={**self.titles, **titles_in(table)})
        if self.encoding is None:
            if table.columns.keys() <= {table.title}:
                return titled
            raise InputError(f"the model was fitted without such attributes; fit it again with {table.name}")
        extended = titled.with_ids(table.ids)
        positions = extended.ids.positions(table.ids)
        columns = self.encoding.own_columns(table)
        with table.naming_errors():
            rows = self.encoding.encode(columns, len(table.ids))
        attributes = extended.attributes or Attributes.none(len(extended), self.encoding.group_start)
        attributes = attributes.with_rows(positions, rows, self.encoding.features_of(columns))
        if not rows.is_described.any() and any(self.encoding.kinds[name] != "ignore" for name in columns):
            logging.getLogger("ensemble").warning("%s holds no value that the model can use", table.name)
        return replace(extended, attributes=attributes, changed=np.union1d(self.changed, positions))

    def fitted_on(self, count: int) -> "Catalogue":
        """Once a fit has seen the attributes of its first so many ids."""
        return replace(self, changed=self.changed[self.changed >= count])

    def fitted_but_changed(self, count: int) -> np.ndarray:
        """Those of the first so many positions whose attributes have changed since the fit."""
        return self.changed[self.changed < count]

    def take(self, positions: np.ndarray) -> "Catalogue":
        """Just the ids at these rising positions."""
        ids = self.ids.renumbered(positions.astype(np.int32))[0]
        return replace(
            self,
            ids=ids,
            titles={one: self.titles[one] for one in ids.ids if one in self.titles},
            attributes=self.attributes and self.attributes.take(positions),
            changed=np.flatnonzero(np.isin(positions, self.changed)).astype(np.int32),
        )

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
