"""The trainer and the member for timeSVD++."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from members.contract import Cost, Shape, Training
from members.data import NO_TIMES, UNKNOWN, Interactions, Pairs, RatingMatrix
from members.factors import BIASES, ITEM_BIAS, USER_BIAS, dot_pairs
from members.implicit import kernel
from members.implicit.days import (
    FREQUENCIES,
    TIMELINE,
    UNDATED,
    Days,
    day_keys,
    day_numbers,
    deviations,
    effect_columns,
    key_of,
    users_and_days,
)
from members.implicit.member import ImplicitFactorization, ImplicitTrainer, Rule
from members.implicit.settings import DatedSettings
from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut, lean_kernel
from members.kernels.vectors import aligned_copy, aligned_zeros, padded
from members.layout import Array, Layout, State

_RATINGS_PER_DAY = 5  # as on Netflix; for the cost estimate


@lean_kernel
def _centre_days(start: Longs, counts: Longs, day_rows: Matrix, centred: MatrixOut, user_rows: MatrixOut) -> None:
    """Move the mean of each user's days into their own row. A day without ratings stays 0: an average one."""
    for user in range(len(start) - 1):
        for k in range(day_rows.shape[1]):
            weighted = 0.0
            count = 0
            for day in range(start[user], start[user + 1]):
                weighted += counts[day] * day_rows[day, k]
                count += counts[day]
            mean = weighted / max(1, count)
            user_rows[user, k] += mean
            for day in range(start[user], start[user + 1]):
                centred[day, k] = day_rows[day, k] - mean if counts[day] else 0


@lean_kernel
def _count_columns(items: Ints, row_days: Ints, columns: Ints, counts: MatrixOut) -> None:
    for row in range(len(items)):
        counts[items[row], columns[row_days[row]]] += 1


def _day_width(settings: DatedSettings) -> int:
    return padded(BIASES + min(settings.day_factors, settings.factors))


class DatedTrainer(ImplicitTrainer[DatedSettings]):
    dated = True
    item_arrays = (*ImplicitTrainer.item_arrays, "item_effects")

    def __init__(self, settings: DatedSettings, training: Training, fitted: State | None = None) -> None:
        super().__init__(settings, training, fitted)
        ratings = self.training.ratings
        self.days = days = Days.of(ratings, self.training.unrated)
        self.day_start = np.searchsorted(days.users, np.arange(ratings.n_users + 1))
        self.period_starts = days.period_starts(settings.periods) if fitted is None else fitted["period_starts"]
        self.timelines = days.timelines(ratings.n_users)
        self.row_days = np.repeat(np.arange(len(days.keys), dtype=np.int32), days.ratings)
        self.deviations = deviations(self.timelines, days.users, days.numbers)
        self.columns = effect_columns(days.numbers, days.sizes, self.period_starts)
        self.arrays["drift_rows"] = aligned_zeros(ratings.n_users + 1, self.width)
        self.arrays["day_rows"] = aligned_zeros(len(days.keys) + 1, _day_width(settings))
        if fitted is None:
            self.arrays["item_effects"] = aligned_zeros(ratings.n_items + 1, 1 + FREQUENCIES + settings.periods)

    def rules(self) -> list[Rule]:
        return [
            *super().rules(),
            Rule(kernel.USER, ITEM_BIAS, "scale_"),
            Rule(kernel.DRIFT, slice(USER_BIAS, self.latent.stop), "drift_"),
            Rule(kernel.DAY, ITEM_BIAS, "scale_"),
            Rule(kernel.DAY, USER_BIAS, "day_bias_"),
            Rule(kernel.DAY, slice(BIASES, BIASES + self.settings.day_factors), "day_"),
            Rule(kernel.EFFECT, kernel.PERIOD, "period_"),
            Rule(kernel.EFFECT, kernel.FREQUENCY, "frequency_"),
        ]

    def time_terms(self) -> kernel.TimeTerms:
        return kernel.TimeTerms(
            row_days=self.row_days,
            deviations=self.deviations,
            period_columns=self.columns.periods,
            frequency_columns=self.columns.frequencies,
            drift_rows=self.arrays["drift_rows"],
            day_rows=self.arrays["day_rows"],
            item_effects=self.arrays["item_effects"],
        )

    def user_side(self) -> State:
        side = super().user_side()
        centred = aligned_zeros(*self.arrays["day_rows"].shape)
        _centre_days(self.day_start, self.days.ratings, self.arrays["day_rows"], centred, side["user_rows"])
        return side | {
            "day_keys": self.days.keys,
            "day_sizes": self.days.sizes,
            "day_rows": centred,
            "timelines": self.timelines,
            "drift_rows": self.arrays["drift_rows"],
        }

    @cached_property
    def _column_shares(self) -> Matrix:
        """The share of each item's ratings that each of its effects applies to."""
        ratings = self.training.ratings
        counts = np.zeros_like(self.arrays["item_effects"])
        for columns in self.columns:
            _count_columns(ratings.items, self.row_days, columns, counts)
        counts[:-1] /= np.maximum(1, ratings.item_counts)[:, None]
        return counts

    def item_side(self) -> State:
        """The mean of an item's effects moves into its bias."""
        side = super().item_side()
        effects = self.arrays["item_effects"]
        means = (effects * self._column_shares).sum(axis=1)
        side["item_rows"][:, ITEM_BIAS] += means
        centred = effects - means[:, None] / 2  # every pair takes two of them
        centred[:, UNDATED] = 0
        return side | {"item_effects": centred, "period_starts": self.period_starts}

    def finish(self) -> State:
        state = super().finish()
        self.order.put_back(state["drift_rows"])
        self.order.put_back(state["timelines"])
        keys = key_of(self.order.users[self.days.users], self.days.numbers)
        by_key = np.argsort(keys)
        state["day_keys"] = keys[by_key]
        state["day_sizes"] = state["day_sizes"][by_key]
        state["day_rows"][:-1] = state["day_rows"][by_key]
        return state


