"""The machines' trainer and members."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix
from members.epochs import EpochSettings, IterativeMember, Patience, Trainer
from members.factors import fill_cold_rows
from members.kernels.jit import Bytes, Floats, Ints, Matrix, MatrixOut
from members.kernels.scalars import f32, random_stream
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, padded
from members.layout import Array, Layout, State, misfit
from members.levels import find_levels, levels_of
from members.rbm.kernels import PRESENCE, SLOPE, TERMS, count_levels, expect_ratings, infer_hidden, learn, reconstruct

_ABSENT = -80  # the bias of a level that does not exist
_PRIOR_RATINGS = 10  # of the overall kind, in an item's base rates


class RbmSettings(EpochSettings):
    factors: int = Field(160, ge=1, le=100_000)  # hidden units, rounded up to whole vectors
    levels: int = Field(10, ge=2, le=LANES)  # the most; more distinct ratings than this are binned
    patience: Patience = 6
    batch_users: int = Field(32, ge=1)
    learning_rate: float = Field(0.01, gt=0, le=1)  # per rating, for an item with 100 of them
    bias_learning_rate: float = Field(0.001, ge=0, le=1)
    bend_share: float = Field(0.25, ge=0)  # of the learning rate
    presence_share: float = Field(1.3, ge=0)
    penalty: float = Field(0.14, ge=0, lt=1)
    user_prior: float = Field(2, ge=0.01)  # ratings of each level that shrink a user's leanings
    decay: float = Field(0.88, gt=0, le=1)  # multiplies every rate after each epoch


def nearest_levels(values: Floats, levels: Floats) -> Bytes:
    return levels_of(values, (levels[1:] + levels[:-1]) / 2)


def level_basis(levels: Floats, shares: np.ndarray) -> Matrix:
    """Polynomials of degree 0 to 2 in the level, orthonormal over the ratings."""
    basis, degrees = np.zeros((TERMS, LANES), np.float32), min(TERMS, len(levels))
    powers = np.vander(levels - shares @ levels, degrees, increasing=True)
    orthonormal, triangle = np.linalg.qr(np.sqrt(shares)[:, None] * powers)
    basis[:degrees, : len(levels)] = (orthonormal * np.sign(triangle.diagonal())).T / np.sqrt(shares)
    return basis


def _leanings(settings: RbmSettings, state: State, ratings: RatingMatrix) -> MatrixOut:
    """For each user and level, the log of how much more often they gave it than their items' base rates foretell."""
    given, due = (aligned_zeros(ratings.n_users + 1, LANES) for _ in range(2))
    codes = nearest_levels(ratings.values, state["levels"])
    for_rows(count_levels, ratings.start, ratings.start, ratings.items, codes, state["base_rates"], given, due)
    return np.log((given + settings.user_prior) / (due + settings.user_prior))


def _flat(weights: np.ndarray) -> MatrixOut:
    return weights.reshape(-1, weights.shape[2])


def _fixed_inputs(state: State, users: Ints, present: list[Interactions]) -> MatrixOut:
    """What reaches these users' hidden units whatever the levels, and a spare last row."""
    inputs = aligned_zeros(len(users) + 1, len(state["hidden_biases"]))
    inputs[:] = state["hidden_biases"]
    for chosen in present:
        chosen.add_item_rows(users, state["weights"].reshape(len(state["weights"]), -1), inputs)  # PRESENCE comes first
    return inputs


def _hidden_rows(state: State, ratings: RatingMatrix, present: list[Interactions]) -> MatrixOut:
    """Every user's hidden probabilities, and a last row to be filled for an unknown one."""
    hidden = _fixed_inputs(state, np.arange(ratings.n_users, dtype=np.int32), present)
    codes = nearest_levels(ratings.values, state["levels"])
    machine = _flat(state["weights"]), state["basis"], state["centres"]
    for_rows(infer_hidden, ratings.start, ratings.start, ratings.items, codes, *machine, hidden)
    return hidden


