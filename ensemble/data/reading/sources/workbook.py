"""A sheet of an Excel or OpenDocument workbook becomes CSV, and is then read as any text is."""

import csv
import io
import re
import zipfile
from typing import Any

from ensemble.data.reading.names import roles_named
from ensemble.data.reading.sources.files import File
from ensemble.data.reading.sources.heading import MAX_TITLE_ROWS, Row
from ensemble.data.reading.table import Table, listed, shown
from ensemble.errors import InputError

MAX_CELLS = 100_000_000  # a sheet is loaded as a full rectangle, so one stray cell far away can ask for 500 GB


def _check_size(file: File) -> None:
    """Unpack each part once: zipfile refuses one that outgrows its declared size, as the sheet reader would not."""
    with zipfile.ZipFile(file.path) as archive:
        for member in archive.infolist():
            height = 1
            width = 26
            text = b""
            with archive.open(member) as part:
                while chunk := part.read(1 << 22):
                    text = text[-40:] + chunk
                    height = max([height, *map(int, re.findall(rb'row r="(\d{1,9})"', text))])
                    for letters in set(re.findall(rb'c r="([A-Z]{2,3})\d', text)):
                        width = max(width, sum((code - 64) * 26**power for power, code in enumerate(letters[::-1])))
            if height * width > MAX_CELLS:
                raise InputError(
                    f"{file.name} has a sheet of {height:,} rows by {width:,} columns, past the limit of {MAX_CELLS:,} "
                    "cells. Delete any stray cells far from the table, or save it as CSV"
                )


def _rows(workbook: Any, sheet: str) -> list[Row]:
    return workbook.get_sheet_by_name(sheet, load_merged_cells=False).to_python(False, preserve_errors=True)


def _choose_sheet(table: Table, workbook: Any) -> tuple[str, list[Row]]:
    """The sheet asked for, or else the only visible one that holds a table, or whose columns have the usual names."""
    from python_calamine import SheetVisibleEnum

    if (choice := table.options.sheet) is not None:
        by_choice = {str(number): sheet for number, sheet in enumerate(workbook.sheet_names, 1)}
        by_choice |= {sheet.casefold(): sheet for sheet in workbook.sheet_names}
        if (sheet := by_choice.get(str(choice).casefold())) is None:
            raise InputError(f"{table.name} has no sheet {shown(choice)}. It has {listed(workbook.sheet_names)}")
        return sheet, _rows(workbook, sheet)
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = {sheet: rows for sheet in visible if (rows := _rows(workbook, sheet))}
    tables = [sheet for sheet, rows in sheets.items() if len(rows[0]) > 1] or list(sheets)
    if len(tables) > 1:
        named = [sheet for sheet in tables if any(map(_names_pairs, sheets[sheet][:MAX_TITLE_ROWS]))]
        if len(named) != 1:
            raise InputError(f"{table.name} has several sheets ({listed(tables)}). Give {table.option('sheet')}")
        tables = named
    return (tables[0], sheets[tables[0]]) if tables else ("", [])


def _names_pairs(row: Row) -> bool:
    return {"user", "item"} <= roles_named([cell for cell in row if isinstance(cell, str)])


def _text(cell: Any) -> Any:
    """A number has the 15 digits that a spreadsheet keeps, so a longer id shows as rounded. An error shows its code."""
    return f"{cell:.15g}" if type(cell) in (float, int) else getattr(cell, "value", cell)


def sheet_as_csv(file: File, table: Table) -> File:
    from python_calamine import CalamineError, CalamineWorkbook

    if file.start(2) == b"PK":
        _check_size(file)
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            table.form["sheet"], rows = _choose_sheet(table, workbook)
    except CalamineError as error:
        raise InputError(f"{file.name} cannot be read as a workbook: {error}") from None
    with file.new_copy() as (copy, output), io.TextIOWrapper(output, "utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows(map(_text, row) for row in rows)
    return copy
