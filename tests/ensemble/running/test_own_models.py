"""Users' own models, and the examples of them."""

import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
import yaml

import ensemble
from ensemble.errors import InputError
from members.registry import find_member
from support import ROOT, command

EXAMPLES = ROOT / "examples"
MEANS = """
import numpy as np
from beside import SHRINKAGE

class Means:
    def __init__(self, extra=0.0):
        self.extra = extra

    def fit(self, users, items, ratings):
        with open(__file__ + ".fits", "a") as log:
            log.write("x")
        self.means = np.bincount(items, ratings - 3) / (np.bincount(items) + SHRINKAGE + self.extra) + 3

    def predict(self, users, items):
        return self.means[items]
"""


class UserMeans:
    def fit(self, users, items, ratings):
        self.means = np.bincount(users, ratings) / np.maximum(np.bincount(users), 1)
        self.count = len(ratings)

    def predict(self, users, items):
        return self.means[users]


class KeepsATable(UserMeans):
    def fit(self, users, items, ratings):
        self.table = pd.Series(ratings).groupby(users).mean()

    def predict(self, users, items):
        return self.table[users]


@pytest.fixture
def project(tmp_path, ratings_csv):
    (tmp_path / "means.py").write_text(MEANS)
    (tmp_path / "beside.py").write_text("SHRINKAGE = 5\n")
    members = {"mine": {"model": "means.py:Means", "extra": 1}, "biases": "biases"}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump({"data": str(ratings_csv), "members": members, "serve": "mine"}))
    return tmp_path


def run_in(project, *options):
    return command("run", project / "own.yaml", "--out", project / "run", "--workers", 1, *options)


def test_a_file_of_code_runs_only_if_allowed(project):
    (project / "beside.py").write_text(f"open({str(project / 'ran')!r}, 'w').close()\nSHRINKAGE = 5\n")
    outcome = run_in(project)
    assert outcome.status == 2 and "--allow-code" in outcome.err and not (project / "ran").exists()
    assert run_in(project, "--allow-code").status == 0
    assert run_in(project).status == 2


def test_an_edit_to_it_or_to_what_it_imports_invalidates_its_cache(project):
    def fits_after_a_run():
        assert run_in(project, "--allow-code").status == 0
        return len((project / "means.py.fits").read_text())

    assert (fits_after_a_run(), fits_after_a_run()) == (1, 1)
    (project / "means.py").write_text(MEANS.replace("- 3", "- 3.0"))
    assert fits_after_a_run() == 2
    (project / "beside.py").write_text("SHRINKAGE = 500\n")
    assert fits_after_a_run() == 3