class RbmTrainer(Trainer[RbmSettings]):
    conditional: ClassVar[bool] = False

    def __init__(self, settings: RbmSettings, training: Training) -> None:
        super().__init__(settings, training)
        ratings, width = training.ratings, padded(settings.factors)
        levels = find_levels(ratings.values, settings.levels)[1]
        codes = nearest_levels(ratings.values, levels)
        counts = np.zeros((ratings.n_items + 1, len(levels)))
        for level in range(len(levels)):
            counts[:-1, level] = ratings.item_sums((codes == level).astype(np.float32))
        shares = (counts.sum(axis=0) + 1) / (len(ratings) + len(levels))
        basis, base_rates = level_basis(levels, shares), aligned_zeros(ratings.n_items + 1, LANES)
        counts += _PRIOR_RATINGS * shares
        base_rates[:, : len(levels)] = counts / counts.sum(axis=1, keepdims=True)
        centres = base_rates @ basis.T
        centres[:, PRESENCE] = 0
        self.fixed = {"levels": levels, "basis": basis, "base_rates": base_rates, "centres": centres}
        self.fixed["leanings"] = _leanings(settings, self.fixed, ratings)
        self.present: list[Interactions] = [ratings, training.unrated] if self.conditional else []
        # Rare items take longer steps, or they would learn little before the common ones overfit.
        self.item_paces = (np.maximum(ratings.item_counts, 30) / 100).astype(np.float32) ** f32(-0.5)
        biases = aligned_zeros(ratings.n_items + 1, LANES)
        biases[:], biases[:, : len(levels)] = _ABSENT, np.log(counts)
        weights = aligned_zeros((ratings.n_items + 1) * TERMS, width).reshape(-1, TERMS, width)
        rated = np.flatnonzero(ratings.item_counts)
        weights[rated, SLOPE] = np.random.default_rng(random_stream(training.seed)).normal(0, 0.01, (len(rated), width))
        self.arrays = {"weights": weights, "level_biases": biases, "hidden_biases": np.zeros(width, np.float32)}

    def run_epoch(self, phase: str, epoch: int) -> float:
        ratings, seed, size = self.training.ratings, self.training.seed, self.settings.batch_users
        users = np.random.default_rng(random_stream(seed, epoch, 1)).permutation(np.flatnonzero(ratings.user_counts))
        squares = sum(
            self.learn_batch(users[at : at + size], self.settings.decay**epoch, random_stream(seed, epoch, 2, at))
            for at in range(0, len(users), size)
        )
        return math.sqrt(squares / max(1, len(ratings)))

    def learn_batch(self, users: np.ndarray, pace: float, stream: int) -> float:
        """One step of contrastive divergence. Gives the sum of the reconstruction's squared errors."""
        settings, levels, basis = self.settings, self.fixed["levels"], self.fixed["basis"]
        weights, biases = _flat(self.arrays["weights"]), self.arrays["level_biases"]
        centres, leanings = self.fixed["centres"], self.fixed["leanings"][users]
        batch = self.training.ratings.of_users(users)
        start, items = batch.start, batch.items
        codes, model_codes = nearest_levels(batch.values, levels), np.empty(len(batch), np.uint8)
        hidden = _fixed_inputs(self.arrays, users.astype(np.int32), self.present)
        model_hidden, odds = hidden.copy(), aligned_zeros(len(users), LANES)
        for_rows(infer_hidden, start, start, items, codes, weights, basis, centres, hidden)
        machine = weights, biases, basis, len(levels)
        for_rows(reconstruct, start, start, items, *machine, stream, leanings, hidden.copy(), odds, model_codes)
        for_rows(infer_hidden, start, start, items, model_codes, weights, basis, centres, model_hidden)

        rate, bias_rate = pace * settings.learning_rate, pace * settings.bias_learning_rate
        shares = np.array([settings.presence_share * self.conditional, 1, settings.bend_share], np.float32)
        rule = basis, centres, shares, self.item_paces, rate, settings.penalty, bias_rate
        learn(start, items, codes, model_codes, hidden, model_hidden, *rule, weights, biases)
        self.arrays["hidden_biases"] += f32(bias_rate) * (hidden - model_hidden).sum(axis=0)
        return float(np.square(levels.take(codes) - levels.take(model_codes)).sum())

    def state(self) -> State:
        state = self.arrays | self.fixed
        hidden = _hidden_rows(state, self.training.ratings, self.present)
        fill_cold_rows(hidden, self.training.ratings.user_counts)
        return state | {"hidden": hidden}


