"""Lists of items for users, by their ids."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from blend.ranking.blend import USUAL_LENGTH
from blend.ranking.by_rating import by_predicted_rating, weighted_by_rating
from blend.ranking.features import row_counts
from blend.ranking.ranker import Items, Ranker
from blend.ranking.shortlists import Lists
from ensemble.data.ratings import Queries
from ensemble.data.reading import Input, id_column, queries_from_columns, read_selection
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.new_item_lists import NewItemLists, merged, predicted_ratings
from ensemble.serving.overlay import FoldedIn, Group
from ensemble.serving.served import Served
from members.data import UNKNOWN, Interactions
from members.kernels.threads import using_threads

Order = Literal["likely", "rating"]
Choice = Vocabulary | Queries  # items for all users, or for each user

_log = logging.getLogger("ensemble")


class ListRequest(NamedTuple):
    users: Vocabulary
    n: int
    candidates: Choice | None = None
    excluded: Choice | None = None
    include_seen: bool = False
    order: Order = "likely"
    exhaustive: bool = False


class Entries(NamedTuple):
    """A row for each entry of each list, user by user and best first."""

    users: np.ndarray  # numbers in the request
    items: np.ndarray  # positions
    scores: np.ndarray
    predictions: np.ndarray  # NaN from a model that predicts no ratings


def choice_of(given: Any, name: str, known_items: Vocabulary) -> Choice | None:
    """What a caller gave as candidates or exclusions: ids, a mapping from users to ids, or a table or file."""
    if given is None or isinstance(given, Vocabulary | Queries):
        return given
    if isinstance(given, Mapping):
        own = [id_column(items, name)[0].ids for items in given.values()]
        users = [user for user, items in zip(given, own, strict=True) for _ in items]
        return queries_from_columns(users, [item for items in own for item in items])
    if isinstance(given, os.PathLike | Input) or hasattr(given, "columns"):
        return read_selection(given, known_items, f"--{name}")
    return id_column(given, name)[0]


def _positions(choice: Choice | None, users: Vocabulary, base: Base) -> Items | None:
    if choice is None:
        return None
    if isinstance(choice, Vocabulary):
        return base.items.ids.positions(choice)
    pairs = choice.pairs_in(users, base.items.ids).undated()
    return Interactions.group(pairs.take(pairs.users != UNKNOWN), len(users), len(base.items))[0]


def _check_candidates(candidates: Choice, base: Base) -> None:
    ids = candidates if isinstance(candidates, Vocabulary) else candidates.item_ids
    unknown = np.count_nonzero(base.items.ids.positions(ids) == UNKNOWN)
    if unknown == len(ids) > 0:
        raise InputError(f"the model knows none of the candidate items, such as {ids.ids[0]!r}")
    if unknown:
        _log.warning("%s of the %s candidate items are unknown, and left out", unknown, len(ids))


def ranker_of(source: Base | FoldedIn, base: Base, order: Order = "likely") -> Ranker:
    if order == "rating":
        if source.stack is None:
            raise InputError("this model predicts no ratings, so it cannot order by them")
        return by_predicted_rating(source.ranker, source.stack)
    if base.stored_ranker.weighted_by_rating and source.stack:
        return weighted_by_rating(source.ranker, source.stack)
    return source.ranker


def _of_group(items: Items | None, group: Group) -> Items | None:
    return items.of_users(group.entries) if isinstance(items, Interactions) else items


def _between(items: Items | None, first: int, last: int) -> Items | None:
    """Those from `first` up to `last`, numbered from 0."""
    if items is None:
        return None
    if not isinstance(items, Interactions):
        return items[(items >= first) & (items < last)] - first
    own = items.select((items.items >= first) & (items.items < last))
    return replace(own, items=own.items - first, n_items=last - first)


def _by_attributes(base: Base, group: Group, users: Vocabulary) -> Iterator[tuple[Ranker, Group]]:
    """The group's users who have attributes and no rows, with a ranker of their own, if one can be made."""
    attributes = base.users.attributes
    if not attributes or not base.fitted_ranker:
        return
    from blend.ranking.newcomers import by_attributes

    in_catalogue = base.users.ids.positions(users)[group.entries]
    has_no_rows = row_counts(group.source.ratings, group.source.events, group.positions) == 0
    own = np.flatnonzero(has_no_rows & np.append(attributes.is_described, False)[in_catalogue])
    if len(own) and (ranker := by_attributes(base.ranker, attributes.take(in_catalogue[own]))):
        yield ranker, Group(group.source, group.entries[own], np.arange(len(own), dtype=np.int32))


