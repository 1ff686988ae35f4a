"""From columns to one prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from blend import linear, trees
from blend.features import FEATURES, relative_to
from blend.intervals import INTERVAL_LAYOUT, calibrate
from blend.predictor import Columns
from members.contract import Settings
from members.data import rmse
from members.kernels.jit import Floats, Matrix
from members.layout import Array, State, check_layout

Method = Literal["least-squares", "ridge", "non-negative", "binned", "feature-weighted", "trees", "greedy"]

_BASES: dict[Method, linear.Basis] = {"binned": "binned", "feature-weighted": "features", "trees": "features"}
_FOLDS = 5
_FEWEST_ROWS = 30  # a smaller probe cannot show that a blend is better


class BlenderSettings(Settings):
    method: Method = "least-squares"
    bins: int = Field(8, ge=2, le=64)  # for binned: by the lesser of the user's and the item's support
    rounds: int = Field(400, ge=1, le=10_000)  # for trees: at most
    learning_rate: float = Field(0.06, gt=0, le=1)  # for trees

    @property
    def uses_features(self) -> bool:
        return self.method in _BASES


@dataclass(frozen=True)
class Design:
    """All that a blender sees of some queries."""

    columns: Columns
    features: Matrix

    def __len__(self) -> int:
        return len(self.features)

    def table(self, names: Sequence[str]) -> Matrix:
        return np.stack([self.columns[name] for name in names], axis=1)

    def take(self, rows: np.ndarray | slice) -> "Design":
        return Design({name: column[rows] for name, column in self.columns.items()}, self.features[rows])


@dataclass(frozen=True)
class Blend:
    """A fitted blender. `state` holds its knots and weights, and a forest and a calibration if it has them."""

    columns: Sequence[str]
    basis: linear.Basis
    state: State

    @staticmethod
    def of_one(column: str) -> "Blend":
        return Blend([column], "constant", {"knots": np.zeros(0), "weights": np.array([[0.0, 1.0]])})

    @staticmethod
    def restore(columns: Sequence[str], basis: linear.Basis, state: State) -> "Blend":
        """Raises ValueError if the arrays do not fit together."""
        layout = {"knots": Array("knots", np.float64), "weights": Array("functions columns+1", np.float64)}
        for part in ({**trees.FOREST_LAYOUT, "is_member": Array("columns")}, INTERVAL_LAYOUT):
            layout |= part if part.keys() & state.keys() else {}
        functions = linear.basis_values(basis, state["knots"], np.zeros((1, len(FEATURES)), np.float32)).shape[1]
        check_layout(layout, state, columns=len(columns), functions=functions, inputs=1 + len(columns) + len(FEATURES))
        return Blend(columns, basis, state)

    @property
    def has_trees(self) -> bool:
        return "roots" in self.state

    @property
    def uses_features(self) -> bool:
        return self.basis != "constant" or self.has_trees

    def basis_values(self, design: Design) -> Matrix:
        return linear.basis_values(self.basis, self.state["knots"], design.features)

    def weights(self, design: Design) -> np.ndarray:
        """Each query's intercept, and then its weight for each column."""
        return self.basis_values(design) @ self.state["weights"]

    def predict(self, design: Design) -> Floats:
        """Unclipped."""
        table = design.table(self.columns)
        predictions = linear.combine(table, self.basis_values(design), self.state["weights"])
        if self.has_trees:
            predictions += trees.forest_predictions(self.state, _tree_inputs(predictions, table, design, self.state))
        return predictions


def _tree_inputs(blended: Floats, table: Matrix, design: Design, state: State) -> Matrix:
    """Trees cannot subtract, so whatever is a rating is given as its difference from the linear blend."""
    return np.column_stack(
        [blended, table - state["is_member"] * blended[:, None], relative_to(blended, design.features)]
    )


class Fitted(NamedTuple):
    blend: Blend
    held_out: Floats  # each probe row's prediction by a blender that did not see it; clipped
    gave_way_to: str | None = None


def _solver(method: Method, owners: Sequence[str]) -> linear.Solver:
    if method == "greedy":
        return linear.greedy(owners)
    plain = {"least-squares": linear.least_squares, "non-negative": linear.non_negative}
    return plain.get(method) or linear.ridge(shared=1 + len(owners))


def fit_blend(
    settings: BlenderSettings,
    owners: Mapping[str, str],
    design: Design,
    values: Floats,
    bounds: tuple[float, float],
    seed: int = 0,
) -> Fitted:
    """Blend the columns that `owners` maps to their members. A member's own column has its name."""
    names, kind = list(owners), _BASES.get(settings.method, "constant")
    table, knots = design.table(names), linear.basis_knots(kind, design.features, settings.bins)
    folds = (
        np.random.default_rng(seed).permutation(len(values)) % _FOLDS
        if len(values) >= _FOLDS
        else np.arange(len(values))
    )
    basis = linear.basis_values(kind, knots, design.features)
    weights, held_out = linear.fit_linear(table, basis, values, folds, _solver(settings.method, list(owners.values())))
    state = {"knots": knots, "weights": weights}
    if settings.method == "trees" and len(values) >= trees.FEWEST_ROWS:
        state["is_member"] = np.array([owners[name] == name for name in names], np.float32)
        inputs = _tree_inputs(held_out, table, design, state)
        forest, mended = trees.fit_forest(inputs, values - held_out, settings.rounds, settings.learning_rate, seed)
        return Fitted(Blend(names, kind, state | forest), np.clip(held_out + mended, *bounds))
    used = np.flatnonzero(weights[:, 1:].any(axis=0)) if weights[:, 1:].any() else np.zeros(1, int)
    state["weights"] = np.ascontiguousarray(weights[:, [0, *(1 + used)]])
    return Fitted(Blend([names[n] for n in used], kind, state), np.clip(held_out, *bounds))


def or_best_member(
    fitted: Fitted, members: Sequence[str], design: Design, values: Floats, bounds: tuple[float, float]
) -> Fitted:
    """A blend that does not beat its best member on the probe gives way to it."""
    alone = {name: np.clip(design.columns[name], *bounds) for name in members}
    best = min(members, key=lambda name: rmse(alone[name], values))
    beaten = len(values) >= _FEWEST_ROWS and rmse(fitted.held_out, values) < rmse(alone[best], values)
    return fitted if beaten else Fitted(Blend.of_one(best), alone[best], best)


def with_intervals(fitted: Fitted, design: Design, values: Floats) -> Blend:
    return replace(fitted.blend, state=fitted.blend.state | calibrate(fitted.held_out, values, design.features))
