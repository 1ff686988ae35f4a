"""What every registered member that predicts ratings must do. `test_accuracy.py` says how well."""

import functools
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydantic
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from members.contract import DivergedError, Observer, Shape, Training, UnsuitableDataError
from members.data import NO_TIME, NO_TIMES, UNKNOWN, Interactions, Pairs, Probe, RatingMatrix
from members.epochs import FixedSettings, IterativeMember
from members.factors import BIASES
from members.kernels import threads
from members.kernels.vectors import LANES, padded
from members.registry import BUILT_IN, find_member
from members.sgd.kernel import holds_rows
from members.sgd.settings import SgdSettings
from support import freeze, planted_training

TRAINING = planted_training()
PROBE = TRAINING.probe
RATING_MEMBERS = [entry for entry in BUILT_IN if entry.member_class.objective == "rating"]
STORED = json.loads((Path(__file__).parent / "stored-by-0.1.0.json").read_text("utf-8"))


def code_paths(entry):
    """What a name makes its class do differently: its switches and, for gradient descent, its loop and its phases."""
    settings = entry.settings()
    switches = {name: value for name, value in settings if isinstance(value, bool | str)}
    if isinstance(settings, SgdSettings):
        switches["holds_rows"] = holds_rows(padded(BIASES + settings.factors))
        switches["momentum"] = settings.momentum > 0
        switches["drop_epochs"] = settings.drop_epochs > 0
    return {entry.path} | {(entry.path, name, value) for name, value in switches.items()}


def covering(entries):
    """Without the names that differ from earlier ones in their numbers alone."""
    seen, kept = set(), []
    for entry in entries:
        if not code_paths(entry) <= seen:
            seen |= code_paths(entry)
            kept.append(entry)
    return kept


VARIANTS = covering(RATING_MEMBERS)
every_member = pytest.mark.parametrize("name", [entry.name for entry in VARIANTS])


def fit(name, training=TRAINING, **given):
    """With few sweeps where their number is fixed, and little patience otherwise."""
    entry = find_member(name)
    if isinstance(entry.settings(), FixedSettings):
        given = {"epochs": 14} | given
    elif getattr(entry.settings(), "patience", 0) > 3:
        given = {"patience": 3} | given
    with threads.using_threads():
        return entry.member_class.fit(entry.settings(**given), training)


fitted = functools.cache(fit)


def assert_same_state(first, second):
    assert first.state.keys() == second.state.keys()
    for name, array in first.state.items():
        np.testing.assert_array_equal(array, second.state[name], err_msg=name)


def test_every_class_is_tested():
    assert {entry.path for entry in VARIANTS} == {entry.path for entry in RATING_MEMBERS}


@pytest.mark.parametrize("name", STORED)
def test_the_settings_and_the_arrays_of_stored_models_keep_their_names(name):
    member_class = find_member(name).member_class
    loaded = member_class.settings_class.model_validate(STORED[name]["settings"])
    assert STORED[name]["settings"].items() <= loaded.model_dump(mode="json").items()
    assert sorted(member_class.layout) == STORED[name]["arrays"]


@every_member
def test_it_is_specified_and_costed(name):
    entry = find_member(name)
    assert entry.member_class.__doc__
    small, large = (entry.member_class.cost(entry.settings(), Shape(n, n, 50 * n, 5000 * n)) for n in (10**3, 10**4))
    assert 0 < small.bytes <= large.bytes
    assert 0 < small.seconds < large.seconds


@every_member
def test_unknown_settings_are_refused(name):
    with pytest.raises(pydantic.ValidationError, match="facters"):
        find_member(name).settings(facters=3)


@every_member
def test_it_is_rebuilt_from_its_settings_and_arrays(name):
    member = fitted(name)
    stored = member.settings_class.model_validate_json(member.settings.model_dump_json())
    ratings = TRAINING.ratings
    rated = Interactions(ratings.start, ratings.items, ratings.times, ratings.n_items)
    rebuilt = type(member).restore(stored, rated, freeze({key: array.copy() for key, array in member.state.items()}))
    assert stored == member.settings
    np.testing.assert_array_equal(rebuilt.predict(PROBE.pairs), member.predict(PROBE.pairs))
    assert rebuilt.fold_in(ratings.of_users(np.array([3])), TRAINING.unrated.of_users(np.array([3]))).rated.n_users == 1


@every_member
def test_it_pickles_once_it_has_been_used(name):
    for member in (fitted(name), fitted(name).fold_in(TRAINING.ratings, TRAINING.unrated)):
        expected = member.predict(PROBE.pairs)
        if member.has_item_factors:
            member.item_factors()
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(member)).predict(PROBE.pairs), expected)


