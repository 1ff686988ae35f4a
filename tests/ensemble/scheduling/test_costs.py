import time

import numpy as np
import pytest

import ensemble
from ensemble.running.ranking import objective
from ensemble.running.rating import blending
from ensemble.scheduling import costs, task
from members.kernels.cache import KernelCache
from members.kernels.jit import lean_kernel
from support import planted_frame

HOUR = 3600
MEBIBYTE = 2**20


def double(x: float) -> float:
    return 2 * x


@pytest.mark.parametrize(
    ("keys", "blend_module", "blend_function"),
    [
        ({"members": {"a": "biases", "b": "constant"}}, blending, "fit_blend"),
        ({"members": {"a": "popular", "b": "co-occurrence"}, "objective": "ranking"}, objective, "fit_ranking_blend"),
    ],
    ids=["rating", "ranking"],
)
def test_costs_leave_out_the_loading_of_kernels(tmp_path, monkeypatch, keys, blend_module, blend_function):
    """On the clock here, each fit works for an hour, and waits a thousand for a kernel that keeps 64 MiB."""
    skipped, kept = [], []
    load = KernelCache.load_overload

    def slow_load(cache, *arguments):
        if cache._py_func is double:
            skipped.append(1000 * HOUR)
            kept.append(np.ones(64 * MEBIBYTE, np.uint8))
        return load(cache, *arguments)

    def with_a_new_kernel(function):
        def call(*arguments):
            skipped.append(HOUR)
            lean_kernel(double)(1.0)
            return function(*arguments)

        return call

    monkeypatch.setattr(costs._clock, "_measure", lambda: time.perf_counter() + sum(skipped))
    monkeypatch.setattr(KernelCache, "load_overload", slow_load)
    monkeypatch.setattr(task, "_fit", with_a_new_kernel(task._fit))
    monkeypatch.setattr(blend_module, blend_function, with_a_new_kernel(getattr(blend_module, blend_function)))
    planted_frame().drop(columns="time").to_csv(tmp_path / "ratings.csv", index=False)
    blends = {"all": {} if "objective" in keys else {"by_question": False}}
    run = ensemble.run({"data": str(tmp_path / "ratings.csv"), "blends": blends} | keys, tmp_path / "run", workers=1)

    member, blend = run.results.row("a"), run.results.row("all")
    assert len(kept) == 3
    assert round(member.seconds / HOUR) == 1
    assert round(blend.seconds / HOUR) == len(blend.members) + 1
    assert member.memory_bytes < 32 * MEBIBYTE
