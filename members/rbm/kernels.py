"""The machine's passes over the ratings. A *code* is the number of a rating's level."""

from typing import NamedTuple

import numpy as np

from members.kernels.jit import Bytes, BytesOut, Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.scalars import exp, f32, random_uniform
from members.kernels.vectors import LANES, dot, fma, load, prefetch_rows, splat, store

# An item has a row of weights for each of three terms.
PRESENCE, SLOPE, BEND = range(3)
TERMS = 3
_AHEAD = 3  # ratings whose rows are being fetched
_CENTRE = f32(0.5)  # taken off the hidden units, or every step on the weights would also jolt the biases


class Machine(NamedTuple):
    """What all users share."""

    weights: Matrix  # TERMS rows per item
    biases: Matrix  # by item and level
    basis: Matrix  # by term and level: turns an item's rows into its weights for each level
    centres: Matrix  # by item and term: the mean of the basis over the item's ratings
    levels: Floats  # the rating that each level stands for


class Visible(NamedTuple):
    """Some users' items, each with a level."""

    start: Longs
    items: Ints
    codes: Bytes


@inline
def _add_ratings(inputs: MatrixOut, at: int, items: Ints, codes: Bytes, machine: Machine) -> None:
    """Add what one user's ratings send to the hidden units."""
    weights = machine.weights
    width = weights.shape[1]
    for n in range(len(items)):
        item, code = items[n], codes[n]
        w_at = item * TERMS * width
        prefetch_rows(weights, items[min(n + _AHEAD, len(items) - 1)] * TERMS, TERMS)
        slope = splat(machine.basis[SLOPE, code] - machine.centres[item, SLOPE])
        bend = splat(machine.basis[BEND, code] - machine.centres[item, BEND])
        for k in range(0, width, LANES):
            running = fma(slope, load(weights, w_at + SLOPE * width + k), load(inputs, at + k))
            store(inputs, at + k, fma(bend, load(weights, w_at + BEND * width + k), running))


@inline
def _squash(inputs: MatrixOut, row: int) -> None:
    for k in range(inputs.shape[1]):
        inputs[row, k] = f32(1) / (f32(1) + exp(-inputs[row, k])) - _CENTRE


@inline
def _level_odds(
    hidden: Matrix, leanings: Matrix, user: int, item: int, machine: Machine, odds: MatrixOut, row: int
) -> np.float32:
    """Fill a row of `odds` with the softmax's numerators, and give their sum."""
    width = machine.weights.shape[1]
    logits = load(machine.biases, item * LANES) + load(leanings, user * LANES)
    for term in range(SLOPE, TERMS):
        strength = dot(hidden, user * width, machine.weights, (item * TERMS + term) * width, width)
        logits = fma(splat(strength), load(machine.basis, term * LANES), logits)
    store(odds, row * LANES, logits)
    everything = f32(0)
    for level in range(LANES):
        odds[row, level] = exp(odds[row, level])
        everything += odds[row, level]
    return everything


@lean_kernel
def infer_hidden(first: int, last: int, visible: Visible, machine: Machine, hidden: MatrixOut) -> None:
    """Turn rows of `hidden` from the fixed inputs into probabilities, given these levels."""
    for user in range(first, last):
        begin, end = visible.start[user], visible.start[user + 1]
        _add_ratings(hidden, user * hidden.shape[1], visible.items[begin:end], visible.codes[begin:end], machine)
        _squash(hidden, user)


class Reconstruction(NamedTuple):
    hidden: MatrixOut  # by user: probabilities, which become a sample
    leanings: Matrix
    odds: MatrixOut  # by user: room for the levels of one item
    codes: BytesOut  # by rating: the level that is sampled