def fitted_lists(base: Base, groups: list[Group], request: ListRequest) -> Lists:
    """Of the items that members were fitted on."""
    n_items = base.ratings.n_items
    candidates = _between(_positions(request.candidates, request.users, base), 0, n_items)
    excluded = _between(_positions(request.excluded, request.users, base), 0, n_items)
    rankers = [(ranker_of(group.source, base, request.order), group) for group in groups]
    if request.order == "likely":
        rankers += [own for group in groups for own in _by_attributes(base, group, request.users)]
    shape = len(request.users), min(request.n, n_items)
    lists = Lists(np.empty(shape, np.int32), np.empty(shape, np.float32))
    for ranker, group in rankers:
        own = ranker.top(
            group.positions,
            shape[1],
            items=_of_group(candidates, group),
            exclude=_of_group(excluded, group),
            include_seen=request.include_seen,
            exhaustive=request.exhaustive,
        )
        lists.items[group.entries] = own.items
        lists.scores[group.entries] = own.scores
    return lists


def _with_new_items(served: Served, groups: list[Group], request: ListRequest, lists: Lists) -> Lists:
    base = served.base
    span = served.new_items.first, len(base.items)
    candidates = _between(_positions(request.candidates, request.users, base), *span)
    excluded = _between(_positions(request.excluded, request.users, base), *span)
    if candidates is not None and not len(candidates):
        return lists
    own = NewItemLists(served, request.users, groups)
    n = min(request.n, len(served.new_items))
    if request.order == "rating":
        n = own.shortlist_size(n, request.exhaustive)
    items, chances = own.likeliest(n, candidates, excluded, request.include_seen, request.exhaustive)
    if request.order == "rating":
        return merged(lists, Lists(items, predicted_ratings(served, groups, items)), request.n)
    usual = ListRequest(request.users, USUAL_LENGTH)
    usual_lists = lists if request == usual else fitted_lists(base, groups, usual)
    return merged(lists, Lists(items, own.as_scores(chances, usual_lists)), request.n)


def top_lists(served: Served, groups: list[Group], request: ListRequest) -> Lists:
    """A row for each of the request's users."""
    if request.order not in ("likely", "rating"):
        raise InputError(f"order is likely or rating, not {request.order!r}")
    if request.candidates is not None:
        _check_candidates(request.candidates, served.base)
    with using_threads():
        lists = fitted_lists(served.base, groups, request)
        return _with_new_items(served, groups, request, lists) if len(served.new_items) else lists


def _warn_of_strangers(groups: list[Group], request: ListRequest) -> None:
    for group in groups:
        strangers = group.entries[group.positions == UNKNOWN]
        if len(strangers):
            what = "what is popular now" if request.order == "likely" else "the list of a new user"
            _log.warning("%s unknown users, such as %r, get %s", len(strangers), request.users.ids[strangers[0]], what)


def list_entries(served: Served, request: ListRequest) -> Entries:
    base = served.base
    groups = served.groups(request.users)
    lists = top_lists(served, groups, request)
    _warn_of_strangers(groups, request)
    is_filled = lists.items != UNKNOWN
    users = np.nonzero(is_filled)[0]
    items = lists.items[is_filled]
    scores = lists.scores[is_filled].astype(np.float64)
    if base.stack is None or base.scale is None:
        return Entries(users, items, scores, np.full(len(items), np.nan))
    if request.order == "rating":
        predictions = base.scale.to_ratings(lists.scores[is_filled])
        return Entries(users, items, predictions, predictions)
    return Entries(
        users, items, scores, base.scale.to_ratings(predicted_ratings(served, groups, lists.items)[is_filled])
    )
