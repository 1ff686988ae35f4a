"""Which rows are held out. No choice here looks at a rating's value."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ensemble.data.ratings import Queries, Ratings
from ensemble.errors import InputError
from members.contract import Settings
from members.data import NO_TIME, Interactions, Pairs

Kind = Literal["random", "latest", "time", "new-users", "new-items"]
Size = float | datetime

FORECASTS: tuple[Kind, ...] = ("latest", "time")
COLD_STARTS: tuple[Kind, ...] = ("new-users", "new-items")

_MOST_PROBE_ROWS = 500_000
_FUTURE_SHARE = 0.1  # more than for gaps, since most of the newest rows come from new users or from a few busy ones
_FEWEST_FUTURE_ROWS = 30


class SplitSpec(Settings):
    """Which rows are held out, as the probe and as the qualifying set."""

    kind: Kind | None = Field(
        None,
        description="What the held-out rows imitate. It is `random`, or `latest` for Netflix's form, if not given.",
    )
    probe: Size | None = Field(None, description="The probe's size. It follows the size of the data if not given.")
    qualifying: Size = Field(0.0, description="The qualifying set's size.")
    probes: int = Field(1, ge=1, le=50, description="How many disjoint probes there are, each with fits of its own.")
    side_probes: bool = Field(False, description="Whether to hold out some gaps and some future rows as well.")
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="Make a run for each fold, with it as the qualifying set. "
        "With `time`, the folds are periods of the qualifying set, and each trains on all that came before it.",
    )
    fold: int | None = Field(None, ge=1, description="Run only this fold, counted from 1.")

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.probe is not None:
            self._check_size("probe", self.probe)
        if self.qualifying:
            self._check_size("qualifying", self.qualifying)
        if isinstance(self.probe, datetime) and self.probes > 1:
            raise ValueError("a probe that begins at a date leaves no room for more probes; give it as a share")
        if isinstance(self.probe, float) and self.probe < 1 and self.probe * self.probes > 1 + 1e-9:
            raise ValueError("probe times probes is more than all the rows")
        if self.folds and self.kind == "time" and not self.qualifying:
            raise ValueError("with kind: time, folds cut the qualifying set into periods, so give its size or its date")
        if self.folds and self.kind != "time" and (self.qualifying or self.kind == "latest"):
            raise ValueError("folds make random qualifying sets, so they go with neither qualifying nor latest")
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError("fold must be one of the folds")
        return self

    def _check_size(self, key: str, size: Size) -> None:
        if isinstance(size, datetime):
            if self.kind != "time":
                raise ValueError(f"{key} can be a date only with kind: time")
        elif size <= 0 or (size >= 1 and (size % 1 or self.kind not in (None, "random", "latest"))):
            raise ValueError(
                f"{key} is a share between 0 and 1; with kind: random or kind: latest it can be a whole number of "
                "ratings per user, and with kind: time a date"
            )

    @property
    def draws_qualifying_rows(self) -> bool:
        """Whether another seed or fold holds out other rows."""
        return bool(self.folds or (self.qualifying and self.kind not in FORECASTS))


class Role(IntEnum):
    """What a row is to one round of fitting."""

    TRAINING = 0
    PROBE = 1
    SIDE_GAP = 2
    SIDE_FUTURE = 3
    UNUSED = 4  # it is newer than the probe


def usual_probe_share(rows: int) -> float:
    """About 5%: more on small data, where the blender needs rows, and less on huge data, where it has plenty."""
    return float(min(0.2, max(0.05, 10_000 / rows), _MOST_PROBE_ROWS / rows))


def _has_dates(pairs: Pairs) -> bool:
    return pairs.dated and bool(pairs.times.any())


def usual_kind_for_lists(pairs: Pairs) -> Kind:
    """Lists are about the future wherever the dates can show one: most rows have a time, and not all the same."""
    times = pairs.times[pairs.times != NO_TIME]
    has_a_future = len(times) > len(pairs) / 2 and np.count_nonzero(times == times.max()) < len(times) / 2
    return "time" if has_a_future else "random"


def _check_dates(rows: Queries, kind: Kind) -> None:
    if not _has_dates(rows.pairs):
        raise InputError(f"a {kind} split needs dates, and the data has none")


def _places_from_the_end(rows: Queries, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row: 0 if its key is its user's highest, 1 if the next, and so on; and how many rows that user has."""
    grouped, order = Interactions.group(replace(rows.pairs, times=keys), len(rows.user_ids), len(rows.item_ids))
    ends = np.repeat(grouped.start[1:].astype(np.int32), grouped.user_counts)
    places = np.empty(len(rows), np.int32)
    places[order] = ends - np.arange(1, len(rows) + 1, dtype=np.int32)
    return places, grouped.user_counts.astype(np.int32)[rows.pairs.users]


