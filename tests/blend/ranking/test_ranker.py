import functools
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blend.ranking import ranker as ranker_module
from blend.ranking.blend import RankingBlend
from blend.ranking.blender import Candidates, RankingBlenderSettings, fit_ranking_blend, probe_candidates
from blend.ranking.metrics import list_metrics
from blend.ranking.ranker import Ranker
from members.contract import Training
from members.data import UNKNOWN, Pairs
from members.kernels import threads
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

TRAINING, LAST = planted_walks()
NAMES = ["co-occurrence", "transitions", "implicit-als", "recently-popular", "als"]
SETTINGS = RankingBlenderSettings(candidates=8, candidates_of={"recently-popular": 3})
EVERYONE = np.arange(N_USERS, dtype=np.int32)


def members():
    return {name: fitted_member(name) for name in NAMES}


def candidates(relevant=LAST, settings=SETTINGS):
    return probe_candidates(TRAINING.ratings, TRAINING.unrated, members(), relevant, settings)


@functools.cache
def fitted():
    return fit_ranking_blend(candidates(), SETTINGS)


def ranker(blend=None):
    return Ranker(TRAINING.ratings, TRAINING.unrated, members(), blend or fitted().blend)


def ndcg_of(blend):
    return np.nanmean(list_metrics(ranker(blend).top(EVERYONE, 10).items, LAST, N_ITEMS).ndcg)


def assert_same_lists(first, second):
    np.testing.assert_array_equal(first.items, second.items)
    np.testing.assert_array_equal(first.scores, second.scores)


def test_the_blend_beats_each_member_on_users_that_it_never_saw():
    held_out = candidates().metrics(fitted().held_out).ndcg.mean()
    for name in NAMES:
        assert held_out > ndcg_of(RankingBlend.of_one(name, proposes=name != "als")) + 0.01
    assert ndcg_of(fitted().blend) == pytest.approx(held_out, abs=0.02)


def test_held_out_scores_know_nothing_of_their_users_labels():
    changed = replace(LAST, items=LAST.items.copy())
    own = candidates().shortlists.of_users(np.array([0])).items
    changed.items[0] = own[own != LAST.items[0]][0]
    assert LAST.items[0] in own
    again = fit_ranking_blend(candidates(changed), SETTINGS).held_out
    np.testing.assert_array_equal(again[: len(own)], fitted().held_out[: len(own)])
    assert not np.array_equal(again, fitted().held_out)


def test_probes_are_concatenated_and_capped():
    part = candidates(settings=SETTINGS.model_copy(update={"most_users": 50}))
    both = Candidates.concatenate([part, candidates()])
    assert len(both.users) == 50 + N_USERS - 1
    figures = both.metrics(both.table[0]).ndcg
    np.testing.assert_array_equal(figures[:50], figures[50:][part.users])


@pytest.mark.parametrize("users", [0, 1, 5])
def test_a_tiny_probe_falls_back_on_the_first_member(users):
    few = candidates(LAST.select(np.arange(len(LAST)) < users))
    blend, held_out = fit_ranking_blend(few, SETTINGS)
    assert blend.members == NAMES[:1]
    assert len(few.metrics(held_out).ndcg) == users


def test_a_blend_is_stored_as_json_and_arrays():
    blend = fitted().blend
    about = json.loads(json.dumps(blend.about()))
    assert_same_lists(ranker(RankingBlend.restore(about, blend.state)).top(EVERYONE, 5), ranker().top(EVERYONE, 5))
    assert RankingBlend.restore(RankingBlend.of_one("als").about(), {}).members == ["als"]
    for broken in (about | {"features": about["features"][1:]}, about | {"features": ["?"]}, {}):
        with pytest.raises(ValueError):
            RankingBlend.restore(broken, blend.state)
    with pytest.raises(ValueError, match="hidden"):
        RankingBlend.restore(about, blend.state | {"hidden": blend.state["hidden"][:, 1:].copy()})
    with pytest.raises(ValueError, match="needs the member 'ease'"):
        ranker(RankingBlend.of_one("ease"))


def test_lists_carry_the_scores_that_order_them():
    lists = ranker().top(EVERYONE, 10)
    assert (np.diff(lists.scores) <= 0).all()
    pairs = Pairs(np.repeat(EVERYONE, 10), lists.items.ravel())
    order = np.random.default_rng(0).permutation(len(pairs))
    np.testing.assert_array_equal(ranker().score(pairs.take(order)), lists.scores.ravel()[order])
    assert np.isfinite(ranker().score(Pairs(np.int32([0, UNKNOWN]), np.int32([UNKNOWN, UNKNOWN])))).all()


def test_candidates_lose_little_against_scoring_everything():
    exact = ranker().top(EVERYONE, 5, exhaustive=True)
    assert np.mean(ranker().top(EVERYONE, 5).items[:, :, None] == exact.items[:, None, :]) * 5 > 0.97


