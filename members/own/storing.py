"""What a user's model has learnt, as plain arrays. Nothing is pickled, so only arrays and plain values can be kept."""

import json
from typing import Any

import numpy as np

from members.layout import State

VALUES = "own_values"  # the attributes that are no arrays, as JSON
_ARRAY = "own."


def _is_plain(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def state_of(model: Any) -> State | None:
    """None if one of its attributes is anything else. A generator of random numbers is left out."""
    if not hasattr(model, "__dict__"):
        return None
    arrays = {}
    values = {}
    for name, value in vars(model).items():
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            arrays[_ARRAY + name] = np.ascontiguousarray(value).reshape(-1)
            values[name] = {"shape": value.shape}
        elif _is_plain(value):
            values[name] = {"value": value}
        elif not isinstance(value, np.random.Generator | np.random.RandomState):
            return None
    return arrays | {VALUES: np.frombuffer(json.dumps(values).encode(), np.uint8)}


def with_state(model: Any, state: State) -> Any:
    """A model that was just made, with the attributes that `state_of` took."""
    for name, stored in json.loads(state[VALUES].tobytes()).items():
        vars(model)[name] = state[_ARRAY + name].reshape(stored["shape"])[()] if "shape" in stored else stored["value"]
    return model
