import numpy as np
import pytest
from scipy import special, stats

from members.kernels import scalars, vectors
from members.kernels.jit import CHECK_BOUNDS, Floats, Ints, Matrix, MatrixOut, kernel


@kernel
def tabulate(x: Floats, out: MatrixOut) -> None:
    for n in range(len(x)):
        out[0, n], out[1, n] = scalars.exp(40 * (x[n] - np.float32(0.5))), scalars.log(x[n])
        out[2, n], out[3, n] = scalars.normal_cdf(12 * (x[n] - np.float32(0.5))), scalars.normal_quantile(x[n])
        out[4, n], out[5, n] = scalars.random_normal(7, n), scalars.random_below(7, n, 10)


@kernel
def transpose(source: Matrix, rows: Ints, column: int, target: MatrixOut) -> None:
    vectors.gather_transposed(source, rows, 0, column, target, 0, target.shape[1])


@kernel
def sum_at(values: Floats, at: int) -> float:
    return vectors.total(vectors.load(values, at))


def test_scalar_functions_agree_with_scipy():
    x = np.linspace(1e-6, 1 - 1e-6, 50_000, dtype=np.float32)
    out = np.empty((6, len(x)), np.float32)
    tabulate(x, out)
    np.testing.assert_allclose(out[0], np.exp(40 * (x - 0.5)), rtol=1e-5)
    np.testing.assert_allclose(out[1], np.log(x), atol=2e-6)
    np.testing.assert_allclose(out[2], special.ndtr(12 * (x - 0.5)), atol=1e-6)
    np.testing.assert_allclose(out[3], special.ndtri(x), atol=5e-4)
    assert stats.kstest(out[4], "norm").pvalue > 0.01
    assert stats.chisquare(np.bincount(out[5].astype(int))).pvalue > 0.01


def test_a_tile_is_gathered_and_transposed():
    rng = np.random.default_rng(0)
    source, rows = rng.random((40, 32), np.float32), rng.integers(0, 40, 16, np.int32)
    target = np.zeros((16, 48), np.float32)
    transpose(source, rows, 16, target)
    np.testing.assert_array_equal(target[:, :16], source[rows, 16:].T)


@pytest.mark.skipif(not CHECK_BOUNDS, reason="bounds checks are off")
@pytest.mark.parametrize("at", [-1, 5])
def test_vectors_check_their_bounds(at):
    values = np.ones(20, np.float32)
    assert sum_at(values, 4) == 16
    with pytest.raises(IndexError):
        sum_at(values, at)


@pytest.mark.parametrize("rows", [1, 100_000])
def test_matrices_start_on_a_cache_line(rows):
    assert vectors.aligned_zeros(rows, 16).ctypes.data % 64 == 0
