"""Attributes as they were read, before they are encoded."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ensemble.data.attribute_kinds import AttributeKind
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError


@dataclass(frozen=True)
class AttributeTable:
    """A row for each of `ids`, in the order of their positions.

    Attributes:
        name: The file's, for messages.
        ids: The users or items.
        columns: An array for each other column, by its name, or `column 2` and so on without a header. Its dtype tells
            what it holds: float64 for numbers, with NaN for gaps; datetime64[s] for dates, with NaT; two-dimensional
            float32 for embeddings, with rows of NaN; and object for text or for lists of texts, with None.
        title: The name of the column that holds the items' titles, if one does.
        kinds: What the user said that some of the columns hold.
    """

    name: str
    ids: Vocabulary
    columns: dict[str, np.ndarray]
    title: str | None = None
    kinds: dict[str, AttributeKind] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "AttributeTable":
        ids = self.ids.renumbered(rows.astype(np.int32))[0]
        return replace(self, ids=ids, columns={name: values[rows] for name, values in self.columns.items()})

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Put the file's name before an error about one of its columns."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