class DatedFactorization(ImplicitFactorization[DatedSettings]):
    """timeSVD++ (Koren 2009), with the frequency term of the BellKor solution to the Grand Prize.

        prediction = mean + b_u + a_u * dev + b_ut + (b_i + b_i,period + b_i,f) * (c_u + c_ut)
                     + q_i . (p_u + A_u * dev + p_ut + z_u)
        dev = sign(t - t_u) * |t - t_u|^0.4, less its mean for the user        f = floor(log n_ut / log 6.76)

    t is the day, t_u the user's mean day, and n_ut the number of their pairs on that day, rated or not. Periods hold
    about equally many ratings. c_u starts at 1 and is drawn towards 1. Only `day_factors` of the factors have a p_ut.
    Unlike in the paper, c also scales b_i,f. Training is that of SVD++, with a user's undated ratings as one more day.

    An undated query gets the mean of each time effect over the user's or the item's ratings. A day on which the user
    rated nothing gets the mean of their days, and dev stays level beyond their first and last.
    """

    settings_class = DatedSettings
    trainer_class = DatedTrainer
    layout: ClassVar[Layout] = {
        **ImplicitFactorization.layout,
        "drift_rows": Array("users+1 width"),
        "timelines": Array(f"users+1 {TIMELINE}"),
        "day_keys": Array("days", np.int64),
        "day_sizes": Array("days", np.int32),
        "day_rows": Array("days+1 day_width"),
        "item_effects": Array("items+1 effects"),
        "period_starts": Array("periods", np.int32),
    }

    @classmethod
    def restore(cls, settings: DatedSettings, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        columns = 1 + FREQUENCIES + max(1, len(state["period_starts"]))
        if state["item_effects"].shape[1] < columns or state["day_rows"].shape[1] != _day_width(settings):
            raise ValueError("its arrays of time effects do not fit the others")
        return member

    @classmethod
    def cost(cls, settings: DatedSettings, shape: Shape) -> Cost:
        undated = super().cost(settings, shape)
        days = 12 * _day_width(settings) * shape.ratings / _RATINGS_PER_DAY
        return Cost(2 * undated.bytes + max(4 * shape.ratings, days - 12 * shape.ratings), 2 * undated.seconds)

    @property
    def uses_times(self) -> bool:
        return len(self.state["period_starts"]) > 0

    @cached_property
    def _items_facing_days(self) -> Matrix:
        return aligned_copy(self.state["item_rows"][:, : self.state["day_rows"].shape[1]])

    def _find_days(self, pairs: Pairs) -> tuple[Ints, Ints]:
        """Each pair's day, or UNKNOWN, and that day's size."""
        known = self.state["day_keys"]
        keys = day_keys(pairs)
        days = np.full(len(pairs), UNKNOWN, np.int32)
        sizes = np.ones(len(pairs), np.int32)
        if len(known):
            nearest = np.minimum(np.searchsorted(known, keys), len(known) - 1)
            found = known[nearest] == keys
            days[found] = nearest[found]
            sizes[found] = self.state["day_sizes"][nearest[found]]
        return days, sizes

    def predict(self, pairs: Pairs) -> Floats:
        average = super().predict(pairs)
        if not (pairs.dated and self.uses_times):
            return average
        state = self.state
        numbers = day_numbers(pairs)
        days, sizes = self._find_days(pairs)
        periods, frequencies = effect_columns(numbers, sizes, state["period_starts"])
        change = state["item_effects"][pairs.items, periods] + state["item_effects"][pairs.items, frequencies]
        change *= state["user_rows"][pairs.users, ITEM_BIAS] + state["day_rows"][days, ITEM_BIAS]
        change += dot_pairs(Pairs(days, pairs.items), state["day_rows"], self._items_facing_days)
        drift = dot_pairs(pairs, state["drift_rows"], state["item_rows"])
        change += deviations(state["timelines"], pairs.users, numbers) * drift
        return np.where(numbers == UNDATED, average, average + change)

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        owners, numbers = users_and_days(self.state["day_keys"])
        days = np.flatnonzero(np.isin(owners, users))
        of_days = {
            "day_keys": key_of(np.searchsorted(users, owners[days]), numbers[days]),
            "day_sizes": self.state["day_sizes"][days],
            "day_rows": self.state["day_rows"][np.append(days, -1)],
        }
        return type(self)(self.settings, rated, super().of_users(users, rated).state | of_days)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        if not self.uses_times:
            ratings, unrated = replace(ratings, times=NO_TIMES), replace(unrated, times=NO_TIMES)
        return super().fold_in(ratings, unrated)
