"""The trainer and the member for every factorization of Takács et al."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from members.contract import Cost, Shape, Training
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix, Side
from members.epochs import IterativeMember, Phase, Trainer
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, FactorMember, constant_beside, fill_cold_rows
from members.kernels.jit import Matrix, MatrixOut, lean_kernel
from members.kernels.scalars import random_stream, random_uniform
from members.kernels.threads import for_rows, parallel_map
from members.kernels.vectors import NO_FLOOR, aligned_copy, aligned_zeros, padded
from members.layout import State
from members.order import UserOrder, with_ties_shuffled
from members.sgd.kernel import FLOOR, KEPT, RATE, RULE_SHAPE, SideArrays, Variant, descent_kernel, holds_rows, lift_rows
from members.sgd.schedule import Schedule, make_schedule
from members.sgd.settings import Role, SgdSettings

_BIAS_AT: dict[Side, int] = {"user": USER_BIAS, "item": ITEM_BIAS}
_BIAS_ROLE: dict[Side, Role] = {"user": "user_bias", "item": "item_bias"}
_FIRST_USERS, _FIRST_ITEMS, _RETRAINED_USERS = 1, 2, 3  # uses of random numbers


class _Paces(NamedTuple):
    """What each side's learning rates are multiplied by."""

    users: float
    items: float


_USERS_ALONE = _Paces(users=1.0, items=0.0)


@lean_kernel
def _fill_uniformly(
    first: int, last: int, rows: MatrixOut, begin: int, end: int, low: float, high: float, stream: int
) -> None:
    """Fill the columns from `begin` up to `end`."""
    for row in range(first, last):
        for k in range(max(begin, 0), end):  # the compiler drops its test for negative indices, and vectorises
            rows[row, k] = np.float32(low) + np.float32(high - low) * random_uniform(stream, row * end + k)


def _initialise(rows: MatrixOut, side: Side, settings: SgdSettings, stream: int | None) -> None:
    """Uniform in the side's range or, with no stream, in the middle of it."""
    low, high = settings.user_init if side == "user" else settings.item_init
    if stream is None:
        low = high = (low + high) / 2
    begin = 0 if settings.biases else BIASES
    for_rows(_fill_uniformly, len(rows), rows, begin, BIASES + settings.factors, low, high, stream or 0)
    if settings.biases:
        rows[:, constant_beside(_BIAS_AT[side])] = 1
    if settings.keeps_non_negative(side):
        lift_rows(rows, _rule(side, settings, pace=1))


def _rule(side: Side, settings: SgdSettings, pace: float) -> Matrix:
    """The side's update rule, lane by lane, with its rates multiplied by `pace`."""
    bias_at = _BIAS_AT[side]
    extra = settings.extra_penalties()
    length = max(RULE_SHAPE[1], padded(BIASES + len(extra)))

    rate = np.full(length, settings.rate_of(side))
    rate[bias_at] = settings.rate_of(_BIAS_ROLE[side])
    rate[constant_beside(bias_at)] = 0
    penalty = np.full(length, settings.penalty_of(side), float)
    penalty[BIASES : BIASES + len(extra)] += extra
    penalty[bias_at] = settings.penalty_of(_BIAS_ROLE[side])
    shrinkage = pace * rate * penalty

    rule = np.empty((RULE_SHAPE[0], length), np.float32)
    rule[RATE] = pace * rate
    rule[KEPT] = -shrinkage if settings.momentum else 1 - shrinkage
    rule[FLOOR] = NO_FLOOR
    if settings.keeps_non_negative(side):
        rule[FLOOR, BIASES:] = 0
    return rule


def _side_arrays(side: Side, settings: SgdSettings, arrays: State, pace: float) -> SideArrays:
    rows = arrays[f"{side}_rows"]
    return SideArrays(rows, arrays.get(f"{side}_moves", rows), _rule(side, settings, pace))


class _Pass:
    """A pass over the schedule, ready to be run once or many times."""

    def __init__(self, settings: SgdSettings, schedule: Schedule, arrays: State, paces: _Paces) -> None:
        self.schedule = schedule
        self.momentum = settings.momentum
        self.users = _side_arrays("user", settings, arrays, paces.users)
        self.items = _side_arrays("item", settings, arrays, paces.items)
        self.width = self.users.rows.shape[1]
        self.variant = Variant(
            clamp_users=settings.keeps_non_negative("user"),
            clamp_items=settings.keeps_non_negative("item"),
            momentum=settings.momentum > 0,
            graded=len(settings.extra_penalties()) > 0,
        )
        self.descend = descent_kernel(self.width, self.variant)

    def _descend_span(self, span: tuple[int, int]) -> float:
        return self.descend(*span, self.schedule.examples, self.users, self.items, self.momentum)

    def run(self, share: float = 1.0) -> float:
        """Take a step for this share of the examples, and give their training RMSE."""
        squares = 0.0
        for spans in self.schedule.rounds(share):
            squares += sum(parallel_map(self._descend_span, spans))
        if self.variant.clamp_users and holds_rows(self.width):
            lift_rows(self.users.rows, self.users.rule)
        if self.variant.clamp_items and holds_rows(self.width):
            lift_rows(self.items.rows, self.items.rule)
        return math.sqrt(squares / max(1, share * len(self.schedule.examples.values)))


