"""Reading ratings, events, pairs, titles and attributes from files and data frames, by one path.

    sources/   a file or object becomes a `Table`, whose columns DuckDB loads
    roles      which column is the user, the item, the rating and the time
    cells/     columns become positions, numbers and seconds
    assembly   repeated pairs are resolved, and the result is a `Ratings`

Names are imported on first use, so that `--help` can have the options without NumPy or numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ensemble.data.reading.assembly import latest_rows as latest_rows
    from ensemble.data.reading.assembly import with_events as with_events
    from ensemble.data.reading.catalogues import read_attributes as read_attributes
    from ensemble.data.reading.catalogues import read_titles as read_titles
    from ensemble.data.reading.options import Input as Input
    from ensemble.data.reading.options import ReadOptions as ReadOptions
    from ensemble.data.reading.queries import id_column as id_column
    from ensemble.data.reading.queries import queries_from_columns as queries_from_columns
    from ensemble.data.reading.queries import read_queries as read_queries
    from ensemble.data.reading.queries import read_selection as read_selection
    from ensemble.data.reading.ratings import read_events as read_events
    from ensemble.data.reading.ratings import read_export as read_export
    from ensemble.data.reading.ratings import read_predictions as read_predictions
    from ensemble.data.reading.ratings import read_ratings as read_ratings


def __getattr__(name: str) -> Any:
    for module_name in ("options", "queries", "assembly", "ratings", "catalogues"):
        module = importlib.import_module(f"{__name__}.{module_name}")
        if getattr(vars(module).get(name), "__module__", None) == module.__name__:
            return vars(module)[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
