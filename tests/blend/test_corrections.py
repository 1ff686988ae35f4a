from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ensemble
from blend import corrections
from blend.predictor import Predictor
from members.data import UNKNOWN, Pairs, Probe
from members.registry import find_member
from support import planted_frame, planted_training

TRAINING = planted_training()
RATINGS, UNRATED = TRAINING.ratings, TRAINING.unrated
# The probe, some pairs that are rated or unrated themselves, and unknown ids.
PAIRS = (
    TRAINING.probe.pairs.followed_by(RATINGS.pairs().take(slice(0, 200, 9)))
    .followed_by(UNRATED.pairs().take(slice(20)))
    .followed_by(Pairs(np.int32([UNKNOWN, 3]), np.int32([3, UNKNOWN]), np.uint32([10**9, 10**9])))
)
ALPHAS = {"q": None, "s1": 7, "s2": 2.5, "s2-top5": 2.5, "time": 0.5, "user-s1": 7, "user-s1-top5": 7, "user-s2": 2.5}


@pytest.fixture(scope="module")
def predictor():
    entry = find_member("brismf")
    member = entry.member_class.fit(entry.settings(factors=20, learning_rate=0.03, epochs=30), TRAINING)
    return Predictor("mf", "brismf", member, RATINGS, UNRATED, ALPHAS)


def plain_weights(neighbours, own, prefix=""):
    """Section 4: the weight of each row of factors, by the correction's name."""
    norms = np.linalg.norm(neighbours, axis=1) * np.linalg.norm(own)
    weights = {
        f"{prefix}s1": (np.maximum(0, neighbours @ own) / norms) ** 7,
        f"{prefix}s2": (((neighbours - own) ** 2).sum(axis=1) / norms) ** -2.5,
    }
    for name, s in list(weights.items()):
        weights[f"{name}-top5"] = np.where(np.argsort(np.argsort(-s)) < 5, s, 0)
    return weights


def weighted_means(weights, residuals):
    return {name: s @ residuals / s.sum() for name, s in weights.items() if s.sum()}


def user_based_terms(member, own_factors, item, left_out):
    rows = (RATINGS.items == item) & (RATINGS.users() != left_out)
    residuals = RATINGS.values[rows] - member.predict(RATINGS.pairs().take(rows))
    raters = member.user_factors()[RATINGS.users()[rows]].astype(float)
    return weighted_means(plain_weights(raters, own_factors.astype(float), "user-"), residuals)


def paper_terms(member, user, item, time):
    """Equation 9 and section 4, with the readings in the docs."""
    terms = dict.fromkeys(ALPHAS, 0.0)
    if user == UNKNOWN:
        return terms
    factors, own = member.item_factors().astype(float), RATINGS.of_users(np.array([user]))
    others = own.items != item
    rated = own.items[others]
    residuals = own.values[others] - member.predict(Pairs(np.full_like(rated, user), rated))
    weights = {"time": (1 + np.abs(own.times[others].astype(float) - time)) ** -0.5}
    if item != UNKNOWN:
        weights |= plain_weights(factors[rated], factors[item])
        unrated = UNRATED.of_users(np.array([user])).items
        terms["q"] = factors[unrated[unrated != item]].sum(axis=0) @ factors[item] / np.sqrt(len(own) + 1)
        terms |= user_based_terms(member, member.user_factors()[user], item, left_out=user)
    return terms | weighted_means(weights, residuals)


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
    s1, s2, nearest = corrections.neighbour_corrections(
        [("s1", 8), ("s2", 16), ("s2-top3", 16)],
        pair,
        RATINGS,
        lambda pairs: np.float32(0),
        corrections.Factors.of(factors),
    )[:, 0]
    mean = RATINGS.of_users(np.array([0])).values.mean()
    assert (s1, s2, nearest) == pytest.approx((mean * value, mean, mean))


def test_alpha_is_chosen_on_the_probe(predictor):
    columns = replace(predictor, corrections={"s2": 6}).columns(PAIRS)
    probe = Probe(PAIRS, columns["mf"] + 0.3 * columns["mf.s2"])
    chosen = replace(predictor, corrections={"s1": 3, "s2": None, "q": None}).with_alphas_chosen(probe)
    assert chosen.corrections == {"s1": 3, "s2": 6, "q": None}


def test_a_user_who_is_folded_in_has_the_trained_users_for_neighbours(predictor):
    """The new user's position is 0, which must not leave out the trained user 0."""
    others = RATINGS.of_users(np.array([5, 6])), UNRATED.of_users(np.array([5, 6]))
    new = RATINGS.of_users(np.array([9])), UNRATED.of_users(np.array([9]))
    folded = predictor.fold_in(*others, None).fold_in(*new, None)
    items = RATINGS.of_users(np.array([0])).items
    columns = folded.columns(Pairs(np.zeros_like(items), items))
    expected = [user_based_terms(predictor.member, folded.member.user_factors()[0], item, None) for item in items]
    for name in ("user-s1", "user-s1-top5", "user-s2"):
        np.testing.assert_allclose(columns[f"mf.{name}"], [terms[name] for terms in expected], atol=2e-4)


def test_a_saved_model_gives_its_rows_figure_with_every_kind(tmp_path):
    planted_frame().to_csv(tmp_path / "ratings.csv", index=False)
    member = {"model": "brismf", "factors": 4, "epochs": 5, "corrections": ["User-S2", "s1-top10"]}
    served = "mf + user-s2 + s1-top10"
    keys = {"data": str(tmp_path / "ratings.csv"), "split": {"qualifying": 0.1}, "members": {"mf": member}}
    run = ensemble.run(keys | {"serve": served}, tmp_path / "run", workers=1)
    asked = pd.read_parquet(run.folder / "qualifying.parquet")
    assert asked["mf.user-s2"].std() > 0.05
    np.testing.assert_allclose(run.model.predict(asked.user, asked.item), asked[served], atol=1e-5)
    grown = run.model.with_ratings([("new", "i1", 5), ("new", "i2", 1)])
    assert np.isfinite(grown.predict("new", asked.item)).all()
