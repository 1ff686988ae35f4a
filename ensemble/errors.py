"""Errors that are the user's to fix. The command shows their message, with no traceback."""

import sys
from pathlib import Path

NOT_SERVED = "can be scored and blended but not served, since it keeps more than NumPy arrays and plain values"


class EnsembleError(Exception):
    exit_status = 2


class InputError(EnsembleError, ValueError):
    """A file, key or argument is wrong. The message names it, and the remedy."""


class NoRatingsError(InputError):
    """A table has users and items, but no column of ratings."""


class MissingDataError(InputError):
    """A named data set is absent and could not be fetched. The message says how to get it."""


class StorageError(EnsembleError):
    """Something stored is damaged, or could not be written."""


class TrainingError(EnsembleError):
    """No model could be made, because members failed."""

    exit_status = 1


def described_error(error: BaseException) -> str:
    """An error from a user's own code, with the last line of theirs that it passed through."""
    import traceback

    ours = Path(__file__).parents[1]
    libraries = (sys.prefix, sys.base_prefix, "<", *(str(ours / name) for name in ("ensemble", "blend", "members")))
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(libraries)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {error}{place}"
