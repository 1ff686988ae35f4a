"""A catalogue from the ids of some ratings and a table about them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ensemble.data.attribute_table import AttributeTable
from ensemble.data.attributes.cells import is_given
from ensemble.data.attributes.encoding import Encoding
from ensemble.data.attributes.kinds import kinds_of
from ensemble.data.attributes.leaks import LeakFinder
from ensemble.data.ratings import Ratings
from ensemble.data.reading import read_attributes
from ensemble.data.reading.table import counted
from ensemble.errors import InputError
from ensemble.text import printable
from members.data import Side


class Described(NamedTuple):
    encoding: Encoding
    left_out: dict[str, str]  # columns, each with the reason
    matched: int  # how many of the table's ids have ratings or events

    def notes(self) -> list[str]:
        return [f"left out the column {name!r}, since {reason}" for name, reason in self.left_out.items()]


def describe(table: AttributeTable, side: Side, ratings: Ratings) -> Described:
    """Learn the encoding from the rows of those who have ratings or events, so that no other row changes a fit."""
    finder = LeakFinder(ratings, side)
    positions = (ratings.user_ids if side == "user" else ratings.item_ids).positions(table.ids)
    rows = np.flatnonzero(np.append(finder.counts + finder.event_counts, 0)[positions])
    if not len(rows):
        raise InputError(f"{table.name}: none of its {side}s has a rating or an event to learn from")
    rows = rows[np.argsort(positions[rows])]  # nor does the order of the table
    kinds = kinds_of(table.take(rows))
    left_out = {}
    for name, values in table.columns.items():
        with table.naming_errors():
            reason = finder.reason(name, kinds[name], values[rows], positions[rows])
        if reason:
            left_out[name] = reason
            kinds[name] = "ignore"
    encoding = Encoding.learn(table, kinds, rows)
    used = {name for encoder in encoding.encoders for name in encoder.feature_columns}
    for name, kind in kinds.items():
        if name not in used and kind != "ignore" and name != table.title:
            left_out[name] = "its values are all the same or all different"
    return Described(encoding, left_out, len(rows))


def summarise_attributes(source: Any, side: Side, ratings: Ratings) -> dict[str, Any]:
    """What `ensemble inspect --json` says of a table."""
    known_ids = ratings.user_ids if side == "user" else ratings.item_ids
    table = read_attributes(source, side, known_ids=known_ids)
    encoding, left_out, matched = describe(table, side, ratings)
    features = Counter(name for encoder in encoding.encoders for name in encoder.feature_columns)
    columns = [
        {
            "name": name,
            "kind": encoding.kinds[name],
            "is_title": name == table.title,
            "features": features[name],
            "gaps": int(np.count_nonzero(~is_given(values))),
            "left_out": left_out.get(name),
        }
        for name, values in table.columns.items()
    ]
    counts = {"rows": len(table.ids), "with_ratings": matched, "undescribed": len(known_ids) - matched}
    return {"name": table.name, **counts, "columns": columns}


def attributes_text(summary: Mapping[str, Any], side: Side) -> str:
    """The same for people."""
    lines = [
        f"{summary['name']} describes {counted(summary['rows'], side)}, and {summary['with_ratings']:,} of them have "
        f"ratings or events. It lacks {summary['undescribed']:,} that do."
    ]
    for column in summary["columns"]:
        kind = "the titles, and text" if column["is_title"] and column["kind"] == "text" else column["kind"]
        use = f"{kind}, {counted(column['features'], 'feature')}, {counted(column['gaps'], 'gap')}"
        lines.append(f"  {column['name']}: " + (f"left out, since {column['left_out']}" if column["left_out"] else use))
    return "\n".join(map(printable, lines))
