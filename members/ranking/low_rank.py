"""What all members share whose score is one scalar product of a user's row and an item's row."""

from typing import ClassVar, TypeVar

import numpy as np
from pydantic import Field

from members.data import Pairs
from members.factors import dot_pairs
from members.kernels.jit import Floats, IntMatrixOut, Ints, Matrix
from members.layout import Array, Layout
from members.ranking.contract import RankingMember, RankingSettings, best_among
from members.ranking.sparse import Allowed


class LowRankSettings(RankingSettings):
    factors: int = Field(64, ge=1, le=4096, description="The length of a row. Rows are stored in blocks of 16.")
    searched_items: int = Field(
        50_000,
        ge=1,
        description="A user's best items are sought among this many, those whose rows are longest. "
        "Any item can still be scored.",
    )


L = TypeVar("L", bound=LowRankSettings)


def longest_first(item_rows: Matrix) -> Ints:
    """The items by the length of their rows, which bounds their scores. The last row is no item's."""
    lengths = np.einsum("ik,ik->i", item_rows[:-1], item_rows[:-1])
    return np.argsort(-lengths, kind="stable").astype(np.int32)


class LowRankMember(RankingMember[L]):
    """score(u, i) = user_rows[u] . item_rows[i]. The last row of each stands for an unknown id, and is 0."""

    layout: ClassVar[Layout] = {
        **RankingMember.layout,
        "user_rows": Array("users+1 width"),
        "item_rows": Array("items+1 width"),
        "search_order": Array("items", np.int32, below="items"),
    }
    has_item_factors = True

    def predict(self, pairs: Pairs) -> Floats:
        return dot_pairs(pairs, self.state["user_rows"], self.state["item_rows"])

    def best_items(self, users: Ints, count: int, allowed: Allowed) -> IntMatrixOut:
        order = self.state["search_order"]
        order = order if allowed.mask.all() else order[allowed.mask[order] != 0]
        if len(order) == self.rated.n_items <= self.settings.searched_items:
            items = np.arange(len(order), dtype=np.int32)
            item_rows = self.state["item_rows"][:-1]
        else:
            items = np.sort(order[: self.settings.searched_items])
            item_rows = self.state["item_rows"][items]
        return best_among(items, lambda part: self.state["user_rows"][part] @ item_rows.T, users, count, allowed)

    def item_factors(self) -> Matrix:
        return self.state["item_rows"][:-1]

    def item_similarities(self, item: int) -> Floats | None:
        """The cosine of two rows."""
        rows = self.item_factors()
        lengths = np.sqrt(np.einsum("ik,ik->i", rows, rows))
        return np.einsum("ik,k->i", rows, rows[item]) / np.maximum(lengths * lengths[item], np.float32(1e-30))
