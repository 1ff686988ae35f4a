"""Machines that are not this one, by stand-ins that refuse what those machines refuse."""

import contextlib
import ctypes
import errno
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import ensemble
from ensemble.cli import stopping
from ensemble.errors import EnsembleError
from ensemble.scheduling import libraries
from ensemble.scheduling.cluster import connection
from ensemble.storage import array_files, files
from support import ROOT, command

from .rig import ENSEMBLE, on_linux

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def no_openmp(monkeypatch):
    load = ctypes.CDLL

    def without_openmp(name, *arguments, **options):
        if "lib_lightgbm" in str(name):
            raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")
        return load(name, *arguments, **options)

    monkeypatch.setattr(ctypes, "CDLL", without_openmp)


@pytest.mark.parametrize(("platform", "remedy"), [("linux", "libgomp1"), ("darwin", "brew install libomp")])
def test_a_missing_openmp_is_known_before_training(platform, remedy, no_openmp, bench, monkeypatch):
    monkeypatch.setattr(libraries, "sys", SimpleNamespace(platform=platform))
    with pytest.raises(EnsembleError, match=f"(?s)libgomp.so.1.*{remedy}"):
        bench.run(bench.experiment("ab", blends={"blend": {"method": "trees"}}))
    assert not bench.journal()


def test_a_blend_without_trees_needs_no_openmp(no_openmp, bench):
    assert bench.run(bench.experiment("ab")).succeeded


def test_checking_the_tree_library_does_not_import_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    libraries.check_tree_library()
    assert "lightgbm" not in sys.modules


def is_in_use(path):
    """Whether this process has the file open or mapped, under any of its names. A mapping keeps its file open."""
    if not Path(path).exists():
        return False
    status = Path(path).stat()
    for descriptor in list(os.scandir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.path.samestat(descriptor.stat(), status):
                return True
    return False


@pytest.fixture
def windows(monkeypatch):
    """Gives the files that Windows would have refused to replace or remove."""
    import fcntl

    gc.collect()  # or each look at the open files goes through all that earlier runs mapped
    refused = []

    def only_if_unused(real):
        def call(*paths, **options):
            for path in paths:
                if is_in_use(path):
                    refused.append(path)
                    raise PermissionError(errno.EACCES, "The file is being used by another process")
            return real(*paths, **options)

        return call

    def fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")

    def link(*_):
        raise OSError(errno.EINVAL, "Incorrect function")  # as on exFAT

    for module in (files, array_files, connection):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32", modules=sys.modules))
    monkeypatch.setattr(Path, "replace", only_if_unused(Path.replace))
    monkeypatch.setattr(Path, "unlink", only_if_unused(Path.unlink))
    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "link", link)
    for name in ("getsid", "setsid", "killpg", "setpgrp"):
        monkeypatch.delattr(os, name)
    monkeypatch.setattr("ensemble.scheduling.cluster.driver.Janitor", None)  # it needs sessions and /tmp
    monkeypatch.setattr("ensemble.scheduling.backend.CORES", 2)
    return refused


@on_linux
def test_fit_predict_and_recommend_work_on_windows(windows, ratings_csv, tmp_path):
    out = tmp_path / "fitted"
    assert command("fit", ratings_csv, "--out", out).status == 0
    first = ensemble.load(out)
    assert command("fit", ratings_csv, "--out", out, "--seed", 1).status == 0  # over a model that is in use
    first.save(tmp_path / "saved")
    ensemble.load(tmp_path / "saved").save(tmp_path / "saved")  # over its own files
    (tmp_path / "pairs.csv").write_text("user,item\nu1,i1\n")
    assert command("predict", out, tmp_path / "pairs.csv").out.count("u1,i1,") == 1
    assert command("recommend", tmp_path / "saved", "--user", "u1", "-n", 3).out.count("\nu1,") == 3
    assert not windows
    assert not (out / "cache").exists()


@on_linux
def test_windows_trains_in_the_process_and_says_so(windows, bench, caplog):
    assert bench.run(bench.experiment("ab"), workers=2, checkpoint_seconds=0).succeeded
    assert "one at a time, in this process, because a local Ray is not started on Windows" in caplog.text


@on_linux
def test_on_windows_a_writer_waits_for_a_reader_to_close_the_file(windows, tmp_path):
    files.write_text(tmp_path / "file", "old")
    reader = (tmp_path / "file").open()

    def close_once_it_is_in_the_way():
        deadline = time.monotonic() + 10
        while not windows and time.monotonic() < deadline:
            time.sleep(0.01)
        reader.close()

    threading.Thread(target=close_once_it_is_in_the_way).start()
    files.write_text(tmp_path / "file", "new")
    assert windows
    assert (tmp_path / "file").read_text() == "new"


@on_linux
def test_ctrl_break_stops_the_command_on_windows(monkeypatch):
    exits = []
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGUSR1, raising=False)
    monkeypatch.setattr(stopping, "_exit", exits.append)
    monkeypatch.setattr(stopping, "_exit_soon_after_a_signal", lambda wakeups, _: wakeups.recv(1))
    before = signal.getsignal(signal.SIGUSR1)
    with pytest.raises(KeyboardInterrupt), stopping.stopping_on_signals():
        assert signal.getsignal(signal.SIGUSR1) != before  # or the signal would end the tests
        signal.raise_signal(signal.SIGUSR1)
    assert exits == [signal.SIGUSR1]
    assert signal.getsignal(signal.SIGUSR1) == before


def in_a_shell(redirection, *arguments, **options):
    script = f'"$@" {redirection}'
    return subprocess.run(["sh", "-c", script, "sh", *ENSEMBLE, *arguments], text=True, check=False, **options)


@on_posix
def test_a_closed_stdout_is_named():
    done = in_a_shell(">&-", "--help", capture_output=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: stdout is closed")


@on_posix
def test_a_command_needs_neither_stdin_nor_stderr():
    done = in_a_shell("<&- 2>&-", "--help", capture_output=True)
    assert done.returncode == 0
    assert done.stdout.startswith("Usage:")


_PRINTS_WITHOUT_FLUSHING = "from ensemble import cli; cli.app = lambda: print('a result'); cli.main()"


def run_into(stdout):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    program = [sys.executable, "-P", "-c", _PRINTS_WITHOUT_FLUSHING]
    return subprocess.run(program, stdout=stdout, stderr=subprocess.PIPE, env=environment, text=True, check=False)


@on_posix
def test_a_reader_that_has_gone_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = run_into(pipe)
    assert (done.returncode, done.stderr) == (1, "")


@on_linux
def test_a_full_stdout_is_an_error_of_one_line():
    with Path("/dev/full").open("w") as full:
        done = run_into(full)
    assert (done.returncode, done.stderr) == (2, "Error: [Errno 28] No space left on device\n")


def test_every_dependency_has_a_lower_bound_for_the_lowest_versions_job_to_install():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert [dependency for dependency in dependencies if ">=" not in dependency] == []
