"""The step that all these members take: solve for the rows of one side, given those of the other."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import RatingMatrix
from members.epochs import EpochSettings, Trainer
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, fill_cold_rows
from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut
from members.kernels.scalars import random_stream
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_zeros, padded
from members.layout import State
from members.least_squares.kernel import fit_rows, scratch

NO_WEIGHTS: Floats = np.zeros(0, np.float32)
_NO_VARIANCES: MatrixOut = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class View:
    """The ratings as the users see them, or as the items do."""

    name: str
    facing: str
    fixed: int  # where its rows hold the constant 1
    start: Longs
    others: Ints
    values: Floats
    offset: float

    @staticmethod
    def of_users(ratings: RatingMatrix, offset: float) -> "View":
        return View("user", "item", ITEM_BIAS, ratings.start, ratings.items, ratings.values, offset)

    @staticmethod
    def of_items(ratings: RatingMatrix, offset: float) -> "View":
        start, users, rows = ratings.by_item()
        return View("item", "user", USER_BIAS, start, users, ratings.values[rows], offset)

    @property
    def counts(self) -> Longs:
        return np.diff(self.start)

    def unknowns(self, size: int) -> np.ndarray:
        """The coordinates of the bias and the factors."""
        return np.delete(np.arange(size), self.fixed)

    def rated_rows(self, rows: Matrix, size: int) -> np.ndarray:
        """The unknowns of those that have ratings, in double precision."""
        return rows[:-1][self.counts > 0].take(self.unknowns(size), axis=1).astype(np.float64)

    def prior(self, precision: np.ndarray, mean: np.ndarray) -> Matrix:
        """What the penalty (x - mean)' precision (x - mean) on the unknowns adds to a row's Gram matrix."""
        prior, unknowns = np.zeros((len(mean) + 1, len(mean) + 1), np.float32), self.unknowns(len(mean) + 1)
        prior[np.ix_(unknowns, unknowns)] = precision
        prior[self.fixed, unknowns] = precision @ mean
        return prior


class Method(NamedTuple):
    """How `solve_rows` departs from plain least squares with a prior."""

    penalty: float = 0.0  # per rating, on the factors
    sweeps: int = 0  # if any: keep the factors non-negative, by coordinate descent from the present rows
    noise: float = 0.0  # the variance of a rating, for the next two
    stream: int = 0  # if any: draw each row from its posterior
    variances: MatrixOut = _NO_VARIANCES  # if any: get each coordinate's posterior variance,
    facing_variances: Matrix = _NO_VARIANCES  # and allow for those of the other side


def padded_prior(prior: Matrix, width: int) -> Matrix:
    square = aligned_zeros(width, width)
    square[: len(prior), : len(prior)] = prior
    return square


def solve_rows(view: View, rows: MatrixOut, facing: Matrix, prior: Matrix, method: Method) -> float:
    """Set each row that has ratings to the minimum of its squared errors plus penalties.

    For users it gives the sum of the squared errors afterwards, which with variances is an expectation.
    """
    width, errors = rows.shape[1], np.zeros(len(rows) if view.name == "user" else 0)
    data = view.start, view.others, view.values, view.offset, facing, method.facing_variances
    problem = padded_prior(prior, width), view.fixed, len(prior), method.penalty, method.sweeps, method.noise
    results = rows, method.variances, errors

    def solve_range(first: int, last: int) -> None:
        fit_rows(first, last, *data, *problem, method.stream, *results, NO_WEIGHTS, *scratch(width))

    # Solving costs about as much as four ratings for each coordinate.
    for_rows(solve_range, view.start + 4 * width * np.arange(len(view.start)), weight=2)
    return float(errors.sum())


def fold_in_rows(ratings: RatingMatrix, state: State, method: Method) -> MatrixOut:
    """The rows of new users, given a state with the item rows and the users' prior."""
    view = View.of_users(ratings, float(state["offset"][0]))
    rows = aligned_zeros(ratings.n_users + 1, state["item_rows"].shape[1])
    solve_rows(view, rows, state["item_rows"], state["user_prior"], method)
    fill_cold_rows(rows, ratings.user_counts, state["user_rows"][-1])
    return rows


class RowSettings(EpochSettings):
    factors: int = Field(30, ge=1, le=1022)  # K; the two biases come on top


R = TypeVar("R", bound=RowSettings)


def alternating_cost(settings: RowSettings, shape: Shape, copies: float) -> Cost:
    """`copies` is how many times over a fit holds the rows."""
    width, rows = padded(BIASES + settings.factors), shape.users + shape.items
    seconds = settings.expected_epochs() * width**2 * (2e-11 * shape.ratings + 4e-11 * width * rows)
    return Cost(16 * shape.ratings + 4 * copies * width * rows + 64 * width**2, seconds)


class AlternatingTrainer(Trainer[R]):
    """An epoch solves for the items and then for the users, so that folding a user in repeats the last step."""

    remedy = "raise its penalties, or set `standardise` if the ratings are far from a 1 to 5 scale"

    def __init__(self, settings: R, training: Training) -> None:
        super().__init__(settings, training)
        ratings, self.size = training.ratings, BIASES + settings.factors
        offset = np.array([ratings.mean], np.float32)
        self.items, self.users = View.of_items(ratings, float(offset[0])), View.of_users(ratings, float(offset[0]))
        self.arrays = {"offset": offset, "user_prior": np.zeros((self.size, self.size), np.float32)}
        rng = np.random.default_rng(random_stream(training.seed))
        for view in (self.items, self.users):
            rows = self.arrays[f"{view.name}_rows"] = aligned_zeros(len(view.start), padded(self.size))
            rows[:, BIASES : self.size] = 0.1 * rng.standard_normal((len(rows), settings.factors), np.float32)
            rows[:, view.fixed] = 1

    @abstractmethod
    def plan_step(self, view: View, epoch: int) -> tuple[Matrix, Method]:
        """The side's prior, and how its rows are to be found."""

    def finish_epoch(self, epoch: int, squared_errors: float) -> None:
        pass

    def run_epoch(self, phase: str, epoch: int) -> float:
        for view in (self.items, self.users):
            prior, method = self.plan_step(view, epoch)
            rows, facing = self.arrays[f"{view.name}_rows"], self.arrays[f"{view.facing}_rows"]
            squared_errors = solve_rows(view, rows, facing, prior, method)
            fill_cold_rows(rows, view.counts)
        self.arrays["user_prior"][:] = prior
        self.finish_epoch(epoch, squared_errors)
        return math.sqrt(squared_errors / max(1, len(self.training.ratings)))
