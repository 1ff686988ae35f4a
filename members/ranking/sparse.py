"""Products of sparse matrices, and the best entries of each row. Most of the work of ranking is one or the other."""

from typing import NamedTuple

import numpy as np

from members.data import Interactions, Pairs, group_rows
from members.kernels.jit import (
    Bytes,
    Floats,
    FloatsOut,
    IntMatrix,
    IntMatrixOut,
    Ints,
    IntsOut,
    Longs,
    Matrix,
    MatrixOut,
    inline,
    lean_kernel,
)
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, fma, load, prefetch, prefetch_rows, splat, store

EMPTY = -1  # a place in a list that holds no item
_ROWS_AHEAD = 4  # how early to ask the memory for a row
_PREFETCHED_ENTRIES = 256  # of a run; the processor foresees the rest


class SparseRows(NamedTuple):
    """A sparse matrix. The entries of row r are `start[r]` to `start[r + 1]`."""

    start: Longs
    columns: Ints
    values: Floats

    @property
    def n_rows(self) -> int:
        return len(self.start) - 1

    def row_numbers(self) -> Ints:
        """Each entry's row."""
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), np.diff(self.start))

    def transposed(self, n_columns: int) -> "SparseRows":
        start, order = group_rows(self.columns, n_columns)
        return SparseRows(start, self.row_numbers()[order], self.values[order])

    def as_runs(self) -> "Runs":
        return Runs(self.start[:-1], self.start[1:], self.columns, self.values, 1.0)

    def each_entry_times(self, right: "Runs", n_columns: int, columns: Ints) -> Matrix:
        """What each entry adds to these columns of `self @ right`: a row per entry."""
        size = len(self.columns)
        each_alone = SparseRows(np.arange(size + 1), self.columns, self.values)
        rows = np.repeat(np.arange(size, dtype=np.int32), len(columns))
        return product_at(each_alone, right, n_columns, rows, np.tile(columns, size)).reshape(size, len(columns))


def without_empty_places(columns: IntMatrix, values: Matrix) -> SparseRows:
    """From rows of equal length, in which a place may be EMPTY or have the value 0."""
    kept = (columns != EMPTY) & (values != 0)
    return SparseRows(np.append(0, np.cumsum(kept.sum(axis=1), dtype=np.int64)), columns[kept], values[kept])


class Runs(NamedTuple):
    """A sparse matrix whose rows may overlap, such as the few items that follow each row of a history.

    The entries of row r are `begin[r]` to `end[r]`, and the k-th of them counts `decay ** k` times its value.
    """

    begin: Longs
    end: Longs
    columns: Ints
    values: Floats
    decay: float


class Allowed(NamedTuple):
    """Which items may be listed for each of some users."""

    mask: Bytes  # per item: whether it may be listed for anybody
    start: Longs  # the k-th user's excluded items are `start[k]` to `start[k + 1]`
    excluded: Ints

    @staticmethod
    def of(excluded: Interactions, mask: np.ndarray | None = None) -> "Allowed":
        """All the items where `mask` is true, or all items, except each user's `excluded` ones."""
        mask = np.ones(excluded.n_items, bool) if mask is None else mask
        return Allowed(mask.view(np.uint8), excluded.start, excluded.items)


class _Scratch(NamedTuple):
    """Room for one row of a product."""

    sums: FloatsOut  # by column; all 0 between rows
    columns: IntsOut  # those with a positive sum
    keys: IntsOut  # their sums' bits, which as integers have the same order
    places: IntsOut


@inline
def _count_at_least(keys: Ints, size: int, threshold: np.int32) -> np.int32:
    count = np.int32(0)
    for place in range(size):
        count = np.int32(count + np.int32(keys[place] >= threshold))
    return count


@inline
def _choose_highest(keys: Ints, size: int, wanted: int, places: IntsOut) -> int:
    """Write the places of the highest of the first `size` keys, and give their number. Ties go to the earlier place.

    It bisects for the threshold. Counting is vectorised and has no branch to mispredict, so this beats a heap.
    """
    lowest = np.int32(2**31 - 1)
    highest = np.int32(-(2**31))
    for place in range(size):
        lowest = min(lowest, keys[place])
        highest = max(highest, keys[place])
    threshold = np.int64(lowest)
    too_high = np.int64(highest) + 1
    reaching = np.int32(size)  # the keys that reach the threshold
    beyond = np.int32(0)  # those that reach `too_high`
    while reaching > wanted and too_high - threshold > 1:
        middle = (threshold + too_high) >> 1
        count = _count_at_least(keys, size, np.int32(middle))
        if count >= wanted:
            threshold = middle
            reaching = count
        else:
            too_high = middle
            beyond = count
    ties = wanted - beyond
    chosen = 0
    for place in range(size):
        if keys[place] >= threshold and (keys[place] >= too_high or ties > 0):
            if keys[place] < too_high:
                ties -= 1
            places[chosen] = place
            chosen += 1
    return chosen


