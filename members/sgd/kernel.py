"""Equations 7 and 8 and section 3.4 of Takács et al.: one step, and two loops that take it.

As in the paper, p is the user's row and q the item's. For each example:

    error = rating - p . q        p = kept * p + rate * error * q        q = kept * q + rate * error * p

Where both rows fit in registers, an epoch goes in waiting for each error, so that loop holds them and does all that it
can before the error is known. The other streams them through memory, and works out the next score during this step.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from members.kernels.jit import Matrix, MatrixOut, inline, lean_kernel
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
from members.sgd.schedule import LOOKAHEAD, Examples

# The rows of a side's `rule`. Each has a value per lane for a row's first vector, which holds the biases, and then one
# for all its other vectors. A *graded* rule goes on, with a value for every coordinate.
RATE = 0  # the learning rate
KEPT = 1  # 1 - rate * penalty; with momentum, which steps the move rather than the row, -rate * penalty
FLOOR = 2  # the least value
RULE_SHAPE = (3, 2 * LANES)

_WIDEST_HELD = min(MOST_HELD, REGISTERS // 4) * LANES  # two rows take half the registers, and the rules the rest
_WIDEST_UNROLLED = 128  # on longer rows a second pass costs more than the delay that it hides
_USERS_AHEAD = 16  # more than are in flight
_FLOATS_AHEAD = 2500  # enough to hide a fetch from memory, and few enough for the nearest cache

Rule = tuple[Vector, Vector, Vector]  # by RATE, KEPT and FLOOR


class SideArrays(NamedTuple):
    """The users' or the items' part in an epoch."""

    rows: MatrixOut
    moves: MatrixOut  # each row's last step; without momentum it is never touched
    rule: Matrix


class Variant(NamedTuple):
    """What a loop is compiled for."""

    clamp_users: bool  # whether their factors have a floor
    clamp_items: bool
    momentum: bool
    graded: bool


# From `first` to `last`, with the share of the last move that carries on. It gives the sum of the squared errors.
Descent = Callable[[int, int, Examples, SideArrays, SideArrays, float], float]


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
    head = _load_rule(rule, 0)
    rest = _load_rule(rule, LANES)
    for row in range(len(rows)):
        for k in range(0, rows.shape[1], LANES):
            at = row * rows.shape[1] + k
            store(rows, at, _lifted(load(rows, at), rest if k else head, True))


@functools.cache
def _holding(width: int, variant: Variant) -> Descent:
    clamp_users, clamp_items, momentum, graded = variant

    @lean_kernel
    def descend_holding(
        first: int, last: int, examples: Examples, user_side: SideArrays, item_side: SideArrays, sigma: float
    ) -> float:
        """It lifts a row when it reads it, which need not wait for the error. `lift_rows` must follow."""
        users, items, values = examples
        user_rows, user_moves, user_rule = user_side
        item_rows, item_moves, item_rule = item_side
        ps, qs = held_vectors(), held_vectors()
        user_head, user_rest = _load_rule(user_rule, 0), _load_rule(user_rule, LANES)
        item_head, item_rest = _load_rule(item_rule, 0), _load_rule(item_rule, LANES)
        carried = splat(sigma)
        squares = splat(0)
        p_next, q_next = users[first] * width, items[first] * width
        for n in range(np.uint64(first), np.uint64(last)):  # unsigned: no test for < 0
            p_at, q_at = p_next, q_next
            q_later = items[n + np.uint64(LOOKAHEAD)] * width
            p_next, q_next = users[n + np.uint64(1)] * width, items[n + np.uint64(1)] * width

            # Load both rows, and work out the error.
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

            # Step them.
            for v in range(width // LANES):
                k = v * LANES
                p, q = ps[v], qs[v]
                p_rule, q_rule = (user_rest, item_rest) if v else (user_head, item_head)
                if graded:
                    p_rule, q_rule = _load_rule(user_rule, k), _load_rule(item_rule, k)
                new_p = _stepped(p, error, p_rule[RATE] * q, p_rule[KEPT], user_moves, p_at + k, carried, momentum)
                store(user_rows, p_at + k, new_p)
                new_q = _stepped(q, error, q_rule[RATE] * p, q_rule[KEPT], item_moves, q_at + k, carried, momentum)
                store(item_rows, q_at + k, new_q)
        return float(total(squares) / LANES)

    return descend_holding


@functools.cache
def _streaming(unrolled: int, variant: Variant) -> Descent:
    """`unrolled` is the width of short rows, or 0 for long ones."""
    clamp_users, clamp_items, momentum, graded = variant
    matrices = 2 if momentum else 1  # that are fetched ahead

    @lean_kernel
    def descend_streaming(
        first: int, last: int, examples: Examples, user_side: SideArrays, item_side: SideArrays, sigma: float
    ) -> float:
        """On long rows the next scalar product rides along, behind the writes, so that each row is passed over once.

        On short rows it comes first, so that the step hides its delay, and is taken again if the examples share a row.
        """
        users, items, values = examples
        user_rows, user_moves, user_rule = user_side
        item_rows, item_moves, item_rule = item_side
        width = unrolled or user_rows.shape[1]
        ahead = np.uint64(clip(_FLOATS_AHEAD // (width * matrices), 2, LOOKAHEAD))
        user_head, user_rest = _load_rule(user_rule, 0), _factor_rule(user_rule)
        item_head, item_rest = _load_rule(item_rule, 0), _factor_rule(item_rule)
        carried = splat(sigma)
        squares = np.float32(0)
        score = dot(user_rows, users[first] * width, item_rows, items[first] * width, width)
        for n in range(np.uint64(first), np.uint64(last)):  # unsigned: no test for < 0
            p_at, q_at = users[n] * width, items[n] * width
            p_next, q_next = users[n + np.uint64(1)] * width, items[n + np.uint64(1)] * width
            q_later = items[n + ahead] * width
            miss = values[n] - score
            squares += miss * miss
            if unrolled:
                score = dot(user_rows, p_next, item_rows, q_next, width)

            # A size is a rate times the error. The first vector takes the head's rule, and the others the rest's.
            error = splat(miss)
            even, odd = splat(0), splat(0)  # two sums for the next score take turns
            p_rule, q_rule = user_head, item_head
            p_size, q_size = user_head[RATE] * error, item_head[RATE] * error
            p_rest_size, q_rest_size = user_rest[RATE] * error, item_rest[RATE] * error
            for k in range(0, width, LANES):
                if graded:
                    p_rule, q_rule = _load_rule(user_rule, k), _load_rule(item_rule, k)
                p, q = load(user_rows, p_at + k), load(item_rows, q_at + k)
                new_p = _stepped(p, p_size, q, p_rule[KEPT], user_moves, p_at + k, carried, momentum)
                new_q = _stepped(q, q_size, p, q_rule[KEPT], item_moves, q_at + k, carried, momentum)
                store(user_rows, p_at + k, _lifted(new_p, p_rule, clamp_users))
                store(item_rows, q_at + k, _lifted(new_q, q_rule, clamp_items))
                p_rule, q_rule = user_rest, item_rest
                p_size, q_size = p_rest_size, q_rest_size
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


def descent_kernel(width: int, variant: Variant) -> Descent:
    """The kernel that takes one step per example, for rows of this width."""
    if holds_rows(width):
        return _holding(width, variant)
    return _streaming(width if width <= _WIDEST_UNROLLED else 0, variant)
