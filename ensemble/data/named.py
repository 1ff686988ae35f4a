"""Data sets by name. `ENSEMBLE_DATA` names their folder; what is absent and free to download is downloaded."""

import os
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ensemble.data.cache import cache_folder, cached
from ensemble.data.dataset import Dataset
from ensemble.data.netflix.files import Files
from ensemble.data.netflix.reading import ProbeChoice, read_netflix, with_source
from ensemble.data.ratings import Source
from ensemble.errors import InputError, MissingDataError, StorageError
from ensemble.storage.files import replacing


class Download(NamedTuple):
    address: str
    checksum: str

    @property
    def name(self) -> str:
        return self.address.rpartition("/")[2]


@dataclass(frozen=True)
class Named:
    credit: str
    count: int  # of its ratings: other data must never pass for it
    folder: str
    ratings: tuple[str, ...] = ()
    qualifying: str | None = None
    titles: str | None = None
    archive: Download | None = None  # a zip that holds the folder
    downloads: tuple[Download, ...] = ()  # the files themselves
    by_hand: str = ""  # how to get what is never downloaded
    encoding: str | None = None  # of the titles, if it is not UTF-8


_GROUPLENS = "GroupLens, University of Minnesota"
_MOVIELENS = "https://files.grouplens.org/datasets/movielens"
_ML_1M = Download(f"{_MOVIELENS}/ml-1m.zip", "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20")
_ML_100K = Download(f"{_MOVIELENS}/ml-100k.zip", "md5:0e33842e24a9c977be4e0107933c0723")
_ML_10M = Download(f"{_MOVIELENS}/ml-10m.zip", "md5:ce571fd55effeba0271552578f2648bd")
_ML_20M = Download(f"{_MOVIELENS}/ml-20m.zip", "md5:cd245b17a1ae2cc31bb14903e1204af3")
_ML_25M = Download(
    f"{_MOVIELENS}/ml-25m.zip", "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"
)
_ML_32M = Download(
    f"{_MOVIELENS}/ml-32m.zip", "sha256:e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee"
)
_JESTER = tuple(
    Download(f"https://eigentaste.berkeley.edu/dataset/archive/jester_dataset_1_{part}.zip", f"sha256:{checksum}")
    for part, checksum in (
        (1, "cb7841756ded125b15f3d95c9f8241224065e96354c132a46ae4214deeab7615"),
        (2, "4d312fd824d8c8cb2c9c952a7b1fb7c00d1f5fd3ece370f7285aa701d371748b"),
        (3, "7f548d3762d3506cf7cd37d8cb9e3adb67984a7da7aa2d2096d5e0b1b884758d"),
    )
)

DATA_SETS = {
    "movielens-1m": Named(
        _GROUPLENS, 1_000_209, "ml-1m", ("ratings.dat",), titles="movies.dat", archive=_ML_1M, encoding="cp1252"
    ),
    "movielens-100k": Named(
        _GROUPLENS, 100_000, "ml-100k", ("u.data",), titles="u.item", archive=_ML_100K, encoding="cp1252"
    ),
    "movielens-100k-u1": Named(
        _GROUPLENS, 80_000, "ml-100k", ("u1.base",), "u1.test", "u.item", _ML_100K, encoding="cp1252"
    ),
    "movielens-10m": Named(
        _GROUPLENS, 10_000_054, "ml-10M100K", ("ratings.dat",), titles="movies.dat", archive=_ML_10M
    ),
    "movielens-20m": Named(_GROUPLENS, 20_000_263, "ml-20m", ("ratings.csv",), titles="movies.csv", archive=_ML_20M),
    "movielens-25m": Named(_GROUPLENS, 25_000_095, "ml-25m", ("ratings.csv",), titles="movies.csv", archive=_ML_25M),
    "movielens-32m": Named(_GROUPLENS, 32_000_204, "ml-32m", ("ratings.csv",), titles="movies.csv", archive=_ML_32M),
    "jester": Named(
        "Goldberg, Roeder, Gupta and Perkins, UC Berkeley",
        4_136_360,
        "jester",
        tuple(download.name for download in _JESTER),
        downloads=_JESTER,
    ),
    "amazon-digital-music": Named(
        "McAuley et al., Amazon reviews of digital music",
        64_706,
        "amazon",
        ("digital_music.csv",),
        by_hand="Get the 5-core Digital Music reviews from McAuley et al.'s Amazon product data, and save their user, "
        "item, rating and time as digital_music.csv",
    ),
    "netflix": Named(
        "Netflix, Inc., the Netflix Prize",
        100_480_507,
        "netflix",
        by_hand="Its licence forbids passing it on. Get the Netflix Prize data, of which Kaggle has a copy, and put "
        "combined_data_1.txt to combined_data_4.txt (or the folder training_set), probe.txt and qualifying.txt",
    ),
}
NAMES = tuple(DATA_SETS)
RETRIES = 2  # of a download that fails or has the wrong checksum
NETFLIX_STAR_TOTAL = 362_160_883  # from the published counts of each rating


