"""Reading against DuckDB alone, which only loads the same columns. Timed, the files hold ten million synthetic rows."""

import subprocess
import sys

import duckdb
import pytest

import ensemble
from benchmarks import harness
from benchmarks.harness import seconds
from ensemble.data.reading import read_attributes
from ensemble.data.synthetic import generate
from members.kernels.threads import thread_budget

FORMATS = {"csv": "csv", "jsonl": "json", "parquet": "parquet"}
PEAK = "import resource, sys, ensemble; ensemble.read(sys.argv[1]); print(resource.getrusage(0).ru_maxrss)"


def engine():
    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": thread_budget()}
    return duckdb.connect(config=settings)


def write(frame, path, columns="*"):
    with engine() as connection:
        connection.register("frame", frame)
        connection.execute(f"COPY (SELECT {columns} FROM frame) TO ? (FORMAT {FORMATS[path.suffix[1:]]})", [str(path)])
    return path


@pytest.fixture(scope="module")
def frame(timed):
    return harness.frame_of(generate(10_000_000 if timed else 5000).ratings)


@pytest.mark.parametrize("ending", FORMATS)
def test_reading_against_the_engine_alone(target, timed, frame, tmp_path, ending):
    path = write(frame, tmp_path / f"ratings.{ending}")
    assert len(ensemble.read(path)) == len(frame)
    rounds = 3 if timed else 1
    with engine() as connection:
        load = getattr(connection, f"read_{FORMATS[ending]}")
        theirs = seconds(lambda: load(str(path)).to_arrow_table(), rounds)
    ours = seconds(lambda: ensemble.read(path), rounds)
    target(f"Reading {ending} over DuckDB alone", ours / theirs, at_most=1.5, our_s=ours, their_s=theirs)


@pytest.mark.slow
@pytest.mark.parametrize("ending", FORMATS)
def test_reviews_beside_the_ratings_take_no_memory(target, frame, tmp_path, ending):
    """Each review has 1 KiB, so a reader that kept them would need about a GiB more for a million rows."""
    peaks = []
    for name, columns in (("bare", "*"), ("reviewed", "*, repeat(md5(random()::VARCHAR), 32) AS review")):
        path = write(frame[:1_000_000], tmp_path / f"{name}.{ending}", columns)
        peaks.append(int(subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True).stdout))
    target(f"Peak memory of reading {ending} with reviews over without", peaks[1] / peaks[0], at_most=1.5)


def test_reading_attributes(target, timed, tmp_path):
    rows = 1_000_000 if timed else 3000
    columns = "'B' || range AS item, md5(range::VARCHAR) AS title, range / 100 AS price, 'g' || range % 20 AS genre"
    with engine() as connection:
        connection.execute(f"COPY (SELECT {columns} FROM range({rows})) TO ?", [str(tmp_path / "items.csv")])
    assert len(read_attributes(tmp_path / "items.csv", "item").ids) == rows
    target("Reading attributes: seconds", seconds(lambda: read_attributes(tmp_path / "items.csv", "item")), rows=rows)
