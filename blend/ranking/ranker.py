"""Lists from fitted members and a fitted blend. Members propose candidates, and the blend orders them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blend.ranking import shortlists
from blend.ranking.blend import USUAL_LENGTH, RankingBlend
from blend.ranking.features import MEMBER, feature_table, row_counts, user_features
from blend.ranking.shortlists import Lists
from members.contract import Member, Training
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix
from members.kernels.jit import FloatsOut, IntMatrix, Ints, MatrixOut
from members.kernels.threads import parallel_map
from members.ranking.contract import NO_CONTRIBUTIONS, Contributions, RankingMember
from members.ranking.popular import RECENT_DAYS, Popular, PopularSettings
from members.ranking.sparse import EMPTY, Allowed

Items = np.ndarray | Interactions  # positions for all users, or a row of them for each user who is asked about

_PAIRS_AT_ONCE = 2**16  # per thread: the features of so many candidates stay in the cache
_ENOUGH_SIMILAR = 100
_FEW_ITEMS = 4  # times the candidates: so few allowed items are all scored


class _Request(NamedTuple):
    """The arguments of `Ranker.top`, with a row per user in `candidates` and `excluded`."""

    users: Ints
    n: int
    mask: np.ndarray
    candidates: Interactions | None
    excluded: Interactions
    include_seen: bool
    exhaustive: bool

    def take(self, rows: np.ndarray) -> "_Request":
        candidates = None if self.candidates is None else self.candidates.of_users(rows)
        return self._replace(users=self.users[rows], candidates=candidates, excluded=self.excluded.of_users(rows))


def cut_into_parts(rows: np.ndarray, pairs: int) -> list[np.ndarray]:
    """Users in parts of a size to score at once. They follow the request alone, since BLAS's sums may follow them."""
    parts = min(len(rows), math.ceil(pairs / _PAIRS_AT_ONCE))
    return np.array_split(rows, max(1, parts)) if len(rows) else []


