"""The step that all these members take: solve for the rows of one side, given those of the other."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import RatingMatrix, Side
from members.epochs import EpochSettings, Trainer
from members.factors import BIASES, FACTORS, ITEM_BIAS, USER_BIAS, fill_cold_rows
from members.kernels.jit import Longs, Matrix, MatrixOut
from members.kernels.scalars import random_stream
from members.kernels.threads import for_rows
from members.kernels.vectors import aligned_zeros, padded
from members.layout import State
from members.least_squares.kernel import Method, Observations, Problem, Scratch, fit_rows

_FIRST_DEVIATION = 0.1  # of a factor


@dataclass(frozen=True)
class View:
    """The ratings as the users see them, or as the items do."""

    side: Side
    facing: Side
    fixed: int  # where its rows hold the constant 1
    start: Longs
    ratings: Observations

    @staticmethod
    def of_users(ratings: RatingMatrix, offset: float) -> "View":
        return View("user", "item", ITEM_BIAS, ratings.start, Observations(ratings.items, ratings.values, offset))

    @staticmethod
    def of_items(ratings: RatingMatrix, offset: float) -> "View":
        start, users, rows = ratings.by_item()
        return View("item", "user", USER_BIAS, start, Observations(users, ratings.values[rows], offset))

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
        size = len(mean) + 1
        unknowns = self.unknowns(size)
        prior = np.zeros((size, size), np.float32)
        prior[np.ix_(unknowns, unknowns)] = precision
        prior[self.fixed, unknowns] = precision @ mean
        return prior

    def problem(self, facing: Matrix, prior: Matrix) -> Problem:
        size = len(prior)
        width = facing.shape[1]
        padded_prior = aligned_zeros(width, width)
        padded_prior[:size, :size] = prior
        return Problem(facing, padded_prior, self.fixed, size)


def solve_rows(view: View, rows: MatrixOut, facing: Matrix, prior: Matrix, method: Method) -> float:
    """Set each row that has ratings to the minimum of its squared errors plus penalties.

    For users it gives the sum of the squared errors afterwards, which with variances is an expectation.
    """
    width = rows.shape[1]
    problem = view.problem(facing, prior)
    squares = np.zeros(len(rows) if view.side == "user" else 0)

    def solve_range(first: int, last: int) -> None:
        fit_rows(first, last, view.start, view.ratings, problem, method, rows, squares, Scratch.of_width(width))

    # Solving costs about as much as four ratings for each coordinate.
    for_rows(solve_range, view.start + 4 * width * np.arange(len(view.start)), weight=2)
    return float(squares.sum())


def fold_in_rows(ratings: RatingMatrix, state: State, method: Method) -> MatrixOut:
    """The rows of new users, given a state with the item rows and the users' prior."""
    view = View.of_users(ratings, float(state["offset"][0]))
    rows = aligned_zeros(ratings.n_users + 1, state["item_rows"].shape[1])
    solve_rows(view, rows, state["item_rows"], state["user_prior"], method)
    fill_cold_rows(rows, ratings.user_counts, state["user_rows"][-1])
    return rows


class RowSettings(EpochSettings):
    factors: int = Field(30, ge=1, le=1022, description=FACTORS)


R = TypeVar("R", bound=RowSettings)


def alternating_cost(settings: RowSettings, shape: Shape, copies: float) -> Cost:
    """`copies` is how many times over a fit holds the rows."""
    width = padded(BIASES + settings.factors)
    rows = shape.users + shape.items
    seconds = settings.expected_epochs() * width**2 * (2e-11 * shape.ratings + 4e-11 * width * rows)
    return Cost(16 * shape.ratings + 4 * copies * width * rows + 64 * width**2, seconds)


class AlternatingTrainer(Trainer[R]):
    """An epoch solves for the items and then for the users, so that folding a user in repeats the last step."""

    remedy = "raise its penalties, or set `standardise` if the ratings are far from a 1 to 5 scale"

    def __init__(self, settings: R, training: Training) -> None:
        super().__init__(settings, training)
        self.size = BIASES + settings.factors
        offset = np.array([training.ratings.mean], np.float32)
        self.items = View.of_items(training.ratings, float(offset[0]))
        self.users = View.of_users(training.ratings, float(offset[0]))
        self.arrays = {"offset": offset, "user_prior": np.zeros((self.size, self.size), np.float32)}
        rng = np.random.default_rng(random_stream(training.seed))
        for view in (self.items, self.users):
            rows = aligned_zeros(len(view.start), padded(self.size))
            noise = rng.standard_normal((len(rows), settings.factors), np.float32)
            rows[:, BIASES : self.size] = _FIRST_DEVIATION * noise
            rows[:, view.fixed] = 1
            self.arrays[f"{view.side}_rows"] = rows

    @abstractmethod
    def plan_step(self, view: View, epoch: int) -> tuple[Matrix, Method]:
        """The side's prior, and how its rows are to be found."""

    def finish_epoch(self, epoch: int, squared_errors: float) -> None:
        """Learn whatever else there is to learn, given the sum of the squared errors that the users' step left."""

    def run_epoch(self, phase: str, epoch: int) -> float:
        for view in (self.items, self.users):
            prior, method = self.plan_step(view, epoch)
            rows, facing = self.arrays[f"{view.side}_rows"], self.arrays[f"{view.facing}_rows"]
            squared_errors = solve_rows(view, rows, facing, prior, method)
            fill_cold_rows(rows, view.counts)
        self.arrays["user_prior"][:] = prior  # the users came last
        self.finish_epoch(epoch, squared_errors)
        return math.sqrt(squared_errors / max(1, len(self.training.ratings)))
