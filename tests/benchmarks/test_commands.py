"""Whole commands, start-up included."""

import io
import os
import tempfile

import pandas as pd

from benchmarks.harness import run_command


def test_help(measure):
    assert "predict" in measure(lambda: run_command("--help"), in_children=True)


def test_inspect_command(measure, case):
    assert "ratings" in measure(lambda: run_command("inspect", case.csv, "--json"), in_children=True)


def test_fit_command(measure, case, tmp_path):
    assert "gibbs" in measure(lambda: run_command("fit", case.csv, "--out", tmp_path), in_children=True)


def test_predict_command(measure, case, tmp_path):
    case.held.to_csv(tmp_path / "pairs.csv", index=False)
    arguments = "predict", case.run.folder, tmp_path / "pairs.csv"
    measure(
        lambda: run_command(*arguments),
        lambda out: case.rmse(pd.read_csv(io.StringIO(out)).prediction.to_numpy()),
        in_children=True,
    )


def test_recommend_command(measure, case):
    arguments = "recommend", case.run.folder, "--user", case.known.user.iloc[0]
    assert measure(lambda: run_command(*arguments), in_children=True).startswith("user,item,prediction")


def test_first_quickstart(measure, timed):
    """Timed, it starts with no compiled kernel."""

    def quickstart():
        with tempfile.TemporaryDirectory() as folder:
            cold = {"NUMBA_CACHE_DIR": f"{folder}/kernels"} if timed else {}
            return run_command("run", "quickstart", "--out", f"{folder}/run", env=os.environ | cold)

    assert "SYNTHETIC" in measure(quickstart, in_children=True)
