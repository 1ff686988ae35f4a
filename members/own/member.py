"""The members that stand for a user's class."""

import inspect
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from members.baselines.shrunk import Baseline, BaselineSettings
from members.contract import Cost, Member, Settings, Shape, Training, UnsuitableDataError
from members.data import Interactions, Pairs, RatingMatrix, Side
from members.kernels.jit import Floats, Ints
from members.layout import Layout, State, check_layout
from members.own.calling import WrongShapeError, call_with, checked_predictions, settings_class_of, times_of
from members.own.storing import VALUES, state_of, with_state
from members.ranking.contract import NO_CONTRIBUTIONS, Contributions, RankingMember, RankingSettings, training_history

_TRIAL_ROWS = 2000
_TRIAL_PAIRS = 7
_TRIED_FROM = 50_000  # rows
_PAIRS_AT_ONCE = 2**18
_MOST_TABULATED = 250_000_000  # scores


class OwnModel(Member[Settings]):
    """It is asked only about users and items that it has trained on. The baseline answers for the others."""

    model_class: ClassVar[type]
    layout: ClassVar[Layout] = {}
    can_fold_in = False
    _one_at_a_time: ClassVar[threading.Lock] = threading.Lock()  # a user's class need not be safe for threads

    @classmethod
    def cost(cls, settings: Settings, shape: Shape) -> Cost:
        return Cost(64 * shape.ratings, 2e-6 * shape.ratings)

    @classmethod
    def restore(cls, settings: Settings, rated: Interactions, state: State) -> Self:
        cls._check_fallback(rated, state)
        return cls(settings, rated, state)

    @classmethod
    def _check_fallback(cls, rated: Interactions, state: State) -> None:
        arrays = {name: state[name] for name in Baseline.layout}
        check_layout(Baseline.layout, arrays, users=rated.n_users, items=rated.n_items)

    @classmethod
    def _rows_and_fallback(cls, training: Training) -> tuple[RatingMatrix, State]:
        return training.ratings, Baseline.of(training.ratings).state

    def _fallback(self, pairs: Pairs) -> Floats:
        return Baseline(BaselineSettings(), self.rated, self.state).predict(pairs)

    @classmethod
    def _fit_model(cls, settings: Settings, rows: RatingMatrix, training: Training) -> Any:
        def attributes(side: Side) -> Any:
            return training.attributes[side].matrix().copy() if side in training.attributes else None

        pairs = rows.pairs()
        extras: dict[str, Callable[[], Any]] = {
            "times": lambda: times_of(pairs),
            "n_users": lambda: rows.n_users,
            "n_items": lambda: rows.n_items,
            "seed": lambda: training.seed % (2**32 - 1),  # the most that many libraries take
            "user_attributes": lambda: attributes("user"),
            "item_attributes": lambda: attributes("item"),
        }
        model = cls.model_class(**dict(settings))
        call_with(model.fit, (pairs.users, pairs.items, rows.values), extras)
        return model

    @classmethod
    def _try_on_a_few_rows(cls, settings: Settings, rows: RatingMatrix, training: Training) -> None:
        """So that a wrong shape is found before a long fit. Any other error may be that of too little data."""
        few = rows.select(np.arange(len(rows)) < _TRIAL_ROWS)
        try:
            checked_predictions(cls._fit_model(settings, few, training), few.pairs().take(slice(_TRIAL_PAIRS)))
        except WrongShapeError:
            raise
        except Exception:
            return

    @classmethod
    def fit(cls, settings: Settings, training: Training) -> Self:
        rows, state = cls._rows_and_fallback(training)
        if len(rows) >= _TRIED_FROM:
            cls._try_on_a_few_rows(settings, rows, training)
        model = cls._fit_model(settings, rows, training)
        checked_predictions(model, rows.pairs().take(slice(_TRIAL_PAIRS)))
        state = state | {
            "own_users": np.append(rows.user_counts > 0, False),
            "own_items": np.append(rows.item_counts > 0, False),
        }
        member = cls(settings, training.ratings, state | (state_of(model) or {}))
        member._model = model
        return member

    @cached_property
    def _model(self) -> Any:
        return with_state(self.model_class(**dict(self.settings)), self.state)

    @property
    def can_be_served(self) -> bool:
        return VALUES in self.state

    @property
    def uses_times(self) -> bool:
        return self.rated.dated and "times" in inspect.signature(self.model_class.predict).parameters  # type: ignore[attr-defined]

    def _own_predictions(self, pairs: Pairs) -> Floats:
        if "own_scores" in self.state:
            return self.state["own_scores"][np.searchsorted(self.state["own_scored_users"], pairs.users), pairs.items]
        with self._one_at_a_time:
            return checked_predictions(self._model, pairs)

    def predict(self, pairs: Pairs) -> Floats:
        predictions = self._fallback(pairs)
        own = np.flatnonzero(self.state["own_users"][pairs.users] & self.state["own_items"][pairs.items])
        for first in range(0, len(own), _PAIRS_AT_ONCE):
            rows = own[first : first + _PAIRS_AT_ONCE]
            predictions[rows] = self._own_predictions(pairs.take(rows))
        return predictions

    def for_lists_of(self, users: Ints) -> Self:
        if self.can_be_served:
            return self
        n_items = self.rated.n_items
        if len(users) * n_items > _MOST_TABULATED:
            raise UnsuitableDataError(
                f"what it keeps cannot be stored, so all {len(users):,} by {n_items:,} scores would have to be. "
                f"The limit is {_MOST_TABULATED:,}; keep what it learns in NumPy arrays, or use data.user_share"
            )
        scores = np.empty((len(users), n_items), np.float32)
        for row, user in zip(scores, users, strict=True):
            row[:] = self.predict(Pairs(np.full(n_items, user), np.arange(n_items, dtype=np.int32)))
        is_scored = np.isin(np.arange(self.rated.n_users + 1), users) & self.state["own_users"]
        table = {"own_scores": scores, "own_scored_users": users, "own_users": is_scored}
        return type(self)(self.settings, self.rated, self.state | table)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        """It knows nothing of these users, so the fallback answers for them."""
        state = self.state | {"own_users": np.zeros(ratings.n_users + 1, bool)}
        if "user_biases" in state:
            shrinkage = BaselineSettings(user_shrinkage=5, item_shrinkage=5)
            state = Baseline(shrinkage, self.rated, state).fold_in(ratings, unrated).state
        return type(self)(self.settings, ratings, state)

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        raise ValueError("nothing says which of its arrays are a user's")


