import os
from dataclasses import replace

import numpy as np
import pytest

from ensemble.data.cache import cache_folder, cached
from ensemble.data.ratings import Queries
from ensemble.data.synthetic import generate


class Origin:
    """A folder with one file, whose reads are counted."""

    def __init__(self, folder):
        folder.mkdir()
        self.file, self.reads = folder / "ratings.txt", 0
        self.file.write_text("one")
        self.dataset = generate(1000)

    def read(self):
        self.reads += 1
        return self.dataset

    def load(self):
        return cached(self.file.parent, [self.file], self.read)


@pytest.fixture
def origin(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Origin(tmp_path / "origin")


def plain(value):
    if hasattr(value, "__dataclass_fields__"):
        return type(value), {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    return (value.dtype, value.tolist()) if isinstance(value, np.ndarray) else value


def manifests():
    return list(cache_folder().rglob("manifest.json"))


@pytest.mark.parametrize("qualifying", ["rated", "unrated", "none"])
def test_a_second_load_reads_nothing_and_loses_nothing(origin, qualifying):
    asked = origin.dataset.qualifying
    parts = {"rated": asked, "unrated": Queries(asked.user_ids, asked.item_ids, asked.pairs), "none": None}
    ratings = replace(origin.dataset.ratings, unrated=asked.pairs.undated(), notes=("a note",))
    origin.dataset = replace(origin.dataset, ratings=ratings, qualifying=parts[qualifying])
    assert plain(origin.load()) == plain(origin.load()) == plain(origin.dataset)
    assert origin.reads == 1
    assert list(origin.file.parent.iterdir()) == [origin.file]


def test_a_changed_file_is_read_again_and_replaces_its_entry(origin):
    origin.load()
    files = len(list(cache_folder().rglob("*.npy")))
    os.utime(origin.file, (1, 1))
    origin.dataset = generate(1000, seed=1)
    assert plain(origin.load()) == plain(origin.dataset)
    origin.file.write_text("longer")
    os.utime(origin.file, (1, 1))
    origin.load()
    assert origin.reads == 3
    assert len(list(cache_folder().rglob("*.npy"))) == files


def test_entries_last_as_long_as_their_folders(origin, tmp_path):
    origin.load()
    Origin(tmp_path / "second").load()
    assert len(manifests()) == 2
    origin.file.parent.rename(tmp_path / "moved")
    Origin(tmp_path / "third").load()
    assert len(manifests()) == 2


def test_a_damaged_entry_is_made_again(origin):
    origin.load()
    largest = max(cache_folder().rglob("*.npy"), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-1] + b"\x7f")
    assert plain(origin.load()) == plain(origin.load()) == plain(origin.dataset)
    assert origin.reads == 2


def test_a_cache_that_cannot_be_written_is_done_without(origin, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert origin.load() is origin.dataset
