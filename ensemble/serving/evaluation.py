"""A model's figures on held-out rows, beside those of plain baselines."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from blend.ranking.blend import RankingBlend
from blend.ranking.features import row_counts
from blend.ranking.metrics import list_metrics
from blend.ranking.ranker import Ranker
from ensemble.data.ratings import Queries, Ratings
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.lists import ListRequest, top_lists
from ensemble.serving.overlay import Group, rows_of_users
from ensemble.serving.prediction import Located, intervals, locate, predictions, report_unknown
from ensemble.serving.served import Served
from members.baselines.shrunk import Baseline
from members.contract import Training
from members.data import Interactions, Pairs, rmse
from members.kernels.threads import using_threads
from members.registry import find_member

LEVEL = 0.9  # of the intervals whose coverage is measured
GROUPS = ("all", "known", "new users", "new items")
MODEL = "model"
_RATING_BASELINES = ("mean", "biases")
_LIST_BASELINES = ("popular", "recently-popular")

_log = logging.getLogger("ensemble")


class Figures(NamedTuple):
    """One predictor's, on one group of the held-out rows. A figure that does not apply is None."""

    group: str
    predictor: str
    rows: int = 0  # the ratings that the next three are over
    rmse: float | None = None
    mae: float | None = None
    coverage: float | None = None
    users: int = 0  # the lists that the next three are over
    ndcg: float | None = None
    recall: float | None = None
    mrr: float | None = None


class _Held(NamedTuple):
    """The held-out ratings and then the events."""

    queries: Queries
    values: np.ndarray  # NaN for an event
    is_new_user: np.ndarray
    is_new_item: np.ndarray

    def take(self, rows: np.ndarray) -> "_Held":
        return _Held(self.queries.take(rows), self.values[rows], self.is_new_user[rows], self.is_new_item[rows])

    def in_group(self, group: str) -> np.ndarray:
        masks = {"known": ~self.is_new_user & ~self.is_new_item, "new users": self.is_new_user}
        masks |= {"new items": self.is_new_item, "all": np.ones(len(self.values), bool)}
        return masks[group]


def _unseen_rows(served: Served, held_out: Ratings) -> _Held:
    """Pairs that the model has trained on would flatter it, and are never listed."""
    base = served.base
    queries = Queries(held_out.user_ids, held_out.item_ids, held_out.pairs.followed_by(held_out.unrated))
    values = np.concatenate([held_out.values, np.full(len(held_out.unrated), np.nan, np.float32)])
    pairs = queries.pairs_in(held_out.user_ids, base.items.ids)
    is_event = np.isnan(values)
    has_rows = np.zeros(len(held_out.user_ids), bool)
    is_seen = np.zeros(len(values), bool)
    for source, entries, positions in served.groups(held_out.user_ids):
        has_rows[entries] = row_counts(source.ratings, source.events, positions) > 0
        for history, counts in ((source.ratings, True), (source.events, is_event)):
            own = rows_of_users(history, positions).pairs
            is_seen |= counts & np.isin(pairs.keys(), Pairs(entries.astype(np.int32)[own.users], own.items).keys())
    for later, counts in zip(served.new_items.met_by(held_out.user_ids), (True, is_event), strict=True):
        is_seen |= counts & np.isin(pairs.keys(), Pairs(later.users(), later.items + served.new_items.first).keys())
    if is_seen.all():
        raise InputError(f"the model has trained on all {len(values):,} of these pairs; evaluate it on other rows")
    if is_seen.any():
        _log.warning("The model has trained on %s of the %s pairs, so those are left out", is_seen.sum(), len(values))
    item_rows = np.pad(base.ratings.item_counts + base.events.item_counts, (0, len(served.new_items) + 1))
    return _Held(queries, values, ~has_rows[pairs.users], item_rows[pairs.items] == 0).take(~is_seen)


def _baseline_predictions(base: Base, located: list[Located]) -> dict[str, np.ndarray]:
    assert base.stack and base.scale
    fitted = base.stack.baseline or Baseline.of(base.ratings)
    working = np.empty(sum(len(part.rows) for part in located), np.float32)
    for stack, rows, pairs in located:
        own = fitted if stack.ratings is base.stack.ratings else fitted.fold_in(stack.ratings, stack.unrated)
        working[rows] = own.predict(pairs.within(stack.ratings))
    mean = np.full(len(working), base.ratings.mean, np.float32)
    return dict(zip(_RATING_BASELINES, map(base.scale.to_ratings, (mean, working)), strict=True))


