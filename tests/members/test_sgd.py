from dataclasses import replace

import numpy as np
import pytest

from members.contract import DivergedError
from members.factors import BIASES, ITEM_BIAS, USER_BIAS
from members.kernels import threads
from members.order import UserOrder
from members.registry import UnknownMemberError, find_member
from members.sgd import kernel
from members.sgd.member import SgdFactorization, SgdTrainer
from members.sgd.schedule import make_schedule
from members.sgd.settings import SgdSettings
from support import planted_training

TRAINING = planted_training(40, 25)
RATINGS = TRAINING.ratings
THIRTEEN = {
    "user_learning_rate": 0.03,
    "item_learning_rate": 0.02,
    "user_bias_learning_rate": 0.015,
    "item_bias_learning_rate": 0.01,
    "user_penalty": 0.1,
    "item_penalty": 0.2,
    "user_bias_penalty": 0.3,
    "item_bias_penalty": 0.05,
    "user_init": (-0.1, 0.2),
    "item_init": (-0.2, 0.1),
    "offset": 3.0,
}


def examples(schedule, share=1.0):
    rows = np.concatenate([np.arange(*span) for spans in schedule.rounds(share) for span in spans])
    return [column[rows] for column in schedule.examples]


def paper_epoch(s, order, users, items, user_pace=1.0, item_pace=1.0):
    """Equations 7 and 8 and section 3.4. `users` and `items` hold factors, biases and the last step of both."""
    for u, i, rating in zip(*order, strict=True):
        p, q = users["factors"][u].copy(), items["factors"][i].copy()
        error = rating - p @ q - users["bias"][u] - items["bias"][i]
        for side, name, row, own, facing, pace in (
            (users, "user", u, p, q, user_pace),
            (items, "item", i, q, p, item_pace),
        ):
            step = pace * s.rate_of(name) * (error * facing - s.penalty_of(name) * own) + s.momentum * side["step"][row]
            side["step"][row] = step
            side["factors"][row] = np.maximum(0, own + step) if s.non_negative in (name + "s", "both") else own + step
            if s.biases:
                step = pace * s.rate_of(name + "_bias") * (error - s.penalty_of(name + "_bias") * side["bias"][row])
                side["bias_step"][row] = step + s.momentum * side["bias_step"][row]
                side["bias"][row] += side["bias_step"][row]


def unpacked(trainer, name, bias_at):
    rows = trainer.arrays[name].astype(float)
    factors = rows[:, BIASES : BIASES + trainer.settings.factors]
    return {"factors": factors, "bias": rows[:, bias_at], "step": 0 * factors, "bias_step": np.zeros(len(rows))}


def both_sides(trainer):
    return unpacked(trainer, "user_rows", USER_BIAS), unpacked(trainer, "item_rows", ITEM_BIAS)


def assert_agree(trainer, expected):
    for ours, theirs in zip(both_sides(trainer), expected, strict=True):
        np.testing.assert_allclose(ours["factors"], theirs["factors"], atol=3e-5)
        np.testing.assert_allclose(ours["bias"], theirs["bias"], atol=3e-5)


LOOPS = [(40, 128), (40, 32), (135, 128)]  # holding, streaming short rows and streaming long ones
NAMES = ["ismf", "rismf", "brismf", "semposmf", "posmf", "momentummf"]
ONE_VECTOR = [("ismf", 1, 128), ("brismf", 1, 128)]


@pytest.mark.parametrize(
    ("name", "factors", "widest_held"), [(name, *loop) for name in NAMES for loop in LOOPS] + ONE_VECTOR
)
def test_every_variant_follows_the_equations(name, factors, widest_held, monkeypatch):
    monkeypatch.setattr(kernel, "_WIDEST_HELD", widest_held)  # so that each processor tests the others' loops too
    given = {key: value for key, value in THIRTEEN.items() if name != "ismf" or "penalty" not in key}
    trainer = SgdTrainer(find_member(name).settings(**given, factors=factors), TRAINING)
    expected = both_sides(trainer)
    for epoch in range(3):
        trainer.run_epoch("epochs", epoch)
        paper_epoch(trainer.settings, examples(trainer.schedule), *expected)
    assert_agree(trainer, expected)


def test_blocks_fractions_and_the_late_drop_follow_the_equations():
    trainer = SgdTrainer(SgdSettings(**THIRTEEN, blocks=3, epochs=1.25, drop_epochs=1, drop_factor=0.1), TRAINING)
    expected = both_sides(trainer)
    for phase, epoch, share, pace in (("epochs", 0, 1, 1), ("epochs", 1, 0.25, 1), ("drop_epochs", 0, 1, 0.1)):
        trainer.run_epoch(phase, epoch)
        paper_epoch(trainer.settings, examples(trainer.schedule, share), *expected, pace, pace)
    assert_agree(trainer, expected)


