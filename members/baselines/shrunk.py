"""The baseline that every blend shrinks to."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.baselines.biases import Biases, BiasSettings
from members.contract import Cost, Member, Settings, Shape, Training
from members.data import Interactions, Pairs, RatingMatrix, key_sums
from members.kernels.jit import Floats, Ints, Matrix
from members.layout import Array, Layout, State

_ROUNDS = 6
_USUAL_SHARE = 0.12  # of the ratings' variance that one side's biases explain
_USUAL_SHARE_WEIGHT = 400  # in ratings: with fewer, the usual share outweighs the measured one
_LEAST_NOISE_SHARE = 0.2
_MOST_MEASURED_RATINGS = 2_000_000


class BaselineSettings(Settings):
    user_shrinkage: float | None = Field(
        None, gt=0, description="In ratings: a user with so many gets half their bias. It is estimated if not given."
    )
    item_shrinkage: float | None = Field(None, gt=0, description="The same for items.")


def _explained_share(owners: Ints, n_owners: int, standard_values: Floats) -> float:
    """How alike two ratings by one user, or of one item, are: their correlation."""
    counts = key_sums(owners, np.ones_like(standard_values), n_owners)
    sums = key_sums(owners, standard_values, n_owners)
    squares = key_sums(owners, np.square(standard_values), n_owners)
    products = np.sum((sums**2 - squares) / np.maximum(counts, 1))
    evidence = len(owners) - np.count_nonzero(counts)
    share = (products + _USUAL_SHARE * _USUAL_SHARE_WEIGHT) / (evidence + _USUAL_SHARE_WEIGHT)
    return float(np.clip(share, 0.005, 1))


def _settled(settings: BaselineSettings, ratings: RatingMatrix) -> BaselineSettings:
    """The best shrinkage is the noise's variance over the biases' variance."""
    if len(ratings) > _MOST_MEASURED_RATINGS:
        ratings = ratings.of_users(np.arange(0, ratings.n_users, 1 + len(ratings) // _MOST_MEASURED_RATINGS))
    deviation = float(ratings.values.std(dtype=np.float64)) if len(ratings) else 0.0
    standard_values = (ratings.values - np.float32(ratings.mean)) / np.float32(deviation or 1)
    user_share = _explained_share(ratings.users(), ratings.n_users, standard_values)
    item_share = _explained_share(ratings.items, ratings.n_items, standard_values)
    noise_share = max(1 - user_share - item_share, _LEAST_NOISE_SHARE)
    return BaselineSettings(
        user_shrinkage=settings.user_shrinkage or noise_share / user_share,
        item_shrinkage=settings.item_shrinkage or noise_share / item_share,
    )


def _side(name: str, sums: np.ndarray, counts: np.ndarray, mean: float, shrinkage: float) -> State:
    """With a last entry for an unknown id."""
    means = np.append((sums - mean * counts) / (counts + shrinkage), 0)
    return {f"{name}_means": means.astype(np.float32), f"{name}_is_new": np.append(counts, 0) == 0}


class Baseline(Member[BaselineSettings]):
    """prediction = mean + b_u + b_i, as in `biases`, with each side's shrinkage estimated from the ratings.

    A new item gets the bias of the items that the user goes on to rate, which makes the prediction the user's own mean
    rating, shrunk. A new user likewise gets the item's mean.
    """

    settings_class = BaselineSettings
    layout: ClassVar[Layout] = {
        **Biases.layout,
        "user_means": Array("users+1"),
        "item_means": Array("items+1"),
        "user_is_new": Array("users+1", np.bool_),
        "item_is_new": Array("items+1", np.bool_),
    }

    @classmethod
    def cost(cls, settings: BaselineSettings, shape: Shape) -> Cost:
        return Biases.cost(BiasSettings(epochs=_ROUNDS), shape)

    @staticmethod
    def _bias_settings(settings: BaselineSettings) -> BiasSettings:
        return BiasSettings(epochs=_ROUNDS, **settings.model_dump())

    @staticmethod
    def _users(settings: BaselineSettings, ratings: RatingMatrix, mean: float) -> State:
        sums = key_sums(ratings.users(), ratings.values, ratings.n_users)
        return _side("user", sums, ratings.user_counts, mean, settings.user_shrinkage or 0)

    @classmethod
    def fit(cls, settings: BaselineSettings, training: Training) -> Self:
        ratings = training.ratings
        settings = _settled(settings, ratings)
        biases = Biases.fit(cls._bias_settings(settings), Training(ratings, training.unrated))
        mean = float(biases.state["offset"][0])
        items = _side(
            "item", ratings.item_sums(ratings.values), ratings.item_counts, mean, settings.item_shrinkage or 0
        )
        return cls(settings, ratings, biases.state | cls._users(settings, ratings, mean) | items)

    @classmethod
    def of(cls, ratings: RatingMatrix) -> Self:
        """The baseline of these ratings."""
        return cls.fit(BaselineSettings(), Training(ratings, Interactions.none(ratings.n_users, ratings.n_items)))

    def _terms(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        state = self.state
        of_users = np.where(state["item_is_new"][items], state["user_means"][users], state["user_biases"][users])
        of_items = np.where(state["user_is_new"][users], state["item_means"][items], state["item_biases"][items])
        return state["offset"] + of_users + of_items

    def predict(self, pairs: Pairs) -> Floats:
        return self._terms(pairs.users, pairs.items)

    def score_all_items(self, users: Ints) -> Matrix:
        return self._terms(users[:, None], np.arange(self.rated.n_items))

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        biases = Biases(self._bias_settings(self.settings), self.rated, self.state).fold_in(ratings, unrated)
        users = self._users(self.settings, ratings, float(self.state["offset"][0]))
        return self.with_users(ratings, user_biases=biases.state["user_biases"], **users)
