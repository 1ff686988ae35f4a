from dataclasses import replace
from typing import get_args

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blend import trees
from blend.blender import BlenderSettings, Bounds, Design, Examples, Method, fit_blend
from blend.evidence import or_best_member
from blend.features import FEATURES
from blend.intervals import calibrate, interval
from members.data import rmse
from members.kernels.threads import using_threads

BOUNDS = Bounds(-100.0, 100.0)
every_method = pytest.mark.parametrize("method", get_args(Method))


def synthetic(rows=3000, seed=0):
    """Column a is the better one where there is much support, and b elsewhere; junk is noise."""
    rng = np.random.default_rng(seed)
    features = rng.uniform(0, 6, (rows, len(FEATURES))).astype(np.float32)
    support = features[:, FEATURES.index("item_support")] = features[:, FEATURES.index("user_support")]
    truth = rng.normal(3, 1, rows)
    noises = {"a": 0.1 + (6 - support) / 6, "b": 0.1 + support / 6, "junk": 30}
    columns = {name: (truth + rng.normal(0, size, rows)).astype(np.float32) for name, size in noises.items()}
    return Design(columns, features), (truth + rng.normal(0, 0.2, rows)).astype(np.float32)


def fit(method, design, values, **settings):
    settings = BlenderSettings(method=method, rounds=40, **settings)
    return fit_blend(settings, {n: n for n in design.columns}, Examples(design, values, BOUNDS))


def test_least_squares_is_least_squares():
    design, values = synthetic()
    table = np.column_stack([np.ones(len(values)), design.table(list(design.columns))])
    np.testing.assert_allclose(
        fit("least-squares", design, values).blend.state["weights"][0], np.linalg.lstsq(table, values)[0], atol=1e-6
    )


@every_method
def test_a_blend_beats_its_members_on_new_rows(method):
    fitted, (fresh, answers) = fit(method, *synthetic()), synthetic(seed=1)
    blend = fitted.blend.checked(FEATURES)
    predictions = blend.predict(fresh, BOUNDS)
    assert rmse(predictions, answers) < 0.75 * rmse(fresh.columns["a"], answers)
    np.testing.assert_array_equal(blend.predict(fresh.take(slice(7, 8)), BOUNDS), predictions[7:8])


@every_method
def test_a_nearly_flat_column_may_shift_in_the_refit(method):
    """As a member's predictions for new items do, where the users have next to no biases."""
    design, values = synthetic()
    flat = np.float32(3.6) + np.float32(1e-4) * design.columns["a"]
    columns = {"b": design.columns["b"], "flat": flat}
    blend = fit(method, Design(columns, design.features), values).blend
    before = blend.predict(Design(columns, design.features), BOUNDS)
    after = blend.predict(Design(columns | {"flat": flat + np.float32(0.005)}, design.features), BOUNDS)
    assert rmse(after, before) < 0.05


@pytest.mark.parametrize("method", ["binned", "feature-weighted", "trees"])
def test_weights_that_follow_support_do_better(method):
    design, values = synthetic()
    assert rmse(fit(method, design, values).held_out, values) < 0.9 * rmse(
        fit("least-squares", design, values).held_out, values
    )


@every_method
def test_collinear_and_constant_columns_do_no_harm(method):
    design, values = synthetic()
    a, b = design.columns["a"], design.columns["b"]
    padded = Design(
        design.columns | {"twin": a, "sum": a + b, "flat": np.full_like(a, 3.3), "zero": 0 * a}, design.features
    )
    fitted = fit(method, padded, values)
    assert np.abs(fitted.blend.state["weights"][:, 1:]).max() < 2
    assert rmse(fitted.held_out, values) < 1.02 * rmse(fit(method, design, values).held_out, values)


@every_method
def test_the_probe_figure_is_cross_validated(method):
    """On pure noise, a figure from the rows that were fitted would beat the mean."""
    rng = np.random.default_rng(0)
    columns = {str(n): rng.normal(size=120).astype(np.float32) for n in range(30)}
    values = rng.normal(size=120).astype(np.float32)
    assert rmse(fit(method, Design(columns, synthetic(120)[0].features), values).held_out, values) > 0.99 * values.std()


def test_non_negative_weights_are_so():
    design, values = synthetic()
    design.columns["contrary"] = -values
    assert "contrary" in fit("least-squares", design, values).blend.columns
    assert (fit("non-negative", design, values).blend.state["weights"][0, 1:] >= 0).all()


def test_greedy_selection_keeps_the_few_that_matter():
    assert sorted(fit("greedy", *synthetic()).blend.columns) == ["a", "b"]


