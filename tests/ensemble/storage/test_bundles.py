import contextlib
import gc
import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xxhash

from ensemble.errors import InputError, StorageError
from ensemble.storage import array_files, bundles
from ensemble.storage.bundles import MANIFEST, digest, read_bundle, remove_bundle, write_bundle
from ensemble.storage.files import write_text

on_posix = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows maps no arrays, and has no limits or named pipes"
)

ARRAYS = {
    "matrix": np.arange(12, dtype=np.float32).reshape(3, 4),
    "strided": np.arange(12).reshape(3, 4).T,
    "empty": np.zeros((0, 4), np.int32),
    "mask": np.array([True, False]),
    "scalar": np.array(2.5),
}


def assert_holds(folder, about, arrays):
    bundle = read_bundle(folder, "test")
    assert bundle.about == about and list(bundle.arrays) == list(arrays)
    for name, array in arrays.items():
        np.testing.assert_array_equal(bundle.arrays[name], array, strict=True)


@pytest.fixture
def files(tmp_path):
    return write_bundle(tmp_path, "test", {"é": [1]}, ARRAYS)


@contextlib.contextmanager
def limited(name, limit):
    """Gives a function for the limit that holds at the moment."""
    resource = pytest.importorskip("resource")
    kind = getattr(resource, name)
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, before[1]))
    try:
        yield lambda: resource.getrlimit(kind)[0]
    finally:
        resource.setrlimit(kind, before)


def files_limited_to(size):
    """Writes fail part of the way through, as on a full disk."""
    return limited("RLIMIT_FSIZE", size)


def test_a_bundle_comes_back_read_only_and_numpy_can_read_it(tmp_path, files):
    assert_holds(tmp_path, {"é": [1]}, ARRAYS)
    assert not read_bundle(tmp_path, "test").arrays["matrix"].flags.writeable
    np.testing.assert_array_equal(np.load(tmp_path / files["strided"]), ARRAYS["strided"])


