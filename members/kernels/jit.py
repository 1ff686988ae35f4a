"""The decorators that compile kernels, and the array types of their signatures.

numba's cache notices edits to a kernel's own file only. Cache entries are therefore also keyed by the sources of this
package, and **compiled code that two files share must live here**.
"""

import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast

import numpy as np
import xxhash
from numba import njit, types
from numpy.typing import NDArray

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

CHECK_BOUNDS = os.environ.get("ENSEMBLE_CHECK_BOUNDS") == "1"

# Sums may be reordered so that loops vectorise, but NaN and infinity keep their meaning: divergence must show.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "boundscheck": CHECK_BOUNDS}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_COMPILING = threading.Lock()


def _array(dtype: Any, dimensions: int = 1, writable: bool = False) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=not writable)


# A read-only parameter accepts writable arrays too, so one signature serves Ray's and memory-mapped arrays alike.
Floats = Annotated[NDArray[np.float32], _array(types.float32)]
FloatsOut = Annotated[NDArray[np.float32], _array(types.float32, writable=True)]
Matrix = Annotated[NDArray[np.float32], _array(types.float32, 2)]
MatrixOut = Annotated[NDArray[np.float32], _array(types.float32, 2, writable=True)]
Doubles = Annotated[NDArray[np.float64], _array(types.float64)]
DoublesOut = Annotated[NDArray[np.float64], _array(types.float64, writable=True)]
DoubleMatrix = Annotated[NDArray[np.float64], _array(types.float64, 2)]
DoubleMatrixOut = Annotated[NDArray[np.float64], _array(types.float64, 2, writable=True)]
Ints = Annotated[NDArray[np.int32], _array(types.int32)]
IntsOut = Annotated[NDArray[np.int32], _array(types.int32, writable=True)]
IntMatrix = Annotated[NDArray[np.int32], _array(types.int32, 2)]
IntMatrixOut = Annotated[NDArray[np.int32], _array(types.int32, 2, writable=True)]
Longs = Annotated[NDArray[np.int64], _array(types.int64)]
LongsOut = Annotated[NDArray[np.int64], _array(types.int64, writable=True)]
LongMatrixOut = Annotated[NDArray[np.int64], _array(types.int64, 2, writable=True)]
Times = Annotated[NDArray[np.uint32], _array(types.uint32)]
TimesOut = Annotated[NDArray[np.uint32], _array(types.uint32, writable=True)]
Bytes = Annotated[NDArray[np.uint8], _array(types.uint8)]
BytesOut = Annotated[NDArray[np.uint8], _array(types.uint8, writable=True)]


@functools.cache
def _shared_sources_hash() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return xxhash.xxh32_hexdigest(b"".join(path.read_bytes() for path in sources), seed=CHECK_BOUNDS)


def _compile(function: Any, options: dict[str, Any]) -> Any:
    annotations = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    signature = tuple(_SCALARS.get(annotation) or annotation.__metadata__[0] for annotation in annotations)
    # The name decides the cache file. With a file for each variant, processes that compile at once cannot mix them up.
    constants = [cell.cell_contents for cell in function.__closure__ or ()]
    function.__qualname__ = "_".join(map(str, [function.__name__, *constants, _shared_sources_hash()]))
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in every process
        dispatcher.enable_caching()
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _compiled_on_first_call(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    dispatcher: Any = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal dispatcher
        if dispatcher is None:
            with _COMPILING:
                dispatcher = dispatcher or _compile(function, options)
        return dispatcher(*args, **kwargs)

    return call


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A function for Python to call: compiled on first use for its annotated types, cached, and free of the GIL.

    It may close over numbers and booleans, which become compile-time constants.
    """
    return _compiled_on_first_call(function)


def lean_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that allocates nothing, and so has no reference counting in its loops."""
    return _compiled_on_first_call(function, _nrt=False)


def inline(function: F) -> F:
    """A helper for kernels to call. It can neither allocate nor return an array."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(**options, **_OPTIONS)(function))