def test_batches_and_threads_change_nothing(monkeypatch):
    with threads.using_threads(1):
        lists = ranker().top(EVERYONE, 10)
        blend = fit_ranking_blend(candidates(), SETTINGS).blend
    np.testing.assert_array_equal(ranker().top(np.int32([9]), 10).scores[0], lists.scores[9])
    monkeypatch.setattr(threads, "CORES", 3)
    monkeypatch.setattr(threads, "_SMALLEST_PART", 1)
    monkeypatch.setattr(ranker_module, "_PAIRS_AT_ONCE", 2000)
    with threads.using_threads(3):
        assert_same_lists(ranker().top(EVERYONE, 10), lists)
        np.testing.assert_equal(fit_ranking_blend(candidates(), SETTINGS).blend.state, blend.state)


def test_users_without_rows_get_what_is_popular_now():
    lists = ranker().top(np.int32([UNKNOWN, N_USERS - 1]), 4)
    popular = np.argsort(-fitted_member("recently-popular").predict(all_pairs([0])))[:4]
    np.testing.assert_array_equal(lists.items, [popular, popular])
    without_the_member = replace(ranker(RankingBlend.of_one("als", False)), members={"als": fitted_member("als")})
    folded = without_the_member.fold_in(rated_rows([{}]), item_rows([[]]))
    np.testing.assert_array_equal(folded.top(np.int32([0]), 4).items, [popular])


some_items = st.lists(st.integers(UNKNOWN, N_ITEMS - 1), max_size=12)
many_items = st.integers(2, 9).map(lambda step: [item for item in range(N_ITEMS) if item % step])
either_form = st.one_of(
    st.none(),
    st.one_of(some_items, many_items).map(np.int32),
    st.lists(st.one_of(some_items, many_items), min_size=4, max_size=4).map(item_rows),
)


@given(items=either_form, exclude=either_form, include_seen=st.booleans(), n=st.sampled_from([1, 3, 40, 200]))
def test_lists_hold_what_is_allowed_and_are_full(items, exclude, include_seen, n):
    def of_user(given, number):
        return set(given.tolist() if isinstance(given, np.ndarray) else given.of_users(np.array([number])).items)

    users = np.int32([5, UNKNOWN, 5, 0])
    lists = ranker().top(users, n, items=items, exclude=exclude, include_seen=include_seen)
    for number, user in enumerate(users):
        allowed = set(range(N_ITEMS)) if items is None else of_user(items, number) - {UNKNOWN}
        allowed -= set() if exclude is None else of_user(exclude, number)
        allowed -= set() if include_seen or user == UNKNOWN else own_items(TRAINING, user)
        length = min(n, len(allowed))
        assert len(set(lists.items[number, :length]) & allowed) == length
        assert (lists.items[number, length:] == -1).all()
        assert np.isnan(lists.scores[number]).sum() == n - length


def test_empty_requests():
    assert ranker().top(EVERYONE[:0], 3).items.shape == (0, 3)
    assert ranker().top(EVERYONE[:2], 0).items.shape == (2, 0)
    assert ranker().score(all_pairs([])).shape == (0,)


def test_a_folded_in_user_gets_the_list_that_the_fit_gives():
    users = np.int32([8, 3])
    blend = RankingBlend.of_one("implicit-als")
    folded = ranker(blend).fold_in(TRAINING.ratings.of_users(users), TRAINING.unrated.of_users(users))
    assert_same_lists(folded.top(np.int32([0, 1]), 10), ranker(blend).top(users, 10))


def test_events_alone_give_a_personal_list_and_name_its_reasons():
    folded = ranker().fold_in(rated_rows([{}, {}]), item_rows([[3], [3, 90]]))
    neighbours = np.argsort(-ranker().similarities(3))[:10]
    personal = np.intersect1d(folded.top(np.int32([0]), 5).items, neighbours)
    assert len(personal) >= 3
    assert len(np.intersect1d(folded.top(np.int32([UNKNOWN]), 5).items, neighbours)) < 3
    first = int(personal[0])
    reasons = folded.reasons(1, first)
    assert reasons.items[0] == 3
    assert reasons.amounts[0] > 0
    assert not len(folded.reasons(UNKNOWN, first).items)


def test_what_everybody_buys_and_nobody_rates_is_listed_first():
    rng = np.random.default_rng(0)
    ratings = rated_rows([{item: rng.integers(1, 6) for item in 1 + rng.permutation(30)[:8]} for _ in range(60)], 31)
    training = Training(ratings, item_rows([[0]] * 59 + [[]], 31))
    for name in ("implicit-als", "ease", "co-occurrence", "popular"):
        alone = Ranker(ratings, training.unrated, {name: fit_member(name, training)}, RankingBlend.of_one(name))
        assert alone.top(np.int32([59]), 1).items[0, 0] == 0
