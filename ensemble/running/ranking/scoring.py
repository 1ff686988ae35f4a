"""How good a row's lists are."""

from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from blend.ranking import shortlists
from blend.ranking.metrics import list_metrics
from ensemble.data.ratings import Queries
from ensemble.running.objective import Dump
from ensemble.running.ranking.prepared import Asked
from members.data import Interactions, Pairs
from members.kernels.jit import IntMatrix


def _relevant(asked: Sequence[Asked]) -> Interactions:
    return shortlists.stacked([one.relevant for one in asked])


def list_figures(part: str, lists: IntMatrix, asked: Sequence[Asked]) -> dict[str, float]:
    """The fields of `Scores` that begin with `part`. The lists are those of all the users asked, one after another."""
    if not len(lists):
        return {}
    relevant = _relevant(asked)
    metrics = list_metrics(lists, relevant, relevant.n_items)
    return {
        f"{part}_ndcg": float(metrics.ndcg.mean()),
        f"{part}_recall": float(metrics.recall.mean()),
        f"{part}_mrr": float(metrics.mrr.mean()),
        f"{part}_catalogue_share": metrics.catalogue_share,
    }


def _ranks(lists: IntMatrix, relevant: Interactions) -> np.ndarray:
    """Each relevant item's place in its user's list, from 1; 0 if it is not listed."""
    users = relevant.users()
    ranks = np.zeros(len(relevant), np.int32)
    for place in range(lists.shape[1]):
        ranks[(lists[users, place] == relevant.items) & (relevant.items >= 0)] = place + 1
    return ranks


def dump_of(lists_by_row: Mapping[str, IntMatrix], asked: Sequence[Asked]) -> Dump:
    """A line for each relevant pair: how many relevant items its list could hold, and its rank in every row's list."""
    relevant = _relevant(asked)
    first = asked[0].rows
    pairs = reduce(Pairs.followed_by, [one.rows.pairs for one in asked])
    columns = {"relevant": np.repeat(relevant.user_counts, relevant.user_counts).astype(np.int32)}
    columns |= {name: _ranks(lists, relevant) for name, lists in lists_by_row.items()}
    return Dump(Queries(first.user_ids, first.item_ids, pairs), columns)
