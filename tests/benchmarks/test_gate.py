"""The gate catches what it is meant to."""

import time

import pytest

import ensemble
from benchmarks import harness
from members.sgd import member


def test_the_limits():
    before = {"time": 10, "mib": 500, "rmse": 0.9}
    assert not harness.regressions({"time": 11, "mib": 520, "rmse": 0.9005}, before)
    for change in ({"time": 13}, {"rmse": 0.902}, {"mib": 800}):
        [found] = harness.regressions(before | change, before)
        assert found.startswith(*change)


def test_a_slowed_kernel_and_a_worse_fit_are_caught(timed, monkeypatch, tmp_path):
    if not timed:
        pytest.skip("it compares times")
    case, real = harness.Case("sparse", 1_000_000, tmp_path), member.descent_kernel

    def figures(epochs=30):
        def train():
            return ensemble.train("brismf", case.ratings, factors=200, epochs=epochs, workers=1)

        return {
            "rmse": case.rmse(case.predict(train())),
            "time": harness.seconds(train, 3) / harness.calibration(),
            "mib": 0,
        }

    def slowed(*variant):
        def descend(*arguments):
            began = time.perf_counter()
            squares = real(*variant)(*arguments)
            until = began + 1.3 * (time.perf_counter() - began)
            while time.perf_counter() < until:
                pass
            return squares

        return descend

    before = figures()
    assert not harness.regressions(figures(), before)
    worse = next(now for now in map(figures, range(29, 0, -1)) if now["rmse"] > before["rmse"] + 0.0015)
    assert worse["rmse"] < before["rmse"] + 0.003
    assert [found.split()[0] for found in harness.regressions(worse, before)] == ["rmse"]
    monkeypatch.setattr(member, "descent_kernel", slowed)
    assert [found.split()[0] for found in harness.regressions(figures(), before)] == ["time"]
