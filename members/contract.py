"""What every member is and can do. `tests/members/test_contract.py` holds each registered member to it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from members.data import Interactions, Pairs, Probe, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix
from members.layout import Layout, State, check_layout


def _choices(annotation: Any) -> list[str]:
    """The words of a `Literal`, alone or in a union."""
    return [word for part in get_args(annotation) for word in ([part] if isinstance(part, str) else _choices(part))]


class Settings(BaseModel):
    """Immutable, with ranges in the types. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_them(cls, given: Any) -> Any:
        """A choice may be in any letter case, and a key left empty gets its default."""
        if not isinstance(given, dict):
            return given
        tidy = dict(given)
        for name in given.keys() & cls.model_fields.keys():
            value, declared = given[name], cls.model_fields[name]
            if value is None and not declared.is_required() and declared.default is not None:
                del tidy[name]
            elif isinstance(value, str) and value.lower() in _choices(declared.annotation):
                tidy[name] = value.lower()
        return tidy

    @classmethod
    def override(cls, published: Mapping[str, Any], given: Mapping[str, Any]) -> Self:
        """A named member's settings with the user's on top."""
        return cls.model_validate({**published, **given})

    def tunable(self) -> dict[str, Any]:
        """The settings that a search varies unless it is told which, with their present values."""
        fields = type(self).model_fields
        return {name: value for name, value in self if fields[name].annotation is float and value}


S = TypeVar("S", bound=Settings)


class DivergedError(ArithmeticError):
    """Training ran away. The message gives a remedy."""


class UnsuitableDataError(ValueError):
    """The member cannot be trained on these ratings. The message says why."""


class Shape(NamedTuple):
    """As much of the data as a cost estimate needs."""

    users: int
    items: int
    ratings: int
    item_pairs: int  # the sum of each user's squared count

    @staticmethod
    def of(ratings: Interactions) -> "Shape":
        return Shape(ratings.n_users, ratings.n_items, len(ratings), int(ratings.user_counts @ ratings.user_counts))


class Cost(NamedTuple):
    """Peak memory beyond the shared ratings, and rough time on one core. Time only orders the work."""

    bytes: float
    seconds: float


class Observer:
    """Hears of progress and keeps checkpoints. This one does neither."""

    def epoch_done(self, epoch: int, planned: int, probe_rmse: float | None) -> None:
        pass

    def reached_cap(self, setting: str) -> None:
        """Training was still gaining on the probe when this setting, such as `epochs`, ended it."""

    def wants_checkpoint(self) -> bool:
        return False

    def keep_checkpoint(self, arrays: State) -> None:
        """The arrays change once this returns."""

    def last_checkpoint(self) -> State | None:
        return None


@dataclass(frozen=True)
class Training:
    """Everything that a fit is given. The thread count is the process's budget (`members.kernels.threads`)."""

    ratings: RatingMatrix  # residuals, when the member is trained on another's
    unrated: Interactions  # pairs known to exist, without ratings; none of them is in `ratings`
    probe: Probe | None = None
    seed: int = 0
    forecasting: bool = False  # whether queries come after the ratings in time
    observer: Observer = field(default_factory=Observer)


class Member(ABC, Generic[S]):
    """A fitted model: its settings, who rated what, and named arrays. Never changed once made.

    A subclass's docstring is its specification. The same input gives the same bytes on any number of threads.
    """

    settings_class: ClassVar[type[Settings]]
    layout: ClassVar[Layout]  # the state's arrays; checked on loading, because kernels trust them
    objective: ClassVar[str] = "rating"  # or "ranking", for one that predicts a score (`members.ranking.contract`)
    uses_unrated: ClassVar[bool] = False
    has_item_factors: ClassVar[bool] = False

    def __init__(self, settings: S, rated: Interactions, state: State) -> None:
        self.settings = settings  # as settled by the fit: training with them again, without a probe, repeats it
        self.rated = rated  # without values: a member that needs those to predict keeps them in its state
        self.state = state

    @classmethod
    def restore(cls, settings: S, rated: Interactions, state: State) -> Self:
        """Rebuild a member from stored arrays. Raises ValueError if they do not fit together."""
        check_layout(cls.layout, state, users=rated.n_users, items=rated.n_items, ratings=len(rated))
        return cls(settings, rated, state)

    @classmethod
    @abstractmethod
    def cost(cls, settings: S, shape: Shape) -> Cost: ...

    @classmethod
    @abstractmethod
    def fit(cls, settings: S, training: Training) -> Self: ...

    @property
    def uses_times(self) -> bool:
        """Whether a query's time can change its prediction."""
        return False

    @abstractmethod
    def predict(self, pairs: Pairs) -> Floats:
        """One finite, unclipped prediction per pair, the same alone and in any batch.

        Pairs may lack times, all or some. A user or item that is UNKNOWN or has no ratings counts as an average one.
        """

    @abstractmethod
    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        """A member with the same items whose users are those of `ratings`, in its positions, and no others.

        It shares this member's item side, so the cost follows the new ratings alone. A user folds in the same alone
        and in any batch. Items may have had no rating in training.
        """

    def with_users(self, ratings: RatingMatrix, **arrays: np.ndarray) -> Self:
        """For `fold_in`: this member for the users of `ratings`, with these arrays in place of its own."""
        return type(self)(self.settings, ratings, self.state | arrays)

    def score_all_items(self, users: Ints) -> Matrix | None:
        """Close to the undated predictions of these users for every item, if there is a fast way to them."""
        return None

    def item_factors(self) -> Matrix:
        """Where `has_item_factors`: a row of whole vectors per item. Similar items have similar rows."""
        raise NotImplementedError
