"""A scikit-learn estimator, for `cross_val_score`, `GridSearchCV` and pipelines. It needs scikit-learn."""

from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ensemble import api
from ensemble.errors import InputError
from ensemble.experiment.schema import Preset


def _table(pairs: Any) -> pd.DataFrame:
    if isinstance(pairs, pd.DataFrame) and all(isinstance(name, str) for name in pairs.columns):
        return pairs
    array = np.asarray(pairs, object)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise InputError(f"X needs a column of users, one of items and perhaps one of times, not shape {array.shape}")
    return pd.DataFrame(array, columns=["user", "item", "time"][: array.shape[1]]).infer_objects()


class RatingRegressor(RegressorMixin, BaseEstimator):
    """Predicts ratings `y` from a table `X` of users, items and perhaps times.

    Args:
        model: A preset such as `fast`, a member's name such as `als`, or a class of your own.
        **settings: The keywords of `ensemble.fit` for a preset, and otherwise those of `ensemble.train`.

    Attributes:
        model_: Once it is fitted, the `ensemble.Model`.

    Example:
        >>> from sklearn.model_selection import GridSearchCV, KFold
        >>> from ensemble.sklearn import RatingRegressor
        >>> ratings = pd.read_csv("ratings.csv")
        >>> search = GridSearchCV(RatingRegressor("als", epochs=5), {"factors": [2, 6]}, cv=KFold(3, shuffle=True))
        >>> search.fit(ratings[["user", "item"]], ratings.rating).best_params_.keys()
        dict_keys(['factors'])
    """

    def __init__(self, model: str | type = "fast", **settings: Any) -> None:
        self.model = model
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"model": self.model, **self.settings}

    def set_params(self, **params: Any) -> Self:
        self.model = params.pop("model", self.model)
        self.settings = self.settings | params
        return self

    def __repr__(self) -> str:
        return f"RatingRegressor({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        table = _table(X)
        values = np.asarray(y).reshape(-1)
        if len(values) != len(table):
            raise InputError(f"X has {len(table):,} pairs, and y has {len(values):,} ratings")
        ratings = api.read(table.assign(y=values), rating="y")
        if self.model in get_args(Preset):
            self.model_ = api.fit(ratings, str(self.model), **self.settings)
        else:
            self.model_ = api.train(self.model, ratings, **self.settings)
        return self

    def predict(self, X: Any) -> np.ndarray:  # noqa: N803
        check_is_fitted(self)
        return np.asarray(self.model_.predict(_table(X)))
