"""The data of a ranking run: its stages, and the items that each user went on to pick."""

from dataclasses import dataclass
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


def _asked(rows: Queries, pairs: Pairs, stage: Stage, stored: StoredStage, most_users: int | None, seed: int) -> Asked:
    """`pairs` are the rows in the stage's positions."""
    users = np.unique(pairs.users)
    users = users[row_counts(stage.ratings, stage.unrated, users) > 0]
    users = np.sort(np.random.default_rng([seed, 5]).permutation(users)[:most_users])
    kept = np.flatnonzero(np.isin(pairs.users, users))
    numbers = np.searchsorted(users, pairs.users[kept]).astype(np.int32)
    relevant, order = Interactions.group(Pairs(numbers, pairs.items[kept]), len(users), stage.ratings.n_items)
    return Asked(stored, users, relevant, rows.take(kept[order]))


def prepare(training: TrainingData, experiment: Experiment, cache: Path, prefix: str) -> Prepared:
    """The stages' names begin with `prefix`."""
    read = training.read

    def stage_of(ratings: RatingMatrix, events: RatingMatrix) -> Stage:
        forecasting = experiment.split.kind in FORECASTS
        return Stage(ratings, events, {}, None, forecasting, transductive=False, attributes=training.attributes)

    most_users = max([blend.most_users for blend in experiment.blends.values()], default=_MOST_PROBE_USERS)
    probes = []
    main_rows = []
    shares = {}
    for number, roles in enumerate(roles_by_probe(training.dataset, experiment)):
        is_training = roles == Role.TRAINING
        ratings = training.ratings.select(is_training[: len(read)])
        events = training.events.select(is_training[len(read) :])
        stage = stage_of(ratings, events)
        stored = StoredStage.write(prefix + probe_stage_name(number), stage, cache)
        held = take_rows(read, roles == Role.PROBE)
        rows = _relevant_rows(held, experiment, training.scale)
        probes.append(_asked(rows, rows.pairs, stage, stored, most_users, experiment.seed + number))
        main_rows.append(np.flatnonzero(roles == Role.PROBE))
        if number == 0:
            shares["probe"] = unknown_share(rows_to_split(held, experiment).pairs, ratings, events)
            counts = {"train": len(ratings) + len(events)}
    counts["probe"] = sum(map(len, main_rows))

    served_stage = probes[0].stage
    unserved = None
    if experiment.refit:
        stage = stage_of(training.ratings.matrix, training.events.matrix)
        served_stage = StoredStage.write(prefix + REFIT, stage, cache)
    else:
        pairs = rows_to_split(read, experiment).pairs.take(main_rows[0]).undated()
        unserved = Interactions.group(pairs, *training.sizes)[0]

    qualifying = None
    if (given := training.dataset.qualifying) is not None:
        assert isinstance(given, Ratings)
        stage = served_stage.open()
        rows = _relevant_rows(given, experiment, training.scale)
        pairs = rows.pairs_in(read.user_ids, read.item_ids)
        qualifying = _asked(rows, pairs, stage, served_stage, None, experiment.seed)
        if not len(qualifying.users):
            raise InputError("no user of the qualifying set has both training rows and a relevant item to list")
        shares["qualifying"] = unknown_share(pairs, stage.ratings, stage.unrated)
        counts["qualifying"] = len(given) + len(given.unrated)

    everyone = [*probes, qualifying] if qualifying else probes
    answers_digest = digest(
        *(array for asked in everyone for array in (asked.users, *arrays_of(asked.relevant).values()))
    )
    data = training.describe(experiment, len(probes), counts, shares, digest(*main_rows), answers_digest)
    return Prepared(training.users, training.items, training.scale, probes, qualifying, served_stage, unserved, data)
