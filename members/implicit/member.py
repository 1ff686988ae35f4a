"""The trainer and the member for NSVD1, NSVD2 and SVD++."""

import math
from dataclasses import replace
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from members.contract import Cost, Shape, Training
from members.data import NO_TIMES, Interactions, Pairs, RatingMatrix
from members.epochs import IterativeMember, Trainer
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, FactorMember, fill_cold_rows
from members.implicit import kernel
from members.implicit.settings import ImplicitSettings
from members.kernels.scalars import random_stream
from members.kernels.vectors import aligned_copy, aligned_zeros, padded
from members.layout import Array, Layout, State
from members.order import UserOrder, with_ties_shuffled

T = TypeVar("T", bound=ImplicitSettings)


class Rule(NamedTuple):
    """Which settings some parameters learn by."""

    role: int
    coordinates: int | slice
    prefix: str  # of their `learning_rate` and `penalty`


class ImplicitTrainer(Trainer[T]):
    """Until `finish`, users are numbered by their place in the epoch.

    Given a `fitted` state, it trains the users alone. They then do not affect each other, and keep their order.
    """

    dated: ClassVar[bool] = False
    item_arrays: ClassVar[tuple[str, ...]] = ("item_rows", "implicit_rows")

    def __init__(self, settings: T, training: Training, fitted: State | None = None) -> None:
        settings = settings.settled_for(training)
        if fitted is None:
            self.order = UserOrder(training.ratings.n_users, training.seed)
            training = self._in_visiting_order(settings, training)
        super().__init__(settings, training)
        self.fitted = fitted
        self.width = padded(BIASES + settings.factors)
        self.latent = slice(BIASES, BIASES + settings.factors)
        self.work = aligned_zeros(kernel.WORK_ROWS, self.width)
        self.work[kernel.LATENT, self.latent] = 1
        self.work[kernel.UNIT, ITEM_BIAS] = 1
        self.arrays = {"user_rows": aligned_zeros(training.ratings.n_users + 1, self.width)}
        if fitted is None:
            self.offset = training.ratings.mean
            self.arrays |= self._new_items()
        else:
            self.offset = float(fitted["offset"][0])
            self.arrays |= {name: aligned_copy(fitted[name]) for name in self.item_arrays}

    def _in_visiting_order(self, settings: T, training: Training) -> Training:
        ratings = training.ratings
        if settings.order == "date":
            ratings = with_ties_shuffled(ratings, training.seed)
        if not self.dated:
            ratings = replace(ratings, times=NO_TIMES)
        users = self.order.users
        return replace(training, ratings=ratings.of_users(users), unrated=training.unrated.of_users(users))

    def _new_items(self) -> State:
        settings = self.settings
        n_rows = self.training.ratings.n_items + 1
        noise = np.random.default_rng(random_stream(self.training.seed)).standard_normal((n_rows, settings.factors))
        item_rows = aligned_zeros(n_rows, self.width)
        item_rows[:, self.latent] = settings.init_deviation * noise
        item_rows[:, USER_BIAS] = 1
        if settings.tied:
            return {"item_rows": item_rows}
        return {"item_rows": item_rows, "implicit_rows": aligned_zeros(n_rows, self.width)}

    @property
    def implicit_rows(self) -> np.ndarray:
        return self.arrays.get("implicit_rows", self.arrays["item_rows"])

    def rules(self) -> list[Rule]:
        """Parameters without a rule stay as they are."""
        rules = [
            Rule(kernel.USER, USER_BIAS, "bias_"),
            Rule(kernel.ITEM, ITEM_BIAS, "bias_"),
            Rule(kernel.ITEM, self.latent, ""),
            Rule(kernel.IMPLICIT, self.latent, "implicit_"),
        ]
        if self.settings.user_factors:
            rules.append(Rule(kernel.USER, self.latent, ""))
        return rules

    def time_terms(self) -> kernel.TimeTerms:
        return kernel.TimeTerms.none()

    def _rules_in(self, epoch: int) -> kernel.Rules:
        settings = self.settings
        rates = aligned_zeros(len(kernel.ROLES), self.width)
        kept = aligned_zeros(len(kernel.ROLES), self.width)
        kept[:] = 1
        for role, coordinates, prefix in self.rules():
            if self.fitted is None or role in (kernel.USER, kernel.DRIFT, kernel.DAY):
                rate = getattr(settings, f"{prefix}learning_rate") * settings.decay**epoch
                rates[role, coordinates] = rate
                kept[role, coordinates] = 1 - rate * getattr(settings, f"{prefix}penalty")
        return kernel.Rules(rates, kept, implicit_kept=float(kept[kernel.IMPLICIT, BIASES]))

    def run_epoch(self, phase: str, epoch: int) -> float:
        ratings, unrated = self.training.ratings, self.training.unrated
        histories = kernel.Histories(
            start=ratings.start,
            items=ratings.items,
            values=ratings.values,
            offset=self.offset,
            unrated_start=unrated.start,
            unrated_items=unrated.items,
        )
        rows = kernel.Rows(self.arrays["user_rows"], self.arrays["item_rows"], self.implicit_rows, self.work)
        shuffled = self.settings.order == "shuffled"
        descend = kernel.descent_kernel(self.dated)
        squares = descend(histories, rows, self._rules_in(epoch), self.time_terms(), shuffled, epoch)
        return math.sqrt(squares / max(1, len(ratings)))

    def user_side(self) -> State:
        """Each user's row is p + z, so that predicting needs no implicit feedback."""
        ratings, unrated = self.training.ratings, self.training.unrated
        rows = aligned_zeros(ratings.n_users + 1, self.width)
        for interactions in (ratings, unrated):
            interactions.add_item_rows(np.arange(ratings.n_users, dtype=np.int32), self.implicit_rows, rows)
        rows[:-1] /= np.sqrt(np.maximum(1, ratings.user_counts + unrated.user_counts), dtype=np.float32)[:, None]
        rows[:, ITEM_BIAS] = 1
        rows[:, USER_BIAS] = 0
        rows += self.arrays["user_rows"]
        return {"user_rows": rows}

    def item_side(self) -> State:
        return {
            "item_rows": aligned_copy(self.arrays["item_rows"]),
            "implicit_rows": self.implicit_rows,
            "offset": np.array([self.offset], np.float32),
        }

    def state(self) -> State:
        state = self.user_side() | self.item_side()
        fill_cold_rows(state["user_rows"], self.training.ratings.user_counts)
        fill_cold_rows(state["item_rows"], self.training.ratings.item_counts)
        return state

    def in_own_positions(self, pairs: Pairs) -> Pairs:
        return self.order.by_place(pairs)

    def finish(self) -> State:
        state = self.state()
        self.order.put_back(state["user_rows"])
        return state


