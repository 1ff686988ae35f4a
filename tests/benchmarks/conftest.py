"""Without `--benchmark-enable`, each benchmark runs once, small and untimed."""

import time
import tracemalloc

import numpy as np
import pytest

import ensemble
from benchmarks import harness
from support import SHARED_DATA

_figures = {harness.BASELINE: {}, harness.TARGETS: {}}
_TRIES, _PAUSE = 5, 1  # a shared machine is slow in spells, so a slow figure is measured again, a second later


@pytest.fixture(scope="session")
def timed(request):
    return request.config.getoption("benchmark_enable")


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:
        cases = [(shape, size) for shape in ("dense", "sparse", "wide") for size in (100_000, 1_000_000)]
        cases = cases if metafunc.config.getoption("benchmark_enable") else [("sparse", 3000)]
        metafunc.parametrize(
            "case", cases, ids=[f"{shape}-{size}" for shape, size in cases], indirect=True, scope="session"
        )


@pytest.fixture(scope="session")
def case(request, tmp_path_factory):
    return harness.Case(*request.param, tmp_path_factory.mktemp("case"))


@pytest.fixture(scope="session")
def movielens(timed, tmp_path_factory):
    """Untimed, small synthetic ratings stand in."""
    case = harness.Case("sparse", 3000, tmp_path_factory.mktemp("movielens"))
    if timed:
        if not SHARED_DATA.is_dir():
            pytest.skip("needs ../shared/data")
        rows = harness.frame_of(ensemble.read(SHARED_DATA / "ml-1m" / "ratings.dat"))
        held = np.random.default_rng(0).random(len(rows)) < 0.1
        case.known, case.held, case.ratings = rows[~held], rows[held], ensemble.read(rows[~held])
    return case


@pytest.fixture
def measure(benchmark, request, timed):
    """Time an action and hold it to the baseline. `rmse` scores its result. Gives the result."""

    def run(action, rmse=None, in_children=False):
        if not timed:
            result = benchmark(action)
            assert rmse is None or 0 < rmse(result) < 4
            return result
        if in_children:
            with harness.watching(harness.children_pss, 0.02) as peak:
                once = harness.seconds(action)
        else:
            action()  # compiles
            tracemalloc.start()
            once, peak = harness.seconds(action), tracemalloc.get_traced_memory()[1:]
            tracemalloc.stop()
        rounds = max(1, min(20, int(0.15 / once)))
        unit, result = harness.calibration(), benchmark.pedantic(action, rounds=rounds)
        best = benchmark.stats.stats.min
        figures = {"time": round(best / unit, 3), "seconds": round(best, 5), "mib": round(peak[0] / 2**20, 1)}
        figures |= {"rmse": round(rmse(result), 5)} if rmse else {}
        benchmark.extra_info.update(figures)
        _figures[harness.BASELINE][request.node.name] = figures
        before = harness.read_figures(harness.BASELINE).get(request.node.name)
        if not request.config.getoption("save_figures"):
            assert before, "it has no baseline on this processor; run it with --save-figures"
            for _ in range(_TRIES):
                if harness.regressions(figures, before):
                    time.sleep(_PAUSE)
                    figures["time"] = min(
                        figures["time"], round(harness.seconds(action, rounds) / harness.calibration(), 3)
                    )
            assert not harness.regressions(figures, before)
        return result

    return run


@pytest.fixture
def target(timed):
    """Note a figure beside its target, and fail at the end of the test if it was missed."""
    missed = []

    def check(name, measured, at_least=None, at_most=None, **beside):
        assert np.isfinite(measured)  # untimed, a difference of times can even be negative
        met = (at_least is None or measured >= at_least) and (at_most is None or measured <= at_most)
        goal = {"at_least": at_least} if at_least else {"at_most": at_most} if at_most else {}
        figures = {key: float(f"{value:.4g}") for key, value in {"measured": measured, **goal, **beside}.items()}
        _figures[harness.TARGETS][name] = figures | ({"met": bool(met)} if goal else {})
        missed.extend([] if met else [f"{name}: {figures}"])

    yield check
    assert not (timed and missed), missed


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("benchmark_enable"):
        for name, figures in _figures[harness.TARGETS].items():
            terminalreporter.line(f"{name}: {figures}")
        for path, figures in _figures.items():
            if figures and config.getoption("save_figures"):
                harness.write_figures(path, figures)
