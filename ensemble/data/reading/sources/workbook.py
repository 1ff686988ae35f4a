"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from ensemble.data.reading.cells.distinct import is_blank
from ensemble.data.reading.names import roles_named
from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.sources.files import File
from ensemble.data.reading.sources.rows import Heading, Row, is_footer
from ensemble.data.reading.table import Column, Table, shown
from ensemble.errors import InputError

MAX_CELLS = 100_000_000  # a sheet is loaded as a full rectangle, so one stray cell far away can ask for 500 GB


def _check_size(name: str, data: bytes) -> None:
    """Unpack each part once: zipfile refuses one that outgrows its declared size, as the sheet reader would not."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            height, width, text = 1, 26, b""
            with archive.open(member) as part:
                while chunk := part.read(1 << 22):
                    text = text[-40:] + chunk
                    height = max([height, *map(int, re.findall(rb'row r="(\d{1,9})"', text))])
                    for letters in set(re.findall(rb'c r="([A-Z]{2,3})\d', text)):
                        width = max(width, sum((code - 64) * 26**power for power, code in enumerate(letters[::-1])))
            if height * width > MAX_CELLS:
                raise InputError(
                    f"{name} has a sheet of {height:,} rows by {width:,} columns, past the limit of {MAX_CELLS:,} "
                    "cells. Delete any stray cells far from the table, or save it as CSV"
                )


def _rows(workbook: Any, sheet: str) -> list[Row]:
    from python_calamine import CellError

    rows = workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False, preserve_errors=True)
    for number, row in enumerate(rows):
        if CellError in map(type, row):
            rows[number] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    while rows and all(map(is_blank, rows[-1])):
        rows.pop()
    return rows


def _choose_sheet(name: str, workbook: Any, options: ReadOptions) -> tuple[str, list[Row]]:
    """The sheet asked for, or else the only visible one that holds a table, or whose columns have the usual names."""
    from python_calamine import SheetVisibleEnum

    names = workbook.sheet_names
    if options.sheet is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(names, 1)}
        sheet = (numbered | {sheet.casefold(): sheet for sheet in names}).get(str(options.sheet).casefold())
        if sheet is None:
            raise InputError(f"{name} has no sheet {shown(options.sheet)}. It has {', '.join(map(shown, names))}")
        return sheet, _rows(workbook, sheet)
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    tables = {sheet: rows for sheet in visible if (rows := _rows(workbook, sheet)) and len(rows[0]) > 1}
    if len(tables) > 1:
        headers = {sheet: Heading.of(rows, options).header or [] for sheet, rows in tables.items()}
        named = [sheet for sheet, header in headers.items() if {"user", "item"} <= roles_named(header)]
        if len(named) != 1:
            raise InputError(f"{name} has several sheets ({', '.join(map(shown, tables))}). Give {option('sheet')}")
        return named[0], tables[named[0]]
    return next(iter(tables.items()), ("", []))


def workbook_table(file: File, options: ReadOptions) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    file.stream.seek(0)
    data = file.stream.read()
    if data.startswith(b"PK"):
        _check_size(file.name, data)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            sheet, rows = _choose_sheet(file.name, workbook, options)
    except CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from None
    heading = Heading.of(rows, options)
    if rows and is_footer(rows[-1]):
        heading.note_skipped(f"the last row, {shown(rows.pop()[0])}")

    def batches(wanted: Sequence[int]) -> Iterator[list[Column]]:
        numbers = range(heading.first + 1, len(rows) + 1)
        yield heading.columns(rows[heading.first :], f"{file.name}, row", numbers, wanted)

    form = {"format": "workbook", "sheet": sheet}
    return Table(file.name, heading.header, heading.width, heading.sample, batches, form, heading.notes)
