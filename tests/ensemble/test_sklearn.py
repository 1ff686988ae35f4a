"""The scikit-learn estimator."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import ensemble
from ensemble.sklearn import RatingRegressor

SCORING = "neg_root_mean_squared_error"


def test_it_predicts_as_the_model_does_from_a_table_or_an_array(frame):
    pairs = frame[["user", "item", "time"]]
    expected = ensemble.train("global-effects", frame).predict(pairs)
    for given in (pairs, pairs.to_numpy(), pairs[["time", "item", "user"]]):
        np.testing.assert_array_equal(
            RatingRegressor("global-effects").fit(given, frame.rating).predict(given), expected
        )


def test_cross_validation_ranks_a_preset_above_biases(frame):
    estimators = RatingRegressor(workers=1), RatingRegressor("biases")
    preset, biases = (
        cross_val_score(one, frame[["user", "item"]], frame.rating, scoring=SCORING, cv=2) for one in estimators
    )
    assert (preset > biases + 0.1).all()


def test_a_grid_search_finds_the_planted_number_of_factors(frame):
    search = GridSearchCV(RatingRegressor("als", epochs=10, ridge=2), {"factors": [1, 3]}, scoring=SCORING, cv=KFold(3))
    assert search.fit(frame[["user", "item"]], frame.rating).best_params_ == {"factors": 3}
    assert search.best_estimator_.model_.item_factors().shape == (80, 3)


def test_lengths_that_differ_are_refused(frame):
    with pytest.raises(ensemble.InputError, match="X has 10 pairs, and y has 9"):
        RatingRegressor().fit(frame[["user", "item"]][:10], frame.rating[:9])
