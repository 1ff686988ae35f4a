"""Files and objects become tables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ensemble.data.reading.options import ReadOptions
from ensemble.data.reading.sources.files import Subject, open_files
from ensemble.data.reading.sources.frames import frame_table, parquet_table
from ensemble.data.reading.sources.text import text_table
from ensemble.data.reading.sources.workbook import workbook_table
from ensemble.data.reading.table import Table


def _paths(source: Any) -> list[str]:
    parts = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(part) for part in parts] if all(isinstance(part, str | os.PathLike) for part in parts) else []


@contextmanager
def open_tables(source: Any, options: ReadOptions, subject: Subject) -> Iterator[Iterator[Table]]:
    """The source's tables, one after another. Faults in reading a file, however late, become errors that name it."""
    if not (paths := _paths(source)):
        yield iter([frame_table(source, options)])
        return
    readers = {"text": text_table, "workbook": workbook_table, "parquet": parquet_table}
    with open_files(paths, subject) as files:
        yield (readers[file.kind](file, options) for file in files)
