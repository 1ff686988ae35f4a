"""A low-pass filter on the graph of users and items: a truncated SVD with heavy users and popular items damped."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape, Training
from members.data import Interactions, RatingMatrix
from members.epochs import FixedSettings, FixedTrainer, IterativeMember
from members.kernels.jit import MatrixOut
from members.kernels.vectors import aligned_zeros, padded
from members.layout import Array, Layout, State
from members.ranking.co_occurrence import damped
from members.ranking.contract import Contributions, own_history, training_history
from members.ranking.dense import gram, transform_rows
from members.ranking.history import as_rows, profiles, user_sums
from members.ranking.low_rank import LowRankMember, LowRankSettings, longest_first
from members.ranking.sparse import times_dense

_RANK_TOLERANCE = 1e-7  # of the largest eigenvalue of a Gram matrix: below it is rounding


class GraphFilterSettings(LowRankSettings, FixedSettings):
    epochs: int = Field(3, ge=1, le=1000, description="Rounds of subspace iteration.")
    item_damping: float = Field(0.3, ge=0, le=1, description="An item's column is divided by its sum to this power.")
    user_damping: float = Field(0.5, ge=0, le=1, description="A user's row is divided by its sum to this power.")
    sharpness: float = Field(
        0.5, ge=0, le=8, description="A direction counts as its eigenvalue to this power. With 0, all count alike."
    )
    decay: float = Field(
        1.0, ge=0, le=1, description="Each later row of the user multiplies a row's weight by this. 1 forgets nothing."
    )


def _user_rows(settings: GraphFilterSettings, history: RatingMatrix, state: State) -> MatrixOut:
    profile = profiles(history, settings.decay)
    scaled = profile.with_values(profile.values * state["item_scales"][profile.items])
    rows = aligned_zeros(history.n_users + 1, state["item_rows"].shape[1])
    return times_dense(as_rows(scaled), state["item_rows"], rows)


class GraphFilterTrainer(FixedTrainer[GraphFilterSettings]):
    """Subspace iteration on N'N, less a shift that speeds it up (Feng et al., 2024)."""

    def __init__(self, settings: GraphFilterSettings, training: Training) -> None:
        super().__init__(settings, training)
        history, self.weighting = training_history(settings, training)
        profile = profiles(history)
        self.item_damping = damped(profile.item_sums(profile.values), settings.item_damping)
        weights = profile.values * self.item_damping[profile.items]
        weights *= np.repeat(damped(user_sums(profile), settings.user_damping), profile.user_counts)
        self.by_user = as_rows(profile.with_values(weights))
        self.by_item = self.by_user.transposed(profile.n_items)
        width = padded(settings.factors)
        self.user_side = aligned_zeros(profile.n_users, width)
        self.item_side = aligned_zeros(profile.n_items, width)
        basis = aligned_zeros(profile.n_items, width)
        rng = np.random.default_rng(training.seed)
        basis[:, : settings.factors] = rng.random((profile.n_items, settings.factors), np.float32) - np.float32(0.5)
        self.arrays = {"basis": basis, "eigenvalues": np.zeros(width)}

    def run_epoch(self, phase: str, epoch: int) -> float:
        basis = self.arrays["basis"]
        # Half the smallest eigenvalue so far; after the random start there is no such estimate yet.
        shift = self.arrays["eigenvalues"][self.settings.factors - 1] / 2 if epoch > 1 else 0.0
        times_dense(self.by_user, basis, self.user_side)
        times_dense(self.by_item, self.user_side, self.item_side)
        basis *= np.float32(-shift)
        basis += self.item_side
        squares, vectors = np.linalg.eigh(gram(basis))
        squares = squares[::-1]
        kept = squares > _RANK_TOLERANCE * squares[0]
        kept[self.settings.factors :] = False
        lengths = np.sqrt(np.where(kept, squares, 1))
        transform_rows(basis, np.where(kept, vectors[:, ::-1] / lengths, 0))
        self.arrays["eigenvalues"][:] = np.where(kept, lengths + shift, 0)
        return 0.0

    def finish(self) -> State:
        eigenvalues = self.arrays["eigenvalues"]
        gains = (eigenvalues / max(eigenvalues[0], 1e-30)) ** (self.settings.sharpness / 2)
        item_rows = aligned_zeros(len(self.item_damping) + 1, len(gains))
        np.multiply(self.arrays["basis"], gains.astype(np.float32), out=item_rows[:-1])
        item_rows[:-1] /= self.item_damping[:, None]
        state = self.weighting | {
            "item_rows": item_rows,
            "item_scales": self.item_damping**2,
            "search_order": longest_first(item_rows),
        }
        history = own_history(self.settings, state, self.training.ratings, self.training.unrated)
        return state | {"user_rows": _user_rows(self.settings, history, state)}


class GraphFilter(LowRankMember[GraphFilterSettings], IterativeMember[GraphFilterSettings]):
    """The ideal low-pass filter of Shen et al. (2021). With X the weights, and U and D their sums by user and item,

        N = U^-user_damping X D^-item_damping
        scores = x D^-item_damping V E^sharpness V' D^item_damping

    where V holds the first eigenvectors of N'N, E their eigenvalues, and x is the user's row, decayed. Their whole
    filter is this one plus `co-occurrence`; a blend learns the mix. Folding in is that product, and fits nothing.
    """

    settings_class = GraphFilterSettings
    trainer_class = GraphFilterTrainer
    layout: ClassVar[Layout] = {**LowRankMember.layout, "item_scales": Array("items")}

    @classmethod
    def cost(cls, settings: GraphFilterSettings, shape: Shape) -> Cost:
        width = padded(settings.factors)
        epoch_seconds = width * (4e-10 * shape.ratings + 4e-11 * width * shape.items)
        memory = settings.history_bytes(shape, 36) + 4 * width * (2 * shape.users + 3 * shape.items)
        return Cost(memory, settings.epochs * epoch_seconds)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        user_rows = _user_rows(self.settings, self.history_of(ratings, unrated), self.state)
        return self.with_users(ratings, user_rows=user_rows)

    def contributions(self, ratings: RatingMatrix, unrated: Interactions, item: int) -> Contributions:
        profile = profiles(self.history_of(ratings, unrated), self.settings.decay)
        rows = self.state["item_rows"]
        weights = profile.values * self.state["item_scales"][profile.items]
        return Contributions(profile.items, weights * np.einsum("jk,k->j", rows[profile.items], rows[item]))
