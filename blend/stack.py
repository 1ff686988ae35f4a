"""The whole way from pairs to predictions: members, corrections, features and the blend."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blend.blender import Blend, Design
from blend.features import no_features, query_features
from blend.intervals import interval
from blend.predictor import Predictor, has_time
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints, Matrix

_PAIRS_AT_ONCE = 2**20


def unit_rows(matrix: Matrix) -> Matrix:
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + np.float32(1e-20))


@dataclass(frozen=True)
class Blends:
    """Queries without a time get weights and intervals of their own, since their columns know less."""

    undated: Blend
    dated: Blend

    def parts(self, timed: np.ndarray) -> list[tuple[Blend, np.ndarray | slice]]:
        if timed.all() or not timed.any():
            return [(self.dated if timed.any() else self.undated, slice(None))]
        return [(self.dated, timed), (self.undated, ~timed)]

    def predict(self, design: Design, timed: np.ndarray, bounds: tuple[float, float]) -> Floats:
        predictions = np.empty(len(design), np.float32)
        for blend, rows in self.parts(timed):
            predictions[rows] = blend.predict(design.take(rows))
        return np.clip(predictions, *bounds)


@dataclass(frozen=True)
class Stack:
    ratings: RatingMatrix
    unrated: Interactions
    predictors: Mapping[str, Predictor]  # each after its base
    item_features: Matrix
    blends: Blends
    bounds: tuple[float, float]

    def timed(self, pairs: Pairs) -> np.ndarray:
        return has_time(pairs) & self.ratings.dated

    def design(self, pairs: Pairs, with_features: bool = False) -> Design:
        blends = self.blends.dated, self.blends.undated
        pairs = pairs if self.ratings.dated else pairs.undated()
        wanted = {column for blend, _ in self.blends.parts(self.timed(pairs)) for column in blend.columns}
        columns = {
            name: column
            for predictor in self.predictors.values()
            if wanted.intersection(predictor.column_names())
            for name, column in predictor.columns(pairs).items()
        }
        if with_features or any(blend.uses_features for blend in blends):
            return Design(columns, query_features(pairs, self.ratings, self.item_features, *self.bounds))
        return Design(columns, no_features(len(pairs)))

    def predict(self, pairs: Pairs, level: float | None = None) -> Matrix:
        """A row of predictions and, given a level, rows of lower and upper bounds."""
        out = np.empty((1 if level is None else 3, len(pairs)), np.float32)
        # User by user, so that each one's residuals are worked out once however long the request is.
        order = pairs.order_by_user()
        for at in range(0, len(pairs), _PAIRS_AT_ONCE):
            rows = order[at : at + _PAIRS_AT_ONCE]
            part = pairs.take(rows)
            design, timed = self.design(part, with_features=level is not None), self.timed(part)
            out[0, rows] = predictions = self.blends.predict(design, timed, self.bounds)
            for blend, own in self.blends.parts(timed) if level is not None else ():
                out[1:, rows[own]] = interval(blend.state, predictions[own], design.features[own], level or 0)
        return np.clip(out, *self.bounds)

    def _by_weight(self) -> list[Predictor]:
        """Those that count most for undated queries come first."""
        blend = self.blends.undated
        weights = dict(zip(blend.columns, blend.state["weights"][0, 1:], strict=True))
        return sorted(self.predictors.values(), key=lambda predictor: -weights.get(predictor.name, 0))

    def score_all_items(self, users: Ints) -> Matrix | None:
        """Rough undated predictions, from the weightiest member that has a fast way to them."""
        return next((s for predictor in self._by_weight() if (s := predictor.score_all_items(users)) is not None), None)

    @cached_property
    def item_directions(self) -> Matrix | None:
        """Centred item factors of unit length, from the weightiest member that has any."""
        member = next((p.member for p in self._by_weight() if p.member.has_item_factors and not p.base), None)
        return None if member is None else unit_rows(member.item_factors() - member.item_factors().mean(axis=0))

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> "Stack":
        """The same model for other users, without retraining."""
        folded: dict[str, Predictor] = {}
        for name, predictor in self.predictors.items():
            folded[name] = predictor.fold_in(ratings, unrated, predictor.base and folded[predictor.base.name])
        return replace(self, ratings=ratings, unrated=unrated, predictors=folded)
