"""The machine's passes over the ratings. A code is the number of a rating's level."""

import numpy as np

from members.kernels.jit import Bytes, BytesOut, Floats, FloatsOut, Ints, Longs, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.scalars import exp, f32, random_uniform
from members.kernels.vectors import LANES, dot, fma, load, prefetch_rows, splat, store

# An item has three rows of weights. The rows of `basis` turn them into its weights for each level.
PRESENCE, SLOPE, BEND = range(TERMS := 3)
_AHEAD = 3  # ratings whose rows are being fetched
_CENTRE = f32(0.5)  # taken off the hidden units, or every step on the weights would also jolt the biases


@inline
def _add_ratings(
    inputs: MatrixOut, at: int, items: Ints, codes: Bytes, weights: Matrix, basis: Matrix, centres: Matrix
) -> None:
    width = weights.shape[1]
    for n in range(len(items)):
        item, code, w_at = items[n], codes[n], items[n] * TERMS * width
        prefetch_rows(weights, items[min(n + _AHEAD, len(items) - 1)] * TERMS, TERMS)
        slope, bend = splat(basis[SLOPE, code] - centres[item, SLOPE]), splat(basis[BEND, code] - centres[item, BEND])
        for k in range(0, width, LANES):
            running = fma(slope, load(weights, w_at + SLOPE * width + k), load(inputs, at + k))
            store(inputs, at + k, fma(bend, load(weights, w_at + BEND * width + k), running))


@inline
def _squash(inputs: MatrixOut, row: int) -> None:
    for k in range(inputs.shape[1]):
        inputs[row, k] = f32(1) / (f32(1) + exp(-inputs[row, k])) - _CENTRE


@inline
def _level_odds(
    hidden: Matrix,
    leanings: Matrix,
    user: int,
    item: int,
    weights: Matrix,
    biases: Matrix,
    basis: Matrix,
    odds: MatrixOut,
    row: int,
) -> np.float32:
    """Fill a row of `odds` with the softmax's numerators, and give their sum."""
    width, logits = weights.shape[1], load(biases, item * LANES) + load(leanings, user * LANES)
    for term in range(SLOPE, TERMS):
        strength = dot(hidden, user * width, weights, (item * TERMS + term) * width, width)
        logits = fma(splat(strength), load(basis, term * LANES), logits)
    store(odds, row * LANES, logits)
    everything = f32(0)
    for level in range(LANES):
        odds[row, level] = exp(odds[row, level])
        everything += odds[row, level]
    return everything


@lean_kernel
def infer_hidden(
    first: int,
    last: int,
    start: Longs,
    items: Ints,
    codes: Bytes,
    weights: Matrix,
    basis: Matrix,
    centres: Matrix,
    hidden: MatrixOut,
) -> None:
    """Turn rows of `hidden` from the fixed inputs into probabilities, given these levels."""
    for slot in range(first, last):
        begin, end = start[slot], start[slot + 1]
        _add_ratings(hidden, slot * hidden.shape[1], items[begin:end], codes[begin:end], weights, basis, centres)
        _squash(hidden, slot)


@lean_kernel
def reconstruct(
    first: int,
    last: int,
    start: Longs,
    items: Ints,
    weights: Matrix,
    biases: Matrix,
    basis: Matrix,
    n_levels: int,
    stream: int,
    leanings: Matrix,
    hidden: MatrixOut,
    odds: MatrixOut,
    codes: BytesOut,
) -> None:
    """Sample the hidden units in place, and from them a level for each rated item."""
    width = hidden.shape[1]
    for slot in range(first, last):
        for k in range(width):
            hidden[slot, k] = (
                f32(random_uniform(stream, len(items) + slot * width + k) < hidden[slot, k] + _CENTRE) - _CENTRE
            )
        for row in range(start[slot], start[slot + 1]):
            left = random_uniform(stream, row) * _level_odds(
                hidden, leanings, slot, items[row], weights, biases, basis, odds, slot
            )
            code = 0
            for level in range(n_levels - 1):
                left -= odds[slot, level]
                code += left > 0
            codes[row] = code


@lean_kernel
def learn(
    start: Longs,
    items: Ints,
    codes: Bytes,
    model_codes: Bytes,
    hidden: Matrix,
    model_hidden: Matrix,
    basis: Matrix,
    centres: Matrix,
    shares: Floats,
    paces: Floats,
    learning_rate: float,
    penalty: float,
    bias_rate: float,
    weights: MatrixOut,
    biases: MatrixOut,
) -> None:
    """The learning rate is multiplied by the item's pace and by the term's share."""
    width = weights.shape[1]
    for slot in range(len(start) - 1):
        for row in range(start[slot], start[slot + 1]):
            item, seen, sampled = items[row], codes[row], model_codes[row]
            biases[item, seen] += f32(bias_rate)
            biases[item, sampled] -= f32(bias_rate)
            item_rate = paces[item] * f32(learning_rate)
            kept = splat(1 - item_rate * f32(penalty))
            for term in range(TERMS):
                rate, centre = item_rate * shares[term], centres[item, term]
                up, down = splat(rate * (basis[term, seen] - centre)), splat(rate * (centre - basis[term, sampled]))
                for k in range(0, width, LANES):
                    at, h_at = (item * TERMS + term) * width + k, slot * width + k
                    moved = fma(up, load(hidden, h_at), kept * load(weights, at))
                    store(weights, at, fma(down, load(model_hidden, h_at), moved))


@lean_kernel
def expect_ratings(
    first: int,
    last: int,
    users: Ints,
    items: Ints,
    hidden: Matrix,
    leanings: Matrix,
    weights: Matrix,
    biases: Matrix,
    basis: Matrix,
    levels: Floats,
    odds: MatrixOut,
    out: FloatsOut,
) -> None:
    for n in range(first, last):
        user = users[n] if users[n] >= 0 else len(hidden) - 1
        item = items[n] if items[n] >= 0 else len(biases) - 1
        later = min(n + _AHEAD, last - 1)
        prefetch_rows(weights, items[later] * TERMS + SLOPE, TERMS - SLOPE)
        prefetch_rows(biases, items[later])
        prefetch_rows(hidden, users[later])
        everything, weighted = _level_odds(hidden, leanings, user, item, weights, biases, basis, odds, 0), f32(0)
        for level in range(len(levels)):
            weighted += odds[0, level] * levels[level]
        out[n] = weighted / everything


@lean_kernel
def count_levels(
    first: int, last: int, start: Longs, items: Ints, codes: Bytes, base_rates: Matrix, given: MatrixOut, due: MatrixOut
) -> None:
    for user in range(first, last):
        for row in range(start[user], start[user + 1]):
            given[user, codes[row]] += 1
            store(due, user * LANES, load(due, user * LANES) + load(base_rates, items[row] * LANES))
