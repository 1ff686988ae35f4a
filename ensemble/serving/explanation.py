"""Why a prediction is what it is."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from blend.features import ITEM_FEATURES, typical_rating
from blend.stack import Stack
from members.data import UNKNOWN, Pairs

if TYPE_CHECKING:
    import pandas as pd

_MOST_TRIED = 100  # of a user's ratings


@dataclass(frozen=True, repr=False)
class Explanation:
    prediction: float
    baseline: float  # the mean of all ratings
    members: "pd.DataFrame"  # member, prediction, weight, contribution; those lead from baseline to prediction
    ratings: "pd.DataFrame"  # item, rating, effect: the prediction with that rating less the prediction without it

    def __repr__(self) -> str:
        def text(table: "pd.DataFrame") -> str:
            return str(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))

        ratings = text(self.ratings) if len(self.ratings) else "None: the model has no ratings by this user."
        return (
            f"Prediction {self.prediction:.3f}, from a mean rating of {self.baseline:.3f}\n\n"
            f"{text(self.members)}\n\nThe user's ratings that moved it most:\n{ratings}"
        )


def member_shares(stack: Stack, pair: Pairs) -> list[tuple[str, float, float, float]]:
    """Each member's prediction, weight and contribution, corrections included; then what the blender adds itself."""
    design, (mean, _) = stack.design(pair), typical_rating(stack.item_features)
    [(blend, _)] = stack.blends.parts(stack.timed(pair))
    weights, shares = dict(zip(blend.columns, blend.weights(design)[0, 1:].tolist(), strict=True)), []
    for name, predictor in stack.predictors.items():
        if columns := [column for column in predictor.column_names() if column in weights]:
            terms = [
                weights[column] * (float(design.columns[column][0]) - mean * (column == name)) for column in columns
            ]
            shares.append((name, float(design.columns[name][0]), weights.get(name, 0.0), sum(terms)))
    rest = float(stack.predict(pair)[0, 0]) - mean - sum(share[3] for share in shares)
    return [*shares, ("(blender)", np.nan, np.nan, rest)]


def _likely_movers(stack: Stack, rows: np.ndarray, item: int) -> np.ndarray:
    """The ratings most worth trying: surprising ones, of items that resemble the one asked about."""
    items, factors = stack.ratings.items[rows], stack.item_directions
    promise = np.abs(stack.ratings.values[rows] - stack.item_features[items, ITEM_FEATURES.index("item_mean")]) + 0.1
    if factors is not None and item != UNKNOWN:
        promise *= np.square(factors[items] @ factors[item])
    return rows[np.argsort(-promise, kind="stable")[:_MOST_TRIED]]


def rating_effects(stack: Stack, pair: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the user's ratings, and their effects. The user is folded in with all, and once without each."""
    if pair.users[0] == UNKNOWN:
        return np.zeros(0, int), np.zeros(0)
    ratings, unrated = stack.ratings, stack.unrated
    rows = np.arange(ratings.start[pair.users[0]], ratings.start[pair.users[0] + 1])
    left_out = _likely_movers(stack, rows, int(pair.items[0]))
    copies = np.repeat(pair.users, len(left_out) + 1)
    variants = ratings.of_users(copies).select((rows != np.append(left_out, -1)[:, None]).reshape(-1))
    asked = replace(pair.take(np.zeros(len(copies), int)), users=np.arange(len(copies), dtype=np.int32))
    predictions = stack.fold_in(variants, unrated.of_users(copies)).predict(asked)[0]
    return left_out, predictions[-1] - predictions[:-1]
