"""One member on its own: no probe, no folder and no Ray."""

from collections.abc import Callable, Mapping
from typing import Any

from blend.blender import Blend
from blend.features import item_features
from blend.predictor import Predictor
from blend.stack import Blends, Stack
from ensemble.data.ratings import Ratings
from ensemble.data.scale import Scale
from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import member_settings
from ensemble.running.stages import unrated_interactions
from ensemble.scheduling.backend import usable_memory
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import refuse_oversized
from ensemble.serving.model import Model
from members.contract import DivergedError, Shape, Training, UnsuitableDataError
from members.data import RatingMatrix
from members.kernels.threads import using_threads


def train_one(
    model: str, given: Mapping[str, Any], read: Callable[[], Ratings], seed: int, workers: int | None, standardise: bool
) -> Model:
    entry, settings = member_settings(model, given)
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}")
    with using_threads(Resources(workers).cores):
        ratings = read()
        if not len(ratings):
            raise InputError(f"{ratings.source.name} holds only events, and member {entry.name!r} needs ratings")
        scale = Scale.of(ratings.values, standardise)
        matrix = RatingMatrix.of(
            ratings.pairs, scale.to_working(ratings.values), len(ratings.user_ids), len(ratings.item_ids)
        )
        unrated = unrated_interactions(ratings.unrated, ratings)
        refuse_oversized(entry.name, entry.member_class.cost(settings, Shape.of(matrix)).bytes, usable_memory())
        try:
            member = entry.member_class.fit(settings, Training(matrix, unrated, seed=seed))
        except DivergedError as error:
            raise TrainingError(f"member {entry.name!r} diverged: {error}") from None
        except UnsuitableDataError as error:
            raise InputError(f"member {entry.name!r} cannot be trained: {error}") from None
    predictors = {entry.name: Predictor(entry.name, entry.name, member, matrix, unrated, {})}
    alone, bounds = Blend.of_one(entry.name), scale.working_bounds
    stack = Stack(matrix, unrated, predictors, item_features(matrix, bounds[1]), Blends(alone, alone), bounds)
    return Model.of(ratings.user_ids, ratings.item_ids, scale, stack, {})