def _with_moves(settings: SgdSettings, user_rows: MatrixOut, item_rows: MatrixOut) -> State:
    arrays = {"user_rows": user_rows, "item_rows": item_rows}
    if settings.momentum:
        arrays["user_moves"] = aligned_zeros(*user_rows.shape)
        arrays["item_moves"] = aligned_zeros(*item_rows.shape)
    return arrays


class SgdTrainer(Trainer[SgdSettings]):
    """Until `finish`, the users' rows are in the order in which an epoch visits them."""

    def __init__(self, settings: SgdSettings, training: Training) -> None:
        settings = settings.settled_for(training)
        super().__init__(settings, training)
        ratings = training.ratings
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
        user_rows = aligned_zeros(ratings.n_users + 1, width)
        item_rows = aligned_zeros(ratings.n_items + 1, width)
        _initialise(user_rows, "user", settings, random_stream(training.seed, _FIRST_USERS))
        _initialise(item_rows, "item", settings, random_stream(training.seed, _FIRST_ITEMS))
        self.arrays = _with_moves(settings, user_rows, item_rows)

    @classmethod
    def phases(cls, settings: SgdSettings) -> list[Phase]:
        phases = [Phase("epochs")]
        if settings.drop_epochs:
            phases.append(Phase("drop_epochs", stops_early=False))
        if settings.retrain != "none":
            phases.append(Phase("retrain_epochs"))
        return phases

    def run_epoch(self, phase: str, epoch: int) -> float:
        if epoch == 0 and phase != "epochs":
            self._begin(phase)
        share = min(1, self.settings.most_epochs(phase) - epoch)
        return _Pass(self.settings, self.schedule, self.arrays, self._paces(phase)).run(share)

    def _begin(self, phase: str) -> None:
        if self.settings.momentum:
            self.arrays["user_moves"][:] = 0
            self.arrays["item_moves"][:] = 0
        if phase == "retrain_epochs":
            stream = random_stream(self.training.seed, _RETRAINED_USERS)
            _initialise(self.arrays["user_rows"], "user", self.settings, stream)

    def _paces(self, phase: str) -> _Paces:
        if phase == "drop_epochs":
            return _Paces(self.settings.drop_factor, self.settings.drop_factor)
        if phase == "retrain_epochs" and self.settings.retrain == "users":
            return _USERS_ALONE
        return _Paces(users=1.0, items=1.0)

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


def _shuffled_by_item(ratings: RatingMatrix) -> RatingMatrix:
    """Each user's ratings in the order of a hash of the item, which is the same whoever else is in the batch."""
    hashes = ratings.items.astype(np.uint32) * np.uint32(0x9E3779B1)
    rows = np.lexsort((hashes, ratings.users()))
    return replace(ratings, items=ratings.items[rows], values=ratings.values[rows])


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
        settings = self.settings
        width = self.state["item_rows"].shape[1]
        ordered = _shuffled_by_item(ratings) if settings.order == "shuffled" else ratings
        # The kernel writes to both sides, so it gets a copy of the items concerned and a rate of 0 for them.
        local, items = ordered.with_own_items()
        item_rows = aligned_copy(self.state["item_rows"][np.append(items, UNKNOWN)])
        user_rows = aligned_zeros(ratings.n_users + 1, width)
        _initialise(user_rows, "user", settings, stream=None)
        arrays = _with_moves(settings, user_rows, item_rows)

        users = np.arange(ratings.n_users, dtype=np.int32)
        schedule = make_schedule(local, users, offset=float(self.state["offset"][0]), width=width)
        epochs = settings.most_epochs("epochs" if settings.retrain == "none" else "retrain_epochs")
        one_pass = _Pass(settings, schedule, arrays, _USERS_ALONE)
        for _ in range(math.ceil(epochs)):
            one_pass.run()
        fill_cold_rows(user_rows, ratings.user_counts, self.state["user_rows"][-1])
        return self.with_users(ratings, user_rows=user_rows)
