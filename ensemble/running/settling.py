"""An experiment's open keys, settled from its data."""

from dataclasses import replace

from ensemble.data.dataset import Dataset
from ensemble.data.splits import usual_kind_for_lists
from ensemble.errors import InputError
from ensemble.experiment.presets import with_preset_expanded
from ensemble.experiment.schema import Experiment
from ensemble.running.splitting import hold_out_qualifying, rows_to_split


def _with_objective(experiment: Experiment, dataset: Dataset) -> Experiment:
    ratings = dataset.ratings
    if experiment.objective == "rating" and not len(ratings):
        raise InputError(f"{ratings.source.name} holds only events, which can be ranked but not predicted as ratings")
    objective = experiment.objective or ("rating" if len(ratings) else "ranking")
    if objective == "ranking":
        return experiment.changed(objective=objective, lists=False)
    return experiment.changed(objective=objective)


def _with_split_kind(experiment: Experiment, dataset: Dataset) -> Experiment:
    if experiment.split.kind:
        return experiment
    if experiment.objective == "ranking" and not experiment.split.folds:
        kind = usual_kind_for_lists(rows_to_split(dataset.ratings, experiment).pairs)
    else:
        kind = "latest" if dataset.netflix_form else "random"
    return experiment.changed(split=experiment.split.model_dump(exclude_unset=True) | {"kind": kind})


def _with_described_ids(dataset: Dataset) -> Dataset:
    """A qualifying set may ask about anyone who has attributes, so members get a position for them all."""
    if dataset.qualifying is None:
        return dataset
    ratings = dataset.ratings
    if users := dataset.attributes.get("user"):
        ratings = replace(ratings, user_ids=ratings.user_ids.extended(users.ids))
    if items := dataset.attributes.get("item"):
        ratings = replace(ratings, item_ids=ratings.item_ids.extended(items.ids))
    return replace(dataset, ratings=ratings)


def settle(experiment: Experiment, dataset: Dataset) -> tuple[Experiment, Dataset]:
    """The experiment with its preset expanded and nothing left open, and the data with its qualifying set apart."""
    asked_kind = experiment.split.kind
    experiment = _with_split_kind(_with_objective(experiment, dataset), dataset)
    dataset = _with_described_ids(hold_out_qualifying(dataset, experiment))
    experiment = with_preset_expanded(experiment, dataset, asked_kind)
    if experiment.use_qualifying_pairs is None:
        # Who rates what is no secret in a known matrix, but it is in the future, and it is what a ranker is asked.
        knows_pairs = experiment.objective == "rating" and experiment.split.kind in ("random", "latest")
        experiment = experiment.changed(use_qualifying_pairs=knows_pairs)
    return experiment, dataset
