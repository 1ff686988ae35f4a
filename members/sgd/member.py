"""The trainer and the member for every factorization of Takács et al."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from members.contract import Cost, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix, Side
from members.epochs import IterativeMember, Phase, Trainer
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, FactorMember, fill_cold_rows
from members.kernels.jit import Matrix, MatrixOut, lean_kernel
from members.kernels.scalars import random_stream, random_uniform
from members.kernels.threads import for_rows, parallel_map
from members.kernels.vectors import NO_FLOOR, aligned_copy, aligned_zeros, padded
from members.layout import State
from members.order import UserOrder, with_ties_shuffled
from members.sgd.kernel import FLOOR, KEPT, RATE, RULE_SHAPE, descent_kernel, holds_rows, lift_rows
from members.sgd.schedule import Schedule, make_schedule
from members.sgd.settings import Role, SgdSettings

_BIAS_OF: dict[Side, tuple[Role, int, int]] = {  # the role of the bias, its coordinate, and that of the constant
    "user": ("user_bias", USER_BIAS, ITEM_BIAS),
    "item": ("item_bias", ITEM_BIAS, USER_BIAS),
}


@lean_kernel
def _draw_rows(
    first: int, last: int, rows: MatrixOut, begin: int, end: int, low: float, high: float, stream: int
) -> None:
    for row in range(first, last):
        for k in range(max(begin, 0), end):  # the compiler drops its test for negative indices, and vectorises
            rows[row, k] = np.float32(low) + np.float32(high - low) * random_uniform(stream, row * end + k)


def _initialise(rows: MatrixOut, side: Side, settings: SgdSettings, stream: int | None) -> None:
    """Uniform in the side's range or, with no stream, in the middle of it."""
    low, high = getattr(settings, f"{side}_init")
    if stream is None:
        low = high = (low + high) / 2
    columns = 0 if settings.biases else BIASES, BIASES + settings.factors
    for_rows(_draw_rows, len(rows), rows, *columns, low, high, stream or 0)
    if settings.biases:
        rows[:, _BIAS_OF[side][2]] = 1
    if settings.keeps_non_negative(side):
        lift_rows(rows, _rule(side, settings, 1))


def _rule(side: Side, settings: SgdSettings, pace: float) -> Matrix:
    """The side's update rule, lane by lane, with its rates multiplied by `pace`."""
    bias, bias_at, constant_at = _BIAS_OF[side]
    extra = settings.extra_penalties()
    length = max(RULE_SHAPE[1], padded(BIASES + len(extra)))
    rate, penalty = np.full(length, settings.rate_of(side)), np.full(length, settings.penalty_of(side), float)
    penalty[BIASES : BIASES + len(extra)] += extra
    rate[bias_at], penalty[bias_at] = settings.rate_of(bias), settings.penalty_of(bias)
    rate[constant_at] = 0
    rule = np.empty((RULE_SHAPE[0], length), np.float32)
    rule[RATE], rule[KEPT], rule[FLOOR] = pace * rate, (not settings.momentum) - pace * rate * penalty, NO_FLOOR
    if settings.keeps_non_negative(side):
        rule[FLOOR, BIASES:] = 0
    return rule


def _descend(
    settings: SgdSettings, schedule: Schedule, arrays: State, user_pace: float, item_pace: float, share: float = 1.0
) -> float:
    """One pass over `share` of the schedule. Gives its training RMSE."""
    rows = arrays["user_rows"], arrays["item_rows"]
    moves = (arrays["user_moves"], arrays["item_moves"]) if settings.momentum else rows
    rules = _rule("user", settings, user_pace), _rule("item", settings, item_pace)
    graded = len(settings.extra_penalties()) > 0
    clamped = settings.keeps_non_negative("user"), settings.keeps_non_negative("item")
    descend = descent_kernel(rows[0].shape[1], clamped, settings.momentum > 0, graded)
    arguments = *schedule.examples, *rows, *moves, *rules, settings.momentum
    squares = sum(sum(parallel_map(lambda span: descend(*span, *arguments), spans)) for spans in schedule.rounds(share))
    for side_rows, rule, is_clamped in zip(rows, rules, clamped, strict=True):
        if is_clamped and holds_rows(side_rows.shape[1]):
            lift_rows(side_rows, rule)
    return math.sqrt(squares / max(1, share * len(schedule.examples.values)))


def _with_moves(settings: SgdSettings, user_rows: MatrixOut, item_rows: MatrixOut) -> State:
    arrays = {"user_rows": user_rows, "item_rows": item_rows}
    if settings.momentum:
        arrays |= {"user_moves": aligned_zeros(*user_rows.shape), "item_moves": aligned_zeros(*item_rows.shape)}
    return arrays


