"""From the finished members to lists, the leaderboard and the model."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from blend.ranking import shortlists
from blend.ranking.blend import RankingBlend
from blend.ranking.blender import Candidates, fit_ranking_blend, probe_candidates
from blend.ranking.features import MEMBER
from blend.ranking.ranker import Ranker
from ensemble.errors import InputError
from ensemble.experiment.plan import LIST_BASELINES, PlannedRow, make_plan
from ensemble.experiment.schema import BlendSpec, Experiment
from ensemble.running.fits import Fits
from ensemble.running.objective import Objective, Outcome
from ensemble.running.ranking.prepared import Asked, Prepared, prepare
from ensemble.running.ranking.scoring import dump_of, list_figures
from ensemble.running.stages import TrainingData
from ensemble.scheduling.costs import working_seconds
from ensemble.scheduling.stage import StoredStage
from ensemble.serving.base import Base
from ensemble.storage.arrays import restore_predictors
from ensemble.storage.model_format import StoredRanker
from ensemble.storage.results import Row, Scores
from members.contract import Member, Training
from members.data import Interactions, RatingMatrix
from members.kernels.jit import IntMatrix
from members.registry import find_member


@dataclass(frozen=True)
class _Listed:
    """A row of the leaderboard, with its lists for the probe's users."""

    planned: PlannedRow
    blend: RankingBlend
    lists: IntMatrix
    seconds: float = 0


class _Judge:
    def __init__(self, objective: Objective, prepared: Prepared, fits: Fits) -> None:
        self.prepared = prepared
        self.plan = objective.plan
        self.experiment = objective.experiment
        self.fits = fits
        self.n = min(self.experiment.list_length, self.prepared.data.items)
        self.members = functools.cache(self._members)
        self.open = functools.cache(StoredStage.open)
        self.candidates: list[Candidates] = []  # of each blend so far
        self.baselines = dict(LIST_BASELINES) if self.prepared.data.dated else dict(list(LIST_BASELINES.items())[:1])

    def _members(self, stored: StoredStage) -> dict[str, Member]:
        stage = self.open(stored)
        predictors = restore_predictors(self.fits.stored_members(stored, self.fits.names), stage.ratings, stage.unrated)
        members = {name: predictor.member for name, predictor in predictors.items()}
        for name, model in self.baselines.items():
            entry = find_member(model)
            training = Training(stage.ratings, stage.unrated)
            members[name] = entry.member_class.fit(entry.settings(ratings="ignored"), training)
        return members

    def ranker(self, row: PlannedRow, blend: RankingBlend, stored: StoredStage) -> Ranker:
        stage = self.open(stored)
        return Ranker(stage.ratings, stage.unrated, {name: self.members(stored)[name] for name in row.owners}, blend)

    def ranks_items(self, name: str) -> bool:
        return name in self.baselines or self.plan.members[name].entry.member_class.objective == "ranking"

    def _candidates(self, row: PlannedRow, settings: BlendSpec, asked: Asked) -> Candidates:
        stage = self.open(asked.stage)
        counts = np.zeros(stage.ratings.n_users, np.int64)
        counts[asked.users] = asked.relevant.user_counts
        relevant = shortlists.of_counts(counts, asked.relevant.items, stage.ratings.n_items)
        members = {name: self.members(asked.stage)[name] for name in row.owners}
        settings = settings.model_copy(update={"most_users": max(1, len(asked.users))})
        return probe_candidates(stage.ratings, stage.unrated, members, relevant, settings, n=self.n)

    def blend_row(self, row: PlannedRow) -> _Listed:
        assert isinstance(row.blender, BlendSpec)
        began = working_seconds()
        candidates = Candidates.concatenate([self._candidates(row, row.blender, one) for one in self.prepared.probes])
        self.candidates.append(candidates)
        fitted = fit_ranking_blend(candidates, row.blender, self.experiment.seed)
        lists = shortlists.ordered(candidates.shortlists, fitted.held_out, self.n).items
        return _Listed(row, fitted.blend, lists, working_seconds() - began)

    def _lists_among_candidates(self, name: str) -> IntMatrix | None:
        """A member that has proposed a whole list has its best items among a blend's candidates, already scored."""
        for candidates in self.candidates:
            if candidates.proposals.get(name, 0) >= self.n and MEMBER + name in candidates.features:
                scores = candidates.table[candidates.features.index(MEMBER + name)]
                return shortlists.ordered(candidates.shortlists, scores, self.n).items
        return None

    def member_row(self, row: PlannedRow, at_any_cost: bool) -> _Listed | None:
        blend = RankingBlend.of_one(row.name, proposes=self.ranks_items(row.name))
        lists = self._lists_among_candidates(row.name)
        if lists is None and at_any_cost:
            by_probe = [self.ranker(row, blend, one.stage).top(one.users, self.n).items for one in self.prepared.probes]
            lists = np.concatenate(by_probe)
        return None if lists is None else _Listed(row, blend, lists)

    def qualifying_lists(self, listed: _Listed, asked: Asked) -> IntMatrix:
        unserved = self.prepared.unserved
        exclude: Interactions | None = None if unserved is None else unserved.of_users(asked.users)
        return self.ranker(listed.planned, listed.blend, asked.stage).top(asked.users, self.n, exclude=exclude).items

    def described(self, listed: _Listed, qualifying_lists: Mapping[str, IntMatrix]) -> Row:
        planned = listed.planned
        figures = list_figures("probe", listed.lists, self.prepared.probes)
        if self.prepared.qualifying:
            figures |= list_figures("qualifying", qualifying_lists[planned.name], [self.prepared.qualifying])
        if planned.name in self.baselines:
            return Row.model_validate({"name": planned.name, "kind": "baseline", **figures})
        row = Row.model_validate({"name": planned.name, "kind": planned.kind, **figures})
        row = self.fits.described(row.changed(members=listed.blend.members), listed.seconds)
        if planned.kind == "blend":
            row = row.changed(method="network", gave_way_to=None if listed.blend.state else listed.blend.members[0])
        return row

    def base(self, served: _Listed) -> Base:
        prepared = self.prepared
        ranker = self.ranker(served.planned, served.blend, prepared.served_stage)
        models = {name: self.plan.members[name].entry.name for name in ranker.members}
        assert isinstance(ranker.unrated, RatingMatrix)
        stored = StoredRanker(ranker, models)
        return Base(prepared.users, prepared.items, prepared.scale, ranker.ratings, ranker.unrated, None, stored)


