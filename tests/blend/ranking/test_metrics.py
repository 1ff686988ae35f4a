import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blend.ranking.metrics import list_metrics
from members.data import NO_TIMES, UNKNOWN, Interactions

N_ITEMS = 8


def interactions(rows):
    start = np.cumsum([0, *map(len, rows)])
    return Interactions(start, np.int32([item for row in rows for item in row]), NO_TIMES, N_ITEMS)


def test_a_worked_example():
    lists = np.int32([[3, 7, 1], [2, -1, -1], [0, 1, 2]])
    figures = list_metrics(lists, interactions([[7, 1], [UNKNOWN, 2], []]), N_ITEMS)
    ideal_of_two = 1 + 1 / math.log2(3)
    np.testing.assert_allclose(figures.ndcg, [(1 / math.log2(3) + 0.5) / ideal_of_two, 1 / ideal_of_two, np.nan])
    np.testing.assert_allclose(figures.recall, [1, 0.5, np.nan])
    np.testing.assert_allclose(figures.mrr, [0.5, 1, np.nan])
    assert figures.catalogue_share == 5 / N_ITEMS


def test_an_empty_place_never_hits():
    figures = list_metrics(np.int32([[-1], [-1]]), interactions([[N_ITEMS - 1], [UNKNOWN]]), N_ITEMS)
    assert figures.ndcg.tolist() == [0, 0]
    assert figures.catalogue_share == 0


def test_lists_and_users_must_line_up():
    with pytest.raises(ValueError, match="2 lists"):
        list_metrics(np.int32([[0], [1]]), interactions([[0]]), N_ITEMS)


@given(
    listed=st.lists(st.integers(0, N_ITEMS - 1), unique=True, max_size=4),
    relevant=st.lists(st.integers(UNKNOWN, N_ITEMS - 1), unique=True, min_size=1),
)
def test_it_agrees_with_the_definitions(listed, relevant):
    figures = list_metrics(np.int32([listed + [-1] * (4 - len(listed))]), interactions([relevant]), N_ITEMS)
    ranks = [rank for rank, item in enumerate(listed, 1) if item in relevant]
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(4, len(relevant)) + 1))
    assert figures.ndcg[0] == pytest.approx(sum(1 / math.log2(rank + 1) for rank in ranks) / ideal)
    assert figures.recall[0] == pytest.approx(len(ranks) / len(relevant))
    assert figures.mrr[0] == pytest.approx(1 / ranks[0] if ranks else 0)
