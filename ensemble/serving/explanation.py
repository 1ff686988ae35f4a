"""Why a prediction is what it is, and why an item is listed."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blend.features import AT, typical_rating
from blend.ranking.blend import USUAL_LENGTH
from blend.stack import Stack
from ensemble.data.ratings import Queries
from ensemble.serving.lists import ListRequest, fitted_lists, ranker_of, top_lists
from ensemble.serving.new_item_lists import NewItemLists
from ensemble.serving.prediction import locate, predictions, report_unknown
from ensemble.serving.served import Served
from members.data import UNKNOWN, Pairs
from members.kernels.threads import using_threads
from members.ranking.contract import Contributions

if TYPE_CHECKING:
    import pandas as pd

_MOST_TRIED = 100  # of a user's ratings


def _text(table: "pd.DataFrame") -> str:
    return str(table.to_string(index=False, na_rep="", float_format="{:.3f}".format))


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `Model.explain` gives. Printing it shows all of it.

    Attributes:
        prediction: The predicted rating. It is NaN from a model that predicts none, and the next three are then empty.
        baseline: The mean of all ratings.
        members: A table of member, prediction, weight and contribution. The contributions lead from `baseline` to
            `prediction`.
        ratings: A table of item, rating and effect: the prediction with that rating, less the prediction without it.
        score: The item's score in the user's list.
        items: A table of item and effect: how much lower the score would be without that item of the user's.
    """

    prediction: float
    baseline: float
    members: "pd.DataFrame"
    ratings: "pd.DataFrame"
    score: float
    items: "pd.DataFrame"

    def __repr__(self) -> str:
        parts = []
        if not np.isnan(self.prediction):
            ratings = _text(self.ratings) if len(self.ratings) else "None that the model can name."
            parts.append(f"Prediction {self.prediction:.3f}, from a mean rating of {self.baseline:.3f}")
            parts.append(_text(self.members))
            parts.append(f"The user's ratings that moved it most:\n{ratings}")
        items = _text(self.items) if len(self.items) else "None: it does not rest on any one of them."
        parts.append(f"Score {self.score:.4g} in the user's list. The user's items behind it:\n{items}")
        return "\n\n".join(parts)


class Share(NamedTuple):
    member: str
    prediction: float
    weight: float
    contribution: float  # with those of its corrections


def _member_shares(stack: Stack, pair: Pairs) -> list[Share]:
    """On the working scale. The last is what the blender adds itself."""
    [(blend, _)] = stack.parts(pair)
    design = stack.design(blend, pair)
    weights = dict(zip(blend.columns, blend.weights(design)[0].tolist(), strict=True))
    mean, _ = typical_rating(stack.item_features)
    shares = []
    for name, predictor in stack.predictors.items():
        columns = [column for column in predictor.column_names() if column in weights]
        if columns:
            contribution = sum(weights[column] * float(design.columns[column][0]) for column in columns)
            weight = weights.get(name, 0.0)
            shares.append(Share(name, float(design.columns[name][0]), weight, contribution - weight * mean))
    prediction = float(stack.predict(pair)[0])
    if stack.folded_items:
        change = prediction - float(replace(stack, folded_items=()).predict(pair)[0])
        shares.append(Share("(the item's new ratings)", np.nan, np.nan, change))
    rest = prediction - mean - sum(share.contribution for share in shares)
    return [*shares, Share("(blender)", np.nan, np.nan, rest)]


def _likely_movers(stack: Stack, rows: np.ndarray, item: int) -> np.ndarray:
    """The ratings most worth trying: surprising ones, of items that resemble the one asked about."""
    items = stack.ratings.items[rows]
    promise = np.abs(stack.ratings.values[rows] - stack.item_features[items, AT.item_mean]) + 0.1
    if stack.item_directions is not None and 0 <= item < stack.ratings.n_items:
        promise *= np.square(stack.item_directions[items] @ stack.item_directions[item])
    return rows[np.argsort(-promise, kind="stable")[:_MOST_TRIED]]


def _rating_effects(stack: Stack, pair: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the user's ratings, and their effects. The user is folded in with all, and once without each."""
    user = pair.users[0]
    if user == UNKNOWN or not all(one.member.can_fold_in for one in stack.predictors.values()):
        return np.zeros(0, int), np.zeros(0)
    rows = np.arange(stack.ratings.start[user], stack.ratings.start[user + 1])
    left_out = _likely_movers(stack, rows, int(pair.items[0]))
    copies = np.repeat(pair.users, len(left_out) + 1)
    is_kept = rows != np.append(left_out, -1)[:, None]
    variants = stack.ratings.of_users(copies).select(is_kept.reshape(-1))
    asked = replace(pair.take(np.zeros(len(copies), int)), users=np.arange(len(copies), dtype=np.int32))
    predicted = stack.fold_in(variants, stack.unrated.of_users(copies)).predict(asked)
    return left_out, predicted[-1] - predicted[:-1]


def _explain_prediction(served: Served, query: Queries, n: int, empty: Explanation) -> Explanation:
    import pandas as pd

    base = served.base
    located = locate(served, query)
    report_unknown(base, query, located)
    [(stack, _, pair)] = located
    scale = base.scale
    assert scale
    members = pd.DataFrame(_member_shares(stack, pair))
    members["prediction"] = scale.unclipped(members["prediction"].to_numpy())
    members["contribution"] *= scale.factor

    rows, effects = _rating_effects(stack, pair)
    most = np.argsort(-np.abs(effects), kind="stable")[:n]
    ratings = base.items.columns(
        stack.ratings.items[rows[most]],
        rating=scale.unclipped(stack.ratings.values[rows[most]]).round(5),
        effect=scale.factor * effects[most].astype(float),
    )
    return replace(
        empty,
        prediction=float(predictions(base, located)[0]),
        baseline=scale.shift + scale.factor * typical_rating(stack.item_features)[0],
        members=members,
        ratings=pd.DataFrame(ratings),
    )


def _score_and_reasons(served: Served, query: Queries) -> tuple[float, Contributions]:
    base = served.base
    [group] = groups = served.groups(query.user_ids)
    pair = Pairs(group.positions, base.items.ids.positions(query.item_ids))
    user, item = int(pair.users[0]), int(pair.items[0])
    ranker = ranker_of(group.source, base)
    if item == UNKNOWN:
        return float(ranker.score(pair)[0]), ranker.reasons(user, item)
    entry = top_lists(served, groups, ListRequest(query.user_ids, 1, candidates=query.item_ids, include_seen=True))
    if item < served.new_items.first:
        return float(entry.scores[0, 0]), ranker.reasons(user, item)
    usual = fitted_lists(base, groups, ListRequest(query.user_ids, USUAL_LENGTH))
    return float(entry.scores[0, 0]), NewItemLists(served, query.user_ids, groups).reasons(item, usual)


def explain(served: Served, query: Queries, n: int) -> Explanation:
    """`query` holds one pair."""
    import pandas as pd

    with using_threads():
        score, reasons = _score_and_reasons(served, query)
        items = served.base.items.columns(reasons.items[:n], effect=reasons.amounts[:n].astype(float))
        of_list = Explanation(
            prediction=np.nan,
            baseline=np.nan,
            members=pd.DataFrame(columns=Share._fields),
            ratings=pd.DataFrame(columns=["item", "rating", "effect"]),
            score=score,
            items=pd.DataFrame(items),
        )
        return _explain_prediction(served, query, n, of_list) if served.base.stack else of_list