class ImplicitFactorization(FactorMember[T], IterativeMember[T]):
    """SVD++ (Koren 2008); without `user_factors` NSVD1, and if also `tied` NSVD2 (Paterek 2007).

        prediction = mean + b_u + b_i + q_i . (p_u + z_u)        z_u = |N(u)|^-0.5 * sum of y_j over j in N(u)

    N(u) is the user's rated and unrated items, as they were at the fit. For every rating, with e its error, every
    parameter t that it depends on takes a step, all from the values before it:

        t += rate * (e * slope - penalty * t)

    With `tied`, y is q. Its steps as q are taken at once, and its steps as y when the user is done.

    An unknown user or item gets the mean row. Folding in repeats the epochs with the items held still.
    """

    settings_class = ImplicitSettings
    trainer_class: ClassVar[type[ImplicitTrainer]] = ImplicitTrainer
    layout: ClassVar[Layout] = {**FactorMember.layout, "implicit_rows": Array("items+1 width")}
    uses_unrated = True

    @classmethod
    def cost(cls, settings: T, shape: Shape) -> Cost:
        width = padded(BIASES + settings.factors)
        memory = 20 * shape.ratings + 4 * width * (3 * shape.users + 5 * shape.items)
        return Cost(memory, 4e-10 * settings.expected_epochs() * width * shape.ratings)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        # The kernel writes to both sides, so it gets a copy of the items concerned and a rate of 0 for them.
        items, inverse = np.unique(np.concatenate([ratings.items, unrated.items]), return_inverse=True)
        local = inverse.astype(np.int32)
        training = Training(
            replace(ratings, items=local[: len(ratings)], n_items=len(items)),
            replace(unrated, items=local[len(ratings) :], n_items=len(items)),
        )
        fitted = self.state | {name: self.state[name][items] for name in self.trainer_class.item_arrays}
        trainer = self.trainer_class(self.settings, training, fitted)
        for epoch in range(int(self.settings.most_epochs())):
            trainer.run_epoch("epochs", epoch)
        users = trainer.user_side()
        fill_cold_rows(users["user_rows"], ratings.user_counts, self.state["user_rows"][-1])
        return self.with_users(ratings, **users)
