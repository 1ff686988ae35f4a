"""The studies of section 5.4.7 of Takács et al. They reach inside a fit, so they run in this process."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import PlannedMember
from ensemble.paper.procedures import Workplace
from ensemble.paper.study import Findings, Study, measured_row
from ensemble.running.inputs import load_data
from ensemble.running.rating.objective import RatingObjective
from ensemble.running.runner import prepare_run
from ensemble.storage.results import Row
from ensemble.storage.run_folder import CACHE, opened
from members.contract import DivergedError, Member, Training
from members.data import Interactions, Pairs, Probe, RatingMatrix, group_rows
from members.kernels.jit import Floats
from members.kernels.threads import using_threads
from members.sgd.member import SgdTrainer
from members.sgd.settings import SgdSettings

Score = Callable[[Floats, Probe], float]  # the RMSE of clipped predictions, on the user's scale
Measure = Callable[[Study, PlannedMember, Training, Score], Iterator[Row]]


def _measure_each_member(measure: Measure, study: Study, place: Workplace) -> Findings:
    with using_threads(place.resources.cores), opened(place.folder, [CACHE]) as folder:
        try:
            objective = prepare_run(study.experiment, load_data, folder.claim(CACHE), place.progress)[0]
            if not isinstance(objective, RatingObjective):
                raise InputError(f"the procedure {study.procedure} needs objective: rating")
            prepared = objective.prepared
            stage, scale = prepared.probe_stages[0].open(), prepared.scale
            findings = Findings(data=prepared.data, notes=list(prepared.data.notes))

            def score(predictions: Floats, probe: Probe) -> float:
                return probe.rmse(np.clip(predictions, *scale.working_bounds)) * scale.factor

            for member in objective.plan.members.values():
                training = Training(stage.ratings, stage.unrated, stage.probe, member.seed, stage.forecasting)
                for row in measure(study, member, training, score):
                    place.progress.say(f"{row.name}: probe RMSE {row.probe_rmse:.4f}")
                    findings.rows.append(row)
            return findings
        except DivergedError as error:
            raise TrainingError(f"a member diverged: {error}") from None
        finally:
            folder.clear_cache()


def predictions_in_training(settings: SgdSettings, training: Training, pairs: Pairs) -> Floats:
    """Each user's predictions as they are in the last epoch, straight after that user's last rating."""
    trainer, last_epoch = SgdTrainer(settings, training), math.ceil(settings.most_epochs()) - 1
    for epoch in range(last_epoch):
        trainer.run_epoch("epochs", epoch)
    schedule, state, n_users = trainer.schedule, trainer.state(), training.ratings.n_users
    pairs = trainer.in_own_positions(pairs)
    ends, count = np.zeros(n_users, np.int32), len(schedule.examples.values)
    np.maximum.at(ends, schedule.examples.users[:count], np.arange(1, count + 1, dtype=np.int32))
    start, order = group_rows(pairs.users, n_users)
    predictions, done = np.empty(len(pairs), np.float32), 0
    for user in sorted(np.unique(pairs.users), key=lambda user: ends[user]):
        trainer.schedule = replace(schedule, block_start=np.array([done, ends[user]]))
        trainer.run_epoch("epochs", last_epoch)
        rows, done = order[start[user] : start[user + 1]], ends[user]
        predictions[rows] = state["item_rows"][pairs.items[rows]] @ state["user_rows"][user] + state["offset"]
    return predictions


def _intra_training(_: Study, member: PlannedMember, training: Training, score: Score) -> Iterator[Row]:
    settings, probe = member.settings, training.probe
    if (
        not isinstance(settings, SgdSettings)
        or settings.drop_epochs
        or settings.retrain != "none"
        or settings.blocks > 1
    ):
        raise InputError(f"members.{member.name}: intra-training takes an SGD member with one phase and one block")
    assert probe
    fitted = member.entry.member_class.fit(settings, training)
    yield measured_row(member.name, score(fitted.predict(probe.pairs), probe), epochs=fitted.settings.epochs)
    predictions = predictions_in_training(fitted.settings, training, probe.pairs)
    yield measured_row(f"{member.name}, intra-training", score(predictions, probe))


def without_last(ratings: RatingMatrix, count: int) -> RatingMatrix:
    """Without each user's newest `count` ratings."""
    keep, ends = np.ones(len(ratings), bool), ratings.start[1:]
    for back in range(1, count + 1):
        keep[ends[ratings.user_counts >= back] - back] = False
    return ratings.select(keep)


def _retrained_on(ratings: RatingMatrix, fitted: Member, pairs: Pairs) -> Floats:
    """Predictions once the users in question are learnt anew from `ratings`, with the items fixed."""
    users, positions = np.unique(pairs.users, return_inverse=True)
    folded = fitted.fold_in(ratings.of_users(users), Interactions.none(len(users), ratings.n_items))
    return folded.predict(replace(pairs, users=positions.astype(np.int32)))


def _held_back(study: Study, member: PlannedMember, training: Training, score: Score) -> Iterator[Row]:
    ratings, probe = training.ratings, training.probe
    assert probe

    def rows(name: str, subset: RatingMatrix, asked: Probe) -> list[Row]:
        fitted = member.entry.member_class.fit(member.settings, replace(training, ratings=subset, probe=asked))
        on_subset = score(fitted.predict(asked.pairs), asked)
        on_all = score(_retrained_on(ratings, fitted, probe.pairs), probe)
        return [
            measured_row(f"{member.name}, {name}, on the subset", on_subset),
            measured_row(f"{member.name}, {name}, on all", on_all, deviation=abs(on_all - on_subset)),
        ]

    lots = np.random.default_rng(member.seed).random(ratings.n_users)
    for share in study.user_shares:
        kept = lots < share
        asked = kept[probe.pairs.users]
        subset = ratings.select(np.repeat(kept, ratings.user_counts))
        yield from rows(f"{share:.0%} of users", subset, Probe(probe.pairs.take(asked), probe.values[asked]))
    for count in study.discarded:
        yield from rows(f"without the last {count}", without_last(ratings, count), probe)


intra_training = functools.partial(_measure_each_member, _intra_training)
held_back = functools.partial(_measure_each_member, _held_back)