def data_folder() -> Path:
    return Path(os.environ.get("ENSEMBLE_DATA") or cache_folder() / "data").expanduser()


def load_named(name: str, probe: ProbeChoice = "probe10") -> Dataset:
    """A data set by its name, downloaded first if it is absent and free.

    Args:
        name: One of `NAMES`.
        probe: Which part of Netflix's probe to use. No other data set comes with one.
    """
    if name not in DATA_SETS:
        raise InputError(f"there is no data set {name!r}; the names are {', '.join(NAMES)}")
    named = DATA_SETS[name]
    folder = data_folder() / named.folder
    dataset = _load_netflix(named, folder, probe) if name == "netflix" else _load_files(name, named, folder)
    if len(dataset.ratings) != named.count:
        raise MissingDataError(
            f"{folder} has {len(dataset.ratings):,} ratings, but {name} has {named.count:,}; put the original files "
            "there, or give these by their path"
        )
    return with_source(dataset, Source(name, named.credit))


def _load_netflix(named: Named, folder: Path, probe: ProbeChoice) -> Dataset:
    files = Files.find(folder)
    if files.are_synthetic():
        raise MissingDataError(f"{folder} holds synthetic ratings, not netflix. {named.by_hand} in their place")
    if not (files.training and files.probe):
        raise _never_downloaded("netflix", named, folder)
    dataset = read_netflix(folder, probe)
    if dataset.ratings.values.sum(dtype=float) != NETFLIX_STAR_TOTAL:  # the count alone can be generated
        raise MissingDataError(f"{folder} holds other ratings than netflix's, or only some. {named.by_hand} there")
    return dataset


def _never_downloaded(name: str, named: Named, folder: Path) -> MissingDataError:
    return MissingDataError(f"{name} is absent or incomplete, and is never downloaded. {named.by_hand} in {folder}")


def _load_files(name: str, named: Named, folder: Path) -> Dataset:
    paths = [folder / file for file in named.ratings]
    if not all((folder / file).is_file() for file in (*named.ratings, named.qualifying) if file):
        if named.by_hand:
            raise _never_downloaded(name, named, folder)
        _fetch(name, named, folder)

    def read() -> Dataset:
        from ensemble.data.reading import read_ratings, read_titles
        from ensemble.data.reading.options import ReadOptions

        qualifying = read_ratings(folder / named.qualifying) if named.qualifying else None
        titles = {}
        if named.titles and (folder / named.titles).is_file():
            titles = read_titles(folder / named.titles, ReadOptions(encoding=named.encoding))
        return Dataset(read_ratings(paths), qualifying=qualifying, titles=titles)

    return cached(folder, paths, read) if name == "jester" else read()  # spreadsheets are slow


def _fetch(name: str, named: Named, folder: Path) -> None:
    import pooch

    downloads = (named.archive,) if named.archive else named.downloads
    target = folder.parent if named.archive else folder
    mirror = os.environ.get("ENSEMBLE_MIRROR", "").rstrip("/")
    store = pooch.create(
        target,
        base_url="",
        registry={download.name: download.checksum for download in downloads},
        urls={download.name: f"{mirror}/{download.name}" if mirror else download.address for download in downloads},
        retry_if_failed=RETRIES,
    )
    try:
        for download in downloads:
            store.fetch(download.name)
        if named.archive:
            _unpack(target / named.archive.name, named, folder)
    except (OSError, ValueError, StorageError) as error:  # ValueError: the wrong checksum
        addresses = " and ".join(download.address for download in downloads)
        pronoun = "it" if len(downloads) == 1 else "them"
        raise MissingDataError(
            f"{name} is not in {folder}, and could not be downloaded. "
            f"Get {addresses} by hand, and put {pronoun} in {target}, not unpacked. The cause: {error}"
        ) from error


def _unpack(path: Path, named: Named, folder: Path) -> None:
    """The ratings come last, so that they are never there without the rest."""
    with zipfile.ZipFile(path) as archive:
        for file in (named.titles, named.qualifying, *named.ratings):
            if file and not (folder / file).exists():
                with archive.open(f"{named.folder}/{file}") as packed, replacing(folder / file) as unpacked:
                    shutil.copyfileobj(packed, unpacked)
