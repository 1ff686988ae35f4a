"""Bell and Koren's global effects."""

from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from members.baselines.sums import sum_over_users
from members.contract import Cost, Member, Settings, Shape, Training
from members.data import DAY, NO_TIME, NO_TIMES, Interactions, Pairs, RatingMatrix, Side
from members.kernels.jit import (
    DoubleMatrixOut,
    Floats,
    FloatsOut,
    Ints,
    Longs,
    Matrix,
    Times,
    TimesOut,
    inline,
    lean_kernel,
)
from members.kernels.scalars import clip
from members.kernels.threads import for_rows
from members.layout import Array, Layout, State

ONE, MEAN, SUPPORT, SPREAD, AGE = range(5)  # covariates; all but the last are rows of a side's `traits`
SLOPE, CENTRE, REACH = range(3)  # the columns of an effect's `lines`


class Effect(NamedTuple):
    owner: Side  # has one coefficient each
    source: Side  # has the covariate
    covariate: int
    shrinkage: float  # where there is no probe to choose it


EFFECTS = (
    Effect("item", "item", ONE, 25),
    Effect("user", "user", ONE, 7),
    Effect("user", "user", AGE, 550),
    Effect("user", "item", AGE, 150),
    Effect("item", "item", AGE, 4000),
    Effect("item", "user", AGE, 500),
    Effect("user", "item", MEAN, 90),
    Effect("user", "item", SUPPORT, 90),
    Effect("item", "user", MEAN, 50),
    Effect("item", "user", SUPPORT, 50),
    Effect("user", "item", SPREAD, 200),
    Effect("item", "user", SPREAD, 200),
)
_OWNED = sum(effect.owner == "user" for effect in EFFECTS)  # by either side
_SHRINKAGES = [float(f"{value:.2g}") for value in np.geomspace(1, 1e5, 26)]


class GlobalEffectsSettings(Settings):
    effects: int = Field(len(EFFECTS), ge=1, le=len(EFFECTS))  # the first so many
    shrinkage: tuple[Annotated[float, Field(ge=0)], ...] | None = None  # per effect; None leaves it to the probe

    @model_validator(mode="after")
    def _shrinks_every_effect(self) -> Self:
        if self.shrinkage is not None and not self.effects <= len(self.shrinkage) <= len(EFFECTS):
            raise ValueError(f"shrinkage needs one value for each of the {self.effects} effects")
        return self


