"""The whole way from pairs to predicted ratings: members, corrections, features and the blends."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blend.blender import BASELINE, Blend, Bounds, Columns, Design
from blend.features import no_features, query_features
from blend.intervals import interval
from blend.new_items import FoldedItems, Predict
from blend.predictor import Predictor
from blend.questions import Question, last_times
from blend.routing import Blends
from members.attributes import Attributes
from members.contract import Member
from members.data import UNKNOWN, Interactions, Pairs, RatingMatrix, Side
from members.kernels.jit import Floats, Ints, Matrix

_PAIRS_AT_ONCE = 2**20


def unit_rows(matrix: Matrix) -> Matrix:
    return matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + np.float32(1e-20))


@dataclass(frozen=True)
class Stack:
    ratings: RatingMatrix
    unrated: Interactions
    predictors: Mapping[str, Predictor]  # each after its base
    baseline: Member | None  # if a blend needs it
    item_features: Matrix
    blends: Blends
    bounds: Bounds
    folded_items: Sequence[FoldedItems] = ()

    def design(self, blend: Blend, pairs: Pairs, with_features: bool = False) -> Design:
        """What the blend needs to know of these pairs."""
        described = pairs if blend.dated else pairs.undated()
        pairs = described.within(self.ratings)
        needed = set(blend.needed_columns)
        columns: Columns = {}
        for name, predictor in self.predictors.items():
            if needed.intersection(predictor.column_names()[1:]):
                columns |= predictor.columns(pairs)
            elif name in needed:
                columns[name] = predictor.predict(described if predictor.member.describes_newcomers else pairs)
        if BASELINE in needed and self.baseline:
            columns[BASELINE] = self.baseline.predict(pairs)
        if with_features or blend.uses_features:
            return Design(columns, query_features(pairs, self.ratings, self.item_features, *self.bounds))
        return Design(columns, no_features(len(pairs)))

    def parts(self, pairs: Pairs) -> Iterator[tuple[Blend, np.ndarray]]:
        """Batches of rows, each with the blend that answers them."""
        # User by user, so that each one's residuals are worked out once however long the request is.
        known = pairs.within(self.ratings)
        order = known.order_by_user()
        for at in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = order[at : at + _PAIRS_AT_ONCE]
            questions = self.blends.questions(known.take(batch), self.ratings, self.item_features)
            for blend, rows in self.blends.parts(questions):
                yield blend, batch[rows]

    def _with_later_ratings(self, pairs: Pairs, predictions: Floats) -> Floats:
        for folded in self.folded_items:
            changes = folded.changes(pairs, self.left_to_learn(folded.is_described), self.moods)
            predictions = np.clip(predictions + changes, *self.bounds)
        return predictions

    def moods(self, pairs: Pairs) -> Floats:
        """What each query's time adds for its user, whatever the item. Only times within their history count."""
        if not (pairs.dated and self.blends.by_question[Question.GAP].dated):
            return np.zeros(len(pairs), np.float32)
        times = pairs.times * (pairs.times <= last_times(self.ratings, pairs.users))
        any_item = Pairs(pairs.users, np.full(len(pairs), UNKNOWN, np.int32), times)
        return self.predict_roughly(any_item) - self.predict_roughly(any_item.undated())

    def left_to_learn(self, is_described: bool) -> Predict:
        """What ratings have taught of known items, beyond what their attributes say if `is_described`."""
        content = [one for one in self.predictors.values() if one.member.describes_newcomers]
        if not (is_described and content):
            return self.predict_roughly
        trust = np.float32(self.blends.by_question.get(Question.NEW_ITEM, self.blends.undated).trust)
        return lambda pairs: self.predict_roughly(pairs) - trust * content[0].predict(pairs)

    def predict_roughly(self, pairs: Pairs) -> Floats:
        """By the weightiest member alone, for known users and items."""
        if self.baseline and self.blends.undated.trust < 0.5:
            return self.baseline.predict(pairs)
        return self.by_weight()[0].predict(pairs)

    def predict(self, pairs: Pairs) -> Floats:
        predictions = np.empty(len(pairs), np.float32)
        for blend, rows in self.parts(pairs):
            own = pairs.take(rows)
            predictions[rows] = self._with_later_ratings(own, blend.predict(self.design(blend, own), self.bounds))
        return predictions

    def predict_interval(self, pairs: Pairs, tails: tuple[float, float]) -> Matrix:
        """Three rows: the predictions, and their lower and upper bounds, which are not clipped."""
        answers = np.empty((3, len(pairs)), np.float32)
        for blend, rows in self.parts(pairs):
            own = pairs.take(rows)
            design = self.design(blend, own, with_features=True)
            predictions = self._with_later_ratings(own, blend.predict(design, self.bounds))
            answers[:, rows] = predictions, *interval(blend.state, predictions, design.features, tails)
        return answers

    def by_weight(self) -> list[Predictor]:
        """Those that count most for undated queries come first."""
        blend = self.blends.undated
        weights = dict(zip(blend.columns, blend.state["weights"][0, 1:], strict=True))
        return sorted(self.predictors.values(), key=lambda predictor: -weights.get(predictor.name, 0))

    def score_all_items(self, users: Ints) -> Matrix | None:
        """Rough undated predictions, from the weightiest member that has a fast way to them."""
        if self.baseline and self.blends.undated.trust < 0.5:
            return self.baseline.score_all_items(users)
        for predictor in self.by_weight():
            if (scores := predictor.score_all_items(users)) is not None:
                return scores
        return None

    @cached_property
    def item_directions(self) -> Matrix | None:
        """Centred item factors of unit length, from the weightiest member that has any."""
        for predictor in self.by_weight():
            if predictor.member.has_item_factors and not predictor.base:
                factors = predictor.member.item_factors()
                return unit_rows(factors - factors.mean(axis=0))
        return None

    def with_attributes(self, side: Side, positions: Ints, attributes: Attributes) -> "Stack":
        """For users or items whose attributes came after the fit. Their positions may lie beyond those of `ratings`."""
        predictors = dict(self.predictors)
        for name, predictor in self.predictors.items():
            if predictor.member.describes_newcomers:
                predictors[name] = replace(
                    predictor, member=predictor.member.with_attributes(side, positions, attributes)
                )
        return replace(self, predictors=predictors)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> "Stack":
        """The same model for other users, without retraining."""
        folded: dict[str, Predictor] = {}
        for name, predictor in self.predictors.items():
            base = folded[predictor.base.name] if predictor.base else None
            folded[name] = predictor.fold_in(ratings, unrated, base)
        baseline = self.baseline.fold_in(ratings, unrated) if self.baseline else None
        return replace(self, ratings=ratings, unrated=unrated, predictors=folded, baseline=baseline)