@on_posix
def test_no_array_is_copied_whole_on_its_way_in_or_out(tmp_path):
    large = np.ones(4 * bundles.CHUNK_BYTES, np.uint8)
    tracemalloc.start()
    write_bundle(tmp_path, "test", {}, {"large": large})
    back = read_bundle(tmp_path, "test").arrays["large"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < bundles.CHUNK_BYTES and np.array_equal(back, large)


def test_a_changed_or_missing_byte_anywhere_is_noticed(tmp_path, files):
    for path in (tmp_path / files["matrix"], tmp_path / MANIFEST):
        whole = path.read_bytes()
        for at in range(len(whole)):
            for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
                path.write_bytes(damaged)
                with pytest.raises(StorageError, match=f"{path.name} is cut off or was altered"):
                    read_bundle(tmp_path, "test")
        path.write_bytes(whole)


@on_posix
@pytest.mark.parametrize("name", ["matrix", MANIFEST])
def test_a_missing_or_endless_file_is_named(name, tmp_path, files):
    path = tmp_path / files.get(name, name)
    path.unlink()
    with pytest.raises(StorageError, match=f"could not read {path}"):
        read_bundle(tmp_path, "test")
    os.mkfifo(path)
    with pytest.raises(StorageError, match=path.name):
        read_bundle(tmp_path, "test")


def rewrite_manifest(folder, **changes):
    content = json.loads((folder / MANIFEST).read_text()) | changes
    del content["digest"]
    (folder / MANIFEST).write_text(json.dumps(content | {"digest": digest(content)}))


@pytest.mark.parametrize(
    "header",
    [
        *(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}" for shape in ((10**30,), (-1,), (99,))),
        "{'descr': '|O', 'fortran_order': False, 'shape': (1,)}",
        "{'descr': '<f4', 'fortran_order': False, 'shape': (1,)",
        "{[]: 1}",
    ],
)
def test_a_forged_array_is_refused(header, tmp_path, files):
    forged = b"\x93NUMPY\x01\x00\x76\x00" + header.ljust(117).encode() + b"\n" + bytes(64)
    name = f"array-{xxhash.xxh3_128_hexdigest(forged)}.npy"
    (tmp_path / name).write_bytes(forged)
    rewrite_manifest(tmp_path, arrays={"forged": name})
    with pytest.raises(StorageError, match=name):
        read_bundle(tmp_path, "test")


def test_another_kind_or_a_later_format_is_named(tmp_path, files):
    with pytest.raises(InputError, match="holds a test, not a model"):
        read_bundle(tmp_path, "model")
    rewrite_manifest(tmp_path, format=bundles.FORMAT + 1)
    with pytest.raises(InputError, match="from a later release"):
        read_bundle(tmp_path, "test")


@pytest.mark.parametrize("room", [0, 100, 1000, 5000])
def test_a_full_disk_leaves_the_earlier_bundle_and_nothing_else(room, tmp_path, files):
    before = set(tmp_path.iterdir())
    with pytest.raises(StorageError, match=f"could not write {tmp_path}"), files_limited_to(room):
        write_bundle(tmp_path, "test", {"text": "x" * 9000}, {"matrix": ARRAYS["matrix"], "new": np.ones(300)})
    assert set(tmp_path.iterdir()) == before
    assert_holds(tmp_path, {"é": [1]}, ARRAYS)


def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(StorageError, match="could not write"), files_limited_to(5):
        write_text(tmp_path / "file", "a longer text")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_a_bundle_removes_its_old_arrays_but_not_from_under_a_reader(tmp_path, files):
    old = read_bundle(tmp_path, "test").arrays
    (tmp_path / "array-mine.npy").touch()
    new = write_bundle(tmp_path, "test", {}, {"new": np.ones(3)})
    assert {path.name for path in tmp_path.iterdir()} == {MANIFEST, new["new"], "array-mine.npy"}
    np.testing.assert_array_equal(old["matrix"], ARRAYS["matrix"])
    remove_bundle(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["array-mine.npy"]


@on_posix
def test_only_the_whole_of_a_mapped_array_shares_its_file(tmp_path, files):
    matrix = read_bundle(tmp_path, "test").arrays["matrix"]
    views = {"part": matrix[1:], "whole": matrix, "bits": matrix.view(np.int32), "flipped": matrix[::-1]}
    copied = write_bundle(tmp_path / "copy", "test", {}, views)
    assert_holds(tmp_path / "copy", {}, views)
    assert (tmp_path / "copy" / copied["whole"]).samefile(tmp_path / files["matrix"])


@on_posix
def test_a_bundle_of_links_can_be_read_and_copied(tmp_path, files):
    (tmp_path / files["matrix"]).rename(tmp_path / "blob")
    (tmp_path / files["matrix"]).symlink_to("blob")
    write_bundle(tmp_path / "copy", "test", {}, read_bundle(tmp_path, "test").arrays)
    assert_holds(tmp_path / "copy", {}, ARRAYS)


def test_more_arrays_can_be_mapped_than_a_process_starts_with_files_for(tmp_path):
    gc.collect()  # arrays that earlier runs mapped may still hold files, and fill the lowered limit
    write_bundle(tmp_path, "test", {}, dict.fromkeys(map(str, range(600)), ARRAYS["mask"]))
    with limited("RLIMIT_NOFILE", 256):
        assert len(read_bundle(tmp_path, "test").arrays) == 600


def test_the_limit_on_open_files_is_left_alone_while_there_is_room(tmp_path, files):
    with limited("RLIMIT_NOFILE", 4096) as limit:
        read_bundle(tmp_path, "test")
        assert limit() == 4096


def version(number):
    """A bundle whose arrays all say which one it is."""
    return {"number": number}, {name: np.full(size, number) for size, name in enumerate("abc", 1)}


@pytest.mark.parametrize("saves", [[1], [1, 0], [1, 2, 3]])
@pytest.mark.parametrize(("step", "calls_before"), [("open_array_file", 0), ("open_array_file", 2), ("read_array", 1)])
def test_a_save_at_any_step_of_a_read_gives_one_whole_bundle(step, calls_before, saves, tmp_path, monkeypatch):
    write_bundle(tmp_path, "test", *version(0))
    real_step = getattr(array_files, step)
    before_each_call = iter([*[None] * calls_before, *saves])

    def disturbed_step(*arguments):
        number = next(before_each_call, None)
        if number is not None:
            write_bundle(tmp_path, "test", *version(number))
        return real_step(*arguments)

    monkeypatch.setattr(array_files, step, disturbed_step)
    if sys.platform == "win32" and 0 in saves:
        pytest.skip("the writer would wait for this very thread to close its files")
    about, arrays = read_bundle(tmp_path, "test")
    np.testing.assert_equal(arrays, version(about["number"])[1])


_KEEPS_SAVING = """
import itertools, pathlib, sys, numpy
from ensemble.storage.bundles import write_bundle
for number in itertools.count(1):
    arrays = {name: numpy.full(size, number) for size, name in enumerate("abc", 1)}
    write_bundle(pathlib.Path(sys.argv[1]), "test", {"number": number}, arrays)
"""


def test_no_read_fails_while_another_process_saves(tmp_path):
    write_bundle(tmp_path, "test", *version(0))
    seen = set()
    with subprocess.Popen([sys.executable, "-c", _KEEPS_SAVING, tmp_path]) as writer:
        try:
            while len(seen) < 40 and writer.poll() is None:
                about, arrays = read_bundle(tmp_path, "test")
                assert {array[0] for array in arrays.values()} == {about["number"]}
                seen.add(about["number"])
        finally:
            writer.kill()
    assert len(seen) == 40


def test_a_file_system_without_hard_links_gets_copies(tmp_path, files, monkeypatch):
    def refuse(source, target):
        raise PermissionError("no hard links here")

    monkeypatch.setattr(os, "link", refuse)
    write_bundle(tmp_path / "copy", "test", {}, read_bundle(tmp_path, "test").arrays)
    assert_holds(tmp_path / "copy", {}, ARRAYS)
    assert not list(tmp_path.rglob(".partial-*"))