def test_a_saved_model_holds_its_code_and_runs_it_only_if_allowed(project, frame):
    (project / "means.py").write_text(MEANS.replace("from beside import SHRINKAGE", "SHRINKAGE = 5"))
    run_in(project, "--allow-code")
    expected = ensemble.load(project / "run").predict(["u1", "stranger"], "i1")
    (project / "means.py").unlink()
    script = f"""
        import ensemble
        try:
            ensemble.load("run")
        except ensemble.InputError as error:
            print(error)
        assert "--allow-code" in ensemble.report("run").read_text()
        assert ensemble.load("run", allow_code=True).predict(["u1", "stranger"], "i1").tolist() == {expected.tolist()}
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "needs the Python code of means.py:Means" in done.stdout


def test_it_reaches_workers_that_lack_its_files(project, ratings_csv):
    members = {"a": f"{project}/means.py:Means", "b": UserMeans, "c": "biases"}
    keys = {"data": str(ratings_csv), "members": members}
    alone = ensemble.run(keys, project / "alone", allow_code=True, workers=1)
    sent = [find_member(row.model).pickled for row in alone.results.leaderboard if row.name in "ab"]
    script = "import pickle, sys; print([pickle.loads(one).__name__ for one in eval(sys.stdin.read())])"
    done = subprocess.run([sys.executable, "-I", "-c", script], input=repr(sent), capture_output=True, text=True)
    assert sorted(eval(done.stdout)) == ["Means", "UserMeans"], done.stderr


def test_a_class_is_trained_saved_and_never_asked_about_strangers(frame, tmp_path):
    model = ensemble.train(UserMeans, frame)
    assert model.predict("u1", "i1")[0] == pytest.approx(frame.rating[frame.user == "u1"].mean(), abs=1e-5)
    assert model.predict("stranger", "i1") == ensemble.train("baseline", frame).predict("stranger", "i1")
    model.save(tmp_path)
    np.testing.assert_array_equal(ensemble.load(tmp_path).predict(frame), model.predict(frame))
    assert len(model.recommend("u1")) == 10 and "Prediction" in str(model.explain("u1", "i1"))
    with pytest.raises(InputError, match="cannot learn from new rows"):
        model.with_ratings([("u1", "i1", 5)])
    with pytest.raises(InputError, match="cannot forget a user"):
        model.without_users("u1")


def test_without_plain_arrays_it_is_scored_and_blended_but_not_served(frame, ratings_csv, tmp_path, caplog):
    with pytest.raises(InputError, match="scored and blended but not served"):
        ensemble.train(KeepsATable, frame).save(tmp_path / "model")
    keys = {"data": str(ratings_csv), "members": {"mine": KeepsATable, "items": "item-average"}}
    run = ensemble.run(keys, tmp_path / "both", workers=1)
    assert run.leaderboard.name[0] == "blend" and run.results.served == "items"
    assert "Member 'mine' can be scored and blended but not served" in caplog.text
    alone = ensemble.run(keys | {"members": {"mine": KeepsATable}}, tmp_path / "alone", workers=1)
    with pytest.raises(InputError, match="saved no model"):
        _ = alone.model


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("self.means[items][:, None]", r"shape \(7,\) and gave shape \(7, 1\)"),
        ("None", "gave None"),
        ("self.means[items] * np.nan", "7 values that are NaN"),
        ("self.mean", r"AttributeError: .* \(means.py, line 15\)"),
    ],
)
def test_a_broken_one_fails_alone_and_says_how(project, answer, message):
    (project / "means.py").write_text(MEANS.replace("return self.means[items]", f"return {answer}"))
    run = ensemble.run(project / "own.yaml", project / "run", allow_code=True, workers=1)
    [failure] = run.results.failures
    assert "biases" in run.leaderboard.name.tolist()
    assert failure.name == "mine" and pd.Series([failure.reason]).str.contains(message).all()


def test_a_wrong_shape_is_found_before_a_long_fit():
    class Wrong(UserMeans):
        def fit(self, users, items, ratings):
            assert len(ratings) <= 2000

        def predict(self, users, items):
            return np.zeros((len(users), 2))

    with pytest.raises(InputError, match=r"gave shape \(7, 2\)"):
        ensemble.train(
            Wrong, pd.DataFrame({"user": np.arange(60_000) // 60, "item": np.arange(60_000) % 60, "rating": 3})
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def predict", "def guess", "Means needs the methods fit and predict, and lacks predict"),
        ("class Means", "class Other", "means.py has no class 'Means'"),
        ("extra=0.0", "other=0.0", "unexpected keyword argument 'extra'"),
        ("import numpy as np", "import nowhere", r"No module named 'nowhere' (means.py, line 2)"),
    ],
)
def test_one_that_cannot_start_is_refused_before_anything_trains(project, old, new, message):
    (project / "means.py").write_text(MEANS.replace(old, new))
    outcome = run_in(project, "--allow-code")
    assert outcome.status == 2 and message in outcome.err and not (project / "run").exists()


@pytest.mark.parametrize(("name", "figure"), [("five-folds", "RMSE"), ("five-periods", "NDCG")])
def test_the_examples_give_a_table_for_a_paper(name, figure, ratings_csv, tmp_path):
    """On synthetic ratings, in place of MovieLens."""
    shutil.copy(EXAMPLES / "my_models.py", tmp_path)
    text = (EXAMPLES / f"{name}.yaml").read_text().replace("movielens-100k", str(ratings_csv))
    (tmp_path / "own.yaml").write_text(text.replace("gibbs: gibbs", "gibbs: {model: gibbs, epochs: 20}"))
    assert run_in(tmp_path, "--allow-code").status == 0
    table = command("report", tmp_path / "run", "--format", "latex", "--baseline", "surprise").out
    assert figure in table and "5 folds" in table
    assert all(f"{row} &" in table or f"{row}}} &" in table for row in [*yaml.safe_load(text)["members"], "blend"])
