"""Sums per item or per user that threads share without changing a bit of them."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from members.kernels.jit import Longs
from members.kernels.threads import balanced_cuts, parallel_map

_MOST_PARTS = 16
_SMALLEST_PART = 2**17  # ratings


def sum_over_users(kernel: Callable[..., Any], start: Longs, shape: tuple[int, ...], *args: Any) -> np.ndarray:
    """The total of what `kernel(first, last, *args, sums)` adds to zeros, over ranges that cover all users.

    The ranges follow the data alone, and are few enough that their sums take less memory than the ratings.
    """
    smallest = max(_SMALLEST_PART, 2 * math.prod(shape))
    parts = min(max(1, int(start[-1]) // smallest), _MOST_PARTS)

    def sum_part(users: tuple[int, int]) -> np.ndarray:
        sums = np.zeros(shape)
        kernel(*users, *args, sums)
        return sums

    return np.sum(parallel_map(sum_part, list(pairwise(balanced_cuts(start, parts)))), axis=0)
