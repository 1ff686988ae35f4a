import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ensemble
from ensemble.cli.output import write_csv
from ensemble.text import spreadsheet_text
from support import command


@pytest.fixture(scope="module")
def folder(ratings_csv, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    (path / "titles.csv").write_text('item,title\ni1,"=SUM(1,2)"\n')
    assert command("fit", ratings_csv, "--out", path, "--titles", path / "titles.csv", "--workers", 1).status == 0
    return path


def table(*arguments):
    outcome = command(*arguments)
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def test_inspect(ratings_csv, frame):
    summary = json.loads(command("inspect", ratings_csv, "--json", "--time-column", "none").out)
    expected = {"ratings": len(frame), "users": 200, "items": 80, "min": 1, "max": 5, "dated": False}
    assert {key: summary[key] for key in expected} == expected


def test_predict_keeps_the_order_and_repeats(folder, tmp_path):
    (tmp_path / "pairs.csv").write_text("Item;User\ni2;u9\ni1;new\ni2;u9\n")
    answer = table("predict", folder, tmp_path / "pairs.csv")
    assert list(answer.columns) == ["user", "item", "prediction"]
    assert answer.user.tolist() == ["u9", "new", "u9"]
    assert answer.prediction.tolist() == pytest.approx(
        ensemble.load(folder).predict(answer.user, answer.item), abs=1e-6
    )
    assert list(table("predict", folder, tmp_path / "pairs.csv", "--interval", 0.9).columns[3:]) == ["lower", "upper"]


def test_recommend_for_some_all_and_new_users(folder, tmp_path):
    assert table("recommend", folder, "--user", "u1", "--user", "u2", "-n", 3).user.tolist() == ["u1"] * 3 + ["u2"] * 3
    assert len(table("recommend", folder, "--all", "-n", 2)) == 400
    (tmp_path / "new.csv").write_text("user,item,rating\nzoe,i2,5\n")
    for candidates in ("i1\ni2\n", "movieId\ni1\ni2\n", "title,item\nA,i1\nB,i2\n"):
        (tmp_path / "items.csv").write_text(candidates)
        answer = table("recommend", folder, "--ratings", tmp_path / "new.csv", "--items", tmp_path / "items.csv")
        assert answer[["user", "item", "title"]].to_numpy().tolist() == [["zoe", "i1", "'=SUM(1,2)"]]
    assert command("recommend", folder).status == 2


def test_similar_and_explain(folder):
    assert len(table("similar", folder, "i1", "-n", 4)) == 4
    assert "moved it most" in command("explain", folder, "u1", "i1", "--time", "2001-10-01").out


def test_generated_ratings_stay_marked_synthetic(tmp_path):
    for name in ("ratings.csv", "netflix"):
        assert command("generate", "--ratings", 3000, "--out", tmp_path / name).status == 0
        assert "SYNTHETIC" in command("fit", tmp_path / name, "--out", tmp_path / f"{name}-model", "--workers", 1).out


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-2+3", "@SUM(A1)", " =1", "-1-1", "+cmd|' /C calc'!A0"])
def test_formulas_are_defused(text):
    assert spreadsheet_text(text) == "'" + text


@pytest.mark.parametrize("text", ["-5", "@alice", "+4930123", "-x3K_q", "a=b", "0012"])
def test_ordinary_ids_are_left_alone(text):
    assert spreadsheet_text(text) == text


def in_a_new_process(*arguments, cwd=None):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    report += "; from ensemble.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-P", "-c", report, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        input="u1,i1\n",
    )


def test_help_and_predict_import_nothing_heavy(folder):
    assert not {"numpy", "numba", "rich"} & set(in_a_new_process("--help").stderr.split())
    done = in_a_new_process("predict", folder, "-")
    assert next(csv.DictReader(io.StringIO(done.stdout)))["item"] == "i1"
    assert not {"ray", "pandas", "pyarrow", "matplotlib", "lightgbm"} & set(done.stderr.split())


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    done = in_a_new_process("fit", "absent.csv", "--out", "model", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error:")
    assert "absent.csv" in done.stderr.splitlines()[0]


def test_any_text_comes_back_from_the_csv(capsys):
    texts = ["plain", "", 'a "b", c', "two\nlines", "a\rb", "100%s", " é "]
    write_csv({"item": np.array(texts, object), "prediction": np.full(len(texts), 1 / 3)})
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out, newline="")))
    assert rows == [["item", "prediction"], *([text, "0.3333333"] for text in texts)]
