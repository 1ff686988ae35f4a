"""The model that users hold."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from blend.features import typical_rating
from blend.stack import Stack, unit_rows
from ensemble.data.ratings import Queries
from ensemble.data.reading import id_column, queries_from_columns, read_ratings
from ensemble.data.scale import Scale
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.serving.cohort import Cohort, History, locate
from ensemble.serving.explanation import Explanation, member_shares, rating_effects
from ensemble.serving.ranking import Order, Ranker
from members.data import NO_TIME, UNKNOWN, Pairs
from members.kernels.threads import using_threads
from members.picks import LazyPicks

if TYPE_CHECKING:
    import pandas as pd

_MANY_PAIRS = 100  # so many without one known id are a mistake, not a cold start
_log = logging.getLogger("ensemble")


def _table(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns)


def _check_count(n: int) -> None:
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n must be a whole number from 1, not {n!r}")


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Predicts ratings and recommends items. Ids are text; `12` and `12.0` mean `"12"`. It never changes."""

    item_ids: Vocabulary
    scale: Scale
    cohorts: tuple[Cohort, ...]  # the users from training, then each group that was folded in
    titles: Mapping[str, str]
    picks: LazyPicks

    @staticmethod
    def of(
        user_ids: Vocabulary,
        item_ids: Vocabulary,
        scale: Scale,
        stack: Stack,
        titles: Mapping[str, str],
        picks: np.ndarray | None = None,
    ) -> "Model":
        return Model(
            item_ids, scale, (Cohort(user_ids, stack),), titles, LazyPicks(stack.ratings, stack.unrated, picks)
        )

    @property
    def users(self) -> list[str]:
        return list(dict.fromkeys(user for cohort in self.cohorts for user in cohort.user_ids.ids))

    @property
    def items(self) -> list[str]:
        return list(self.item_ids.ids)

    def __repr__(self) -> str:
        members = ", ".join(self.cohorts[0].stack.predictors)
        return f"<Model of {members}: {len(self.users):,} users, {len(self.item_ids):,} items>"

    def predict(self, users: Any, items: Any, times: Any = None) -> np.ndarray:
        """One rating per pair, within the scale. An unknown user or item counts as an average one."""
        return self.answer(queries_from_columns(users, items, times))[0]

    def predict_interval(self, users: Any, items: Any, times: Any = None, level: float = 0.9) -> "pd.DataFrame":
        """A table of prediction, lower and upper. About `level` of the true ratings lie between the last two."""
        rows = self.answer(queries_from_columns(users, items, times), level)
        return _table(dict(zip(("prediction", "lower", "upper"), rows, strict=True)))

    def answer(self, queries: Queries, level: float | None = None) -> np.ndarray:
        """A row of predictions and, given a level, rows of lower and upper bounds."""
        if level is not None and not 0 < level < 1:
            raise InputError(f"an interval's level is between 0 and 1, such as 0.9, not {level}")
        if level is not None and "error_quantiles" not in self.cohorts[0].stack.blends.undated.state:
            raise InputError("intervals are calibrated on a probe, and this model had none; use fit instead of train")
        parts = self._by_cohort(queries)
        self._report_unknown(queries, [pairs for _, _, pairs in parts])
        out = np.empty((1 if level is None else 3, len(queries)), np.float32)
        for cohort, rows, pairs in parts:
            out[:, rows] = cohort.stack.predict(pairs, level)
        return self.scale.to_ratings(out)

    def _by_cohort(self, queries: Queries) -> list[tuple[Cohort, np.ndarray, Pairs]]:
        items, parts = self.item_ids.positions(queries.item_ids), []
        for cohort, entries, positions in locate(self.cohorts, queries.user_ids):
            here, users = np.zeros(len(queries.user_ids), bool), np.empty(len(queries.user_ids), np.int32)
            here[entries], users[entries] = True, positions
            rows = np.flatnonzero(here[queries.pairs.users])
            asked, ratings = queries.pairs.take(rows), cohort.stack.ratings
            pairs = Pairs(users[asked.users], items[asked.items], asked.times)
            if cohort is not self.cohorts[0] and pairs.dated and ratings.dated:
                # A time says nothing about a user whose ratings came without any.
                latest = ratings.times[ratings.start[pairs.users + 1] - 1] * (ratings.user_counts[pairs.users] > 0)
                pairs = replace(pairs, times=pairs.times * (latest != NO_TIME))
            parts.append((cohort, rows, pairs))
        return parts

    def _report_unknown(self, queries: Queries, parts: list[Pairs]) -> None:
        users, items = (
            sum(np.count_nonzero(getattr(pairs, side) == UNKNOWN) for pairs in parts) for side in ("users", "items")
        )
        if users == items == len(queries) >= _MANY_PAIRS:
            swapped = (self.item_ids.positions(queries.user_ids) != UNKNOWN).mean() > 0.5
            cause = (
                "the user and item columns seem to be swapped."
                if swapped
                else "are they positions or row numbers, rather than ids?"
            )
            raise InputError(
                f"the model knows no user and no item of these {len(queries):,} pairs: {cause} It was asked about user "
                f"{queries.user_ids.ids[0]!r} and item {queries.item_ids.ids[0]!r}, and knows ids like "
                f"{self.cohorts[0].user_ids.ids[0]!r} and {self.item_ids.ids[0]!r}"
            )
        if users or items:
            message = "Of %s pairs, %s (%.1f%%) have an unknown user and %s (%.1f%%) an unknown item"
            message += "; those count as average ones"
            _log.warning(message, len(queries), users, 100 * users / len(queries), items, 100 * items / len(queries))

    def recommend(
        self, users: Any = None, n: int = 10, *, items: Any = None, order: Order = "likely", exhaustive: bool = False
    ) -> "pd.DataFrame":
        """A table of user, item and prediction, with titles if the model has any: each user's best `n` unrated items.

        `users` is one id, several, or None for all. `items` limits the candidates. The order `likely` weighs the
        predicted rating by the chance that the user picks the item; `rating` is by prediction alone. `exhaustive`
        puts every item through the whole blend, and not just a shortlist.
        """
        return _table(self.top_items(users, n, items=items, order=order, exhaustive=exhaustive))

    def top_items(
        self, users: Any, n: int, *, items: Any = None, order: Order = "likely", exhaustive: bool = False
    ) -> dict[str, np.ndarray]:
        """`recommend`, as plain columns."""
        _check_count(n)
        if order not in ("likely", "rating"):
            raise InputError(f"order is likely or rating, not {order!r}")
        user_ids = Vocabulary(self.users) if users is None else id_column(users, "users")[0]
        allowed = self._candidates(items)
        width = min(n, int(allowed.sum()))
        best, predictions = np.empty((len(user_ids), width), np.int32), np.empty((len(user_ids), width), np.float32)
        with using_threads():
            for cohort, entries, positions in locate(self.cohorts, user_ids):
                if strangers := [user_ids.ids[entry] for entry in entries[positions == UNKNOWN]]:
                    _log.warning(
                        "%s unknown users, such as %r, get the list of an average user", len(strangers), strangers[0]
                    )
                ranker = Ranker(cohort.stack, self.picks.get() if order == "likely" else None, allowed, n, exhaustive)
                best[entries], predictions[entries] = ranker.top(positions)
        real = best >= 0
        listed = user_ids.texts(np.nonzero(real)[0])
        return self._with_titles(
            {
                "user": listed,
                "item": self.item_ids.texts(best[real]),
                "prediction": self.scale.to_ratings(predictions[real]),
            }
        )

    def _candidates(self, items: Any) -> np.ndarray:
        if items is None:
            return self.cohorts[0].stack.item_features[:-1, 0] > 0
        ids = id_column(items, "items")[0]
        positions, allowed = self.item_ids.positions(ids), np.zeros(len(self.item_ids), bool)
        allowed[positions[positions != UNKNOWN]] = True
        if ids and not allowed.any():
            raise InputError(f"the model knows none of the candidate items, such as {ids.ids[0]!r}")
        if unknown := np.count_nonzero(positions == UNKNOWN):
            _log.warning("%s of the %s candidate items are unknown, and left out", unknown, len(ids))
        return allowed

    def _with_titles(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        titles = (
            {"title": np.array([self.titles.get(item, "") for item in columns["item"]], object)} if self.titles else {}
        )
        return columns | titles

    def with_titles(self, titles: Any) -> "Model":
        """The same model, showing these titles: a file, a table or a mapping from item to title."""
        from ensemble.data.reading import read_titles

        return replace(self, titles=read_titles(titles))

    def similar_items(self, item: Any, n: int = 10) -> "pd.DataFrame":
        """A table of item and similarity: the cosine of their factors, discounted for items with few ratings."""
        _check_count(n)
        ids, stack = id_column(item, "item")[0], self.cohorts[0].stack
        if len(ids) != 1 or (position := self.item_ids.positions(ids)[0]) == UNKNOWN:
            raise InputError(f"the model does not know the item {item!r}")
        directions = (
            unit_rows(self.picks.get().table[:, 1:]) if stack.item_directions is None else stack.item_directions
        )
        counts = np.expm1(stack.item_features[:-1, 0])
        similarity = directions @ directions[position] * counts / (counts + min(10, np.median(counts) / 4) + 1e-9)
        best = np.argsort(-similarity, kind="stable")
        best = best[(best != position) & (counts[best] > 0)][:n]
        return _table(
            self._with_titles({"item": self.item_ids.texts(best), "similarity": similarity[best].astype(float)})
        )

    def with_ratings(self, ratings: Any) -> "Model":
        """A new model that also knows these ratings, of new users or old, without retraining.

        It takes whatever `ensemble.read` takes. A new rating of a pair replaces the old one. Ratings of items that
        the model does not know are left out, and counted in a warning.
        """
        new = read_ratings(ratings)
        pairs, unrated = (new.pairs_in(new.user_ids, self.item_ids, part) for part in (new.pairs, new.unrated))
        known, low, high = pairs.items != UNKNOWN, self.scale.low, self.scale.high
        if not known.any():
            raise InputError(
                f"the model knows none of the items rated, such as {new.item_ids.ids[0]!r}; new items need a new fit"
            )
        if not known.all():
            _log.warning(
                "%s of the %s new ratings are of unknown items, and left out", np.count_nonzero(~known), len(new)
            )
        if len(outside := np.flatnonzero(np.abs(new.values - (low + high) / 2) > high - low)) and high > low:
            user, item = new.user_ids.ids[new.pairs.users[outside[0]]], new.item_ids.ids[new.pairs.items[outside[0]]]
            raise InputError(
                f"user {user!r} rates item {item!r} {new.values[outside[0]]:g}, "
                f"far outside the scale {low:g} to {high:g}"
            )
        history = History.of(self.cohorts, new.user_ids).followed_by(unrated.take(unrated.items != UNKNOWN), None)
        history = history.followed_by(pairs.take(known), self.scale.to_working(new.values[known]))
        with using_threads():
            return replace(self, cohorts=(*self.cohorts, history.folded_into(self.cohorts[0].stack, new.user_ids)))

    def explain(self, user: Any, item: Any, time: Any = None, n: int = 5) -> Explanation:
        """Each member's share of one prediction, and the `n` of the user's own ratings that moved it most."""
        _check_count(n)
        queries = queries_from_columns(user, item, time)
        if len(queries) != 1:
            raise InputError("explain takes one user and one item")
        prediction, [(cohort, _, pair)], scale = float(self.answer(queries)[0, 0]), self._by_cohort(queries), self.scale
        with using_threads():
            shares, (rows, effects) = member_shares(cohort.stack, pair), rating_effects(cohort.stack, pair)
        names, own, weights, contributions = map(np.array, zip(*shares, strict=True))
        members = {
            "member": names,
            "prediction": scale.shift + scale.factor * own,
            "weight": weights,
            "contribution": scale.factor * contributions,
        }
        most, history = np.argsort(-np.abs(effects), kind="stable")[:n], cohort.stack.ratings
        ratings = {
            "item": self.item_ids.texts(history.items[rows[most]]),
            "rating": (scale.shift + scale.factor * history.values[rows[most]].astype(float)).round(5),
            "effect": scale.factor * effects[most].astype(float),
        }
        baseline = scale.shift + scale.factor * typical_rating(cohort.stack.item_features)[0]
        return Explanation(prediction, baseline, _table(members), _table(self._with_titles(ratings)))

    def save(self, folder: str | Path) -> None:
        """Into a folder, replacing a model that is there. **The model holds its users' ratings.**"""
        from ensemble.serving.saving import save

        save(self, Path(folder))
