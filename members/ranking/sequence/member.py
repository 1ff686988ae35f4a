"""The sequence network as a member: its training, and the rows that it gives users."""

import math
from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix
from members.epochs import FixedSettings, FixedTrainer, IterativeMember
from members.factors import dot_pairs
from members.kernels.jit import Floats, Matrix, MatrixOut
from members.kernels.threads import parallel_map
from members.kernels.vectors import LANES, aligned_copy, aligned_zeros, padded
from members.layout import Array, Layout, State, misfit
from members.ranking.contract import Contributions, own_history, training_history
from members.ranking.history import ages, as_rows, has_time, most_popular, sequences
from members.ranking.low_rank import LowRankMember, LowRankSettings
from members.ranking.sequence.inputs import CONTEXT, DATES, POOLS, Moments, context, date_knots, pool_shares, pooled
from members.ranking.sequence.network import AdamState, Examples, Parameters, adam_step, forward, gradients_of
from members.ranking.sparse import SparseRows, times_dense

_LONGEST_HISTORY = 2000
_LARGEST_BATCH = 1024
_FEWEST_STEPS = 50  # in an epoch: small data gets small batches
_HALVES = 2  # of a batch, for two threads; more would make the products too thin
_WARM_UP = 100  # steps
_SHORT_HISTORY = 50  # the rows of a longer one are drawn less often, since every user's list counts the same
_EXPLAINED_ROWS = 30
_LOGIT_RANGE = (-60, 20)  # of a score's logarithm
_SCORES_AT_ONCE = 2**18

# After the embedding, an item's row holds its bias and a 1. A user's holds a 1 and minus the log of their normaliser.
_BIAS, _NORMALISER = -LANES, -LANES + 1


class SequenceSettings(LowRankSettings, FixedSettings):
    factors: int = Field(64, ge=1, le=1024, description="The length of an embedding, rounded up to a multiple of 16.")
    epochs: int = Field(8, ge=1, le=1000, description="Each draws as many examples as there are dated rows.")
    most_examples: int = Field(1_000_000, ge=1, description="The most examples in an epoch.")
    units: int = Field(128, ge=1, le=4096, description="Gated units, rounded up to a multiple of 16.")
    rivals: int = Field(384, ge=1, description="About how many items each step draws to tell the next one from.")
    learning_rate: float = Field(0.01, gt=0, le=1, description="Adam's, at its peak. It falls to 0 by the end.")
    weight_decay: float = Field(0.2, ge=0, le=10, description="A step shrinks the weights by this times the rate.")
    dropout: float = Field(0.1, ge=0, lt=1, description="The share of the pooled inputs that training sets to 0.")
    most_items: int = Field(20_000, ge=1, description="Only this many of the most popular items are covered.")


def _exact_product(left: Matrix, right: Matrix) -> MatrixOut:
    """`left @ right`, with each row the same alone and in any batch, which BLAS does not promise."""
    n_rows, n_columns = left.shape
    columns = np.tile(np.arange(n_columns, dtype=np.int32), n_rows)
    rows = SparseRows(n_columns * np.arange(n_rows + 1), columns, left.reshape(-1))
    return times_dense(rows, right, aligned_zeros(n_rows, right.shape[1]))


def _last_inputs(history: RatingMatrix, state: State) -> MatrixOut:
    """The inputs after each user's last row. Rows without a time share the oldest places equally."""
    item_rows = state["item_rows"]
    width = item_rows.shape[1] - LANES
    dated = history.select(has_time(history))
    moments = Moments(dated.items, dated.values, dated.start[1:], dated.user_counts)
    inputs = pooled(moments, item_rows, width)
    inputs[:, -CONTEXT:] = context(dated, moments, state["knots"])
    undated = history.select(~has_time(history))
    means = times_dense(as_rows(undated), item_rows, aligned_zeros(history.n_users, item_rows.shape[1]))[:, :width]
    means /= np.maximum(undated.user_counts, 1)[:, None]
    for pool, shares in enumerate(pool_shares(dated.user_counts, history.user_counts).T):
        inputs[:, pool * width : (pool + 1) * width] += shares[:, None] * means
    return inputs