@pytest.mark.parametrize(("retrain", "item_pace"), [("users", 0), ("both", 1)])
def test_retraining_starts_the_users_afresh(retrain, item_pace):
    trainer = SgdTrainer(SgdSettings(**THIRTEEN | {"user_init": (0.1, 0.1)}, retrain=retrain), TRAINING)
    fresh_users, _ = both_sides(trainer)
    trainer.run_epoch("epochs", 0)
    expected = fresh_users, both_sides(trainer)[1]
    trainer.run_epoch("retrain_epochs", 0)
    paper_epoch(trainer.settings, examples(trainer.schedule), *expected, 1, item_pace)
    assert_agree(trainer, expected)


def test_rows_start_in_their_ranges_and_the_offset_is_subtracted():
    trainer = SgdTrainer(SgdSettings(**THIRTEEN), TRAINING)
    for side, (low, high) in zip(both_sides(trainer), (THIRTEEN["user_init"], THIRTEEN["item_init"]), strict=True):
        assert (side["factors"].min(), side["factors"].max()) == pytest.approx((low, high), abs=0.005)
    assert trainer.schedule.examples.values.mean() == pytest.approx(RATINGS.mean - 3, abs=1e-5)


@pytest.mark.parametrize("blocks", [1, 4])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_schedule_visits_every_rating_once(shuffled, blocks):
    order = UserOrder(RATINGS.n_users, seed=0)
    schedule = make_schedule(RATINGS, order.users, offset=0, width=48, shuffled=shuffled, blocks=blocks)
    places, items, values = examples(schedule)
    users = order.users[places]
    assert sorted(zip(users, items, values, strict=True)) == sorted(
        zip(RATINGS.users(), RATINGS.items, RATINGS.values, strict=True)
    )
    in_date_order = np.array_equal(items[np.argsort(users, kind="stable")], RATINGS.items)
    assert in_date_order == (not shuffled and blocks == 1)
    for spans in schedule.rounds():
        for side in (schedule.examples.users, schedule.examples.items):
            touched = np.concatenate([np.unique(side[slice(*span)]) for span in spans])
            assert len(touched) == len(set(touched))


def test_the_default_order_follows_the_kind_of_split():
    orders = [SgdTrainer(SgdSettings(), replace(TRAINING, forecasting=ahead)).settings.order for ahead in (False, True)]
    assert orders == ["shuffled", "date"]


def test_threads_that_share_an_epoch_change_nothing():
    states = []
    for count in (1, 2):
        with threads.using_threads(count):
            states.append(SgdFactorization.fit(SgdSettings(blocks=4), TRAINING).state)
    np.testing.assert_array_equal(states[0]["user_rows"], states[1]["user_rows"])


def test_early_stopping_keeps_the_best_epoch():
    settings = SgdSettings(epochs=200, learning_rate=0.05, penalty=0, factors=30)
    stopped = SgdFactorization.fit(settings, TRAINING)
    best = stopped.settings.epochs

    def error(epochs):
        member = SgdFactorization.fit(settings.model_copy(update={"epochs": epochs}), replace(TRAINING, probe=None))
        return TRAINING.probe.rmse(member.predict(TRAINING.probe.pairs))

    assert 1 < best < 100
    assert TRAINING.probe.rmse(stopped.predict(TRAINING.probe.pairs)) == error(best)
    assert error(best) == min(error(epochs) for epochs in range(1, best + 3))


@pytest.mark.parametrize("name", ["brismf", "posmf"])
def test_divergence_is_reported_with_a_remedy(name):
    with pytest.raises(DivergedError, match="lower its learning rate"):
        SgdFactorization.fit(find_member(name).settings(learning_rate=5), TRAINING)


def test_overrides_reach_a_named_member():
    settings = find_member("brismf#800").settings(learning_rate=0.002, item_learning_rate=0.003)
    assert [settings.rate_of(role) for role in ("user", "user_bias", "item")] == [0.002, 0.002, 0.003]
    assert (settings.factors, settings.penalty_of("user_bias")) == (800, 0)


def test_a_mistyped_name_gets_a_suggestion():
    assert find_member("MlMF#80").name == "MIMF#80"
    with pytest.raises(UnknownMemberError, match="did you mean 'brismf'"):
        find_member("brsimf")
