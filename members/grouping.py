"""Sorting, copying and adding up rows by a key, without the 64-bit copies that NumPy would make of them."""

import numpy as np

from members.kernels.jit import Bytes, DoublesOut, Floats, Ints, IntsOut, Longs, LongsOut, Times, lean_kernel
from members.kernels.threads import for_rows

_SHORT_GROUP = 32  # rows that an insertion sort takes less time over than a call to NumPy
_ROW_BITS = 31  # a sort key is a time, and then a row's number in so many bits


@lean_kernel
def _sort_by_key(keys: Ints, start: LongsOut, order: IntsOut) -> None:
    for key in keys:
        start[key + 2] += 1
    for key in range(2, len(start)):
        start[key] += start[key - 1]
    for row in range(len(keys)):
        order[start[keys[row] + 1]] = row
        start[keys[row] + 1] += 1


def group_rows(keys: Ints, groups: int) -> tuple[Longs, IntsOut]:
    """Sort rows by their keys. Rows with the same key keep their order.

    Args:
        keys: Each row's key, from 0 to `groups - 1`.
        groups: The number of keys.

    Returns:
        `start` and `order`, such that `order[start[g] : start[g + 1]]` are the rows whose key is g.

    Example:
        >>> [part.tolist() for part in group_rows(np.int32([2, 0, 2]), 3)]
        [[0, 1, 1, 3], [1, 0, 2]]
    """
    start = np.zeros(groups + 2, np.int64)
    order = np.empty(len(keys), np.int32)
    _sort_by_key(keys, start, order)
    return start[:-1], order


@lean_kernel
def _make_sort_keys(first: int, last: int, start: Longs, order: Ints, times: Times, keys: LongsOut) -> None:
    """Those of a short group are sorted as they come."""
    for group in range(first, last):
        own = keys[start[group] - start[first] : start[group + 1] - start[first]]
        for n in range(len(own)):
            row = order[start[group] + n]
            key = (np.int64(times[row]) << _ROW_BITS) | row
            place = n
            while len(own) <= _SHORT_GROUP and place and own[place - 1] > key:
                own[place] = own[place - 1]
                place -= 1
            own[place] = key


def sort_by_time(start: Longs, order: IntsOut, times: Times) -> None:
    """Sort each group of `group_rows` by its rows' times, in place. Ties keep their order."""

    def sort_groups(first: int, last: int) -> None:
        keys = np.empty(start[last] - start[first], np.int64)
        _make_sort_keys(first, last, start, order, times, keys)
        offsets = start[first : last + 1] - start[first]
        long = np.flatnonzero(np.diff(offsets) > _SHORT_GROUP)
        for begin, end in zip(offsets[long].tolist(), offsets[long + 1].tolist(), strict=True):
            keys[begin:end].sort()  # NumPy's vectorised sort beats numba's tenfold
        np.bitwise_and(keys, 2**_ROW_BITS - 1, out=order[start[first] : start[last]], casting="unsafe")

    for_rows(sort_groups, start)


@lean_kernel
def _copy_runs(start: Longs, runs: Longs, column: Ints, out: IntsOut) -> None:
    at = np.uint64(0)  # unsigned: no test for < 0
    for run in runs:
        for row in range(np.uint64(start[run]), np.uint64(start[run + 1])):
            out[at] = column[row]
            at += np.uint64(1)


def copy_runs(column: np.ndarray, start: Longs, groups: Longs, size: int) -> np.ndarray:
    """The `size` entries of these groups, one group after another. The column may be of any 32-bit type."""
    out = np.empty(size, column.dtype)
    _copy_runs(start, groups, column.view(np.int32), out.view(np.int32))
    return out


@lean_kernel
def _copy_kept(start: Longs, keep: Bytes, column: Ints, new_start: LongsOut, out: IntsOut) -> None:
    """It writes every row, since a branch would be mispredicted, so `out` needs a spare entry."""
    at = np.uint64(0)
    for group in range(len(start) - 1):
        for row in range(np.uint64(start[group]), np.uint64(start[group + 1])):
            out[at] = column[row]
            at += np.uint64(keep[row] != 0)
        new_start[group + 1] = at


def copy_kept(column: np.ndarray, start: Longs, keep: np.ndarray) -> tuple[Longs, np.ndarray]:
    """The groups' new offsets, and the entries where the mask `keep` is true. The column may be of any 32-bit type."""
    new_start = np.zeros_like(start)
    out = np.empty(np.count_nonzero(keep) + 1, column.dtype)
    _copy_kept(start, keep.view(np.uint8), column.view(np.int32), new_start, out.view(np.int32))
    return new_start, out[:-1]


@lean_kernel
def _add_by_key(keys: Ints, values: Floats, sums: DoublesOut) -> None:
    """Without values, each row adds 1."""
    for row in range(len(keys)):
        sums[keys[row]] += values[row] if len(values) else 1


def key_sums(keys: Ints, values: Floats, size: int) -> np.ndarray:
    """The sum of the values for each of `size` keys, as `np.bincount(keys, values, size)` gives it.

    Example:
        >>> key_sums(np.int32([2, 0, 2]), np.float32([1, 5, 3]), 3).tolist()
        [5.0, 0.0, 4.0]
    """
    sums = np.zeros(size)
    _add_by_key(keys, values, sums)
    return sums


def key_counts(keys: Ints, size: int) -> Longs:
    """How often each of `size` keys occurs."""
    return key_sums(keys, np.zeros(0, np.float32), size).astype(np.int64)
