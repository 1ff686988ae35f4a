"""What every registered ranking member must do."""

from dataclasses import replace

import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blend.ranking.blend import RankingBlend
from blend.ranking.metrics import list_metrics
from blend.ranking.ranker import Ranker
from members.contract import Observer, Shape, Training
from members.data import NO_TIME, NO_TIMES, UNKNOWN, Interactions, Pairs, RatingMatrix
from members.epochs import IterativeMember
from members.kernels import threads
from members.ranking.contract import RankingMember
from members.ranking.popular import Popular
from members.ranking.sparse import Allowed
from members.registry import BUILT_IN, find_member
from ranking_support import (
    N_ITEMS,
    N_USERS,
    all_pairs,
    fit_member,
    fitted_member,
    item_rows,
    own_items,
    planted_walks,
    rated_rows,
)
from support import freeze

TRAINING, LAST = planted_walks()
NAMES = [entry.name for entry in BUILT_IN if entry.member_class.objective == "ranking"]
PERSONAL = [name for name in NAMES if not issubclass(find_member(name).member_class, Popular)]
PAIRS = all_pairs([0, 7, 8, N_USERS - 1, UNKNOWN])
every_member = pytest.mark.parametrize("name", NAMES)
every_personal_member = pytest.mark.parametrize("name", PERSONAL)

# NDCG@10 of each user's last item, give or take 0.01.
EXPECTED_NDCG = {
    "popular": 0.109,
    "recently-popular": 0.101,
    "co-occurrence": 0.153,
    "similar-users": 0.162,
    "transitions": 0.516,
    "ease": 0.173,
    "next-item": 0.454,
    "graph-filter": 0.180,
    "content-picks": 0.154,
    "implicit-als": 0.151,
    "similar-histories": 0.511,
    "sequence-network": 0.465,
}


def assert_same_state(first, second):
    assert first.state.keys() == second.state.keys()
    for name, array in first.state.items():
        np.testing.assert_array_equal(array, second.state[name], err_msg=name)


def ndcg_of(member, training=TRAINING, last=LAST):
    ranker = Ranker(training.ratings, training.unrated, {"it": member}, RankingBlend.of_one("it"))
    return np.nanmean(list_metrics(ranker.top(np.arange(N_USERS, dtype=np.int32), 10).items, last, N_ITEMS).ndcg)


def scores_for(member, ratings, events):
    """Of every item, for one new user."""
    return member.fold_in(rated_rows([ratings]), item_rows([events])).predict(all_pairs([0]))


@every_member
def test_it_reaches_its_band(name):
    assert ndcg_of(fitted_member(name)) == pytest.approx(EXPECTED_NDCG[name], abs=0.01)


@every_member
def test_it_is_specified_and_costed(name):
    entry = find_member(name)
    assert issubclass(entry.member_class, RankingMember)
    assert entry.member_class.__doc__
    small, large = (entry.member_class.cost(entry.settings(), Shape(n, n, 50 * n, 5000 * n)) for n in (10**3, 10**4))
    assert 0 < small.bytes <= large.bytes
    assert 0 < small.seconds < large.seconds
    with pytest.raises(pydantic.ValidationError, match="facters"):
        entry.settings(facters=3)


@every_member
def test_it_is_rebuilt_from_its_settings_and_arrays(name):
    member = fitted_member(name)
    stored = member.settings_class.model_validate_json(member.settings.model_dump_json())
    ratings = TRAINING.ratings
    rated = Interactions(ratings.start, ratings.items, ratings.times, ratings.n_items)
    rebuilt = type(member).restore(stored, rated, freeze({key: array.copy() for key, array in member.state.items()}))
    assert stored == member.settings
    np.testing.assert_array_equal(rebuilt.predict(PAIRS), member.predict(PAIRS))
    np.testing.assert_array_equal(scores_for(rebuilt, {3: 5}, [4]), scores_for(member, {3: 5}, [4]))
    for key, array in member.state.items():
        broken = np.append(array, np.int32(-1)) if member.layout[key].below else array[1:] if len(array) else array.T
        with pytest.raises(ValueError, match="array"):
            type(member).restore(stored, rated, member.state | {key: broken})


@every_member
def test_threads_change_nothing(name, monkeypatch):
    with threads.using_threads(1):
        alone = fit_member(name)
        expected = alone.predict(PAIRS)
    monkeypatch.setattr(threads, "CORES", 3)
    monkeypatch.setattr(threads, "_SMALLEST_PART", 1)
    with threads.using_threads(3):
        shared = fit_member(name)
        np.testing.assert_array_equal(shared.predict(PAIRS), expected)
    assert_same_state(alone, shared)


