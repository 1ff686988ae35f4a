"""How columns become groups of features. An encoder holds only what it has learnt, as plain lists, for storing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from ensemble.data.attributes.cells import LABEL_SEPARATOR, as_numbers, as_texts
from ensemble.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa
    from scipy.sparse import csr_array

Columns = Mapping[str, np.ndarray]

_MOST_TERMS = 20_000
_FEWEST_ROWS_OF_A_TERM = 2  # one row's own term can say nothing about another row
_FINE_KNOTS = 17
_COARSE_KNOTS = 4
_MOST_CODES = 32  # so few distinct numbers may be codes, so each gets a knot
_FURTHEST_DEVIATIONS = 5
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}])"


def _sparse(values: np.ndarray, rows: np.ndarray, features: np.ndarray, shape: tuple[int, int]) -> "csr_array":
    """Entries for one place add up."""
    from scipy.sparse import csr_array

    return csr_array((values.astype(np.float32), (rows.astype(np.int32), features.astype(np.int32))), shape=shape)


@dataclass(frozen=True)
class Terms:
    """A feature for each category, label or word. Words are weighted by TF-IDF, and every row has a length of 1."""

    column: str
    split: str | None  # None for a category, " " for words, or what separates labels
    terms: list[str]
    weights: list[float]

    @staticmethod
    def learn(column: str, split: str | None, values: np.ndarray) -> "Terms":
        empty = Terms(column, split, [], [])
        rows, tokens = empty._tokens(values)
        coded = tokens.dictionary_encode()
        found = _sparse(np.ones(len(rows)), rows, coded.indices.to_numpy(), (len(values), len(coded.dictionary)))
        counts = np.bincount(found.indices, minlength=len(coded.dictionary))
        kept = np.argsort(-counts, kind="stable")[:_MOST_TERMS]
        kept = kept[counts[kept] >= _FEWEST_ROWS_OF_A_TERM]
        weights = 1 + np.log(len(values) / counts[kept]) if split == " " else np.ones(len(kept))
        return replace(empty, terms=coded.dictionary.take(kept).to_pylist(), weights=weights.round(2).tolist())

    def _tokens(self, values: np.ndarray) -> tuple[np.ndarray, "pa.Array"]:
        """Each token's row, and the tokens, in lower case."""
        import pyarrow.compute as pc

        texts = pc.utf8_lower(as_texts(values))
        if self.split == " ":
            texts = pc.replace_substring_regex(texts, r"[^\pL\pN\pM\s]+", " ")
            lists = pc.utf8_split_whitespace(pc.replace_substring_regex(texts, _UNSPACED, r" \1 "))
        elif self.split:
            lists = pc.split_pattern(pc.replace_substring(texts, self.split, LABEL_SEPARATOR), LABEL_SEPARATOR)
        else:
            lists = pc.split_pattern(texts, "\0")
        tokens = pc.utf8_trim(lists.flatten(), " \t\r\n[]'\"")  # a list that pandas saved looks like ['a', 'b']
        is_token = pc.not_equal(tokens, "")
        return pc.list_parent_indices(lists).filter(is_token).to_numpy(), tokens.filter(is_token)

    @property
    def feature_columns(self) -> list[str]:
        return [self.column] * len(self.terms)

    def encode(self, columns: Columns, n_rows: int) -> "csr_array":
        import pyarrow as pa
        import pyarrow.compute as pc

        rows, tokens = self._tokens(columns[self.column])
        features = pc.index_in(tokens, value_set=pa.array(self.terms, pa.large_string())).fill_null(-1).to_numpy()
        is_known = features >= 0
        matrix = _sparse(np.ones(is_known.sum()), rows[is_known], features[is_known], (n_rows, len(self.terms)))
        matrix.data = (1 + np.log(matrix.data)) * np.array(self.weights, np.float32)[matrix.indices]
        lengths = np.sqrt(matrix.power(2).sum(axis=1))
        matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix


Measure = Literal["number", "date", "length", "year"]


