"""Top-N lists. A cheap score picks a shortlist from all items, and the whole blend orders it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from blend.features import typical_rating
from blend.stack import Stack
from members.data import Pairs
from members.kernels.jit import Bytes, Floats, FloatsOut, IntMatrixOut, Ints, Longs, Matrix, MatrixOut, kernel
from members.kernels.scalars import clip, exp, f32
from members.kernels.threads import parallel_map
from members.picks import Picks

Order = Literal["likely", "rating"]

_SCORES_AT_ONCE = 2**19  # per thread: blocks that stay in cache, unless that leaves too few users for a fast product
_FEWEST_USERS, _FEWEST_PARTS, _PAIRS_AT_ONCE = 32, 16, 2**15
_LIKED_ABOVE, _SHARPNESS = 0.25, 2.0  # in deviations of the ratings
_NEVER = -np.inf


@kernel
def _weigh(predictions: Floats, affinities: FloatsOut, liked: float, sharpness: float) -> None:
    """The chance that the user picks the item, times a smooth chance that they then like it."""
    for n in range(len(predictions)):
        affinities[n] = clip(affinities[n], f32(1e-9), f32(1e9)) / (
            f32(1) + exp(f32(sharpness) * (f32(liked) - predictions[n]))
        )


@kernel
def _best_items(keys: MatrixOut, users: Ints, start: Longs, rated: Ints, allowed: Bytes, best: IntMatrixOut) -> None:
    """Fill each row of `best`, which is all -1, with the unrated, allowed items of the highest keys, in no order."""
    size = best.shape[1]
    heap = np.empty(size, np.float32)
    for n in range(len(users)):
        own, items = keys[n], best[n]
        for row in range(start[users[n]], start[users[n] + 1]) if users[n] >= 0 else range(0):
            own[rated[row]] = _NEVER
        for place in range(size):
            heap[place] = _NEVER
        least = heap[0]
        for item in range(len(own)):
            key = own[item]
            if key > least and allowed[item]:
                place = 0
                while 2 * place + 1 < size:
                    left, right = 2 * place + 1, min(2 * place + 2, size - 1)
                    child = right if heap[right] < heap[left] else left
                    if heap[child] >= key:
                        break
                    heap[place], items[place], place = heap[child], items[child], child
                heap[place], items[place] = key, item
                least = heap[0]


@dataclass(frozen=True)
class Ranker:
    stack: Stack
    picks: Picks | None  # None orders by predicted rating alone
    allowed: np.ndarray  # a mask of the items
    count: int
    exhaustive: bool

    def _keys(self, predictions: Matrix, affinities: MatrixOut | None) -> MatrixOut:
        if affinities is None:
            return predictions
        mean, deviation = typical_rating(self.stack.item_features)
        _weigh(
            predictions.reshape(-1),
            affinities.reshape(-1),
            mean + _LIKED_ABOVE * deviation,
            _SHARPNESS / max(deviation, 1e-6),
        )
        return affinities

    def _shortlist(self, users: Ints, size: int) -> tuple[IntMatrixOut, MatrixOut | None]:
        """Items, -1 where there are too few, and their affinities."""
        stack = self.stack
        affinities = self.picks.affinities(users, stack.ratings, stack.unrated) if self.picks else None
        rough = None if size == self.allowed.sum() else stack.score_all_items(users)
        if rough is None:
            keys = np.zeros((len(users), len(self.allowed)), np.float32)
        else:
            keys = self._keys(rough, None if affinities is None else affinities.copy())
        items = np.full((len(users), size), -1, np.int32)
        _best_items(keys, users, stack.ratings.start, stack.ratings.items, self.allowed.view(np.uint8), items)
        items.sort(axis=1)  # so that ties go to the earlier item
        return items, None if affinities is None else np.take_along_axis(affinities, items, axis=1)

    def _rank_block(self, users: Ints, size: int, block: int) -> tuple[IntMatrixOut, Matrix]:
        lists = [self._shortlist(users[at : at + block], size) for at in range(0, len(users), block)]
        items = np.concatenate([items for items, _ in lists])
        affinities = np.concatenate([part for _, part in lists if part is not None]) if self.picks else None
        real, predictions = items >= 0, np.zeros(items.shape, np.float32)
        predictions[real] = self.stack.predict(Pairs(np.repeat(users, real.sum(axis=1)), items[real]))[0]
        keys = np.where(real, self._keys(predictions, affinities), _NEVER)
        best = np.argsort(-keys, axis=1, kind="stable")[:, : self.count]
        return np.take_along_axis(items, best, axis=1), np.take_along_axis(predictions, best, axis=1)

    def top(self, users: Ints) -> tuple[IntMatrixOut, Matrix]:
        """A row of items per user, best first and then -1 if there are too few, and their predictions."""
        size = int(self.allowed.sum())
        if not self.exhaustive and self.stack.score_all_items(users[:0]) is not None:
            size = min(size, 2 * self.count + 15 if self.picks else 8 * self.count + 120)
        if not size:
            return np.zeros((len(users), 0), np.int32), np.zeros((len(users), 0), np.float32)
        block = max(_FEWEST_USERS, _SCORES_AT_ONCE // len(self.allowed))
        # A power of two shares out evenly. It follows the request alone, since BLAS's sums may follow the parts.
        wanted = max(min(len(users) // block, _FEWEST_PARTS), 1 + len(users) * size // _PAIRS_AT_ONCE)
        parts = min(len(users), 1 << (wanted - 1).bit_length())
        ranked = parallel_map(lambda part: self._rank_block(part, size, block), np.array_split(users, parts))
        items, predictions = map(np.concatenate, zip(*ranked, strict=True))
        return items, predictions
