"""Equations 7 and 8 and section 3.4 of Takács et al.: one step, and two loops that take it.

Where both rows fit in registers, an epoch goes in waiting for each error, so that loop holds them and does all that it
can before the error is known. The other streams them through memory, and works out the next score during this step.
"""

import functools
from collections.abc import Callable

import numpy as np

from members.kernels.jit import Floats, Ints, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.scalars import clip
from members.kernels.vectors import (
    LANES,
    MOST_HELD,
    REGISTERS,
    Vector,
    at_least,
    dot,
    first_lane,
    fma,
    held_vectors,
    load,
    prefetch,
    splat,
    spread_total,
    store,
    total,
)
from members.sgd.schedule import LOOKAHEAD

# The rows of a side's `rule`: a value per lane for a row's first vector, which holds the biases, then for the others.
# A graded rule goes on, with a value for every coordinate.
RATE, KEPT, FLOOR = 0, 1, 2  # learning rate; 1 less rate times penalty (with momentum, 0 less); least value
RULE_SHAPE = (3, 2 * LANES)

_WIDEST_HELD = min(MOST_HELD, REGISTERS // 4) * LANES  # two rows take half the registers, and the rules the rest
_WIDEST_UNROLLED = 128  # on longer rows a second pass costs more than the delay that it hides
_USERS_AHEAD = 16  # more than are in flight
_FLOATS_AHEAD = 2500  # enough to hide a fetch from memory, and few enough for the nearest cache

Rule = tuple[Vector, Vector, Vector]


@inline
def _load_rule(rule: Matrix, at: int) -> Rule:
    length = rule.shape[1]
    return load(rule, RATE * length + at), load(rule, KEPT * length + at), load(rule, FLOOR * length + at)


@inline
def _factor_rule(rule: Matrix) -> Rule:
    """Past the first vector all lanes agree, and a clamped side's floor is 0. A splat takes only one register."""
    return splat(rule[RATE, LANES]), splat(rule[KEPT, LANES]), splat(0)


@inline
def _stepped(
    own: Vector, size: Vector, direction: Vector, kept: Vector, moves: MatrixOut, at: int, sigma: Vector, momentum: bool
) -> Vector:
    """`size * direction` is the rate times the error times the facing row."""
    if not momentum:
        return fma(size, direction, kept * own)
    move = fma(size, direction, fma(sigma, load(moves, at), kept * own))
    store(moves, at, move)
    return own + move


@inline
def _lifted(value: Vector, rule: Rule, clamped: bool) -> Vector:
    return at_least(value, rule[FLOOR]) if clamped else value


@lean_kernel
def lift_rows(rows: MatrixOut, rule: Matrix) -> None:
    """Equation 8's floor, on every row."""
    head, rest = _load_rule(rule, 0), _load_rule(rule, LANES)
    for row in range(len(rows)):
        for k in range(0, rows.shape[1], LANES):
            at = row * rows.shape[1] + k
            store(rows, at, _lifted(load(rows, at), rest if k else head, True))


@functools.cache
def _holding(width: int, clamp_users: bool, clamp_items: bool, momentum: bool, graded: bool) -> Callable[..., float]:
    @lean_kernel
    def descend_holding(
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
        """It lifts a row when it reads it, which need not wait for the error. `lift_rows` must follow."""
        ps, qs = held_vectors(), held_vectors()
        user_head, user_rest = _load_rule(user_rule, 0), _load_rule(user_rule, LANES)
        item_head, item_rest = _load_rule(item_rule, 0), _load_rule(item_rule, LANES)
        carried, squares = splat(sigma), splat(0)
        p_next, q_next = users[first] * width, items[first] * width
        for n in range(np.uint64(first), np.uint64(last)):
            p_at, q_at, q_later = p_next, q_next, items[n + np.uint64(LOOKAHEAD)] * width
            p_next, q_next = users[n + np.uint64(1)] * width, items[n + np.uint64(1)] * width
            parts = first_lane(values[n])
            for v in range(width // LANES):
                k = v * LANES
                ps[v] = _lifted(load(user_rows, p_at + k), user_rest if v else user_head, clamp_users)
                qs[v] = _lifted(load(item_rows, q_at + k), item_rest if v else item_head, clamp_items)
                parts = fma(-ps[v], qs[v], parts)
                prefetch(user_rows, p_at + _USERS_AHEAD * width + k)
                prefetch(item_rows, q_later + k)
                if momentum:
                    prefetch(item_moves, q_later + k)
            error = spread_total(parts)
            squares = fma(error, error, squares)
            for v in range(width // LANES):
                k, p, q = v * LANES, ps[v], qs[v]
                p_rate, p_kept, _ = _load_rule(user_rule, k) if graded else user_rest if v else user_head
                q_rate, q_kept, _ = _load_rule(item_rule, k) if graded else item_rest if v else item_head
                store(
                    user_rows, p_at + k, _stepped(p, error, p_rate * q, p_kept, user_moves, p_at + k, carried, momentum)
                )
                store(
                    item_rows, q_at + k, _stepped(q, error, q_rate * p, q_kept, item_moves, q_at + k, carried, momentum)
                )
        return float(total(squares) / LANES)

    return descend_holding


@functools.cache
def _streaming(
    unrolled: int, clamp_users: bool, clamp_items: bool, momentum: bool, graded: bool
) -> Callable[..., float]:
    """`unrolled` is the width of short rows, or 0 for long ones."""

    @lean_kernel
    def descend_streaming(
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
        """On long rows the next scalar product rides along, behind the writes, so that each row is passed over once.

        On short rows it comes first, so that the step hides its delay, and is taken again if the examples share a row.
        """
        width = unrolled or user_rows.shape[1]
        ahead = np.uint64(clip(_FLOATS_AHEAD // (width * (1 + momentum)), 2, LOOKAHEAD))
        user_head, user_rest = _load_rule(user_rule, 0), _factor_rule(user_rule)
        item_head, item_rest = _load_rule(item_rule, 0), _factor_rule(item_rule)
        carried, squares = splat(sigma), np.float32(0)
        score = dot(user_rows, users[first] * width, item_rows, items[first] * width, width)
        for n in range(np.uint64(first), np.uint64(last)):
            p_at, q_at = users[n] * width, items[n] * width
            p_next, q_next = users[n + np.uint64(1)] * width, items[n + np.uint64(1)] * width
            q_later = items[n + ahead] * width
            miss = values[n] - score
            squares += miss * miss
            if unrolled:
                score = dot(user_rows, p_next, item_rows, q_next, width)
            error, even, odd = splat(miss), splat(0), splat(0)
            p_rule, q_rule = user_head, item_head
            p_size, q_size = user_head[RATE] * error, item_head[RATE] * error
            p_sizes, q_sizes = user_rest[RATE] * error, item_rest[RATE] * error
            for k in range(0, width, LANES):
                if graded:
                    p_rule, q_rule = _load_rule(user_rule, k), _load_rule(item_rule, k)
                p, q = load(user_rows, p_at + k), load(item_rows, q_at + k)
                new_p = _stepped(p, p_size, q, p_rule[KEPT], user_moves, p_at + k, carried, momentum)
                new_q = _stepped(q, q_size, p, q_rule[KEPT], item_moves, q_at + k, carried, momentum)
                store(user_rows, p_at + k, _lifted(new_p, p_rule, clamp_users))
                store(item_rows, q_at + k, _lifted(new_q, q_rule, clamp_items))
                p_rule, q_rule, p_size, q_size = user_rest, item_rest, p_sizes, q_sizes
                prefetch(item_rows, q_later + k)
                if momentum:
                    prefetch(item_moves, q_later + k)
                if not unrolled:
                    even, odd = odd, fma(load(user_rows, p_next + k), load(item_rows, q_next + k), even)
            if not unrolled:
                score = total(even + odd)
            elif p_next == p_at or q_next == q_at:
                score = dot(user_rows, p_next, item_rows, q_next, width)
        return float(squares)

    return descend_streaming


def holds_rows(width: int) -> bool:
    """Whether rows of this width get the holding loop, which `lift_rows` must follow."""
    return width <= _WIDEST_HELD


def descent_kernel(width: int, clamped: tuple[bool, bool], momentum: bool, graded: bool) -> Callable[..., float]:
    """The kernel that takes one step per example from `first` to `last`, and gives the sum of their squared errors."""
    if holds_rows(width):
        return _holding(width, *clamped, momentum, graded)
    return _streaming(width if width <= _WIDEST_UNROLLED else 0, *clamped, momentum, graded)
