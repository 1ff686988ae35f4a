"""The files of the Netflix Prize."""

from ensemble.data.netflix.reading import ProbeChoice, is_netflix_folder, read_netflix
from ensemble.data.netflix.writing import write_csv, write_netflix, write_submission

__all__ = [
    "ProbeChoice",
    "is_netflix_folder",
    "read_netflix",
    "write_csv",
    "write_netflix",
    "write_submission",
]
