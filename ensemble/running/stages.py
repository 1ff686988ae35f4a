"""The data of a run, cut into what each round of fitting may see.

There is a stage for each probe and, with `refit`, a last one that trains on everything. Qualifying ratings are in
none: they stay in `Prepared.answers`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.reading import latest_rows
from ensemble.data.scale import Scale
from ensemble.data.splits import SplitSpec, probe_numbers, qualifying_mask, without_unused_ids
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.experiment.schema import Experiment
from ensemble.scheduling.stage import Stage, StoredStage
from ensemble.storage.arrays import arrays_of
from ensemble.storage.bundles import digest
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats

REFIT = "refit"


@dataclass(frozen=True)
class Prepared:
    """What a run keeps in memory of its data."""

    user_ids: Vocabulary
    item_ids: Vocabulary
    scale: Scale
    titles: Mapping[str, str]
    probe_stages: list[StoredStage]
    served_stage: StoredStage  # the one that answers the qualifying pairs and is saved
    queries: Mapping[str, Queries]  # by part; the probes come one after another
    answers: Mapping[str, Floats]  # their ratings on the user's scale, where known
    quiz_rows: np.ndarray | None
    netflix_form: bool
    description: dict[str, Any]

    @property
    def stages(self) -> list[StoredStage]:
        return list({stage.name: stage for stage in [*self.probe_stages, self.served_stage]}.values())


def _hold_out_qualifying(dataset: Dataset, split: SplitSpec, seed: int) -> Dataset:
    if not (split.qualifying or split.folds):
        return dataset
    if dataset.qualifying is not None or dataset.probe_rows is not None:
        raise InputError("split: the data comes with its own held-out rows, so leave out qualifying and folds")
    held = qualifying_mask(dataset.ratings, split, seed)
    if held.all() or not held.any():
        raise InputError(f"split: too few ratings ({len(held)}) for a qualifying set of that size")
    return replace(
        dataset, ratings=without_unused_ids(dataset.ratings.take(~held)), qualifying=dataset.ratings.take(held)
    )


def _choose_probes(dataset: Dataset, split: SplitSpec, experiment: Experiment) -> tuple[np.ndarray, bool]:
    """As `probe_numbers`, and whether the probe is the one that came with the data."""
    if dataset.probe_rows is not None and split.probe is None and split.probes == 1:
        numbers = np.ones(len(dataset.ratings), np.uint8)
        numbers[dataset.probe_rows] = 0
        return numbers, True
    if experiment.data and experiment.data.probe is not None:
        raise InputError("split: data.probe gives the probe, so leave out probe and probes")
    return probe_numbers(dataset.ratings, split, experiment.seed), False


def _describe(ratings: Ratings, scale: Scale) -> dict[str, Any]:
    return {
        **vars(ratings.source),
        "ratings": len(ratings),
        "users": len(ratings.user_ids),
        "items": len(ratings.item_ids),
        "low": scale.low,
        "high": scale.high,
        "mean": float(ratings.values.mean(dtype=np.float64)),
        "dated": ratings.pairs.dated,
        "notes": list(ratings.notes),
        "digest": digest(*arrays_of(ratings.pairs).values(), ratings.values),
    }


def _rated_among(pairs: Pairs, ratings: Ratings) -> np.ndarray:
    """A mask of the pairs, all of known ids, that are rated or come again later."""
    keep = latest_rows(
        pairs.undated().followed_by(ratings.pairs.undated()), len(ratings.user_ids), len(ratings.item_ids)
    )
    return np.zeros(len(pairs), bool) if keep is None else ~keep[: len(pairs)]


def unrated_interactions(pairs: Pairs, ratings: Ratings) -> Interactions:
    pairs = pairs.take((pairs.users >= 0) & (pairs.items >= 0))
    pairs = pairs.take(~_rated_among(pairs, ratings)) if len(pairs) else pairs
    pairs = pairs if ratings.pairs.dated else pairs.undated()
    return Interactions.group(pairs, len(ratings.user_ids), len(ratings.item_ids))[0]


def _cold_share(pairs: Pairs, rated: Interactions) -> float:
    known_users, known_items = np.append(rated.user_counts, 0) > 0, np.append(rated.item_counts, 0) > 0
    return float(np.mean(~(known_users[pairs.users] & known_items[pairs.items])))


def prepare(dataset: Dataset, experiment: Experiment, cache: Path) -> Prepared:
    split = experiment.split
    split = split.model_copy(update={"kind": split.kind or ("latest" if dataset.netflix_form else "random")})
    dataset = _hold_out_qualifying(dataset, split, experiment.seed)
    ratings, qualifying = dataset.ratings, dataset.qualifying
    if len(ratings) < 2:
        raise InputError(f"{ratings.source.name} has too few ratings to set a probe aside; at least 2 are needed")
    numbers, probe_given = _choose_probes(dataset, split, experiment)
    probe_rows = [rows for number in range(split.probes) if len(rows := np.flatnonzero(numbers == number))]
    if not probe_rows or len(probe_rows[0]) == len(ratings):
        raise InputError("the probe must hold some of the ratings, but not all")

    scale = Scale.of(ratings.values, experiment.standardise)
    asked, unrated_pairs, transductive = {}, ratings.unrated, experiment.use_qualifying_pairs and bool(qualifying)
    if qualifying is not None and len(qualifying):
        pairs = qualifying.pairs_in(ratings.user_ids, ratings.item_ids)
        asked["qualifying"] = pairs if ratings.pairs.dated else pairs.undated()
        unrated_pairs = unrated_pairs.followed_by(pairs) if transductive else unrated_pairs
    unrated = unrated_interactions(unrated_pairs, ratings)
    grouped, order = Interactions.group(ratings.pairs, len(ratings.user_ids), len(ratings.item_ids))
    whole = RatingMatrix(
        grouped.start, grouped.items, grouped.times, grouped.n_items, scale.to_working(ratings.values[order])
    )
    numbers = numbers[order]
    del order

    forecasting, stages, cold = split.kind == "latest", [], dict[str, float]()
    for number, rows in enumerate(probe_rows):
        queries = {"probe": ratings.pairs.take(rows)} | (asked if number == 0 and not experiment.refit else {})
        values = scale.to_working(ratings.values[rows]) if number == 0 else None
        stage = Stage(whole.select(numbers != number), unrated, queries, values, forecasting, transductive)
        stages.append(StoredStage.write(f"probe-{number + 1}", stage, cache))
        cold |= {part: _cold_share(pairs, stage.ratings) for part, pairs in queries.items() if number == 0}
        del stage
    served = stages[0]
    if experiment.refit:
        served = StoredStage.write(REFIT, Stage(whole, unrated, asked, None, forecasting, transductive), cache)
        cold |= {part: _cold_share(pairs, whole) for part, pairs in asked.items()}

    held = {"probe": ratings.take(np.concatenate(probe_rows))} | {part: qualifying for part in asked if qualifying}
    answers = {part: rows.values for part, rows in held.items() if isinstance(rows, Ratings)}
    description = _describe(ratings, scale) | {
        "split": split.kind,
        "probe_given": probe_given,
        "probes": len(stages),
        "rows": {"train": stages[0].shape.ratings, "unrated": len(unrated)}
        | {part: len(rows) for part, rows in held.items()},
        "unknown_share": cold,
        "split_digest": digest(
            *probe_rows, *(array for pairs in asked.values() for array in arrays_of(pairs).values())
        ),
        "answers_digest": digest(*answers.values()),
    }
    titles = {item: dataset.titles[item] for item in ratings.item_ids.ids if item in dataset.titles}
    bare = {part: Queries(rows.user_ids, rows.item_ids, rows.pairs) for part, rows in held.items()}
    return Prepared(
        ratings.user_ids,
        ratings.item_ids,
        scale,
        titles,
        stages,
        served,
        bare,
        answers,
        dataset.quiz_rows,
        dataset.netflix_form,
        description,
    )
