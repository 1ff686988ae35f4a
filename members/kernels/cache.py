"""numba's cache of compiled kernels, made so that it can only ever save time.

An entry that cannot be read is compiled again and replaced. One that cannot be written is compiled in every process.
"""

import contextlib
import functools
import logging
import pickle
from typing import Any

import xxhash
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.errors import NumbaWarning
from numba.core.serialize import dumps

COMPILING = "Compiling kernels for this machine. They are kept, so later runs start sooner."


@functools.cache
def say_compiling() -> None:
    """Log `COMPILING` at the level INFO, once in a process."""
    logging.getLogger("ensemble").info(COMPILING)


class _CheckedEntries(CompileResultCacheImpl):
    """Entries with a checksum. Damaged machine code would still load, and then crash the process."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        payload = dumps(super().reduce(compiled))
        return xxhash.xxh3_64_intdigest(payload), payload

    def rebuild(self, context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if xxhash.xxh3_64_intdigest(payload) != checksum:
            raise ValueError("the cached kernel is damaged")
        return super().rebuild(context, pickle.loads(payload))


class KernelCache(FunctionCache):
    """The cache of one kernel. Making it raises RuntimeError if there is no folder that can be written to."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled kernel, or None if it has to be compiled."""
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            compiled = None
            with contextlib.suppress(OSError):
                self.flush()
        if compiled is None:
            say_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Saving reads the index again, and that is still damaged if the disk was too full to replace it.
        try:
            super().save_overload(signature, compiled)
        except NumbaWarning:  # where warnings are errors: a kernel that numba can never cache is a fault of ours
            raise
        except Exception:
            return
