"""Reading items' titles."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from ensemble.data.reading.cells.distinct import is_blank
from ensemble.data.reading.cells.ids import BLANK, IdReader
from ensemble.data.reading.layout import title_layout
from ensemble.data.reading.options import DEFAULTS, ReadOptions
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.table import as_list
from ensemble.data.vocabulary import id_text
from ensemble.errors import InputError


def read_titles(source: Any, options: ReadOptions = DEFAULTS) -> dict[str, str]:
    """Titles by item id, from a file, a data frame or a mapping. An item that comes twice has its last title."""
    is_series = hasattr(source, "iloc") and not hasattr(source, "columns")
    if is_series or (isinstance(source, Mapping) and not any(map(_is_column, source.values()))):
        source = {"item": list(source.keys()), "title": [title for _, title in source.items()]}
    reader, titles = IdReader(), {}
    with open_tables(source, options, "titles") as tables:
        for table in tables:
            if not table.width:
                raise InputError(f"{table.name} is empty")
            layout = title_layout(table, options)
            for items, texts in table.batches([layout["item"], layout["title"]]):
                positions = reader.read(items).tolist()
                for row, (position, text) in enumerate(zip(positions, as_list(texts.cells), strict=True)):
                    if is_blank(text):
                        continue
                    if position == BLANK:
                        raise texts.error(row, "is a title without an item")
                    titles[position] = unicodedata.normalize("NFC", id_text(text))  # a sheet holds 1984 as 1984.0
    ids = reader.vocabulary().ids
    return {ids[position]: title for position, title in titles.items()}


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
