"""The autoencoder's trainer and member."""

import math
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.autoencoder.network import CHANNELS, SUMMARIES, adam_step, codes_of, gradients, inputs_of
from members.contract import Cost, Shape, Training
from members.data import NO_TIMES, Interactions, RatingMatrix
from members.epochs import FixedSettings, FixedTrainer, IterativeMember
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, FactorMember, fill_cold_rows
from members.kernels.jit import Matrix
from members.kernels.threads import parallel_map
from members.kernels.vectors import aligned_zeros, padded
from members.layout import Array, Layout, State, misfit

_ENCODER = ("first", "second", "second_bias")
_WEIGHTS = (*_ENCODER, "last", "last_bias")
_USERS_AT_ONCE = 2048
_WARM_UP_STEPS = 50


class AutoencoderSettings(FixedSettings):
    units: int = Field(128, ge=64, le=4096, multiple_of=64)  # in each of the two layers
    epochs: int = Field(60, ge=1, le=100_000)  # the learning rate falls to 0 over them, so there is no early stopping
    learning_rate: float = Field(0.003, gt=0)
    penalty: float = Field(0.3, ge=0, le=1)  # about the share that the weights shrink by in an epoch, at first
    hidden_share: float = Field(0.25, gt=0, lt=1)  # of a user's ratings, at each visit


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
        rows[users, ITEM_BIAS], rows[users, USER_BIAS], rows[users, BIASES : BIASES + codes.shape[1]] = 1, levels, codes

    parallel_map(fill, range(0, len(rows), _USERS_AT_ONCE))
    rows *= state["scale"]
    return rows


class AutoencoderTrainer(FixedTrainer[AutoencoderSettings]):
    def __init__(self, settings: AutoencoderSettings, training: Training) -> None:
        super().__init__(settings, training)
        units, items = settings.units, training.ratings.n_items
        self.offset, self.scale = training.ratings.mean, float(training.ratings.values.std()) or 1.0
        self.ratings = _standardised(training.ratings, self.offset, self.scale)
        self.item_means = (self.ratings.item_sums(self.ratings.values) / (self.ratings.item_counts + 5)).astype(
            np.float32
        )
        shapes = [(SUMMARIES + CHANNELS * items, units), (units, units), (1, units), (items, units), (1, items)]
        self.slopes = {name: aligned_zeros(*shape) for name, shape in zip(_WEIGHTS, shapes, strict=True)}
        self.arrays = {
            name + part: aligned_zeros(*slopes.shape)
            for name, slopes in self.slopes.items()
            for part in ("", ".mean", ".square")
        }
        rng = np.random.default_rng([training.seed])
        for name, deviation in (("first", 0.1), ("second", units**-0.5)):
            self.arrays[name][:] = deviation * rng.standard_normal(self.arrays[name].shape, np.float32)

    def run_epoch(self, phase: str, epoch: int) -> float:
        settings, ratings, rng = self.settings, self.ratings, np.random.default_rng([self.training.seed, epoch, 1])
        batches = np.array_split(
            rng.permutation(ratings.n_users), math.ceil(ratings.n_users / _batch_size(ratings.n_users))
        )
        squares, count, decay = 0.0, 0, settings.penalty / (settings.learning_rate * len(batches))
        for step, users in enumerate(batches, epoch * len(batches) + 1):
            batch = ratings.of_users(users)
            hide = rng.random(len(batch), np.float32) < settings.hidden_share
            errors = gradients(self.arrays, self.item_means, batch.select(~hide), batch.select(hide), self.slopes)
            squares, count = squares + float(errors @ errors), count + len(errors)
            rate = settings.learning_rate * min(
                step / _WARM_UP_STEPS, 1 - (step - 1) / (settings.epochs * len(batches))
            )
            for name, slopes in self.slopes.items():
                weights, means, mean_squares = (
                    self.arrays[name + part].reshape(-1) for part in ("", ".mean", ".square")
                )
                adam_step(weights, slopes.reshape(-1), means, mean_squares, rate, decay, step)
        return self.scale * math.sqrt(squares / max(1, count))

    def state(self) -> State:
        arrays, items = self.arrays, self.ratings.n_items
        item_rows = aligned_zeros(items + 1, padded(BIASES + self.settings.units))
        item_rows[:-1, ITEM_BIAS], item_rows[:-1, USER_BIAS] = self.item_means + arrays["last_bias"][0], 1
        item_rows[:-1, BIASES : BIASES + self.settings.units] = arrays["last"]
        fill_cold_rows(item_rows, self.ratings.item_counts)
        state = {name: arrays[name] for name in _ENCODER} | {"item_rows": item_rows, "item_means": self.item_means}
        state |= {"offset": np.array([self.offset], np.float32), "scale": np.array([self.scale], np.float32)}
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
        weights, steps = (CHANNELS + 1) * shape.items * settings.units, shape.users / _batch_size(shape.users)
        epoch = 5e-10 * (shape.ratings * settings.units + steps * weights) + 1e-10 * shape.users * settings.units**2
        return Cost(20 * weights + 4 * settings.units * shape.users + 8 * shape.ratings, settings.epochs * epoch)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        state = self.state
        user_rows = _user_rows(state, _standardised(ratings, state["offset"][0], state["scale"][0]))
        return self.with_users(ratings, user_rows=user_rows)
