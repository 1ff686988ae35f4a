import json

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.errors import InputError
from members.data import rmse
from support import command

MEMBERS = {
    "mf": {"model": "brismf", "factors": 8, "learning_rate": 0.03, "epochs": 30, "corrections": ["q", "s1", "s2"]},
    "timed": {"model": "gibbs", "factors": 6, "epochs": 20, "corrections": ["time"]},
    "near": {"model": "item-knn", "residual_of": "mf"},
    "plain": {"model": "biases", "factors_of": "mf", "corrections": {"s2": 4}},
}


def run(tmp_path, name="run", **keys):
    return ensemble.run({"members": MEMBERS} | keys, tmp_path / name, workers=1)


def rows_of(finished):
    return {row.name: row.model_dump() for row in finished.results.leaderboard}


def files(tmp_path, **frames):
    for name, rows in frames.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return {name: str(tmp_path / f"{name}.csv") for name in frames}


@pytest.mark.parametrize("refit", [False, True])
def test_the_leaderboard_is_what_the_files_and_the_saved_model_give(tmp_path, ratings_csv, refit):
    blends = {"all": {"method": "feature-weighted", "cumulative": True}}
    finished = run(
        tmp_path,
        data=str(ratings_csv),
        split={"qualifying": 0.1},
        refit=refit,
        standardise=True,
        blends=blends,
        serve="all",
    )
    rows = rows_of(finished)
    assert {"mf", "mf + q", "mf + s1", "mf + s2", "mf + q + s1 + s2", "all[1-2]", "all[1-3]", "all"} <= rows.keys()
    assert finished.leaderboard.probe_rmse.is_monotonic_increasing
    tables = {part: pd.read_parquet(finished.folder / f"{part}.parquet") for part in ("probe", "qualifying")}
    for part, table in tables.items():
        assert "mf.s2" in table
        for name, row in rows.items():
            assert rmse(table[name], table.rating) == pytest.approx(row[f"{part}_rmse"], abs=1e-6)
    asked, model = tables["qualifying"], ensemble.load(finished.folder)
    np.testing.assert_array_equal(model.predict(asked.user, asked.item, asked.time).astype(np.float32), asked["all"])
    assert rmse(model.predict(asked.user, asked.item), asked.rating) == pytest.approx(
        rows["all"]["undated_qualifying_rmse"]
    )
    assert rows["near"]["probe_rmse"] < 1.05 * rows["mf"]["probe_rmse"]
    assert rows["plain + s2"]["probe_rmse"] < 0.9 * rows["plain"]["probe_rmse"]
    assert [rows[name]["uses_times"] for name in ("mf", "timed", "all")] == [False, True, True]
    assert [rows[name]["uses_qualifying_pairs"] for name in ("mf", "mf + q", "timed")] == [False, True, True]
    assert len(model.base.stack.ratings) == len(pd.read_csv(ratings_csv)) - len(asked) - (
        0 if refit else len(tables["probe"])
    )


def test_qualifying_ratings_change_no_prediction(tmp_path, frame):
    tables = []
    for name, held in {
        "true": frame[-500:],
        "false": frame[-500:].assign(rating=99),
        "none": frame[-500:].drop(columns="rating"),
    }.items():
        finished = run(
            tmp_path, name, data=files(tmp_path, ratings=frame[:-500], qualifying=held), refit=True, standardise=True
        )
        tables.append(pd.read_parquet(finished.folder / "qualifying.parquet").drop(columns="rating", errors="ignore"))
    pd.testing.assert_frame_equal(tables[0], tables[1], check_exact=True)
    pd.testing.assert_frame_equal(tables[0], tables[2], check_exact=True)
    assert rows_of(finished)["blend"]["qualifying_rmse"] is None


def test_fit_is_the_presets_experiment(tmp_path, frame, ratings_csv):
    finished = ensemble.run(
        {"data": str(ratings_csv), "preset": "fast", "split": {"qualifying": 0.1}}, tmp_path, workers=1
    )
    held = np.random.default_rng(0).random(len(frame)) < 0.1
    predictions = ensemble.fit(frame[~held], workers=1).predict(frame.user[held], frame.item[held], frame.time[held])
    assert rmse(predictions, frame.rating[held]) == pytest.approx(
        rows_of(finished)[finished.results.served]["qualifying_rmse"], abs=1e-7
    )


@pytest.mark.parametrize(("factor", "shift"), [(20, 0), (1, -10), (0.001, 0)])
def test_presets_do_not_care_about_the_scale(fast_model, frame, factor, shift):
    held, moved = frame[-600:], frame.assign(rating=frame.rating * factor + shift)
    error = rmse(ensemble.fit(moved[:-600], workers=1).predict(held.user, held.item, held.time), moved.rating[-600:])
    assert error / factor == pytest.approx(
        rmse(fast_model.predict(held.user, held.item, held.time), held.rating), rel=0.002
    )


