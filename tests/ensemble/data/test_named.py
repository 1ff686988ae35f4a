import functools
import hashlib
import http.server
import json
import shutil
import threading
import zipfile
from dataclasses import replace

import pytest

import ensemble
from ensemble.data import marker, named
from ensemble.data.named import DATA_SETS, Download, load_named
from ensemble.data.netflix import write_netflix
from ensemble.data.synthetic import generate
from ensemble.errors import InputError, MissingDataError
from support import SHARED_DATA, needs_shared_data

MADE_UP = {
    "ml-1m/ratings.dat": "1::10::5::978300760\n1::20::3::978302109\n2::10::4::978301968\n",
    "ml-1m/movies.dat": "10::First (1995)::Comedy\n20::Second (1996)::Drama\n",
    "../outside.txt": "never unpacked",
}


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every download goes here, on loopback."""
    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.folder, server.asked = folder, []
        monkeypatch.setenv("ENSEMBLE_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("ENSEMBLE_DATA", str(tmp_path / "data"))
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)  # between tries
    return tmp_path / "data"


@pytest.fixture
def archive(server, monkeypatch):
    """Three made-up ratings stand in for MovieLens 1M."""
    path = server.folder / "ml-1m.zip"
    with zipfile.ZipFile(path, "w") as file:
        for name, text in MADE_UP.items():
            file.writestr(name, text)
    real = DATA_SETS["movielens-1m"]
    download = Download(real.archive.address, f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")
    monkeypatch.setitem(DATA_SETS, "movielens-1m", replace(real, count=3, archive=download))
    return path


def test_an_absent_data_set_is_downloaded_once(server, archive, data):
    for _ in range(2):
        dataset = load_named("movielens-1m")
        assert dataset.ratings.values.tolist() == [5, 3, 4]
        assert dataset.titles == {"10": "First (1995)", "20": "Second (1996)"}
        assert dataset.ratings.source.name == "movielens-1m"
        assert "GroupLens" in dataset.ratings.source.credit
    assert server.asked == ["/ml-1m.zip"]
    assert not list(data.parent.rglob("outside.txt"))


def test_the_folder_is_in_the_cache_unless_named(archive, tmp_path, monkeypatch):
    monkeypatch.delenv("ENSEMBLE_DATA")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    load_named("movielens-1m")
    assert (tmp_path / "cache/mf-ensemble/data/ml-1m/ratings.dat").is_file()


def test_a_download_with_the_wrong_checksum_is_not_kept(archive, data):
    archive.write_bytes(archive.read_bytes() + b"more")
    with pytest.raises(MissingDataError, match="does not match"):
        load_named("movielens-1m")
    assert not list(data.iterdir())


def test_a_failed_download_says_where_to_put_the_file_and_that_works(server, archive, data, tmp_path):
    by_hand = archive.rename(tmp_path / archive.name)
    with pytest.raises(MissingDataError, match=rf"Get https://files\S+/ml-1m\.zip by hand, and put it in {data},"):
        load_named("movielens-1m")
    shutil.copy(by_hand, data)
    assert len(load_named("movielens-1m").ratings) == 3
    assert len(server.asked) == 1 + named.RETRIES


def test_a_download_is_tried_again(server, archive, monkeypatch, tmp_path):
    aside = archive.rename(tmp_path / archive.name)
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: shutil.copy(aside, archive))
    assert len(load_named("movielens-1m").ratings) == 3
    assert len(server.asked) == 2


CSV_LAYOUT = {
    "ratings.csv": "userId,movieId,rating,timestamp\r\n1,10,4.5,944249077\r\n2,10,0.5,944250228\r\n",
    "movies.csv": 'movieId,title,genres\r\n10,"Léon, le (1995)",Comedy|Drama\r\n',
    "tags.csv": "userId,movieId,tag,timestamp\r\n",
}
DAT_LAYOUT = {
    "ratings.dat": "1::10::4.5::944249077\n2::10::0.5::944250228\n",
    "movies.dat": "10::Léon, le (1995)::Comedy|Drama\n",
    "split_ratings.sh": "#!/bin/sh\n",
}


@pytest.mark.parametrize(
    ("size", "folder", "layout"),
    [("10m", "ml-10M100K", DAT_LAYOUT), *((size, f"ml-{size}", CSV_LAYOUT) for size in ("20m", "25m", "32m"))],
)
def test_the_larger_movielens_sets_on_invented_archives(server, monkeypatch, size, folder, layout):
    path = server.folder / f"ml-{size}.zip"
    with zipfile.ZipFile(path, "w") as file:
        for name, text in layout.items():
            file.writestr(f"{folder}/{name}", text)
    real = DATA_SETS[f"movielens-{size}"]
    download = Download(real.archive.address, f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")
    monkeypatch.setitem(DATA_SETS, f"movielens-{size}", replace(real, count=2, archive=download))
    dataset = load_named(f"movielens-{size}")
    assert dataset.ratings.values.tolist() == [4.5, 0.5]
    assert dataset.ratings.pairs.times.tolist() == [944249077, 944250228]
    assert dataset.titles == {"10": "Léon, le (1995)"}


def test_the_record_on_movielens_10m_is_not_run_without_the_data(tmp_path):
    ensemble.reproduce("movielens-10m", tmp_path / "run")
    [target] = json.loads((tmp_path / "run" / "results.json").read_text())["targets"]
    assert (target["expected"], target["status"]) == (0.7485, "not-run")


def test_a_folder_that_cannot_be_written_gets_the_same_advice(archive, data):
    data.write_text("a file where the folder should be")
    with pytest.raises(MissingDataError, match="by hand"):
        load_named("movielens-1m")


def test_other_ratings_do_not_pass_for_a_named_set(data):
    (data / "ml-1m").mkdir(parents=True)
    (data / "ml-1m/ratings.dat").write_text(MADE_UP["ml-1m/ratings.dat"])
    with pytest.raises(MissingDataError, match="has 3 ratings, but movielens-1m has 1,000,209"):
        load_named("movielens-1m")


@pytest.mark.parametrize(("name", "folder"), [("netflix", "netflix"), ("amazon-digital-music", "amazon")])
def test_some_are_never_downloaded(server, data, name, folder):
    with pytest.raises(MissingDataError, match=f"never downloaded.* in {data / folder}"):
        load_named(name)
    assert not server.asked


def test_only_netflix_s_own_ratings_pass_for_netflix(data, monkeypatch):
    synthetic = generate(2000)
    write_netflix(synthetic, data / "netflix")
    monkeypatch.setitem(DATA_SETS, "netflix", replace(DATA_SETS["netflix"], count=2000))
    with pytest.raises(MissingDataError, match="holds synthetic ratings"):
        load_named("netflix")
    (data / "netflix" / marker.MARKER).unlink()
    with pytest.raises(MissingDataError, match="holds other ratings"):
        load_named("netflix")
    monkeypatch.setattr(named, "NETFLIX_STAR_TOTAL", synthetic.ratings.values.sum())
    dataset = load_named("netflix", probe="all")
    assert (dataset.qualifying.source.name, len(dataset.probe_rows)) == ("netflix", len(synthetic.probe_rows))


def test_an_unknown_name_lists_the_names():
    with pytest.raises(InputError, match=r"'ml-1m'.*movielens-1m"):
        load_named("ml-1m")


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("movielens-1m", (6040, 3706, 0, 3883)),
        ("movielens-100k", (943, 1682, 0, 1682)),
        ("movielens-100k-u1", (943, 1650, 20_000, 1682)),
        ("amazon-digital-music", (5541, 3568, 0, 0)),
    ],
)
def test_the_real_files_load(server, monkeypatch, name, shape):
    monkeypatch.setenv("ENSEMBLE_DATA", str(SHARED_DATA))
    dataset = load_named(name)
    ratings = dataset.ratings
    assert (len(ratings.user_ids), len(ratings.item_ids), len(dataset.qualifying or ()), len(dataset.titles)) == shape
    assert not server.asked


@needs_shared_data
def test_jester_downloads_with_its_real_checksums_and_is_read_once(server, monkeypatch):
    shutil.copytree(SHARED_DATA / "jester", server.folder, dirs_exist_ok=True, copy_function=shutil.copy)
    first = load_named("jester").ratings
    assert (len(first.user_ids), len(first.item_ids), len(server.asked)) == (73_421, 100, 3)
    monkeypatch.setattr("ensemble.data.reading.read_ratings", None)
    assert (load_named("jester").ratings.values == first.values).all()
