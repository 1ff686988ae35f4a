"""No figure is measured on rows that its model, or its settings, have seen."""

import pandas as pd
import pytest
import yaml

import ensemble
from ensemble.errors import InputError
from support import command

BIASES = {"b": "biases"}


def files(tmp_path, **frames):
    for name, rows in frames.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    return {name: str(tmp_path / f"{name}.csv") for name in frames}


def run(tmp_path, **keys):
    return ensemble.run({"members": BIASES} | keys, tmp_path / "run", workers=1)


def exported(tmp_path, **keys):
    paths = ensemble.export_split({"members": BIASES} | keys, tmp_path / "split")
    return {str(path.relative_to(tmp_path / "split").with_suffix("")): pd.read_csv(path) for path in paths}


def test_a_qualifying_file_that_is_part_of_the_ratings_is_refused(tmp_path, frame):
    with pytest.raises(InputError, match="300 pairs of the qualifying set"):
        run(tmp_path, data=files(tmp_path, ratings=frame[:-200], qualifying=frame[-500:]))


def test_held_out_rows_from_files_are_reported_as_such(tmp_path, frame):
    data = files(tmp_path, ratings=frame[:-900], probe=frame[-900:-400], qualifying=frame[-400:])
    (tmp_path / "e.yaml").write_text(yaml.safe_dump({"data": data, "members": BIASES}))
    outcome = command("run", tmp_path / "e.yaml", "--out", tmp_path / "run", "--workers", 1)
    for text in (outcome.out, (tmp_path / "run" / "report.html").read_text()):
        assert "given as files" in text and "random split" not in text


@pytest.mark.parametrize("kind", ["latest", "time"])
def test_no_probe_trains_on_its_own_future(tmp_path, frame, kind):
    data = files(tmp_path, ratings=frame[:-1000], unrated=frame[-1000:].drop(columns="rating"))
    parts = exported(tmp_path, data=data, split={"kind": kind, "probe": 0.1, "probes": 3, "qualifying": 0.1})
    for ending in ("", "-2", "-3"):
        train, probe = parts[f"train{ending}"], parts[f"probe{ending}"]
        assert train.rating.isna().any()
        first = train.user.map(probe.groupby("user").time.min()) if kind == "latest" else probe.time.min()
        assert not (train.time > first).any()


def test_a_column_from_an_honest_model_joins_each_fold(tmp_path, ratings_csv):
    keys = {"data": str(ratings_csv), "split": {"folds": 2}}
    parts = exported(tmp_path, **keys)
    for run_name in ("seed-0-fold-1", "seed-0-fold-2"):
        model = ensemble.train("gibbs", parts[f"{run_name}/train"], factors=3)
        for part in ("probe", "qualifying"):
            rows = parts[f"{run_name}/{part}"]
            rows.assign(prediction=model.predict(rows)).to_csv(tmp_path / f"{run_name}-{part}.csv", index=False)
    column = {part: str(tmp_path / f"{{run}}-{part}.csv") for part in ("probe", "qualifying")}
    results = run(tmp_path, columns={"mine": column}, **keys).results
    assert 0.4 < results.row("mine").qualifying_rmse < 0.9 * results.row("b").qualifying_rmse


def test_a_column_from_a_model_that_saw_the_probe_is_refused(tmp_path, frame, ratings_csv):
    leaky = ensemble.train("brismf", frame, factors=60, penalty=0.002, learning_rate=0.03, epochs=100)
    column = files(tmp_path, probe=frame.assign(prediction=leaky.predict(frame)))
    with pytest.raises(InputError, match=r"implausible.*`ensemble split` writes the rows to train on"):
        run(tmp_path, data=str(ratings_csv), columns={"mine": column})


def test_each_fold_is_tuned_without_its_own_qualifying_rows(tmp_path, frame, monkeypatch):
    """Changing the ratings that fold 1 is scored on changes nothing in its tuning, but does in fold 2's."""
    monkeypatch.chdir(tmp_path)
    keys = {"data": files(tmp_path, ratings=frame), "split": {"folds": 2}, "members": BIASES}
    scored = exported(tmp_path, **keys)["seed-0-fold-1/qualifying"]
    first = ensemble.tune(keys, "first.yaml", steps=3, workers=1)
    is_scored = pd.MultiIndex.from_frame(frame[["user", "item"]]).isin(scored.set_index(["user", "item"]).index)
    files(tmp_path, ratings=frame.assign(rating=frame.rating.mask(is_scored, 6 - frame.rating)))
    second = ensemble.tune(keys, "second.yaml", steps=3, workers=1)
    assert first.steps[:3] == second.steps[:3] and first.steps[3:] != second.steps[3:]

    ensemble.run("second.yaml", "run", workers=1)
    for name, members in second.experiment.tuned.items():
        settings = ensemble.Run.open(tmp_path / "run" / name).results.row("b").settings
        assert members["b"].items() <= settings.items()


def test_a_tuned_grid_that_a_blend_names_runs(tmp_path, ratings_csv, monkeypatch):
    monkeypatch.chdir(tmp_path)
    members = {"mf": {"model": "brismf", "epochs": 3, "factors": {"grid": [2, 4]}}}
    keys = {"data": str(ratings_csv), "members": members, "blends": {"all": {"of": ["mf"]}}}
    tuned = ensemble.tune(keys, "tuned.yaml", steps=1, workers=1)
    results = ensemble.run("tuned.yaml", workers=1).results
    for name, (_, after) in tuned.rmse_before_and_after.items():
        assert results.row(name).probe_rmse == pytest.approx(after, abs=1e-6)


def test_a_cap_on_epochs_that_bites_is_reported(tmp_path, ratings_csv):
    members = {"short": {"model": "brismf", "epochs": 2}}
    (tmp_path / "e.yaml").write_text(yaml.safe_dump({"data": str(ratings_csv), "members": members}))
    outcome = command("run", tmp_path / "e.yaml", "--out", tmp_path / "run", "--workers", 1)
    assert "'short' was still gaining" in outcome.err