@pytest.mark.parametrize("preset", ["fast", "paper", "best"])
@pytest.mark.parametrize(
    "rows",
    [
        [("a", "x", 1), ("a", "y", 5)],
        [(user, "x", user % 5) for user in range(60)],
        [(n % 7, n // 7, 3, 10**9 + n) for n in range(42)],
    ],
    ids=["one user", "one item and every probe user unseen", "all ratings equal"],
)
def test_presets_survive_odd_data(preset, rows):
    model = ensemble.fit(rows, preset, workers=1)
    assert np.isfinite(model.predict([rows[0][0], "new"], [rows[0][1], rows[1][1]])).all()
    assert np.isfinite(model.recommend([rows[0][0], "new"]).prediction).all()


def test_a_given_probe_is_used_and_must_not_overlap(tmp_path, frame):
    data = files(tmp_path, ratings=frame[:-500], probe=frame[-500:])
    probe = pd.read_parquet(run(tmp_path, data=data, members={"b": "biases"}).folder / "probe.parquet")
    assert probe[["user", "item"]].to_numpy().tolist() == frame[-500:][["user", "item"]].to_numpy().tolist()
    with pytest.raises(InputError, match="500 pairs of the probe"):
        run(tmp_path, data=files(tmp_path, ratings=frame, probe=frame[-500:]))


def test_a_users_predictions_join_as_a_column(tmp_path, frame, ratings_csv):
    noisy = frame.assign(prediction=frame.rating + np.random.default_rng(0).normal(0, 0.2, len(frame))).drop(
        columns="rating"
    )
    keys = {"data": str(ratings_csv), "split": {"qualifying": 0.1}, "members": {"b": "biases"}, "standardise": True}
    column = files(tmp_path, probe=noisy[::-1], qualifying=noisy)
    with pytest.raises(InputError, match=r"columns\.mine: .* implausible.*`ensemble split`"):
        run(tmp_path, columns={"mine": column}, **keys)
    finished = run(tmp_path, columns={"mine": column | {"trusted": True}}, **keys)
    assert rows_of(finished)["blend"]["qualifying_rmse"] < 0.21
    assert finished.results.served == "b"
    with pytest.raises(InputError, match="has no prediction for"):
        run(tmp_path, columns={"mine": files(tmp_path, probe=noisy[:100])}, **keys)


def test_unrated_pairs_are_implicit_feedback(tmp_path, frame):
    """Users whose ratings are all withheld are known by what they bought."""
    liked = frame[frame.rating >= 4]
    hidden = liked.user.str[1:].astype(int) < 30
    model = ensemble.fit(
        frame[frame.user.str[1:].astype(int) >= 30], unrated=liked[hidden][["user", "item"]], workers=1
    )
    assert (
        model.recommend("u1", include_seen=True).item.tolist() != model.recommend("u2", include_seen=True).item.tolist()
    )
    assert len(model.base.stack.unrated) == hidden.sum()


def test_grids_repeats_and_folds(tmp_path, frame, ratings_csv):
    members = {"mf": {"model": "brismf", "factors": {"grid": [2, 4]}, "epochs": {"grid": [3]}}}
    targets = [{"of": "mf[factors=4,epochs=3]", "qualifying_rmse": 2}]
    finished = run(tmp_path, data=str(ratings_csv), members=members, repeats=2, split={"folds": 3}, targets=targets)
    singles = [ensemble.Run.open(finished.folder / name) for name in finished.results.runs]
    errors = [rows_of(single)["mf[factors=4,epochs=3]"]["qualifying_rmse"] for single in singles]
    assert len(set(errors)) == 6
    assert finished.results.targets[0].measured == pytest.approx(np.mean(errors))
    assert rows_of(finished)["mf[factors=4,epochs=3]"]["spread"]["qualifying_rmse"] == pytest.approx(
        np.std(errors, ddof=1)
    )
    folds = pd.concat(pd.read_parquet(single.folder / "qualifying.parquet") for single in singles[:3])
    assert len(folds) == len(folds.drop_duplicates(["user", "item"])) == len(frame)


@pytest.mark.parametrize(("expected", "status", "verdict"), [(2.0, 0, "met"), (0.1, 1, "missed")])
def test_targets_decide_the_exit_status(tmp_path, ratings_csv, expected, status, verdict):
    content = {"data": str(ratings_csv), "members": {"b": "biases"}, "targets": [{"of": "b", "probe_rmse": expected}]}
    (tmp_path / "e.yaml").write_text(json.dumps(content))
    outcome = command("run", tmp_path / "e.yaml", "--out", tmp_path / "run", "--workers", 1)
    assert (outcome.status, outcome.out.split()[-1]) == (status, verdict)


def test_verify_says_what_differs(tmp_path, frame):
    data = files(tmp_path, ratings=frame)
    folder = run(tmp_path, data=data, split={"qualifying": 0.1}, members={"mf": MEMBERS["mf"]}).folder
    assert command("verify", folder, "--workers", 1)[:2] == (0, "The predictions are the same.\n")

    experiment = folder / "experiment.yaml"
    experiment.write_text(experiment.read_text().replace("factors: 8", "factors: 9"))
    record = json.loads((folder / "record.json").read_text())
    (folder / "record.json").write_text(
        json.dumps(record | {"processor": "abacus", "versions": record["versions"] | {"numba": "0.1"}})
    )
    files(tmp_path, ratings=frame.assign(rating=6 - frame.rating))
    outcome = command("verify", folder, "--workers", 1)
    assert outcome.status == 1
    for text in ("qualifying.parquet: mf by up to", "data: the ratings", "settings:", "numba was 0.1", "was abacus"):
        assert text in outcome.out


@pytest.mark.parametrize("blend", [None, "blend"])
def test_tune_writes_a_better_experiment(tmp_path, ratings_csv, monkeypatch, blend):
    monkeypatch.chdir(tmp_path)
    content = {
        "data": str(ratings_csv),
        "members": {"mf": {"model": "brismf", "epochs": 2, "learning_rate": 0.005}, "b": "constant"},
        "blends": {"blend": {"by_question": False}},
    }
    tuned = ensemble.tune(content, "better.yaml", members=["mf"], blend=blend, steps=20, workers=1)
    before, after = tuned.rmse_before_and_after["mf"]
    assert after < before - 0.001
    assert rows_of(ensemble.run("better.yaml", workers=1))[blend or "mf"]["probe_rmse"] == pytest.approx(
        after, abs=1e-6
    )
    with pytest.raises(InputError, match="exists"):
        ensemble.tune(content, "better.yaml")
