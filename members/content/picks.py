"""Who will pick a new item, and what a new user will pick, from their attributes."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from members.attributes import Attributes
from members.content.regression import Regression, Targets, fit_regression
from members.content.settings import RegressionSettings
from members.contract import Cost, Shape, Training
from members.data import Interactions, RatingMatrix, Side
from members.factors import with_rows
from members.kernels.jit import Floats, Ints, Matrix, MatrixOut
from members.kernels.vectors import aligned_copy, padded
from members.layout import Array, Layout, State
from members.ranking.contract import Contributions, training_history
from members.ranking.graph_filter import GraphFilter, GraphFilterSettings
from members.ranking.history import profiles, user_sums
from members.ranking.low_rank import LowRankMember, LowRankSettings, longest_first

_HALF_TRUST = 5  # in picks


class ContentPicksSettings(LowRankSettings, RegressionSettings):
    factors: int = Field(32, ge=1, le=1024, description="The length of a row. Rows are stored in blocks of 16.")

    def of_filter(self) -> GraphFilterSettings:
        return GraphFilterSettings(ratings=self.ratings, factors=self.factors, item_damping=0.5, sharpness=0)


class Expected(NamedTuple):
    """What some items' attributes lead one to expect of them."""

    rows: Matrix
    picks: Floats


def _expected(outputs: Matrix, scale: float) -> Expected:
    roots = np.maximum(outputs[:, -1], np.float32(0.1))
    scaled = np.float32(scale) * roots
    return Expected(outputs[:, :-1] * scaled[:, None], scaled * roots)


def _root_mean_squares(rows: Matrix) -> Floats:
    return np.sqrt(np.square(rows).mean(axis=0))


def _item_targets(state: State, picks: np.ndarray) -> Targets:
    """A row over the root of its picks is about equally noisy for all items. That root is the last output."""
    roots = np.sqrt(picks, dtype=np.float32)
    rows = state["item_rows"][:-1] / np.maximum(roots, np.float32(1e-3))[:, None]
    importance = _root_mean_squares(state["user_rows"])
    of_roots = np.linalg.norm(rows.std(axis=0) * importance) / (roots.std() + 1e-6)
    return Targets(np.column_stack([rows, roots]), picks / (picks + _HALF_TRUST), np.append(importance, of_roots))


def _user_targets(state: State, picks: np.ndarray) -> Targets:
    """A row for each pick, so that the regression is about what they pick and not how much."""
    rows = state["user_rows"][:-1] / np.maximum(picks, np.float32(1e-3))[:, None]
    return Targets(rows, picks / (picks + 4 * _HALF_TRUST), _root_mean_squares(state["item_rows"]))


class ContentPicks(LowRankMember[ContentPicksSettings]):
    """A `graph-filter` in which an item's row is replaced by what its attributes predict.

    A kernel ridge regression predicts who picks an item and how often it is picked, without the item's own rows. The
    score is then roughly the chance of a pick. A second regression predicts a user's row from the user's attributes.

    It is what lists items that have no rows yet, and lists for such users. Without the items' attributes, its scores
    are those of the plain filter.
    """

    settings_class = ContentPicksSettings
    describes_newcomers = True
    layout: ClassVar[Layout] = {
        **GraphFilter.layout,
        **Regression.layout("item", "outputs"),
        **Regression.layout("user", "width"),
        "filter_rows": Array("items+1 width"),  # the items' rows as their own picks give them
        "picks_scale": Array("1"),  # makes up for learning from the most picked items alone
    }

    @classmethod
    def cost(cls, settings: ContentPicksSettings, shape: Shape) -> Cost:
        of_filter = GraphFilter.cost(settings.of_filter(), shape)
        regression = settings.regression_cost(shape, padded(settings.factors))
        return Cost(of_filter.bytes + regression.bytes, of_filter.seconds + regression.seconds)

    @classmethod
    def fit(cls, settings: ContentPicksSettings, training: Training) -> Self:
        state = dict(GraphFilter.fit(settings.of_filter(), training).state)
        profile = profiles(training_history(settings, training)[0])
        item_picks = profile.item_sums(profile.values)
        attributes = training.attributes
        most = settings.most_examples
        users = fit_regression(
            attributes.get("user"), _user_targets(state, user_sums(profile)), most, settings.user_weights
        )
        items = fit_regression(attributes.get("item"), _item_targets(state, item_picks), most, settings.item_weights)

        is_picked = item_picks > 0
        scale = min(1.0, float(item_picks.sum() / (_expected(items.held_out, 1).picks @ is_picked + 1e-9)))
        state |= users.regression.arrays("user") | items.regression.arrays("item")
        state |= {"filter_rows": state["item_rows"], "picks_scale": np.array([scale], np.float32)}
        if not items.regression.is_constant:
            state["item_rows"] = aligned_copy(np.pad(_expected(items.held_out, scale).rows, ((0, 1), (0, 0))))
            state["search_order"] = longest_first(state["item_rows"])
        settled = settings.model_copy(update={"user_weights": users.weights, "item_weights": items.weights})
        return cls(settled, training.ratings, state)

    def describes(self, side: Side) -> bool:
        """Whether it has learnt anything from that side's attributes."""
        return not Regression.stored(side, self.state).is_constant

    def expected_of_items(self, attributes: Attributes) -> Expected:
        """For items with these attributes. Nothing is expected of one that has none."""
        rows, picks = _expected(Regression.stored("item", self.state).predict(attributes), self.state["picks_scale"][0])
        return Expected(rows * attributes.is_described[:, None], picks * attributes.is_described)

    def expected_of_users(self, attributes: Attributes) -> MatrixOut:
        """The rows of users with these attributes, had each made one pick."""
        return Regression.stored("user", self.state).predict(attributes)

    def _filter(self) -> GraphFilter:
        return GraphFilter(self.settings.of_filter(), self.rated, self.state | {"item_rows": self.state["filter_rows"]})

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        return self.with_users(ratings, user_rows=self._filter().fold_in(ratings, unrated).state["user_rows"])

    def with_attributes(self, side: Side, positions: Ints, attributes: Attributes) -> Self:
        """Only for corrections. New items are left to `expected_of_items`, since other members cannot score them."""
        if side == "user" or not self.describes("item"):
            return self
        rows = with_rows(self.state["item_rows"], positions, self.expected_of_items(attributes).rows)
        return type(self)(self.settings, self.rated, self.state | {"item_rows": rows})

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        profile = profiles(self.history_of(ratings, unrated))
        weights = profile.values * self.state["item_scales"][profile.items]
        alike = np.einsum("jk,k->j", self.state["filter_rows"][profile.items], self.state["item_rows"][item])
        return Contributions(profile.items, weights * alike)

    def item_similarities(self, item: int) -> Floats | None:
        return self._filter().item_similarities(item)
