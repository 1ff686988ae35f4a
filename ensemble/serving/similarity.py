"""Which items are alike."""

import numpy as np

from blend.features import AT
from blend.stack import unit_rows
from ensemble.serving.base import Base
from ensemble.serving.new_items import NewItems
from members.attributes import Attributes
from members.kernels.threads import using_threads

_MOST_DISCOUNT = 10  # in ratings
_HALF_PICKED = 10  # with so many picks, they count as much as a new item's attributes do
_FEWEST_ITEMS_FOR_A_LINE = 10


def _by_ratings(base: Base, item: int) -> np.ndarray | None:
    """The cosine of the factors, discounted for items with few ratings. It is NaN for those with none."""
    if base.stack is None or base.stack.item_directions is None:
        return None
    counts = np.expm1(base.stack.item_features[:-1, AT.item_support])
    if not counts[item]:
        return None
    directions = base.stack.item_directions
    discount = min(_MOST_DISCOUNT, np.median(counts[counts > 0]) / 4)
    similarities = directions @ directions[item] * counts / (counts + discount + 1e-9)
    return np.where(counts > 0, similarities, np.nan)


def _by_attributes(attributes: Attributes, item: int) -> np.ndarray:
    """The cosine of the features. It is NaN for items without any."""
    matrix = attributes.matrix()
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    lengths[lengths == 0] = np.nan
    return matrix @ attributes.take(np.array([item])).matrix().toarray()[0] / (lengths * lengths[item])


def _by_picks(new: NewItems, item: int) -> np.ndarray:
    """The cosine of the rows that list new items. It is NaN for items without one."""
    rows = unit_rows(np.vstack([new.base.tastes.known_rows, new.rows.item_rows[:-1]]))
    return np.where(rows.any(axis=1) & rows[item].any(), rows @ rows[item], np.nan)


def _mixed(by_attributes: np.ndarray, by_picks: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """From the first to the second as a new item's picks grow. Where one is NaN, it is the other."""
    mixed = by_attributes + (by_picks - by_attributes) * picks / (picks + _HALF_PICKED)
    return np.where(np.isnan(mixed), np.fmax(by_attributes, np.where(picks > 0, by_picks, np.nan)), mixed)


def _on_one_scale(fitted: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Where `fitted` is NaN, it gets what `rough` says of it, going by the items that have both."""
    has_both = ~np.isnan(fitted) & ~np.isnan(rough)
    if np.count_nonzero(has_both) >= _FEWEST_ITEMS_FOR_A_LINE and np.ptp(rough[has_both]) > 1e-6:
        slope, intercept = np.polyfit(rough[has_both], fitted[has_both], 1)
        rough = np.minimum(intercept + max(slope, 1e-3) * rough, 1)
    return np.where(np.isnan(fitted), rough, fitted)


def _as_fitted(base: Base, item: int) -> np.ndarray | None:
    """None unless the item had rows in training. It is NaN for other items that had none, and for the item itself."""
    has_rows = np.zeros(len(base.items), bool)
    has_rows[: base.ratings.n_items] = base.ratings.item_counts + base.events.item_counts > 0
    if not has_rows[item]:
        return None
    similarities = _by_ratings(base, item)
    if similarities is None:
        similarities = base.ranker.similarities(item)
    has_rows[item] = False
    return None if similarities is None else np.where(has_rows, np.resize(similarities, len(has_rows)), np.nan)


def _similarities(new: NewItems, item: int) -> np.ndarray:
    base = new.base
    fitted = _as_fitted(base, item)
    if fitted is not None and np.count_nonzero(np.isnan(fitted)) == 1:
        return fitted
    nothing = np.full(len(base.items), np.nan)
    picks = np.append(np.zeros(new.first), new.pick_counts)
    by_attributes = _by_attributes(base.items.attributes, item) if base.items.attributes else nothing
    by_picks = _by_picks(new, item) if picks.any() else nothing
    if fitted is None:
        return _mixed(by_attributes, by_picks, picks[item])
    return _mixed(_on_one_scale(fitted, by_attributes), _on_one_scale(fitted, by_picks), picks)


def most_similar(new: NewItems, item: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the `n` items most like this one, and their similarities.

    Items are alike if they are rated alike or, where ratings cannot say, if the same users pick them. A new item is
    compared by its attributes until it has been picked.
    """
    with using_threads():
        similarities = _similarities(new, item)
    best = np.argsort(-similarities, kind="stable")
    best = best[(best != item) & ~np.isnan(similarities[best])][:n]
    return best, similarities[best].astype(float)
