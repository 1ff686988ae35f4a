"""What every source becomes: a table with a header, if it has one, and columns that are loaded on request."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from ensemble.data.numbering import distinct_integers
from ensemble.data.reading.options import Purpose, ReadOptions
from ensemble.errors import InputError
from ensemble.text import printable

SAMPLE_ROWS = 200  # a table's layout is judged by this many rows
FEW_ROWS = 500  # up to here, plain Python beats the cost of calling Arrow or a kernel
MAX_ROWS = 2**31 - 1  # rows are numbered with 32 bits

Cells = Any  # a list, an Arrow array, or a NumPy array of numbers or datetime64
Roles = dict[str, int]  # the number of each role's column, from 0


def shown(value: Any) -> str:
    """A user's value for a message: quoted, short, and with control characters escaped."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Any, most: int = 12) -> str:
    return ", ".join(map(shown, values[:most]))


def counted(count: Any, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, np.ndarray):
        return cells.astype("datetime64[s]").tolist() if cells.dtype.kind == "M" else cells.tolist()
    return cells if isinstance(cells, list) else cells.to_pylist()


class Table(ABC):
    """One file, or one object in memory."""

    def __init__(self, name: str, options: ReadOptions, purpose: Purpose) -> None:
        self.name = name
        self.options = options
        self.purpose = purpose
        self.header: list[str] | None = None
        self.width = 0
        self.form: dict[str, Any] = {}  # a file's format, and what was found for each of FORM_OPTIONS that it has
        self.notes: list[str] = []  # what was skipped or assumed

    @abstractmethod
    def sample(self, column: int) -> list[Any]:
        """A column's first values."""

    @abstractmethod
    def load(self, roles: Roles) -> dict[str, "Column"]:
        """Whole columns, by role. No other column is kept in memory."""

    def read(self, roles: Roles) -> dict[str, "Column"]:
        """`load`, with a record of the roles for `inspect`."""
        self.form["layout"] = "rows"
        self.form["columns"] = {role: self.label(column) for role, column in roles.items()}
        self.form["ignored"] = [self.label(column) for column in range(self.width) if column not in roles.values()]
        return self.load(roles)

    def place(self, row: int) -> str:
        """A row as the user counts it, for a message."""
        return f"row {row + 1}"

    @property
    def is_file(self) -> bool:
        return "format" in self.form

    def label(self, column: int) -> str:
        return self.header[column] if self.header and self.header[column] else f"column {column + 1}"

    def option(self, name: str) -> str:
        return self.purpose.option(name)

    def named_notes(self) -> list[str]:
        return [f"{PurePath(self.name).name}: {note}" for note in self.notes]

    def log_notes(self) -> None:
        for note in self.named_notes():
            logging.getLogger("ensemble").warning("%s", printable(note))


@dataclass(frozen=True)
class Column:
    """One column of a table. With `codes`, it holds each distinct value once, in the order of first appearance."""

    table: Table
    values: Cells
    codes: np.ndarray | None = None  # each row's index among the values
    rows: np.ndarray | None = None  # each row's in the table, if they differ

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def by_row(self, by_value: np.ndarray) -> np.ndarray:
        return by_value if self.codes is None else by_value[self.codes]

    def distinct(self) -> "Column":
        """The same column, with codes."""
        cells = self.values
        if self.codes is not None:
            return self
        if len(cells) > FEW_ROWS and isinstance(cells, np.ndarray):
            bits, codes = distinct_integers(cells.view(f"i{cells.itemsize}"))
            return replace(self, values=bits.view(cells.dtype), codes=codes)
        if len(cells) > FEW_ROWS and not isinstance(cells, list):
            encoded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
            return replace(self, values=encoded.dictionary, codes=np.from_dlpack(encoded.indices))
        cells = as_list(cells)
        try:
            code_of = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        except TypeError:
            row = next((row for row, value in enumerate(cells) if not value.__hash__), 0)
            raise self.error(row, "is not a single value") from None
        return replace(self, values=list(code_of), codes=np.fromiter(map(code_of.get, cells), np.int32, len(cells)))

    def converted(self, convert: Callable[[Any], Any]) -> list[Any]:
        """`convert` of each of `values`. A ValueError is reported at the value's first row."""
        results: list[Any] = []
        try:
            results.extend(map(convert, as_list(self.values)))
        except ValueError as error:
            row = len(results) if self.codes is None else int(np.argmax(self.codes == len(results)))
            raise self.error(row, str(error)) from None
        return results

    def each(self, convert: Callable[[Any], Any], dtype: Any) -> np.ndarray:
        """`convert` of each row, although Python looks at each distinct value only once."""
        column = self.distinct()
        return column.by_row(np.array(column.converted(convert), dtype))

    def place(self, row: int) -> str:
        return self.table.place(row if self.rows is None else int(self.rows[row]))

    def error(self, row: int, problem: str) -> InputError:
        """`problem` continues a sentence that starts with the cell's value."""
        index = row if self.codes is None else int(self.codes[row])
        [value] = as_list(self.values[index : index + 1])
        return InputError(f"{self.table.name}, {self.place(row)}: {shown(value)} {problem}")

    def refuse(self, wrong: np.ndarray, problem: str) -> None:
        """Raise an error for the first row where the mask is true, if there is one."""
        if wrong.any():
            raise self.error(int(wrong.argmax()), problem)


def joined(parts: list[np.ndarray]) -> np.ndarray:
    """A single part is not copied."""
    if sum(map(len, parts)) > MAX_ROWS:
        raise InputError(f"There are more rows than the limit of {MAX_ROWS:,}")
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def locate(columns: list[Column], row: int) -> tuple[Column, int]:
    """The column that holds a row of the joined columns, and the row in it."""
    for column in columns:
        if row < len(column):
            break
        row -= len(column)
    return column, row