@inline
def _covariate(n: int, sources: Ints, times: Times, traits: Floats, first_times: Times) -> np.float32:
    """Row n's trait or, given `first_times`, its age. NaN if that is not known."""
    if not len(first_times):
        return traits[sources[n]]
    since = first_times[sources[n]]
    if since == NO_TIME or times[n] == NO_TIME:
        return np.float32(np.nan)
    return np.sqrt(np.float32(max(0, int(np.int64(times[n]) - since)) // DAY))


@lean_kernel
def _add_moments(
    first: int,
    last: int,
    start: Longs,
    owners: Ints,
    sources: Ints,
    times: Times,
    traits: Floats,
    first_times: Times,
    values: Floats,
    sums: DoubleMatrixOut,
) -> None:
    for n in range(start[first], start[last]):
        x, owner = np.float64(_covariate(n, sources, times, traits, first_times)), owners[n]
        if not np.isnan(x):
            sums[owner, 0] += 1
            sums[owner, 1] += x
            sums[owner, 2] += x * x
            sums[owner, 3] += values[n]
            sums[owner, 4] += values[n] * x


@lean_kernel
def _add_effect(
    first: int,
    last: int,
    owners: Ints,
    sources: Ints,
    times: Times,
    traits: Floats,
    first_times: Times,
    lines: Matrix,
    sign: float,
    out: FloatsOut,
) -> None:
    for n in range(first, last):
        x, owner = _covariate(n, sources, times, traits, first_times), owners[n]
        if not np.isnan(x):
            reach = lines[owner, REACH]
            out[n] += np.float32(sign) * lines[owner, SLOPE] * clip(x - lines[owner, CENTRE], -reach, reach)


@lean_kernel
def _find_first_times(keys: Ints, times: Times, first_times: TimesOut) -> None:
    for n in range(len(times)):
        if times[n] != NO_TIME and (first_times[keys[n]] == NO_TIME or times[n] < first_times[keys[n]]):
            first_times[keys[n]] = times[n]


def _keys(pairs: Pairs, side: Side) -> Ints:
    return pairs.users if side == "user" else pairs.items


def _lines(state: State, number: int) -> np.ndarray:
    owner = EFFECTS[number].owner
    return state[f"{owner}_lines"][sum(effect.owner == owner for effect in EFFECTS[:number])]


def _rows(effect: Effect, state: State, pairs: Pairs) -> tuple[Any, ...]:
    """The kernels' arguments from `owners` to `first_times`."""
    keys = _keys(pairs, effect.owner), _keys(pairs, effect.source), pairs.times
    traits = state[f"{effect.source}_traits"]
    if effect.covariate == AGE:
        return *keys, traits[ONE], state[f"{effect.source}_first_times"]
    return *keys, traits[effect.covariate], NO_TIMES


def _applies(number: int, pairs: Pairs) -> bool:
    return pairs.dated or EFFECTS[number].covariate != AGE


def _add(number: int, state: State, pairs: Pairs, sign: float, out: FloatsOut) -> None:
    for_rows(_add_effect, len(pairs), *_rows(EFFECTS[number], state, pairs), _lines(state, number), sign, out)


def _describe(side: Side, ratings: RatingMatrix, pairs: Pairs, average: Floats | None = None) -> State:
    """A side's arrays before any effect is fitted. Those without ratings get the `average` traits."""
    keys, size = _keys(pairs, side), 1 + (ratings.n_users if side == "user" else ratings.n_items)
    rows = keys, np.arange(len(keys), dtype=np.int32), NO_TIMES, ratings.values, NO_TIMES  # x is the rating itself
    counts, sums, squares = sum_over_users(_add_moments, ratings.start, (size, 5), *rows, ratings.values).T[:3]
    means, mean_squares = sums / np.maximum(counts, 1), squares / np.maximum(counts, 1)
    spreads = np.sqrt(np.maximum(mean_squares - means**2, 0))
    traits = np.array([np.ones(size), means, np.sqrt(counts), spreads], np.float32)
    traits[:, counts == 0] = (traits @ counts / max(1, len(keys)) if average is None else average)[:, None]
    first_times = np.zeros(size, np.uint32)
    _find_first_times(keys, pairs.times, first_times)
    lines = np.zeros((_OWNED, size, 3), np.float32)
    return {f"{side}_traits": traits, f"{side}_first_times": first_times, f"{side}_lines": lines}


def _regress(number: int, state: State, start: Longs, pairs: Pairs, residuals: Floats) -> np.ndarray:
    """Set the effect's lines, unshrunk, and give the number of ratings behind each."""
    effect, lines = EFFECTS[number], _lines(state, number)
    sums = sum_over_users(_add_moments, start, (len(lines), 5), *_rows(effect, state, pairs), residuals)
    counts, x, xx, r, rx = sums.T
    centres = np.zeros(len(lines)) if effect.covariate == ONE else x / np.maximum(counts, 1)
    variation = xx - centres * x
    varies = variation > 1e-9 * xx  # less is rounding
    lines[:, SLOPE] = np.divide(rx - centres * r, variation, out=np.zeros(len(lines)), where=varies)
    lines[:, CENTRE], lines[:, REACH] = centres, np.sqrt(variation * varies)
    return counts


def _shrink(number: int, state: State, counts: np.ndarray, shrinkage: float) -> None:
    _lines(state, number)[:, SLOPE] *= counts / np.maximum(counts + shrinkage, 1)


def _best_shrinkage(number: int, state: State, counts: np.ndarray, pairs: Pairs, residuals: Floats) -> float:
    """The one that leaves least of the probe's residuals; the default where the probe cannot tell."""
    unshrunk = np.zeros(len(pairs), np.float32)
    _add(number, state, pairs, 1.0, unshrunk)
    owners = _keys(pairs, EFFECTS[number].owner) % len(counts)
    squares, products = (np.bincount(owners, unshrunk * other, len(counts)) for other in (unshrunk, residuals))

    def loss(shrinkage: float) -> float:
        kept = counts / (counts + shrinkage)
        return float(np.sum(kept * (kept * squares - 2 * products)))

    return min([float(EFFECTS[number].shrinkage), *_SHRINKAGES], key=loss)


class GlobalEffects(Member[GlobalEffectsSettings]):
    """The mean and twelve global effects (Bell and Koren, ICDM 2007), each fitted to what the earlier ones leave.

    An effect has a slope for each user or for each item, its owner, on a covariate x. Over the owner's n ratings:

        slope = sum(residual * x) / sum(x^2) * n / (n + shrinkage)        prediction += slope * x

    x is 1 for the two main effects. For the rest it is centred within the owner, and is an item's or user's age (the
    root of the whole days since its first rating), mean rating, support (the root of its count) or spread (standard
    deviation). `EFFECTS` has the order: the first ten are Bell and Koren's and the last two BigChaos's 13 and 14.

    A query's x is cut off at sqrt(sum(x^2)), which no training row exceeds, so that a slope found over two days is
    not carried on for years. Ratings and queries without a time skip the effects of age.
    """

    settings_class = GlobalEffectsSettings
    layout: ClassVar[Layout] = {
        "offset": Array("1"),
        **{f"{side}_traits": Array(f"{AGE} {side}s+1") for side in ("user", "item")},
        **{f"{side}_first_times": Array(f"{side}s+1", np.uint32) for side in ("user", "item")},
        **{f"{side}_lines": Array(f"{_OWNED} {side}s+1 3") for side in ("user", "item")},
    }

    @classmethod
    def cost(cls, settings: GlobalEffectsSettings, shape: Shape) -> Cost:
        return Cost(16 * shape.ratings + 300 * (shape.users + shape.items), 6e-9 * settings.effects * shape.ratings)

    @classmethod
    def fit(cls, settings: GlobalEffectsSettings, training: Training) -> Self:
        ratings, pairs = training.ratings, training.ratings.pairs()
        offset = np.array([ratings.mean], np.float32)
        state = {"offset": offset, **_describe("user", ratings, pairs), **_describe("item", ratings, pairs)}
        shrinkage = list(settings.shrinkage or (float(effect.shrinkage) for effect in EFFECTS[: settings.effects]))
        probe = training.probe if settings.shrinkage is None else None
        residuals, probe_residuals = ratings.values - offset, probe.values - offset if probe else offset[:0]
        for number in (number for number in range(settings.effects) if _applies(number, pairs)):
            counts = _regress(number, state, ratings.start, pairs, residuals)
            if probe and _applies(number, probe.pairs):
                shrinkage[number] = _best_shrinkage(number, state, counts, probe.pairs, probe_residuals)
            _shrink(number, state, counts, shrinkage[number])
            _add(number, state, pairs, -1.0, residuals)
            if probe and _applies(number, probe.pairs):
                _add(number, state, probe.pairs, -1.0, probe_residuals)
        return cls(settings.model_copy(update={"shrinkage": tuple(shrinkage)}), ratings, state)

    @property
    def uses_times(self) -> bool:
        aged = (number for number, effect in enumerate(EFFECTS) if effect.covariate == AGE)
        return any(_lines(self.state, number)[:, SLOPE].any() for number in aged)

    def predict(self, pairs: Pairs) -> Floats:
        predictions = np.repeat(self.state["offset"], len(pairs))
        for number in range(self.settings.effects):
            if _applies(number, pairs):
                _add(number, self.state, pairs, 1.0, predictions)
        return predictions

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        pairs, residuals = ratings.pairs(), ratings.values - self.state["offset"]
        state = {**self.state, **_describe("user", ratings, pairs, self.state["user_traits"][:, -1])}
        for number, shrinkage in enumerate((self.settings.shrinkage or ())[: self.settings.effects]):
            # An effect of age that training had no dates for stays out.
            if _applies(number, pairs) and (EFFECTS[number].covariate != AGE or state["item_first_times"].any()):
                if EFFECTS[number].owner == "user":
                    _shrink(number, state, _regress(number, state, ratings.start, pairs, residuals), shrinkage)
                _add(number, state, pairs, -1.0, residuals)
        return self.with_users(ratings, **state)
