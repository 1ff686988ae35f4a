"""A run touches only what runs wrote, and only one at a time."""

import errno
import os

import pytest

import ensemble
from ensemble.errors import InputError, StorageError
from ensemble.storage.run_folder import IN_USE, LEDGER, LOCK, locked

from .rig import files_in, on_linux

pytestmark = on_linux


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


@pytest.mark.parametrize(
    "name", ["experiment.yaml", "results.json", "report.html", "probe.parquet", "model/notes.txt", "cache/notes.txt"]
)
def test_a_file_in_the_way_is_refused_before_any_training(name, bench):
    plant(bench.out, [name])
    with pytest.raises(InputError, match=f"{name.partition('/')[0]} is in the way"):
        bench.run(bench.experiment("a"))
    assert files_in(bench.out) == {name: b"mine", LOCK: b""} and not bench.journal()


def test_a_users_files_outlast_every_kind_of_run(bench):
    bench.run(bench.experiment("a"))
    member = next(bench.out.glob("cache/member-*")).relative_to(bench.out)
    names = ["notes.txt", ".partial-mine", "model/array-mine.npy", "cache/member-mine/manifest.json", f"{member}/notes"]
    plant(bench.out, names)
    bench.run(bench.experiment("b"))
    bench.run(bench.experiment("a", repeats=2))  # which removes the model
    assert not (bench.out / "model" / "manifest.json").exists()
    assert all((bench.out / name).read_text() == "mine" for name in names)


@pytest.mark.parametrize("name", ["results.json", "model", "cache", "cache/stage-probe-1", LOCK])
def test_a_link_in_a_run_folder_is_never_followed(name, bench, tmp_path):
    bench.run(bench.experiment("a"))
    plant(tmp_path / "elsewhere", ["manifest.json"])
    if (bench.out / name).exists():
        (bench.out / name).rename(tmp_path / "moved")
    (bench.out / name).symlink_to(tmp_path / "elsewhere" / ("manifest.json" if "." in name else ""))
    with pytest.raises(InputError, match=name):
        bench.run(bench.experiment("b"))
    assert files_in(tmp_path / "elsewhere") == {"manifest.json": b"mine"}


def test_a_ledger_cannot_name_files_for_removal(bench):
    plant(bench.out, ["notes.txt", "../outside.txt"])
    (bench.out / LEDGER).write_text('["notes.txt", "../outside.txt"]')
    bench.run(bench.experiment("a"))
    assert (bench.out / "notes.txt").read_text() == (bench.folder / "outside.txt").read_text() == "mine"


@pytest.mark.parametrize("text", ['["res', "3", "[" * 100_000])
def test_a_damaged_ledger_is_named(text, bench):
    bench.out.mkdir()
    (bench.out / LEDGER).write_text(text)
    with pytest.raises(StorageError, match=f"{LEDGER} is cut off or was altered"):
        bench.run(bench.experiment("a"))


def test_a_file_is_no_run_folder(bench):
    with pytest.raises(InputError, match="is a file, not a folder"):
        bench.run(bench.experiment("a"), bench.folder / "ratings.csv")


def test_a_second_run_is_refused_until_the_first_is_dead(bench):
    experiment = bench.experiment("a")
    first = bench.hold(lambda: bench.start_run(experiment, "--workers", 1), "a")
    before = files_in(bench.out)
    with pytest.raises(InputError, match="another run is writing to"):
        bench.run(experiment)
    assert files_in(bench.out) == before
    first.process.kill()
    first.process.wait()
    bench.order("a", "")
    assert bench.run(experiment).succeeded


def test_saving_spares_what_is_not_a_model(bench, tmp_path):
    model, folder = bench.run(bench.experiment("a")).model, tmp_path / "saved"
    plant(folder, ["notes.txt"])
    for foreign in ('{"name": "my app"}', '{"kind": "model"}', "mine"):
        (folder / "manifest.json").write_text(foreign)
        with pytest.raises(InputError, match="is in the way"):
            model.save(folder)
        assert (folder / "manifest.json").read_text() == foreign
    (folder / "manifest.json").unlink()
    with locked(folder), pytest.raises(InputError, match="another run is writing"):
        model.save(folder)
    model.save(folder)
    ensemble.load(folder).save(folder)  # over the files that it is mapped from
    assert ensemble.load(folder).predict(["u1"], ["i1"]) == model.predict(["u1"], ["i1"])
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.fixture(params=[errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_locks(request, monkeypatch):
    """As on NFS without its lock service, or Lustre mounted without flock."""

    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", refuse)


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_without_locks_still_takes_one_writer_at_a_time(no_locks, bench):
    experiment = bench.experiment("a")
    with locked(bench.out), pytest.raises(InputError, match="another run is writing to"):
        bench.run(experiment)
    assert bench.run(experiment).succeeded


@pytest.mark.parametrize("no_locks", [errno.ENOLCK], indirect=True)
def test_without_locks_the_error_says_how_to_free_a_killed_runs_folder(no_locks, bench):
    plant(bench.out, [IN_USE])
    with pytest.raises(InputError, match=f"If no run is under way, remove {bench.out / IN_USE}"):
        bench.run(bench.experiment("a"))
    (bench.out / IN_USE).unlink()
    assert bench.run(bench.experiment("a")).succeeded
