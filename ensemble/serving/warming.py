"""Doing ahead of time what a model otherwise does on first use."""

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.data.vocabulary import Vocabulary
from ensemble.serving import lists, prediction, similarity
from ensemble.serving.lists import ListRequest
from ensemble.serving.overlay import FoldedIn
from ensemble.serving.served import Served
from ensemble.storage.model_format import Arrivals
from members.data import Pairs
from members.kernels.threads import using_threads


def warm(served: Served) -> None:
    base, overlay, new_items = served
    asked = Vocabulary(base.users.ids.ids[:1])
    lists.list_entries(served, ListRequest(asked, 10))
    similarity.most_similar(new_items, 0, 1)

    # Without anyone to fold in, a known user stands in for the first who will come.
    nothing = Arrivals.none()
    user = np.zeros(1, np.int32)
    folded = overlay.everyone(base) if len(overlay.user_ids) else FoldedIn(base, user, nothing.ratings, nothing.events)
    with using_threads():
        lists.ranker_of(folded, base).top(user, 10)
    if folded.stack:
        items = np.union1d(0, overlay.ratings.pairs.items).astype(np.int32)
        for times in (np.zeros(0, np.uint32), np.full(len(items), base.last_time, np.uint32)):
            pairs = Pairs(np.zeros(len(items), np.int32), items, times)
            prediction.predictions(base, prediction.locate(served, Queries(asked, base.items.ids, pairs)))
