"""Presets for lists: members, a blender and a probe that suit the kind of data. None looks at which data set it is."""

from dataclasses import dataclass
from typing import Any, Literal

Keys = dict[str, Any]


@dataclass(frozen=True)
class RankingFacts:
    users: int
    items: int
    rows: int  # ratings and events together
    item_pairs: int  # the sum of each user's squared count of rows
    dated: bool
    rated: bool  # whether any row has a rating
    split: Literal["random", "time", "latest"]  # the question that the lists are to answer


def ranking_preset(preset: Literal["fast", "best"], facts: RankingFacts) -> Keys:
    """The keys of a ranking experiment.

    Returns:
        `members`: each one's `model` and settings, by name.
        `blender`: the fields of `blend.ranking.blender.RankingBlenderSettings`.
        `relevant`: which held-out rows count as hits: `liked` (events, and good ratings) or `all`.
        `split`: its `kind`; the size of a `probe`, as a share of the rows or, for `latest`, a count per user; and the
        number of `probes`.
    """
    members: dict[str, Keys] = {
        "co-occurrence": {"model": "co-occurrence", "target_damping": 0.3},
        "implicit-als": {"model": "implicit-als", "factors": 32, "epochs": 4},
        "popular": {"model": "popular"},
    }
    if facts.split != "random":
        members["recently-popular"] = {"model": "recently-popular"}
        members["transitions"] = {"model": "transitions"}
    if facts.rated:
        members["rating"] = {"model": "als", "factors": 14, "epochs": 5}
    return {
        "members": members,
        "blender": {},
        "relevant": "all" if facts.split == "latest" else "liked",
        "split": {"kind": facts.split, "probe": 1 if facts.split == "latest" else 0.1, "probes": 1},
    }
