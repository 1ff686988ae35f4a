"""Reading the pairs to predict. Every row is kept, in order, and repeats too."""

from dataclasses import replace
from typing import Any

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.data.reading.cells.ids import BLANK, IdReader
from ensemble.data.reading.cells.times import TimeReader
from ensemble.data.reading.layout import items_column, query_layout
from ensemble.data.reading.options import DEFAULTS, ReadOptions
from ensemble.data.reading.pairs import PairReader
from ensemble.data.reading.sources import open_tables
from ensemble.data.reading.sources.frames import cells_of
from ensemble.data.reading.table import Column
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from members.data import NO_TIMES, Pairs
from members.kernels.jit import Ints


def read_queries(source: Any, options: ReadOptions = DEFAULTS) -> Queries:
    """Users, items and perhaps times, from whatever `read_ratings` takes. Ratings among them are ignored."""
    if isinstance(source, Queries):
        return source
    reader, has_empty_rows = PairReader(options.date_format), False
    with open_tables(source, options, "pairs") as tables:
        for table in tables:
            if table.width:
                layout = query_layout(table, options)
                for batch in table.batches(list(layout.values())):
                    # An object's rows are matched to their predictions by number, so none may be left out.
                    empty = reader.read(dict(zip(layout, batch, strict=True)), required=not table.form)
                    has_empty_rows |= bool(empty.any())
    queries = reader.finish()
    return replace(queries, pairs=queries.pairs.take(queries.pairs.users != BLANK)) if has_empty_rows else queries


def read_items(source: Any) -> list[str]:
    """The distinct ids in a list of items, which may have a header and other columns."""
    reader = IdReader()
    with open_tables(source, DEFAULTS, "titles") as tables:
        for table in tables:
            for [items] in table.batches([items_column(table)]) if table.width else ():
                reader.read(items)
    return list(reader.vocabulary().ids)


def _column(values: Any, name: str) -> Column:
    cells = cells_of(values, name)
    return Column(cells, f"{name}, entry", range(1, len(cells) + 1))


def id_column(ids: Any, name: str = "ids") -> tuple[Vocabulary, Ints]:
    """The distinct ids in a column or a single value, and each entry's position among them."""
    reader, column = IdReader(), _column(ids, name)
    positions = reader.read(column)
    column.refuse(positions == BLANK, "is not an id")
    return reader.vocabulary(), positions


def queries_from_columns(users: Any, items: Any, times: Any = None) -> Queries:
    """Queries from columns of any library. A single user, item or time goes with every entry of the others."""
    (user_ids, user_positions), (item_ids, item_positions) = id_column(users, "users"), id_column(items, "items")
    arrays: dict[str, np.ndarray] = {"users": user_positions, "items": item_positions}
    if times is not None:
        reader = TimeReader()
        reader.read(_column(times, "times"))
        arrays["times"] = next(iter(reader.batches()), NO_TIMES)
    lengths = {len(array) for array in arrays.values()} - {1} or {1}
    if len(lengths) > 1:
        raise InputError(f"The lengths differ: {', '.join(f'{len(array):,} {name}' for name, array in arrays.items())}")
    length = lengths.pop()
    pairs = Pairs(*(array if len(array) == length else np.repeat(array, length) for array in arrays.values()))
    return Queries(user_ids, item_ids, pairs if pairs.times.any() else pairs.undated())
