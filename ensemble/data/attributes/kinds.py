"""What each column of a table of attributes holds."""

import re
from collections import Counter

import numpy as np

from ensemble.data.attribute_kinds import AttributeKind
from ensemble.data.attribute_table import AttributeTable
from ensemble.data.attributes.cells import is_given

LABEL_SEPARATORS = "|;,"

_SAMPLE = 5000
_FEWEST_DIMENSIONS = 4  # of an embedding that is spread over columns
_MOST_NUMBER_COLUMNS = 32  # more are taken together, as an embedding is
_MOST_WORDS_IN_A_NAME = 3.5  # on average


def _sample(values: np.ndarray) -> np.ndarray:
    values = values[:: 1 + len(values) // (10 * _SAMPLE)]
    given = values[is_given(values)]
    return given[:: 1 + len(given) // _SAMPLE]


def _mean_words(texts: list[str]) -> float:
    """Chinese and Japanese have no spaces, and about two characters to a word."""
    return sum(len(text.split()) + len(re.findall("[\u3040-\u9fff]", text)) / 2 for text in texts) / len(texts)


def label_separator(texts: list[str]) -> str | None:
    """What separates several short labels in a cell, if anything does."""
    for separator in LABEL_SEPARATORS:
        labels = [label.strip() for text in texts for label in text.split(separator)]
        if len(labels) < 1.02 * len(texts) or _mean_words(labels) > _MOST_WORDS_IN_A_NAME:
            continue
        is_reused = len(set(labels)) < min(len(labels) / 2, 1.5 * len(set(texts)))
        if is_reused or separator == "|":
            return separator
    return None


def _kind_of_texts(cells: list[str | list[str]]) -> AttributeKind:
    texts = [cell for cell in cells if isinstance(cell, str)]
    if len(texts) < len(cells) or label_separator(texts):
        return "labels"
    words = _mean_words(texts)
    distinct_share = len(set(texts)) / len(texts)
    return "text" if words > _MOST_WORDS_IN_A_NAME or (words > 1.2 and distinct_share > 0.8) else "category"


def _kind_of(values: np.ndarray) -> AttributeKind:
    sample = _sample(values)
    if not len(sample):
        return "ignore"
    if values.ndim == 2:
        return "embedding"
    if values.dtype == object:
        return _kind_of_texts(sample.tolist())
    if values.dtype.kind == "M":
        return "date"
    return "flag" if np.isin(values[is_given(values)], (0, 1)).all() else "number"


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)


def kinds_of(table: AttributeTable) -> dict[str, AttributeKind]:
    """By column. Numbered columns of fractions, such as `dim_0` to `dim_63`, are one embedding."""
    kinds = {name: _kind_of(values) for name, values in table.columns.items()}
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    fractions = [name for name in numbers if (_sample(table.columns[name]) % 1).any()]
    stems = Counter(map(_stem, fractions))
    dimensions = [name for name in fractions if stems[_stem(name)] >= _FEWEST_DIMENSIONS]
    if len(numbers) - len(dimensions) > _MOST_NUMBER_COLUMNS:
        dimensions = numbers
    kinds.update(dict.fromkeys(dimensions, "embedding"))
    if table.title:
        kinds[table.title] = "text"
    return kinds | table.kinds
