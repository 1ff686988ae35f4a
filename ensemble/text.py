"""Keeps users' text as text on its way out."""

import csv
import functools
import re
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

# A sign and then a number or one word, such as -5, +4930123 or @alice, calls nothing, and programs need it unchanged.
# That does not hold for a word with a cell's address in it, such as -A1-B1, nor for a subtraction, such as -1-1.
_CELL_ADDRESS = r"[\w.-]*?\b[A-Za-z]{1,3}\d+\b"
_HARMLESS = rf"(?:@|[-+](?!{_CELL_ADDRESS}|[\d.]+-))[\w.-]*\Z"
_FORMULA = rf"(?!{_HARMLESS})[-+=@\uff0d\uff0b\uff1d\uff20]"  # the last four are the signs' full-width forms

# A spreadsheet that splits lines at semicolons or tabs starts a cell in the middle of ours, whatever the quotes say.
# Apostrophes that the text already has are looked past, so that adding one can always be undone.
_CELL_START = r"(?:\A|(?<=[;\t\r\n]))"
_BEFORE_FORMULA = rf"""(?=(?:['"]|[^\S\t\r\n])*{_FORMULA})"""
_NEEDS_APOSTROPHE = re.compile(_CELL_START + _BEFORE_FORMULA)
_ADDED_APOSTROPHE = re.compile(_CELL_START + "'" + _BEFORE_FORMULA)

_ROWS_AT_ONCE = 2**16


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def spreadsheet_text(text: str) -> str:
    """With an apostrophe before anything that a spreadsheet would take for a formula."""
    return _NEEDS_APOSTROPHE.sub("'", text)


def from_spreadsheet_text(text: str) -> str:
    """Undo `spreadsheet_text`, so that our own output reads back as the same ids."""
    return _ADDED_APOSTROPHE.sub("", text) if "'" in text else text


def csv_lines(columns: Mapping[str, Any], header: bool = True) -> Iterator[str]:
    """Columns of NumPy arrays as CSV, some lines at a time. Fractions get seven digits, and NaN is left empty."""
    row_text = csv.writer(SimpleNamespace(write=str)).writerow  # it gives back what `write` does

    @functools.cache
    def quoted(text: Any) -> str:
        """Once for each distinct text: the csv module would take most of a long answer's time."""
        return row_text([spreadsheet_text(str(text)), ""]).removesuffix(",\r\n")

    def cells(part: Any) -> tuple[str, Any]:
        """A format, and the values to fill in."""
        if part.dtype.kind != "f":
            return "%s", part.tolist() if part.dtype.kind in "iu" else map(quoted, part.tolist())
        if (part == part).all():
            return "%.7g", part.tolist()
        return "%s", ["" if value != value else f"{value:.7g}" for value in part.tolist()]

    if header:
        yield ",".join(columns) + "\n"
    for at in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        formats, values = zip(*(cells(column[at : at + _ROWS_AT_ONCE]) for column in columns.values()), strict=True)
        line = ",".join(formats) + "\n"
        yield "".join(map(line.__mod__, zip(*values, strict=True)))


def markdown_text(text: str) -> str:
    """On one line, with nothing that Markdown would act on."""
    return re.sub(r"[\\`*_\[\]<>|&$~#]|:(?=//)", r"\\\g<0>", " ".join(text.split()))
