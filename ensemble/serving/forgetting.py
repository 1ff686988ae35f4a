"""Taking users out of a model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from blend.predictor import Predictor
from blend.ranking.ranker import Ranker
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.storage.arrays import StoredMember, restore_predictors
from members.contract import Member
from members.data import Interactions, RatingMatrix
from members.kernels.jit import Ints


def _member_of(name: str, member: Member, users: Ints, rated: Interactions) -> Member:
    try:
        kept = member.of_users(users, rated)
        return type(member).restore(kept.settings, rated, kept.state)
    except ValueError as error:
        raise InputError(f"the member {name!r} cannot forget a user, since {error}; fit the model again") from None


def _predictors_of(
    predictors: Mapping[str, Predictor], users: Ints, ratings: RatingMatrix, unrated: Interactions
) -> dict[str, Predictor]:
    kept = [replace(one, member=_member_of(name, one.member, users, ratings)) for name, one in predictors.items()]
    return restore_predictors([StoredMember.of(one) for one in kept], ratings, unrated)


def base_without(base: Base, ids: Vocabulary) -> Base:
    """The others keep their predictions and their lists."""
    kept = np.setdiff1d(np.arange(len(base.users), dtype=np.int32), base.users.ids.positions(ids))
    users = kept[kept < base.ratings.n_users]
    if len(users) == base.ratings.n_users:
        return base if len(kept) == len(base.users) else base.with_catalogues(users=base.users.take(kept))
    ratings = base.ratings.of_users(users)
    events = base.events.of_users(users)
    if not len(ratings) and (base.fitted_stack or not len(events)):
        raise InputError("no rows would be left without these users; delete the model instead")

    stack = base.fitted_stack
    if stack:
        unrated = stack.unrated.of_users(users)
        predictors = _predictors_of(stack.predictors, users, ratings, unrated)
        baseline = stack.baseline and stack.baseline.of_users(users, ratings)
        stack = replace(stack, ratings=ratings, unrated=unrated, predictors=predictors, baseline=baseline)
    stored = base.stored_ranker
    members = {name: _member_of(name, member, users, ratings) for name, member in stored.ranker.members.items()}
    stored = stored._replace(ranker=Ranker(ratings, events, members, stored.ranker.blend))
    return Base(base.users.take(kept), base.items, base.scale, ratings, events, stack, stored)
