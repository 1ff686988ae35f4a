"""The linear blenders. All are one model, weights that are linear in a few basis functions of the query's features:

    prediction = sum over basis functions m of basis_m * (intercept_m + sum over columns j of weight_mj * column_j)

They are fitted from the Gram matrices of a few folds of the probe, so cross-validation costs next to nothing.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from blend.features import FEATURES
from members.kernels.jit import DoubleMatrix, FloatsOut, Matrix, lean_kernel
from members.kernels.threads import for_rows, parallel_map

Basis = Literal["constant", "binned", "features"]
Solver = Callable[[np.ndarray], np.ndarray]  # from a stack of Gram matrices, with the target last, to coefficients

META_FEATURES = [
    FEATURES.index(name)
    for name in (
        "user_support",
        "item_support",
        "user_deviation",
        "user_mean",
        "item_mean",
        "second_support",
        "near_support",
    )
]
_SUPPORTS = META_FEATURES[:2]
_RIDGES = 10.0 ** np.arange(-7, 0.1, 0.5)
_ROWS_AT_ONCE = 2**14
_MOST_GAIN = 0.95


def basis_knots(basis: Basis, features: Matrix, bins: int) -> np.ndarray:
    """What the basis functions need to know of the probe: edges between bins, or means and deviations."""
    if basis == "binned":
        return np.unique(np.quantile(features[:, _SUPPORTS].min(axis=1), np.arange(1, bins) / bins)).astype(np.float64)
    meta = features[:, META_FEATURES if basis == "features" else []].astype(np.float64)
    deviations = meta.std(axis=0)
    return np.concatenate([meta.mean(axis=0), np.where(deviations > 1e-5, deviations, np.inf)])


def basis_values(basis: Basis, knots: np.ndarray, features: Matrix) -> Matrix:
    """A row per query; the first function is always 1."""
    if basis == "binned":
        rest = np.searchsorted(knots, features[:, _SUPPORTS].min(axis=1))[:, None] == np.arange(len(knots) + 1)
    else:
        means, deviations = np.split(knots, 2)
        rest = np.clip((features[:, META_FEATURES[: len(means)]] - means) / deviations, -4, 4)
    return np.ascontiguousarray(np.hstack([np.ones((len(features), 1)), rest]), np.float32)


@lean_kernel
def _combine(first: int, last: int, columns: Matrix, basis: Matrix, weights: DoubleMatrix, out: FloatsOut) -> None:
    for n in range(first, last):
        prediction = 0.0
        for m in range(basis.shape[1]):
            inner = weights[m, 0]
            for j in range(columns.shape[1]):
                inner += weights[m, 1 + j] * columns[n, j]
            prediction += basis[n, m] * inner
        out[n] = prediction


def combine(columns: Matrix, basis: Matrix, weights: DoubleMatrix) -> FloatsOut:
    out = np.empty(len(columns), np.float32)
    for_rows(_combine, len(columns), columns, basis, weights, out)
    return out


def _squared_error(gram: np.ndarray, coefficients: np.ndarray) -> float:
    extended = np.append(coefficients, -1)
    return float(extended @ gram @ extended)


def _least_squares_on(gram: np.ndarray, chosen: Sequence[int]) -> np.ndarray:
    """The shortest solution, so that collinear columns share a weight. Other coefficients are 0."""
    coefficients = np.zeros(len(gram) - 1)
    coefficients[chosen] = np.linalg.pinv(gram[np.ix_(chosen, chosen)], rtol=1e-10, hermitian=True) @ gram[chosen, -1]
    return coefficients


def least_squares(grams: np.ndarray) -> np.ndarray:
    return _least_squares_on(grams.sum(axis=0), list(range(grams.shape[1] - 1)))


def ridge(shared: int) -> Solver:
    """Penalises all but the intercept; or, if there are more than `shared` coefficients, mostly those others."""

    def path(gram: np.ndarray) -> list[np.ndarray]:
        count = len(gram) - 1
        mild = np.where(np.arange(count) < shared, 1e-3 if count > shared else 1, 1) * (np.arange(count) > 0)
        return [
            np.linalg.solve(gram[:-1, :-1] + np.diag(gram[0, 0] * size * mild + 1e-9), gram[:-1, -1])
            for size in _RIDGES
        ]

    def solve(grams: np.ndarray) -> np.ndarray:
        whole = grams.sum(axis=0)
        errors = np.sum([[_squared_error(held, fit) for fit in path(whole - held)] for held in grams], axis=0)
        return path(whole)[int(np.argmin(errors))]

    return solve


def non_negative(grams: np.ndarray) -> np.ndarray:
    from scipy.optimize import nnls

    gram = grams.sum(axis=0)
    means = gram[0, 1:] / max(gram[0, 0], 1)
    values, vectors = np.linalg.eigh(gram[1:, 1:] - np.outer(gram[0, 1:], means))
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    weights = nnls(root[:, :-1], root[:, -1], maxiter=100 * len(root))[0]
    return np.concatenate([[means[-1] - means[:-1] @ weights], weights])


def greedy(owners: Sequence[str]) -> Solver:
    """Adds the member, with all its columns, that helps most, until nearly all of the blend's gain is there."""

    def solve(grams: np.ndarray) -> np.ndarray:
        gram = grams.sum(axis=0)

        def fitted(members: list[str]) -> np.ndarray:
            return _least_squares_on(gram, [0, *(1 + n for n, owner in enumerate(owners) if owner in members)])

        def error(members: list[str]) -> float:
            return _squared_error(gram, fitted(members))

        left, chosen, enough = list(dict.fromkeys(owners)), list[str](), np.inf
        while left and (not chosen or error(chosen) > enough):
            chosen.append(min(left, key=lambda member: error([*chosen, member])))
            left.remove(chosen[-1])
            if len(chosen) == 1:
                enough = error(chosen) - _MOST_GAIN * (error(chosen) - error(list(owners)))
        return fitted(chosen)

    return solve


def fit_linear(
    columns: Matrix, basis: Matrix, values: np.ndarray, folds: np.ndarray, solve: Solver
) -> tuple[DoubleMatrix, FloatsOut]:
    """The weights, and each row's prediction from the weights of the other folds."""
    centres = columns.mean(axis=0, dtype=np.float64)
    deviations = columns.std(axis=0, dtype=np.float64)
    scales = np.where(deviations > 1e-6 * np.abs(centres) + 1e-12, deviations, np.inf)
    level = float(values.mean(dtype=np.float64))

    def gram_of(rows: np.ndarray) -> np.ndarray:
        gram = np.zeros((basis.shape[1] * (1 + columns.shape[1]) + 1,) * 2)
        for at in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[at : at + _ROWS_AT_ONCE]
            standard = np.hstack([np.ones((len(part), 1)), (columns[part] - centres) / scales])
            products = (basis[part, :, None] * standard[:, None, :]).reshape(len(part), -1)
            table = np.hstack([products, values[part, None].astype(np.float64) - level])
            gram += table.T @ table
        return gram

    def weights_from(grams: np.ndarray) -> np.ndarray:
        weights = solve(grams).reshape(basis.shape[1], -1)
        weights[:, 1:] /= scales
        weights[:, 0] -= weights[:, 1:] @ centres
        weights[0, 0] += level
        return weights

    rows_by_fold = [np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)]
    grams, held_out = np.array(parallel_map(gram_of, rows_by_fold)), np.empty(len(values), np.float32)
    for fold, rows in enumerate(rows_by_fold):
        held_out[rows] = combine(columns[rows], basis[rows], weights_from(np.delete(grams, fold, axis=0)))
    return weights_from(grams), held_out