def test_a_blend_that_is_no_better_gives_way():
    design, values = synthetic(200)
    assert (
        or_best_member(fit("ridge", design, values), ["a", "b"], Examples(design, values, BOUNDS)).gave_way_to is None
    )
    design.columns["perfect"] = values
    fitted = or_best_member(fit("ridge", design, values), list(design.columns), Examples(design, values, BOUNDS))
    assert fitted.gave_way_to == "perfect"
    np.testing.assert_array_equal(fitted.blend.predict(design, BOUNDS), values)


def test_trees_find_what_no_line_can_on_any_number_of_threads():
    design, values = synthetic(6000)
    values += design.features[:, FEATURES.index("gap_before")] > 3
    results = []
    for threads in (1, 2):
        with using_threads(threads):
            results.append(fit("trees", design, values, learning_rate=0.3))
    np.testing.assert_equal(results[0].blend.state, results[1].blend.state)
    assert rmse(results[0].held_out, values) < 0.85 * rmse(fit("feature-weighted", design, values).held_out, values)


def test_a_forest_of_arrays_predicts_as_lightgbm_does():
    design, values = synthetic()
    table = np.round(design.table(["a", "b"]), 1)
    booster = lightgbm.train({"verbose": -1, "use_missing": False}, lightgbm.Dataset(table, values), 20)
    np.testing.assert_allclose(
        trees.forest_predictions(trees.as_forest(booster), table), booster.predict(table), atol=1e-5
    )


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_level_and_follow_the_noise(level):
    def case(seed):
        design, values = synthetic(8000, seed)
        return Design({"a": design.columns["a"]}, design.features), values

    (design, values), (fresh, answers) = case(0), case(1)
    fitted = fit("least-squares", design, values)
    calibration = calibrate(fitted.held_out, values, design.features)
    lower, upper = interval(
        calibration, fitted.blend.predict(fresh, BOUNDS), fresh.features, (0.5 - level / 2, 0.5 + level / 2)
    )
    assert np.mean((lower <= answers) & (answers <= upper)) == pytest.approx(level, abs=0.02)
    assert np.corrcoef(upper - lower, fresh.features[:, FEATURES.index("user_support")])[0, 1] < -0.8


@every_method
@given(rows=st.integers(1, 12), spread=st.sampled_from([0, 1]), level=st.sampled_from([0, 3]))
def test_tiny_and_flat_probes_give_finite_predictions(method, rows, spread, level):
    design, values = synthetic(rows)
    design = Design(
        {name: level + spread * column for name, column in design.columns.items()}, spread * design.features
    )
    values = level + spread * values
    fitted = fit(method, design, values)
    calibration = calibrate(fitted.held_out, values, design.features)
    assert np.isfinite(fitted.held_out).all()
    assert np.isfinite(interval(calibration, fitted.blend.predict(design, BOUNDS), design.features, (0.05, 0.95))).all()


def test_forests_join_into_their_mean():
    design, values = synthetic()
    table, parameters = design.table(["a", "b"]), {"verbose": -1, "use_missing": False}
    boosters = [lightgbm.train(parameters, lightgbm.Dataset(table, values * rounds), rounds) for rounds in (3, 5)]
    joined = trees.mean_forest(list(map(trees.as_forest, boosters)))
    expected = np.mean([booster.predict(table) for booster in boosters], axis=0)
    np.testing.assert_allclose(trees.forest_predictions(joined, table), expected, atol=1e-4)


def test_stored_trees_find_their_features_by_name():
    """As if the release that stored them had kept its features in the reverse order."""
    design, values = synthetic()
    blend = fit("trees", design, values).blend
    first_feature = 1 + len(blend.columns)
    inputs = blend.state["inputs"]
    assert (inputs >= first_feature).any()
    reversed_inputs = np.where(inputs < first_feature, inputs, 2 * first_feature + len(FEATURES) - 1 - inputs)
    stored = replace(blend, state=blend.state | {"inputs": reversed_inputs}, dated=True)

    restored = stored.checked(FEATURES[::-1])
    assert restored.dated
    np.testing.assert_array_equal(restored.predict(design, BOUNDS), blend.predict(design, BOUNDS))
    assert not np.array_equal(stored.checked(FEATURES).predict(design, BOUNDS), blend.predict(design, BOUNDS))
    for names in ([*FEATURES[:-1], "phase_of_the_moon"], FEATURES[:2]):
        with pytest.raises(ValueError):
            blend.checked(names)
