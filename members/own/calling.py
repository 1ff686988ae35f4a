"""Calling a user's class, and checking what it gives."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import ConfigDict, create_model, model_validator

from members.contract import Settings, UnsuitableDataError
from members.data import Pairs
from members.kernels.jit import Floats


class WrongShapeError(UnsuitableDataError):
    """`predict` does not give one number for each pair."""


def settings_class_of(model_class: type) -> type[Settings]:
    """The arguments of its constructor. One that has a plain default is a field, so that it can be tuned."""
    signature = inspect.signature(model_class)
    fields: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if isinstance(parameter.default, bool | int | float | str) and not hasattr(Settings, name):
            fields[name] = float if isinstance(parameter.default, float) else Any, parameter.default

    class Arguments(Settings):
        model_config = ConfigDict(extra="allow", protected_namespaces=())

        @model_validator(mode="after")
        def _fit_the_constructor(self) -> "Arguments":
            try:
                signature.bind(**dict(self))
            except TypeError as error:
                raise ValueError(f"{model_class.__name__}{signature}: {error}") from None
            return self

    return create_model(f"{model_class.__name__}Settings", __base__=Arguments, **fields)


def call_with(
    method: Callable[..., Any], columns: tuple[np.ndarray, ...], extras: Mapping[str, Callable[[], Any]]
) -> Any:
    """It gets as many of the columns as it takes, and the extras that it names. It may change them."""
    parameters = inspect.signature(method).parameters
    named = {name: make() for name, make in extras.items() if name in parameters}
    kinds = [parameter.kind for name, parameter in parameters.items() if name not in extras]
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    taken = columns if inspect.Parameter.VAR_POSITIONAL in kinds else columns[:count]
    return method(*(column.copy() for column in taken), **named)


def times_of(pairs: Pairs) -> np.ndarray:
    """Seconds since 1970, with 0 for a pair without a time."""
    return pairs.times.astype(np.int64) if pairs.dated else np.zeros(len(pairs), np.int64)


def checked_predictions(model: Any, pairs: Pairs) -> Floats:
    """Raises UnsuitableDataError unless `predict` gives one finite number for each pair."""
    given = call_with(model.predict, (pairs.users, pairs.items), {"times": lambda: times_of(pairs)})
    asked = f"{type(model).__name__}.predict was given users and items of shape ({len(pairs)},)"
    wanted = f"It must give an array of shape ({len(pairs)},), with a finite number for each pair"
    if given is None:
        raise WrongShapeError(f"{asked} and gave None. {wanted}")
    try:
        predictions = np.asarray(given, np.float32)
    except (TypeError, ValueError):
        raise WrongShapeError(f"{asked} and gave a {type(given).__name__}, but not of numbers. {wanted}") from None
    if predictions.shape != (len(pairs),):
        raise WrongShapeError(f"{asked} and gave shape {predictions.shape}. {wanted}")
    if wrong := np.count_nonzero(~np.isfinite(predictions)):
        raise UnsuitableDataError(f"{asked} and gave {wrong:,} values that are NaN or infinite. {wanted}")
    return predictions
