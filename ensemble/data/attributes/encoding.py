"""The way from a table of attributes to their matrix."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemble.data.attribute_kinds import AttributeKind
from ensemble.data.attribute_table import AttributeTable
from ensemble.data.attributes.cells import LABEL_SEPARATOR, as_texts
from ensemble.data.attributes.encoders import ENCODERS, Columns, Curve, Encoder, Terms, Vector
from ensemble.data.attributes.kinds import label_separator
from ensemble.data.reading.names import plain_name
from ensemble.errors import InputError
from members.attributes import Attributes

_ROWS_AT_ONCE = 50_000
_MOST_LEARNT_ROWS = 100_000


def _encoders_of(name: str, kind: AttributeKind, values: np.ndarray, is_title: bool) -> Iterator[Encoder]:
    match kind:
        case "category":
            yield Terms.learn(name, None, values)
        case "labels":
            texts = as_texts(values[:_ROWS_AT_ONCE]).drop_null().to_pylist()
            yield Terms.learn(name, (texts and label_separator(texts)) or LABEL_SEPARATOR, values)
        case "text":
            yield Terms.learn(name, " ", values)
            yield Curve.learn(name, "year" if is_title else "length", values)
        case "number" | "date":
            yield Curve.learn(name, kind, values)


def _vectors_of(columns: Columns, kinds: Mapping[str, AttributeKind]) -> Iterator[Vector]:
    """All flags are one group, and so are all the single columns of an embedding."""
    flags = {name: values for name, values in columns.items() if kinds[name] == "flag"}
    embeddings = {name: values for name, values in columns.items() if kinds[name] == "embedding"}
    dimensions = {name: values for name, values in embeddings.items() if values.ndim == 1}
    if flags:
        yield Vector.learn(flags, centred=False)
    if dimensions:
        yield Vector.learn(dimensions, centred=True)
    for name in embeddings:
        if name not in dimensions:
            yield Vector.learn({name: embeddings[name]}, centred=True)


@dataclass(frozen=True)
class Encoding:
    """Each encoder makes one group of features."""

    kinds: Mapping[str, AttributeKind]  # of every column, in the table's order
    encoders: Sequence[Encoder]

    @staticmethod
    def learn(table: AttributeTable, kinds: Mapping[str, AttributeKind], rows: np.ndarray) -> "Encoding":
        """From these rows of the table, those of the users or items that have ratings or events."""
        rows = rows[:: 1 + len(rows) // _MOST_LEARNT_ROWS]
        columns = {name: values[rows] for name, values in table.columns.items() if kinds[name] != "ignore"}
        encoders: list[Encoder] = []
        with table.naming_errors():
            for name, values in columns.items():
                encoders += _encoders_of(name, kinds[name], values, is_title=name == table.title)
            encoders += _vectors_of(columns, kinds)
        return Encoding(kinds, [encoder for encoder in encoders if encoder.feature_columns])

    @staticmethod
    def from_json(about: Mapping[str, Any]) -> "Encoding":
        return Encoding(dict(about["kinds"]), [ENCODERS[name](**fields) for name, fields in about["encoders"]])

    def as_json(self) -> dict[str, Any]:
        encoders = [(type(encoder).__name__, vars(encoder)) for encoder in self.encoders]
        return {"kinds": list(self.kinds.items()), "encoders": encoders}

    @cached_property
    def group_start(self) -> np.ndarray:
        return np.cumsum([0, *(len(encoder.feature_columns) for encoder in self.encoders)], dtype=np.int64)

    def own_columns(self, table: AttributeTable) -> Columns:
        """A later table's columns under the names that were learnt. Without a header they go by their order."""
        names = {plain_name(name): name for name in self.kinds} | {name: name for name in self.kinds}
        found = {name: names.get(name, names.get(plain_name(name))) for name in table.columns}
        columns = {own: table.columns[name] for name, own in found.items() if own}
        if not columns and len(table.columns) == len(self.kinds) and "column 2" in {*self.kinds, *table.columns}:
            return dict(zip(self.kinds, table.columns.values(), strict=True))
        unknown = ", ".join(repr(name) for name, own in found.items() if not own and name != table.title)
        if unknown and not columns:
            known = ", ".join(map(repr, self.kinds))
            raise InputError(f"{table.name} has the columns {unknown}, and the model was fitted with {known}")
        if unknown:
            logging.getLogger("ensemble").warning("%s: left out %s, which the fit did not have", table.name, unknown)
        return columns

    def features_of(self, columns: Columns) -> np.ndarray:
        """A mask of the features that these columns make."""
        return np.array([name in columns for encoder in self.encoders for name in encoder.feature_columns], bool)

    def encode(self, columns: Columns, n_rows: int) -> Attributes:
        """A column that is left out counts as all gaps."""
        from scipy import sparse

        batches = []
        for first in range(0, n_rows, _ROWS_AT_ONCE):
            own = {name: values[first : first + _ROWS_AT_ONCE] for name, values in columns.items()}
            count = min(_ROWS_AT_ONCE, n_rows - first)
            groups = [sparse.csr_array((count, 0), dtype=np.float32)]
            for encoder in self.encoders:
                is_absent = own.keys().isdisjoint(encoder.feature_columns)
                shape = count, len(encoder.feature_columns)
                groups.append(sparse.csr_array(shape, dtype=np.float32) if is_absent else encoder.encode(own, count))
            batches.append(sparse.hstack(groups, format="csr"))
        return Attributes.of(sparse.vstack(batches, format="csr"), self.group_start)
