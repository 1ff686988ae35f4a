import contextlib
import json
import os
import resource
import tracemalloc

import numpy as np
import pytest
import xxhash

from ensemble.errors import InputError, StorageError
from ensemble.storage import bundles
from ensemble.storage.bundles import MANIFEST, digest, read_bundle, remove_bundle, write_bundle
from ensemble.storage.files import write_text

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
def files_limited_to(size):
    """Writes fail part of the way through, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_bundle_comes_back_read_only_and_numpy_can_read_it(tmp_path, files):
    assert_holds(tmp_path, {"é": [1]}, ARRAYS)
    assert not read_bundle(tmp_path, "test").arrays["matrix"].flags.writeable
    np.testing.assert_array_equal(np.load(tmp_path / files["strided"]), ARRAYS["strided"])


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


def test_only_the_whole_of_a_mapped_array_shares_its_file(tmp_path, files):
    matrix = read_bundle(tmp_path, "test").arrays["matrix"]
    views = {"part": matrix[1:], "whole": matrix, "bits": matrix.view(np.int32), "flipped": matrix[::-1]}
    copied = write_bundle(tmp_path / "copy", "test", {}, views)
    assert_holds(tmp_path / "copy", {}, views)
    assert (tmp_path / "copy" / copied["whole"]).samefile(tmp_path / files["matrix"])


def test_a_bundle_of_links_can_be_read_and_copied(tmp_path, files):
    (tmp_path / files["matrix"]).rename(tmp_path / "blob")
    (tmp_path / files["matrix"]).symlink_to("blob")
    write_bundle(tmp_path / "copy", "test", {}, read_bundle(tmp_path, "test").arrays)
    assert_holds(tmp_path / "copy", {}, ARRAYS)


def test_more_arrays_can_be_mapped_than_a_process_starts_with_files_for(tmp_path):
    write_bundle(tmp_path, "test", {}, dict.fromkeys(map(str, range(300)), ARRAYS["mask"]))
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    bundles._allow_many_open_files.cache_clear()
    try:
        assert len(read_bundle(tmp_path, "test").arrays) == 300
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
