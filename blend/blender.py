"""From columns to one prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from blend import linear, trees
from blend.features import FEATURES, no_features, relative_to
from blend.intervals import INTERVAL_LAYOUT
from members.contract import Settings
from members.kernels.jit import Floats, Matrix
from members.layout import Array, State, check_layout

Method = Literal["least-squares", "ridge", "non-negative", "binned", "feature-weighted", "trees", "greedy"]
Columns = dict[str, Floats]

BASELINE = "(baseline)"  # the name of the baseline's column

_BASES: dict[Method, linear.Basis] = {"binned": "binned", "feature-weighted": "features", "trees": "features"}
_FOLDS = 5


class Bounds(NamedTuple):
    """The lowest and highest rating, on the working scale."""

    low: float
    high: float


class BlenderSettings(Settings):
    method: Method = Field("least-squares", description="How the weights are fitted.")
    bins: int = Field(8, ge=2, le=64, description="For `binned`: the ranges of support that get weights of their own.")
    rounds: int = Field(400, ge=1, le=10_000, description="For `trees`: the most trees in a forest.")
    learning_rate: float = Field(0.06, gt=0, le=1, description="For `trees`: the size of each tree's step.")

    @property
    def uses_features(self) -> bool:
        return self.method in _BASES

    @property
    def uses_times(self) -> bool:
        """Whether a query's time can change the weights."""
        return _BASES.get(self.method) == "features"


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
    """A fitted blender."""

    columns: Sequence[str]
    basis: linear.Basis
    state: State  # its knots and weights, and a forest and a calibration if it has them
    dated: bool = False  # whether its columns and features are worked out with the queries' times
    trust: float = 1.0  # the share of the way from the baseline to its own prediction that it goes

    @staticmethod
    def of_one(column: str) -> "Blend":
        return Blend([column], "constant", {"knots": np.zeros(0), "weights": np.array([[0.0, 1.0]])})

    def checked(self, feature_names: Sequence[str]) -> "Blend":
        """This blend, as it was stored with these names of its features.

        Raises ValueError if the arrays do not fit together, or if it needs a feature that does not exist.
        """
        layout = {"knots": Array("knots", np.float64), "weights": Array("functions columns+1", np.float64)}
        if self.has_trees:
            layout |= {**trees.FOREST_LAYOUT, "is_member": Array("columns")}
        if self.has_intervals:
            layout |= INTERVAL_LAYOUT
        functions = linear.basis_values(self.basis, self.state["knots"], no_features(1)).shape[1]
        first_feature = 1 + len(self.columns)
        inputs = first_feature + len(feature_names)
        check_layout(layout, self.state, columns=len(self.columns), functions=functions, inputs=inputs)
        if not self.has_trees:
            return self
        # The trees name their inputs by number, which must follow the features' present order.
        places = [*range(first_feature), *(first_feature + FEATURES.index(name) for name in feature_names)]
        state = self.state | {"inputs": np.array(places, np.int32)[self.state["inputs"]]}
        return Blend(self.columns, self.basis, state, self.dated, self.trust)

    @property
    def has_trees(self) -> bool:
        return "roots" in self.state

    @property
    def has_intervals(self) -> bool:
        return "error_quantiles" in self.state

    @property
    def uses_features(self) -> bool:
        return self.basis != "constant" or self.has_trees

    @property
    def needed_columns(self) -> list[str]:
        return [*self.columns, BASELINE] if self.trust < 1 else list(self.columns)

    def _basis_values(self, design: Design) -> Matrix:
        return linear.basis_values(self.basis, self.state["knots"], design.features)

    def weights(self, design: Design) -> np.ndarray:
        """A row per query, with its weight for each of `columns`."""
        return self.trust * (self._basis_values(design) @ self.state["weights"])[:, 1:]

    def predict(self, design: Design, bounds: Bounds) -> Floats:
        table = design.table(self.columns)
        predictions = linear.combine(table, self._basis_values(design), self.state["weights"])
        if self.has_trees:
            inputs = _tree_inputs(predictions, table, design.features, self.state["is_member"])
            predictions += trees.forest_predictions(self.state, inputs)
        return shrunk(np.clip(predictions, *bounds), self.trust, design, bounds)


