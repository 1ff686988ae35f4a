"""Whatever a user gives as ratings: what `reading` takes, or a folder of Netflix's files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ensemble.data import marker
from ensemble.data.ratings import Ratings
from ensemble.data.reading import read_ratings
from ensemble.data.reading.options import DEFAULTS, ReadOptions
from ensemble.errors import InputError
from ensemble.validation import checking


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    """Options by name, checked."""
    with checking(ReadOptions):
        return ReadOptions(**given) if given else DEFAULTS


def open_ratings(source: Any, options: Mapping[str, Any]) -> tuple[Ratings, Sequence[Mapping[str, Any]]]:
    """The ratings, and how each file was understood."""
    checked = read_options(options)
    if isinstance(source, Ratings) and options:
        raise InputError(f"These ratings have been read already, so the option {next(iter(options))} does not apply")
    if isinstance(source, str | os.PathLike) and Path(source).is_dir() and not options:
        from ensemble.data.netflix import is_netflix_folder, read_netflix

        if is_netflix_folder(Path(source)):
            return read_netflix(Path(source)).ratings, []
    ratings = read_ratings(source, checked)
    if any("format" in file and marker.is_synthetic(Path(file["name"])) for file in ratings.files):
        ratings = replace(ratings, source=marker.SYNTHETIC)
    return ratings, ratings.files
