"""Files and objects become tables."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np

from ensemble.data.reading.names import name_ranks
from ensemble.data.reading.options import FORM_OPTIONS, Input, Purpose, ReadOptions, SharedOptions
from ensemble.data.reading.sources.decoding import as_utf8
from ensemble.data.reading.sources.files import File, naming_faults, plain_files
from ensemble.data.reading.sources.frames import MemoryTable
from ensemble.data.reading.sources.text import HEAD_BYTES, TextTable
from ensemble.data.reading.sources.typed import TypedTable
from ensemble.data.reading.sources.workbook import sheet_as_csv
from ensemble.data.reading.table import Column, Roles, Table, shown
from ensemble.errors import InputError

# The options that have no effect without a column of one of these roles.
_NEEDS = {
    "rating": ("rating",),
    "unrated": ("rating",),
    "scale": ("rating",),
    "weight": ("weight",),
    "event": ("event",),
    "event_weights": ("event",),
    "date_format": ("time",),
    "decimal": ("rating", "weight"),
    "missing": ("rating", "weight"),
}


class Partition(Table):
    """A file in a folder such as `date=2024-01-31`, which stands for a column that has this value on every row."""

    def __init__(self, file: Table, values: dict[str, str]) -> None:
        super().__init__(file.name, file.options, file.purpose)
        self._file = file
        self._values = dict(enumerate(values.values(), file.width))
        self.header = [*(file.header or []), *values]
        self.width = len(self.header)
        self.form = file.form
        self.notes = file.notes

    def sample(self, column: int) -> list[Any]:
        return [self._values[column]] if column in self._values else self._file.sample(column)

    def load(self, roles: Roles) -> dict[str, Column]:
        columns = self._file.load({role: column for role, column in roles.items() if column not in self._values})
        codes = np.zeros(max(map(len, columns.values())), np.int32)
        for role in roles.keys() - columns.keys():
            columns[role] = Column(self._file, [self._values[roles[role]]], codes)
        return columns


def _with_partitions(table: Table) -> Table:
    """Only a key that has a role becomes a column: a `month` would otherwise pass for the rating."""
    chosen = [choice for _, choice in table.options]
    values = {}
    for folder in PurePath(table.name).parent.parts:
        key, _, value = unquote(folder).partition("=")
        if value and table.header and key not in table.header and (name_ranks(key) or key in chosen):
            values[key] = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
    return Partition(table, values) if values else table


def _file_table(file: File, options: ReadOptions, purpose: Purpose) -> Table:
    typed = TypedTable(file.name, options, purpose)
    text = TextTable(file.name, options, purpose)
    start = file.start(5)
    if start == b"PAR1\x15":
        typed.form["format"] = "parquet"
        typed.open_parquet(file)
        return typed
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        text.form["format"] = "workbook"
        text.open(sheet_as_csv(file, text), ",")
        return text
    text.form["format"] = "text"
    file = as_utf8(file, text)
    head = file.start(HEAD_BYTES)
    if re.match(rb'((#|//|```).*\n)?\s*(\[\s*)?\{\s*["\']', head):
        typed.form = text.form | {"format": "json"}
        typed.notes = text.notes
        typed.open_json(file)
        return typed
    has_blocks = re.match(rb"\d+:\s*\n\d+\b", head)
    if has_blocks or ("movie_titles." in file.name and re.match(rb"\d+,(\d{4}|NULL),", head)):
        from ensemble.data.netflix.single import block_columns, title_columns

        columns = (block_columns if has_blocks else title_columns)(file.path, file.name)
        netflix = MemoryTable(file.name, options, purpose).open(columns)
        netflix.form = text.form | {"format": "netflix"}
        return netflix
    if len(re.findall(rb"[\0\2-\10]", head)) > 5 + len(head) // 100 or head[257:262] == b"ustar":
        raise InputError(
            f"{file.name} is not text, Excel, Parquet, zip, gzip, bzip2 or xz. Unpack it or save it as one of these. "
            f"If it is UTF-16 text, give {text.option('encoding')}"
        )
    if re.match(rb"\s*<(\?xml|!doctype|html)|%%MatrixMarket", head, re.IGNORECASE):
        first = shown(head[:30].decode(errors="replace"))
        raise InputError(f"{file.name} is not a table: it starts with {first}. Save it as CSV, JSON, Excel or Parquet")
    text.open(file)
    return text


def _check_applied(tables: list[Table], name: str) -> None:
    """An option is applied or refused, never ignored."""
    first = tables[0]
    roles = {role for table in tables for role in table.form.get("columns", ())}
    if name == "header" and any(bool(table.header) != first.options.header for table in tables if table.width):
        raise InputError(f"{first.name}: {first.option(name)} does not apply to this format. Leave it out")
    if name in FORM_OPTIONS and name != "header" and not any(name in table.form for table in tables):
        raise InputError(f"{first.name}: {first.option(name)} does not apply to this format. Leave it out")
    if roles and name in _NEEDS and not roles.intersection(_NEEDS[name]):
        role = _NEEDS[name][0]
        raise InputError(f"{first.name}: {first.option(name)} does not apply, as no {role} is read. Leave it out")


@contextmanager
def open_tables(source: Any, options: ReadOptions, purpose: Purpose) -> Iterator[list[Table]]:
    """The source's tables, of which there is at least one. Empty parts are left out, unless all are empty."""
    own = {} if isinstance(options, SharedOptions) else {name: value for name, value in options if value is not None}
    if isinstance(source, Input):
        own |= {name: value for name, value in source.options if value is not None}
        options = options.model_copy(update=own)
        source = source.source
    for name in own:
        if name not in (*FORM_OPTIONS, *purpose.options):
            raise InputError(f"For {purpose.noun}, {purpose.option(name)} does not apply. Leave it out")
    paths = source if isinstance(source, list | tuple) and source else [source]
    tables: list[Table] = []
    with ExitStack() as stack:
        if all(isinstance(path, str | os.PathLike) for path in paths):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ensemble-")))
            for path in paths:
                for file in plain_files(os.fspath(path), purpose, scratch):
                    with naming_faults(file.name):
                        tables.append(_with_partitions(_file_table(file, options, purpose)))
        else:
            tables.append(MemoryTable("the table", options, purpose).open(source))
        yield [table for table in tables if table.width] or tables[:1]
    for name in own:
        _check_applied(tables, name)
