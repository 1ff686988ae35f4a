"""The studies of section 5.4.7 of Takács et al. They reach inside a fit, so they run in this process."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ensemble.data.scale import Scale
from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import PlannedMember
from ensemble.paper.findings import Findings, measured_row
from ensemble.paper.procedures import Workplace
from ensemble.paper.study import Study
from ensemble.running.inputs import load_data
from ensemble.running.rating.objective import RatingObjective
from ensemble.running.runner import prepare_run
from ensemble.storage.results import StudyRow
from ensemble.storage.run_folder import CACHE, opened
from members.contract import DivergedError, Member, Training
from members.data import Interactions, Pairs, Probe, RatingMatrix, group_rows
from members.kernels.jit import Floats
from members.kernels.threads import using_threads
from members.sgd.member import SgdTrainer
from members.sgd.settings import SgdSettings


@dataclass(frozen=True)
class _Subject:
    """A member to study, with its data."""

    member: PlannedMember
    training: Training
    probe: Probe
    scale: Scale

    def fit(self, ratings: RatingMatrix, probe: Probe) -> Member:
        training = replace(self.training, ratings=ratings, probe=probe)
        return self.member.entry.member_class.fit(self.member.settings, training)

    def rmse(self, predictions: Floats, probe: Probe) -> float:
        """Of the clipped predictions, on the user's scale."""
        return probe.rmse(np.clip(predictions, *self.scale.working_bounds)) * self.scale.factor


def _subjects(objective: RatingObjective) -> Iterator[_Subject]:
    stage = objective.prepared.probe_stages[0].open()
    assert stage.probe
    for member in objective.plan.members.values():
        training = Training(stage.ratings, stage.unrated, stage.probe, member.seed, stage.forecasting)
        yield _Subject(member, training, stage.probe, objective.prepared.scale)


def _measure_each_member(measure: Callable[[_Subject], Iterator[StudyRow]], study: Study, place: Workplace) -> Findings:
    with using_threads(place.resources.cores), opened(place.folder, [CACHE]) as folder:
        try:
            objective = prepare_run(study.experiment, load_data, folder.claim(CACHE), place.progress)[0]
            if not isinstance(objective, RatingObjective):
                raise InputError(f"the procedure {study.procedure} needs objective: rating")
            findings = Findings(data=objective.data, notes=list(objective.data.notes))
            for subject in _subjects(objective):
                for row in measure(subject):
                    place.progress.say(f"{row.name}: probe RMSE {row.probe_rmse:.4f}")
                    findings.rows.append(row)
            return findings
        except DivergedError as error:
            raise TrainingError(f"a member diverged: {error}") from None
        finally:
            folder.clear_cache()


def predictions_in_training(settings: SgdSettings, training: Training, pairs: Pairs) -> Floats:
    """Each user's predictions as they are in the last epoch, straight after that user's last rating."""
    trainer = SgdTrainer(settings, training)
    last_epoch = math.ceil(settings.most_epochs()) - 1
    for epoch in range(last_epoch):
        trainer.run_epoch("epochs", epoch)

    schedule = trainer.schedule
    n_users = training.ratings.n_users
    n_examples = len(schedule.examples.values)
    end_of_user = np.zeros(n_users, np.int32)  # the place in the epoch that follows the user's last rating
    np.maximum.at(end_of_user, schedule.examples.users[:n_examples], np.arange(1, n_examples + 1, dtype=np.int32))

    pairs = trainer.in_own_positions(pairs)
    query_start, query_order = group_rows(pairs.users, n_users)
    state = trainer.state()  # its rows are the trainer's own, so they follow the training
    predictions = np.empty(len(pairs), np.float32)
    trained_up_to = 0
    for user in sorted(np.unique(pairs.users), key=lambda user: end_of_user[user]):
        trainer.schedule = replace(schedule, block_start=np.array([trained_up_to, end_of_user[user]]))
        trainer.run_epoch("epochs", last_epoch)
        trained_up_to = end_of_user[user]
        queries = query_order[query_start[user] : query_start[user + 1]]
        predictions[queries] = state["item_rows"][pairs.items[queries]] @ state["user_rows"][user] + state["offset"]
    return predictions


def _is_plain_sgd(member: PlannedMember) -> bool:
    settings = member.settings
    if not isinstance(settings, SgdSettings):
        return False
    return settings.drop_epochs == 0 and settings.retrain == "none" and settings.blocks == 1


def _intra_training_rows(subject: _Subject) -> Iterator[StudyRow]:
    name = subject.member.name
    probe = subject.probe
    if not _is_plain_sgd(subject.member):
        raise InputError(f"members.{name}: intra-training takes an SGD member with one phase and one block")
    fitted = subject.fit(subject.training.ratings, probe)
    yield measured_row(name, subject.rmse(fitted.predict(probe.pairs), probe), epochs=fitted.settings.epochs)
    predictions = predictions_in_training(fitted.settings, subject.training, probe.pairs)
    yield measured_row(f"{name}, intra-training", subject.rmse(predictions, probe))


def intra_training(study: Study, place: Workplace) -> Findings:
    """Score each member as usual, and again with each user scored during the last epoch."""
    return _measure_each_member(_intra_training_rows, study, place)


def without_last(ratings: RatingMatrix, count: int) -> RatingMatrix:
    """Without each user's newest `count` ratings."""
    ends = ratings.start[1:]
    is_kept = np.ones(len(ratings), bool)
    for back in range(1, count + 1):
        is_kept[ends[ratings.user_counts >= back] - back] = False
    return ratings.select(is_kept)


def _retrained_on(ratings: RatingMatrix, fitted: Member, pairs: Pairs) -> Floats:
    """Predictions once the users in question are learnt anew from `ratings`, with the items fixed."""
    users, positions = np.unique(pairs.users, return_inverse=True)
    folded = fitted.fold_in(ratings.of_users(users), Interactions.none(len(users), ratings.n_items))
    return folded.predict(replace(pairs, users=positions.astype(np.int32)))


def _subset_rows(subject: _Subject, label: str, subset: RatingMatrix, subset_probe: Probe) -> Iterator[StudyRow]:
    """The member is fitted on the subset. It is scored as it is, and with its users learnt anew from all ratings."""
    fitted = subject.fit(subset, subset_probe)
    on_subset = subject.rmse(fitted.predict(subset_probe.pairs), subset_probe)
    on_all = subject.rmse(_retrained_on(subject.training.ratings, fitted, subject.probe.pairs), subject.probe)
    name = f"{subject.member.name}, {label}"
    yield measured_row(f"{name}, on the subset", on_subset)
    yield measured_row(f"{name}, on all", on_all, figures={"deviation": abs(on_all - on_subset)})


def held_back(study: Study, place: Workplace) -> Findings:
    """Learn the items without some users, or without the newest ratings, and see how well they serve for all."""

    def rows(subject: _Subject) -> Iterator[StudyRow]:
        ratings = subject.training.ratings
        probe = subject.probe
        lots = np.random.default_rng(subject.member.seed).random(ratings.n_users)
        for share in study.user_shares:
            is_kept = lots < share
            is_asked = is_kept[probe.pairs.users]
            subset = ratings.select(np.repeat(is_kept, ratings.user_counts))
            subset_probe = Probe(probe.pairs.take(is_asked), probe.values[is_asked])
            yield from _subset_rows(subject, f"{share:.0%} of users", subset, subset_probe)
        for count in study.discarded:
            yield from _subset_rows(subject, f"without the last {count}", without_last(ratings, count), probe)

    return _measure_each_member(rows, study, place)
