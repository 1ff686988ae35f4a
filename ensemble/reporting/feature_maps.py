"""The 2D factorization's item factors as pictures, with the titles that give each region its meaning.

Section 3.7 of Takács et al. labels regions by the items with the highest and the lowest values in them.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ensemble.errors import InputError
from ensemble.reporting.standings import Entry
from ensemble.reporting.stored import SavedModel, reading
from ensemble.storage.arrays import StoredMember
from ensemble.storage.bundles import MANIFEST, read_bundle
from ensemble.storage.run_folder import CACHE

_MODEL_NAME = "2d-mf"
_MOST_ITEMS = 12
_USUAL_ITEMS = 6
_REGIONS_ACROSS = 3
_TITLES_PER_REGION = 3
_WELL_KNOWN_ITEMS = 1000  # only these name a region: a rarely rated item's extreme value is mostly noise
_SHADES = 9  # either side of zero


class Region(NamedTuple):
    letter: str
    x: float  # its centre, in cells
    y: float
    most: list[str]
    least: list[str]


class ItemMap(NamedTuple):
    title: str
    shades: list[list[float]]  # by row and column, from -1 to 1


class FeatureMaps(NamedTuple):
    member: str
    items: list[ItemMap]
    regions: list[Region]


def _maps_of(member: Any) -> np.ndarray:
    return np.asarray(member.feature_maps())


def _stored_maps(entry: Entry, folder: Path, model: SavedModel) -> np.ndarray | None:
    """From the saved model or, for a member that is not in it, from the fit that the leaderboard's row describes."""
    row = entry.row
    stack, scale = model.parts.stack, model.parts.scale
    if stack is None or scale is None:
        return None
    if row.name in stack.predictors:
        return _maps_of(stack.predictors[row.name].member)
    for manifest in sorted(folder.glob(f"{CACHE}/member-*/{MANIFEST}")):
        bundle = read_bundle(manifest.parent, "member", verify=False, prefix="state.")
        # The cache keeps earlier experiments' fits too. Only this one has this very learning curve.
        curve = [(epoch, score * scale["factor"]) for epoch, score in bundle.about["curve"]]
        if curve and (bundle.about["name"], curve) == (row.name, row.curve):
            return _maps_of(StoredMember.from_bundle(bundle).member(stack.ratings))
    return None


def _regions(maps: np.ndarray, titles: Sequence[str]) -> list[Region]:
    bands = (np.array_split(np.arange(size), min(size, _REGIONS_ACROSS)) for size in maps.shape[1:])
    count, regions = min(_TITLES_PER_REGION, len(maps) // 2), []
    for letter, (rows, columns) in zip("ABCDEFGHI", itertools.product(*bands), strict=False):
        order = np.argsort(maps[:, rows][:, :, columns].mean(axis=(1, 2)))
        most, least = ([titles[item] for item in end[:count]] for end in (order[::-1], order))
        regions.append(Region(letter, columns.mean() + 0.5, rows.mean() + 0.5, most, least))
    return regions


def _draw(entry: Entry, maps: np.ndarray, model: SavedModel, items: Sequence[str]) -> FeatureMaps:
    support, titles = model.support["item"], model.parts.items.titles
    position_of = {item: position for position, item in enumerate(support)}
    for item in items:
        if item not in position_of:
            raise InputError(f"{entry.run.folder} has no item with the id {item!r}")
    known = sorted(support, key=lambda item: -support[item])[:_WELL_KNOWN_ITEMS]
    chosen = items or known[:_USUAL_ITEMS]
    known_maps, chosen_maps = (maps[[position_of[item] for item in ids]] for ids in (known, chosen))
    deepest = float(np.quantile(np.abs(chosen_maps), 0.98)) or 1.0
    shades = np.round(np.clip(chosen_maps.astype(np.float64) / deepest, -1, 1) * _SHADES) / _SHADES
    return FeatureMaps(
        entry.label,
        [ItemMap(titles.get(item, f"Item {item}"), own.tolist()) for item, own in zip(chosen, shades, strict=True)],
        _regions(known_maps, [titles.get(item, f"Item {item}") for item in known]),
    )


def feature_maps(members: Sequence[Entry], items: Sequence[str]) -> FeatureMaps | None:
    """Of the best 2D member whose factors are kept. Without `items`, for the most rated ones."""
    if len(items) > _MOST_ITEMS:
        raise InputError(f"a report shows the feature maps of at most {_MOST_ITEMS} items")
    for entry in members:
        folder = entry.run.single_folders[0]
        if (entry.row.model or "").lower() == _MODEL_NAME and (model := SavedModel.of(folder)):
            with reading(model.path):
                if (maps := _stored_maps(entry, folder, model)) is not None:
                    return _draw(entry, maps, model, items)
    if items:
        raise InputError(f"feature maps need a run with a fitted {_MODEL_NAME} member, and there is none here")
    return None
