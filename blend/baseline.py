"""The baseline that every blend shrinks to: the mean rating, plus a shrunk bias for the user and one for the item."""

import numpy as np

from members.baselines.biases import Biases, BiasSettings
from members.contract import Training
from members.data import Interactions, RatingMatrix, key_sums
from members.kernels.jit import Floats, Ints

_USUAL_SHARE = 0.12  # of the ratings' variance that one side's biases explain
_USUAL_SHARE_WEIGHT = 100  # in ratings: with fewer, the usual share outweighs the measured one
_LEAST_NOISE_SHARE = 0.2
_MOST_MEASURED_RATINGS = 2_000_000


def _explained_share(owners: Ints, n_owners: int, standard_values: Floats) -> float:
    """How alike two ratings by one user, or of one item, are: their correlation."""
    counts = key_sums(owners, np.ones_like(standard_values), n_owners)
    sums = key_sums(owners, standard_values, n_owners)
    squares = key_sums(owners, np.square(standard_values), n_owners)
    products = np.sum((sums**2 - squares) / np.maximum(counts, 1))
    evidence = len(owners) - np.count_nonzero(counts)
    share = (products + _USUAL_SHARE * _USUAL_SHARE_WEIGHT) / (evidence + _USUAL_SHARE_WEIGHT)
    return float(np.clip(share, 0.005, 1))


def _settings_for(ratings: RatingMatrix) -> BiasSettings:
    """The best shrinkage is the noise's variance over the biases' variance."""
    ratings = ratings.of_users(np.arange(0, ratings.n_users, 1 + len(ratings) // _MOST_MEASURED_RATINGS))
    deviation = float(ratings.values.std(dtype=np.float64)) if len(ratings) else 0.0
    standard_values = (ratings.values - np.float32(ratings.mean)) / np.float32(deviation or 1)
    user_share = _explained_share(ratings.users(), ratings.n_users, standard_values)
    item_share = _explained_share(ratings.items, ratings.n_items, standard_values)
    noise_share = max(1 - user_share - item_share, _LEAST_NOISE_SHARE)
    return BiasSettings(user_shrinkage=noise_share / user_share, item_shrinkage=noise_share / item_share)


def fit_baseline(ratings: RatingMatrix) -> Biases:
    """An unknown item gets the bias of the items that people rate, weighted by their ratings; a user likewise."""
    no_events = Interactions.none(ratings.n_users, ratings.n_items)
    fitted = Biases.fit(_settings_for(ratings), Training(ratings, no_events))
    state = dict(fitted.state)
    for name, counts in (("user_biases", ratings.user_counts), ("item_biases", ratings.item_counts)):
        counts = np.append(counts, 0)
        usual_bias = np.float32(np.sum(state[name] * counts) / max(1, len(ratings)))
        state[name] = np.where(counts > 0, state[name] - usual_bias, np.float32(0))
        state["offset"] = state["offset"] + usual_bias
    return Biases(fitted.settings, ratings, state)
