"""Accurate, fast predictions of ratings, and lists of what to show next.

    ratings = ensemble.read("ratings.csv")
    model = ensemble.fit(ratings)
    model.recommend("alice", n=10)

Names are imported on first use, so that the command starts without NumPy or numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ensemble.errors import EnsembleError, InputError

if TYPE_CHECKING:
    from ensemble.api import export_split, fit, read, report, reproduce, run, train, tune, verify
    from ensemble.data.ratings import Ratings
    from ensemble.data.reading.options import Input
    from ensemble.running.run import Run
    from ensemble.serving.model import Model, load, saved_at

__all__ = [
    "EnsembleError",
    "Input",
    "InputError",
    "Model",
    "Ratings",
    "Run",
    "export_split",
    "fit",
    "load",
    "read",
    "report",
    "reproduce",
    "run",
    "saved_at",
    "train",
    "tune",
    "verify",
]

_MODULE_OF = {
    "Input": "data.reading.options",
    "Ratings": "data.ratings",
    "Run": "running.run",
    "Model": "serving.model",
    "load": "serving.model",
    "saved_at": "serving.model",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
