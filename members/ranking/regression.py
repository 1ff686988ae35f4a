"""Neighbours by ridge regression, in closed form. Both members need a dense table, so they cover the popular items."""

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape
from members.data import RatingMatrix
from members.kernels.jit import Ints, Matrix, MatrixOut
from members.ranking.co_occurrence import damped, following_rows, rows_by_item
from members.ranking.dense import inverse, product
from members.ranking.history import ages, as_rows, most_popular, reach, sequences, user_sums
from members.ranking.sparse import EMPTY, best_columns, dense_product
from members.ranking.tables import Neighbours, TableMember, TableSettings

_LEAST_PENALTY = 1e-6  # of the Gram matrix's largest row sum, or single precision could not factorize it


class RegressionSettings(TableSettings):
    neighbours: int = Field(400, ge=1, le=100_000, description=TableSettings.model_fields["neighbours"].description)
    penalty: float = Field(200, gt=0, description="The ridge penalty on the table's weights.")
    most_items: int = Field(
        4000,
        ge=1,
        le=50_000,
        description="Only this many of the most popular items are covered. Time grows with its cube.",
    )


class EaseSettings(RegressionSettings):
    user_damping: float = Field(
        0.5, ge=0, le=1, description="A user counts as one over the relative size of their history to this power."
    )
    penalty_per_row: float = Field(0.3, ge=0, description="Added to an item's penalty for each row that it has.")


class NextItemSettings(RegressionSettings):
    decay: float = Field(0.8, ge=0, lt=1, description=TableSettings.model_fields["decay"].description)
    penalty: float = Field(100, gt=0, description=RegressionSettings.model_fields["penalty"].description)
    longest_history: int = Field(1000, ge=2, description="The most rows of one user, the newest, that it learns from.")


def _ridge_inverse(gram: MatrixOut, penalty: float) -> MatrixOut:
    gram[np.diag_indices_from(gram)] += max(penalty, _LEAST_PENALTY * gram.sum(axis=1).max(initial=0))
    return inverse(gram)


def _pruned(table: Matrix, items: Ints, n_items: int, count: int) -> Neighbours:
    """The largest weights, of either sign, in each row of a table over `items`. An item is no neighbour of itself."""
    np.fill_diagonal(table, 0)
    columns = best_columns(np.abs(table), min(count, len(items)))
    neighbours = np.full((n_items, columns.shape[1]), EMPTY, np.int32)
    neighbours[items] = items[columns]
    weights = np.zeros(neighbours.shape, np.float32)
    weights[items] = np.take_along_axis(table, columns, axis=1)
    return Neighbours(neighbours, weights)


def _regression_cost(settings: RegressionSettings, shape: Shape, pairs: float, tables: int) -> Cost:
    size = min(settings.most_items, shape.items)
    memory = (
        settings.history_bytes(shape, 48) + 4 * tables * size**2 + 10 * shape.items * min(settings.neighbours, size)
    )
    return Cost(memory, 1e-9 * pairs + 1e-11 * tables * size**3)


class Ease(TableMember[EaseSettings]):
    """Steck's EASE (2019): each item is regressed on all the others. With X the weights, and U what each user counts,

        G = X'UX,    P = (G + penalty * I + penalty_per_row * diagonal(G))^-1,    table[j, i] = -P[j, i] / P[i, i]

    and each row keeps its largest entries. The paper has `user_damping` and `penalty_per_row` at 0, and keeps all.
    """

    settings_class = EaseSettings

    @classmethod
    def cost(cls, settings: EaseSettings, shape: Shape) -> Cost:
        return _regression_cost(settings, shape, shape.item_pairs, tables=3)

    @classmethod
    def find_neighbours(cls, settings: EaseSettings, history: RatingMatrix, seed: int) -> Neighbours:
        popular, items = most_popular(history.select(history.values > 0), settings.most_items)
        user_weights = np.repeat(damped(user_sums(popular), settings.user_damping), popular.user_counts)
        user_weights *= len(popular) / user_weights.sum() if len(popular) else 1
        by_item = as_rows(popular.with_values(popular.values * user_weights)).transposed(len(items))
        gram = dense_product(by_item, as_rows(popular).as_runs(), len(items))
        gram[np.diag_indices_from(gram)] *= 1 + settings.penalty_per_row
        table = _ridge_inverse(gram, settings.penalty)
        table /= -table.diagonal()
        return _pruned(table, items, history.n_items, settings.neighbours)


class NextItem(TableMember[NextItemSettings]):
    """The next item, regressed on the decayed history. After each row of a user but the last,

        x = the sum over the rows so far of weight * decay^(rows since) * (the row's item, one-hot)
        y = the next row's weight * (its item, one-hot)
        table = (X'X + penalty * I)^-1 X'Y

    and each row keeps its largest entries. It learns from dated rows alone, and without any it scores 0.
    """

    settings_class = NextItemSettings

    @classmethod
    def cost(cls, settings: NextItemSettings, shape: Shape) -> Cost:
        return _regression_cost(settings, shape, shape.ratings * (40 + 2 * reach(settings.decay)), tables=4)

    @classmethod
    def find_neighbours(cls, settings: NextItemSettings, history: RatingMatrix, seed: int) -> Neighbours:
        popular, items = most_popular(sequences(history, settings.longest_history), settings.most_items)
        decay = settings.decay
        by_item = rows_by_item(popular, popular.values)
        # Two rows are in x together from the later one on, which makes a geometric series for each pair.
        series = ((1 - decay ** (2.0 * ages(popular))) / (1 - decay**2)).astype(np.float32)
        later = following_rows(popular, popular.values * series * np.float32(decay), decay)
        gram = dense_product(by_item, later, len(items))
        gram += gram.T
        gram[np.diag_indices_from(gram)] += popular.item_sums(popular.values**2 * series)
        precision = _ridge_inverse(gram, settings.penalty)
        del gram
        followers = dense_product(by_item, following_rows(popular, popular.values, decay), len(items))
        return _pruned(product(precision, followers), items, history.n_items, settings.neighbours)

    def item_similarities(self, item: int) -> None:
        """What follows an item need not be like it."""
