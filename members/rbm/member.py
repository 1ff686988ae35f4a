"""The machines' trainer and members."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training, restated
from members.data import Interactions, Pairs, RatingMatrix
from members.epochs import EpochSettings, IterativeMember, Trainer
from members.factors import fill_cold_rows
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.scalars import f32, random_stream
from members.kernels.threads import for_rows
from members.kernels.vectors import LANES, aligned_zeros, padded
from members.layout import Array, Layout, State, misfit
from members.levels import find_levels, levels_of
from members.rbm.kernels import (
    PRESENCE,
    SLOPE,
    TERMS,
    Contrast,
    Machine,
    Queries,
    Rates,
    Reconstruction,
    Visible,
    count_levels,
    expect_ratings,
    infer_hidden,
    learn,
    reconstruct,
)

_ABSENT = -80  # the bias of a level that does not exist
_PRIOR_RATINGS = 10  # of the overall kind, in an item's base rates
_ORDER, _SAMPLES = 1, 2  # uses of random numbers


class RbmSettings(EpochSettings):
    usual_epochs: ClassVar[int] = 24

    factors: int = Field(160, ge=1, le=100_000, description="Hidden units. They are rounded up to a multiple of 16.")
    levels: int = Field(10, ge=2, le=LANES, description="The most levels of rating. A finer scale is cut into bins.")
    patience: int = restated(EpochSettings, "patience", 6)
    batch_users: int = Field(32, ge=1, description="How many users one step learns from.")
    learning_rate: float = Field(
        0.01, gt=0, le=1, description="The size of a step, for an item with 100 ratings. Rarer items take longer ones."
    )
    bias_learning_rate: float = Field(0.001, ge=0, le=1, description="That for the biases of levels and hidden units.")
    bend_share: float = Field(0.25, ge=0, description="Multiplies the learning rate for the quadratic term.")
    presence_share: float = Field(1.3, ge=0, description="Multiplies it for the weights D of `conditional-rbm`.")
    penalty: float = Field(0.14, ge=0, lt=1, description="How strongly the weights are drawn towards 0.")
    user_prior: float = Field(2, ge=0.01, description="Shrinks a user's leanings, as so many ratings per level would.")
    decay: float = Field(0.88, gt=0, le=1, description="What every learning rate is multiplied by after each epoch.")


def _visible(ratings: RatingMatrix, levels: Floats) -> Visible:
    """The ratings, each at its nearest level."""
    return Visible(ratings.start, ratings.items, levels_of(ratings.values, (levels[1:] + levels[:-1]) / 2))


def _machine(state: State) -> Machine:
    weights = state["weights"].reshape(-1, state["weights"].shape[2])
    return Machine(weights, state["level_biases"], state["basis"], state["centres"], state["levels"])


def level_basis(levels: Floats, shares: np.ndarray) -> Matrix:
    """Polynomials of degree 0 to 2 in the level, orthonormal over ratings that have these shares of the levels."""
    terms = min(TERMS, len(levels))
    powers = np.vander(levels - shares @ levels, terms, increasing=True)
    orthonormal, triangle = np.linalg.qr(np.sqrt(shares)[:, None] * powers)
    basis = np.zeros((TERMS, LANES), np.float32)
    basis[:terms, : len(levels)] = (orthonormal * np.sign(triangle.diagonal())).T / np.sqrt(shares)
    return basis


def _leanings(settings: RbmSettings, state: State, ratings: RatingMatrix) -> MatrixOut:
    """For each user and level, the log of how much more often they gave it than their items' base rates foretell."""
    given = aligned_zeros(ratings.n_users + 1, LANES)
    due = aligned_zeros(ratings.n_users + 1, LANES)
    for_rows(count_levels, ratings.start, _visible(ratings, state["levels"]), state["base_rates"], given, due)
    return np.log((given + settings.user_prior) / (due + settings.user_prior))


def _fixed_inputs(state: State, users: Ints, present: list[Interactions]) -> MatrixOut:
    """What reaches these users' hidden units whatever the levels, and a spare last row."""
    inputs = aligned_zeros(len(users) + 1, len(state["hidden_biases"]))
    inputs[:] = state["hidden_biases"]
    by_item = state["weights"].reshape(len(state["weights"]), -1)  # PRESENCE comes first in each row
    for interactions in present:
        interactions.add_item_rows(users, by_item, inputs)
    return inputs


def _hidden_rows(state: State, ratings: RatingMatrix, present: list[Interactions]) -> MatrixOut:
    """Every user's hidden probabilities, and a last row to be filled for an unknown one."""
    hidden = _fixed_inputs(state, np.arange(ratings.n_users, dtype=np.int32), present)
    for_rows(infer_hidden, ratings.start, _visible(ratings, state["levels"]), _machine(state), hidden)
    return hidden


def _level_counts(ratings: RatingMatrix, levels: Floats) -> np.ndarray:
    """By item and level, with a last row for an unknown item."""
    codes = _visible(ratings, levels).codes
    counts = np.zeros((ratings.n_items + 1, len(levels)))
    for level in range(len(levels)):
        counts[:-1, level] = ratings.item_sums((codes == level).astype(np.float32))
    return counts


