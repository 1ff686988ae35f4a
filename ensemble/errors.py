"""Errors that are the user's to fix. The command shows their message, with no traceback."""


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
