"""Which rows are held out. No choice here looks at a rating's value."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ensemble.data.ratings import Ratings
from ensemble.errors import InputError
from members.contract import Settings
from members.data import Interactions, Pairs

Kind = Literal["random", "latest"]


class SplitSpec(Settings):
    """A size below 1 is a share of the rows. For `latest`, a whole number is a count per user."""

    kind: Kind | None = None  # random, unless the data comes with a latest split of its own
    probe: float | None = Field(None, gt=0)  # sized to the data, if not given
    qualifying: float = Field(0, ge=0)
    probes: int = Field(1, ge=1, le=50)  # disjoint probes, each with its own fits: more rows for the blender
    folds: int | None = Field(None, ge=2, le=100)  # a run for each fold, with that fold as its qualifying set
    fold: int | None = Field(None, ge=1)  # run only this one

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for key, size in (("probe", self.probe or 0), ("qualifying", self.qualifying)):
            if size >= 1 and (self.kind != "latest" or size % 1):
                raise ValueError(f"{key} is a share below 1 or, with kind: latest, a whole number of ratings per user")
        if self.probe and self.probe < 1 and self.probe * self.probes > 1 + 1e-9:
            raise ValueError("probe times probes is more than all the rows")
        if self.folds and (self.qualifying or self.kind == "latest"):
            raise ValueError("folds make random qualifying sets, so they go with neither qualifying nor kind: latest")
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError("fold must be one of the folds")
        return self


def usual_probe_share(ratings: int) -> float:
    """About 5%: more on small data, where the blender needs rows, and less on huge data, where it has plenty."""
    return float(min(0.2, max(0.05, 10_000 / ratings), 500_000 / ratings))


def _places_from_the_end(ratings: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """For each row: 0 if it is its user's newest, 1 if the one before, ...; and how many ratings that user has."""
    if not ratings.pairs.dated:
        raise InputError(f"a latest split needs dates, and {ratings.source.name} has none")
    grouped, order = Interactions.group(ratings.pairs, len(ratings.user_ids), len(ratings.item_ids))
    places = np.empty(len(ratings), np.int32)
    ends = np.repeat(grouped.start[1:].astype(np.int32), grouped.user_counts)
    places[order] = ends - np.arange(1, len(ratings) + 1, dtype=np.int32)
    return places, grouped.user_counts.astype(np.int32)[ratings.pairs.users]


def _per_user(size: float, ratings: Ratings) -> int:
    return int(size) if size >= 1 else max(1, round(size * len(ratings) / len(ratings.user_ids)))


def qualifying_mask(ratings: Ratings, spec: SplitSpec, seed: int) -> np.ndarray:
    if spec.folds:
        return np.random.default_rng(seed).permutation(len(ratings)) % spec.folds == (spec.fold or 1) - 1
    if spec.kind == "latest":
        places, counts = _places_from_the_end(ratings)
        return places < np.minimum(_per_user(spec.qualifying, ratings), counts - 1)
    return np.random.default_rng(seed).random(len(ratings)) < spec.qualifying


def probe_numbers(ratings: Ratings, spec: SplitSpec, seed: int) -> np.ndarray:
    """Each row's probe, counted from 0; `spec.probes` for a row that is in none. Later probes may be empty."""
    size = spec.probe or min(usual_probe_share(len(ratings)), 1 / spec.probes)
    if spec.kind == "latest":
        places, counts = _places_from_the_end(ratings)
        numbers = np.where(places < counts // 2, places // _per_user(size, ratings), spec.probes)
        if not (numbers == 0).any():
            raise InputError("a latest split needs users with two ratings or more")
        return np.minimum(numbers, spec.probes).astype(np.uint8)
    each = int(np.clip(round(size * len(ratings)), 1, len(ratings) - 1))
    rows = np.random.default_rng([seed, 1]).choice(len(ratings), min(each * spec.probes, len(ratings)), replace=False)
    numbers = np.full(len(ratings), spec.probes, np.uint8)
    numbers[rows] = np.arange(len(rows)) // each
    return numbers


def without_unused_ids(ratings: Ratings) -> Ratings:
    """As if just these rows had been read, so that the rows held out leave no trace in the model."""
    rated, unrated, count = ratings.pairs, ratings.unrated, len(ratings)
    user_ids, users = ratings.user_ids.renumbered(np.concatenate([rated.users, unrated.users]))
    item_ids, items = ratings.item_ids.renumbered(np.concatenate([rated.items, unrated.items]))
    return replace(
        ratings,
        user_ids=user_ids,
        item_ids=item_ids,
        pairs=Pairs(users[:count], items[:count], rated.times),
        unrated=Pairs(users[count:], items[count:], unrated.times),
    )