@lean_kernel
def reconstruct(first: int, last: int, visible: Visible, machine: Machine, stream: int, out: Reconstruction) -> None:
    """Sample the hidden units in place, and from them a level for each rated item."""
    hidden, leanings, odds, codes = out
    width = hidden.shape[1]
    for user in range(first, last):
        for k in range(width):
            lot = random_uniform(stream, len(visible.items) + user * width + k)
            hidden[user, k] = f32(lot < hidden[user, k] + _CENTRE) - _CENTRE
        for row in range(visible.start[user], visible.start[user + 1]):
            lot = random_uniform(stream, row)
            left = lot * _level_odds(hidden, leanings, user, visible.items[row], machine, odds, user)
            code = 0
            for level in range(len(machine.levels) - 1):
                left -= odds[user, level]
                code += left > 0  # a branch would be mispredicted
            codes[row] = code


class Contrast(NamedTuple):
    """A batch of users as the data has them, and as the machine reconstructs them."""

    visible: Visible
    hidden: Matrix
    model_codes: Bytes
    model_hidden: Matrix


class Rates(NamedTuple):
    """A weight's learning rate is `learning_rate` times its item's pace times its term's share."""

    learning_rate: np.float32
    paces: Floats
    shares: Floats
    penalty: np.float32
    bias_rate: np.float32


@lean_kernel
def learn(contrast: Contrast, rates: Rates, machine: Machine, weights: MatrixOut, biases: MatrixOut) -> None:
    """Step the machine's `weights` and `biases` towards the data, and away from the reconstruction."""
    start, items, codes = contrast.visible
    width = weights.shape[1]
    for user in range(len(start) - 1):
        for row in range(start[user], start[user + 1]):
            item = items[row]
            seen, sampled = codes[row], contrast.model_codes[row]
            biases[item, seen] += rates.bias_rate
            biases[item, sampled] -= rates.bias_rate
            item_rate = rates.paces[item] * rates.learning_rate
            kept = splat(1 - item_rate * rates.penalty)
            for term in range(TERMS):
                rate = item_rate * rates.shares[term]
                centre = machine.centres[item, term]
                up = splat(rate * (machine.basis[term, seen] - centre))
                down = splat(rate * (centre - machine.basis[term, sampled]))
                for k in range(0, width, LANES):
                    at = (item * TERMS + term) * width + k
                    h_at = user * width + k
                    moved = fma(up, load(contrast.hidden, h_at), kept * load(weights, at))
                    store(weights, at, fma(down, load(contrast.model_hidden, h_at), moved))


class Queries(NamedTuple):
    users: Ints
    items: Ints
    hidden: Matrix  # by user, and last for an unknown one
    leanings: Matrix


@lean_kernel
def expect_ratings(first: int, last: int, queries: Queries, machine: Machine, odds: MatrixOut, out: FloatsOut) -> None:
    """Each query's expected level. `odds` is room for one vector."""
    users, items, hidden, leanings = queries
    for n in range(first, last):
        user = users[n] if users[n] >= 0 else len(hidden) - 1
        item = items[n] if items[n] >= 0 else len(machine.biases) - 1
        later = min(n + _AHEAD, last - 1)
        prefetch_rows(machine.weights, items[later] * TERMS + SLOPE, TERMS - SLOPE)
        prefetch_rows(machine.biases, items[later])
        prefetch_rows(hidden, users[later])
        everything = _level_odds(hidden, leanings, user, item, machine, odds, 0)
        weighted = f32(0)
        for level in range(len(machine.levels)):
            weighted += odds[0, level] * machine.levels[level]
        out[n] = weighted / everything


@lean_kernel
def count_levels(first: int, last: int, visible: Visible, base_rates: Matrix, given: MatrixOut, due: MatrixOut) -> None:
    """By user and level: how often they gave it, and how often their items' base rates foretell."""
    for user in range(first, last):
        for row in range(visible.start[user], visible.start[user + 1]):
            given[user, visible.codes[row]] += 1
            store(due, user * LANES, load(due, user * LANES) + load(base_rates, visible.items[row] * LANES))
