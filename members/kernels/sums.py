"""Sums of the rows of each user's items."""

import numpy as np

from members.kernels.jit import Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.vectors import LANES, load, store


@inline
def add_rows(rows: Matrix, items: Ints, begin: int, end: int, sums: MatrixOut, row: int) -> None:
    """`sums[row] += rows[items[begin:end]].sum(axis=0)`, over as many columns as `sums` has."""
    for k in range(0, sums.shape[1], LANES):
        running = load(sums, row * sums.shape[1] + k)
        for n in range(np.uint64(begin), np.uint64(end)):
            running = running + load(rows, items[n] * rows.shape[1] + k)
        store(sums, row * sums.shape[1] + k, running)


@lean_kernel
def add_rows_by_user(
    first: int, last: int, users: Ints, start: Longs, items: Ints, rows: Matrix, sums: MatrixOut
) -> None:
    """Row n of `sums` gets those of the items of `users[n]`, who may be unknown."""
    for n in range(first, last):
        if users[n] >= 0:
            add_rows(rows, items, start[users[n]], start[users[n] + 1], sums, n)
