import errno
import logging
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import caching, event

from members.kernels import cache, jit
from members.kernels.jit import Floats, FloatsOut, lean_kernel


class Line(NamedTuple):
    slope: np.float32
    intercept: float


class Job(NamedTuple):
    x: Floats
    line: Line
    count: int
    out: FloatsOut


@lean_kernel
def evaluate(job: Job) -> None:
    for n in range(job.count):
        job.out[n] = job.line.slope * job.x[n] + job.line.intercept


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("x", [np.float32([1, 2]), read_only(np.float32([1, 2]))], ids=["writable", "read-only"])
def test_a_kernel_takes_named_tuples(x):
    job = Job(x, Line(2.0, 1), np.int32(2), np.zeros(2, np.float32))
    evaluate(job)
    assert job.out.tolist() == [3, 5]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("x", np.zeros(2, np.int32)),
        ("x", np.zeros(4, np.float32)[::2]),
        ("x", np.zeros((2, 1), np.float32)),
        ("line", (2.0, 1.0)),
        ("count", 1.5),
        ("out", read_only(np.zeros(2, np.float32))),
    ],
)
def test_a_field_of_the_wrong_type_is_refused_by_name(field, value):
    job = Job(np.zeros(2, np.float32), Line(2.0, 1.0), 2, np.zeros(2, np.float32))
    with pytest.raises(TypeError, match=rf"Job\.{field} must be"):
        evaluate(job._replace(**{field: value}))


def test_the_order_of_the_fields_is_part_of_the_cache_key():
    def name(*fields):
        pair = NamedTuple("Pair", [(field, int) for field in fields])
        return jit._cache_name(read_only, (jit._numba_type(pair),))

    assert name("low", "high") == name("low", "high") != name("high", "low")


def compiles():
    """Call a kernel as a new process would, and say whether it had to be compiled."""

    @lean_kernel
    def at_one(line: Line) -> float:
        return line.slope + line.intercept

    with event.install_recorder("numba:compile") as recorder:
        assert at_one(Line(2.0, 1.0)) == 3
    return len(recorder.buffer) > 0


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def fill_the_disk(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)


def zero_the_machine_code(data):
    at = len(data) // 4
    return data[:at] + bytes(64) + data[at + 64 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"], ids=["index", "code"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-40], zero_the_machine_code])
def test_a_damaged_cache_file_is_replaced(folder, suffix, damage):
    assert compiles()
    [path] = folder.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_kernels_run_on_a_full_disk(folder, monkeypatch):
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        assert compiles()
    assert compiles()
    [index] = folder.rglob("*.nbi")
    index.write_bytes(b"")
    fill_the_disk(monkeypatch)
    assert compiles()


def test_compiling_is_logged_once_and_loading_never(folder, caplog):
    caplog.set_level(logging.INFO, "ensemble")
    cache.say_compiling.cache_clear()
    compiles()
    next(folder.rglob("*.nbi")).unlink()
    compiles()
    assert caplog.messages == [cache.COMPILING]
    cache.say_compiling.cache_clear()
    compiles()
    assert caplog.messages == [cache.COMPILING]
