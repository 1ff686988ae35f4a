"""The speed targets, against peers in the same run. Timed, they use MovieLens 1M's reference split."""

import functools
import io
import itertools
import subprocess
import sys
import time
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import ensemble
from benchmarks import harness, peers
from benchmarks.harness import epoch_seconds, our_epoch, run_command, seconds
from ensemble.data.synthetic import generate
from members.kernels.threads import thread_budget, using_threads

# Chosen on a probe cut from the training rows.
QUICKEST = {"factors": 46, "epochs": 13, "learning_rate": 0.03, "penalty": 0.04, "drop_epochs": 3, "drop_factor": 0.2}
QUICKEST |= {"user_bias_learning_rate": 0.007, "item_bias_learning_rate": 0.007}


@pytest.mark.parametrize("factors", [40, 256, 800])
def test_sgd_epoch(target, movielens, factors):
    ours = our_epoch("brismf", movielens.ratings, factors=factors)
    theirs = epoch_seconds(functools.partial(peers.cornac_fit(movielens.known), factors))
    target(
        f"BRISMF epoch against cornac, K={factors}", theirs / ours, at_least=5, our_ms=1e3 * ours, their_ms=1e3 * theirs
    )


@pytest.mark.parametrize("factors", [40, 256, 800])
def test_sgd_variants(target, timed, movielens, factors):
    """The variants take turns, so that the machine's drift falls on all alike."""
    limits, best = {"semposmf": 1.2, "posmf": 1.2, "momentummf": 2}, defaultdict(lambda: np.inf)
    for _, name, epochs in itertools.product(range(2 + timed * 1000 // factors), ["brismf", *limits], (1, 11)):
        train = functools.partial(ensemble.train, name, movielens.ratings, factors=factors, epochs=epochs, workers=1)
        best[name, epochs] = min(best[name, epochs], seconds(train))
    for name, limit in limits.items():
        ratio = (best[name, 11] - best[name, 1]) / (best["brismf", 11] - best["brismf", 1])
        target(f"{name} epoch over BRISMF's, K={factors}", ratio, at_most=limit)


@pytest.mark.parametrize("factors", [40, 256, 800])
def test_sgd_epoch_on_netflix_shaped_data(target, timed, factors):
    ratings = (generate(5_000_000, items=17_770) if timed else generate(3000)).ratings
    theirs = epoch_seconds(functools.partial(peers.cornac_fit(harness.frame_of(ratings)), factors), 1)
    ours = our_epoch("brismf", ratings, factors=factors)
    per_rating = {"our_ns": 1e9 * ours / len(ratings), "their_ns": 1e9 * theirs / len(ratings)}
    target(
        f"BRISMF epoch against cornac, synthetic Netflix-shaped, K={factors}", theirs / ours, at_least=5, **per_rating
    )


def test_time_to_libmfs_rmse(target, movielens):
    columns = {name: movielens.known[name].to_numpy() for name in ("user", "item", "rating")}

    def train():
        return ensemble.train("brismf", columns, workers=1, **QUICKEST)

    theirs = epoch_seconds(functools.partial(peers.cornac_fit(movielens.known), 50))
    target("Arrays to LIBMF's RMSE: RMSE", movielens.rmse(movielens.predict(train())), at_most=0.8427)
    ours = seconds(train, 7)
    target("Arrays to LIBMF's RMSE: cornac epochs at K=50", ours / theirs, at_most=6, our_ms=1e3 * ours)


@pytest.mark.parametrize("name", ["brismf", "gibbs", "als"])
def test_an_epoch_on_two_threads(target, movielens, name):
    settings = {"factors": 256, "blocks": 2} if name == "brismf" else {}
    one, two = (our_epoch(name, movielens.ratings, workers, **settings) for workers in (1, 2))
    target(f"Two threads over one: {name}", one / two, at_least=1.7)


def test_the_rest_on_two_threads(target, timed, movielens):
    model = movielens.run.model
    actions = {
        "item-knn": lambda: movielens.predict(ensemble.train("item-knn", movielens.ratings, workers=thread_budget())),
        "corrections": functools.partial(
            model.base.stack.predictors["gibbs"].columns,
            model.base.stack.ratings.pairs().take(np.arange(0, len(movielens.known), 4)),
        ),
        "top-10": model.recommend,
    }
    for name, action in actions.items():
        best = {1: np.inf, 2: np.inf}
        for threads in [*best] * (8 if timed else 1):  # in turns, so that the machine's drift falls on both alike
            with using_threads(threads):
                best[threads] = min(best[threads], seconds(action))
        target(f"Two threads over one: {name}", best[1] / best[2], at_least=1.7)


def fit_and_predict(case, preset, folder):
    """The whole command's time, and the saved model's RMSE with and without the pairs' times."""
    arguments, errors = ("fit", case.csv, "--out", folder / "model", "--preset", preset), []
    fit_seconds = seconds(lambda: run_command(*arguments), 2 if preset == "fast" else 1)
    for columns in (["user", "item", "time"], ["user", "item"]):
        case.held[columns].to_csv(folder / "pairs.csv", index=False)
        answer = pd.read_csv(io.StringIO(run_command("predict", folder / "model", folder / "pairs.csv")))
        errors.append(case.rmse(answer.prediction.to_numpy()))
    return fit_seconds, *errors


def test_fast_against_myfm(target, timed, movielens, tmp_path):
    sweeps, fit, began = (
        100 if timed else 7,
        peers.myfm_fit(movielens.known, movielens.held, probit=False),
        time.perf_counter(),
    )
    predict = fit(sweeps)
    theirs = time.perf_counter() - began
    ours, dated, undated = fit_and_predict(movielens, "fast", tmp_path)
    target(
        "fast against myFM's 100 sweeps",
        theirs / ours,
        at_least=10,
        our_s=ours,
        their_s=theirs,
        their_rmse=movielens.rmse(predict()),
    )
    target("fast: RMSE", dated, at_most=0.815)
    target("fast: RMSE without times", undated, at_most=0.825)
    sweep = our_epoch("gibbs", movielens.ratings, factors=32)
    target("Gibbs sweep against myFM, K=32", theirs / sweeps / sweep, at_least=15, our_ms=1e3 * sweep)


@pytest.mark.slow
def test_best_against_myfm(target, timed, movielens, tmp_path):
    """Sweeps cost the same each, so myFM's 512 are timed as 32 and scaled."""
    fit = peers.myfm_fit(movielens.known, movielens.held, probit=True)
    theirs = 16 * seconds(lambda: fit(32))
    ours, dated, undated = fit_and_predict(movielens, "best", tmp_path)
    target("best against myFM's 512 sweeps", theirs / ours, at_least=1, our_s=ours, their_s=theirs)
    target("best: RMSE", dated, at_most=0.8)
    target("best: RMSE without times", undated, at_most=0.812)
    target("best: MB on disk", sum(path.stat().st_size for path in (tmp_path / "model").rglob("*")) / 1e6, at_most=200)


@pytest.mark.parametrize("name", ["svd++", "item-knn"])
def test_against_surprise(target, movielens, name):
    """SVD++ is timed on its fit, and item kNN on fit and predict."""
    surprise, trainset = peers.surprise_trainset(movielens.known)
    knn = surprise.KNNBaseline(sim_options={"name": "pearson_baseline", "user_based": False}, verbose=False)
    algorithm, predictions = (knn if name == "item-knn" else surprise.SVDpp(random_state=0)), {}
    theirs = seconds(lambda: algorithm.fit(trainset))
    theirs += (name == "item-knn") * seconds(
        lambda: predictions.update(theirs=peers.surprise_predictions(algorithm, movielens.held))
    )
    model = ensemble.train(name, movielens.ratings)
    ours = seconds(lambda: ensemble.train(name, movielens.ratings, workers=1), 3)
    with using_threads(1):
        ours += (name == "item-knn") * seconds(lambda: predictions.update(ours=movielens.predict(model)), 3)
    target(
        f"{name} against Surprise",
        theirs / ours,
        at_least=15 if name == "item-knn" else 100,
        our_s=ours,
        their_s=theirs,
    )
    target(
        f"{name}: RMSE, at most Surprise's",
        movielens.rmse(predictions["ours"]),
        at_most=movielens.rmse(predictions["theirs"]),
    )


def test_top_ten(target, movielens):
    (surprise, trainset), model = peers.surprise_trainset(movielens.known), movielens.run.model
    svd = surprise.SVD(random_state=0).fit(trainset)
    theirs, ours = seconds(lambda: peers.surprise_top_ten(svd, trainset)), seconds(model.recommend, 3)
    target("Top-10 for all against Surprise", theirs / ours, at_least=50, our_s=ours, their_s=theirs)


def test_serving(target, movielens):
    model, known, held = movielens.run.model, movielens.known, movielens.held
    for order in ("likely", "rating"):
        quick, whole = (model.recommend(order=order, exhaustive=exhaustive) for exhaustive in (False, True))
        target(
            f"Top-10 entries as from scoring every item, order {order}",
            len(quick.merge(whole)) / len(whole),
            at_least=0.99,
        )

    by_user = [rows.assign(user=-1) for _, rows in itertools.islice(known.groupby("user"), 100)]
    for name, times in {
        "top-10": [seconds(functools.partial(model.recommend, user), 2) for user in model.users[:100]],
        "fold-in": [seconds(functools.partial(model.with_ratings, rows), 2) for rows in by_user],
    }.items():
        target(f"One {name}: ms, the slowest of 100 users", 1e3 * max(times), at_most=10, median=1e3 * np.median(times))

    for name, times in (("with", held.time), ("without", None)):
        bounds = model.predict_interval(held.user, held.item, times)
        covered = np.mean((bounds.lower <= held.rating.to_numpy()) & (held.rating.to_numpy() <= bounds.upper))
        target(
            f"90% interval {name} times: distance of its coverage from 0.9",
            abs(covered - 0.9) + 1e-9,
            at_most=0.02,
            coverage=covered,
        )

    liked, popular = held[held.rating >= 4], known.item.value_counts().index
    rated = known.groupby("user").item.agg(set)
    usual = [
        (user, item)
        for user, own in rated.items()
        for item in itertools.islice((i for i in popular if i not in own), 10)
    ]
    lists = pd.DataFrame(usual, columns=["user", "item"]), model.recommend()[["user", "item"]].astype(int)
    found = [len(table.merge(liked)) + 1e-9 for table in lists]
    target("Held-out ratings of 4 and 5 in the top-10, over a most-popular list's", found[1] / found[0], at_least=1.5)


@pytest.mark.parametrize("preset", ["fast", pytest.param("paper", marks=pytest.mark.slow)])
def test_folding_in_against_retraining(target, movielens, preset):
    known, is_new = movielens.known, movielens.known.user % 10 == 0
    held = movielens.held[movielens.held.user.isin(known.user[is_new])]
    models = ensemble.fit(known[~is_new], preset).with_ratings(known[is_new]), ensemble.fit(known, preset)
    folded, retrained = (
        np.sqrt(np.mean((m.predict(held.user, held.item, held.time) - held.rating) ** 2)) for m in models
    )
    target(
        f"Users folded into {preset}: RMSE, at most 0.01 over a retrain",
        folded,
        at_most=retrained + 0.01,
        retrained=retrained,
    )


def test_start_up(target, timed, movielens, tmp_path):
    rounds, folder = 9 if timed else 1, movielens.run.folder
    movielens.held[["user", "item", "time"]][:5].to_csv(tmp_path / "pairs.csv", index=False)
    unit = seconds(lambda: subprocess.run([sys.executable, "-c", "import numba, scipy.linalg"], check=True), rounds)
    for arguments, limit in ((["--help"], 0.5), (["predict", folder, tmp_path / "pairs.csv"], 3)):
        ours = seconds(functools.partial(run_command, *arguments), rounds)
        target(f"ensemble {arguments[0]} over importing numba and scipy.linalg", ours / unit, at_most=limit, our_s=ours)
