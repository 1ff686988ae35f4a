"""Boosted trees on a linear blend's errors. LightGBM grows them; they are kept, and served, as plain arrays."""

from typing import Any

import numpy as np

from members.kernels.jit import Floats, FloatsOut, IntMatrix, Ints, Matrix, kernel
from members.kernels.threads import for_rows, thread_budget
from members.layout import Array, Layout, State

# A leaf is a node whose children are itself, so that a walk needs no test for its end.
FOREST_LAYOUT: Layout = {
    "roots": Array("trees", np.int32, below="nodes"),
    "depths": Array("trees", np.int32, below="nodes"),
    "inputs": Array("nodes", np.int32, below="inputs"),
    "children": Array("nodes 2", np.int32, below="nodes"),
    "numbers": Array("nodes"),  # a threshold, or a leaf's value
}
FEWEST_ROWS = 2000  # below this, trees can only learn noise
_FORESTS = 3
_ROWS_AT_ONCE = 64


@kernel
def _walk(
    first: int,
    last: int,
    table: Matrix,
    roots: Ints,
    depths: Ints,
    inputs: Ints,
    children: IntMatrix,
    numbers: Floats,
    out: FloatsOut,
) -> None:
    """Many rows step down a tree together: their steps are independent, and none is a branch to mispredict."""
    nodes = np.empty(_ROWS_AT_ONCE, np.int32)
    for begin in range(first, last, _ROWS_AT_ONCE):
        rows, sums = table[begin : min(begin + _ROWS_AT_ONCE, last)], out[begin:]
        for tree in range(len(roots)):
            for n in range(len(rows)):
                nodes[n] = roots[tree]
            for _ in range(depths[tree]):
                for n in range(len(rows)):
                    node = nodes[n]
                    nodes[n] = children[node, np.uint8(rows[n, inputs[node]] > numbers[node])]
            for n in range(len(rows)):
                sums[n] += numbers[nodes[n]]


def forest_predictions(forest: State, table: Matrix) -> FloatsOut:
    out = np.zeros(len(table), np.float32)
    for_rows(_walk, len(table), table, *(forest[name] for name in FOREST_LAYOUT), out, weight=len(forest["roots"]))
    return out


def as_forest(booster: Any) -> State:
    """A LightGBM model that has numerical splits and no missing values."""
    nodes: list[tuple[int, int, int, float]] = []

    def add(node: dict[str, Any]) -> tuple[int, int]:
        """The node's number, and the depth below it."""
        if "leaf_value" in node:
            nodes.append((0, len(nodes), len(nodes), node["leaf_value"]))
            return len(nodes) - 1, 0
        (left, left_depth), (right, right_depth) = add(node["left_child"]), add(node["right_child"])
        threshold = np.float32(node["threshold"])  # rounded down, so that every float32 goes the way it did
        threshold = np.nextafter(threshold, np.float32(-np.inf)) if float(threshold) > node["threshold"] else threshold
        nodes.append((node["split_feature"], left, right, float(threshold)))
        return len(nodes) - 1, 1 + max(left_depth, right_depth)

    roots, depths = zip(*(add(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]), strict=True)
    table = np.array(nodes).reshape(-1, 4)
    arrays = roots, depths, table[:, 0], table[:, 1:3], table[:, 3]
    return {
        name: np.ascontiguousarray(array, kept.dtype)
        for (name, kept), array in zip(FOREST_LAYOUT.items(), arrays, strict=True)
    }


def mean_forest(forests: list[State]) -> State:
    parts, nodes = [], 0
    for forest in forests:
        is_leaf = forest["children"][:, 0] == forest["children"][:, 1]
        numbers = np.where(is_leaf, forest["numbers"] / len(forests), forest["numbers"])
        parts.append(
            forest | {"roots": forest["roots"] + nodes, "children": forest["children"] + nodes, "numbers": numbers}
        )
        nodes += len(numbers)
    return {name: np.concatenate([part[name] for part in parts]) for name in FOREST_LAYOUT}


def fit_forest(table: Matrix, errors: Floats, rounds: int, learning_rate: float, seed: int) -> tuple[State, FloatsOut]:
    """The mean of a few forests that each leave out a share of the rows, and the predictions for the rows left out."""
    import lightgbm

    parameters = {
        "objective": "l2",
        "learning_rate": learning_rate,
        "num_leaves": int(np.clip(np.sqrt(len(table)) / 8, 8, 96)),
        "max_depth": 9,
        "min_data_in_leaf": int(np.clip(len(table) / 1000, 100, 400)),
        "feature_fraction": 0.3,
        "extra_trees": True,  # random thresholds: the errors are mostly noise
        "lambda_l2": 100,
        "max_bin": 63,
        "use_missing": False,
        "seed": seed % 2**31,
        "deterministic": True,  # with the next one, whatever the number of threads
        "force_col_wise": True,
        "num_threads": thread_budget(),
        "verbose": -1,
    }
    everything = lightgbm.Dataset(table, errors, params=parameters).construct()
    shares = np.random.default_rng(seed).permutation(len(table)) % (12 * _FORESTS)
    forests, held_out = [], np.empty(len(table), np.float32)
    for number in range(_FORESTS):
        left_out, stopping = shares % _FORESTS == number, shares < _FORESTS
        parts = [everything.subset(np.flatnonzero(~left_out & rows).tolist()) for rows in (~stopping, stopping)]
        stop = lightgbm.early_stopping(max(20, rounds // 10), verbose=False)
        forests.append(as_forest(lightgbm.train(parameters, parts[0], rounds, valid_sets=parts[1:], callbacks=[stop])))
        held_out[left_out] = forest_predictions(forests[-1], table[left_out])
    return mean_forest(forests), held_out