def shrunk(predictions: Floats, trust: float, design: Design, bounds: Bounds) -> Floats:
    """The baseline's predictions, moved the share `trust` of the way to these."""
    if trust == 1:
        return predictions
    baseline = np.clip(design.columns[BASELINE], *bounds)
    return baseline + np.float32(trust) * (predictions - baseline)


def _tree_inputs(blended: Floats, table: Matrix, features: Matrix, is_member: Floats) -> Matrix:
    """Trees cannot subtract, so whatever is a rating is given as its difference from the linear blend."""
    return np.column_stack([blended, table - is_member * blended[:, None], relative_to(blended, features)])


class Examples(NamedTuple):
    """The probe's rows that a blender learns from."""

    design: Design
    values: Floats
    bounds: Bounds
    groups: np.ndarray | None = None  # rows with one number, such as a new user's, err together and are held out so


class Fitted(NamedTuple):
    blend: Blend
    held_out: Floats  # each example's prediction by a blender that did not see it; clipped
    gave_way_to: str | None = None

    @staticmethod
    def of_one(column: str, examples: Examples) -> "Fitted":
        return Fitted(Blend.of_one(column), np.clip(examples.design.columns[column], *examples.bounds))


def _solver(method: Method, owners: Sequence[str]) -> linear.Solver:
    match method:
        case "least-squares":
            return linear.least_squares
        case "non-negative":
            return linear.non_negative
        case "greedy":
            return linear.greedy(owners)
        case _:
            return linear.ridge(shared=1 + len(owners))


def _draw_lots(examples: Examples, seed: int) -> np.ndarray:
    """Number the groups, or else the rows, from 0 in a random order."""
    rng = np.random.default_rng(seed)
    if examples.groups is None:
        return rng.permutation(len(examples.values))
    distinct, group_of_row = np.unique(examples.groups, return_inverse=True)
    return rng.permutation(len(distinct))[group_of_row]


def fit_blend(settings: BlenderSettings, owners: Mapping[str, str], examples: Examples, seed: int = 0) -> Fitted:
    """Blend the columns that `owners` maps to their members. A member's own column has its name."""
    design, values, bounds, _ = examples
    names = list(owners)
    lots = _draw_lots(examples, seed)
    n_lots = lots.max(initial=-1) + 1
    if n_lots < _FOLDS:
        return Fitted.of_one(names[0], examples)

    kind = _BASES.get(settings.method, "constant")
    table = design.table(names)
    knots = linear.basis_knots(kind, design.features, settings.bins)
    basis = linear.basis_values(kind, knots, design.features)
    solver = _solver(settings.method, list(owners.values()))
    weights, held_out = linear.fit_linear(table, basis, values, lots % _FOLDS, solver)

    if settings.method == "trees" and len(values) >= trees.FEWEST_ROWS and n_lots >= trees.SHARES:
        is_member = np.array([owners[name] == name for name in names], np.float32)
        inputs = _tree_inputs(held_out, table, design.features, is_member)
        forest, mended = trees.fit_forest(
            inputs, values - held_out, lots, settings.rounds, settings.learning_rate, seed
        )
        state = {"knots": knots, "weights": weights, "is_member": is_member, **forest}
        return Fitted(Blend(names, kind, state), np.clip(held_out + mended, *bounds))

    used = np.flatnonzero(weights[:, 1:].any(axis=0)).tolist() or [0]
    state = {"knots": knots, "weights": np.ascontiguousarray(weights[:, [0, *(1 + n for n in used)]])}
    return Fitted(Blend([names[n] for n in used], kind, state), np.clip(held_out, *bounds))
