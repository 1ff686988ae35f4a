"""Predicted ratings for pairs of ids."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blend.questions import last_times
from blend.stack import Stack
from ensemble.data.ratings import Queries
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.served import Served
from members.data import NO_TIME, UNKNOWN, Pairs

MANY_PAIRS = 100  # so many without one known id are a mistake, not a cold start
_log = logging.getLogger("ensemble")


class Located(NamedTuple):
    """Some rows of a request, in the positions of the stack that answers them."""

    stack: Stack
    rows: np.ndarray
    pairs: Pairs


def locate(served: Served, queries: Queries) -> list[Located]:
    base = served.base
    if base.stack is None:
        raise InputError("this model was fitted for lists alone, so it predicts no ratings; use recommend")
    items = base.items.ids.positions(queries.item_ids)
    located = []
    for group in served.groups(queries.user_ids):
        is_in_group = np.zeros(len(queries.user_ids), bool)
        is_in_group[group.entries] = True
        users = np.empty(len(queries.user_ids), np.int32)
        users[group.entries] = group.positions
        rows = np.flatnonzero(is_in_group[queries.pairs.users])
        asked = queries.pairs.take(rows)
        pairs = Pairs(users[asked.users], items[asked.items], asked.times)
        stack = served.new_items.stack_for(group, pairs.items)
        if group.source is not base and pairs.dated:  # a time says nothing about a user whose ratings came without any
            pairs = replace(pairs, times=pairs.times * (last_times(stack.ratings, pairs.users) != NO_TIME))
        located.append(Located(stack, rows, pairs))
    return located


def report_unknown(base: Base, queries: Queries, located: list[Located], warn: bool = True) -> None:
    """Warn of unknown ids, or refuse a long request that has no other."""
    users = sum(np.count_nonzero(part.pairs.users == UNKNOWN) for part in located)
    items = sum(np.count_nonzero(part.pairs.items == UNKNOWN) for part in located)
    total = len(queries)
    if users == items == total >= MANY_PAIRS:
        cause = "are they positions or row numbers, rather than ids?"
        if (base.items.ids.positions(queries.user_ids) != UNKNOWN).mean() > 0.5:
            cause = "the user and item columns seem to be swapped."
        raise InputError(
            f"the model knows no user and no item of these {total:,} pairs: {cause} It was asked about user "
            f"{queries.user_ids.ids[0]!r} and item {queries.item_ids.ids[0]!r}, and knows ids like "
            f"{base.users.ids.ids[0]!r} and {base.items.ids.ids[0]!r}"
        )
    if warn and (users or items):
        _log.warning(
            "Of %s pairs, %s (%.1f%%) have an unknown user and %s (%.1f%%) an unknown item; those count as new ones",
            *(total, users, 100 * users / total, items, 100 * items / total),
        )


def predictions(base: Base, located: list[Located]) -> np.ndarray:
    assert base.scale
    working = np.empty(sum(len(part.rows) for part in located), np.float32)
    for stack, rows, pairs in located:
        working[rows] = stack.predict(pairs)
    return base.scale.to_ratings(working)


def intervals(base: Base, located: list[Located], level: float) -> dict[str, np.ndarray]:
    """The columns prediction, lower and upper."""
    assert base.stack and base.scale
    if not 0 < level < 1:
        raise InputError(f"an interval's level is between 0 and 1, such as 0.9, not {level}")
    if not base.stack.blends.undated.has_intervals:
        raise InputError("intervals are calibrated on a probe, and this model had none; use fit instead of train")
    working = np.empty((3, sum(len(part.rows) for part in located)), np.float32)
    for stack, rows, pairs in located:
        working[:, rows] = stack.predict_interval(pairs, base.scale.tails(level))
    predicted = base.scale.to_ratings(working[0])
    lower, upper = base.scale.to_interval(working[1:], level)
    return {"prediction": predicted, "lower": np.minimum(lower, predicted), "upper": np.maximum(upper, predicted)}
