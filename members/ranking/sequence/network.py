"""The network's equations, their gradients, and the step that follows them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from members.kernels.jit import Floats, FloatsOut, Ints, Matrix, MatrixOut, lean_kernel
from members.kernels.vectors import aligned_zeros
from members.ranking.sequence.inputs import CONTEXT, Moments, add_embedding_gradients, pooled
from members.ranking.sparse import SparseRows, times_dense

_LEAST_LOGIT = -30  # below the highest: a smaller chance would only make denormal numbers, which are slow


class Parameters(NamedTuple):
    embeddings: MatrixOut  # a row per item, for reading it and for predicting it
    biases: FloatsOut  # per item
    first: MatrixOut  # from the inputs to the gates, then the values, then straight to the taste
    second: MatrixOut  # from the gated units to the taste


class Activations(NamedTuple):
    gates: Matrix
    values: Matrix
    units: Matrix
    tastes: Matrix


def forward(
    inputs: Matrix, first: Matrix, second: Matrix, multiply: Callable[[Matrix, Matrix], Matrix] = np.matmul
) -> Activations:
    n_units = len(second)
    sums = multiply(inputs, first)
    gates = np.maximum(sums[:, :n_units], 0)
    values = sums[:, n_units : 2 * n_units]
    units = gates * values
    return Activations(gates, values, units, multiply(units, second) + sums[:, 2 * n_units :])


class Examples(NamedTuple):
    """The item of row `moments.ends[k]` is to be told from the rivals, which all examples share."""

    moments: Moments
    weights: Floats
    context: Matrix
    kept: Matrix  # dropout: each pooled input is multiplied by this
    rivals: Ints
    rival_chances: Floats  # with which each was drawn


@lean_kernel
def _hide_seen(moments: Moments, columns: Ints, logits: MatrixOut) -> None:
    """No item that the user has had is a rival, and neither is the right answer. `columns` has -1 for the others."""
    for moment in range(len(moments.ends)):
        for row in range(moments.ends[moment] - moments.lengths[moment], moments.ends[moment] + 1):
            column = columns[moments.items[row]]
            if column >= 0:
                logits[moment, column] = -np.inf


def gradients_of(parameters: Parameters, examples: Examples) -> Parameters:
    """Of the sum of each example's weight times minus the log chance of its item, by a sampled softmax."""
    moments = examples.moments
    n_items, width = parameters.embeddings.shape
    inputs = pooled(moments, parameters.embeddings, width)
    inputs[:, :-CONTEXT] *= examples.kept
    inputs[:, -CONTEXT:] = examples.context
    gates, values, units, tastes = forward(inputs, parameters.first, parameters.second)

    answers = moments.items[moments.ends]
    answer_rows = parameters.embeddings[answers]
    answer_logits = np.einsum("mk,mk->m", tastes, answer_rows) + parameters.biases[answers]
    rival_rows = parameters.embeddings[examples.rivals]
    logits = tastes @ rival_rows.T
    logits += parameters.biases[examples.rivals] - np.log(examples.rival_chances)
    columns = np.full(n_items, -1, np.int32)
    columns[examples.rivals] = np.arange(len(examples.rivals))
    _hide_seen(moments, columns, logits)

    highest = np.maximum(logits.max(axis=1, initial=-np.inf), answer_logits)
    logits -= highest[:, None]
    rival_errors = np.exp(np.maximum(logits, _LEAST_LOGIT, out=logits), out=logits)
    rival_odds = rival_errors.sum(axis=1)
    scales = examples.weights / (rival_odds + np.exp(answer_logits - highest))
    rival_errors *= scales[:, None]
    answer_errors = -rival_odds * scales

    by_answer = SparseRows(np.arange(len(answers) + 1), answers, answer_errors).transposed(n_items)
    embeddings = times_dense(by_answer, tastes, aligned_zeros(n_items, width))
    embeddings[examples.rivals] += rival_errors.T @ tastes
    biases = np.bincount(answers, answer_errors, n_items).astype(np.float32)
    biases[examples.rivals] += rival_errors.sum(axis=0)

    taste_errors = rival_errors @ rival_rows + answer_errors[:, None] * answer_rows
    unit_errors = taste_errors @ parameters.second.T
    sum_errors = np.hstack([unit_errors * values * (gates > 0), unit_errors * gates, taste_errors])
    input_errors = sum_errors @ parameters.first[:-CONTEXT].T
    input_errors *= examples.kept
    add_embedding_gradients(moments, input_errors, embeddings)
    return Parameters(embeddings, biases, first=inputs.T @ sum_errors, second=units.T @ taste_errors)


class AdamState(NamedTuple):
    """Flat views of one parameter array and of its running averages."""

    values: FloatsOut
    means: FloatsOut
    squares: FloatsOut


@lean_kernel
def adam_step(state: AdamState, gradients: Floats, rate: np.float32, weight_decay: np.float32) -> None:
    """With decoupled weight decay. A warm-up of the rate takes the place of the correction for the first steps."""
    for at in range(len(gradients)):
        gradient = gradients[at] + np.float32(1e-12)  # keeps the averages of an unused row from becoming denormal
        mean = state.means[at] + np.float32(0.1) * (gradient - state.means[at])
        square = state.squares[at] + np.float32(0.02) * (gradient * gradient - state.squares[at])
        state.means[at] = mean
        state.squares[at] = square
        state.values[at] -= rate * (mean / (np.sqrt(square) + np.float32(1e-6)) + weight_decay * state.values[at])