class OwnRanker(OwnModel, RankingMember[Any]):
    """It learns from the rows that are not dislikes, with their weights. What it has not trained on scores 0."""

    objective = "ranking"
    uses_unrated = True

    @classmethod
    def _check_fallback(cls, rated: Interactions, state: State) -> None:
        """It has none."""

    @classmethod
    def _rows_and_fallback(cls, training: Training) -> tuple[RatingMatrix, State]:
        history, _ = training_history(RankingSettings(), training)
        return history.select(history.values > 0), {}

    def _fallback(self, pairs: Pairs) -> Floats:
        return np.zeros(len(pairs), np.float32)

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        return NO_CONTRIBUTIONS


def member_class_of(given: type) -> type[Member]:
    """A `Member` is one already. Raises ValueError if the class lacks what it needs."""
    if issubclass(given, Member):
        if lacking := sorted(given.__abstractmethods__):
            raise ValueError(
                f"the member {given.__name__} lacks {', '.join(lacking)}. A plain class needs only fit and predict"
            )
        return given
    if lacking := [name for name in ("fit", "predict") if not callable(getattr(given, name, None))]:
        raise ValueError(f"{given.__name__} needs the methods fit and predict, and lacks {' and '.join(lacking)}")
    base = OwnRanker if getattr(given, "objective", "rating") == "ranking" else OwnModel
    return type(given.__name__, (base,), {"model_class": given, "settings_class": settings_class_of(given)})
