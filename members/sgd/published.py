"""The paper's variants and named members, as settings. Its epoch counts are those that were best on Netflix."""

from typing import Any

_NETFLIX_MEAN = 3.6043

_NUMBER_0 = {"factors": 40, "learning_rate": 0.01, "penalty": 0.01, "offset": 0.0}
_NUMBER_1 = {**_NUMBER_0, "learning_rate": 0.007, "penalty": 0.005, "epochs": 10}
_NUMBER_250 = {
    "factors": 250,
    "epochs": 14,
    "offset": 0.0,
    "user_init": (-0.01, -0.006),
    "item_init": (-0.01, 0.02),
    "user_learning_rate": 0.008,
    "user_bias_learning_rate": 0.016,
    "item_learning_rate": 0.015,
    "item_bias_learning_rate": 0.007,
    "user_penalty": 0.048,
    "user_bias_penalty": 0.019,
    "item_penalty": 0.008,
    "item_bias_penalty": 0.0,
}
_NUMBER_1000 = {**_NUMBER_250, "factors": 1000}
_NUMBER_800 = {
    "factors": 800,
    "epochs": 9,
    "drop_epochs": 2,
    "offset": _NETFLIX_MEAN,
    "user_init": (-0.005, 0.005),
    "item_init": (-0.005, 0.005),
    "user_learning_rate": 0.016,
    "user_bias_learning_rate": 0.016,
    "item_learning_rate": 0.005,
    "item_bias_learning_rate": 0.005,
    "user_penalty": 0.01,
    "user_bias_penalty": 0.0,
    "item_penalty": 0.01,
    "item_bias_penalty": 0.0,
}
_SEMIPOSITIVE = {**_NUMBER_800, "epochs": 12, "non_negative": "users", "user_init": (0.0, 0.005)}
_POSITIVE = {**_SEMIPOSITIVE, "non_negative": "both", "item_init": (0.0, 0.005)}

# The paper gives no settings for these two. Ours come from 40 steps each of its Algorithm 3 on MovieLens 1M's probe,
# for the RMSE of the blend in experiments/movielens-1m.yaml.
_MIMF_200 = {
    "factors": 200,
    "epochs": 14,
    "offset": 5.59,
    "user_init": (-0.00888, 0.01),
    "item_init": (-0.0101, 0.00637),
    "user_learning_rate": 0.0168,
    "user_bias_learning_rate": 0.0292,
    "item_learning_rate": 0.0149,
    "item_bias_learning_rate": 0.0257,
    "user_penalty": 0.0341,
    "user_bias_penalty": 0.0503,
    "item_penalty": 0.0219,
    "item_bias_penalty": 0.0355,
}
_MIMF_80 = {
    "factors": 80,
    "epochs": 14,
    "offset": 0.0,
    "user_init": (-0.01, 0.0103),
    "item_init": (-0.00971, 0.0109),
    "user_learning_rate": 0.015,
    "user_bias_learning_rate": 0.015,
    "item_learning_rate": 0.0108,
    "item_bias_learning_rate": 0.0233,
    "user_penalty": 0.0178,
    "user_bias_penalty": 0.0405,
    "item_penalty": 0.0221,
    "item_bias_penalty": 0.0829,
}

_GENERAL: dict[str, dict[str, Any]] = {
    "ismf": {"biases": False, "penalty": 0.0, "offset": 0.0},
    "rismf": {"biases": False, "offset": 0.0},
    "brismf": {},
    "semposmf": {"non_negative": "users", "user_init": (0.0, 0.01)},
    # With both sides above 0, the factors take about twice as long to grow apart.
    "posmf": {"non_negative": "both", "user_init": (0.0, 0.01), "item_init": (0.0, 0.01), "patience": 100},
}

_NAMED: dict[str, dict[str, Any]] = {
    "MomentumMF": {"factors": 50, "epochs": 5, "momentum": 0.3, "learning_rate": 0.01, "penalty": 0.00005},
    "RISMF#0": {**_NUMBER_0, "biases": False, "epochs": 13},
    "BRISMF#0": {**_NUMBER_0, "epochs": 10},
    "BRISMF#1": _NUMBER_1,
    "BRISMF#1U": {**_NUMBER_1, "retrain": "users", "retrain_epochs": 8},
    "BRISMF#1UM": {**_NUMBER_1, "retrain": "both", "retrain_epochs": 6},
    "BRISMF#250": _NUMBER_250,
    "BRISMF#250U": {**_NUMBER_250, "retrain": "users", "retrain_epochs": 8},
    "BRISMF#250UM": {**_NUMBER_250, "retrain": "both", "retrain_epochs": 7},
    "BRISMF#800": _NUMBER_800,
    "BRISMF#1000": _NUMBER_1000,
    "BRISMF#1000U": {**_NUMBER_1000, "retrain": "users", "retrain_epochs": 8},
    "BRISMF#1000UM": {**_NUMBER_1000, "retrain": "both", "retrain_epochs": 8},
    "SemPosMF#800": _SEMIPOSITIVE,
    "PosMF#100": {**_POSITIVE, "factors": 100},
    "PosMF#400": {**_POSITIVE, "factors": 400},
    "MIMF#200": _MIMF_200,
    "MIMF#80": _MIMF_80,
}

_ALGORITHM_1 = {"patience": 2}  # the paper's rule for stopping

VARIANTS = _GENERAL | {name: _ALGORITHM_1 | settings for name, settings in _NAMED.items()}
