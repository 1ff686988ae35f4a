"""A column's distinct values, in the order in which they first appear."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ensemble.data.numbering import distinct_integers
from ensemble.data.reading.table import FEW_ROWS, Column, arrow_to_numpy, as_list
from members.kernels.jit import Ints

T = TypeVar("T")


def distinct(column: Column) -> tuple[list[Any], Ints]:
    cells = column.cells
    if len(cells) > FEW_ROWS and isinstance(cells, np.ndarray):
        if cells.dtype.kind == "f":
            bits, codes = distinct_integers(cells.astype(np.float64, copy=False).view(np.int64))
            return bits.view(np.float64).tolist(), codes
        if cells.dtype.kind in "iu":
            integers, codes = distinct_integers(cells)
            return integers.tolist(), codes
    elif len(cells) > FEW_ROWS and not isinstance(cells, list):
        encoded = cells.dictionary_encode(null_encoding="encode")
        return encoded.dictionary.to_pylist(), arrow_to_numpy(encoded.indices)
    cells = as_list(cells)
    try:
        code_of = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    except TypeError:
        row = next((row for row, value in enumerate(cells) if not value.__hash__), 0)
        raise column.error(row, "is not a single value") from None
    return list(code_of), np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))


def convert_each(
    column: Column, values: list[Any], codes: Ints, convert: Callable[[Any], T], only: list[int] | None = None
) -> list[T]:
    """Convert distinct values, or those with `only` these codes. A ValueError is reported at the value's first row."""
    converted = []
    try:
        for code in range(len(values)) if only is None else only:
            converted.append(convert(values[code]))
    except ValueError as error:
        raise column.error(int(np.argmax(codes == code)), str(error)) from None
    return converted


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, in any library's spelling."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or type(value).__name__ == "NAType" or bool(value != value)
