"""Boosted trees on a linear blend's errors. LightGBM grows them; they are kept, and served, as plain arrays."""

from typing import Any, NamedTuple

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
SHARES = 12 * _FORESTS  # of the rows: a twelfth of them tell a forest when to stop growing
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
        rows = table[begin : min(begin + _ROWS_AT_ONCE, last)]
        sums = out[begin:]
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


class _Node(NamedTuple):
    input: int
    left: int
    right: int
    number: float
    depth: int  # below it


def _rounded_down(threshold: float) -> float:
    """To a float32, so that every float32 goes the way that it did."""
    rounded = np.float32(threshold)
    return float(np.nextafter(rounded, np.float32(-np.inf)) if float(rounded) > threshold else rounded)


def as_forest(booster: Any) -> State:
    """A LightGBM model that has numerical splits and no missing values."""
    nodes: list[_Node] = []

    def add(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            nodes.append(_Node(input=0, left=len(nodes), right=len(nodes), number=node["leaf_value"], depth=0))
        else:
            left = add(node["left_child"])
            right = add(node["right_child"])
            depth = 1 + max(nodes[left].depth, nodes[right].depth)
            nodes.append(_Node(node["split_feature"], left, right, _rounded_down(node["threshold"]), depth))
        return len(nodes) - 1

    roots = [add(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
    return {
        "roots": np.array(roots, np.int32),
        "depths": np.array([nodes[root].depth for root in roots], np.int32),
        "inputs": np.array([node.input for node in nodes], np.int32),
        "children": np.array([(node.left, node.right) for node in nodes], np.int32).reshape(-1, 2),
        "numbers": np.array([node.number for node in nodes], np.float32),
    }


def mean_forest(forests: list[State]) -> State:
    """One forest whose prediction is the mean of theirs."""
    parts = []
    earlier_nodes = 0
    for forest in forests:
        is_leaf = forest["children"][:, 0] == forest["children"][:, 1]
        renumbered = {
            "roots": forest["roots"] + earlier_nodes,
            "children": forest["children"] + earlier_nodes,
            "numbers": np.where(is_leaf, forest["numbers"] / len(forests), forest["numbers"]),
        }
        parts.append(forest | renumbered)
        earlier_nodes += len(is_leaf)
    return {name: np.concatenate([part[name] for part in parts]) for name in FOREST_LAYOUT}


def fit_forest(
    table: Matrix, errors: Floats, lots: np.ndarray, rounds: int, learning_rate: float, seed: int
) -> tuple[State, FloatsOut]:
    """The mean of a few forests that each leave out a share of the rows, and the predictions for the rows left out.

    `lots` holds a random whole number per row. Rows with the same one are left out together.
    """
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
    shares = lots % SHARES
    decides_stopping = shares < _FORESTS
    forests = []
    held_out = np.empty(len(table), np.float32)
    for number in range(_FORESTS):
        left_out = shares % _FORESTS == number
        growing = everything.subset(np.flatnonzero(~left_out & ~decides_stopping).tolist())
        stopping = everything.subset(np.flatnonzero(~left_out & decides_stopping).tolist())
        stop = lightgbm.early_stopping(max(20, rounds // 10), verbose=False)
        booster = lightgbm.train(parameters, growing, rounds, valid_sets=[stopping], callbacks=[stop])
        forests.append(as_forest(booster))
        held_out[left_out] = forest_predictions(forests[-1], table[left_out])
    return mean_forest(forests), held_out
