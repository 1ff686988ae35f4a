"""Equations 7 and 8 and section 3.4 of Takács et al., as one kernel source."""

import functools
from collections.abc import Callable

import numpy as np

from members.kernels.jit import Floats, Ints, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.vectors import LANES, Vector, at_least, fma, load, prefetch, splat, store, total
from members.sgd.schedule import LOOKAHEAD

# The rows of a side's `rule`: a value per lane for a row's first vector, which holds the biases, then for the others.
# A graded rule goes on, with a value for every coordinate.
RATE, SHRINK, FLOOR = 0, 1, 2  # learning rate; rate times penalty; least value
RULE_SHAPE = (3, 2 * LANES)

_UNROLLED = 8 * LANES  # narrower rows get a kernel of their own, with no inner loops

Rule = tuple[Vector, Vector, Vector]


@inline
def _load_rule(rule: Matrix, at: int, momentum: bool, length: int = 2 * LANES) -> Rule:
    kept = splat(0 if momentum else 1) - load(rule, SHRINK * length + at)
    return load(rule, RATE * length + at), kept, load(rule, FLOOR * length + at)


@inline
def _score(user_rows: Matrix, p_at: int, item_rows: Matrix, q_at: int, width: int) -> np.float32:
    """Unlike `dot`, it sums in the same order as the update loop, so it cannot matter where a range begins."""
    products = splat(0)
    for k in range(0, width, LANES):
        products = fma(load(user_rows, p_at + k), load(item_rows, q_at + k), products)
    return total(products)


@inline
def _move(
    rows: MatrixOut,
    moves: MatrixOut,
    at: int,
    own: Vector,
    facing: Vector,
    error: Vector,
    rule: Rule,
    carried: Vector,
    clamped: bool,
    momentum: bool,
    narrow: bool,
) -> None:
    rate, kept, floor = rule
    # A narrow row's time goes in waiting for the error, so it does what it can before; a wide row's goes in arithmetic.
    error, facing = (error, rate * facing) if narrow else (rate * error, facing)
    if momentum:
        move = fma(error, facing, fma(carried, load(moves, at), kept * own))
        store(moves, at, move)
        new = own + move
    else:
        new = fma(error, facing, kept * own)
    store(rows, at, at_least(new, floor) if clamped else new)


@functools.cache
def _specialised(
    fixed_width: int, clamp_users: bool, clamp_items: bool, momentum: bool, graded: bool
) -> Callable[..., float]:
    @lean_kernel
    def descend(
        first: int,
        last: int,
        users: Ints,
        items: Ints,
        values: Floats,
        user_rows: MatrixOut,
        item_rows: MatrixOut,
        user_moves: MatrixOut,
        item_moves: MatrixOut,
        user_rule: Matrix,
        item_rule: Matrix,
        sigma: float,
    ) -> float:
        width = fixed_width if fixed_width else user_rows.shape[1]
        user_head, user_rest = _load_rule(user_rule, 0, momentum), _load_rule(user_rule, LANES, momentum)
        item_head, item_rest = _load_rule(item_rule, 0, momentum), _load_rule(item_rule, LANES, momentum)
        carried, squares, narrow = splat(sigma), np.float32(0), fixed_width > 0
        score = _score(user_rows, users[first] * width, item_rows, items[first] * width, width)
        for n in range(np.uint64(first), np.uint64(last)):
            p_at, q_at = users[n] * width, items[n] * width
            p_next, q_next = users[n + np.uint64(1)] * width, items[n + np.uint64(1)] * width
            q_later = items[n + np.uint64(LOOKAHEAD if fixed_width else 2 if momentum else 3)] * width
            if fixed_width:
                score = _score(user_rows, p_at, item_rows, q_at, width)
            miss = values[n] - score
            squares += miss * miss
            error, products = splat(miss), splat(0)
            user_now, item_now = user_head, item_head
            for k in range(0, width, LANES):
                if graded:
                    user_now = _load_rule(user_rule, k, momentum, user_rule.shape[1])
                    item_now = _load_rule(item_rule, k, momentum, item_rule.shape[1])
                p, q = load(user_rows, p_at + k), load(item_rows, q_at + k)
                _move(user_rows, user_moves, p_at + k, p, q, error, user_now, carried, clamp_users, momentum, narrow)
                _move(item_rows, item_moves, q_at + k, q, p, error, item_now, carried, clamp_items, momentum, narrow)
                user_now, item_now = user_rest, item_rest
                prefetch(item_rows, q_later + k)
                if momentum:
                    prefetch(item_moves, q_later + k)
                if not fixed_width:
                    # The next scalar product rides along. It reads after the writes, so shared rows are up to date.
                    products = fma(load(user_rows, p_next + k), load(item_rows, q_next + k), products)
            score = total(products)
        return float(squares)

    return descend


def descent_kernel(width: int, clamped: tuple[bool, bool], momentum: bool, graded: bool) -> Callable[..., float]:
    """The kernel that takes one step per example from `first` to `last`, and gives the sum of their squared errors."""
    return _specialised(width if width <= _UNROLLED else 0, *clamped, momentum, graded)
