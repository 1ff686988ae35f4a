"""How one value is drawn, given all the others."""

from typing import NamedTuple

import numpy as np

from members.kernels.scalars import f32


class Move(NamedTuple):
    """How a value with a Gaussian conditional distribution moves:

        value += reach * (conditional mean - value) + heat * conditional deviation * a standard normal

    Both at 1 is plain Gibbs sampling, and no heat finds the mode. A longer reach with heat = sqrt(1 - (reach - 1)²) is
    Adler's over-relaxation: it samples the same posterior, but successive samples err on opposite sides.
    """

    reach: np.float32
    heat: np.float32


PLAIN = Move(reach=f32(1), heat=f32(1))
OVER_RELAXED = Move(reach=f32(1.8), heat=f32(0.6))
TO_MODE = Move(reach=f32(1), heat=f32(0))


def draw_precision(rng: np.random.Generator, squares: np.ndarray, count: int | np.integer) -> np.ndarray:
    """The precision (1 / variance) of `count` zero-mean values with this sum of squares.

    Its prior is vague enough to let a factor that is not needed shrink away.
    """
    return rng.gamma((1 + count) / 2, 2 / (0.05 + squares))


def draw_weights(rng: np.random.Generator, shape: float, squares: np.ndarray, count: np.ndarray) -> np.ndarray:
    """For each row, what multiplies the precision of its `count` zero-mean values, which have this sum of squares.

    A weight has a gamma prior with this shape and a mean of 1.
    """
    return rng.gamma(shape + count / 2, 1 / (shape + squares / 2))


def draw_stream(rng: np.random.Generator) -> int:
    """A stream of random numbers for a kernel."""
    return int(rng.integers(2**63))
