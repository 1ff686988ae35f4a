"""Dense algebra on several threads. BLAS has one thread, and the parts follow the sizes alone, so no sum ever moves."""

import numpy as np

from members.kernels.jit import DoubleMatrixOut, Matrix, MatrixOut
from members.kernels.threads import parallel_map

_FEWEST_ROWS = 256  # in a part: with fewer, BLAS spends its time packing the other matrix
_MOST_PARTS = 16
_SMALL_MATRIX = 96  # rows that LAPACK factorizes directly


def row_parts(n_rows: int) -> list[slice]:
    parts = int(np.clip(n_rows // _FEWEST_ROWS, 1, _MOST_PARTS))
    return [slice(n_rows * part // parts, n_rows * (part + 1) // parts) for part in range(parts)]


def product(left: Matrix, right: Matrix) -> MatrixOut:
    out = np.empty((len(left), right.shape[1]), np.float32)
    parallel_map(lambda rows: np.matmul(left[rows], right, out=out[rows]), row_parts(len(left)))
    return out


def transform_rows(rows: MatrixOut, square: np.ndarray) -> None:
    """`rows @= square`, with no copy of the whole."""
    square = square.astype(np.float32)

    def transform(part: slice) -> None:
        rows[part] = rows[part] @ square

    parallel_map(transform, row_parts(len(rows)))


def gram(rows: Matrix) -> DoubleMatrixOut:
    """`rows.T @ rows`, for a tall matrix."""
    parts = parallel_map(lambda part: rows[part].T @ rows[part], row_parts(len(rows)))
    return np.sum(parts, axis=0, dtype=np.float64)


def _invert_factor(matrix: MatrixOut) -> None:
    """Replace a positive definite matrix by the inverse of its lower Cholesky factor, half by half."""
    if len(matrix) <= _SMALL_MATRIX:
        matrix[:] = np.linalg.inv(np.linalg.cholesky(matrix.astype(np.float64)))
        return
    top = slice(None, len(matrix) // 2)
    bottom = slice(len(matrix) // 2, None)
    _invert_factor(matrix[top, top])
    corner = product(matrix[bottom, top], matrix[top, top].T)
    matrix[bottom, bottom] -= corner @ corner.T
    _invert_factor(matrix[bottom, bottom])
    matrix[bottom, top] = -product(matrix[bottom, bottom], product(corner, matrix[top, top]))
    matrix[top, bottom] = 0


def inverse(matrix: MatrixOut) -> MatrixOut:
    """The inverse of a positive definite matrix, which is used up.

    NumPy's own works in double precision and on one thread, and takes several times as long.
    """
    _invert_factor(matrix)
    out = np.empty_like(matrix)

    def fill(part: slice) -> None:
        """These rows up to the diagonal, and their mirror image. The factor is 0 above its own diagonal."""
        below = matrix[part.start :]
        block = below[:, part].T @ below[:, : part.stop]
        out[part, : part.stop] = block
        out[: part.start, part] = block[:, : part.start].T

    parallel_map(fill, row_parts(len(matrix)))
    return out
