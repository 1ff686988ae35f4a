"""The manual's examples run on its synthetic sample files, and its links lead somewhere."""

import contextlib
import doctest
import importlib
import io
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import yaml

import ensemble
from ensemble.experiment.files import parse_experiment
from ensemble.scheduling import resources
from members import registry
from support import ROOT, command

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md", *sorted(DOCS.rglob("*.md"))]
TASK_PAGES = [
    "tutorial.md",
    "fitting.md",
    "models.md",
    "evaluating.md",
    "attributes.md",
    "updating.md",
    "experiments.md",
    "own-models.md",
    "reports.md",
    "members/adding.md",
]
WITH_EXAMPLES = [
    "ensemble.api",
    "ensemble.data.reading.options",
    "ensemble.running.run",
    "ensemble.serving.model",
    "ensemble.sklearn",
    "ensemble.storage.results",
]


@contextlib.contextmanager
def on_one_core():
    """So that no example waits for Ray to start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resources, "usable_cores", lambda workers: 1)
        yield


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A folder with what the examples take for granted: the sample files, `model` and `runs/a`."""
    folder = tmp_path_factory.mktemp("samples")
    with contextlib.chdir(folder), on_one_core():
        runpy.run_path(str(ROOT / "examples" / "sample_data.py"))
        ensemble.fit("ratings.csv", out="model")
        members = {"biases": "biases", "als": {"model": "als", "factors": 6, "epochs": 5}}
        ensemble.run({"data": "ratings.csv", "split": {"qualifying": 0.2}, "members": members}, "runs/a")
    return folder


@pytest.fixture
def among_samples(samples, tmp_path):
    with contextlib.chdir(shutil.copytree(samples, tmp_path / "demo")), on_one_core():
        yield


def blocks_of(page):
    """Each block of code with its language, apart from those that are generated."""
    text = re.sub(r"<!-- generated:.*?<!-- end generated -->", "", page.read_text("utf-8"), flags=re.DOTALL)
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_command(line):
    words = shlex.split(line, comments=True)[1:]
    target = None
    if ">" in words:
        *words, _, target = words
    outcome = command(*words)
    assert outcome.status == 0, f"{line}\n{outcome.out}\n{outcome.err}"
    if target:
        Path(target).write_text(outcome.out, "utf-8")
    return outcome.out


def follow(page):
    """Do as a reader would, and give all that was printed.

    A block that begins with a file's name, such as `# first.yaml`, is saved under it. Other Python is run, and so are
    the `ensemble` commands in `sh` blocks. An example that needs a download goes into a `text` block.
    """
    printed = io.StringIO()
    names = {"__name__": "__main__"}
    for language, code in blocks_of(page):
        if file := re.match(r"# (\w+\.(py|yaml))\n", code):
            Path(file[1]).write_text(code, "utf-8")
        elif language == "python":
            with contextlib.redirect_stdout(printed):
                exec(compile(code, str(page), "exec"), names)
        elif language == "sh":
            commands = re.findall(r"^ensemble .*", code.replace("\\\n", ""), re.MULTILINE)
            printed.writelines(map(run_command, commands))
    return printed.getvalue()


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize("page", TASK_PAGES)
def test_the_examples_of_a_page_run(page):
    assert any(language in ("sh", "python") for language, _ in blocks_of(DOCS / page))
    follow(DOCS / page)


@pytest.mark.usefixtures("among_samples")
def test_the_readme_shows_the_tables_that_its_commands_print():
    """Their figures differ between processors, so only the headings are compared."""
    shutil.rmtree("model")
    printed = [line.split() for line in follow(ROOT / "README.md").splitlines()]
    shown = [code for language, code in blocks_of(ROOT / "README.md") if language == "text"]
    assert shown
    for table in shown:
        assert table.splitlines()[0].split() in printed


@pytest.mark.usefixtures("among_samples")
@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_give_what_they_show(module):
    names = {"ensemble": ensemble, "pd": pd, "model": ensemble.load("model"), "run": ensemble.Run.open("runs/a")}
    results = doctest.testmod(importlib.import_module(module), globs=names)
    assert results.attempted > 0
    assert results.failed == 0


def test_every_module_with_examples_is_tested():
    paths = [path for path in sorted((ROOT / "ensemble").rglob("*.py")) if ">>>" in path.read_text("utf-8")]
    assert [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in paths] == WITH_EXAMPLES


def test_the_fragments_of_experiments_are_valid(samples):
    members, blends = (yaml.safe_load(code) for _, code in blocks_of(DOCS / "blending.md"))
    assert parse_experiment({"data": "ratings.csv"} | members | blends, samples).blends
    [searches] = [code for _, code in blocks_of(DOCS / "experiments.md") if code.startswith("tune:")]
    for line in searches.splitlines():
        assert parse_experiment(members | yaml.safe_load(line.removeprefix("# ")), samples).tune


@pytest.mark.usefixtures("among_samples")
def test_the_example_member_joins_through_its_entry_point(monkeypatch):
    blocks = dict(blocks_of(DOCS / "members" / "adding.md"))
    Path("user_mean.py").write_text(blocks["python"])
    [(group, points)] = tomllib.loads(blocks["toml"])["project"]["entry-points"].items()
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info", "entry_points.txt").write_text(f"[{group}]\nuser-mean = {points['user-mean']}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)

    experiment = {"data": "ratings.csv", "members": {"mine": {"model": "user-mean", "shrinkage": 1}}, "refit": True}
    model = ensemble.run(experiment).model.with_ratings([("zoe", "Alien", 2)])
    ratings = pd.read_csv("ratings.csv")
    mean = ratings.rating.mean()
    own = ratings.rating[ratings.user == "ana"]
    expected = [(own.sum() + mean) / (len(own) + 1), (2 + mean) / 2]
    assert model.predict(["ana", "zoe"], "Casablanca") == pytest.approx(expected, abs=1e-5)


def anchors_of(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    """The members' pages have a list of their own."""
    readme = (ROOT / "README.md").read_text("utf-8")
    members = (DOCS / "members" / "README.md").read_text("utf-8")
    for page in DOCS.rglob("*.md"):
        assert f"({page.relative_to(ROOT).as_posix()})" in readme or f"({page.name})" in members
