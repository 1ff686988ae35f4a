"""An experiment's `split`, applied to its data. Ratings are split; for ranking, events are split along with them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.splits import Role, known_beside, later_than_fold, probe_roles, qualifying_mask, without_unused_ids
from ensemble.errors import InputError
from ensemble.experiment.schema import Experiment


def rows_to_split(ratings: Ratings, experiment: Experiment) -> Queries:
    """The ratings and then, for ranking, the events."""
    pairs = ratings.pairs.followed_by(ratings.unrated) if experiment.objective == "ranking" else ratings.pairs
    return Queries(ratings.user_ids, ratings.item_ids, pairs)


def take_rows(ratings: Ratings, is_taken: np.ndarray) -> Ratings:
    """`is_taken` is a mask of the ratings and then of the events."""
    return ratings.take(is_taken[: len(ratings)]).take_unrated(is_taken[len(ratings) :])


def hold_out_qualifying(dataset: Dataset, experiment: Experiment) -> Dataset:
    split = experiment.split
    if not (split.qualifying or split.folds):
        return dataset
    if dataset.qualifying is not None or dataset.probe_rows is not None:
        raise InputError("split: the data comes with its own held-out rows, so leave out qualifying and folds")
    ratings = dataset.ratings
    rows = rows_to_split(ratings, experiment)
    is_held = qualifying_mask(rows, split, experiment.seed)
    is_kept = ~is_held & ~later_than_fold(rows, split)
    if not (is_held.any() and is_kept.any()):
        held = f"{np.count_nonzero(is_held):,} of the {len(is_held):,} rows"
        raise InputError(f"split: a qualifying set of that size would hold {held}, and it needs some but not all")
    if experiment.objective != "ranking":
        is_kept = np.append(is_kept, known_beside(ratings.unrated, ratings.pairs.take(is_held), split.kind))
        is_held = np.append(is_held, np.zeros(len(ratings.unrated), bool))
    training = without_unused_ids(take_rows(ratings, is_kept))
    return replace(dataset, ratings=training, qualifying=take_rows(ratings, is_held))


def uses_given_probe(dataset: Dataset, experiment: Experiment) -> bool:
    if dataset.probe_rows is not None and experiment.split.probe is None and experiment.split.probes == 1:
        return True
    if experiment.data and experiment.data.probe is not None:
        raise InputError("split: data.probe gives the probe, so leave out probe and probes")
    return False


def roles_by_probe(dataset: Dataset, experiment: Experiment) -> Iterator[np.ndarray]:
    """For each probe, the `Role` of each of `rows_to_split`. There is at least one."""
    rows = rows_to_split(dataset.ratings, experiment)
    if len(rows) < 2:
        raise InputError(f"{dataset.ratings.source.name} has too few rows to set a probe aside; at least 2 are needed")
    if dataset.probe_rows is not None and uses_given_probe(dataset, experiment):
        given = np.full(len(rows), Role.TRAINING, np.uint8)
        given[dataset.probe_rows[dataset.probe_rows < len(rows)]] = Role.PROBE
        all_roles = iter([given] if given.any() and not given.all() else [])
    else:
        all_roles = probe_roles(rows, experiment.split, experiment.seed)
    first = next(all_roles, None)
    if first is None:
        raise InputError("the probe must hold some of the ratings, but not all")
    yield first
    yield from all_roles