def _rating_figures(served: Served, held: _Held) -> Iterator[Figures]:
    base = served.base
    held = held.take(~np.isnan(held.values))
    if base.stack is None or not len(held.values):
        return
    located = locate(served, held.queries)
    report_unknown(base, held.queries, located, warn=False)
    is_covered = None
    if base.stack.blends.undated.has_intervals:
        own, lower, upper = intervals(base, located, LEVEL).values()
        is_covered = (lower.astype(np.float32) <= held.values) & (held.values <= upper.astype(np.float32))
    else:
        own = predictions(base, located)

    for predictor, predicted in ({MODEL: own} | _baseline_predictions(base, located)).items():
        for group in GROUPS:
            rows = np.flatnonzero(held.in_group(group))
            if len(rows):
                yield Figures(
                    group,
                    predictor,
                    rows=len(rows),
                    rmse=rmse(predicted[rows], held.values[rows]),
                    mae=float(np.abs(predicted[rows] - held.values[rows]).mean()),
                    coverage=float(is_covered[rows].mean()) if is_covered is not None and predictor == MODEL else None,
                )


def _baseline_lists(name: str, base: Base, groups: list[Group], shape: tuple[int, ...]) -> np.ndarray:
    entry = find_member(name)
    member = entry.member_class.fit(entry.settings(ratings="ignored"), Training(base.ratings, base.events))
    lists = np.empty(shape, np.int32)
    for source, entries, positions in groups:
        ranker = Ranker(source.ratings, source.events, {name: member}, RankingBlend.of_one(name))
        lists[entries] = ranker.top(positions, shape[1]).items
    return lists


def _list_figures(served: Served, held: _Held, n: int, liked: float) -> Iterator[Figures]:
    """A list is judged if its user has a relevant item. New users' lists count only in their own group."""
    base = served.base
    held = held.take(~(held.values < np.float32(liked)))
    if not len(held.values):
        return
    user_ids, users = held.queries.user_ids.renumbered(held.queries.pairs.users)
    items = base.items.ids.positions(held.queries.item_ids)[held.queries.pairs.items]
    groups = served.groups(user_ids)
    lists = {MODEL: top_lists(served, groups, ListRequest(user_ids, n)).items}
    is_dated = base.ratings.dated or base.events.dated
    for name in _LIST_BASELINES if is_dated else _LIST_BASELINES[:1]:
        lists[name] = _baseline_lists(name, base, groups, lists[MODEL].shape)

    for group in GROUPS:
        rows = held.in_group(group) & (held.is_new_user == (group == "new users"))
        relevant = Interactions.group(Pairs(users[rows], items[rows]), len(user_ids), len(base.items))[0]
        for predictor, own in lists.items() if rows.any() else ():
            metrics = list_metrics(own, relevant, len(base.items))
            yield Figures(
                group,
                predictor,
                users=int(np.count_nonzero(relevant.user_counts)),
                ndcg=float(np.nanmean(metrics.ndcg)),
                recall=float(np.nanmean(metrics.recall)),
                mrr=float(np.nanmean(metrics.mrr)),
            )


def as_json(figures: list[Figures], n: int) -> dict[str, Any]:
    """The model's figures on all rows, and under `groups` everyone's."""
    overall = next((one for one in figures if (one.group, one.predictor) == ("all", MODEL)), Figures("all", MODEL))
    headline = {name: value for name, value in overall._asdict().items() if name not in ("group", "predictor")}
    return headline | {"n": n, "level": LEVEL, "groups": [one._asdict() for one in figures]}


def evaluate(served: Served, held_out: Ratings, n: int, liked: float | None) -> list[Figures]:
    """By group, and within each the model first. Ratings from `liked` up, and all events, are relevant to lists."""
    if liked is None:
        liked = served.base.scale.liked if served.base.scale else -np.inf
    with using_threads():
        held = _unseen_rows(served, held_out)
        merged = {(one.group, one.predictor): one for one in _rating_figures(served, held)}
        for one in _list_figures(served, held, n, liked):
            of_ratings = merged.get((one.group, one.predictor), one)
            merged[one.group, one.predictor] = of_ratings._replace(
                users=one.users, ndcg=one.ndcg, recall=one.recall, mrr=one.mrr
            )
    return sorted(merged.values(), key=lambda one: GROUPS.index(one.group))
