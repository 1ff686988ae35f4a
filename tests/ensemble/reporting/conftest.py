import copy
import shutil

import pandas as pd
import pytest

import ensemble
from support import planted_frame, planted_ratings


@pytest.fixture(scope="session")
def experiment(tmp_path_factory):
    """On synthetic ratings in a file, with names and titles that try to be markup."""
    folder = tmp_path_factory.mktemp("ratings")
    pairs, values = planted_ratings(200, 60)
    pd.DataFrame({"user": pairs.users, "item": pairs.items, "rating": values}).to_csv(folder / "r.csv", index=False)
    titles = {"item": range(60), "title": [f"<img src=x> film {item}" for item in range(60)]}
    pd.DataFrame(titles).to_csv(folder / "titles.csv", index=False)
    member = {
        "model": "brismf",
        "factors": 40,
        "learning_rate": 0.03,
        "early_stopping": False,
        "item_init": [-0.3, 0.3],
        "penalty": 0,
    }
    cell = {"of": "all", "table": "Table <1>", "row": "K = 40"}
    return {
        "title": "</title><script>alert(1)</script>",
        "data": {"ratings": str(folder / "r.csv"), "titles": str(folder / "titles.csv")},
        "split": {"qualifying": 0.2},
        "members": {
            "<script>": member | {"epochs": 30},
            "=1+1": member | {"epochs": 2},
            "a_b & $c$": member | {"epochs": 14},
            "p[0.1] | \\x": member | {"epochs": 8},
        },
        "blends": {"all": "least-squares"},
        "targets": [
            cell | {"column": "probe", "probe_rmse": 2, "tolerance": 0.01, "reason": "<b>seeds</b> vary"},
            cell | {"column": "qualifying", "qualifying_rmse": 0.1},
            cell | {"row": "K = 80", "column": "qualifying", "qualifying_rmse": 0.5, "approximate": "other data"},
            {"of": "=1+1", "epochs": 2},
        ],
    }


@pytest.fixture(scope="session")
def run(experiment, tmp_path_factory):
    """Shared, so not to be changed."""
    return ensemble.run(experiment, tmp_path_factory.mktemp("runs") / "first", workers=1)


@pytest.fixture(scope="session")
def folds(experiment, tmp_path_factory):
    members = {
        "biases": "biases",
        "few": {"model": "brismf", "epochs": 3, "patience": 1},
        "mf": {"model": "brismf", "factors": 6, "learning_rate": 0.05},
    }
    keys = {"title": "Folds", "data": experiment["data"], "split": {"folds": 3}, "members": members}
    keys["targets"] = [{"of": "mf", "probe_rmse": 1.5}, {"of": "mf", "probe_rmse": 0.01, "gain_over": "biases"}]
    return ensemble.run(keys, tmp_path_factory.mktemp("runs") / "folds", workers=1)


@pytest.fixture(scope="session")
def ranking_experiment(tmp_path_factory):
    path = tmp_path_factory.mktemp("events") / "events.csv"
    liked = planted_frame().query("rating >= 4").drop(columns="rating")
    again = liked[::5].assign(time=liked.time[::5] + 60)
    pd.concat([liked, again]).to_csv(path, index=False)
    return {
        "title": "Lists",
        "data": str(path),
        "objective": "ranking",
        "list_length": 3,
        "split": {"kind": "random", "folds": 2, "probe": 0.2, "probes": 2},
        "members": {"neighbours": "co-occurrence", "als": {"model": "implicit-als", "factors": 4, "epochs": 3}},
        "targets": [{"of": "als", "qualifying_ndcg": 0.01}],
    }


@pytest.fixture(scope="session")
def ranking(ranking_experiment, tmp_path_factory):
    """Two folds, with two probes each."""
    return ensemble.run(ranking_experiment, tmp_path_factory.mktemp("runs") / "ranking", workers=1)


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "fitted"
    ensemble.fit(planted_frame(), out=folder, workers=1)
    ensemble.report(folder)
    return ensemble.Run.open(folder)


@pytest.fixture
def own_run(run, tmp_path):
    return ensemble.Run(shutil.copytree(run.folder, tmp_path / "own"), copy.deepcopy(run.results))


@pytest.fixture
def rerun(experiment, tmp_path):
    def run_with(name, **changes):
        return ensemble.run(experiment | {"targets": []} | changes, tmp_path / name, workers=1)

    return run_with
