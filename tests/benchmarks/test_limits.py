"""How near the kernels come to the hardware's limits, and how costs grow."""

import cProfile
import functools
import pstats

import numpy as np
import pytest

import ensemble
from benchmarks import harness
from benchmarks.harness import seconds
from members.data import RatingMatrix
from members.kernels.jit import Ints, MatrixOut, lean_kernel
from members.kernels.vectors import LANES, REGISTERS, aligned_zeros, fma, load, padded, prefetch, splat, store, total
from members.sgd.schedule import make_schedule

NOT_LINEAR = ("item-knn", "user-knn", "bknb", "neighbourhood-als", "autoencoder")
CHAINS = 10 if REGISTERS > 10 else 6  # enough to fill the arithmetic units, and few enough to stay in registers


@lean_kernel
def only_arithmetic(rounds: int, table: MatrixOut) -> float:
    """`CHAINS` independent vector multiply-adds a round."""
    a, b, c, d, e = load(table, 0), load(table, 1), load(table, 2), load(table, 3), load(table, 4)
    f, g, h, i, j = load(table, 5), load(table, 6), load(table, 7), load(table, 8), load(table, 9)
    x = load(table, 10)
    for _ in range(rounds):
        a, b, c, d, e, f = fma(a, x, x), fma(b, x, x), fma(c, x, x), fma(d, x, x), fma(e, x, x), fma(f, x, x)
        if CHAINS == 10:
            g, h, i, j = fma(g, x, x), fma(h, x, x), fma(i, x, x), fma(j, x, x)
    return total(a + b + c + d + e + f + g + h + i + j)


@lean_kernel
def only_memory(count: int, ahead: int, users: Ints, items: Ints, user_rows: MatrixOut, item_rows: MatrixOut) -> None:
    """Reads and writes the rows that an epoch does, in its order."""
    width = user_rows.shape[1]
    for n in range(count):
        p, q, later = users[n] * width, items[n] * width, items[n + ahead] * width
        for k in range(0, width, LANES):
            prefetch(item_rows, later + k)
            store(user_rows, p + k, load(user_rows, p + k) + splat(1))
            store(item_rows, q + k, load(item_rows, q + k) + splat(1))


def memory_seconds(ratings, width):
    """With the distance of prefetching that suits it best."""
    matrix = RatingMatrix.of(ratings.pairs, ratings.values, len(ratings.user_ids), len(ratings.item_ids))
    order = make_schedule(
        matrix, np.arange(matrix.n_users, dtype=np.int32), offset=0, width=width, shuffled=True
    ).examples
    arrays = order.users, order.items, *(aligned_zeros(count, width) for count in (matrix.n_users, matrix.n_items))
    return min(seconds(functools.partial(only_memory, len(matrix), ahead, *arrays), 3) for ahead in (2, 4, 8, 16))


@pytest.mark.parametrize("factors", [40, 256, 800])
def test_an_epochs_share_of_the_peaks(target, movielens, factors):
    ratings, width = movielens.ratings, padded(factors + 2)
    per_operation = seconds(lambda: only_arithmetic(10**6, aligned_zeros(1, 32)), 7) / (CHAINS * 10**6)
    epoch = harness.our_epoch("brismf", ratings, factors=factors)
    arithmetic = 5 * width / LANES * len(ratings) * per_operation  # one for the scalar product, two for each update
    target(f"Share of the arithmetic peak, K={factors}", arithmetic / epoch, peak_gflops=2e-9 * LANES / per_operation)
    target(f"Share of the memory peak, K={factors}", memory_seconds(ratings, width) / epoch)


@pytest.mark.parametrize("split", [{"qualifying": 0.1}, {"kind": "latest", "qualifying": 5}], ids=["random", "latest"])
def test_what_two_blocks_cost(target, movielens, tmp_path, split):
    members = {"mf": {"model": "brismf", "penalty": 0.02, "epochs": 40, "blocks": {"grid": [1, 2]}}}
    run = ensemble.run({"data": str(movielens.csv), "split": split, "members": members}, tmp_path, workers=1)
    one, two = (run.leaderboard.set_index("name").qualifying_rmse[f"mf[blocks={blocks}]"] for blocks in (1, 2))
    target(
        f"Two blocks a side, {run.results.data.split} split: RMSE, at most 0.002 over one",
        two,
        at_most=one + 0.002,
        one=one,
    )


def test_what_ten_times_the_rows_cost_the_memory(target, timed):
    """Wide data has ten times the users and items too, whose rows then lie in a slower cache or in none."""
    small, large = (harness.Case("wide", size if timed else 3000, None).ratings for size in (100_000, 1_000_000))
    for factors in (40, 1000):
        growth = memory_seconds(large, padded(factors + 2)) / memory_seconds(small, padded(factors + 2))
        target(f"Ten times the wide ratings: growth in only reading and writing the rows, K={factors}", growth)


def test_ten_times_the_ratings(target):
    """From the baseline. Members that compare each user's ratings in pairs are not linear, and their pages say so."""
    figures = harness.read_figures(harness.BASELINE)
    if not figures:
        pytest.skip("this processor has no baseline")
    linear = [name for name in figures if "-1000000" in name and not any(word in name for word in NOT_LINEAR)]
    for key, floor in (("seconds", 0.001), ("mib", 1)):
        growth = [figures[name][key] / max(figures[name.replace("-1000000", "-100000")][key], floor) for name in linear]
        target(
            f"Ten times the ratings: the largest growth in {key}",
            max(growth),
            at_most=12,
            median=np.median(growth),
            above_12=sum(g > 12 for g in growth),
            of=len(growth),
        )


@pytest.mark.slow
def test_where_best_spends_its_time(target, movielens):
    """On one thread, so that time is CPU time. The profiler does not see BLAS, so the share is a lower bound."""
    ensemble.fit(movielens.ratings.take(slice(50_000)), "best", workers=1)  # compiles
    profile = cProfile.Profile()
    profile.runcall(ensemble.fit, movielens.ratings, "best", workers=1)
    statistics = pstats.Stats(profile)
    compiled = sum(
        own
        for (file, _, name), (_, _, own, _, callers) in statistics.stats.items()
        if "lightgbm" in file
        or (
            name != "_compile"
            and any(path.endswith("kernels/jit.py") and caller == "call" for path, _, caller in callers)
        )
    )
    target("best: share of the CPU time in kernels and the tree library", compiled / statistics.total_tt, at_least=0.85)