@lean_kernel
def _best_places(first: int, last: int, start: Longs, bits: Ints, keys: IntsOut, best: IntMatrixOut) -> None:
    for row in range(first, last):
        own = bits[start[row] : start[row + 1]]
        for place in range(len(own)):
            # The bits of a negative float fall as it rises, so all but the sign are flipped.
            keys[place] = own[place] ^ ((own[place] >> 31) & 0x7FFFFFFF)
        _choose_highest(keys, len(own), best.shape[1], best[row])


def best_places(start: Longs, values: Floats, count: int) -> IntMatrixOut:
    """For each row of `values`, the places within it of its `count` highest, in rising order of place, then EMPTY."""
    best = np.full((len(start) - 1, count), EMPTY, np.int32)
    longest = int(np.diff(start).max(initial=0))

    def choose(first: int, last: int) -> None:
        _best_places(first, last, start, values.view(np.int32), np.empty(longest, np.int32), best)

    for_rows(choose, start)
    return best


def best_columns(matrix: Matrix, count: int) -> IntMatrixOut:
    """`best_places` for a dense matrix."""
    return best_places(matrix.shape[1] * np.arange(len(matrix) + 1), matrix.reshape(-1), count)


@inline
def _prefetch_runs(left: SparseRows, entry: int, right: Runs) -> None:
    """The runs that later entries will read lie anywhere in memory, and waiting for them is most of the time."""
    last = len(left.columns) - 1
    prefetch(right.begin, left.columns[min(entry + 2 * _ROWS_AHEAD, last)])
    run = left.columns[min(entry + _ROWS_AHEAD, last)]
    for at in range(right.begin[run], min(right.end[run], right.begin[run] + _PREFETCHED_ENTRIES), LANES):
        prefetch(right.columns, at)
        prefetch(right.values, at)


@inline
def _add_product_row(left: SparseRows, row: int, right: Runs, sums: FloatsOut) -> int:
    """Add a row of `left @ right` to `sums`, and give the number of terms. Unsigned indices need no test for a sign."""
    terms = 0
    for entry in range(left.start[row], left.start[row + 1]):
        _prefetch_runs(left, entry, right)
        weight = left.values[entry]
        begin = right.begin[left.columns[entry]]
        end = right.end[left.columns[entry]]
        terms += end - begin
        if right.decay == 1:
            for at in range(np.uint64(begin), np.uint64(end)):
                sums[np.uint32(right.columns[at])] += weight * right.values[at]
        else:
            for at in range(np.uint64(begin), np.uint64(end)):
                sums[np.uint32(right.columns[at])] += weight * right.values[at]
                weight *= np.float32(right.decay)
    return terms


@inline
def _take_if_positive(scratch: _Scratch, column: np.uint32, mask: Bytes, taken: np.uint64) -> np.uint64:
    """Clear a column's sum and note it. The note is overwritten unless it counts, since a branch would cost more."""
    key = np.float32(scratch.sums[column]).view(np.int32)
    scratch.sums[column] = 0
    scratch.columns[taken] = column
    scratch.keys[taken] = key
    return taken + np.uint64((key > 0) & (mask[column] != 0))


@lean_kernel
def _best_of_product(
    first: int,
    last: int,
    left: SparseRows,
    rows: Ints,
    right: Runs,
    allowed: Allowed,
    scratch: _Scratch,
    best: IntMatrixOut,
    values: MatrixOut,
) -> None:
    for number in range(first, last):
        row = rows[number]
        if row < 0:
            continue
        terms = _add_product_row(left, row, right, scratch.sums)
        for at in range(allowed.start[number], allowed.start[number + 1]):
            scratch.sums[allowed.excluded[at]] = 0
        taken = np.uint64(0)
        if terms > len(scratch.sums):
            for column in range(len(scratch.sums)):
                taken = _take_if_positive(scratch, np.uint32(column), allowed.mask, taken)
        else:
            for entry in range(left.start[row], left.start[row + 1]):
                run = left.columns[entry]
                for at in range(np.uint64(right.begin[run]), np.uint64(right.end[run])):
                    taken = _take_if_positive(scratch, np.uint32(right.columns[at]), allowed.mask, taken)
        for place in range(_choose_highest(scratch.keys, int(np.int64(taken)), best.shape[1], scratch.places)):
            best[number, place] = scratch.columns[scratch.places[place]]
            values[number, place] = np.int32(scratch.keys[scratch.places[place]]).view(np.float32)


