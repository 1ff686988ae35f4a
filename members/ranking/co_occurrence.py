"""Neighbours by counting: the items that the same users picked, at any time or soon afterwards."""

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape
from members.data import RatingMatrix, group_rows
from members.kernels.jit import Floats
from members.ranking.history import ages, as_rows, reach, sequences, thinned, user_sums
from members.ranking.sparse import Allowed, Runs, SparseRows, best_of_product
from members.ranking.tables import Neighbours, TableMember, TableSettings


class CountingSettings(TableSettings):
    source_damping: float = Field(
        0.5, ge=0, le=1, description="A count is divided by the popularity of the user's own item to this power."
    )
    target_damping: float = Field(
        0.5, ge=0, le=1, description="A count is divided by the popularity of the neighbour to this power."
    )
    longest_history: int = Field(
        500, ge=2, description="About the most rows of one user that the table learns from, which bounds its cost."
    )


class CoOccurrenceSettings(CountingSettings):
    user_damping: float = Field(
        0.5, ge=0, le=2, description="A user's pairs count as one over the size of their history to this power."
    )


class TransitionSettings(CountingSettings):
    decay: float = Field(0.5, ge=0, le=1, description=TableSettings.model_fields["decay"].description)
    gap_decay: float = Field(
        0.5, ge=0, lt=1, description="Each row between the two of a pair multiplies its count by this."
    )


def damped(totals: np.ndarray, power: float) -> Floats:
    """One over each total to this power. A total counts as at least 1."""
    return (np.maximum(totals, 1) ** -power).astype(np.float32)


def rows_by_item(history: RatingMatrix, weights: Floats) -> SparseRows:
    """For each item, the numbers of its rows in the history, with their weights."""
    start, rows = group_rows(history.items, history.n_items)
    return SparseRows(start, rows, weights[rows])


def following_rows(history: RatingMatrix, weights: Floats, decay: float) -> Runs:
    """For each row of the history, the items that its user picked next, as far as the decay reaches."""
    begin = np.arange(1, len(history) + 1)
    return Runs(begin, begin + np.minimum(ages(history), reach(decay)), history.items, weights, decay)


def _strongest(sources: SparseRows, targets: Runs, count: int) -> Neighbours:
    """The highest entries in each row of a square product, apart from the diagonal."""
    n_items = sources.n_rows
    items = np.arange(n_items, dtype=np.int32)
    all_but_itself = Allowed(np.ones(n_items, np.uint8), np.arange(n_items + 1), items)
    return Neighbours(*best_of_product(sources, items, targets, all_but_itself, min(count, n_items)))


def _table_bytes(settings: CountingSettings, shape: Shape) -> int:
    return 18 * shape.items * min(settings.neighbours, shape.items)


class CoOccurrence(TableMember[CoOccurrenceSettings]):
    """A walk from an item to its users and on to their items. With x the weights, and n their sums by user or item,

        table[j, i] = (the sum over users u of x_uj * x_ui / n_u^user_damping) / n_j^source_damping / n_i^target_damping

    and each row keeps its highest entries. With `user_damping` at 1, it is the linear filter of Shen et al. (2021).
    """

    settings_class = CoOccurrenceSettings

    @classmethod
    def cost(cls, settings: CoOccurrenceSettings, shape: Shape) -> Cost:
        pairs = min(shape.item_pairs, shape.ratings * settings.longest_history)
        return Cost(
            settings.history_bytes(shape, 36) + _table_bytes(settings, shape), 2e-9 * pairs + 5e-6 * shape.items
        )

    @classmethod
    def find_neighbours(cls, settings: CoOccurrenceSettings, history: RatingMatrix, seed: int) -> Neighbours:
        history = thinned(history.select(history.values > 0), settings.longest_history, seed)
        popularity = history.item_sums(history.values)
        from_items = history.values * damped(popularity, settings.source_damping)[history.items]
        from_items *= np.repeat(damped(user_sums(history), settings.user_damping), history.user_counts)
        sources = as_rows(history.with_values(from_items)).transposed(history.n_items)
        to_items = history.values * damped(popularity, settings.target_damping)[history.items]
        return _strongest(sources, as_rows(history.with_values(to_items)).as_runs(), settings.neighbours)


class Transitions(TableMember[TransitionSettings]):
    """What users pick soon after an item. With x the weights, and n their sums by item,

        table[j, i] = (the sum over users who picked i after j of x_uj * x_ui * gap_decay^(rows between them))
                      / n_j^source_damping / n_i^target_damping

    and each row keeps its highest entries. It learns from dated rows alone, and without any it scores 0.
    """

    settings_class = TransitionSettings

    @classmethod
    def cost(cls, settings: TransitionSettings, shape: Shape) -> Cost:
        pairs = shape.ratings * (10 + reach(settings.gap_decay))
        return Cost(
            settings.history_bytes(shape, 52) + _table_bytes(settings, shape), 2e-9 * pairs + 5e-6 * shape.items
        )

    @classmethod
    def find_neighbours(cls, settings: TransitionSettings, history: RatingMatrix, seed: int) -> Neighbours:
        history = sequences(history, settings.longest_history)
        popularity = history.item_sums(history.values)
        from_items = history.values * damped(popularity, settings.source_damping)[history.items]
        to_items = history.values * damped(popularity, settings.target_damping)[history.items]
        targets = following_rows(history, to_items, settings.gap_decay)
        return _strongest(rows_by_item(history, from_items), targets, settings.neighbours)

    def item_similarities(self, item: int) -> None:
        """What follows an item need not be like it."""
