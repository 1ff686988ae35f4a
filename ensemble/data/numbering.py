"""Vocabularies for ids that are whole numbers, without a text per row."""

import numpy as np

from ensemble.data.reading.cells.distinct import distinct_integers
from ensemble.data.vocabulary import Vocabulary
from members.kernels.jit import Ints


def numbered(ids: np.ndarray) -> tuple[Vocabulary, Ints]:
    """The distinct ids in the order of their first appearance, and each row's position."""
    distinct, positions = distinct_integers(ids)
    return Vocabulary(list(map(str, distinct.tolist()))), positions
