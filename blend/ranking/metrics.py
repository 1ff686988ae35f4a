"""How good lists are, given the items that each user went on to pick."""

from typing import NamedTuple

import numpy as np

from members.data import Interactions
from members.kernels.jit import Doubles, IntMatrix

EMPTY = -1  # a place in a list that holds no item


class ListMetrics(NamedTuple):
    """A figure per user, which is NaN for a user with no relevant item, and one figure for all the lists."""

    ndcg: Doubles  # the hits, each over log2(1 + its rank), as a share of what the ideal list gets
    recall: Doubles  # the share of the user's relevant items that are listed
    mrr: Doubles  # one over the rank of the first hit, or 0 without one
    catalogue_share: float  # the share of all items that are in at least one list


def rank_discounts(length: int) -> Doubles:
    """What a hit is worth at each place of a list."""
    return 1 / np.log2(np.arange(length) + 2)


def find_hits(lists: IntMatrix, relevant: Interactions, n_items: int) -> np.ndarray:
    """A mask of the places in `lists` that hold one of the user's relevant items."""
    known = relevant.items >= 0
    relevant_keys = relevant.users()[known].astype(np.int64) * n_items + relevant.items[known]
    listed_keys = np.arange(len(lists), dtype=np.int64)[:, None] * n_items + lists
    return np.isin(listed_keys, relevant_keys) & (lists != EMPTY)


def metrics_of_hits(hits: np.ndarray, relevant_counts: np.ndarray) -> tuple[Doubles, Doubles, Doubles]:
    """Each user's NDCG, recall and reciprocal rank, from a mask of hits with a row per list."""
    length = hits.shape[1]
    discounts = rank_discounts(length)
    ideal_by_count = np.concatenate([[0], np.cumsum(discounts)])
    ideal = ideal_by_count[np.minimum(relevant_counts, length)]
    judged = np.where(relevant_counts > 0, 1.0, np.nan)
    ndcg = (hits * discounts).sum(axis=1) / np.maximum(ideal, 1)
    recall = hits.sum(axis=1) / np.maximum(relevant_counts, 1)
    reciprocal_rank = (hits / np.arange(1, length + 1)).max(axis=1, initial=0)
    return judged * ndcg, judged * recall, judged * reciprocal_rank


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
    ndcg, recall, mrr = metrics_of_hits(find_hits(lists, relevant, n_items), relevant.user_counts)
    listed = np.unique(lists[lists != EMPTY])
    return ListMetrics(ndcg, recall, mrr, len(listed) / max(1, n_items))
