"""Finding the largest few of many numbers, without sorting or moving them."""

import numpy as np

from members.kernels.jit import Floats, inline
from members.kernels.scalars import f32

_MOST_HALVINGS = 40


@inline
def least_of_largest(values: Floats, length: int, count: int, floor: np.float32, ceiling: np.float32) -> np.float32:
    """A threshold that the `count` largest of the first `length` values reach, with any that tie with the last of them.

    It is never below `floor`, and every value must be below `ceiling`. It is found by bisection, whose counting
    vectorises, so values within 1e-12 of that span count as ties.
    """
    for _ in range(_MOST_HALVINGS):
        middle = f32(0.5) * (floor + ceiling)
        reaching = 0
        for n in range(length):
            reaching += values[n] >= middle
        if reaching == count:
            return middle
        if reaching > count:
            floor = middle
        else:
            ceiling = middle
    return floor
