"""The 2D factorization's item factors as pictures, with the titles that give each region its meaning.

Section 3.7 of Takács et al. labels regions by the items with the highest and the lowest values in them.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ensemble.errors import InputError
from ensemble.reporting.standings import Standing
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


def _maps_of(fitted: Any) -> np.ndarray:
    """A grid of factors for each item."""
    return np.asarray(fitted.feature_maps())


def _stored_maps(member: Standing, folder: Path, model: SavedModel) -> np.ndarray | None:
    """From the saved model or, for a member that is not in it, from the fit that the leaderboard's row describes."""
    row = member.row
    stack = model.parts.stack
    scale = model.parts.scale
    if stack is None or scale is None:
        return None
    if row.name in stack.predictors:
        return _maps_of(stack.predictors[row.name].member)
    for manifest in sorted(folder.glob(f"{CACHE}/member-*/{MANIFEST}")):
        bundle = read_bundle(manifest.parent, "member", verify=False, prefix="state.")
        # The cache keeps earlier experiments' fits too. Only this one has this very learning curve.
        curve = [(epoch, score * scale["factor"]) for epoch, score in bundle.about["curve"]]
        if curve and bundle.about["name"] == row.name and curve == row.curve:
            return _maps_of(StoredMember.from_bundle(bundle).member(stack.ratings))
    return None


def _regions(maps: np.ndarray, titles: Sequence[str]) -> list[Region]:
    """Cut the grid into up to three bands each way, and name each region by the items at its extremes."""
    _, height, width = maps.shape
    row_bands = np.array_split(np.arange(height), min(height, _REGIONS_ACROSS))
    column_bands = np.array_split(np.arange(width), min(width, _REGIONS_ACROSS))
    count = min(_TITLES_PER_REGION, len(maps) // 2)
    regions = []
    for letter, (rows, columns) in zip("ABCDEFGHI", itertools.product(row_bands, column_bands), strict=False):
        means = maps[:, rows][:, :, columns].mean(axis=(1, 2))
        rising = [titles[item] for item in np.argsort(means)]
        most = rising[::-1][:count]
        least = rising[:count]
        regions.append(Region(letter, columns.mean() + 0.5, rows.mean() + 0.5, most, least))
    return regions


def _shades(maps: np.ndarray) -> np.ndarray:
    """From -1 to 1, in a few steps. The most extreme cells are clipped, or they would leave the rest pale."""
    deepest = float(np.quantile(np.abs(maps), 0.98)) or 1.0
    shares = np.clip(maps.astype(np.float64) / deepest, -1, 1)
    return np.round(shares * _SHADES) / _SHADES


def _chosen_maps(member: Standing, maps: np.ndarray, model: SavedModel, items: Sequence[str]) -> FeatureMaps:
    support = model.support("item")
    position_of = {item: position for position, item in enumerate(support)}
    for item in items:
        if item not in position_of:
            raise InputError(f"{member.run.folder} has no item with the id {item!r}")

    def maps_of(ids: Sequence[str]) -> np.ndarray:
        return maps[[position_of[item] for item in ids]]

    def title_of(item: str) -> str:
        return model.parts.items.titles.get(item, f"Item {item}")

    well_known = sorted(support, key=lambda item: -support[item])[:_WELL_KNOWN_ITEMS]
    chosen = items or well_known[:_USUAL_ITEMS]
    shades = _shades(maps_of(chosen)).tolist()
    item_maps = [ItemMap(title_of(item), own) for item, own in zip(chosen, shades, strict=True)]
    regions = _regions(maps_of(well_known), [title_of(item) for item in well_known])
    return FeatureMaps(member.label, item_maps, regions)


def feature_maps(members: Sequence[Standing], items: Sequence[str]) -> FeatureMaps | None:
    """Of the best 2D member whose factors are kept. Without `items`, they are those of the most rated items."""
    if len(items) > _MOST_ITEMS:
        raise InputError(f"a report shows the feature maps of at most {_MOST_ITEMS} items")
    for member in members:
        if (member.row.model or "").lower() != _MODEL_NAME:
            continue
        folder = member.run.single_folders[0]
        model = SavedModel.of(folder)
        if model is None:
            continue
        with reading(model.path):
            maps = _stored_maps(member, folder, model)
            if maps is not None:
                return _chosen_maps(member, maps, model, items)
    if items:
        raise InputError(f"feature maps need a rating run with a fitted {_MODEL_NAME} member, and there is none here")
    return None
