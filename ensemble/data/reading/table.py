"""What every source becomes: a header, if it has one, and batches of raw columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ensemble.errors import InputError

SAMPLE_ROWS = 200  # a table's layout is judged by this many rows
FEW_ROWS = 500  # up to here, plain Python beats the cost of calling Arrow or a kernel
MAX_ROWS = 2**31 - 1  # rows are numbered with 32 bits

Cells = Any  # a list, an Arrow array, or a NumPy array of numbers or datetime64


def shown(value: Any) -> str:
    """A user's value for a message: quoted, short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return cells.astype("datetime64[s]").tolist() if cells.dtype.kind == "M" else cells.tolist()
    return cells if isinstance(cells, list) else cells.to_pylist()


def arrow_to_numpy(array: Any) -> np.ndarray:
    """Arrow numbers, with NaN for nulls. Arrow's own `to_numpy` and `fill_null` would import pandas."""
    if not array.null_count:
        return np.from_dlpack(array)
    numbers = np.full(len(array), np.nan)
    numbers[np.from_dlpack(array.is_valid().cast("uint8")).view(bool)] = np.from_dlpack(array.drop_null())
    return numbers


class CellError(InputError):
    row = 0  # in its batch


@dataclass(frozen=True)
class Column:
    """Some rows of one column, and where they are."""

    cells: Cells
    where: str  # such as "ratings.csv, line"
    numbers: Sequence[int]  # each row's, as the user counts them
    in_file: bool = False

    def place(self, row: int) -> str:
        return f"{self.where} {self.numbers[row]}"

    def error(self, row: int, problem: str) -> CellError:
        """`problem` continues a sentence that starts with the cell's value."""
        error = CellError(f"{self.place(row)}: {shown(as_list(self.cells[row : row + 1])[0])} {problem}")
        error.row = row
        return error

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        """Raise an error for the first row where the mask is true, if there is one."""
        if wrong.any():
            raise self.error(int(wrong.argmax()), problem)


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str] | None
    width: int
    sample: Callable[[int], list[Any]]  # a column's first values
    batches: Callable[[Sequence[int]], Iterator[list[Column]]]  # these columns, some rows at a time; call it once
    form: dict[str, Any] = field(default_factory=dict)  # how a file was understood; empty for an object in memory
    notes: list[str] = field(default_factory=list)  # complete once the batches have been read

    def label(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else f"column {column + 1}"
