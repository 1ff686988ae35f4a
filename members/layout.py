"""Declared shapes for named arrays. Kernels check no bounds, so arrays from a file are checked against these first."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from members.kernels.vectors import LANES

State = dict[str, np.ndarray]  # arrays by name


class Array(NamedTuple):
    """The shape and type of one array of a member's state.

    Attributes:
        shape: One word per axis: a number, or a name that stands for the same size wherever it appears. `users`,
            `items` and `ratings` are known beforehand. A name may carry `+1`, for the row of an unknown id. One that
            ends in `width` must be a multiple of 16.
        dtype: Its NumPy type.
        below: For an array of positions: the size that all of them lie under. They may be -1.
        offsets_into: For an array of offsets: the size that they rise to, from 0.

    Example:
        >>> layout = {"biases": Array("users+1"), "favourites": Array("users", np.int32, below="items")}
        >>> state = {"biases": np.zeros(3, np.float32), "favourites": np.int32([4, 0])}
        >>> check_layout(layout, state, users=2, items=5)
        >>> check_layout(layout, state, users=2, items=4)
        Traceback (most recent call last):
        ValueError: its array 'favourites' does not fit the others
    """

    shape: str
    dtype: type = np.float32
    below: str | None = None
    offsets_into: str | None = None


Layout = Mapping[str, Array]


def _size(word: str, sizes: dict[str, int], seen: int = 0) -> int:
    """The size that a word stands for. The first axis to use a name decides it, by the size `seen` there."""
    name, _, suffix = word.partition("+")
    if name.isdigit():
        return int(name)
    extra = int(suffix or 0)
    return sizes.setdefault(name, max(0, seen - extra)) + extra


def _shape_fits(declared: Array, array: np.ndarray, sizes: dict[str, int]) -> bool:
    words = declared.shape.split()
    if array.dtype != declared.dtype or array.ndim != len(words) or not array.flags.c_contiguous:
        return False
    for word, seen in zip(words, array.shape, strict=True):
        if _size(word, sizes, seen) != seen:
            return False
        if word.endswith("width") and seen % LANES:
            return False
    return True


def _values_fit(declared: Array, array: np.ndarray, sizes: dict[str, int]) -> bool:
    if declared.below and array.size:
        return bool(array.min() >= -1 and array.max() < _size(declared.below, sizes))
    if declared.offsets_into:
        return bool(array[0] == 0 and array[-1] == _size(declared.offsets_into, sizes) and np.all(np.diff(array) >= 0))
    return True


def misfit(name: str) -> ValueError:
    """The error to raise for the array of this name."""
    return ValueError(f"its array {name!r} does not fit the others")


def check_layout(layout: Layout, state: State, **sizes: int) -> None:
    """Check that arrays are as declared.

    Args:
        layout: The declarations, by name.
        state: The arrays, by name.
        **sizes: The sizes that are known beforehand, such as `users=3`.

    Raises:
        ValueError: If an array is missing, is not declared or does not fit.
    """
    if layout.keys() != state.keys():
        raise ValueError(f"it holds the arrays {sorted(state)}, not {sorted(layout)}")
    for fits in (_shape_fits, _values_fit):
        for name, declared in layout.items():
            if not fits(declared, state[name], sizes):
                raise misfit(name)


def _rows_in_runs(start: np.ndarray, runs: np.ndarray) -> np.ndarray:
    is_kept = np.zeros(len(start) - 1, bool)
    is_kept[runs] = True
    return np.flatnonzero(np.repeat(is_kept, np.diff(start)))


def state_of_users(layout: Layout, state: State, users: np.ndarray, rating_start: np.ndarray) -> State:
    """The arrays without the entries of the users who are not among `users`.

    An entry is a user's if it lies along an axis `users` or `ratings`, or in a run that their offsets mark.
    """
    kept = {
        "users": users,
        "users+1": np.append(users, len(rating_start) - 1),
        "ratings": _rows_in_runs(rating_start, users),
    }
    offsets: State = {}
    for name, declared in layout.items():
        if declared.offsets_into and declared.shape == "users+1":
            kept[declared.offsets_into] = _rows_in_runs(state[name], users)
            offsets[name] = np.append(0, np.cumsum(np.diff(state[name])[users])).astype(declared.dtype)
    arrays = dict(state)
    for name, declared in layout.items():
        for axis, word in enumerate(declared.shape.split()):
            if word in kept:
                arrays[name] = arrays[name].take(kept[word], axis=axis)
    return arrays | offsets
