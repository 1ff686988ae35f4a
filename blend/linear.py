"""The linear blenders. All are one model, weights that are linear in a few basis functions of the query's features:

    prediction = sum over basis functions m of basis_m * (intercept_m + sum over columns j of weight_mj * column_j)

They are fitted from the Gram matrices of a few folds of the probe, so cross-validation costs next to nothing.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from blend.features import AT
from members.kernels.jit import DoubleMatrix, FloatsOut, Matrix, lean_kernel
from members.kernels.threads import for_rows, parallel_map

Basis = Literal["constant", "binned", "features"]
Solver = Callable[[np.ndarray], np.ndarray]  # from a stack of Gram matrices, with the target last, to coefficients

_SUPPORTS = [AT.user_support, AT.item_support]
_BASIS_FEATURES = [*_SUPPORTS, AT.user_deviation, AT.user_mean, AT.item_mean, AT.second_support, AT.near_support]
_RIDGES = 10.0 ** np.arange(-7, 0.1, 0.5)
_ROWS_AT_ONCE = 2**14
_MOST_GAIN = 0.95
_FLAT = 0.03  # a column counts as constant if it varies by less than this share of its level and of the ratings' spread


def basis_knots(basis: Basis, features: Matrix, bins: int) -> np.ndarray:
    """What the basis functions need to know of the probe: edges between bins, or means and deviations."""
    if basis == "constant":
        return np.zeros(0)
    if basis == "binned":
        support = features[:, _SUPPORTS].min(axis=1)
        return np.unique(np.quantile(support, np.arange(1, bins) / bins)).astype(np.float64)
    chosen = features[:, _BASIS_FEATURES].astype(np.float64)
    deviations = chosen.std(axis=0)
    return np.concatenate([chosen.mean(axis=0), np.where(deviations > 1e-5, deviations, np.inf)])


def basis_values(basis: Basis, knots: np.ndarray, features: Matrix) -> Matrix:
    """A row per query; the first function is always 1."""
    if basis == "constant":
        return np.ones((len(features), 1), np.float32)
    if basis == "binned":
        bins = np.searchsorted(knots, features[:, _SUPPORTS].min(axis=1))
        others = bins[:, None] == np.arange(len(knots) + 1)
    else:
        means, deviations = np.split(knots, 2)
        others = np.clip((features[:, _BASIS_FEATURES] - means) / deviations, -4, 4)
    return np.ascontiguousarray(np.hstack([np.ones((len(features), 1)), others]), np.float32)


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

    def fit(gram: np.ndarray, size: float) -> np.ndarray:
        penalties = np.ones(len(gram) - 1)
        if len(penalties) > shared:
            penalties[:shared] = 1e-3
        penalties[0] = 0
        rows = gram[0, 0]
        return np.linalg.solve(gram[:-1, :-1] + np.diag(rows * size * penalties + 1e-9), gram[:-1, -1])

    def solve(grams: np.ndarray) -> np.ndarray:
        whole = grams.sum(axis=0)

        def cross_validated_error(size: float) -> float:
            return sum(_squared_error(fold, fit(whole - fold, size)) for fold in grams)

        return fit(whole, min(_RIDGES, key=cross_validated_error))

    return solve


def non_negative(grams: np.ndarray) -> np.ndarray:
    """Weights of at least 0, and a free intercept."""
    from scipy.optimize import nnls

    gram = grams.sum(axis=0)
    means = gram[0, 1:] / max(gram[0, 0], 1)
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
    values, vectors = np.linalg.eigh(centred)
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T  # a few rows with the same Gram matrix
    weights = nnls(root[:, :-1], root[:, -1], maxiter=100 * len(root))[0]
    intercept = means[-1] - means[:-1] @ weights
    return np.concatenate([[intercept], weights])


def greedy(owners: Sequence[str]) -> Solver:
    """Adds the member, with all its columns, that helps most, until nearly all of the blend's gain is there."""

    def solve(grams: np.ndarray) -> np.ndarray:
        gram = grams.sum(axis=0)

        def fit(members: list[str]) -> np.ndarray:
            places = [1 + n for n, owner in enumerate(owners) if owner in members]
            return _least_squares_on(gram, [0, *places])

        def error(members: list[str]) -> float:
            return _squared_error(gram, fit(members))

        everyone = list(dict.fromkeys(owners))
        chosen = [min(everyone, key=lambda member: error([member]))]
        low_enough = error(chosen) - _MOST_GAIN * (error(chosen) - error(everyone))
        while len(chosen) < len(everyone) and error(chosen) > low_enough:
            others = [member for member in everyone if member not in chosen]
            chosen.append(min(others, key=lambda member: error([*chosen, member])))
        return fit(chosen)

    return solve


def fit_linear(
    columns: Matrix, basis: Matrix, values: np.ndarray, folds: np.ndarray, solve: Solver
) -> tuple[DoubleMatrix, FloatsOut]:
    """The weights, and each row's prediction from the weights of the other folds."""
    centres = columns.mean(axis=0, dtype=np.float64)
    deviations = columns.std(axis=0, dtype=np.float64)
    # A member that predicts nearly the same for all would get a huge weight, which its refit's least shift would upset.
    least_deviations = _FLAT * np.minimum(np.abs(centres), values.std(dtype=np.float64))
    scales = np.where(deviations > least_deviations + 1e-6 * np.abs(centres) + 1e-12, deviations, np.inf)
    level = float(values.mean(dtype=np.float64))

    def gram_of(rows: np.ndarray) -> np.ndarray:
        size = basis.shape[1] * (1 + columns.shape[1]) + 1
        gram = np.zeros((size, size))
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
    grams = np.array(parallel_map(gram_of, rows_by_fold))
    held_out = np.empty(len(values), np.float32)
    for fold, rows in enumerate(rows_by_fold):
        held_out[rows] = combine(columns[rows], basis[rows], weights_from(np.delete(grams, fold, axis=0)))
    return weights_from(grams), held_out
