"""Item kNN with similarities for weights."""

import numpy as np
from pydantic import Field

from members.contract import Cost, Shape
from members.data import RatingMatrix
from members.kernels.jit import Floats
from members.layout import State
from members.neighbours.member import NeighbourMember, NeighbourSettings
from members.neighbours.search import Neighbourhoods
from members.neighbours.similarity import similar_items, similarity_cost


class ItemKnnSettings(NeighbourSettings):
    power: float = Field(2, gt=0, le=16, description="A neighbour's weight is its similarity to this power.")
    damping: float = Field(
        0.03, ge=0, description="Added to the sum of the weights, so that weak neighbours give way to the baseline."
    )


class ItemKnn(NeighbourMember[ItemKnnSettings]):
    """Equation 1 of Bell and Koren (2007). With z the residuals of the baseline:

        prediction = baseline + sum(w_j * z_uj) / (sum(w_j) + damping)        w_j = similarity(i, j)^power

    j runs over the `neighbours` items most similar to i that the user has rated, among i's `candidates`.
    Only positive similarities count.
    """

    settings_class = ItemKnnSettings

    @classmethod
    def cost(cls, settings: ItemKnnSettings, shape: Shape) -> Cost:
        return similarity_cost(settings.candidates, shape)

    @classmethod
    def relate_items(cls, settings: ItemKnnSettings, residuals: RatingMatrix) -> State:
        state = similar_items(residuals, settings.similarity, settings.shrinkage, settings.candidates)
        state["similarities"] **= settings.power
        return state

    def correction(self, near: Neighbourhoods) -> Floats:
        weights = near.similarities.sum(axis=1) + max(self.settings.damping, np.finfo(np.float32).tiny)
        return (near.similarities * near.values).sum(axis=1) / weights