class SgdTrainer(Trainer[SgdSettings]):
    """Until `finish`, the users' rows are in the order in which an epoch visits them."""

    def __init__(self, settings: SgdSettings, training: Training) -> None:
        settings, ratings = settings.settled_for(training), training.ratings
        super().__init__(settings, training)
        width = padded(BIASES + settings.factors)
        self.offset = ratings.mean if settings.offset == "mean" else settings.offset
        self.order = UserOrder(ratings.n_users, training.seed)
        self.schedule = make_schedule(
            with_ties_shuffled(ratings, training.seed) if settings.order == "date" else ratings,
            self.order.users,
            offset=self.offset,
            width=width,
            shuffled=settings.order == "shuffled",
            blocks=settings.blocks,
            seed=training.seed,
        )
        self.arrays = _with_moves(settings, *(aligned_zeros(n + 1, width) for n in (ratings.n_users, ratings.n_items)))
        _initialise(self.arrays["user_rows"], "user", settings, random_stream(training.seed, 1))
        _initialise(self.arrays["item_rows"], "item", settings, random_stream(training.seed, 2))

    @classmethod
    def phases(cls, settings: SgdSettings) -> list[Phase]:
        drop = [Phase("drop_epochs", stops_early=False)] if settings.drop_epochs else []
        retrain = [Phase("retrain_epochs")] if settings.retrain != "none" else []
        return [Phase("epochs"), *drop, *retrain]

    def run_epoch(self, phase: str, epoch: int) -> float:
        settings, retraining = self.settings, phase == "retrain_epochs"
        if epoch == 0 and phase != "epochs":
            for moves in self.arrays.keys() & {"user_moves", "item_moves"}:
                self.arrays[moves][:] = 0
        if epoch == 0 and retraining:
            _initialise(self.arrays["user_rows"], "user", settings, random_stream(self.training.seed, 3))
        pace = settings.drop_factor if phase == "drop_epochs" else 1.0
        item_pace = 0.0 if retraining and settings.retrain == "users" else pace
        share = min(1, settings.most_epochs(phase) - epoch)
        return _descend(settings, self.schedule, self.arrays, pace, item_pace, share)

    def state(self) -> State:
        user_rows, item_rows = self.arrays["user_rows"], self.arrays["item_rows"]
        fill_cold_rows(user_rows, self.training.ratings.user_counts[self.order.users])
        fill_cold_rows(item_rows, self.training.ratings.item_counts)
        return {"user_rows": user_rows, "item_rows": item_rows, "offset": np.array([self.offset], np.float32)}

    def in_own_positions(self, pairs: Pairs) -> Pairs:
        return self.order.by_place(pairs)

    def finish(self) -> State:
        state = self.state()
        self.order.put_back(state["user_rows"])
        return state


class SgdFactorization(FactorMember[SgdSettings], IterativeMember[SgdSettings]):
    """Incremental simultaneous matrix factorization (Takács et al. 2009, sections 3.1 to 3.5).

        prediction = G + p_u . q_i

    With `biases` (BRISMF) each row holds a bias and a constant 1 beside its K factors. For every rating, with e its
    error and both rows as they were before the step (equation 7):

        p_u += rate * (e * q_i - penalty * p_u)        q_i += rate * (e * p_u - penalty * q_i)

    `non_negative` then lifts negative factors to 0 (equation 8, with the parentheses that its print lacks).
    `momentum` adds that share of the row's previous step (section 3.4). `retrain` is Algorithm 2.

    An unknown user or item gets the mean row. Folding in is Algorithm 2's second step, for one user.
    """

    settings_class = SgdSettings
    trainer_class = SgdTrainer

    @classmethod
    def cost(cls, settings: SgdSettings, shape: Shape) -> Cost:
        width = padded(BIASES + settings.factors) * (2 if settings.momentum else 1)
        copies = 2 if settings.early_stopping else 1
        epochs = sum(settings.expected_epochs(phase.setting) for phase in SgdTrainer.phases(settings))
        rows = 4 * copies * width * (shape.users + shape.items)
        memory = 12 * shape.ratings + max(rows, 8 * shape.ratings)  # laying out an epoch may take a copy of the ratings
        return Cost(memory, 8e-11 * epochs * width * shape.ratings)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        settings, width = self.settings, self.state["item_rows"].shape[1]
        rows = np.arange(len(ratings))
        if settings.order == "shuffled":  # by a hash of the item, so that a user's order is their own affair
            rows = np.lexsort((ratings.items.astype(np.uint32) * np.uint32(0x9E3779B1), ratings.users()))
        # The kernel writes to both sides, so it gets a copy of the items concerned and a rate of 0 for them.
        local, items = replace(ratings, items=ratings.items[rows], values=ratings.values[rows]).with_own_items()
        users = np.arange(ratings.n_users, dtype=np.int32)
        schedule = make_schedule(local, users, offset=float(self.state["offset"][0]), width=width)
        user_rows = aligned_zeros(ratings.n_users + 1, width)
        _initialise(user_rows, "user", settings, None)
        arrays = _with_moves(settings, user_rows, aligned_copy(self.state["item_rows"][np.append(items, -1)]))
        for _ in range(math.ceil(settings.most_epochs("epochs" if settings.retrain == "none" else "retrain_epochs"))):
            _descend(settings, schedule, arrays, 1.0, 0.0)
        fill_cold_rows(user_rows, ratings.user_counts, self.state["user_rows"][-1])
        return self.with_users(ratings, user_rows=user_rows)
