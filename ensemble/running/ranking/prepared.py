"""The data of a ranking run: its stages, and the items that each user went on to pick."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blend.ranking.features import row_counts
from ensemble.data.catalogue import Catalogue
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.scale import Scale
from ensemble.data.splits import FORECASTS, Role
from ensemble.errors import InputError
from ensemble.experiment.schema import Experiment
from ensemble.running.splitting import roles_by_probe, rows_to_split, take_rows
from ensemble.running.stages import REFIT, TrainingData, probe_stage_name, unknown_share
from ensemble.scheduling.stage import Stage, StoredStage
from ensemble.storage.arrays import arrays_of
from ensemble.storage.bundles import digest
from ensemble.storage.results import Data
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Ints

_MOST_PROBE_USERS = 5000  # of each probe, unless a blend asks for more


class Asked(NamedTuple):
    """The users whose lists are judged: those with training rows and a relevant held-out item."""

    stage: StoredStage  # whose members make the lists
    users: Ints
    relevant: Interactions  # its k-th user is `users[k]`; an item may be UNKNOWN
    rows: Queries  # the same pairs with their ids, in the same order


@dataclass(frozen=True)
class Prepared:
    users: Catalogue
    items: Catalogue
    scale: Scale | None
    probes: list[Asked]
    qualifying: Asked | None
    served_stage: StoredStage
    unserved: Interactions | None  # without a refit: the probe's rows, which its users have met all the same
    data: Data


def _relevant_rows(held: Ratings, experiment: Experiment, scale: Scale | None) -> Queries:
    """Every event, and the ratings that say that the user liked the item."""
    liked = experiment.liked
    if liked is None:  # a latest split asks for the very next item, whatever the user then makes of it
        liked = scale.liked if scale and experiment.split.kind != "latest" else "any"
    rated = held.pairs if liked == "any" else held.pairs.take(held.values >= np.float32(liked))
    return Queries(held.user_ids, held.item_ids, rated.followed_by(held.unrated))


def _judged_users(pairs: Pairs, stage: Stage, most_users: int | None, seed: int) -> Ints:
    users = np.unique(pairs.users)
    users = users[row_counts(stage.ratings, stage.unrated, users) > 0]
    return np.sort(np.random.default_rng([seed, 5]).permutation(users)[:most_users])


def _asked(rows: Queries, pairs: Pairs, users: Ints, stored: StoredStage) -> Asked:
    """`pairs` are the rows in the stage's positions."""
    kept = np.flatnonzero(np.isin(pairs.users, users))
    numbers = np.searchsorted(users, pairs.users[kept]).astype(np.int32)
    relevant, order = Interactions.group(Pairs(numbers, pairs.items[kept]), len(users), stored.shape.items)
    return Asked(stored, users, relevant, rows.take(kept[order]))


class _StageWriter:
    def __init__(self, training: TrainingData, experiment: Experiment, cache: Path, prefix: str) -> None:
        self.training = training
        self.experiment = experiment
        self.cache = cache
        self.prefix = prefix
        self.qualifying: Asked | None = None
        self.rows: dict[str, int] = {}
        self.unknown_share: dict[str, float] = {}

    def _stage(self, ratings: RatingMatrix, events: RatingMatrix) -> Stage:
        forecasting = self.experiment.split.kind in FORECASTS
        return Stage(ratings, events, {}, None, forecasting, transductive=False, attributes=self.training.attributes)

    def _write(self, name: str, stage: Stage, users: Ints, is_served: bool) -> StoredStage:
        """The stage that is served answers the qualifying set as well as these users."""
        given = self.training.dataset.qualifying
        if given is None or not is_served:
            return StoredStage.write(self.prefix + name, replace(stage, listed_users=users), self.cache)
        assert isinstance(given, Ratings)
        rows = _relevant_rows(given, self.experiment, self.training.scale)
        pairs = rows.pairs_in(self.training.read.user_ids, self.training.read.item_ids)
        judged = _judged_users(pairs, stage, None, self.experiment.seed)
        if not len(judged):
            raise InputError("no user of the qualifying set has both training rows and a relevant item to list")
        stored = StoredStage.write(
            self.prefix + name, replace(stage, listed_users=np.union1d(users, judged)), self.cache
        )
        self.qualifying = _asked(rows, pairs, judged, stored)
        self.unknown_share["qualifying"] = unknown_share(pairs, stage.ratings, stage.unrated)
        self.rows["qualifying"] = len(given) + len(given.unrated)
        return stored

    def probe(self, number: int, roles: np.ndarray) -> Asked:
        training, experiment = self.training, self.experiment
        is_training = roles == Role.TRAINING
        ratings = training.ratings.select(is_training[: len(training.read)])
        events = training.events.select(is_training[len(training.read) :])
        stage = self._stage(ratings, events)
        held = take_rows(training.read, roles == Role.PROBE)
        if number == 0:
            self.unknown_share["probe"] = unknown_share(rows_to_split(held, experiment).pairs, ratings, events)
            self.rows["train"] = len(ratings) + len(events)
        rows = _relevant_rows(held, experiment, training.scale)
        most_users = max([blend.most_users for blend in experiment.blends.values()], default=_MOST_PROBE_USERS)
        users = _judged_users(rows.pairs, stage, most_users, experiment.seed + number)
        stored = self._write(probe_stage_name(number), stage, users, is_served=number == 0 and not experiment.refit)
        return _asked(rows, rows.pairs, users, stored)

    def refit_stage(self) -> StoredStage:
        stage = self._stage(self.training.ratings.matrix, self.training.events.matrix)
        return self._write(REFIT, stage, np.zeros(0, np.int32), is_served=True)


def prepare(training: TrainingData, experiment: Experiment, cache: Path, prefix: str) -> Prepared:
    """The stages' names begin with `prefix`."""
    writer = _StageWriter(training, experiment, cache, prefix)
    probes = []
    main_rows = []
    for number, roles in enumerate(roles_by_probe(training.dataset, experiment)):
        probes.append(writer.probe(number, roles))
        main_rows.append(np.flatnonzero(roles == Role.PROBE))
    served_stage = writer.refit_stage() if experiment.refit else probes[0].stage
    unserved = None
    if not experiment.refit:
        pairs = rows_to_split(training.read, experiment).pairs.take(main_rows[0]).undated()
        unserved = Interactions.group(pairs, *training.sizes)[0]

    qualifying = writer.qualifying
    counts = {"train": writer.rows["train"], "probe": sum(map(len, main_rows))} | writer.rows
    shares = writer.unknown_share
    everyone = [*probes, qualifying] if qualifying else probes
    answers_digest = digest(
        *(array for asked in everyone for array in (asked.users, *arrays_of(asked.relevant).values()))
    )
    data = training.describe(experiment, len(probes), counts, shares, digest(*main_rows), answers_digest)
    return Prepared(training.users, training.items, training.scale, probes, qualifying, served_stage, unserved, data)
