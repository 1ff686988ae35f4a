"""What every member is and can do. `tests/members/test_contract.py` holds each registered member to it.

A member is one model of the ensemble. It never sees ids or files: users and items are *positions*, numbered from 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from members.attributes import Attributes
from members.data import Interactions, Pairs, Probe, RatingMatrix, Side
from members.kernels.jit import Floats, Ints, Matrix
from members.layout import Layout, State, check_layout, state_of_users


def _choices(annotation: Any) -> list[str]:
    """The words of a `Literal`, alone or in a union."""
    words = []
    for part in get_args(annotation):
        words += [part] if isinstance(part, str) else _choices(part)
    return words


class Settings(BaseModel):
    """A member's settings, as a pydantic model. They cannot be changed, and unknown keys are refused.

    Give every field a default, its range and a description. The manual's tables are made from them.

    Example:
        >>> class MeanSettings(Settings):
        ...     shrinkage: float = Field(5, ge=0, description="Added to the count that a mean is taken over.")
        >>> MeanSettings(shrinkage=2).shrinkage
        2.0
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_them(cls, given: Any) -> Any:
        """A choice may be in any letter case, and a key left empty gets its default."""
        if not isinstance(given, dict):
            return given
        tidy = dict(given)
        for name in given.keys() & cls.model_fields.keys():
            value = given[name]
            declared = cls.model_fields[name]
            if value is None and not declared.is_required() and declared.default is not None:
                del tidy[name]
            elif isinstance(value, str) and value.lower() in _choices(declared.annotation):
                tidy[name] = value.lower()
        return tidy

    @classmethod
    def override(cls, published: Mapping[str, Any], given: Mapping[str, Any]) -> Self:
        """A named member's settings with the user's on top.

        Args:
            published: The settings that the member's name stands for.
            given: The user's.

        Raises:
            pydantic.ValidationError: If a key is unknown or a value is out of range.
        """
        return cls.model_validate({**published, **given})

    def tunable(self) -> dict[str, Any]:
        """The settings that a search varies unless it is told which, with their present values."""
        fields = type(self).model_fields
        return {name: value for name, value in self if fields[name].annotation is float and value}


def restated(settings_class: type[Settings], name: str, default: Any) -> Any:
    """For a subclass of some settings: an inherited field with another default, and its range and description.

    Example:
        >>> class Narrow(Settings):
        ...     factors: int = Field(10, ge=1, description="How many numbers describe an item.")
        >>> class Wide(Narrow):
        ...     factors: int = restated(Narrow, "factors", 200)
        >>> Wide().factors
        200
    """
    inherited = settings_class.model_fields[name]
    limits: dict[str, Any] = {}
    for constraint in inherited.metadata:
        limits |= asdict(constraint)
    return Field(default, description=inherited.description, **limits)


S = TypeVar("S", bound=Settings)


class DivergedError(ArithmeticError):
    """Training ran away. The message gives a remedy."""


class UnsuitableDataError(ValueError):
    """The member cannot be trained on these ratings. The message says why."""


class Shape(NamedTuple):
    """As much of the data as a cost estimate needs.

    Attributes:
        users: The number of users.
        items: The number of items.
        ratings: The number of ratings.
        item_pairs: The sum of each user's squared count, which is how many pairs of ratings share a user.
    """

    users: int
    items: int
    ratings: int
    item_pairs: int

    @staticmethod
    def of(ratings: Interactions) -> "Shape":
        """The shape of these ratings."""
        item_pairs = int(ratings.user_counts @ ratings.user_counts)
        return Shape(ratings.n_users, ratings.n_items, len(ratings), item_pairs)


class Cost(NamedTuple):
    """What a fit will take.

    Attributes:
        bytes: Its peak memory, beyond the ratings that it is given. A fit that would not fit in memory is refused.
        seconds: Roughly its time on one core. This only decides which fits start first.
    """

    bytes: float
    seconds: float


class Observer:
    """Hears of a fit's progress and keeps its checkpoints. This one does neither.

    An `IterativeMember` makes all these calls by itself. Other members may make none.
    """

    def epoch_done(self, epoch: int, planned: int, probe_rmse: float | None) -> None:
        """An epoch has ended.

        Args:
            epoch: How many have run so far.
            planned: How many look like running in all. With `epochs: auto` this grows as the fit goes on.
            probe_rmse: The error on the probe, if it was scored.
        """

    def reached_cap(self, setting: str) -> None:
        """Training was still gaining on the probe when this setting, such as `epochs`, ended it."""

    def wants_checkpoint(self) -> bool:
        """Whether to call `keep_checkpoint` now."""
        return False

    def keep_checkpoint(self, arrays: State) -> None:
        """Keep all that the fit needs to go on from here. The arrays change once this returns."""

    def last_checkpoint(self) -> State | None:
        """What `keep_checkpoint` was last given, if this fit was interrupted before."""
        return None