@every_member
def test_arrays_that_do_not_fit_are_refused(name):
    member = fitted(name)
    largest = max(member.state, key=lambda key: member.state[key].size)
    with pytest.raises(ValueError, match="array"):
        type(member).restore(member.settings, member.rated, {**member.state, largest: member.state[largest][:-1]})


@every_member
def test_settled_settings_repeat_the_fit_without_a_probe(name):
    member = fitted(name)
    assert_same_state(member, fit(name, replace(TRAINING, probe=None), **member.settings.model_dump()))


@every_member
def test_threads_change_nothing(name, monkeypatch):
    with threads.using_threads(1):
        alone = fit(name)
        expected = alone.predict(PROBE.pairs)
    monkeypatch.setattr(threads, "CORES", 3)
    monkeypatch.setattr(threads, "_SMALLEST_PART", 1)
    with threads.using_threads(3):
        shared = fit(name)
        np.testing.assert_array_equal(shared.predict(PROBE.pairs), expected)
    assert_same_state(alone, shared)


@every_member
def test_a_pair_scores_the_same_alone(name):
    member = fitted(name)
    together = member.predict(PROBE.pairs)
    assert together.dtype == np.float32
    alone = [member.predict(PROBE.pairs.take(slice(n, n + 1)))[0] for n in range(40)]
    np.testing.assert_array_equal(alone, together[:40])
    assert member.predict(PROBE.pairs.take(slice(0))).shape == (0,)


@every_member
def test_cold_pairs_get_one_sane_fallback(name):
    member, user, item = fitted(name), TRAINING.ratings.n_users - 1, TRAINING.ratings.n_items - 1

    def predict(users, items):
        return member.predict(Pairs(np.array(users, np.int32), np.array(items, np.int32)))

    unknown = predict([UNKNOWN, 0, UNKNOWN], [0, UNKNOWN, UNKNOWN])
    np.testing.assert_allclose(predict([user, 0, user], [0, item, item]), unknown, atol=1e-5)
    assert abs(unknown[2] - TRAINING.ratings.mean) < 0.5


@every_member
def test_times_are_optional(name):
    member, pairs = fitted(name), PROBE.pairs
    undated = member.predict(pairs.undated())
    np.testing.assert_array_equal(member.predict(replace(pairs, times=np.full_like(pairs.times, NO_TIME))), undated)
    assert member.uses_times == (not np.array_equal(member.predict(pairs), undated))
    for time in (1, 2**32 - 1):
        assert np.abs(member.predict(replace(pairs, times=np.full_like(pairs.times, time))) - undated).max() < 2.5
    training = planted_training(dated=False)
    without_dates = fit(name, training)
    assert not without_dates.uses_times
    np.testing.assert_array_equal(without_dates.predict(pairs), without_dates.predict(training.probe.pairs))


@every_member
def test_unrated_pairs_count_only_where_declared(name):
    ratings = TRAINING.ratings
    without = fit(name, replace(TRAINING, unrated=Interactions.none(ratings.n_users, ratings.n_items)))
    differs = not np.array_equal(without.predict(PROBE.pairs), fitted(name).predict(PROBE.pairs))
    assert differs == fitted(name).uses_unrated


@every_member
def test_folded_in_users_score_about_as_well(name):
    member = fitted(name)
    before = {key: array.copy() for key, array in member.state.items()}
    folded = member.fold_in(TRAINING.ratings, TRAINING.unrated)
    predictions = folded.predict(PROBE.pairs)
    assert PROBE.rmse(predictions) < 1.08 * PROBE.rmse(member.predict(PROBE.pairs))
    assert_same_state(member, type(member)(member.settings, member.rated, before))

    asked = np.flatnonzero(PROBE.pairs.users == PROBE.pairs.users[0])
    user = [PROBE.pairs.users[0]]
    alone = member.fold_in(TRAINING.ratings.of_users(np.array(user)), TRAINING.unrated.of_users(np.array(user)))
    pairs = replace(PROBE.pairs.take(asked), users=np.zeros(len(asked), np.int32))
    np.testing.assert_array_equal(alone.predict(pairs), predictions[asked])


@every_member
def test_any_user_can_be_folded_in(name):
    """One without ratings, and one with an undated rating of an item that nobody had rated."""
    n_items = TRAINING.ratings.n_items
    ratings = RatingMatrix(np.array([0, 0, 1]), np.array([n_items - 1], np.int32), NO_TIMES, n_items, np.float32([4]))
    folded = fitted(name).fold_in(ratings, Interactions.none(2, n_items))
    pairs = Pairs(np.int32([0, UNKNOWN, 1]), np.int32([5, 5, 5]), PROBE.pairs.times[[0, 0, 0]])
    predictions = folded.predict(pairs)
    assert np.isfinite(predictions).all()
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-5)