@dataclass(frozen=True)
class Curve:
    """A number by its place between quantiles, on a coarse grid and a fine one. Any smooth effect can be learnt so."""

    column: str
    measure: Measure  # the last two are of a text: its length, and a year in brackets at its end
    knots: list[float]

    @staticmethod
    def learn(column: str, measure: Measure, values: np.ndarray) -> "Curve":
        numbers = Curve(column, measure, [])._numbers(values)
        numbers = numbers[np.isfinite(numbers)]
        knots = np.unique(numbers)
        if len(knots) > _MOST_CODES:
            knots = np.unique(np.quantile(numbers, np.linspace(0, 1, _FINE_KNOTS)))
        return Curve(column, measure, knots.tolist() if len(knots) > 1 else [])

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        import pyarrow.compute as pc

        if self.measure == "length":
            return pc.utf8_length(as_texts(values)).to_numpy(zero_copy_only=False).astype(np.float64)
        if self.measure == "year":
            years = pc.extract_regex(as_texts(values), r"\((?P<year>[12][0-9]{3})\)\s*$")
            return pc.struct_field(years, "year").cast("float64").to_numpy(zero_copy_only=False)
        numbers = as_numbers(values, self.column)
        if (values.dtype.kind == "M") != (self.measure == "date") and not np.isnan(numbers).all():
            raise InputError(f"the column {self.column!r} must hold {self.measure}s")
        return numbers

    @property
    def feature_columns(self) -> list[str]:
        return [self.column] * (_COARSE_KNOTS + len(self.knots) if self.knots else 0)

    def encode(self, columns: Columns, n_rows: int) -> "csr_array":
        numbers = self._numbers(columns[self.column])
        rows = np.flatnonzero(np.isfinite(numbers))
        places = np.interp(numbers[rows], self.knots, np.linspace(0, 1, len(self.knots)))
        features, values = [], []
        for first, count, weight in ((0, _COARSE_KNOTS, 1.0), (_COARSE_KNOTS, len(self.knots), 0.5)):
            below = np.minimum(np.floor(places * (count - 1)), count - 2)
            beyond = np.round(places * (count - 1) - below, 6)
            features += [first + below, first + below + 1]
            values += [weight * (1 - beyond), weight * beyond]
        shape = n_rows, len(self.feature_columns)
        return _sparse(np.concatenate(values), np.tile(rows, 4), np.concatenate(features), shape)


@dataclass(frozen=True)
class Vector:
    """Numbers that count as they are: flags, or an embedding, which is centred and scaled first."""

    feature_columns: list[str]  # a column of lists comes once for each of its places
    means: list[float]
    scales: list[float]

    @classmethod
    def learn(cls, columns: Columns, centred: bool) -> Self:
        names = [name for name, values in columns.items() for _ in range(values.size // len(values))]
        numbers = np.ma.masked_invalid(cls(names, [], [])._numbers(columns, len(next(iter(columns.values())))))
        means = numbers.mean(axis=0).filled(0) * centred
        deviations = numbers.std(axis=0).filled(0) if centred else np.ones(len(names))
        scales = np.divide(1, deviations, out=np.zeros(len(names)), where=deviations > 0)
        length = np.sqrt(np.square((numbers.filled(means) - means) * scales).sum(axis=1).mean())
        return cls(names, means.tolist(), (scales / (length or 1)).tolist())

    def _numbers(self, columns: Columns, n_rows: int) -> np.ndarray:
        numbers = np.full((n_rows, len(self.feature_columns)), np.nan, np.float32)
        names = np.array(self.feature_columns)
        for name in columns.keys() & set(self.feature_columns):
            own = as_numbers(columns[name], name).reshape(n_rows, -1)
            places = np.flatnonzero(names == name)
            if own.shape[1] != len(places) and not np.isnan(own).all():
                raise InputError(f"the column {name!r} must hold {len(places)} numbers in a cell, not {own.shape[1]}")
            numbers[:, places] = own if own.shape[1] == len(places) else np.nan
        return numbers

    def encode(self, columns: Columns, n_rows: int) -> "csr_array":
        from scipy.sparse import csr_array

        scaled = self._numbers(columns, n_rows) - np.array(self.means, np.float32)
        scaled *= np.array(self.scales, np.float32)
        return csr_array(np.clip(np.nan_to_num(scaled), -_FURTHEST_DEVIATIONS, _FURTHEST_DEVIATIONS))


Encoder = Terms | Curve | Vector
ENCODERS: dict[str, type[Encoder]] = {"Terms": Terms, "Curve": Curve, "Vector": Vector}
