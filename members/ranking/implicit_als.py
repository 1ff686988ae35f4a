"""Alternating least squares over every pair of a user and an item, where a pair without a row counts as a faint no."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import Interactions, RatingMatrix
from members.epochs import FixedSettings, FixedTrainer, IterativeMember
from members.kernels.jit import Floats, FloatsOut, Matrix, MatrixOut, inline, lean_kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, dot, fma, load, padded, prefetch_rows, splat, store
from members.layout import Array, Layout, State
from members.ranking.contract import Contributions, own_history, training_history
from members.ranking.dense import gram, transform_rows
from members.ranking.history import as_rows, profiles
from members.ranking.low_rank import LowRankMember, LowRankSettings, longest_first
from members.ranking.sparse import SparseRows

_WARM_STEPS = 2  # of conjugate gradients, from the last epoch's row
_COLD_STEPS = 8  # from zero
_ROWS_AHEAD = 4
_SOLVED = 1e-12  # a squared residual this small is rounding


class ImplicitAlsSettings(LowRankSettings, FixedSettings):
    epochs: int = Field(5, ge=1, le=1000, description="Each solves for every user and then for every item.")
    confidence: float = Field(
        4.0, ge=0, description="How much more than a pair without a row a row of weight 1 counts."
    )
    penalty: float = Field(30.0, gt=0, description="The ridge penalty on each row of factors.")


class _System(NamedTuple):
    """What the equations of all rows of one side share."""

    facing: Matrix  # the other side's rows, whose Gram matrix is diagonal
    diagonal: Floats  # of that Gram matrix, plus the penalty
    inverse_diagonal: Floats
    confidence: np.float32


class _Vectors(NamedTuple):
    """Room for the conjugate gradients of one row."""

    residual: FloatsOut
    scaled: FloatsOut  # the residual over the diagonal
    direction: FloatsOut
    image: FloatsOut  # the system's matrix times the direction


@inline
def _add_multiple(target: FloatsOut, amount: np.float32, source: Matrix, at: int) -> None:
    factor = splat(amount)
    for k in range(0, len(target), LANES):
        store(target, k, fma(factor, load(source, at + k), load(target, k)))


@inline
def _multiply(target: FloatsOut, left: Floats, right: Floats) -> None:
    for k in range(0, len(target), LANES):
        store(target, k, load(left, k) * load(right, k))


@lean_kernel
def _solve_rows(
    first: int, last: int, weights: SparseRows, system: _System, steps: int, vectors: _Vectors, rows: MatrixOut
) -> None:
    """Move each row towards its solution by conjugate gradients, with the diagonal as the preconditioner."""
    facing = system.facing
    width = facing.shape[1]
    residual, scaled, direction, image = vectors
    for number in range(first, last):
        row = rows[number]
        for k in range(0, width, LANES):
            store(residual, k, -load(system.diagonal, k) * load(row, k))
            store(direction, k, splat(0))
        for entry in range(weights.start[number], weights.start[number + 1]):
            prefetch_rows(facing, weights.columns[min(entry + _ROWS_AHEAD, len(weights.columns) - 1)])
            at = weights.columns[entry] * width
            extra = system.confidence * weights.values[entry]
            _add_multiple(residual, np.float32(1) + extra - extra * dot(facing, at, row, 0, width), facing, at)
        previous = np.float32(1)
        for _ in range(steps):
            _multiply(scaled, residual, system.inverse_diagonal)
            remaining = dot(residual, 0, scaled, 0, width)
            if remaining < _SOLVED:
                break
            for k in range(0, width, LANES):
                store(direction, k, fma(splat(remaining / previous), load(direction, k), load(scaled, k)))
            previous = remaining
            _multiply(image, direction, system.diagonal)
            for entry in range(weights.start[number], weights.start[number + 1]):
                at = weights.columns[entry] * width
                extra = system.confidence * weights.values[entry]
                _add_multiple(image, extra * dot(facing, at, direction, 0, width), facing, at)
            length = remaining / dot(direction, 0, image, 0, width)
            _add_multiple(row, length, direction, 0)
            _add_multiple(residual, -length, image, 0)


def _solve(
    weights: SparseRows, facing: Matrix, diagonal: Floats, confidence: float, steps: int, rows: MatrixOut
) -> None:
    system = _System(facing, diagonal, np.reciprocal(diagonal), np.float32(confidence))

    def solve_range(first: int, last: int) -> None:
        _solve_rows(first, last, weights, system, steps, _Vectors(*aligned_zeros(4, facing.shape[1])), rows)

    for_rows(solve_range, weights.start + 4 * np.arange(len(weights.start)), weight=1 + steps)


def _user_rows(settings: ImplicitAlsSettings, history: RatingMatrix, state: State) -> MatrixOut:
    weights = as_rows(profiles(history))
    rows = aligned_zeros(weights.n_rows + 1, state["item_rows"].shape[1])
    _solve(weights, state["item_rows"], state["diagonal"], settings.confidence, _COLD_STEPS, rows)
    return rows


class ImplicitAlsTrainer(FixedTrainer[ImplicitAlsSettings]):
    """Turning both sides by one rotation changes no score, so each step first makes the facing Gram matrix diagonal.

    A step of conjugate gradients then costs a row its entries times the factors, without the square of the factors.
    """

    remedy = "raise its penalty"

    def __init__(self, settings: ImplicitAlsSettings, training: Training) -> None:
        super().__init__(settings, training)
        history, self.weighting = training_history(settings, training)
        self.by_user = as_rows(profiles(history))
        self.by_item = self.by_user.transposed(history.n_items)
        width = padded(settings.factors)
        item_rows = aligned_zeros(history.n_items + 1, width)
        draws = np.random.default_rng(training.seed).random((history.n_items, settings.factors), np.float32)
        item_rows[:-1, : settings.factors] = 0.1 * (draws - 0.5) * (np.diff(self.by_item.start) > 0)[:, None]
        self.arrays = {"user_rows": aligned_zeros(history.n_users + 1, width), "item_rows": item_rows}

    def _turn(self, facing: MatrixOut, *others: MatrixOut) -> Floats:
        """Rotate until the Gram matrix of `facing` is diagonal, and give that diagonal plus the penalty."""
        used = slice(self.settings.factors)
        rotation = np.eye(facing.shape[1])
        diagonal = np.zeros(facing.shape[1])
        diagonal[used], rotation[used, used] = np.linalg.eigh(gram(facing)[used, used])
        for rows in (facing, *others):
            transform_rows(rows, rotation)
        return (np.maximum(diagonal, 0) + self.settings.penalty).astype(np.float32)

    def run_epoch(self, phase: str, epoch: int) -> float:
        user_rows = self.arrays["user_rows"]
        item_rows = self.arrays["item_rows"]
        confidence = self.settings.confidence
        _solve(self.by_user, item_rows, self._turn(item_rows, user_rows), confidence, _WARM_STEPS, user_rows)
        _solve(self.by_item, user_rows, self._turn(user_rows, item_rows), confidence, _WARM_STEPS, item_rows)
        return 0.0

    def finish(self) -> State:
        item_rows = aligned_zeros(*self.arrays["item_rows"].shape)
        item_rows[:] = self.arrays["item_rows"]
        diagonal = self._turn(item_rows)
        state = self.weighting | {
            "item_rows": item_rows,
            "diagonal": diagonal,
            "search_order": longest_first(item_rows),
        }
        history = own_history(self.settings, state, self.training.ratings, self.training.unrated)
        return state | {"user_rows": _user_rows(self.settings, history, state)}


class ImplicitAls(LowRankMember[ImplicitAlsSettings], IterativeMember[ImplicitAlsSettings]):
    """Hu, Koren and Volinsky (2008). With w a row's weight, and 0 for a pair without a row, it minimises

        the sum over all pairs of (1 + confidence * w) * ([w > 0] - p_u . q_i)^2 + penalty * (|P|^2 + |Q|^2)

    by a few steps of conjugate gradients for each row (Takács et al., 2011). Folding in is the users' step.
    """

    settings_class = ImplicitAlsSettings
    trainer_class = ImplicitAlsTrainer
    layout: ClassVar[Layout] = {**LowRankMember.layout, "diagonal": Array("width")}

    @classmethod
    def cost(cls, settings: ImplicitAlsSettings, shape: Shape) -> Cost:
        width = padded(settings.factors)
        rows = shape.users + shape.items
        epoch_seconds = width * (8e-10 * shape.ratings + 7e-11 * width * rows)
        return Cost(settings.history_bytes(shape, 32) + 9 * width * rows, settings.epochs * epoch_seconds)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        user_rows = _user_rows(self.settings, self.history_of(ratings, unrated), self.state)
        return self.with_users(ratings, user_rows=user_rows)

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        """Section 5 of the paper: the user's row is linear in their items, given their system's matrix."""
        profile = profiles(self.history_of(ratings, unrated))
        own_rows = self.state["item_rows"][profile.items].astype(np.float64)
        extra = self.settings.confidence * profile.values
        matrix = np.diag(self.state["diagonal"]) + own_rows.T @ (extra[:, None] * own_rows)
        amounts = (1 + extra) * (own_rows @ np.linalg.solve(matrix, self.state["item_rows"][item]))
        return Contributions(profile.items, amounts.astype(np.float32))
