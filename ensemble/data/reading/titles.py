"""Reading items' titles."""

import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from ensemble.data.reading.cells.distinct import convert_each, distinct, is_blank
from ensemble.data.reading.cells.ids import BLANK, IdReader
from ensemble.data.reading.layout import title_layout
from ensemble.data.reading.options import DEFAULTS, ReadOptions
from ensemble.data.reading.sources import open_tables
from ensemble.data.vocabulary import id_text
from ensemble.errors import InputError


def read_titles(source: Any, options: ReadOptions = DEFAULTS) -> dict[str, str]:
    """Titles by item id, from a file, a data frame or a mapping. An item that comes twice has its last title."""
    is_series = hasattr(source, "iloc") and not hasattr(source, "columns")
    if is_series or (isinstance(source, Mapping) and not any(map(_is_column, source.values()))):
        source = {"item": list(source.keys()), "title": [title for _, title in source.items()]}
    reader = IdReader()
    titles: dict[int, str] = {}
    with open_tables(source, options, "titles") as tables:
        for table in tables:
            layout = title_layout(table, options) if table.width else {}
            for items, texts in table.batches([layout["item"], layout["title"]]) if layout else ():
                positions, (values, codes) = reader.read(items), distinct(texts)
                cleaned = np.array(convert_each(texts, values, codes, _clean_title), object)[codes]
                given = cleaned != ""
                texts.refuse(given & (positions == BLANK), "is a title without an item")
                titles.update(zip(positions[given].tolist(), cleaned[given], strict=True))
            if table.form and not titles:
                raise InputError(f"{table.name} holds no titles")
    ids = reader.vocabulary().ids
    return {ids[position]: title for position, title in titles.items()}


def _clean_title(value: Any) -> str:
    return "" if is_blank(value) else unicodedata.normalize("NFC", id_text(value))  # a sheet holds 1984 as 1984.0


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
