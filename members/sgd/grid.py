"""The 2D factorization of section 3.7 of Takács et al."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from members.contract import restated
from members.factors import BIASES
from members.sgd.member import SgdFactorization
from members.sgd.settings import SgdSettings


class GridModes(NamedTuple):
    """The eigenvalues and eigenvectors of the grid's Laplacian, with 1 / squared distance as two cells' similarity."""

    roughness: np.ndarray
    patterns: np.ndarray  # a column per mode, with a value per cell


@functools.cache
def grid_modes(side: int) -> GridModes:
    cells = np.indices((side, side)).reshape(2, -1)
    distances = np.square(cells[:, :, None] - cells[:, None]).sum(axis=0)
    similarity = np.where(distances > 0, 1 / np.maximum(1, distances), 0)
    laplacian = np.diag(similarity.sum(axis=1)) - similarity
    # A stored model must mean the same on any machine. A square's modes come in tied pairs, which the tilt parts, and
    # each has either sign, which an uneven sum over its cells decides.
    tilt = 1e-6 * np.diag(np.square(cells[0] / side) + 0.3 * np.square(cells[1] / side))
    roughness, patterns = np.linalg.eigh(laplacian + tilt)
    uneven = np.sqrt(np.arange(1, side**2 + 1)) ** -1
    return GridModes(roughness, patterns * np.sign(uneven @ patterns))


class GridSettings(SgdSettings):
    side: int = Field(8, ge=2, le=32, description="The grid has `side` times `side` factors.")
    smoothing: float = Field(0.002, ge=0, description="How strongly near cells are drawn together (the paper's rho).")
    factors: int = Field(64, description="Always the square of `side`; set that instead.")
    penalty: float = restated(SgdSettings, "penalty", 0.01)
    non_negative: Literal["none"] = Field("none", description="The grid's factors are always free.")

    @model_validator(mode="before")
    @classmethod
    def _fill_the_grid(cls, given: Any) -> Any:
        side = given.get("side") if isinstance(given, dict) else None
        return {"factors": side**2, **given} if isinstance(side, int) else given

    @model_validator(mode="after")
    def _grid_is_sound(self) -> Self:
        if self.factors != self.side**2:
            raise ValueError("factors is the square of side; give side alone")
        for role in ("user", "item"):
            if self.rate_of(role) * (self.penalty_of(role) + max(self.extra_penalties())) >= 1:
                raise ValueError("smoothing is too strong for this learning rate")
        return self

    def extra_penalties(self) -> Sequence[float]:
        return (2 * self.smoothing * grid_modes(self.side).roughness).tolist()


class GridFactorization(SgdFactorization):
    """BRISMF with its factors on a square grid, where near cells are drawn together (Takács et al., section 3.7).

    Every step on a cell c of either row also has the gradient

        2 * sum over the other cells d of smoothing / distance(c, d)^2 * (row[c] - row[d])

    That is 2 * smoothing * L @ row, with L the grid's Laplacian. Rows are kept in L's eigenvectors, where it is one
    more penalty per factor and scalar products are unchanged. A step therefore costs K, not K squared.
    """

    settings_class = GridSettings
    settings: GridSettings

    def feature_maps(self) -> np.ndarray:
        """Each item's factors as they lie on the grid: an array of (items, side, side)."""
        side = self.settings.side
        maps = self.item_factors()[:, BIASES : BIASES + side**2] @ grid_modes(side).patterns.T
        return maps.astype(np.float32).reshape(-1, side, side)
