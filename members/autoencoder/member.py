"""The autoencoder's trainer and member."""

import math
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.autoencoder.network import CHANNELS, SUMMARIES, AdamArrays, adam_step, codes_of, gradients, inputs_of
from members.contract import Cost, Shape, Training
from members.data import NO_TIMES, Interactions, RatingMatrix
from members.epochs import EpochCount, FixedSettings, FixedTrainer, IterativeMember
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, FactorMember, fill_cold_rows
from members.kernels.jit import Matrix
from members.kernels.threads import parallel_map
from members.kernels.vectors import aligned_zeros, padded
from members.layout import Array, Layout, State, misfit

_ENCODER = ("first", "second", "second_bias")
_USERS_AT_ONCE = 2048
_WARM_UP_STEPS = 50
_ITEM_SHRINKAGE = 5  # in ratings


class AutoencoderSettings(FixedSettings):
    units: int = Field(128, ge=64, le=4096, multiple_of=64, description="The size of each of the two layers.")
    epochs: EpochCount = Field(
        60, description="Passes over the users. The learning rate falls to 0 over them, so it runs them all."
    )
    learning_rate: float = Field(0.003, gt=0, description="The size of a step of Adam, at its largest.")
    penalty: float = Field(
        0.3,
        ge=0,
        le=1,
        description="About the share that the weights shrink by in an early epoch. Dense data wants about 0.1.",
    )
    hidden_share: float = Field(
        0.25, gt=0, lt=1, description="The share of a user's ratings that each visit hides, and learns to predict."
    )