class RbmTrainer(Trainer[RbmSettings]):
    """`fixed` holds the part of the state that is counted once, and not learnt."""

    conditional: ClassVar[bool] = False

    def __init__(self, settings: RbmSettings, training: Training) -> None:
        super().__init__(settings, training)
        ratings = training.ratings
        levels = find_levels(ratings.values, settings.levels).values
        counts = _level_counts(ratings, levels)
        shares = (counts.sum(axis=0) + 1) / (len(ratings) + len(levels))
        counts += _PRIOR_RATINGS * shares

        base_rates = aligned_zeros(ratings.n_items + 1, LANES)
        base_rates[:, : len(levels)] = counts / counts.sum(axis=1, keepdims=True)
        basis = level_basis(levels, shares)
        centres = base_rates @ basis.T
        centres[:, PRESENCE] = 0
        self.fixed = {"levels": levels, "basis": basis, "base_rates": base_rates, "centres": centres}
        self.fixed["leanings"] = _leanings(settings, self.fixed, ratings)
        self.present: list[Interactions] = [ratings, training.unrated] if self.conditional else []
        # Rare items take longer steps, or they would learn little before the common ones overfit.
        self.item_paces = (np.maximum(ratings.item_counts, 30) / 100).astype(np.float32) ** f32(-0.5)

        biases = aligned_zeros(ratings.n_items + 1, LANES)
        biases[:] = _ABSENT
        biases[:, : len(levels)] = np.log(counts)
        width = padded(settings.factors)
        weights = aligned_zeros((ratings.n_items + 1) * TERMS, width).reshape(-1, TERMS, width)
        rated = np.flatnonzero(ratings.item_counts)
        weights[rated, SLOPE] = np.random.default_rng(random_stream(training.seed)).normal(0, 0.01, (len(rated), width))
        self.arrays = {"weights": weights, "level_biases": biases, "hidden_biases": np.zeros(width, np.float32)}
        self.machine = _machine(self.arrays | self.fixed)

    def run_epoch(self, phase: str, epoch: int) -> float:
        ratings = self.training.ratings
        seed = self.training.seed
        size = self.settings.batch_users
        rng = np.random.default_rng(random_stream(seed, epoch, _ORDER))
        users = rng.permutation(np.flatnonzero(ratings.user_counts))
        pace = self.settings.decay**epoch
        squares = 0.0
        for at in range(0, len(users), size):
            squares += self.learn_batch(users[at : at + size], pace, random_stream(seed, epoch, _SAMPLES, at))
        return math.sqrt(squares / max(1, len(ratings)))

    def contrast(self, users: np.ndarray, stream: int) -> Contrast:
        """Go up from these users' ratings to the hidden units, down to a sample of ratings, and up again."""
        machine = self.machine
        visible = _visible(self.training.ratings.of_users(users), machine.levels)
        hidden = _fixed_inputs(self.arrays, users.astype(np.int32), self.present)
        model_hidden = hidden.copy()
        for_rows(infer_hidden, visible.start, visible, machine, hidden)
        sample = Reconstruction(
            hidden=hidden.copy(),
            leanings=self.fixed["leanings"][users],
            odds=aligned_zeros(len(users), LANES),
            codes=np.empty(len(visible.codes), np.uint8),
        )
        for_rows(reconstruct, visible.start, visible, machine, stream, sample)
        for_rows(
            infer_hidden, visible.start, Visible(visible.start, visible.items, sample.codes), machine, model_hidden
        )
        return Contrast(visible, hidden, sample.codes, model_hidden)

    def learn_batch(self, users: np.ndarray, pace: float, stream: int) -> float:
        """One step of contrastive divergence. Gives the sum of the reconstruction's squared errors."""
        settings = self.settings
        machine = self.machine
        contrast = self.contrast(users, stream)
        presence_share = settings.presence_share if self.conditional else 0
        rates = Rates(
            learning_rate=f32(pace * settings.learning_rate),
            paces=self.item_paces,
            shares=np.array([presence_share, 1, settings.bend_share], np.float32),
            penalty=f32(settings.penalty),
            bias_rate=f32(pace * settings.bias_learning_rate),
        )
        learn(contrast, rates, machine, machine.weights, machine.biases)
        self.arrays["hidden_biases"] += rates.bias_rate * (contrast.hidden - contrast.model_hidden).sum(axis=0)
        errors = machine.levels.take(contrast.visible.codes) - machine.levels.take(contrast.model_codes)
        return float(np.square(errors).sum())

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
        queries = Queries(pairs.users, pairs.items, self.state["hidden"], self.state["leanings"])
        machine = _machine(self.state)
        out = np.empty(len(pairs), np.float32)

        def expect(first: int, last: int) -> None:
            expect_ratings(first, last, queries, machine, aligned_zeros(1, LANES), out)

        for_rows(expect, len(pairs), weight=4)
        return out

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        hidden = _hidden_rows(self.state, ratings, [ratings, unrated] if self.uses_unrated else [])
        fill_cold_rows(hidden, ratings.user_counts, self.state["hidden"][-1])
        leanings = _leanings(self.settings, self.state, ratings)
        return self.with_users(ratings, hidden=hidden, leanings=leanings)


class ConditionalRbm(Rbm):
    """The conditional RBM: `rbm`, with the sum of D[i, f] over the user's items, rated or not, added to c_f.

    D stays clamped during the reconstruction. It is learnt from the rated pairs, along h of the data less h of the
    reconstruction, at `presence_share` of the rate.
    """

    trainer_class = ConditionalRbmTrainer
    uses_unrated = True
