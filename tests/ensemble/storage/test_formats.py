"""What a release has stored opens in every later one. Never remake an archive: add one for each new format."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.experiment.files import load_experiment

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def folder(request, tmp_path):
    """Synthetic ratings, a run of every kind of member on them, and its model saved with a new user."""
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_the_run_and_its_experiment_open(folder):
    run = ensemble.Run.open(folder / "run")
    assert set(load_experiment(folder / "run" / "experiment.yaml").members) < set(run.leaderboard.name)
    assert "gibbs" in ensemble.report(run.folder).read_text()


def test_the_models_predict_as_they_did(folder):
    asked = pd.read_parquet(folder / "run" / "qualifying.parquet")
    for model in (ensemble.load(folder / "run"), ensemble.load(folder / "grown")):
        np.testing.assert_allclose(model.predict(asked.user, asked.item, asked.time), asked["all"], atol=0.01)
    expected = pd.read_csv(folder / "top.csv")
    np.testing.assert_allclose(model.predict("new", expected.item), expected.prediction, atol=0.01)
