"""Whole numbers, numbered in the order in which they first appear."""

import numpy as np

from members.kernels.jit import Ints, IntsOut, Longs, lean_kernel

_SCATTER = 0x2545F4914F6CDD1D  # an odd multiplier: the product's high bits depend on all of the value's


@lean_kernel
def _number_values(values: Longs, multiplier: int, shift: int, slots: IntsOut, codes: IntsOut, firsts: IntsOut) -> int:
    """Open addressing. A slot holds a code plus one, and `firsts` the row where each code first appears."""
    mask = len(slots) - 1
    count = 0
    for row in range(len(values)):
        slot = ((values[row] * multiplier) >> shift) & mask
        while slots[slot] and values[firsts[slots[slot] - 1]] != values[row]:
            slot = (slot + 1) & mask
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


def distinct_integers(values: np.ndarray) -> tuple[np.ndarray, Ints]:
    """The distinct values, and each row's index among them."""
    codes = np.empty(len(values), np.int32)
    firsts = np.empty(len(values), np.int32)
    if not len(values):
        return values, codes
    span_bits = (int(values.max()) - int(values.min())).bit_length()
    row_bits = len(values).bit_length() + 1
    # Values that lie close together are told apart by their low bits alone, in a table that stays in the cache.
    lie_close = span_bits <= row_bits
    multiplier = 1 if lie_close else _SCATTER
    shift = 0 if lie_close else 64 - row_bits
    slots = np.zeros(1 << min(span_bits, row_bits), np.int32)
    count = _number_values(np.ascontiguousarray(values, np.int64), multiplier, shift, slots, codes, firsts)
    return values[firsts[:count]], codes