@every_member
def test_a_pair_scores_the_same_alone_in_any_order_and_at_any_time(name):
    member = fitted_member(name)
    together = member.predict(PAIRS)
    assert together.dtype == np.float32
    order = np.random.default_rng(0).permutation(len(PAIRS))
    np.testing.assert_array_equal(member.predict(PAIRS.take(order)), together[order])
    np.testing.assert_array_equal([member.predict(PAIRS.take([row]))[0] for row in order[:30]], together[order[:30]])
    dated = replace(PAIRS, times=np.full(len(PAIRS), 10**9, np.uint32))
    np.testing.assert_array_equal(member.predict(dated), together)
    assert member.predict(PAIRS.take(slice(0))).shape == (0,)


@every_member
def test_an_id_without_rows_is_as_an_unknown_one(name):
    member = fitted_member(name)
    without_rows = member.predict(Pairs(np.int32([N_USERS - 1, 0]), np.int32([0, N_ITEMS - 1])))
    np.testing.assert_array_equal(member.predict(Pairs(np.int32([UNKNOWN, 0]), np.int32([0, UNKNOWN]))), without_rows)


@every_member
def test_folding_in_repeats_the_fit_alone_and_in_a_batch(name):
    member = fitted_member(name)
    np.testing.assert_array_equal(
        member.fold_in(TRAINING.ratings, TRAINING.unrated).predict(PAIRS), member.predict(PAIRS)
    )
    user = np.array([7])
    alone = member.fold_in(TRAINING.ratings.of_users(user), TRAINING.unrated.of_users(user))
    np.testing.assert_array_equal(alone.predict(all_pairs([0])), member.predict(all_pairs(user)))


@every_member
@pytest.mark.parametrize("masked", [False, True])
def test_its_best_items_are_those_that_score_highest(name, masked):
    member = fitted_member(name)
    users = np.int32([7, 0, 8])
    mask = np.arange(N_ITEMS) % 3 > 0 if masked else np.ones(N_ITEMS, bool)
    scores = member.predict(all_pairs(users)).reshape(3, N_ITEMS).copy()
    excluded = [np.argsort(-scores[0])[:4], [], [1, 2, 2]]
    best = member.best_items(users, 5, Allowed.of(item_rows(excluded), mask))
    for own_best, own_scores, own_excluded in zip(best, scores, excluded, strict=True):
        own_scores[own_excluded] = -np.inf
        own_scores[~mask] = -np.inf
        assert len(set(own_best) - {-1}) == 5
        np.testing.assert_allclose(np.sort(own_scores[own_best]), np.sort(own_scores)[-5:], rtol=1e-5)


@every_member
def test_it_proposes_nothing_that_is_not_allowed(name):
    allowed = Allowed.of(item_rows([[3], [], [3, 5]]), np.isin(np.arange(N_ITEMS), [3, 5]))
    best = fitted_member(name).best_items(np.int32([0, UNKNOWN, 1]), 4, allowed)
    assert best.shape == (3, 4)
    for own, possible in zip(best.tolist(), [{5}, {3, 5}, set()], strict=True):
        assert set(own) <= possible | {-1}


@every_personal_member
def test_contributions_come_from_the_users_own_items(name):
    member, user = fitted_member(name), np.array([7])
    scores = member.predict(all_pairs(user))
    item = int(np.argmax(scores))
    added = member.contributions(TRAINING.ratings.of_users(user), TRAINING.unrated.of_users(user), item)
    assert set(added.items.tolist()) <= own_items(TRAINING, 7)
    assert added.amounts.max() > 0
    if name != "sequence-network":  # the only one that is not linear
        assert added.amounts.sum() == pytest.approx(scores[item], rel=1e-3)


@every_personal_member
def test_a_dislike_pulls_in_nothing(name):
    member = fitted_member(name)

    def after_rating(model, item, rating):
        ratings = replace(rated_rows([{90: 5, item: rating}]), times=np.uint32([10**9, 10**9 + 1]))
        return model.fold_in(ratings, item_rows([[]])).predict(all_pairs([0]))

    for model in (member, fitted_member(name, ratings="dislikes")):
        np.testing.assert_array_equal(after_rating(model, 3, 1), after_rating(model, 50, 1))
        assert not np.array_equal(after_rating(model, 3, 5), after_rating(model, 50, 5))
    blind = fitted_member(name, ratings="ignored")
    np.testing.assert_array_equal(after_rating(blind, 3, 1), after_rating(blind, 3, 5))


@every_member
def test_similar_items_are_picked_together(name):
    similarities = fitted_member(name).item_similarities(3)
    if similarities is not None:
        users = [user for user in range(N_USERS) if 3 in own_items(TRAINING, user)]
        assert similarities.shape == (N_ITEMS,)
        for item in np.argsort(-similarities)[:3]:
            assert sum(item in own_items(TRAINING, user) for user in users) >= 3


def rearranged(rows, numbers, order, dated):
    """With the items numbered afresh, and the rows given in another order."""
    pairs = Pairs(rows.users(), numbers[rows.items], rows.times if dated else NO_TIMES)
    order = order(len(rows))
    return RatingMatrix.of(pairs.take(order), rows.values[order], N_USERS, N_ITEMS)


