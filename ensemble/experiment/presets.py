"""Presets: members and a blend that suit the data's size, sparsity and dates. None looks at which data set it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.experiment.files import read_yaml, shipped_folder
from ensemble.experiment.schema import Experiment, Preset
from members.data import key_counts

Keys = dict[str, Any]

_PROTOCOL: Keys = {"refit": True, "standardise": True, "use_qualifying_pairs": False}


@dataclass(frozen=True)
class Facts:
    ratings: int
    items: int
    item_pairs: int  # the sum of each user's squared count, which is what neighbourhood models cost
    dated: bool
    forecasting: bool
    unrated: bool

    def scaled(self, at_a_million: float, least: int, most: int) -> int:
        """Sweeps, say: small data can afford more of them, and needs more, since each sample is noisier."""
        return int(np.clip(at_a_million * (1e6 / self.ratings) ** 0.4, least, most))

    def corrections(self, *kinds: str) -> list[str]:
        return [kind for kind in kinds if {"time": self.dated, "q": self.unrated}.get(kind, True)]


def _fast(facts: Facts) -> Keys:
    """Linear in the ratings, with narrow rows: a fold-in or a top-10 takes milliseconds."""
    return {
        "members": {
            "gibbs": {
                "model": "gibbs",
                "epochs": facts.scaled(48, 24, 200),
                "averages": 2,
                "corrections": facts.corrections("s2", "time"),
            },
            "effects": {"model": "global-effects"},  # steadies it on very sparse data
        },
        "blends": {"blend": {"method": "feature-weighted"}},
    }


def _paper(facts: Facts) -> Keys:
    """Table 7's members. Their published settings suit Netflix's size; smaller data needs stronger penalties."""
    members = read_yaml(shipped_folder() / "movielens-1m.yaml")["members"]
    for name, tuned in members.items():
        settings = tuned if facts.ratings < 2e7 else {"model": tuned["model"]}
        members[name] = settings | {"corrections": facts.corrections(*tuned["corrections"])}
    return {"members": members, "blends": {"blend": {"method": "ridge"}}}


def _best(facts: Facts) -> Keys:
    sweeps = facts.scaled(240, 60, 400)
    near, timed = facts.corrections("s1", "s2"), facts.corrections("s1", "s2", "time")
    members: dict[str, Keys] = {
        "gibbs": {"model": "gibbs", "factors": 62, "epochs": sweeps, "averages": 6, "corrections": timed},
        "gibbs-plain": {
            "model": "gibbs",
            "likelihood": "gaussian",
            "time_effects": False,
            "epochs": sweeps // 2,
            "averages": 2,
            "corrections": near,
        },
        "brismf": {
            "model": "brismf",
            "factors": 254,
            "epochs": 60,
            "learning_rate": 0.015,
            "drop_epochs": 1,
            "corrections": near,
        },
        "effects": {"model": "global-effects", "factors_of": "gibbs", "corrections": timed},
    }
    if facts.ratings < 2e7:
        members["svd++"] = {"model": "timesvd++" if facts.dated else "svd++", "corrections": facts.corrections("s2")}
        members["nsvd"] = {"model": "nsvd1"}
    if facts.ratings < 2e7 and facts.items <= 20_000:  # these two have hundreds of weights per item
        penalty = round(min(0.6, 1.2 * (facts.items / facts.ratings) ** 0.25), 2)
        members["autoencoder"] = {"model": "autoencoder", "penalty": penalty}
        if facts.ratings > 5000 * facts.items:  # with so many ratings of each item it leads, and more of it pays
            members["autoencoder-long"] = members["autoencoder"] | {
                "epochs": 150,
                "hidden_share": 0.15,
                "penalty": penalty / 2,
            }
            members["autoencoder-wide"] = members["autoencoder"] | {
                "epochs": 100,
                "units": 256,
                "penalty": 1.4 * penalty,
            }
        members["rbm"] = {"model": "conditional-rbm"}
    if facts.item_pairs < 2e10:
        members["knn"] = {"model": "item-knn"}
    if facts.item_pairs < 2e10 and facts.items <= 5000:
        members["joint-knn"] = {"model": "bknb", "residual_of": "gibbs", "baseline": "none", "similarity": "support"}
    # The blender learns much more from half a million rows than from one probe's worth.
    split = {"probe": 0.1 if facts.ratings < 2e6 else 3e5 / facts.ratings, "probes": facts.scaled(5, 1, 10)}
    return {
        "members": members,
        "blends": {"blend": {"method": "trees"}},
        "split": {"probes": 2} if facts.forecasting else split,
    }


_PRESETS: dict[Preset, Callable[[Facts], Keys]] = {"fast": _fast, "paper": _paper, "best": _best}


def with_preset_expanded(experiment: Experiment, dataset: Dataset) -> Experiment:
    """What the experiment says itself stands: its members and blends join the preset's, and its keys win."""
    if not experiment.preset:
        return experiment
    ratings, split = dataset.ratings, experiment.split
    counts = key_counts(ratings.pairs.users, len(ratings.user_ids))
    facts = Facts(
        len(ratings),
        len(ratings.item_ids),
        int(counts @ counts),
        ratings.pairs.dated,
        split.kind == "latest",
        len(ratings.unrated) > 0,
    )
    preset = _PROTOCOL | _PRESETS[experiment.preset](facts)
    if dataset.probe_rows is not None or split.model_fields_set & {"probe", "probes"}:
        preset.pop("split", None)
    own = experiment.model_dump(exclude_unset=True) | {"preset": None}
    merged = {key: preset[key] | own[key] for key in ("members", "blends", "split") if key in preset and key in own}
    return Experiment.model_validate(preset | own | merged)
