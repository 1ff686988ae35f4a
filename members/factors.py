"""What all members share whose prediction is one scalar product of a user's row and an item's row."""

from typing import ClassVar

import numpy as np

from members.contract import Member, S
from members.data import Pairs
from members.kernels.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, lean_kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, dot, prefetch_rows
from members.layout import Array, Layout

# Biases are coordinates, as in section 3.2 of Takács et al.: each faces a constant 1 in the other side's row.
ITEM_BIAS, USER_BIAS = 0, 1
BIASES = 2  # the latent factors follow
_AHEAD = 3  # pairs whose rows are being fetched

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
        prefetch_rows(right, items[min(n + _AHEAD, last - 1)])
        out[n] = dot(left, user * width, right, item * width, width)


def dot_pairs(pairs: Pairs, user_rows: Matrix, item_rows: Matrix) -> FloatsOut:
    """The scalar product of each pair's two rows.

    Args:
        pairs: The pairs. UNKNOWN takes the last row.
        user_rows: A row per user. Its width must be a multiple of 16.
        item_rows: A row per item, as wide.

    Example:
        >>> rows = np.float32([[1], [2], [3]]).repeat(16, axis=1)
        >>> dot_pairs(Pairs(np.int32([0, -1]), np.int32([1, 1])), rows, rows)
        array([32., 96.], dtype=float32)
    """
    out = np.empty(len(pairs), np.float32)
    weight = 1 + user_rows.shape[1] // (8 * LANES)
    for_rows(_dot_pairs, len(pairs), pairs.users, pairs.items, user_rows, item_rows, out, weight=weight)
    return out


def fill_cold_rows(rows: MatrixOut, counts: np.ndarray, average: Floats | None = None) -> None:
    """Give an average row to the unknown id, whose row is the last, and to those without ratings.

    Args:
        rows: A row per user or item, and the last one.
        counts: Each user's or item's number of ratings.
        average: The row to give them. By default it is the mean of the others.

    Example:
        >>> rows = np.float32([[1], [9], [3], [9]])
        >>> fill_cold_rows(rows, np.array([5, 0, 2]))
        >>> rows.ravel().tolist()
        [1.0, 2.0, 3.0, 2.0]
    """
    cold = np.flatnonzero(np.append(counts, 0) == 0)
    if average is None:
        rows[cold] = 0
        average = rows.sum(axis=0) / np.float32(max(1, len(rows) - len(cold)))
    rows[cold] = average


def with_rows(rows: Matrix, positions: Ints, changed: Matrix) -> MatrixOut:
    """A copy with these rows changed. It grows to hold them, and its last row, that of an unknown id, stays last."""
    count = max(len(rows) - 1, int(positions.max(initial=-1)) + 1)
    copy = aligned_zeros(count + 1, rows.shape[1])
    copy[: len(rows) - 1] = rows[:-1]
    copy[len(rows) - 1 :] = rows[-1]
    copy[positions] = changed
    return copy


class FactorMember(Member[S]):
    """prediction = offset + user_rows[u] . item_rows[i]. The last row of each stands for an unknown id.

    A subclass that keeps those three arrays in its state need write only `cost`, `fit` and `fold_in`.
    """

    layout: ClassVar[Layout] = {
        "user_rows": Array("users+1 width"),
        "item_rows": Array("items+1 width"),
        "offset": Array("1"),
    }
    has_item_factors = True
    has_user_factors = True

    def predict(self, pairs: Pairs) -> Floats:
        return dot_pairs(pairs, self.state["user_rows"], self.state["item_rows"]) + self.state["offset"]

    def score_all_items(self, users: Ints) -> Matrix:
        scores = self.state["user_rows"][users] @ self.state["item_rows"][:-1].T
        scores += self.state["offset"]
        return scores

    def item_factors(self) -> Matrix:
        return self.state["item_rows"][:-1]

    def user_factors(self) -> Matrix:
        return self.state["user_rows"][:-1]
