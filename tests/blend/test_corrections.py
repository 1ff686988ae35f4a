from dataclasses import replace

import numpy as np
import pytest

from blend import corrections
from blend.predictor import Predictor
from members.data import UNKNOWN, Pairs, Probe
from members.registry import find_member
from support import planted_training

TRAINING = planted_training()
RATINGS, UNRATED = TRAINING.ratings, TRAINING.unrated
# The probe, some pairs that are rated or unrated themselves, and unknown ids.
PAIRS = (
    TRAINING.probe.pairs.followed_by(RATINGS.pairs().take(slice(0, 200, 9)))
    .followed_by(UNRATED.pairs().take(slice(20)))
    .followed_by(Pairs(np.int32([UNKNOWN, 3]), np.int32([3, UNKNOWN]), np.uint32([10**9, 10**9])))
)


@pytest.fixture(scope="module")
def predictor():
    entry = find_member("brismf")
    member = entry.member_class.fit(entry.settings(factors=20, learning_rate=0.03, epochs=30), TRAINING)
    return Predictor("mf", "brismf", member, RATINGS, UNRATED, {"q": None, "s1": 7, "s2": 2.5, "time": 0.5})


def paper_terms(member, user, item, time):
    """Equation 9 and section 4, with the readings in the docs."""
    terms = dict.fromkeys(("q", "s1", "s2", "time"), 0.0)
    if user == UNKNOWN:
        return terms
    factors, own = member.item_factors().astype(float), RATINGS.of_users(np.array([user]))
    others = own.items != item
    rated = own.items[others]
    residuals = own.values[others] - member.predict(Pairs(np.full_like(rated, user), rated))
    weights = {"time": (1 + np.abs(own.times[others].astype(float) - time)) ** -0.5}
    if item != UNKNOWN:
        norms = np.linalg.norm(factors[rated], axis=1) * np.linalg.norm(factors[item])
        weights["s1"] = (np.maximum(0, factors[rated] @ factors[item]) / norms) ** 7
        weights["s2"] = (((factors[rated] - factors[item]) ** 2).sum(axis=1) / norms) ** -2.5
        unrated = UNRATED.of_users(np.array([user])).items
        terms["q"] = factors[unrated[unrated != item]].sum(axis=0) @ factors[item] / np.sqrt(len(own) + 1)
    return terms | {kind: s @ residuals / s.sum() for kind, s in weights.items() if s.sum()}


def test_corrections_follow_the_equations(predictor):
    columns = predictor.columns(PAIRS)
    expected = [
        paper_terms(predictor.member, *query) for query in zip(PAIRS.users, PAIRS.items, PAIRS.times, strict=True)
    ]
    for kind in predictor.corrections:
        np.testing.assert_allclose(columns[f"mf.{kind}"], [terms[kind] for terms in expected], atol=2e-4, err_msg=kind)
        assert columns[f"mf.{kind}"].std() > 0.05


def test_a_pair_scores_the_same_in_any_batch(predictor, monkeypatch):
    together = predictor.columns(PAIRS)
    for row in range(0, len(PAIRS), 11):
        assert {name: c[0] for name, c in predictor.columns(PAIRS.take([row])).items()} == {
            name: c[row] for name, c in together.items()
        }
    monkeypatch.setattr(corrections, "_WORK_AT_ONCE", 1000)
    np.testing.assert_equal(predictor.columns(PAIRS), together)


def test_the_time_correction_is_zero_without_times(predictor):
    assert not predictor.columns(PAIRS.undated())["mf.time"].any()


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_identical_items_share_the_weight(value):
    factors, pair = (
        np.full((RATINGS.n_items, 16), value, np.float32),
        Pairs(np.int32([0]), np.int32([RATINGS.n_items - 1])),
    )
    s1, s2 = corrections.neighbour_corrections(
        [("s1", 8), ("s2", 16)], pair, RATINGS, lambda pairs: np.float32(0), factors
    )[:, 0]
    mean = RATINGS.of_users(np.array([0])).values.mean()
    assert (s1, s2) == pytest.approx((mean * value, mean))


def test_alpha_is_chosen_on_the_probe(predictor):
    columns = replace(predictor, corrections={"s2": 6}).columns(PAIRS)
    probe = Probe(PAIRS, columns["mf"] + 0.3 * columns["mf.s2"])
    chosen = replace(predictor, corrections={"s1": 3, "s2": None, "q": None}).with_alphas_chosen(probe)
    assert chosen.corrections == {"s1": 3, "s2": 6, "q": None}
