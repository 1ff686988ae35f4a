"""Whole runs that take minutes. All data here is synthetic, but for the paper's experiment."""

import functools
import json
import os
import shutil

import pytest

import ensemble
from benchmarks import harness, peers
from benchmarks.harness import run_command, seconds
from ensemble.data.synthetic import generate
from ensemble.experiment.files import read_yaml, shipped_folder
from support import ROOT, SHARED_DATA, needs_shared_data

pytestmark = pytest.mark.slow
NETFLIX = 100_480_507


def seconds_and_gib(*arguments):
    with harness.watching(harness.children_pss, 0.5) as peak:
        return seconds(lambda: run_command(*arguments)), peak[0] / 2**30


@pytest.fixture(scope="module")
def netflix_files(timed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("netflix")
    run_command("generate", "--ratings", NETFLIX if timed else 20_000, "--out", folder / "data")
    yield folder / "data"
    shutil.rmtree(folder)


def test_table_7_at_full_scale(target, timed, netflix_files, tmp_path, request):
    tenth = generate(NETFLIX // 10, items=17_770) if timed else generate(2000)
    fit = functools.partial(peers.cornac_fit(harness.frame_of(tenth.ratings)), 800)
    epoch = 10 * (seconds(lambda: fit(3)) - seconds(lambda: fit(1))) / 2

    table = read_yaml(shipped_folder() / "table-7.yaml")
    blends = {name: table["blends"][name] for name in ("basic", "corrected")}
    content = {
        "title": "Table 7's members at full scale",
        "data": str(netflix_files),
        "members": table["members"],
        "blends": blends,
    }
    (tmp_path / "full.yaml").write_text(json.dumps(content))
    wall, gib = seconds_and_gib("run", tmp_path / "full.yaml", "--out", tmp_path / "run")
    target("Table 7 at full scale: cornac epochs at K=800", wall / epoch, at_most=20, our_s=wall, their_epoch_s=epoch)
    target("Table 7 at full scale: GiB", gib, at_most=12)
    assert (tmp_path / "run" / "submission.txt").stat().st_size
    target("Report at full scale: seconds", seconds(lambda: ensemble.report(tmp_path / "run")))
    if timed and request.config.getoption("save_figures"):
        (ROOT / "results" / "full-scale-synthetic.md").write_text(ensemble.Run.open(tmp_path / "run").to_markdown())
    shutil.rmtree(tmp_path / "run")

    cached = seconds(lambda: ensemble.read(netflix_files))
    shutil.rmtree(os.environ["XDG_CACHE_HOME"])
    first = seconds(lambda: ensemble.read(netflix_files))
    target("Reading Netflix's files: cornac epochs at K=800", first / epoch, at_most=1, our_s=first, cached_s=cached)


def test_fast_at_full_scale(target, netflix_files, tmp_path):
    wall, gib = seconds_and_gib("fit", netflix_files, "--out", tmp_path / "model")
    target("fast on 100 million ratings: GiB", gib, at_most=12, our_s=wall)
    shutil.rmtree(tmp_path / "model")


def test_a_wide_catalogue(target, timed, tmp_path):
    ratings, ids = (2_000_000, 100_000) if timed else (20_000, 1000)
    run_command("generate", "--ratings", ratings, "--users", ids, "--items", ids, "--out", tmp_path / "wide.csv")
    for arguments in (
        ("fit", tmp_path / "wide.csv", "--out", tmp_path / "model"),
        ("recommend", tmp_path / "model", "--all"),
    ):
        wall, gib = seconds_and_gib(*arguments)
        target(f"100,000 users by 100,000 items, {arguments[0]}: GiB", gib, at_most=4, our_s=wall)


@needs_shared_data
def test_the_papers_experiment(target, tmp_path, monkeypatch):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    run_command("run", "movielens-1m", "--out", tmp_path / "warm")
    wall = seconds(lambda: run_command("run", "movielens-1m", "--out", tmp_path / "run"))
    manifests = (tmp_path / "run" / "cache").glob("member-*/manifest.json")
    training = sum(json.loads(path.read_text())["about"]["seconds"] for path in manifests) / 2
    target("The paper's experiment: seconds beyond training", wall - training, at_most=10, our_s=wall)


@needs_shared_data
@pytest.mark.parametrize("data", ["MovieLens 1M", "20 million synthetic ratings"])
def test_two_workers_against_one(target, tmp_path, monkeypatch, data):
    """Table 7's members, with enough probes or ratings that one worker takes over a minute."""
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    content = read_yaml(shipped_folder() / "movielens-1m.yaml")
    content["split"]["probes"] = 10
    if data != "MovieLens 1M":
        content = {
            "data": {"synthetic": {"ratings": 20_000_000}},
            "members": read_yaml(shipped_folder() / "table-7.yaml")["members"],
        }
    (tmp_path / "e.yaml").write_text(json.dumps(content))
    one, two = (
        seconds(functools.partial(run_command, "run", tmp_path / "e.yaml", "--out", tmp_path / str(n), "--workers", n))
        for n in (1, 2)
    )
    assert len({(tmp_path / str(n) / "qualifying.parquet").read_bytes() for n in (1, 2)}) == 1
    target(f"Two workers over one: {data}", one / two, at_least=1.7, one_s=one, two_s=two)
