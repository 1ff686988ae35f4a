"""Every member that predicts ratings reaches its expected RMSE at its defaults, on seeded synthetic data.

A figure that moves out of its band in either direction is a changed result. If that is meant, put the new figure here
and say so in the changelog.
"""

import functools
from dataclasses import replace

import numpy as np
import pytest

from members.contract import Training
from members.data import DAY, Interactions, Pairs, Probe, RatingMatrix, rmse
from members.kernels.threads import using_threads
from members.registry import BUILT_IN, find_member

# The band is less than half of 0.01, so that a loss of 0.01 leaves it from anywhere within. Another processor rounds
# differently, and can send a sampler down another chain: a figure varies by about 0.001 from chain to chain.
BAND = 0.0045
SEEDS = {"gibbs": 3, "content": 3, "autoencoder": 3}  # these vary by 0.002, so their figure is a mean

EXPECTED_RMSE = {
    "constant": 1.3056,
    "item-average": 1.2201,
    "biases": 1.1348,
    "baseline": 1.1351,
    "global-effects": 1.1194,
    "item-knn": 0.7022,
    "user-knn": 0.7138,
    "bknb": 0.7409,
    "als": 0.6162,
    "nonnegative-als": 0.6385,
    "gaussian-em": 0.5764,
    "bpmf": 0.5731,
    "neighbourhood-als": 0.6003,
    "autoencoder": 0.5991,
    "gibbs": 0.4900,
    "content": 0.5857,
    "ismf": 0.5813,
    "rismf": 0.5840,
    "brismf": 0.5820,
    "semposmf": 0.5912,
    "posmf": 0.6384,
    "MomentumMF": 1.1267,
    "RISMF#0": 0.6107,
    "BRISMF#0": 0.9644,
    "BRISMF#1": 1.1248,
    "BRISMF#1U": 1.1034,
    "BRISMF#1UM": 0.9572,
    "BRISMF#250": 0.5830,
    "BRISMF#250U": 0.5806,
    "BRISMF#250UM": 0.5786,
    "BRISMF#800": 1.0532,
    "BRISMF#1000": 0.5817,
    "BRISMF#1000U": 0.5810,
    "BRISMF#1000UM": 0.5782,
    "SemPosMF#800": 1.0225,
    "PosMF#100": 1.1359,
    "PosMF#400": 1.1359,
    "MIMF#200": 0.5879,
    "MIMF#80": 0.5882,
    "rbm": 0.6347,
    "conditional-rbm": 0.5949,
    "2d-mf": 0.5794,
    "nsvd1": 0.7807,
    "nsvd2": 0.8606,
    "svd++": 0.5760,
    "timesvd++": 0.5572,
}


def planted_training(n_users=400, n_items=150):
    """Stars from biases, three factors and a user's mood on the day. Users tend to choose the items that they like."""
    rng = np.random.default_rng(0)
    liking = rng.normal(0, 0.9, (n_users, 3)) @ rng.normal(0, 0.9, (3, n_items))
    chosen = rng.random(liking.shape) < 1 / (1 + np.exp(-liking / 3))
    users, items = rng.permutation(np.argwhere(chosen)).T.astype(np.int32).copy()
    days = rng.integers(0, 3, len(users))
    scores = 2.8 + liking[users, items] + rng.normal(0, 0.5, n_users)[users] + rng.normal(0, 0.5, n_items)[items]
    scores += rng.normal(0, 0.3, (n_users, 3))[users, days] + rng.normal(0, 0.4, len(users))
    values = np.clip(np.round(scores), 1, 5).astype(np.float32)
    pairs = Pairs(users, items, (10**9 + DAY * (users + 30 * days)).astype(np.uint32))
    probe, rated = slice(len(values) // 4), slice(len(values) // 4, None)
    return Training(
        RatingMatrix.of(pairs.take(rated), values[rated], n_users, n_items),
        Interactions.none(n_users, n_items),
        Probe(pairs.take(probe), values[probe]),
    )


TRAINING = planted_training()
every_member = pytest.mark.parametrize(
    "name", [entry.name for entry in BUILT_IN if entry.member_class.objective == "rating"]
)


@functools.cache
def errors_of(name):
    """A row for each seed, with the error on each of the probe's ratings."""
    entry = find_member(name)
    errors = []
    for seed in range(SEEDS.get(name, 1)):
        with using_threads(1):
            member = entry.member_class.fit(entry.settings(), replace(TRAINING, seed=seed))
        errors.append(member.predict(TRAINING.probe.pairs) - TRAINING.probe.values)
    return np.array(errors)


def check(name, errors):
    figure = rmse(errors, 0)
    assert name in EXPECTED_RMSE, f"give {name} its figure, {figure:.4f}"
    assert figure == pytest.approx(EXPECTED_RMSE[name], abs=BAND), f"{name} is outside its band"


@every_member
def test_it_reaches_its_expected_rmse(name):
    check(name, errors_of(name))


@every_member
def test_it_would_fail_if_it_were_a_hundredth_worse(name):
    errors = errors_of(name)
    figure = rmse(errors, 0)
    with pytest.raises(AssertionError, match="outside its band"):
        check(name, errors * (figure + 0.01) / figure)
