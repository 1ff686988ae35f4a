"""Non-negative least squares, for a system small enough to stay in the cache."""

import numpy as np

from members.kernels.jit import FloatsOut, Matrix, inline
from members.kernels.vectors import LANES, fma, load, splat, store

_TOLERANCE = 1e-4  # a sweep that moves no coordinate further is the last


@inline
def _take_row(gradient: FloatsOut, matrix: Matrix, row: int, amount: np.float32, size: int) -> None:
    for k in range(0, size, LANES):
        store(gradient, k, fma(splat(-amount), load(matrix, row * matrix.shape[1] + k), load(gradient, k)))


@inline
def solve_bounded(
    matrix: Matrix, right: FloatsOut, solution: FloatsOut, size: int, free: int, ceiling: float, sweeps: int
) -> None:
    """Minimise x'Ax - 2b'x by coordinate descent from `solution`, with all but the first `free` in [0, ceiling].

    A is the first `size` rows and columns of the symmetric `matrix`. b is `right`, which is used up.
    """
    for k in range(size):
        if solution[k] != 0:
            _take_row(right, matrix, k, solution[k], size)
    for _ in range(sweeps):
        furthest = np.float32(0)
        for k in range(size):
            if matrix[k, k] > 0:
                new = solution[k] + right[k] * (np.float32(1) / matrix[k, k])
                if k >= free:
                    new = min(max(new, np.float32(0)), np.float32(ceiling))
                step = new - solution[k]
                if step != 0:
                    solution[k] = new
                    _take_row(right, matrix, k, step, size)
                    furthest = max(furthest, abs(step))
        if furthest < _TOLERANCE:
            break
