"""One member on its own: no probe, no folder and no Ray."""

from collections.abc import Callable, Mapping
from typing import Any

from blend.blender import Blend
from blend.features import item_features
from blend.predictor import Predictor
from blend.ranking.blend import RankingBlend
from blend.ranking.ranker import Ranker
from blend.routing import Blends
from blend.stack import Stack
from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Ratings
from ensemble.errors import InputError, TrainingError
from ensemble.experiment.own_code import register_class
from ensemble.experiment.plan import member_settings
from ensemble.running.stages import TrainingData, unrated_interactions
from ensemble.scheduling.backend import usable_memory
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import refuse_oversized
from ensemble.scheduling.stage import shape_of
from ensemble.serving.base import Base
from ensemble.serving.model import Model
from ensemble.storage.model_format import StoredRanker
from members.contract import DivergedError, Member, Settings, Training, UnsuitableDataError
from members.kernels.threads import using_threads
from members.registry import Entry, is_own


def _fit(entry: Entry, settings: Settings, training: Training) -> Member:
    cost = entry.member_class.cost(settings, shape_of(training.ratings, training.unrated))
    refuse_oversized(entry.name, cost.bytes, usable_memory())
    try:
        return entry.member_class.fit(settings, training)
    except DivergedError as error:
        raise TrainingError(f"member {entry.name!r} diverged: {error}") from None
    except UnsuitableDataError as error:
        raise InputError(f"member {entry.name!r} cannot be trained: {error}") from None


def _stack_of_one(entry: Entry, settings: Settings, data: TrainingData, seed: int) -> Stack:
    if data.scale is None:
        raise InputError(f"{data.read.source.name} holds only events, and member {entry.name!r} needs ratings")
    ratings = data.ratings.matrix
    unrated = unrated_interactions(data.read.unrated, data.read)
    member = _fit(entry, settings, Training(ratings, unrated, seed=seed))
    alone = Blend.of_one(entry.name)
    bounds = data.scale.working_bounds
    return Stack(
        ratings=ratings,
        unrated=unrated,
        predictors={entry.name: Predictor(entry.name, entry.name, member, ratings, unrated, {})},
        baseline=None,
        item_features=item_features(ratings, bounds.high),
        blends=Blends.plain(alone, alone),
        bounds=bounds,
    )


def _ranker_of_one(entry: Entry, settings: Settings, data: TrainingData, seed: int) -> StoredRanker:
    training = Training(data.ratings.matrix, data.events.matrix, seed=seed)
    members = {entry.name: _fit(entry, settings, training)}
    ranker = Ranker(training.ratings, training.unrated, members, RankingBlend.of_one(entry.name))
    return StoredRanker(ranker, {entry.name: entry.name})


def train_one(
    model: str | type,
    given: Mapping[str, Any],
    read: Callable[[], Ratings],
    seed: int,
    workers: int | None,
    standardise: bool,
) -> Model:
    if isinstance(model, str) and is_own(model):
        raise InputError(f"to train a model of your own, import its class and give that, not the text {model!r}")
    entry, settings = member_settings(model if isinstance(model, str) else register_class(model), given)
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}")
    with using_threads(Resources(workers).cores):
        data = TrainingData(Dataset(read()), standardise)
        stack = ranker = None
        if entry.member_class.objective == "ranking":
            ranker = _ranker_of_one(entry, settings, data, seed)
        else:
            stack = _stack_of_one(entry, settings, data, seed)
        return Model.of(
            Base(data.users, data.items, data.scale, data.ratings.matrix, data.events.matrix, stack, ranker)
        )
