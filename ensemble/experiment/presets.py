"""Presets: members and a blend that suit the data's size, sparsity and dates. None looks at which data set it is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.experiment.schema import Experiment


@dataclass(frozen=True)
class Facts:
    ratings: int
    users: int
    items: int
    dated: bool


def _fast(facts: Facts) -> dict[str, Any]:
    sweeps = int(np.clip(80 * (1e6 / facts.ratings) ** 0.4, 24, 300))
    return {
        "members": {
            "gibbs": {"model": "gibbs", "epochs": sweeps, "averages": 3, "corrections": ["s2", "time"]},
            "brismf": {
                "model": "brismf",
                "factors": 126,
                "penalty": 0.02,
                "epochs": 40,
                "corrections": ["s1", "s2"],
                "blocks": 4,
            },
        },
        "blends": {"blend": {"method": "feature-weighted"}},
    }


def with_preset_expanded(experiment: Experiment, dataset: Dataset) -> Experiment:
    """What the experiment says itself stands: its members and blends join the preset's, and its keys win."""
    if not experiment.preset:
        return experiment
    ratings = dataset.ratings
    facts = Facts(len(ratings), len(ratings.user_ids), len(ratings.item_ids), ratings.pairs.dated)
    preset = {"refit": True, "standardise": True, "use_qualifying_pairs": False} | _fast(facts)
    own = experiment.model_dump(exclude_unset=True) | {"preset": None}
    merged = {key: preset[key] | own[key] for key in ("members", "blends", "split") if key in preset and key in own}
    return Experiment.model_validate(preset | own | merged)