class ConditionalRbmTrainer(RbmTrainer):
    conditional = True


class Rbm(IterativeMember[RbmSettings]):
    """A restricted Boltzmann machine per user, with a softmax unit for each rated item and shared weights.

        P(h_f = 1 | ratings) = sigmoid(c_f + sum of W[i, level of r_ui, f] over the rated items)
        P(item i has level l | h) = softmax over l of (b[i, l] + leaning[u, l] + sum of h_f * W[i, l, f])

    The prediction is the expected level, given the hidden probabilities. Unlike the paper's free weights, W is a
    quadratic in the level, W[i, l] = slope_i * P1(l) + bend_i * P2(l), so that the levels share their evidence.
    In the input to h, P1 and P2 are less their means for the item, and h enters the softmax less a half.
    A user's leaning is the shrunk log ratio of their count of a level to the count that their items foretell.
    Ratings with more than `levels` distinct values are binned, and a bin stands for its mean.

    Training is contrastive divergence with one step, in batches of users. For each rating, with v its one-hot level
    and h the hidden probabilities, W moves along (v * h) of the data less (v * h) of the reconstruction.

    An unknown user gets the mean hidden probabilities, and an unknown item the overall rate of each level.
    """

    settings_class = RbmSettings
    trainer_class = RbmTrainer
    layout: ClassVar[Layout] = {
        "hidden": Array("users+1 width"),
        "weights": Array(f"items+1 {TERMS} width"),
        "level_biases": Array(f"items+1 {LANES}"),
        "base_rates": Array(f"items+1 {LANES}"),
        "centres": Array(f"items+1 {TERMS}"),
        "leanings": Array(f"users+1 {LANES}"),
        "hidden_biases": Array("width"),
        "basis": Array(f"{TERMS} {LANES}"),
        "levels": Array("levels"),
    }

    @classmethod
    def restore(cls, settings: RbmSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        if not 0 < len(state["levels"]) <= LANES:
            raise misfit("levels")
        return member

    @classmethod
    def cost(cls, settings: RbmSettings, shape: Shape) -> Cost:
        width = padded(settings.factors)
        memory = 7 * shape.ratings + 4 * width * (shape.users + 2 * TERMS * shape.items)
        return Cost(memory, 1.5e-9 * settings.expected_epochs() * width * shape.ratings)

    def predict(self, pairs: Pairs) -> Floats:
        state, out = self.state, np.empty(len(pairs), np.float32)
        users = state["hidden"], state["leanings"]
        machine = *users, _flat(state["weights"]), state["level_biases"], state["basis"], state["levels"]

        def expect(first: int, last: int) -> None:
            expect_ratings(first, last, pairs.users, pairs.items, *machine, aligned_zeros(1, LANES), out)

        for_rows(expect, len(pairs), weight=4)
        return out

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        hidden = _hidden_rows(self.state, ratings, [ratings, unrated] if self.uses_unrated else [])
        fill_cold_rows(hidden, ratings.user_counts, self.state["hidden"][-1])
        leanings = _leanings(self.settings, self.state, ratings)
        return self.with_users(ratings, hidden=hidden, leanings=leanings)


class ConditionalRbm(Rbm):
    """The conditional RBM: `Rbm`, with the sum of D[i, f] over the user's items, rated or not, added to c_f.

    D stays clamped during the reconstruction. It is learnt from the rated pairs, along h of the data less h of the
    reconstruction, at `presence_share` of the rate.
    """

    trainer_class = ConditionalRbmTrainer
    uses_unrated = True