@every_member
def test_forgetting_users_leaves_the_others_as_they_were(name):
    member = fitted(name)
    kept = np.setdiff1d(np.arange(TRAINING.ratings.n_users, dtype=np.int32), np.int32([0, 17, 18]))
    rated = TRAINING.ratings.of_users(kept)
    smaller = type(member).restore(member.settings, rated, member.of_users(kept, rated).state)
    pairs = PROBE.pairs.take(np.isin(PROBE.pairs.users, kept))
    renumbered = replace(pairs, users=np.searchsorted(kept, pairs.users).astype(np.int32))
    if name != "user-knn":  # other users are its neighbours
        np.testing.assert_array_equal(smaller.predict(renumbered), member.predict(pairs))
    sizes = {TRAINING.ratings.n_users, TRAINING.ratings.n_users + 1, len(TRAINING.ratings)}
    assert not [key for key, array in smaller.state.items() if sizes & set(array.shape)]


@every_member
def test_optional_views_agree_with_predict(name):
    member, n_items = fitted(name), TRAINING.ratings.n_items
    users = np.int32([0, 7, UNKNOWN])
    scores = member.score_all_items(users)
    if scores is not None:
        exact = member.predict(Pairs(np.repeat(users, n_items), np.tile(np.arange(n_items, dtype=np.int32), 3)))
        np.testing.assert_allclose(scores.ravel(), exact, atol=0.15)
    if member.has_item_factors:
        factors = member.item_factors()
        assert (len(factors), factors.shape[1] % LANES, factors.dtype) == (n_items, 0, np.float32)
    else:
        with pytest.raises(NotImplementedError):
            member.item_factors()


class Checkpoints(Observer):
    def __init__(self, resume_from=None):
        self.kept, self.epochs, self.resume_from = [], [], resume_from

    def epoch_done(self, epoch, planned, probe_rmse):
        self.epochs.append((epoch, probe_rmse))

    def wants_checkpoint(self):
        return True

    def keep_checkpoint(self, arrays):
        self.kept.append(freeze({name: array.copy() for name, array in arrays.items()}))

    def last_checkpoint(self):
        return self.resume_from


@pytest.mark.parametrize("name", [e.name for e in VARIANTS if issubclass(e.member_class, IterativeMember)])
def test_a_resumed_fit_is_the_same_fit(name):
    first = Checkpoints()
    whole = fit(name, replace(TRAINING, observer=first))
    for checkpoint in (first.kept[len(first.kept) // 2], first.kept[-1]):
        second = Checkpoints(checkpoint)
        resumed = fit(name, replace(TRAINING, observer=second))
        assert_same_state(resumed, whole)
        assert (resumed.settings, second.epochs) == (whole.settings, first.epochs)
        assert len(second.kept) < len(first.kept)


@st.composite
def odd_trainings(draw):
    """Down to one user, one item, all ratings equal, and a probe of strangers."""
    n_users, n_items = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    cells = st.tuples(st.integers(0, n_users - 1), st.integers(0, n_items - 1))
    users, items = np.array(draw(st.lists(cells, min_size=1, unique=True)), np.int32).T.copy()
    levels = draw(st.sampled_from([[3], [0], [1, 2, 5], [-9.5, 0, 0.25, 10]]))
    values = np.float32([draw(st.sampled_from(levels)) for _ in users])
    times = np.uint32([draw(st.sampled_from([NO_TIME, 1, 10**9, 2**32 - 1])) for _ in users])
    pairs = Pairs(users, items, times if draw(st.booleans()) else NO_TIMES)
    probe = Probe(replace(pairs, users=np.full_like(users, UNKNOWN)), values)
    return Training(RatingMatrix.of(pairs, values, n_users, n_items), Interactions.none(n_users, n_items), probe)


@settings(max_examples=12)
@given(training=odd_trainings())
def test_odd_data_gives_finite_predictions_or_a_clear_error(training):
    """All members share each example, since drawing it takes longer than fitting it."""
    for entry in VARIANTS:
        note(entry.name)
        try:
            member = fit(entry.name, training)
        except (DivergedError, UnsuitableDataError):
            continue
        for model in (member, member.fold_in(training.ratings, training.unrated)):
            for pairs in (training.ratings.pairs(), training.probe.pairs):
                assert np.isfinite(model.predict(pairs)).all(), entry.name