@every_member
def test_the_order_of_undated_rows_changes_nothing(name):
    numbers = np.arange(N_ITEMS, dtype=np.int32)
    results = []
    for order in (np.arange, np.random.default_rng(0).permutation):
        parts = [rearranged(rows, numbers, order, dated=False) for rows in (TRAINING.ratings, TRAINING.unrated)]
        results.append(fit_member(name, Training(*parts)).predict(PAIRS))
    np.testing.assert_allclose(*results, atol=2e-3 * results[0].max())
    dated = fitted_member(name)
    np.testing.assert_allclose(scores_for(dated, {}, [3, 50, 90]), scores_for(dated, {}, [90, 3, 50]), atol=1e-5)


@every_member
def test_the_numbering_of_items_does_not_matter(name):
    numbers = np.random.default_rng(0).permutation(N_ITEMS).astype(np.int32)
    training = Training(*(rearranged(rows, numbers, np.arange, True) for rows in (TRAINING.ratings, TRAINING.unrated)))
    ndcg = ndcg_of(fit_member(name, training), training, replace(LAST, items=numbers[LAST.items]))
    assert ndcg == pytest.approx(EXPECTED_NDCG[name], abs=0.025)


class Checkpoints(Observer):
    def __init__(self, resume_from=None):
        self.kept = []
        self.resume_from = resume_from

    def wants_checkpoint(self):
        return True

    def keep_checkpoint(self, arrays):
        self.kept.append(freeze({name: array.copy() for name, array in arrays.items()}))

    def last_checkpoint(self):
        return self.resume_from


@pytest.mark.parametrize(
    "name", [name for name in NAMES if issubclass(find_member(name).member_class, IterativeMember)]
)
def test_a_resumed_fit_is_the_same_fit(name):
    first = Checkpoints()
    whole = fit_member(name, replace(TRAINING, observer=first))
    second = Checkpoints(first.kept[len(first.kept) // 2])
    assert_same_state(fit_member(name, replace(TRAINING, observer=second)), whole)
    assert len(second.kept) < len(first.kept)


@st.composite
def odd_trainings(draw):
    """Down to one row, with ratings or events alone, all ratings equal, and times that are missing or extreme."""
    n_users, n_items = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    cells = st.tuples(st.integers(0, n_users - 1), st.integers(0, n_items - 1))
    users, items = np.array(draw(st.lists(cells, min_size=1, unique=True)), np.int32).T.copy()
    times = np.uint32([draw(st.sampled_from([NO_TIME, 1, 10**9, 2**32 - 1])) for _ in users])
    is_event = np.array([draw(st.booleans()) for _ in users])
    parts = []
    for rows, levels in ((~is_event, [1, 3.6, 5]), (is_event, [1e-6, 1, 1e12])):
        pairs = Pairs(users, items, times if draw(st.booleans()) else NO_TIMES).take(rows)
        values = np.float32([draw(st.sampled_from(levels)) for _ in range(len(pairs))])
        parts.append(RatingMatrix.of(pairs, values, n_users, n_items))
    return Training(*parts)


@every_member
@settings(max_examples=20)
@given(training=odd_trainings())
def test_odd_data_gives_finite_scores(name, training):
    entry = find_member(name)
    with threads.using_threads():
        member = entry.member_class.fit(entry.settings(), training)
    n_users, n_items = training.ratings.n_users, training.ratings.n_items
    users = np.arange(UNKNOWN, n_users, dtype=np.int32)
    for model in (member, member.fold_in(training.ratings, training.unrated)):
        type(model).restore(model.settings, model.rated, model.state)
        assert np.isfinite(model.predict(all_pairs(users, n_items))).all()
        best = model.best_items(users, 3, Allowed.of(Interactions.none(len(users), n_items)))
        assert ((best >= -1) & (best < n_items)).all()


@every_member
def test_forgetting_users_leaves_nothing_of_them(name):
    member = fitted_member(name)
    kept = np.setdiff1d(np.arange(N_USERS, dtype=np.int32), np.int32([0, 7]))
    rated = TRAINING.ratings.of_users(kept)
    smaller = type(member).restore(member.settings, rated, member.of_users(kept, rated).state)
    before = member.predict(all_pairs(kept)).reshape(len(kept), N_ITEMS)
    changed = (smaller.predict(all_pairs(range(len(kept)))).reshape(before.shape) != before).any(axis=0)
    # Only one member scores from other users' own rows, and what those two added is gone.
    of_those_two = own_items(TRAINING, 0) | own_items(TRAINING, 7)
    assert set(np.flatnonzero(changed)) <= of_those_two
    assert changed.any() == (name == "similar-users")
    assert not [key for key, array in smaller.state.items() if {N_USERS, N_USERS + 1} & set(array.shape)]