@dataclass(frozen=True)
class Training:
    """Everything that a fit is given. Its arrays are read-only.

    Attributes:
        ratings: The ratings to learn from. They are residuals when the member is trained on another's.
        unrated: Pairs that are known to exist but have no rating, such as purchases. None of them is in `ratings`.
        probe: Held-out ratings, for early stopping and other choices. There are none when a model is refitted.
        seed: What all of the fit's random numbers must come from.
        forecasting: Whether the queries come after the ratings in time.
        observer: Where progress and checkpoints go.
        attributes: Those of the users and of the items, under `"user"` and `"item"`, where there are any.

    Example:
        >>> pairs = Pairs(users=np.int32([0, 0, 1]), items=np.int32([0, 1, 1]))
        >>> ratings = RatingMatrix.of(pairs, np.float32([5, 3, 1]), n_users=2, n_items=2)
        >>> Training(ratings, unrated=Interactions.none(2, 2)).ratings.mean
        3.0
    """

    ratings: RatingMatrix
    unrated: Interactions
    probe: Probe | None = None
    seed: int = 0
    forecasting: bool = False
    observer: Observer = field(default_factory=Observer)
    attributes: Mapping[Side, Attributes] = field(default_factory=dict)


class Member(ABC, Generic[S]):
    """A fitted model: its settings, who rated what, and named arrays. It is never changed once made.

    A subclass sets `settings_class` and `layout`, and writes `cost`, `fit`, `predict` and `fold_in`. Its docstring is
    its specification. The same input must give the same bytes on any number of threads.

    Attributes:
        settings: The settings as the fit settled them. Training with these again, without a probe, repeats the fit.
        rated: Who rated what, and when. It has no values: a member that needs those to predict keeps them in `state`.
        state: The arrays that were learnt. With the settings, they are all that is saved.
        settings_class: The class of its settings.
        layout: The names and shapes of the arrays in `state`. A saved member is checked against it on loading.
        uses_unrated: Whether it learns from `Training.unrated`.
        has_item_factors: Whether it has `item_factors`, which most corrections need.
        has_user_factors: Whether it has `user_factors`, which the user-based corrections need.
        can_fold_in: Whether `fold_in` learns from the users' ratings.
        describes_newcomers: Whether it predicts from attributes alone. Only then is it asked about positions that are
            `members.data.hidden`, or lie beyond those of the fit.

    Example:
        >>> from members.layout import Array
        >>> class Mean(Member):
        ...     settings_class = Settings
        ...     layout = {"mean": Array("1")}
        ...
        ...     @classmethod
        ...     def cost(cls, settings, shape):
        ...         return Cost(bytes=4, seconds=1e-9 * shape.ratings)
        ...
        ...     @classmethod
        ...     def fit(cls, settings, training):
        ...         return cls(settings, training.ratings, {"mean": np.float32([training.ratings.mean])})
        ...
        ...     def predict(self, pairs):
        ...         return np.repeat(self.state["mean"], len(pairs))
        ...
        ...     def fold_in(self, ratings, unrated):
        ...         return self.with_users(ratings)
        >>> pairs = Pairs(users=np.int32([0, 1]), items=np.int32([0, 0]))
        >>> ratings = RatingMatrix.of(pairs, np.float32([5, 2]), n_users=2, n_items=1)
        >>> Mean.fit(Settings(), Training(ratings, Interactions.none(2, 1))).predict(pairs)
        array([3.5, 3.5], dtype=float32)
    """

    settings_class: ClassVar[type[Settings]]
    layout: ClassVar[Layout]
    objective: ClassVar[str] = "rating"  # or "ranking", for one that predicts a score (`members.ranking.contract`)
    uses_unrated: ClassVar[bool] = False
    has_item_factors: ClassVar[bool] = False
    has_user_factors: ClassVar[bool] = False
    can_fold_in: ClassVar[bool] = True
    describes_newcomers: ClassVar[bool] = False

    def __init__(self, settings: S, rated: Interactions, state: State) -> None:
        self.settings = settings
        self.rated = rated
        self.state = state

    @classmethod
    def restore(cls, settings: S, rated: Interactions, state: State) -> Self:
        """Rebuild a member from what was saved. Extend this to check what `layout` cannot express.

        Args:
            settings: Its settled settings.
            rated: Who rated what.
            state: Its arrays, which may be read-only.

        Raises:
            ValueError: If the arrays do not fit together. Kernels check no bounds, so this must be found here.
        """
        check_layout(cls.layout, state, users=rated.n_users, items=rated.n_items, ratings=len(rated))
        return cls(settings, rated, state)

    @classmethod
    @abstractmethod
    def cost(cls, settings: S, shape: Shape) -> Cost:
        """Estimate a fit's memory and time, before any data is loaded into a worker.

        Args:
            settings: The settings that it would be given.
            shape: The size of the data.
        """

    @classmethod
    @abstractmethod
    def fit(cls, settings: S, training: Training) -> Self:
        """Train a member.

        Args:
            settings: An instance of `settings_class`.
            training: The ratings, the probe and the seed. Some users and items may have no ratings.

        Returns:
            The fitted member. Whatever the probe chose, such as a number of epochs, is written into its settings.

        Raises:
            DivergedError: If training ran away.
            UnsuitableDataError: If it cannot be trained on these ratings.
        """

    @property
    def uses_times(self) -> bool:
        """Whether a query's time can change its prediction."""
        return False

    @abstractmethod
    def predict(self, pairs: Pairs) -> Floats:
        """Predict the rating of each pair.

        Args:
            pairs: The queries. All or some may lack a time. A user or item that is UNKNOWN, or has no ratings, counts
                as an average one.

        Returns:
            One finite float32 per pair, not clipped to the scale. A pair scores the same alone and in any batch.
        """

    @abstractmethod
    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        """Learn about new users, and leave the items as they are.

        The cost must follow the new ratings alone, and a user must fold in the same alone and in any batch.

        Args:
            ratings: The new users' ratings, with the users numbered from 0. Items keep their positions, and some may
                have had no rating in training.
            unrated: The same users' pairs without a rating.

        Returns:
            A member whose users are those of `ratings`, and no others. `with_users` makes one.
        """

    def with_users(self, ratings: RatingMatrix, **arrays: np.ndarray) -> Self:
        """For `fold_in`: this member, for the users of `ratings`.

        Args:
            ratings: The new users' ratings.
            **arrays: The arrays of the state that describe users. The others are shared with this member.
        """
        return type(self)(self.settings, ratings, self.state | arrays)

    def with_attributes(self, side: Side, positions: Ints, attributes: Attributes) -> Self:
        """Where `describes_newcomers` is true: this member, for users or items whose attributes came after the fit.

        Args:
            side: Whether they are users or items.
            positions: Theirs. New items follow on from the positions that it knows.
            attributes: A row for each of them.
        """
        return self

    @property
    def can_be_served(self) -> bool:
        """Whether `state` holds all that it needs to predict. If not, it can be scored and blended but not saved."""
        return True

    def for_lists_of(self, users: Ints) -> Self:
        """A member whose `state` is enough to score every item for these users, whose positions rise."""
        return self

    def of_users(self, users: Ints, rated: Interactions) -> Self:
        """This member with nothing left of its other users. Extend it if `layout` does not show what is a user's.

        Args:
            users: The rising positions of the users to keep, who are then numbered from 0.
            rated: Their rows.
        """
        return type(self)(self.settings, rated, state_of_users(self.layout, self.state, users, self.rated.start))

    def score_all_items(self, users: Ints) -> Matrix | None:
        """Score every item at once, if there is a faster way to that than `predict`.

        Args:
            users: Positions, which may be UNKNOWN.

        Returns:
            A row per user and a column per item, close to the predictions without times; or None.
        """
        return None

    def item_factors(self) -> Matrix:
        """Where `has_item_factors` is true: a row of numbers for each item, such that similar items have similar rows.

        Returns:
            A float32 matrix whose width is a multiple of 16. `members.kernels.vectors.aligned_copy` makes one.
        """
        raise NotImplementedError

    def user_factors(self) -> Matrix:
        """Where `has_user_factors` is true: the same for users. Those who are folded in get rows of the same kind."""
        raise NotImplementedError
