"""What Netflix's files are called."""

import re
from dataclasses import dataclass
from pathlib import Path

from ensemble.data import marker

PER_MOVIE_FOLDER = "training_set"
PROBE_FILE = "probe.txt"
QUALIFYING_FILE = "qualifying.txt"
JUDGING_FILE = "judging.txt"
TITLES_FILE = "movie_titles.txt"

_COMBINED = re.compile(r"combined_data_\d+\.txt")
_PER_MOVIE = re.compile(r"mv_\d+\.txt")


def _listing(folder: Path | None) -> dict[str, Path]:
    """By lower-case name, in order. Empty for what is no folder."""
    paths = {path.name.lower(): path for path in folder.glob("*")} if folder else {}
    return dict(sorted(paths.items()))


def _matching(pattern: re.Pattern[str], listing: dict[str, Path]) -> list[Path]:
    return [path for name, path in listing.items() if pattern.fullmatch(name)]


@dataclass(frozen=True)
class Files:
    training: list[Path]
    probe: Path | None
    qualifying: Path | None
    judging: Path | None
    titles: Path | None

    @staticmethod
    def find(folder: Path) -> "Files":
        listing = _listing(folder)
        training = (
            _matching(_COMBINED, listing)
            or _matching(_PER_MOVIE, listing)
            or _matching(_PER_MOVIE, _listing(listing.get(PER_MOVIE_FOLDER)))
        )
        titles = listing.get(TITLES_FILE) or listing.get("movie_titles.csv")
        return Files(training, listing.get(PROBE_FILE), listing.get(QUALIFYING_FILE), listing.get(JUDGING_FILE), titles)

    def _beside_training(self) -> list[Path]:
        return [path for path in (self.probe, self.qualifying, self.judging, self.titles) if path]

    def present(self) -> list[Path]:
        return self.training + self._beside_training()

    def are_synthetic(self) -> bool:
        return any(map(marker.is_synthetic, self.training[:1] + self._beside_training()))
