"""Bell and Koren's global effects."""

from typing import Annotated, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from members.baselines.sums import sum_over_users
from members.contract import Cost, Member, Settings, Shape, Training
from members.data import DAY, NO_TIME, NO_TIMES, Interactions, Pairs, Probe, RatingMatrix, Side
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

# The covariates. All but the last are rows of a side's `traits`.
ONE, MEAN, SUPPORT, SPREAD, AGE = range(5)
# The columns of an effect's `lines`: it adds slope * (x - centre), with x - centre cut off at the reach.
SLOPE, CENTRE, REACH = range(3)
# The columns of an owner's sums over its ratings, where x is the covariate and r the residual.
_COUNT, _X, _XX, _R, _RX = range(5)
_MOMENTS = 5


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
    effects: int = Field(len(EFFECTS), ge=1, le=len(EFFECTS), description="Stop after this many effects.")
    shrinkage: tuple[Annotated[float, Field(ge=0)], ...] | None = Field(
        None,
        description="One number per effect. If it is not set, the probe chooses each; "
        "without a probe they suit data like Netflix's.",
    )

    @model_validator(mode="after")
    def _shrinks_every_effect(self) -> Self:
        if self.shrinkage is not None and not self.effects <= len(self.shrinkage) <= len(EFFECTS):
            raise ValueError(f"shrinkage needs one value for each of the {self.effects} effects")
        return self


class _Design(NamedTuple):
    """For each pair: whose slope applies, and what to find its covariate from."""

    owners: Ints
    sources: Ints
    times: Times
    traits: Floats  # by source
    first_times: Times  # by source; given only if the covariate is an age


