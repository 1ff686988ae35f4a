"""The data of a run, cut into what each round of fitting may see.

There is a stage for each probe and, with `refit`, a last one that trains on everything. Qualifying ratings are in
none: they stay in `Prepared.answers`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blend.questions import Question
from ensemble.data.catalogue import Catalogue
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.scale import Scale
from ensemble.data.splits import FORECASTS, Role, known_beside
from ensemble.experiment.schema import Experiment
from ensemble.running.rating.probes import QUESTION_OF_SPLIT, ProbeQueries
from ensemble.running.splitting import roles_by_probe
from ensemble.running.stages import (
    REFIT,
    TrainingData,
    probe_stage_name,
    unknown_share,
    unrated_interactions,
)
from ensemble.scheduling.stage import Stage, StoredStage
from ensemble.storage.arrays import arrays_of
from ensemble.storage.bundles import digest
from ensemble.storage.results import Data
from members.data import Interactions, Pairs, Probe, RatingMatrix, Side
from members.kernels.jit import Floats

_COPIES_WITH_ATTRIBUTES = 3  # times as many, since the blends of new users and items then have more to learn


@dataclass(frozen=True)
class Prepared:
    """What a run keeps in memory of its data."""

    users: Catalogue
    items: Catalogue
    events: RatingMatrix
    scale: Scale
    tuned_for: Question
    described: list[Side]  # the sides that have attributes
    probe_stages: list[StoredStage]
    served_stage: StoredStage  # the one that answers the qualifying pairs and is saved
    probes: list[ProbeQueries]  # one for each of `probe_stages`
    queries: Mapping[str, Queries]  # by part: the main probes, one after another, and the qualifying pairs
    answers: Mapping[str, Floats]  # their ratings on the user's scale, where known
    quiz_rows: np.ndarray | None
    netflix_form: bool
    data: Data

    def first_probe_alone(self) -> "Prepared":
        first = self.probes[0]
        rows = slice(np.count_nonzero(first.is_main))
        return replace(
            self,
            probe_stages=self.probe_stages[:1],
            served_stage=self.probe_stages[0],
            probes=[first],
            queries={"probe": self.queries["probe"].take(rows)},
            answers={"probe": self.answers["probe"][rows]},
        )


class _StageWriter:
    def __init__(self, training: TrainingData, experiment: Experiment, cache: Path) -> None:
        assert training.scale
        dataset = training.dataset
        self.ratings = ratings = dataset.ratings
        self.experiment = experiment
        self.cache = cache
        self.scale = training.scale
        self.grouped = training.ratings
        self.attributes = training.attributes
        self.tuned_for = QUESTION_OF_SPLIT[experiment.split.kind]
        self.qualifying: dict[str, Pairs] = {}
        if dataset.qualifying is not None and len(dataset.qualifying):
            pairs = dataset.qualifying.pairs_in(ratings.user_ids, ratings.item_ids)
            self.qualifying["qualifying"] = pairs if ratings.pairs.dated else pairs.undated()
        self.transductive = bool(experiment.use_qualifying_pairs and self.qualifying)
        self.unknown_share: dict[str, float] = {}

    def unrated(self, events: Pairs) -> Interactions:
        pairs = events.followed_by(self.qualifying["qualifying"]) if self.transductive else events
        return unrated_interactions(pairs, self.ratings)

    def _events_beside(self, roles: np.ndarray) -> Pairs:
        events = self.ratings.unrated
        if not len(events):
            return events
        is_known = known_beside(events, self.ratings.pairs.take(roles == Role.PROBE), self.experiment.split.kind)
        is_known &= known_beside(events, self.ratings.pairs.take(roles == Role.SIDE_FUTURE), "time")
        return events.take(is_known)

    def _stage(self, ratings: RatingMatrix, events: Pairs, queries: Mapping[str, Pairs], probe: Probe | None) -> Stage:
        forecasting = self.experiment.split.kind in FORECASTS
        if "qualifying" in queries:
            self.unknown_share["qualifying"] = unknown_share(queries["qualifying"], ratings)
        return Stage(ratings, self.unrated(events), queries, probe, forecasting, self.transductive, self.attributes)

    def probe_stage(self, number: int, roles: np.ndarray, queries: ProbeQueries) -> StoredStage:
        newcomers = queries.as_asked()
        asked = {"probe": newcomers.within(self.grouped.matrix)}
        choice = None
        if number == 0:
            is_usual = queries.is_usual(self.tuned_for)
            rows = is_usual if is_usual.any() else queries.is_main
            choice = Probe(queries.pairs.take(rows), self.scale.to_working(queries.values[rows]))
            asked |= {} if self.experiment.refit else self.qualifying
        stage = self._stage(self.grouped.select(roles == Role.TRAINING), self._events_beside(roles), asked, choice)
        if number == 0:
            self.unknown_share["probe"] = unknown_share(queries.pairs.take(queries.is_main), stage.ratings)
        if self.attributes:
            stage = replace(stage, newcomers=newcomers)
        return StoredStage.write(probe_stage_name(number), stage, self.cache)

    def refit_stage(self) -> StoredStage:
        stage = self._stage(self.grouped.matrix, self.ratings.unrated, self.qualifying, None)
        return StoredStage.write(REFIT, stage, self.cache)


def prepare(training: TrainingData, experiment: Experiment, cache: Path) -> Prepared:
    split = experiment.split
    dataset = training.dataset
    ratings = dataset.ratings
    writer = _StageWriter(training, experiment, cache)
    copies = (_COPIES_WITH_ATTRIBUTES if training.attributes else 1) / split.probes
    probes = []
    stages = []
    for number, roles in enumerate(roles_by_probe(dataset, experiment)):
        probes.append(ProbeQueries.of(ratings, roles, writer.tuned_for, copies, experiment.seed + number))
        stages.append(writer.probe_stage(number, roles, probes[-1]))
    served_stage = writer.refit_stage() if experiment.refit else stages[0]

    main_rows = [probe.rows[probe.is_main] for probe in probes]
    held: dict[str, Queries] = {"probe": ratings.take(np.concatenate(main_rows))}
    if dataset.qualifying is not None and writer.qualifying:
        held["qualifying"] = dataset.qualifying
    answers = {part: rows.values for part, rows in held.items() if isinstance(rows, Ratings)}
    counts = {"train": stages[0].shape.ratings, "unrated": len(writer.unrated(ratings.unrated))}
    qualifying_arrays = [array for pairs in writer.qualifying.values() for array in arrays_of(pairs).values()]
    data = training.describe(
        experiment,
        probes=len(stages),
        rows=counts | {part: len(rows) for part, rows in held.items()},
        unknown_share=writer.unknown_share,
        split_digest=digest(*main_rows, *qualifying_arrays),
        answers_digest=digest(*answers.values()),
    )
    return Prepared(
        users=training.users,
        items=training.items,
        events=training.events.matrix,
        scale=writer.scale,
        tuned_for=writer.tuned_for,
        described=list(training.attributes),
        probe_stages=stages,
        served_stage=served_stage,
        probes=probes,
        queries={part: Queries(rows.user_ids, rows.item_ids, rows.pairs) for part, rows in held.items()},
        answers=answers,
        quiz_rows=dataset.quiz_rows,
        netflix_form=dataset.netflix_form,
        data=data,
    )