def _normalised_rows(history: RatingMatrix, state: State) -> MatrixOut:
    """A row per user, with which the chances of the items that they have not had sum to 1."""
    item_rows = state["item_rows"]
    rows = aligned_zeros(history.n_users, item_rows.shape[1])
    rows[:, :_BIAS] = forward(_last_inputs(history, state), state["first"], state["second"], _exact_product).tastes
    rows[:, _BIAS] = 1
    items = np.sort(state["covered"])
    users = np.arange(history.n_users, dtype=np.int32)
    pairs = Pairs(np.repeat(users, len(items)), np.tile(items, len(users)))
    logits = dot_pairs(pairs, rows, item_rows).reshape(len(users), len(items))
    had = np.isin(history.items, items) & (history.values > 0)
    logits[history.users()[had], np.searchsorted(items, history.items[had])] = -np.inf
    highest = logits.max(axis=1, initial=_LOGIT_RANGE[0])
    rows[:, _NORMALISER] = -highest - np.log(np.maximum(np.exp(logits - highest[:, None]).sum(axis=1), 1))
    return rows


def _user_rows(history: RatingMatrix, state: State) -> MatrixOut:
    """The last row, for an unknown user, is that of an empty history."""
    start = np.append(history.start, len(history))
    history = RatingMatrix(start, history.items, history.times, history.n_items, history.values)
    block = max(1, _SCORES_AT_ONCE // max(len(state["covered"]), len(state["first"])))
    parts = np.array_split(np.arange(history.n_users), math.ceil(history.n_users / block))
    rows = parallel_map(lambda users: _normalised_rows(history.of_users(users), state), parts)
    return aligned_copy(np.concatenate(rows))


class SequenceTrainer(FixedTrainer[SequenceSettings]):
    remedy = "lower its learning rate"

    def __init__(self, settings: SequenceSettings, training: Training) -> None:
        super().__init__(settings, training)
        history, self.weighting = training_history(settings, training, use=settings.ratings)
        self.history, self.covered = most_popular(sequences(history, _LONGEST_HISTORY), settings.most_items)
        # A dislike keeps its place among the inputs, but as a blank. As an answer it counts unless ratings are weights.
        is_weighted = settings.ratings == "weights"
        self.answer_weights = self.history.values if is_weighted else np.ones(len(self.history), np.float32)
        self.knots = date_knots(self.history.times)
        counts = np.repeat(self.history.user_counts, self.history.user_counts)
        self.lengths = counts - 1 - ages(self.history)  # of the history before each row
        self.running_chances = np.cumsum((self.lengths > 0) * np.sqrt(np.minimum(1, _SHORT_HISTORY / counts)))
        examples = min(int(np.count_nonzero(self.lengths)), settings.most_examples)
        self.batch = int(np.clip(examples // _FEWEST_STEPS, 64, _LARGEST_BATCH))
        self.steps = math.ceil(examples / self.batch)

        odds = (self.history.item_counts + 1.0) ** 0.75
        shares = odds / max(odds.sum(), 1)
        self.rival_chances = np.minimum(1, settings.rivals * shares).astype(np.float32)
        width = padded(settings.factors)
        n_units = padded(settings.units)
        n_inputs = POOLS * width + CONTEXT
        rng = np.random.default_rng(training.seed)
        deviations = np.repeat([2, 1], [2 * n_units, width]) / np.sqrt(n_inputs)
        self.parameters = Parameters(
            embeddings=aligned_copy(rng.normal(0, 0.1, (len(shares), width))),
            biases=np.log(shares * len(shares)).astype(np.float32),
            first=aligned_copy(rng.normal(0, deviations, (n_inputs, len(deviations)))),
            second=aligned_copy(rng.normal(0, n_units**-0.5, (n_units, width))),
        )
        self.arrays = {}
        for name, array in self.parameters._asdict().items():
            self.arrays |= {name: array, f"{name}.means": np.zeros_like(array), f"{name}.squares": np.zeros_like(array)}

    def _draw_examples(self, dropouts: Matrix, rng: np.random.Generator) -> list[Examples]:
        rivals = np.flatnonzero(rng.random(len(self.rival_chances)) < self.rival_chances).astype(np.int32)
        draws = np.sort(rng.random(self.batch)) * self.running_chances[-1]
        halves = []
        for ends in np.array_split(np.searchsorted(self.running_chances, draws, side="right"), _HALVES):
            moments = Moments(self.history.items, self.history.values, ends, self.lengths[ends])
            kept = dropouts[rng.integers(len(dropouts) - len(ends)) :][: len(ends)]
            known = context(self.history, moments, self.knots)
            halves.append(Examples(moments, self.answer_weights[ends], known, kept, rivals, self.rival_chances[rivals]))
        return halves

    def _step(self, halves: list[Examples], rate: float) -> None:
        by_half = parallel_map(lambda half: gradients_of(self.parameters, half), halves)
        for name, *gradients in zip(Parameters._fields, *by_half, strict=True):
            state = AdamState(*(self.arrays[name + part].reshape(-1) for part in ("", ".means", ".squares")))
            weight_decay = 0 if name == "biases" else self.settings.weight_decay
            adam_step(state, np.add(*gradients).reshape(-1), np.float32(rate), np.float32(weight_decay))

    def run_epoch(self, phase: str, epoch: int) -> float:
        settings = self.settings
        rng = np.random.default_rng([self.training.seed, epoch])
        # Drawing every mask afresh would take longer than the step, so each is a slice of these.
        draws = rng.random((4 * self.batch, len(self.parameters.first) - CONTEXT), np.float32)
        dropouts = np.where(draws < settings.dropout, np.float32(0), np.float32(1 / (1 - settings.dropout)))
        all_steps = settings.epochs * self.steps
        for step in range(epoch * self.steps, (epoch + 1) * self.steps):
            warmth = min(1, (step + 1) / min(_WARM_UP, all_steps / 4))
            self._step(self._draw_examples(dropouts, rng), settings.learning_rate * warmth * (1 - step / all_steps))
        return 0.0

    def finish(self) -> State:
        parameters = self.parameters
        n_items = self.training.ratings.n_items
        item_rows = aligned_zeros(n_items + 1, parameters.embeddings.shape[1] + LANES)
        item_rows[:, _BIAS] = _LOGIT_RANGE[0]
        item_rows[self.covered, :_BIAS] = parameters.embeddings
        item_rows[self.covered, _BIAS] = parameters.biases
        item_rows[self.covered, _NORMALISER] = 1
        state: State = self.weighting | {
            "item_rows": item_rows,
            "search_order": np.append(self.covered, np.setdiff1d(np.arange(n_items), self.covered)).astype(np.int32),
            "covered": self.covered,
            "first": parameters.first,
            "second": parameters.second,
            "knots": self.knots,
        }
        history = own_history(self.settings, state, self.training.ratings, self.training.unrated)
        return state | {"user_rows": _user_rows(history, state)}


class SequenceNetwork(LowRankMember[SequenceSettings], IterativeMember[SequenceSettings]):
    """The chance that an item is the user's next. With e an embedding per item, and b a bias,

        x = the weighted embeddings of the last 100 rows, summed in six pools by age; and the last gaps and the date
        taste = (relu(x G) * (x V)) W + x S
        score(u, i) = the softmax of taste . e_i + b_i over the items that the user has not had

    It is trained by Adam on a sampled softmax, from dated rows alone. Folding in is one pass through the network.
    """

    settings_class = SequenceSettings
    trainer_class = SequenceTrainer
    layout: ClassVar[Layout] = {
        **LowRankMember.layout,
        "covered": Array("covered", np.int32, below="items"),
        "first": Array("inputs sums_width"),
        "second": Array("units taste_width"),
        "knots": Array(str(DATES), np.float64),
    }
    has_item_factors = False

    @classmethod
    def restore(cls, settings: SequenceSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        width = state["item_rows"].shape[1] - LANES
        n_units = padded(settings.units)
        shapes = {"first": (POOLS * width + CONTEXT, 2 * n_units + width), "second": (n_units, width)}
        for name, shape in shapes.items():
            if state[name].shape != shape:
                raise misfit(name)
        return member

    @classmethod
    def cost(cls, settings: SequenceSettings, shape: Shape) -> Cost:
        width = padded(settings.factors)
        covered = min(shape.items, settings.most_items)
        products = POOLS * width * (2 * settings.units + width) + settings.rivals * width
        seconds = 1.2e-10 * products * settings.epochs * min(shape.ratings, settings.most_examples)
        memory = (
            settings.history_bytes(shape, 64) + 8 * (width + LANES) * (shape.users + shape.items) + 32 * width * covered
        )
        return Cost(memory, seconds + 1e-8 * shape.users * covered)

    def predict(self, pairs: Pairs) -> Floats:
        return np.exp(np.clip(super().predict(pairs), *_LOGIT_RANGE))

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        return self.with_users(ratings, user_rows=_user_rows(self.history_of(ratings, unrated), self.state))

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        """How much lower the score is when each of the newest rows in turn is given no weight."""
        history = self.history_of(ratings, unrated)
        rows = np.flatnonzero(history.values)[-_EXPLAINED_ROWS:]
        copies = history.of_users(np.zeros(len(rows) + 1, np.int64))
        copies.values[copies.start[: len(rows)] + rows] = 0
        logits = _normalised_rows(copies, self.state) @ self.state["item_rows"][item]
        scores = np.exp(np.clip(logits, *_LOGIT_RANGE))
        return Contributions(history.items[rows], scores[-1] - scores[:-1])

    def item_factors(self) -> Matrix:
        raise NotImplementedError

    def item_similarities(self, item: int) -> None:
        """What follows an item need not be like it."""
