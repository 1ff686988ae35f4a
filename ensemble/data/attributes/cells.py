"""A column of an `AttributeTable` as numbers or as texts, whichever it was read as."""

from typing import TYPE_CHECKING

import numpy as np

from ensemble.data.reading.cells.numbers import as_number
from ensemble.data.vocabulary import id_text
from ensemble.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

LABEL_SEPARATOR = "|"


def is_given(values: np.ndarray) -> np.ndarray:
    """A mask of the cells that are no gaps."""
    if values.dtype == object:
        return np.array([cell is not None for cell in values.tolist()], bool)
    return ~np.isnan(values).reshape(len(values), -1).any(axis=1)


def as_numbers(values: np.ndarray, column: str) -> np.ndarray:
    """With NaN for a gap. A date is its number of seconds."""
    if values.dtype.kind == "M":
        return np.where(np.isnat(values), np.nan, values.astype(np.int64))
    if values.dtype != object:
        return values.astype(np.float64)
    numbers = [np.nan if cell is None else as_number(cell) for cell in values.tolist()]
    if None in numbers:
        raise InputError(f"the column {column!r} must hold numbers, and holds {values[numbers.index(None)]!r}")
    return np.array(numbers, np.float64)


def as_texts(values: np.ndarray) -> "pa.Array":
    """With null for a gap. A list of labels is joined."""
    import pyarrow as pa

    if values.dtype == object:
        texts = [LABEL_SEPARATOR.join(cell) if isinstance(cell, list) else cell for cell in values.tolist()]
    else:
        texts = [id_text(cell) if given else None for cell, given in zip(values, is_given(values), strict=True)]
    return pa.array(texts, pa.large_string())
