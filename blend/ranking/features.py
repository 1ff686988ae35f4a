"""What the blend sees of a candidate: each member's score, and a few facts about the user."""

from collections.abc import Mapping, Sequence

import numpy as np

from members.contract import Member
from members.data import DAY, NO_TIME, Interactions, Pairs, RatingMatrix
from members.kernels.jit import Ints, MatrixOut

MEMBER = "member:"  # then its name: the member's score
USER_FEATURES = (
    "user:rows",  # how many ratings and events they have
    "user:idle_days",  # from their last row to the end of the training data
)


def feature_names(members: Sequence[str]) -> list[str]:
    return [*(MEMBER + name for name in members), *USER_FEATURES]


def members_in(features: Sequence[str]) -> list[str]:
    return [name.removeprefix(MEMBER) for name in features if name.startswith(MEMBER)]


def _last_times(rows: Interactions, users: Ints) -> np.ndarray:
    if not rows.dated:
        return np.full(len(users), NO_TIME)
    ends = rows.start[users + 1]
    return np.where(ends > rows.start[users], rows.times[ends - 1], NO_TIME).astype(np.int64)


def row_counts(ratings: RatingMatrix, unrated: Interactions, users: Ints) -> np.ndarray:
    """How many ratings and events each of these users has; none, if UNKNOWN."""
    counts = ratings.start[users + 1] - ratings.start[users] + unrated.start[users + 1] - unrated.start[users]
    return np.where(users >= 0, counts, 0)


def user_features(ratings: RatingMatrix, unrated: Interactions, users: Ints, present: int) -> dict[str, np.ndarray]:
    """Each of `USER_FEATURES` for users who are known. One without a dated row counts as active at present."""
    last_times = np.maximum(_last_times(ratings, users), _last_times(unrated, users))
    idle_days = np.where(last_times == NO_TIME, 0, np.maximum(present - last_times, 0) / DAY)
    return {"user:rows": row_counts(ratings, unrated, users), "user:idle_days": idle_days}


def feature_table(
    features: Sequence[str],
    members: Mapping[str, Member],
    of_users: Mapping[str, np.ndarray],
    users: Ints,
    shortlists: Interactions,
) -> MatrixOut:
    """A row per feature, and a column per row of the users' shortlists."""
    pairs = Pairs(np.repeat(users, shortlists.user_counts), shortlists.items)
    table = np.empty((len(features), len(pairs)), np.float32)
    for row, name in zip(table, features, strict=True):
        if name.startswith(MEMBER):
            row[:] = members[name.removeprefix(MEMBER)].predict(pairs)
        else:
            row[:] = np.repeat(of_users[name].astype(np.float32), shortlists.user_counts)
    return table