def _order_within_users(rows: Queries, kind: Kind | None, rng: np.random.Generator) -> np.ndarray:
    if kind == "latest":
        _check_dates(rows, kind)
        return rows.pairs.times
    return rng.integers(1, 2**32, len(rows), np.uint32)


def _per_user(size: float, rows: Queries) -> int:
    return int(size) if size >= 1 else max(1, round(size * len(rows) / len(rows.user_ids)))


def _beginning(times: np.ndarray, size: Size) -> float:
    """The time from which on the newest share of the dated rows lie, or that of a date."""
    if isinstance(size, datetime):
        return max(size.replace(tzinfo=size.tzinfo or UTC).timestamp(), NO_TIME + 1)
    return float(np.quantile(times[times != NO_TIME], max(0, 1 - size)))


def _lots_of_owners(rows: Queries, kind: Kind | None, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Number the users, or the items, from 0 in a random order. Gives each row's number, and how many there are."""
    owners = rows.pairs.users if kind == "new-users" else rows.pairs.items
    present = np.flatnonzero(np.bincount(owners))
    if len(present) < 2:
        raise InputError(f"a {kind} split needs at least two {str(kind).removeprefix('new-')}")
    lots = np.zeros(present[-1] + 1, np.int32)
    lots[present] = rng.permutation(len(present))
    return lots[owners], len(present)


def _how_many(share: float, count: int) -> int:
    return int(np.clip(round(share * count), 1, count - 1))


def _period_starts(rows: Queries, spec: SplitSpec) -> np.ndarray:
    """When each fold of a time split begins. They have about equally many rows."""
    _check_dates(rows, "time")
    times = rows.pairs.times
    later = times[times >= _beginning(times, spec.qualifying)]
    folds = spec.folds or 1
    return np.append(np.quantile(later if len(later) else np.inf, np.arange(folds) / folds, method="lower"), np.inf)


def later_than_fold(rows: Queries, spec: SplitSpec) -> np.ndarray:
    """A mask of the rows that a fold of a time split neither trains on nor is judged on."""
    if not (spec.folds and spec.kind == "time"):
        return np.zeros(len(rows), bool)
    return rows.pairs.times >= _period_starts(rows, spec)[spec.fold or 1]


def qualifying_mask(rows: Queries, spec: SplitSpec, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    size = spec.qualifying
    if spec.folds and spec.kind == "time":
        has_begun = rows.pairs.times >= _period_starts(rows, spec)[(spec.fold or 1) - 1]
        return has_begun & ~later_than_fold(rows, spec)
    if spec.folds:
        lots = _lots_of_owners(rows, spec.kind, rng)[0] if spec.kind in COLD_STARTS else rng.permutation(len(rows))
        return lots % spec.folds == (spec.fold or 1) - 1
    if spec.kind == "time" or isinstance(size, datetime):
        _check_dates(rows, "time")
        return rows.pairs.times >= _beginning(rows.pairs.times, size)
    if spec.kind in COLD_STARTS:
        lots, count = _lots_of_owners(rows, spec.kind, rng)
        return lots < _how_many(size, count)
    if spec.kind == "latest" or size >= 1:
        places, counts = _places_from_the_end(rows, _order_within_users(rows, spec.kind, rng))
        return places < np.minimum(_per_user(size, rows), counts - 1)
    return rng.random(len(rows)) < size


def _probes_by_time(rows: Queries, size: Size, probes: int) -> np.ndarray:
    _check_dates(rows, "time")
    times = rows.pairs.times
    oldest = times.min(where=times != NO_TIME, initial=2**32 - 1)
    numbers = np.full(len(rows), probes, np.uint8)
    for number in reversed(range(probes)):
        beginning = _beginning(times, size if isinstance(size, datetime) else size * (number + 1))
        numbers[times >= max(beginning, int(oldest) + 1)] = number
    if not (numbers == 0).any():
        raise InputError("a time split needs rows both before and after the probe begins")
    return numbers


def probe_numbers(rows: Queries, spec: SplitSpec, seed: int) -> np.ndarray:
    """Each row's probe, counted from 0; `spec.probes` for a row that is in none. Later probes may be empty."""
    rng = np.random.default_rng([seed, 1])
    size = spec.probe or min(usual_probe_share(len(rows)), 1 / spec.probes)
    if spec.kind == "time" or isinstance(size, datetime):
        return _probes_by_time(rows, size, spec.probes)
    if spec.kind in COLD_STARTS:
        lots, count = _lots_of_owners(rows, spec.kind, rng)
        return np.minimum(lots // _how_many(size, count), spec.probes).astype(np.uint8)
    if spec.kind == "latest" or size >= 1:
        places, counts = _places_from_the_end(rows, _order_within_users(rows, spec.kind, rng))
        numbers = np.where(places < counts // 2, places // _per_user(size, rows), spec.probes)
        if not (numbers == 0).any():
            raise InputError("holding rows out user by user needs users with two ratings or more")
        return np.minimum(numbers, spec.probes).astype(np.uint8)
    each = _how_many(size, len(rows))
    chosen = rng.choice(len(rows), min(each * spec.probes, len(rows)), replace=False)
    numbers = np.full(len(rows), spec.probes, np.uint8)
    numbers[chosen] = np.arange(len(chosen)) // each
    return numbers


def _add_side_future(roles: np.ndarray, pairs: Pairs) -> None:
    """The newest rows of all, unless they are too few to tell anything, or too many because they share a time."""
    if not _has_dates(pairs):
        return
    share = min(_FUTURE_SHARE, _MOST_PROBE_ROWS / len(pairs))
    is_future = pairs.times >= _beginning(pairs.times, share)
    leaves_a_probe = (roles[~is_future] == Role.PROBE).any()
    if leaves_a_probe and _FEWEST_FUTURE_ROWS <= np.count_nonzero(is_future) <= 2 * share * len(pairs):
        roles[is_future] = Role.SIDE_FUTURE


def _add_side_gaps(roles: np.ndarray, seed: int) -> None:
    training = np.flatnonzero(roles == Role.TRAINING)
    count = math.floor(usual_probe_share(len(roles)) * len(training) / 2)
    roles[np.random.default_rng([seed, 3]).choice(training, count, replace=False)] = Role.SIDE_GAP


def probe_roles(rows: Queries, spec: SplitSpec, seed: int) -> Iterator[np.ndarray]:
    """For each probe, every row's `Role`. The side probes go with the first."""
    numbers = probe_numbers(rows, spec, seed)
    for number in range(spec.probes):
        roles = (numbers == number).astype(np.uint8)
        if spec.kind in FORECASTS:
            roles[numbers < number] = Role.UNUSED
        if number == 0 and spec.side_probes and spec.kind != "time":
            _add_side_future(roles, rows.pairs)
        # Members choose their epochs on pairs that they know, so a probe of new users or items never stands alone.
        if number == 0 and (spec.kind in COLD_STARTS or (spec.side_probes and spec.kind in FORECASTS)):
            _add_side_gaps(roles, seed)
        if (roles == Role.PROBE).any() and (roles == Role.TRAINING).any():
            yield roles


def known_beside(events: Pairs, held: Pairs, kind: Kind | None) -> np.ndarray:
    """A mask of the events that a fit may see when these rows are held out: none from their future, or a new one's."""
    if kind == "new-users":
        return ~np.isin(events.users, held.users)
    if kind == "new-items":
        return ~np.isin(events.items, held.items)
    if kind not in FORECASTS or not (events.dated and held.dated and len(held)):
        return np.ones(len(events), bool)
    if kind == "time":
        return events.times < held.times.min()
    first_held = np.full(max(events.users.max(), held.users.max()) + 1, 2**32 - 1, np.uint32)
    np.minimum.at(first_held, held.users, held.times)
    return events.times <= first_held[events.users]


def without_unused_ids(ratings: Ratings) -> Ratings:
    """As if just these rows had been read, so that the rows held out leave no trace in the model."""
    rated = ratings.pairs
    unrated = ratings.unrated
    user_ids, users = ratings.user_ids.renumbered(np.concatenate([rated.users, unrated.users]))
    item_ids, items = ratings.item_ids.renumbered(np.concatenate([rated.items, unrated.items]))
    return replace(
        ratings,
        user_ids=user_ids,
        item_ids=item_ids,
        pairs=Pairs(users[: len(rated)], items[: len(rated)], rated.times),
        unrated=Pairs(users[len(rated) :], items[len(rated) :], unrated.times),
    )