@dataclass(frozen=True)
class Ranker:
    """Everything is in positions. Call it within `members.kernels.threads.using_threads`, as you would a member.

    Attributes:
        ratings: The ratings that the members were fitted on, on the working scale. There may be none.
        unrated: The events that they were fitted on, with the same users and items.
        members: Fitted members by name, among them all of `blend.members`.
        blend: What orders the candidates.
        inherited_popular: For `fold_in` alone to set: what was popular among the users of the fit.

    Example:
        >>> from members.data import NO_TIMES
        >>> events = Interactions(np.array([0, 2, 3, 4]), np.int32([0, 1, 1, 2]), NO_TIMES, 3)
        >>> ratings = RatingMatrix(np.zeros(4, np.int64), np.int32([]), NO_TIMES, 3, np.float32([]))
        >>> members = {"popular": Popular.fit(PopularSettings(), Training(ratings, events))}
        >>> Ranker(ratings, events, members, RankingBlend.of_one("popular")).top(np.int32([0, 2]), 2).items
        array([[ 2, -1],
               [ 1,  0]], dtype=int32)
    """

    ratings: RatingMatrix
    unrated: Interactions
    members: Mapping[str, Member]
    blend: RankingBlend
    inherited_popular: Popular | None = None

    def __post_init__(self) -> None:
        for name in self.blend.members:
            if name not in self.members:
                raise ValueError(f"its ranking blend needs the member {name!r}")
        for name in self.blend.proposals:
            if not isinstance(self.members[name], RankingMember):
                raise ValueError(f"{name!r} predicts ratings, so it cannot propose candidates")

    @cached_property
    def popular(self) -> Popular:
        """What is popular now. It lists for users without rows, fills short lists and breaks ties.

        It is the first `recently-popular` member, or else the first `popular` one, or else is counted on the spot.
        """
        if self.inherited_popular:
            return self.inherited_popular
        found = [member for member in self.members.values() if isinstance(member, Popular)]
        recent = [member for member in found if member.settings.half_life]
        if found:
            return (recent or found)[0]
        return Popular.fit(PopularSettings(half_life=RECENT_DAYS), Training(self.ratings, self.unrated))

    def top(
        self,
        users: Ints,
        n: int,
        *,
        items: Items | None = None,
        exclude: Items | None = None,
        include_seen: bool = False,
        exhaustive: bool = False,
    ) -> Lists:
        """Each user's best items. A list is full whenever enough items are allowed.

        Args:
            users: Positions. A user who is UNKNOWN, or has no rows, gets what is popular now.
            n: The length of a list.
            items: The only items to list: an array of positions for all users, or `Interactions` whose k-th user is
                `users[k]`. Positions may repeat or be UNKNOWN.
            exclude: Items not to list, in the same forms.
            include_seen: Whether to list items that the user has rated or has an event for.
            exhaustive: Whether to score every allowed item, not just those that the members propose.

        Returns:
            The items and the scores that order them, each with `n` columns.
        """
        request = self._request(users, n, items, exclude, include_seen, exhaustive)
        lists = Lists(np.full((len(users), n), EMPTY, np.int32), np.full((len(users), n), np.nan, np.float32))
        has_rows = row_counts(self.ratings, self.unrated, users) > 0
        if n and has_rows.any():
            self._fill(request, np.flatnonzero(has_rows), lists)
        if n and not has_rows.all():
            self._of_popular._fill(request, np.flatnonzero(~has_rows), lists)
        return lists

    def score(self, pairs: Pairs) -> FloatsOut:
        """The score that orders each pair's item in its user's list. Positions may be UNKNOWN; times are ignored."""
        scores = np.array(self.popular.predict(pairs))
        rows = pairs.order_by_user()
        rows = rows[row_counts(self.ratings, self.unrated, pairs.users[rows]) > 0]

        def score_part(part: np.ndarray) -> None:
            users, counts = np.unique(pairs.users[part], return_counts=True)
            asked = shortlists.of_counts(counts, pairs.items[part], self.ratings.n_items)
            scores[part] = self.blend.scores(self.features(users, asked))

        parallel_map(score_part, cut_into_parts(rows, len(rows)))
        return scores

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> "Ranker":
        """A ranker with the same items whose users are these, and no others. The cost follows their rows alone."""
        members = {name: self.members[name].fold_in(ratings, unrated) for name in self.blend.members}
        return Ranker(ratings, unrated, members, self.blend, self.popular)

    def reasons(self, user: int, item: int) -> Contributions:
        """The user's own items behind an entry of their list.

        Returns:
            The items that change the entry's score, the strongest first, each with how much lower the score would be
            without what the item adds to each member. They need not sum to the score.
        """
        users = np.array([user], np.int32)
        if item == UNKNOWN or not row_counts(self.ratings, self.unrated, users)[0]:
            return NO_CONTRIBUTIONS
        ratings = self.ratings.of_users(users)
        unrated = self.unrated.of_users(users)
        own = np.union1d(ratings.items, unrated.items)
        # A column for each own item, and a last one that stays as it is.
        entry = shortlists.of_counts(np.array([1]), np.array([item], np.int32), self.ratings.n_items)
        table = np.repeat(self.features(users, entry), len(own) + 1, axis=1)
        for row, name in zip(table, self.blend.features, strict=True):
            member = self.members.get(name.removeprefix(MEMBER))
            if isinstance(member, RankingMember):
                added = member.contributions(ratings, unrated, item)
                np.subtract.at(row, np.searchsorted(own, added.items), added.amounts)
        scores = self.blend.scores(table)
        amounts = scores[-1] - scores[:-1]
        order = np.argsort(-amounts, kind="stable")
        order = order[amounts[order] != 0]
        return Contributions(own[order], amounts[order])

    def similarities(self, item: int) -> FloatsOut | None:
        """How alike this item and each item are, by the member that relates it to the most others; None if none does.

        Among members that relate it to at least a hundred, the first is taken.
        """
        found = [
            member.item_similarities(item) for member in self.members.values() if isinstance(member, RankingMember)
        ]
        useful = [row for row in found if row is not None and (row > 0).any()]
        return max(useful, key=lambda row: min(int(np.count_nonzero(row > 0)), _ENOUGH_SIMILAR), default=None)

    def seen(self, users: Ints) -> Interactions:
        """What each of these users has rated or has an event for."""
        return shortlists.side_by_side(shortlists.rows_of(self.ratings, users), shortlists.rows_of(self.unrated, users))

    def propose(self, users: Ints, n: int, allowed: Allowed, others: IntMatrix | None = None) -> Interactions:
        """Each user's shortlist for a list of `n`: the members' best items, and enough popular ones to fill it.

        `others` has a row of further items for each user, which join the shortlist where they are allowed.
        """
        proposals = [self.popular.best_items(users, n, allowed)]
        if others is not None:
            proposals.append(shortlists.where_allowed(others, allowed))
        for name, count in self._proposal_counts(n).items():
            member = self.members[name]
            assert isinstance(member, RankingMember)
            proposals.append(member.best_items(users, count, allowed))
        return shortlists.united(proposals, self.popular)

    def features(self, users: Ints, asked: Interactions) -> MatrixOut:
        """The blend's features, a row each, for the items that are asked about for each of these users."""
        of_users = user_features(self.ratings, self.unrated, users, self.popular.present)
        return feature_table(self.blend.features, self.members, of_users, users, asked)

    def shortlist_size(self, n: int) -> int:
        """The most candidates that `propose` gives a user."""
        return n + sum(self._proposal_counts(n).values())

    @cached_property
    def _of_popular(self) -> "Ranker":
        return replace(self, members={"popular": self.popular}, blend=RankingBlend.of_one("popular"))

    def _proposal_counts(self, n: int) -> dict[str, int]:
        """A longer list needs more candidates, though fewer for each of its places."""
        growth = max(1, (n / USUAL_LENGTH + 1) / 2)
        if len(self.blend.features) == 1:
            growth = n / USUAL_LENGTH
        counts = {name: math.ceil(count * growth) for name, count in self.blend.proposals.items()}
        return {name: min(count, self.ratings.n_items) for name, count in counts.items() if count}

    def _request(
        self, users: Ints, n: int, items: Items | None, exclude: Items | None, include_seen: bool, exhaustive: bool
    ) -> _Request:
        for per_user in (items, exclude):
            if isinstance(per_user, Interactions) and per_user.n_users != len(users):
                raise ValueError(f"there are {len(users)} users, but items for {per_user.n_users}")
        mask = np.ones(self.ratings.n_items, bool)
        excluded = Interactions.none(len(users), len(mask))
        if isinstance(items, np.ndarray):
            mask[:] = False
            mask[items[items != UNKNOWN]] = True
        if isinstance(exclude, np.ndarray):
            mask[exclude[exclude != UNKNOWN]] = False
        elif exclude is not None:
            excluded = exclude.select(exclude.items != UNKNOWN)
        candidates = items if isinstance(items, Interactions) else None
        few = np.count_nonzero(mask) <= _FEW_ITEMS * self.shortlist_size(n)
        exhaustive = bool(exhaustive or few or not self.blend.proposals)
        return _Request(users, min(n, len(mask)), mask, candidates, excluded, include_seen, exhaustive)

    def _fill(self, request: _Request, rows: np.ndarray, lists: Lists) -> None:
        """Write these rows of the lists."""
        if request.candidates is not None:
            pairs = int(request.candidates.user_counts[rows].sum())
        elif request.exhaustive:
            pairs = len(rows) * int(np.count_nonzero(request.mask))
        else:
            pairs = len(rows) * self.shortlist_size(request.n)

        def fill_part(part: np.ndarray) -> None:
            found = self._lists(request.take(part))
            lists.items[part, : request.n] = found.items
            lists.scores[part, : request.n] = found.scores

        parallel_map(fill_part, cut_into_parts(rows, pairs))

    def _lists(self, request: _Request) -> Lists:
        excluded = request.excluded
        if not request.include_seen:
            excluded = shortlists.side_by_side(excluded, self.seen(request.users))
        allowed = Allowed.of(excluded, request.mask)
        if request.candidates is not None:
            asked = shortlists.among(request.candidates, allowed, self.popular)
        elif request.exhaustive:
            asked = shortlists.everything(allowed, self.popular)
        else:
            asked = self.propose(request.users, request.n, allowed)
        return shortlists.ordered(asked, self.blend.scores(self.features(request.users, asked)), request.n)