@inline
def _covariate(n: int, design: _Design) -> np.float32:
    """Pair n's trait or age. NaN if that is not known."""
    if not len(design.first_times):
        return design.traits[design.sources[n]]
    since = design.first_times[design.sources[n]]
    if since == NO_TIME or design.times[n] == NO_TIME:
        return np.float32(np.nan)
    return np.sqrt(np.float32(max(0, int(np.int64(design.times[n]) - since)) // DAY))


@lean_kernel
def _add_moments(first: int, last: int, start: Longs, design: _Design, values: Floats, sums: DoubleMatrixOut) -> None:
    """Add the ratings of the users from `first` up to `last` to their owners' sums."""
    for n in range(start[first], start[last]):
        x = np.float64(_covariate(n, design))
        owner = design.owners[n]
        if not np.isnan(x):
            sums[owner, _COUNT] += 1
            sums[owner, _X] += x
            sums[owner, _XX] += x * x
            sums[owner, _R] += values[n]
            sums[owner, _RX] += values[n] * x


@lean_kernel
def _add_effect(first: int, last: int, design: _Design, lines: Matrix, sign: float, out: FloatsOut) -> None:
    for n in range(first, last):
        x = _covariate(n, design)
        owner = design.owners[n]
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
    """An effect's line for each of its owners. A side keeps those of the effects that it owns, in order."""
    owner = EFFECTS[number].owner
    earlier = [effect for effect in EFFECTS[:number] if effect.owner == owner]
    return state[f"{owner}_lines"][len(earlier)]


def _design(effect: Effect, state: State, pairs: Pairs) -> _Design:
    traits = state[f"{effect.source}_traits"]
    is_age = effect.covariate == AGE
    return _Design(
        owners=_keys(pairs, effect.owner),
        sources=_keys(pairs, effect.source),
        times=pairs.times,
        traits=traits[ONE if is_age else effect.covariate],
        first_times=state[f"{effect.source}_first_times"] if is_age else NO_TIMES,
    )


def _moments(design: _Design, start: Longs, values: Floats, n_owners: int) -> np.ndarray:
    """A row for each of the sums, and a column per owner."""
    return sum_over_users(_add_moments, start, (n_owners, _MOMENTS), start, design, values).T


def _applies(number: int, pairs: Pairs) -> bool:
    return pairs.dated or EFFECTS[number].covariate != AGE


def _add(number: int, state: State, pairs: Pairs, sign: float, out: FloatsOut) -> None:
    """Add an effect, times `sign`, to each pair's entry of `out`."""
    for_rows(_add_effect, len(pairs), _design(EFFECTS[number], state, pairs), _lines(state, number), sign, out)


def _describe(side: Side, ratings: RatingMatrix, pairs: Pairs, average: Floats | None = None) -> State:
    """A side's arrays before any effect is fitted. Those without ratings get the `average` traits."""
    keys = _keys(pairs, side)
    size = 1 + (ratings.n_users if side == "user" else ratings.n_items)
    rating_as_x = _Design(keys, np.arange(len(keys), dtype=np.int32), NO_TIMES, ratings.values, NO_TIMES)
    sums = _moments(rating_as_x, ratings.start, ratings.values, size)
    counts = sums[_COUNT]
    means = sums[_X] / np.maximum(counts, 1)
    mean_squares = sums[_XX] / np.maximum(counts, 1)

    traits = np.ones((AGE, size), np.float32)
    traits[MEAN] = means
    traits[SUPPORT] = np.sqrt(counts)
    traits[SPREAD] = np.sqrt(np.maximum(mean_squares - means**2, 0))
    if average is None:
        average = traits @ counts / max(1, len(keys))
    traits[:, counts == 0] = average[:, None]

    first_times = np.zeros(size, np.uint32)
    _find_first_times(keys, pairs.times, first_times)
    lines = np.zeros((_OWNED, size, 3), np.float32)
    return {f"{side}_traits": traits, f"{side}_first_times": first_times, f"{side}_lines": lines}


def _regress(number: int, state: State, start: Longs, pairs: Pairs, residuals: Floats) -> np.ndarray:
    """Set the effect's lines, unshrunk, and give the number of ratings behind each."""
    effect = EFFECTS[number]
    lines = _lines(state, number)
    sums = _moments(_design(effect, state, pairs), start, residuals, len(lines))
    centres = np.zeros(len(lines)) if effect.covariate == ONE else sums[_X] / np.maximum(sums[_COUNT], 1)
    variation = sums[_XX] - centres * sums[_X]
    covariation = sums[_RX] - centres * sums[_R]
    varies = variation > 1e-9 * sums[_XX]  # less is rounding
    lines[:, SLOPE] = np.divide(covariation, variation, out=np.zeros(len(lines)), where=varies)
    lines[:, CENTRE] = centres
    lines[:, REACH] = np.sqrt(variation * varies)
    return sums[_COUNT]


def _shrink(number: int, state: State, counts: np.ndarray, shrinkage: float) -> None:
    _lines(state, number)[:, SLOPE] *= counts / np.maximum(counts + shrinkage, 1)


def _best_shrinkage(number: int, state: State, counts: np.ndarray, pairs: Pairs, residuals: Floats) -> float:
    """The one that leaves least of the probe's residuals; the default where the probe cannot tell."""
    unshrunk = np.zeros(len(pairs), np.float32)
    _add(number, state, pairs, 1.0, unshrunk)
    owners = _keys(pairs, EFFECTS[number].owner) % len(counts)  # an unknown one is the last
    squares = np.bincount(owners, unshrunk * unshrunk, len(counts))
    products = np.bincount(owners, unshrunk * residuals, len(counts))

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
    deviation). The first ten are Bell and Koren's and the last two BigChaos's 13 and 14.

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
        ratings = training.ratings
        pairs = ratings.pairs()
        offset = np.array([ratings.mean], np.float32)
        state = {"offset": offset, **_describe("user", ratings, pairs), **_describe("item", ratings, pairs)}
        shrinkage = list(settings.shrinkage or (float(effect.shrinkage) for effect in EFFECTS[: settings.effects]))
        residuals = ratings.values - offset
        probe = None  # with residuals for values
        if settings.shrinkage is None and training.probe:
            probe = Probe(training.probe.pairs, training.probe.values - offset)
        for number in range(settings.effects):
            if not _applies(number, pairs):
                continue
            counts = _regress(number, state, ratings.start, pairs, residuals)
            if probe and _applies(number, probe.pairs):
                shrinkage[number] = _best_shrinkage(number, state, counts, probe.pairs, probe.values)
            _shrink(number, state, counts, shrinkage[number])
            _add(number, state, pairs, -1.0, residuals)
            if probe and _applies(number, probe.pairs):
                _add(number, state, probe.pairs, -1.0, probe.values)
        return cls(settings.model_copy(update={"shrinkage": tuple(shrinkage)}), ratings, state)

    @property
    def uses_times(self) -> bool:
        aged = [number for number, effect in enumerate(EFFECTS) if effect.covariate == AGE]
        return any(_lines(self.state, number)[:, SLOPE].any() for number in aged)

    def predict(self, pairs: Pairs) -> Floats:
        predictions = np.repeat(self.state["offset"], len(pairs))
        for number in range(self.settings.effects):
            if _applies(number, pairs):
                _add(number, self.state, pairs, 1.0, predictions)
        return predictions

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        pairs = ratings.pairs()
        residuals = ratings.values - self.state["offset"]
        state = self.state | _describe("user", ratings, pairs, average=self.state["user_traits"][:, -1])
        shrinkages = self.settings.shrinkage or ()
        for number, shrinkage in enumerate(shrinkages[: self.settings.effects]):
            effect = EFFECTS[number]
            if effect.covariate == AGE and not (pairs.dated and state["item_first_times"].any()):
                continue  # these ratings have no dates, or training had none
            if effect.owner == "user":
                counts = _regress(number, state, ratings.start, pairs, residuals)
                _shrink(number, state, counts, shrinkage)
            _add(number, state, pairs, -1.0, residuals)
        return self.with_users(ratings, **state)
