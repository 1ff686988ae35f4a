from dataclasses import replace

import numpy as np
import pytest

from members.contract import Cost, Observer, Training
from members.data import Interactions, Pairs, Probe, RatingMatrix
from members.epochs import MOST_AUTO_EPOCHS, EpochSettings, FixedSettings, IterativeMember, Trainer
from members.registry import BUILT_IN, find_member
from support import planted_training


class Listener(Observer):
    def __init__(self):
        self.progress = []
        self.caps = []

    def epoch_done(self, epoch, planned, probe_rmse):
        self.progress.append((epoch, planned))

    def reached_cap(self, setting):
        self.caps.append(setting)


def fit_to_curve(curve, n_ratings=200, probe=True, **settings):
    """Fit a member whose error on any probe is `curve(epochs)`. Gives the member, and what its observer heard."""

    class Counter(Trainer):
        def __init__(self, settings, training):
            super().__init__(settings, training)
            self.arrays = {"epochs": np.zeros(1), "ratings": np.array([len(training.ratings)])}

        def run_epoch(self, phase, epoch):
            self.arrays["epochs"] += 1
            return 1.0

    class Curve(IterativeMember):
        trainer_class = Counter
        fold_in = None

        @classmethod
        def cost(cls, settings, shape):
            return Cost(0, 0)

        def predict(self, pairs):
            return np.full(len(pairs), curve(self.state["epochs"][0]))

    pairs = Pairs(np.zeros(n_ratings, np.int32), np.arange(n_ratings, dtype=np.int32))
    zeros = np.zeros(n_ratings, np.float32)
    ratings = RatingMatrix.of(pairs, zeros, 1, n_ratings)
    listener = Listener()
    given_probe = Probe(pairs, zeros) if probe else None
    training = Training(ratings, Interactions.none(1, n_ratings), given_probe, observer=listener)
    return Curve.fit(EpochSettings(**settings), training), listener


def best_at_50(epochs):
    return 1 + abs(epochs - 50) / 100


@pytest.mark.parametrize(
    ("given", "kept", "caps"),
    [
        ({}, 50, []),
        ({"epochs": 51}, 50, []),
        ({"epochs": 30}, 30, ["epochs"]),
        ({"epochs": 70, "early_stopping": False}, 70, []),
        ({"epochs": 70, "probe": False}, 70, []),
        ({"probe": False}, 50, []),
        ({"early_stopping": False}, 50, []),
    ],
    ids=str,
)
def test_how_many_epochs_are_kept(given, kept, caps):
    member, listener = fit_to_curve(best_at_50, **given)
    assert member.state["epochs"][0] == member.settings.epochs == kept
    assert member.state["ratings"][0] == 200
    assert listener.caps == caps
    assert all(epoch <= planned <= 70 for epoch, planned in listener.progress)


def test_auto_stops_once_the_gains_are_negligible_and_a_cap_there_does_not_bite():
    def levelling_off(epochs):
        return 1 + 0.8**epochs

    assert 30 < fit_to_curve(levelling_off)[0].settings.epochs < 45
    capped, listener = fit_to_curve(levelling_off, epochs=60)
    assert (capped.settings.epochs, listener.caps) == (60, [])


@pytest.mark.parametrize("probe", [True, False])
def test_even_auto_has_a_cap(probe):
    member, listener = fit_to_curve(lambda epochs: 1 / epochs, probe=probe)
    assert (member.settings.epochs, listener.caps) == (MOST_AUTO_EPOCHS, ["epochs"])


def test_too_few_ratings_for_a_probe_get_the_usual_number():
    member, _ = fit_to_curve(best_at_50, n_ratings=30, probe=False)
    assert member.state["epochs"][0] == EpochSettings.usual_epochs


def stops_early(entry):
    settings = entry.settings()
    return isinstance(settings, EpochSettings) and not isinstance(settings, FixedSettings)


PAPERS = [entry.name for entry in BUILT_IN if "#" in entry.name] + ["MomentumMF"]
TRAINING = planted_training(300, 80, density=0.25, noise=0.7)


@pytest.mark.parametrize("name", [entry.name for entry in BUILT_IN if stops_early(entry) and entry.name not in PAPERS])
def test_defaults_converge_with_a_probe_and_without(name):
    entry = find_member(name)

    def error(training, **given):
        member = entry.member_class.fit(entry.settings(**given), training)
        return TRAINING.probe.rmse(member.predict(TRAINING.probe.pairs))

    listener = Listener()
    stopped = error(replace(TRAINING, observer=listener))
    long_run = 2 * len(listener.progress)
    best = error(TRAINING, epochs=long_run, patience=long_run)
    assert listener.caps == []
    assert stopped < best + 0.002
    assert error(replace(TRAINING, probe=None)) < best + 0.01


def test_the_papers_members_keep_their_published_counts():
    for name in PAPERS:
        settings = find_member(name).settings()
        assert settings.epochs <= 14
        assert settings.patience == 2
        assert settings.retrain == "none" or settings.retrain_epochs <= 8
