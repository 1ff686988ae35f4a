"""Declared shapes for named arrays. Kernels check no bounds, so arrays from a file are checked against these first."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from members.kernels.vectors import LANES

State = dict[str, np.ndarray]


class Array(NamedTuple):
    """`shape` holds one word per axis: a number, or a name that stands for the same size wherever it appears.

    A name may carry `+1`. One that ends in `width` must be whole vectors.
    """

    shape: str
    dtype: type = np.float32
    below: str | None = None  # for positions: all lie from -1 to just under this size
    offsets_into: str | None = None  # for offsets: they rise from 0 to this size


Layout = Mapping[str, Array]


def _size(word: str, sizes: dict[str, int], seen: int = 0) -> int:
    name, _, extra = word.partition("+")
    if name.isdigit():
        return int(name)
    return sizes.setdefault(name, max(0, seen - int(extra or 0))) + int(extra or 0)


def _shape_fits(declared: Array, array: np.ndarray, sizes: dict[str, int]) -> bool:
    words = declared.shape.split()
    if array.dtype != declared.dtype or array.ndim != len(words) or not array.flags.c_contiguous:
        return False
    return all(
        _size(word, sizes, seen) == seen and not (word.endswith("width") and seen % LANES)
        for word, seen in zip(words, array.shape, strict=True)
    )


def _values_fit(declared: Array, array: np.ndarray, sizes: dict[str, int]) -> bool:
    if declared.below and array.size:
        return bool(array.min() >= -1 and array.max() < _size(declared.below, sizes))
    if declared.offsets_into:
        return bool(array[0] == 0 and array[-1] == _size(declared.offsets_into, sizes) and np.all(np.diff(array) >= 0))
    return True


def misfit(name: str) -> ValueError:
    return ValueError(f"its array {name!r} does not fit the others")


def check_layout(layout: Layout, state: State, **sizes: int) -> None:
    if layout.keys() != state.keys():
        raise ValueError(f"it holds the arrays {sorted(state)}, not {sorted(layout)}")
    for fits in (_shape_fits, _values_fit):
        for name, declared in layout.items():
            if not fits(declared, state[name], sizes):
                raise misfit(name)
