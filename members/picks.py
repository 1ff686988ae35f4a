"""How likely a user is to pick an item at all, from who met what. It orders recommendations, and predicts no rating.

It is a truncated SVD of the binary matrix, with heavy users and popular items damped:

    affinity(u, i) = sum over the user's items j of (v_j / d_j) . (v_i * d_i),    d = count^DAMPING

A user is just that sum, so a new one needs no fitting.
"""

import functools

import numpy as np

from members.data import Interactions
from members.kernels.jit import Ints, Longs, Matrix, MatrixOut, kernel
from members.kernels.vectors import LANES, aligned_copy, aligned_zeros, fma, load, padded, splat, store

_DAMPING = 0.35
_MOST_FACTORS = 63
_ITERATIONS = 5
_POPULARITY = 0.5  # in ratings: what a user with none gets, and what breaks ties


@kernel
def _through_users(start: Longs, items: Ints, rows: Matrix, out: MatrixOut) -> None:
    """Adds A'A rows to `out`, where A has a row of unit length per user."""
    width = rows.shape[1]
    for user in range(len(start) - 1):
        own = items[start[user] : start[user + 1]]
        for k in range(0, width, LANES):
            summed, share = splat(0), splat(1 / max(1, len(own)))
            for item in own:
                summed = summed + load(rows, item * width + k)
            for item in own:
                store(out, item * width + k, fma(share, summed, load(out, item * width + k)))


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Spanning the same space. Through the Gram matrix, which is several times as fast as QR."""
    values, vectors = np.linalg.eigh(columns.T.astype(np.float64) @ columns)
    kept = values > 1e-10 * values[-1]
    return columns @ (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def fit_picks(met: Interactions) -> Matrix:
    """A row per item: its count, and then its v."""
    damping = (np.maximum(met.item_counts, 1) ** _DAMPING).astype(np.float32)[:, None]
    factors = int(np.clip(met.n_items // 8, 1, _MOST_FACTORS))
    basis = np.random.default_rng(0).standard_normal((met.n_items, factors), np.float32)
    for _ in range(_ITERATIONS):
        product = aligned_zeros(met.n_items, padded(basis.shape[1]))
        _through_users(met.start, met.items, aligned_copy(basis / damping), product)
        basis = _orthonormal(product[:, : basis.shape[1]] / damping)
    return aligned_copy(np.column_stack([met.item_counts, basis]))


class Picks:
    def __init__(self, table: Matrix) -> None:
        self.table, self.counts = table, table[:, 0]
        damping = np.maximum(self.counts, 1)[:, None] ** np.float32(_DAMPING)
        self._given, self._asked = aligned_copy(table / damping), aligned_copy(table * damping)
        self._asked[:, 0] = self.counts / max(1, self.counts.sum())

    def affinities(self, users: Ints, *met: Interactions) -> MatrixOut:
        """A row per user, who may be UNKNOWN. An affinity is roughly a probability, but can be negative."""
        rows = aligned_zeros(len(users), self.table.shape[1])
        for part in met:
            part.add_item_rows(users, self._given, rows)
        rows[:, 0] = _POPULARITY
        return rows @ self._asked.T


class LazyPicks:
    """Fitted when first needed, unless its table is given."""

    def __init__(self, rated: Interactions, unrated: Interactions, table: Matrix | None) -> None:
        self.get = functools.cache(lambda: Picks(fit_picks(rated.joined(unrated)) if table is None else table))
