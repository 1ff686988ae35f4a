"""The docs' examples run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import ensemble
from ensemble.experiment.files import parse_experiment
from members import registry
from support import ROOT, planted_frame

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = "\n".join(blocks("tutorial.md", "sh"))
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "user,item,prediction,lower,upper" in done.stdout
    assert done.stdout.count("\nalice,") == 10
    monkeypatch.chdir(tmp_path)
    exec(*blocks("tutorial.md", "python"), {})
    assert "moved it most" in capsys.readouterr().out


def test_the_example_experiment(tmp_path):
    assert parse_experiment(yaml.safe_load(blocks("experiments.md", "yaml")[0]), tmp_path).members


def test_the_example_member_joins_through_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "my_package.py").write_text(*blocks("members/README.md", "python"))
    [(group, points)] = tomllib.loads(*blocks("members/README.md", "toml"))["project"]["entry-points"].items()
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text(f"[{group}]\nuser-mean = {points['user-mean']}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    frame = planted_frame()
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    experiment = {"data": str(tmp_path / "ratings.csv"), "members": {"mine": "user-mean"}, "refit": True}
    model = ensemble.run(experiment, tmp_path / "run", workers=1).model.with_ratings([("new", "i1", 2)])
    assert model.predict(["u1", "new"], "i2") == pytest.approx([frame.rating[frame.user == "u1"].mean(), 2])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
