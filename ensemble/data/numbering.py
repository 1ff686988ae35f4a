"""Vocabularies for ids that are whole numbers, without a text per row."""

import numpy as np

from ensemble.data.vocabulary import Vocabulary
from members.kernels.jit import IntsOut, lean_kernel


@lean_kernel
def _renumber(column: IntsOut, count_at: IntsOut, ids: IntsOut) -> int:
    count = 0
    for row in range(len(column)):
        number = column[row]
        if not count_at[number]:
            ids[count] = number
            count += 1
            count_at[number] = count
        column[row] = count_at[number] - 1
    return count


def turn_into_positions(column: IntsOut) -> Vocabulary:
    """Replace ids by positions, in place and in the order of first appearance. Ids index a table: keep them small."""
    count_at, ids = np.zeros((2, int(column.max(initial=0)) + 1), np.int32)
    return Vocabulary(list(map(str, ids[: _renumber(column, count_at, ids)].tolist())))
