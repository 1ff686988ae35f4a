"""How good lists are, given the items that each user went on to pick."""

from typing import NamedTuple

import numpy as np

from members.data import Interactions
from members.kernels.jit import Doubles, IntMatrix
from members.ranking.sparse import EMPTY


class ListMetrics(NamedTuple):
    """A figure per user, which is NaN for a user with no relevant item, and one figure for all the lists."""

    ndcg: Doubles  # the hits, each over log2(1 + its rank), as a share of what the ideal list gets
    recall: Doubles  # the share of the user's relevant items that are listed
    mrr: Doubles  # one over the rank of the first hit, or 0 without one
    catalogue_share: float  # the share of all items that are in at least one list


def rank_discounts(length: int) -> Doubles:
    """What a hit is worth at each place of a list."""
    return 1 / np.log2(np.arange(length) + 2)


def find_pairs(users: np.ndarray, items: np.ndarray, among: Interactions) -> np.ndarray:
    """A mask of the pairs that are rows of `among`. The arrays are broadcast, and an item of -1 is never found."""
    keys = np.sort((among.users().astype(np.int64) << 32) + among.items)
    asked = (users.astype(np.int64) << 32) + items
    return (np.append(keys, -1)[np.searchsorted(keys, asked)] == asked) & (items != EMPTY)


def list_metrics(lists: IntMatrix, relevant: Interactions, n_items: int) -> ListMetrics:
    """Judge lists by binary gain. The ideal list of length n has min(n, the number of relevant items) hits.

    Args:
        lists: A row of items per user, best first, with -1 for an empty place.
        relevant: The items that count as hits. Its user k is the one whose list is row k. An UNKNOWN item can
            never be listed, but it counts in the recall's denominator and in the ideal list.
        n_items: The size of the catalogue.

    Returns:
        The figures. Take `numpy.nanmean` of a per-user one, which leaves out the users with no relevant item.

    Example:
        >>> relevant = Interactions(np.array([0, 2]), np.int32([7, 9]), np.zeros(0, np.uint32), 10)
        >>> list_metrics(np.int32([[3, 7]]), relevant, 10).recall
        array([0.5])
    """
    if len(lists) != relevant.n_users:
        raise ValueError(f"there are {len(lists)} lists, but relevant items for {relevant.n_users} users")
    length = lists.shape[1]
    hits = find_pairs(np.arange(len(lists))[:, None], lists, relevant)
    discounts = rank_discounts(length)
    ideal = np.append(0, np.cumsum(discounts))[np.minimum(relevant.user_counts, length)]
    judged = np.where(relevant.user_counts > 0, 1.0, np.nan)
    return ListMetrics(
        ndcg=judged * (hits * discounts).sum(axis=1) / np.maximum(ideal, 1),
        recall=judged * hits.sum(axis=1) / np.maximum(relevant.user_counts, 1),
        mrr=judged * (hits / np.arange(1, length + 1)).max(axis=1, initial=0),
        catalogue_share=len(np.unique(lists[lists != EMPTY])) / max(1, n_items),
    )
