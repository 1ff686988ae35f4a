"""Which items are alike."""

import numpy as np

from blend.features import AT
from ensemble.serving.base import Base
from members.kernels.threads import using_threads

_MOST_DISCOUNT = 10  # in ratings


def _by_ratings(base: Base, item: int) -> np.ndarray | None:
    """The cosine of the factors, discounted for items with few ratings. It is NaN for those with none."""
    if base.stack is None or base.stack.item_directions is None:
        return None
    counts = np.expm1(base.stack.item_features[:-1, AT.item_support])
    if not counts[item]:
        return None
    directions = base.stack.item_directions
    discount = min(_MOST_DISCOUNT, np.median(counts) / 4)
    similarities = directions @ directions[item] * counts / (counts + discount + 1e-9)
    return np.where(counts > 0, similarities, np.nan)


def most_similar(base: Base, item: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the `n` items most like this one, and their similarities.

    Items are alike if they are rated alike or, where ratings cannot say, if the same users pick them.
    """
    with using_threads():
        similarities = _by_ratings(base, item)
        if similarities is None:
            similarities = base.ranker.similarities(item)
    if similarities is None:
        return np.zeros(0, int), np.zeros(0)
    best = np.argsort(-similarities, kind="stable")
    best = best[(best != item) & ~np.isnan(similarities[best])][:n]
    return best, similarities[best].astype(float)
