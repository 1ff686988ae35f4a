"""Members whose prediction is an offset plus a bias for the user and one for the item."""

import math
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.baselines.sums import sum_over_users
from members.contract import Cost, Member, S, Settings, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix, SparseMatrix
from members.epochs import EpochCount, EpochSettings, IterativeMember, Trainer
from members.kernels.jit import DoublesOut, Floats, FloatsOut, Ints, Matrix, lean_kernel
from members.layout import Array, Layout, State


def _zero_biases(ratings: RatingMatrix) -> State:
    return {
        "offset": np.array([ratings.mean], np.float32),
        "user_biases": np.zeros(ratings.n_users + 1, np.float32),
        "item_biases": np.zeros(ratings.n_items + 1, np.float32),
    }


def _deviation_sums(ratings: RatingMatrix) -> np.ndarray:
    return ratings.item_sums(ratings.values) - ratings.mean * ratings.item_counts


class AdditiveMember(Member[S]):
    """prediction = offset + user_biases[u] + item_biases[i]. The last of each is 0 and stands for an unknown id."""

    layout: ClassVar[Layout] = {"offset": Array("1"), "user_biases": Array("users+1"), "item_biases": Array("items+1")}

    @classmethod
    def cost(cls, settings: S, shape: Shape) -> Cost:
        return Cost(32 * (shape.users + shape.items), 2e-9 * shape.ratings)

    def predict(self, pairs: Pairs) -> Floats:
        return self.state["offset"] + self.state["user_biases"][pairs.users] + self.state["item_biases"][pairs.items]

    def residuals(self, ratings: RatingMatrix) -> Floats:
        """What it leaves of its own users' ratings."""
        residuals = np.repeat(self.state["offset"] + self.state["user_biases"][:-1], ratings.user_counts)
        residuals += self.state["item_biases"][ratings.items]
        return np.subtract(ratings.values, residuals, out=residuals)

    def score_all_items(self, users: Ints) -> Matrix:
        return (self.state["offset"] + self.state["user_biases"][users])[:, None] + self.state["item_biases"][:-1]

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        return self.with_users(ratings, user_biases=np.zeros(ratings.n_users + 1, np.float32))


class Constant(AdditiveMember[Settings]):
    """Predicts the mean of the training ratings, whoever asks."""

    settings_class = Settings

    @classmethod
    def fit(cls, settings: Settings, training: Training) -> Self:
        return cls(settings, training.ratings, _zero_biases(training.ratings))


class ItemAverage(AdditiveMember[Settings]):
    """Predicts the item's mean rating, unshrunk, or the mean of all ratings for an item that has none."""

    settings_class = Settings

    @classmethod
    def fit(cls, settings: Settings, training: Training) -> Self:
        ratings = training.ratings
        state = _zero_biases(ratings)
        state["item_biases"][:-1] = _deviation_sums(ratings) / np.maximum(ratings.item_counts, 1)
        return cls(settings, ratings, state)


class BiasSettings(EpochSettings):
    epochs: EpochCount = Field(20, description="The most rounds of fitting. The biases settle, and never overfit.")
    user_shrinkage: float = Field(5, ge=0, description="Added to the count that a user's bias is averaged over.")
    item_shrinkage: float = Field(3, ge=0, description="Added to the count that an item's bias is averaged over.")


class _Model(NamedTuple):
    offset: float
    user_biases: FloatsOut
    item_biases: Floats


@lean_kernel
def _fit_users(first: int, last: int, ratings: SparseMatrix, model: _Model, shrinkage: float, sums: DoublesOut) -> None:
    """Set the users' biases. Add what they leave of each rating to its item's sum, and the squared errors last."""
    start, items, values = ratings
    offset, user_biases, item_biases = model
    for user in range(first, last):
        deviation = squares = 0.0
        for n in range(start[user], start[user + 1]):
            deviation += values[n] - offset - item_biases[items[n]]
        bias = deviation / max(1.0, start[user + 1] - start[user] + shrinkage)
        user_biases[user] = bias
        if len(sums):
            for n in range(start[user], start[user + 1]):
                left = values[n] - offset - bias
                sums[items[n]] += left
                squares += (left - item_biases[items[n]]) ** 2
            sums[-1] += squares


def _user_step(settings: BiasSettings, ratings: RatingMatrix, state: State, n_sums: int) -> np.ndarray:
    model = _Model(float(state["offset"][0]), state["user_biases"], state["item_biases"])
    return sum_over_users(_fit_users, ratings.start, (n_sums,), ratings.as_sparse(), model, settings.user_shrinkage)


class BiasTrainer(Trainer[BiasSettings]):
    def __init__(self, settings: BiasSettings, training: Training) -> None:
        super().__init__(settings, training)
        self.arrays = {**_zero_biases(training.ratings), "item_sums": _deviation_sums(training.ratings)}

    def run_epoch(self, phase: str, epoch: int) -> float:
        ratings = self.training.ratings
        arrays = self.arrays
        support = np.maximum(ratings.item_counts + self.settings.item_shrinkage, 1)
        arrays["item_biases"][:-1] = arrays["item_sums"] / support
        sums = _user_step(self.settings, ratings, arrays, ratings.n_items + 1)
        arrays["item_sums"][:] = sums[:-1]
        return math.sqrt(sums[-1] / max(1, len(ratings)))

    def state(self) -> State:
        return {name: self.arrays[name] for name in AdditiveMember.layout}


class Biases(AdditiveMember[BiasSettings], IterativeMember[BiasSettings]):
    """The mean, plus a shrunk bias for the user and one for the item.

        prediction = mean + b_u + b_i

    Each epoch sets, with sums over the item's and then the user's ratings,

        b_i = sum(r - mean - b_u) / (n_i + item_shrinkage)        b_u = sum(r - mean - b_i) / (n_u + user_shrinkage)

    An unknown user or item has no bias. Folding in is the second step.
    """

    settings_class = BiasSettings
    trainer_class = BiasTrainer

    @classmethod
    def cost(cls, settings: BiasSettings, shape: Shape) -> Cost:
        one_pass = super().cost(settings, shape)
        return Cost(one_pass.bytes + 256 * shape.items, settings.epochs * one_pass.seconds)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        folded = super().fold_in(ratings, unrated)
        _user_step(self.settings, ratings, folded.state, n_sums=0)
        return folded