def best_of_product(
    left: SparseRows, rows: Ints, right: Runs, allowed: Allowed, count: int
) -> tuple[IntMatrixOut, MatrixOut]:
    """The columns and values of the `count` highest positive, allowed entries of these rows of `left @ right`.

    They come in no order, and then EMPTY and 0. The cost follows the terms of the product, not the number of columns.
    """
    n_columns = len(allowed.mask)
    best = np.full((len(rows), count), EMPTY, np.int32)
    values = np.zeros((len(rows), count), np.float32)

    def choose(first: int, last: int) -> None:
        scratch = _Scratch(
            sums=np.zeros(n_columns, np.float32),
            columns=np.empty(n_columns + 1, np.int32),
            keys=np.empty(n_columns + 1, np.int32),
            places=np.empty(count, np.int32),
        )
        _best_of_product(first, last, left, rows, right, allowed, scratch, best, values)

    for_rows(choose, len(rows), weight=256)
    return best, values


@lean_kernel
def _product_at(
    first: int, last: int, left: SparseRows, right: Runs, rows: Ints, columns: Ints, sums: FloatsOut, out: FloatsOut
) -> None:
    """Pairs of one row that stand together share the work."""
    begin = first
    while begin < last:
        row = rows[begin]
        end = begin + 1
        while end < last and rows[end] == row:
            end += 1
        if row >= 0:
            terms = _add_product_row(left, row, right, sums)
            for pair in range(begin, end):
                out[pair] = sums[columns[pair]] if columns[pair] >= 0 else 0
            if terms * LANES > len(sums):
                for column in range(len(sums)):
                    sums[column] = 0
            else:
                for entry in range(left.start[row], left.start[row + 1]):
                    run = left.columns[entry]
                    for at in range(np.uint64(right.begin[run]), np.uint64(right.end[run])):
                        sums[np.uint32(right.columns[at])] = 0
        begin = end


def product_at(left: SparseRows, right: Runs, n_columns: int, rows: Ints, columns: Ints) -> FloatsOut:
    """These entries of `left @ right`; 0 where a row or a column is UNKNOWN."""
    out = np.zeros(len(rows), np.float32)
    if np.any(rows[1:] < rows[:-1]):
        order = Pairs(rows, columns).order_by_user()
        out[order] = product_at(left, right, n_columns, rows[order], columns[order])
        return out

    def gather(first: int, last: int) -> None:
        _product_at(first, last, left, right, rows, columns, np.zeros(n_columns, np.float32), out)

    for_rows(gather, len(rows))
    return out


@lean_kernel
def _dense_product(first: int, last: int, left: SparseRows, right: Runs, out: MatrixOut) -> None:
    for row in range(first, last):
        _add_product_row(left, row, right, out[row])


def dense_product(left: SparseRows, right: Runs, n_columns: int) -> MatrixOut:
    """All of `left @ right`."""
    out = np.zeros((left.n_rows, n_columns), np.float32)
    for_rows(_dense_product, left.start, left, right, out, weight=8)
    return out


@lean_kernel
def _times_dense(first: int, last: int, left: SparseRows, right: Matrix, out: MatrixOut) -> None:
    width = right.shape[1]
    for row in range(first, last):
        for k in range(0, width, LANES):
            store(out, row * width + k, splat(0))
        for entry in range(left.start[row], left.start[row + 1]):
            prefetch_rows(right, left.columns[min(entry + _ROWS_AHEAD, len(left.columns) - 1)])
            weight = splat(left.values[entry])
            source = left.columns[entry] * width
            for k in range(0, width, LANES):
                store(out, row * width + k, fma(weight, load(right, source + k), load(out, row * width + k)))


def times_dense(left: SparseRows, right: Matrix, out: MatrixOut) -> MatrixOut:
    """Write `left @ right` to the first rows of `out`, and give `out`. Both are whole vectors wide."""
    for_rows(_times_dense, left.start, left, right, out, weight=1 + right.shape[1] // (8 * LANES))
    return out
