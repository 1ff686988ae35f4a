"""Reading ratings, pairs and titles from files and data frames, by one path.

    sources/   a file or object becomes a `Table`: a header and batches of raw columns
    layout     which column is the user, the item, the rating and the time
    cells/     raw columns become positions, numbers and seconds
    assembly   repeated pairs are resolved, and the result is a `Ratings`

Names are imported on first use, so that `--help` can have the options without NumPy or numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ensemble.data.reading.assembly import latest_rows as latest_rows
    from ensemble.data.reading.assembly import with_events as with_events
    from ensemble.data.reading.options import ReadOptions as ReadOptions
    from ensemble.data.reading.queries import id_column as id_column
    from ensemble.data.reading.queries import queries_from_columns as queries_from_columns
    from ensemble.data.reading.queries import read_items as read_items
    from ensemble.data.reading.queries import read_queries as read_queries
    from ensemble.data.reading.ratings import inspect_ratings as inspect_ratings
    from ensemble.data.reading.ratings import read_events as read_events
    from ensemble.data.reading.ratings import read_predictions as read_predictions
    from ensemble.data.reading.ratings import read_ratings as read_ratings
    from ensemble.data.reading.titles import read_titles as read_titles

_MODULE_OF = {
    "ReadOptions": "options",
    "id_column": "queries",
    "inspect_ratings": "ratings",
    "latest_rows": "assembly",
    "queries_from_columns": "queries",
    "with_events": "assembly",
    "read_events": "ratings",
    "read_predictions": "ratings",
    "read_items": "queries",
    "read_queries": "queries",
    "read_ratings": "ratings",
    "read_titles": "titles",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
