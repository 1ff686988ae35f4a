"""Branch-free float32 functions and counter-based random numbers. Unlike libm's, they let a loop vectorise."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from members.kernels.jit import Times, inline

f32 = np.float32


@intrinsic
def _bits_of(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.int32))

    return types.int32(types.float32), emit


@intrinsic
def _float_from(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), emit


@inline
def clip(x: Any, low: Any, high: Any) -> Any:
    """The nearest value from `low` to `high`. NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


@inline
def first_at_or_after(times: Times, low: int, high: int, moment: int) -> int:
    """The first of the sorted rows `low` to `high` whose time is not before `moment`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if times[middle] < moment else (low, middle)
    return low


@inline
def exp(x: np.float32) -> np.float32:
    """To about 1e-6, relatively. The argument is clipped to ±80."""
    twos = clip(x, f32(-80), f32(80)) * f32(1.4426950409)
    whole = np.floor(twos + f32(0.5))
    r = (twos - whole) * f32(0.6931471806)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))) * _float_from((np.int32(whole) + 127) << 23)


@inline
def log(x: np.float32) -> np.float32:
    """For positive, normal x; to about 1e-7."""
    bits = _bits_of(x)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    mantissa = _float_from(bits - (twos << 23))
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    return f32(twos) * f32(0.6931471806) + s * (f32(2) + z * (f32(2 / 3) + z * (f32(2 / 5) + z * f32(2 / 7))))


@inline
def normal_cdf(x: np.float32) -> np.float32:
    """Abramowitz and Stegun's 26.2.17: to 1e-7, and to a few per cent relatively far into the lower tail."""
    t = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = f32(0.3989422804) * exp(f32(-0.5) * x * x) * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    return tail if x < 0 else f32(1) - tail


@inline
def normal_quantile(p: np.float32) -> np.float32:
    """Abramowitz and Stegun's 26.2.23: to 5e-4, which is ample for drawing samples."""
    tail = clip(p if p < f32(0.5) else f32(1) - p, f32(1e-35), f32(0.5))
    t = np.sqrt(f32(-2) * log(tail))
    above = f32(2.515517) + t * (f32(0.802853) + t * f32(0.010328))
    below = f32(1) + t * (f32(1.432788) + t * (f32(0.189269) + t * f32(0.001308)))
    return above / below - t if p < f32(0.5) else t - above / below


@inline
def random_bits(stream: int, counter: int) -> np.uint64:
    """Number `counter` of a SplitMix64 stream. Tied to a row or a rating, it cannot depend on the threads."""
    bits = np.uint64(stream) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_uniform(stream: int, counter: int) -> np.float32:
    """Strictly between 0 and 1."""
    return (f32(np.int32(random_bits(stream, counter) >> np.uint64(41))) + f32(0.5)) * f32(2.0**-23)


@inline
def random_normal(stream: int, counter: int) -> np.float32:
    """With mean 0 and variance 1."""
    return normal_quantile(random_uniform(stream, counter))


@inline
def random_below(stream: int, counter: int, bound: int) -> np.int64:
    """A whole number from 0 to `bound - 1`."""
    return np.int64(((random_bits(stream, counter) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


def random_stream(*keys: int) -> int:
    """The number of a stream of random numbers, for a kernel to draw from with `random_uniform` and the like.

    Args:
        *keys: The fit's seed, and then whatever sets this use of it apart, such as the epoch.

    Example:
        >>> random_stream(0, 1) == random_stream(0, 1) != random_stream(0, 2)
        True
    """
    return int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0] >> np.uint64(1))
