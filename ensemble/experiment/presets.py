"""Presets: members and a blend that suit the data's size, sparsity and dates. None looks at which data set it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.splits import COLD_STARTS, FORECASTS, Kind, usual_kind_for_lists
from ensemble.experiment.files import read_yaml, shipped_folder
from ensemble.experiment.ranking_presets import RankingFacts, ranking_preset
from ensemble.experiment.schema import Experiment, Preset
from ensemble.validation import checking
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
    described: bool  # whether the users or the items have attributes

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


def _fast_examples(rows: int) -> int:
    return int(np.clip(rows / 400, 2000, 24_000))


def _content(preset: Preset, facts: Facts) -> Keys:
    """The member that answers for new users and items, if there are attributes."""
    if not facts.described:
        return {}
    if preset == "best":
        return {"content": {"model": "content", "factors": 29, "epochs": facts.scaled(48, 24, 100)}}
    return {"content": {"model": "content", "most_examples": _fast_examples(facts.ratings)}}


def _facts(dataset: Dataset, kind: Kind | None) -> Facts:
    ratings = dataset.ratings
    counts = key_counts(ratings.pairs.users, len(ratings.user_ids))
    return Facts(
        ratings=len(ratings),
        items=len(ratings.item_ids),
        item_pairs=int(counts @ counts),
        dated=ratings.pairs.dated,
        forecasting=kind in FORECASTS,
        unrated=len(ratings.unrated) > 0,
        described=bool(dataset.attributes),
    )


def _for_lists(preset: Preset, dataset: Dataset, kind: Kind | None) -> Keys:
    """The split, members and blend of a ranker. The paper has none, so its preset takes that of `fast`."""
    ratings = dataset.ratings
    pairs = ratings.pairs.followed_by(ratings.unrated)
    lists_new_items = kind == "new-items"
    kind = "random" if kind in COLD_STARTS else kind or usual_kind_for_lists(pairs)
    counts = key_counts(pairs.users, len(ratings.user_ids))
    facts = RankingFacts(
        users=len(ratings.user_ids),
        items=len(ratings.item_ids),
        rows=len(pairs),
        item_pairs=int(counts @ counts),
        dated=pairs.dated,
        rated=len(ratings) > 0,
        split=cast(Any, kind),
    )
    keys = ranking_preset("best" if preset == "best" else "fast", facts)
    if dataset.attributes:
        effort = {"factors": 64} if preset == "best" else {"most_examples": _fast_examples(facts.rows)}
        keys["members"]["content-picks"] = {"model": "content-picks", **effort}
        keys["blender"]["candidates_of"]["content-picks"] = 30 if lists_new_items else 0
    return {"split": keys["split"], "members": keys["members"], "blends": {"blend": keys["blender"]}}


def with_preset_expanded(experiment: Experiment, dataset: Dataset, kind_of_lists: Kind | None) -> Experiment:
    """What the experiment says itself stands: its members and blends join the preset's, and its keys win."""
    if not experiment.preset:
        return experiment
    split = experiment.split
    if experiment.objective == "ranking":
        preset = _PROTOCOL | _for_lists(experiment.preset, dataset, split.kind)
    else:
        facts = _facts(dataset, split.kind)
        preset = _PROTOCOL | _PRESETS[experiment.preset](facts)
        preset["members"] = preset["members"] | _content(experiment.preset, facts)
    if dataset.probe_rows is not None or split.model_fields_set & {"probe", "probes"}:
        preset.pop("split", None)
    if experiment.objective == "rating":
        preset["split"] = preset.get("split", {}) | {"side_probes": dataset.probe_rows is None}
    if not (experiment.blends or experiment.columns):
        preset["serve"] = "blend"  # a member that is lucky on a small probe has no baseline to fall back on

    own = experiment.model_dump(exclude_unset=True) | {"preset": None}
    if experiment.lists is True:
        own["lists"] = _for_lists(experiment.preset, dataset, kind_of_lists)
    merged = {key: preset[key] | own[key] for key in ("members", "blends", "split") if key in preset and key in own}
    with checking(Experiment):
        return Experiment.model_validate(preset | own | merged)