def _batch_size(users: int) -> int:
    return int(np.clip(users // 50, 8, 256))


def _standardised(ratings: RatingMatrix, offset: float, scale: float) -> RatingMatrix:
    return replace(ratings, times=NO_TIMES, values=(ratings.values - np.float32(offset)) / np.float32(scale))


def _user_rows(state: State, ratings: RatingMatrix) -> Matrix:
    """For standardised ratings. The last row is a user's who has none."""
    everyone = replace(ratings, start=np.append(ratings.start, len(ratings)))
    rows = aligned_zeros(everyone.n_users, state["item_rows"].shape[1])

    def fill(first: int) -> None:
        users = np.arange(first, min(first + _USERS_AT_ONCE, len(rows)))
        inputs, levels = inputs_of(everyone.of_users(users), state["item_means"])
        codes = codes_of(state, inputs) * (everyone.user_counts[users, None] > 0)
        rows[users, ITEM_BIAS] = 1
        rows[users, USER_BIAS] = levels
        rows[users, BIASES : BIASES + codes.shape[1]] = codes

    parallel_map(fill, range(0, len(rows), _USERS_AT_ONCE))
    rows *= state["scale"]
    return rows


class AutoencoderTrainer(FixedTrainer[AutoencoderSettings]):
    def __init__(self, settings: AutoencoderSettings, training: Training) -> None:
        super().__init__(settings, training)
        self.offset = training.ratings.mean
        self.scale = float(training.ratings.values.std()) or 1.0
        self.ratings = _standardised(training.ratings, self.offset, self.scale)
        item_sums = self.ratings.item_sums(self.ratings.values)
        self.item_means = (item_sums / (self.ratings.item_counts + _ITEM_SHRINKAGE)).astype(np.float32)

        units = settings.units
        items = training.ratings.n_items
        shapes = {
            "first": (SUMMARIES + CHANNELS * items, units),
            "second": (units, units),
            "second_bias": (1, units),
            "last": (items, units),
            "last_bias": (1, items),
        }
        self.slopes = {name: aligned_zeros(*shape) for name, shape in shapes.items()}
        self.arrays = {}
        self.layers = []
        for name, shape in shapes.items():
            weights, means, squares = (aligned_zeros(*shape) for _ in range(3))
            self.arrays |= {name: weights, f"{name}.mean": means, f"{name}.square": squares}
            self.layers.append(AdamArrays(weights.ravel(), self.slopes[name].ravel(), means.ravel(), squares.ravel()))
        rng = np.random.default_rng([training.seed])
        self.arrays["first"][:] = 0.1 * rng.standard_normal(shapes["first"], np.float32)
        self.arrays["second"][:] = units**-0.5 * rng.standard_normal(shapes["second"], np.float32)

    def run_epoch(self, phase: str, epoch: int) -> float:
        settings = self.settings
        n_users = self.ratings.n_users
        n_batches = math.ceil(n_users / _batch_size(n_users))
        decay = settings.penalty / (settings.learning_rate * n_batches)
        rng = np.random.default_rng([self.training.seed, epoch, 1])
        batches = np.array_split(rng.permutation(n_users), n_batches)
        squares = 0.0
        count = 0
        for step, users in enumerate(batches, epoch * n_batches + 1):
            batch = self.ratings.of_users(users)
            hide = rng.random(len(batch), np.float32) < settings.hidden_share
            errors = gradients(self.arrays, self.item_means, batch.select(~hide), batch.select(hide), self.slopes)
            squares += float(errors @ errors)
            count += len(errors)
            rising = step / _WARM_UP_STEPS
            falling = 1 - (step - 1) / (settings.epochs * n_batches)
            for layer in self.layers:
                adam_step(layer, settings.learning_rate * min(rising, falling), decay, step)
        return self.scale * math.sqrt(squares / max(1, count))

    def state(self) -> State:
        """The last layer becomes the items' rows, and the users' codes their rows."""
        units = self.settings.units
        item_rows = aligned_zeros(self.ratings.n_items + 1, padded(BIASES + units))
        item_rows[:-1, ITEM_BIAS] = self.item_means + self.arrays["last_bias"][0]
        item_rows[:-1, USER_BIAS] = 1
        item_rows[:-1, BIASES : BIASES + units] = self.arrays["last"]
        fill_cold_rows(item_rows, self.ratings.item_counts)
        state = {name: self.arrays[name] for name in _ENCODER}
        state |= {
            "item_rows": item_rows,
            "item_means": self.item_means,
            "offset": np.array([self.offset], np.float32),
            "scale": np.array([self.scale], np.float32),
        }
        return state | {"user_rows": _user_rows(state, self.ratings)}


class Autoencoder(FactorMember[AutoencoderSettings], IterativeMember[AutoencoderSettings]):
    """A denoising autoencoder over each user's ratings. It finds what no factorization can where ratings are dense.

        h = relu(W1 x_u)        code = h + relu(W2 h + c)
        prediction = mean of item i + level of user u + b_i + w_i . code

    x_u has three inputs per rated item and a few summaries of the user. Training hides a random share of each user's
    ratings and predicts those from the rest, with Adam. An unknown user gets the items' biases, and an unknown item the
    mean row. Folding in is one pass through the network.
    """

    settings_class = AutoencoderSettings
    trainer_class = AutoencoderTrainer
    layout: ClassVar[Layout] = {
        **FactorMember.layout,
        "first": Array("inputs layer_width"),
        "second": Array("layer_width layer_width"),
        "second_bias": Array("1 layer_width"),
        "item_means": Array("items"),
        "scale": Array("1"),
    }

    @classmethod
    def restore(cls, settings: AutoencoderSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        if state["first"].shape != (SUMMARIES + CHANNELS * rated.n_items, settings.units):
            raise misfit("first")
        return member

    @classmethod
    def cost(cls, settings: AutoencoderSettings, shape: Shape) -> Cost:
        weights = (CHANNELS + 1) * shape.items * settings.units
        steps = shape.users / _batch_size(shape.users)
        epoch = 5e-10 * (shape.ratings * settings.units + steps * weights) + 1e-10 * shape.users * settings.units**2
        return Cost(20 * weights + 4 * settings.units * shape.users + 8 * shape.ratings, settings.epochs * epoch)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        state = self.state
        user_rows = _user_rows(state, _standardised(ratings, state["offset"][0], state["scale"][0]))
        return self.with_users(ratings, user_rows=user_rows)
