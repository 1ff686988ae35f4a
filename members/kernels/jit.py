"""The decorators that compile kernels, and the array types of their signatures.

A kernel has one signature, which its annotations give. A parameter, or a field of a `NamedTuple` that a kernel takes,
is `int`, `float`, `np.float32`, `bool`, one of the array types below, or another such `NamedTuple`.

numba's cache notices edits to a kernel's own file only. Cache entries are therefore also keyed by the sources of this
package, and **compiled code that two files share must live here**.
"""

import functools
import inspect
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, cast, get_type_hints

import numpy as np
import xxhash
from numba import njit, typeof, types
from numba.extending import typeof_impl
from numpy.typing import NDArray

from members.kernels.cache import KernelCache, say_compiling

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

CHECK_BOUNDS = os.environ.get("ENSEMBLE_CHECK_BOUNDS") == "1"

# Sums may be reordered so that loops vectorise, but NaN and infinity keep their meaning: divergence must show.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "boundscheck": CHECK_BOUNDS}
_SCALARS = {int: types.int64, float: types.float64, np.float32: types.float32, bool: types.boolean}
_COMPILING = threading.Lock()


def _array(dtype: Any, dimensions: int = 1, writable: bool = False) -> Any:
    return types.Array(dtype, dimensions, "C", readonly=not writable)


# All are C-contiguous. A kernel may write only to those that end in `Out`.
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


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        return _tuple_type(annotation)
    return annotation.__metadata__[0]


@functools.cache
def _tuple_type(tuple_class: Any) -> Any:
    """The type that a NamedTuple's annotations declare. From now on numba gives that type to every instance.

    Left alone, it would take a tuple with a writable array for another type than one with a read-only array.
    """
    annotations = get_type_hints(tuple_class, include_extras=True)
    field_types = [_numba_type(annotations[name]) for name in tuple_class._fields]
    declared = types.BaseTuple.from_types(field_types, tuple_class)

    @typeof_impl.register(tuple_class)
    def check_fields(instance: Any, _: Any) -> Any:
        """numba remembers the answer for each combination of types, so later calls skip this."""
        for name, value, wanted in zip(tuple_class._fields, instance, field_types, strict=True):
            given = typeof(value)
            if not _converts(given, wanted):
                raise TypeError(f"{tuple_class.__name__}.{name} must be {wanted}, not {given}")
        return declared

    return declared


def _converts(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, types.Array):
        return given in (wanted, wanted.copy(readonly=False))
    if isinstance(wanted, types.Float):
        return isinstance(given, types.Float | types.Integer)
    if isinstance(wanted, types.Integer):
        return isinstance(given, types.Integer)
    return bool(given == wanted)


def _field_names(numba_type: Any) -> list[str]:
    """A NamedTuple's fields, with those of the tuples within it."""
    names = []
    if isinstance(numba_type, types.BaseNamedTuple):
        for name, field_type in zip(numba_type.fields, numba_type.types, strict=True):
            names += [name, *_field_names(field_type)]
    return names


@functools.cache
def _shared_sources_hash() -> int:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return xxhash.xxh32_intdigest(b"".join(path.read_bytes() for path in sources), seed=CHECK_BOUNDS)


def _cache_name(function: Any, signature: tuple[Any, ...]) -> str:
    """The name decides the cache file. With a file for each variant, processes that compile at once cannot mix them up.

    The order of a tuple's fields counts too, since another file may define it.
    """
    constants = [str(cell.cell_contents) for cell in function.__closure__ or ()]
    fields = str([_field_names(numba_type) for numba_type in signature])
    version = xxhash.xxh32_hexdigest(fields.encode(), seed=_shared_sources_hash())
    return "_".join([function.__name__, *constants, version])


def _compile(function: Any, options: dict[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    signature = tuple(_numba_type(parameter.annotation) for parameter in parameters)
    function.__qualname__ = _cache_name(function, signature)
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS, **options)(function)
    try:
        dispatcher._cache = KernelCache(function)
    except RuntimeError:  # no folder can be written to: compile in every process
        say_compiling()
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
    """Make a function into a kernel: compiled on first use for its annotated types, cached, and free of the GIL.

    Args:
        function: A function that numba can compile, with every parameter annotated. It may close over numbers and
            booleans, which become compile-time constants.

    Returns:
        The kernel, for Python to call. It checks the types of its arguments, but no bounds.

    Example:
        >>> from typing import NamedTuple
        >>> class Line(NamedTuple):
        ...     slopes: Floats
        ...     intercept: float
        >>> @kernel
        ... def evaluate(line: Line, x: float, out: FloatsOut) -> None:
        ...     for n in range(len(out)):
        ...         out[n] = line.slopes[n] * x + line.intercept
        >>> out = np.empty(2, np.float32)
        >>> evaluate(Line(np.float32([1, 2]), 0.5), 3, out)
        >>> out
        array([3.5, 6.5], dtype=float32)
    """
    return _compiled_on_first_call(function)


def lean_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """As `kernel`, for a function that allocates nothing. It compiles sooner, and counts no references in its loops."""
    return _compiled_on_first_call(function, _nrt=False)


def inline(function: F) -> F:
    """Make a function into a helper for kernels to call. It can neither allocate nor return an array."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, njit(**options, **_OPTIONS)(function))
