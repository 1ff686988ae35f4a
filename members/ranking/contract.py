"""What a ranking member adds to a member. `tests/members/ranking/test_contract.py` holds each one to it."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from members.contract import Member, Settings, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, IntMatrixOut, Ints, MatrixOut
from members.layout import Array, Layout, State, misfit
from members.ranking.history import RatingUse, Weighting, merge_history
from members.ranking.sparse import EMPTY, Allowed, best_columns

_SCORES_AT_ONCE = 2**21
_OWN_ROW_BYTES = 22


class RankingSettings(Settings):
    ratings: RatingUse = Field(
        "weights",
        description="What a rating's value does. `weights`: the better it is, the more its row counts, and a dislike "
        "counts for nothing. `dislikes`: the member learns from all rows alike, but a user's own dislikes add nothing "
        "to their scores. `ignored`: every rating counts as an event.",
    )
    most_rows: int | None = Field(
        None,
        ge=1,
        description="With more rows than this, it learns about items from a random share of the users. "
        "Every user is still scored from all their own rows.",
    )

    def history_bytes(self, shape: Shape, per_row: int) -> float:
        """For `cost`: the memory for the rows that it learns from, and for then weighting every user's own."""
        learnt_from = min(shape.ratings, self.most_rows or shape.ratings)
        return per_row * learnt_from + _OWN_ROW_BYTES * (shape.ratings - learnt_from)


R = TypeVar("R", bound=RankingSettings)


class Contributions(NamedTuple):
    """Some of a user's own items, and what each adds to a score."""

    items: Ints
    amounts: Floats


NO_CONTRIBUTIONS = Contributions(np.zeros(0, np.int32), np.zeros(0, np.float32))


def training_history(
    settings: RankingSettings, training: Training, use: RatingUse | None = None
) -> tuple[RatingMatrix, State]:
    """What a fit learns about items from, and the part of its state that `own_history` needs.

    Args:
        settings: The member's.
        training: What the fit is given.
        use: How to weight the ratings, for a member that tells inputs from answers by itself.

    Returns:
        The weighted histories of the users, which are empty for those left out of a sample, and the state.
    """
    ratings = training.ratings
    unrated = training.unrated
    state = {"weighting": Weighting.of(ratings, unrated).as_array()}
    rows = len(ratings) + len(unrated)
    if settings.most_rows and rows > settings.most_rows:
        sampled = np.random.default_rng([training.seed, 1]).random(ratings.n_users) < settings.most_rows / rows
        ratings = ratings.select(np.repeat(sampled, ratings.user_counts))
        unrated = unrated.select(np.repeat(sampled, unrated.user_counts))
    use = use or ("weights" if settings.ratings == "weights" else "ignored")
    return own_history(settings.model_copy(update={"ratings": use}), state, ratings, unrated), state


def own_history(settings: RankingSettings, state: State, ratings: RatingMatrix, unrated: Interactions) -> RatingMatrix:
    """What these users' own scores follow from, whether they were in the fit or are folded in."""
    return merge_history(ratings, unrated, Weighting(*state["weighting"].tolist()), settings.ratings)


class RankingMember(Member[R]):
    """A member whose prediction is a score: the higher it is, the sooner the item should be listed for the user.

    It learns from `training.ratings`, which are on the working scale and may be empty, and from `training.unrated`,
    whose values, if it is a `RatingMatrix`, are positive weights. A query's time changes no score.
    """

    objective = "ranking"
    uses_unrated = True
    layout: ClassVar[Layout] = {"weighting": Array("2")}

    @classmethod
    def restore(cls, settings: R, rated: Interactions, state: State) -> Self:
        member = super().restore(settings, rated, state)
        for name, declared in cls.layout.items():
            if declared.below and state[name].min(initial=0) < 0:  # a layout allows UNKNOWN, and these kernels do not
                raise misfit(name)
        return member

    def history_of(self, ratings: RatingMatrix, unrated: Interactions) -> RatingMatrix:
        """These users' ratings and events in one sequence, weighted as they were in the fit."""
        return own_history(self.settings, self.state, ratings, unrated)

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        """The items with the highest scores. This default scores every item; a subclass has a faster way.

        Args:
            users: Positions, which may be UNKNOWN.
            count: The most items to give for a user.
            allowed: What may be listed. Its k-th user is `users[k]`.

        Returns:
            A row of `count` places per user, in no order. A place is EMPTY (-1) if too few items are allowed, or if
            the member knows too little about the user to fill it.
        """
        items = np.flatnonzero(allowed.mask).astype(np.int32)

        def scores_of(part: Ints) -> MatrixOut:
            pairs = Pairs(np.repeat(part, len(items)), np.tile(items, len(part)))
            return self.predict(pairs).reshape(len(part), len(items))

        return best_among(items, scores_of, users, count, allowed)

    @abstractmethod
    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        """What each of a user's own items adds to their score for an item.

        Args:
            ratings: The ratings of that user alone.
            unrated: The events of that user alone.
            item: The position of the item that is scored.

        Returns:
            The items that count, with their amounts. For a linear member these sum to the score.
        """

    def item_similarities(self, item: int) -> Floats | None:
        """How alike this item and each item are, where 0 means unrelated; or None if the member cannot say."""
        return None


def best_among(
    items: Ints, scores_of: Callable[[Ints], MatrixOut], users: Ints, count: int, allowed: Allowed
) -> IntMatrixOut:
    """`best_items` for a member that can score some users against all of `items`, which are sorted and allowed."""
    best = np.full((len(users), count), EMPTY, np.int32)
    if not len(items):
        return best
    block = max(64, _SCORES_AT_ONCE // len(items))
    for first in range(0, len(users), block):
        scores = scores_of(users[first : first + block])
        start = allowed.start[first : first + block + 1]
        excluded = allowed.excluded[start[0] : start[-1]]
        rows = np.repeat(np.arange(len(scores)), np.diff(start))
        columns = np.minimum(np.searchsorted(items, excluded), len(items) - 1)
        present = items[columns] == excluded
        scores[rows[present], columns[present]] = -np.inf
        chosen = best_columns(scores, count)
        filled = (chosen != EMPTY) & (np.take_along_axis(scores, chosen, axis=1) > -np.inf)
        best[first : first + block] = np.where(filled, items[chosen], EMPTY)
    return best
