"""What all members share whose prediction is one scalar product of a user's row and an item's row."""

from typing import ClassVar

import numpy as np

from members.contract import Member, S
from members.data import Pairs
from members.kernels.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, lean_kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, dot, prefetch_rows
from members.layout import Array, Layout

# Biases are coordinates, as in section 3.2 of Takács et al.: each faces a constant 1 in the other side's row.
ITEM_BIAS, USER_BIAS = 0, 1
BIASES = 2  # the latent factors follow

FACTORS = (  # describes the setting of that name
    "How many numbers describe each user and each item. Rows are stored in blocks of 16 numbers, two of which are "
    "biases, so 14, 30, 46 or 62 factors cost no padding."
)


def constant_beside(bias_at: int) -> int:
    """Where a row with its bias at this coordinate holds its constant 1."""
    return ITEM_BIAS if bias_at == USER_BIAS else USER_BIAS


@lean_kernel
def _dot_pairs(first: int, last: int, users: Ints, items: Ints, left: Matrix, right: Matrix, out: FloatsOut) -> None:
    width = left.shape[1]
    for n in range(first, last):
        user = users[n] if users[n] >= 0 else len(left) - 1
        item = items[n] if items[n] >= 0 else len(right) - 1
        prefetch_rows(right, items[min(n + 3, last - 1)])
        out[n] = dot(left, user * width, right, item * width, width)


def dot_pairs(pairs: Pairs, user_rows: Matrix, item_rows: Matrix) -> FloatsOut:
    """Each pair's scalar product. UNKNOWN takes the last row."""
    out = np.empty(len(pairs), np.float32)
    weight = 1 + user_rows.shape[1] // (8 * LANES)
    for_rows(_dot_pairs, len(pairs), pairs.users, pairs.items, user_rows, item_rows, out, weight=weight)
    return out


def fill_cold_rows(rows: MatrixOut, counts: np.ndarray, average: Floats | None = None) -> None:
    """Give the last row, and those without ratings, the `average` row: by default the mean of the others."""
    cold = np.flatnonzero(np.append(counts, 0) == 0)
    if average is None:
        rows[cold] = 0
        average = rows.sum(axis=0) / np.float32(max(1, len(rows) - len(cold)))
    rows[cold] = average


class FactorMember(Member[S]):
    """prediction = offset + user_rows[u] . item_rows[i]. The last row of each stands for an unknown id."""

    layout: ClassVar[Layout] = {
        "user_rows": Array("users+1 width"),
        "item_rows": Array("items+1 width"),
        "offset": Array("1"),
    }
    has_item_factors = True

    def predict(self, pairs: Pairs) -> Floats:
        return dot_pairs(pairs, self.state["user_rows"], self.state["item_rows"]) + self.state["offset"]

    def score_all_items(self, users: Ints) -> Matrix:
        scores = self.state["user_rows"][users] @ self.state["item_rows"][:-1].T
        scores += self.state["offset"]
        return scores

    def item_factors(self) -> Matrix:
        return self.state["item_rows"][:-1]
