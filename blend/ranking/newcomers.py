"""Lists of items that came after the fit, and lists for users who have attributes and no rows.

Most ranking members know only the items that they were fitted on. A low-rank one can place a new item too: its row is
the least-squares fit of who picked it to the users' rows, so a user's row times it is roughly the chance of a pick.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from blend.ranking.blend import USUAL_LENGTH, RankingBlend
from blend.ranking.features import row_counts
from blend.ranking.ranker import Ranker
from members.attributes import Attributes
from members.content.picks import ContentPicks, Expected
from members.contract import Cost, Shape, Training
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.vectors import aligned_copy
from members.ranking.contract import NO_CONTRIBUTIONS, Contributions
from members.ranking.low_rank import LowRankMember, LowRankSettings, longest_first

_SAMPLED_USERS = 20_000
_USUAL_ITEMS = 200
_SEARCHED_ITEMS = 4096
_WORTH_OF_ATTRIBUTES = 5  # in picks
_SMALL_CHANCE = 0.1  # of the usual one: below it, scores fall in a straight line rather than with its logarithm
_SPREAD_OF_PLAIN_SCORES = 0.4
_SMOOTHING = 0.1  # of the highest chance


class _GivenRows(LowRankMember[LowRankSettings]):
    """Rows that were worked out elsewhere. It is made for one request, and is never fitted or stored."""

    @classmethod
    def cost(cls, settings: LowRankSettings, shape: Shape) -> Cost:
        raise TypeError("its rows are given")

    @classmethod
    def fit(cls, settings: LowRankSettings, training: Training) -> Self:
        raise TypeError("its rows are given")

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        raise TypeError("its rows are given")

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        return NO_CONTRIBUTIONS


class ItemRows(NamedTuple):
    """As a `LowRankMember` holds them."""

    item_rows: Matrix
    search_order: Ints

    @staticmethod
    def of(rows: Matrix) -> "ItemRows":
        item_rows = aligned_copy(np.pad(rows, ((0, 1), (0, 0))))
        return ItemRows(item_rows, longest_first(item_rows))

    def ranker(self, user_rows: Matrix, ratings: RatingMatrix, events: Interactions) -> Ranker:
        """For users with these rows, who have met the items of `ratings` and `events`."""
        state = self._asdict() | {"user_rows": aligned_copy(np.pad(user_rows, ((0, 1), (0, 0))))}
        member = _GivenRows(LowRankSettings(searched_items=_SEARCHED_ITEMS), ratings, state)
        return _ForEveryone(ratings, events, {"rows": member}, RankingBlend.of_one("rows"))


class _ForEveryone(Ranker):
    @cached_property
    def _of_popular(self) -> Ranker:
        """A user without rows has scores too."""
        return self


class Pickers(NamedTuple):
    """What folding in an item needs of some users."""

    rows: Matrix
    sizes: Floats  # how many ratings and events each has

    @staticmethod
    def of(member: LowRankMember, ratings: RatingMatrix, events: Interactions, users: Ints) -> "Pickers":
        return Pickers(member.state["user_rows"][users], row_counts(ratings, events, users).astype(np.float32))

    def pulls(self) -> MatrixOut:
        """A heavy user's pick says less about an item than a light user's."""
        return np.divide(self.rows, np.maximum(self.sizes, 1)[:, None], dtype=np.float32)


def _sums_by_item(history: RatingMatrix, rows: Matrix) -> MatrixOut:
    from scipy.sparse import csr_array

    return csr_array((history.values, history.items, history.start), shape=(history.n_users, history.n_items)).T @ rows


@dataclass(frozen=True)
class Tastes:
    """The users of a fit, as one of its low-rank members sees them."""

    member: LowRankMember
    inverse_gram: Matrix
    known_rows: Matrix  # the rows of the fit's own items, by the same least squares
    usual_rows: Matrix  # those of the most picked
    average_user: Floats

    @staticmethod
    def of(member: LowRankMember, ratings: RatingMatrix, events: RatingMatrix) -> "Tastes":
        users = np.arange(0, ratings.n_users, 1 + ratings.n_users // _SAMPLED_USERS, dtype=np.int32)
        pickers = Pickers.of(member, ratings, events, users)
        history = member.history_of(ratings.of_users(users), events.of_users(users))
        gram = (pickers.pulls().T @ pickers.rows).astype(np.float64)
        inverse = np.linalg.pinv(gram, rtol=1e-6, hermitian=True).astype(np.float32)
        known_rows = _sums_by_item(history, pickers.pulls()) @ inverse
        usual = np.argsort(-history.item_sums(history.values), kind="stable")[:_USUAL_ITEMS]
        share = np.float32(len(users) / ratings.n_users)
        return Tastes(member, inverse * share, known_rows, known_rows[usual], pickers.rows.mean(axis=0))

    def new_rows(self, picks: RatingMatrix, pickers: Pickers, expected: Expected | None) -> MatrixOut:
        """A row for each item of `picks`. It moves from what the item's attributes say to what its picks say."""
        rows = _sums_by_item(picks, pickers.pulls() @ self.inverse_gram)
        if expected is None:
            return rows
        counts = picks.item_sums(picks.values).astype(np.float32)
        worth = np.float32(_WORTH_OF_ATTRIBUTES) * (expected.picks > 0)
        rows += expected.rows * (worth / np.maximum(expected.picks, 1e-9))[:, None]
        return rows * (np.maximum(counts, expected.picks) / np.maximum(counts + worth, 1e-9))[:, None]

    def as_scores(self, chances: Matrix, user_rows: Matrix, usual_scores: Matrix, are_logits: np.ndarray) -> MatrixOut:
        """Each user's chances of picking some new items, on the scale of the scores of their usual list.

        An item that is as likely as the user's likeliest known ones gets the mean of those scores.
        """
        known = np.sort(np.einsum("uk,ik->ui", user_rows, self.usual_rows), axis=1)[:, -USUAL_LENGTH:]
        small = _SMALL_CHANCE * np.maximum(known.mean(axis=1, keepdims=True), 1e-6)
        level = np.ma.masked_invalid(usual_scores).mean(axis=1).filled(0)
        spread = np.where(are_logits | (level == 0), 1, _SPREAD_OF_PLAIN_SCORES * np.abs(level))
        gain = np.arcsinh(chances / small) - np.arcsinh(1 / _SMALL_CHANCE)
        return (level[:, None] + spread[:, None] * gain).astype(np.float32)


def by_attributes(ranker: Ranker, attributes: Attributes) -> Ranker | None:
    """For users who have these attributes and no rows. None if no member has learnt from users' attributes.

    It lists what is popular now, raised or lowered by how much likelier than the average user's their pick is.
    """
    members = [one for one in ranker.members.values() if isinstance(one, ContentPicks) and one.describes("user")]
    if not members:
        return None
    n_items = ranker.ratings.n_items
    popular = ranker.popular.predict(Pairs(np.full(n_items, UNKNOWN, np.int32), np.arange(n_items, dtype=np.int32)))
    rows = members[0].state["filter_rows"][:-1]
    average = members[0].state["user_regression_average"]
    chances = np.maximum(rows @ average, 0)
    smoothed = chances + _SMOOTHING * chances.max() + np.float32(1e-12)
    items = ItemRows.of(np.column_stack([rows / smoothed[:, None], np.ones(n_items)]) * popular[:, None])
    users = np.column_stack([members[0].expected_of_users(attributes) - average, np.ones(len(attributes))])
    nothing = RatingMatrix.of(Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32)), popular[:0], len(users), n_items)
    return items.ranker(users, nothing, nothing)