class RankingObjective(Objective):
    """Queries are users, a member gives scores and a fast way to its best items, and blenders order the candidates.

    `beside_ratings` is for the lists of a run that predicts ratings. Its leaderboard then leaves out the members whose
    own lists would cost extra time.
    """

    def __init__(
        self, training: TrainingData, experiment: Experiment, cache: Path, beside_ratings: bool = False
    ) -> None:
        self.experiment = experiment
        self.beside_ratings = beside_ratings
        self.plan = make_plan(experiment)
        for name, member in self.plan.members.items():
            if member.entry.member_class.objective == "rating" and not len(training.read):
                raise InputError(f"members.{name} predicts ratings, and {training.read.source.name} holds only events")
        self.prepared = prepare(training, experiment, cache, "lists-" if beside_ratings else "")
        self.data = self.prepared.data
        probe_stages = [asked.stage for asked in self.prepared.probes]
        self.stages = list(dict.fromkeys([*probe_stages, self.prepared.served_stage]))
        self.stages_with_state = self.stages

    def _listed_rows(self, judge: _Judge, fits: Fits) -> list[_Listed]:
        rows = fits.possible_rows()
        blends = [row for row in rows if row.kind == "blend" and any(map(judge.ranks_items, row.owners))]
        listed: list[_Listed | None] = [judge.blend_row(row) for row in blends]
        at_any_cost = not (self.beside_ratings and blends)
        listed += [judge.member_row(row, at_any_cost) for row in rows if row.kind == "member"]
        listed += [judge.member_row(PlannedRow(name, "member", {name: name}), True) for name in judge.baselines]
        return [row for row in listed if row]

    def first_probe_loss(self, row: PlannedRow, fits: Fits) -> float:
        first = self.prepared.probes[:1]
        judge = _Judge(self, replace(self.prepared, probes=first), fits)
        listed = judge.blend_row(row) if row.blender else judge.member_row(row, at_any_cost=True)
        assert listed
        return Scores.model_validate(list_figures("probe", listed.lists, first)).probe_loss()

    def judge(self, fits: Fits) -> Outcome:
        if not fits.names:
            raise fits.error()
        prepared = self.prepared
        judge = _Judge(self, prepared, fits)
        listed = {row.planned.name: row for row in self._listed_rows(judge, fits)}
        dumps = {"probe": dump_of({name: row.lists for name, row in listed.items()}, prepared.probes)}
        qualifying_lists = {}
        if prepared.qualifying:
            qualifying_lists = {name: judge.qualifying_lists(row, prepared.qualifying) for name, row in listed.items()}
            dumps["qualifying"] = dump_of(qualifying_lists, [prepared.qualifying])

        rows = sorted((judge.described(row, qualifying_lists) for row in listed.values()), key=Scores.probe_loss)
        servable = [row.name for row in rows if row.kind != "baseline"]
        servable = [name for name in servable if not fits.unservable(listed[name].planned.owners)]
        served = self.experiment.serve if self.experiment.serve in servable else next(iter(servable), None)
        popular = next(row for row in rows if row.name == next(iter(LIST_BASELINES)))
        baseline = Scores.model_validate(popular.model_dump(exclude_unset=True))
        return Outcome(rows, baseline, served, judge.base(listed[served]) if served else None, dumps)
