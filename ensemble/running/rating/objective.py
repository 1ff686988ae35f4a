"""From the finished members' columns to the leaderboard and the model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from blend.blender import BASELINE
from blend.stack import Stack
from ensemble.experiment.plan import PlannedRow, make_plan
from ensemble.experiment.schema import Experiment
from ensemble.running.fits import Fits
from ensemble.running.objective import Dump, Objective, Outcome
from ensemble.running.rating.blending import BlendedRow, blends_with_intervals, fit_row, is_by_question
from ensemble.running.rating.designs import Designs
from ensemble.running.rating.own_columns import read_own_columns
from ensemble.running.rating.prepared import prepare
from ensemble.running.rating.scoring import ScoredRow, losses_without, score_questions, score_row, scores_of_the_mean
from ensemble.running.stages import TrainingData
from ensemble.serving.base import Base
from ensemble.storage.arrays import restore_predictors
from ensemble.storage.results import Scores
from members.data import rmse
from members.kernels.threads import parallel_map


class RatingObjective(Objective):
    """Queries are pairs, a member gives a predicted rating, and blenders minimise the squared error."""

    def __init__(self, training: TrainingData, experiment: Experiment, cache: Path) -> None:
        self.experiment = experiment
        self.plan = make_plan(experiment)
        self.prepared = prepare(training, experiment, cache)
        self.data = self.prepared.data
        self.served_stage = self.prepared.served_stage
        self.stages = list(dict.fromkeys([*self.prepared.probe_stages, self.served_stage]))
        self.stages_with_state = [self.served_stage]
        self.rmse_factor = self.prepared.scale.factor
        self.own_columns = read_own_columns(experiment, self.prepared)

    def _fit_rows(self, designs: Designs) -> list[BlendedRow]:
        """Plain regressions go side by side. The other blenders are heavy enough to use the threads themselves."""
        experiment = self.experiment
        rows = designs.fits.possible_rows()
        heavy = [row for row in rows if is_by_question(row, experiment) or (row.blender and row.blender.uses_features)]
        light = [row for row in rows if row not in heavy]
        blended = parallel_map(lambda row: fit_row(row, designs, experiment), light)
        blended += [fit_row(row, designs, experiment) for row in heavy]
        return sorted(blended, key=lambda one: rows.index(one.planned))

    def _choose_served(
        self, blended: list[BlendedRow], scored: Mapping[str, ScoredRow], fits: Fits
    ) -> BlendedRow | None:
        servable = [row for row in blended if not self.experiment.columns.keys() & row.members]
        servable = [row for row in servable if not fits.unservable(row.members)]
        asked_for = [row for row in servable if row.planned.name == self.experiment.serve]
        return min(asked_for or servable, key=lambda row: scored[row.planned.name].row.probe_loss(), default=None)

    def _base(self, served: BlendedRow, designs: Designs) -> Base:
        prepared = self.prepared
        stage = self.served_stage.open()
        context = designs.context(self.served_stage)
        stored = designs.fits.stored_members(self.served_stage, served.members)
        stack = Stack(
            ratings=stage.ratings,
            unrated=stage.unrated,
            predictors=restore_predictors(stored, stage.ratings, stage.unrated),
            baseline=context.baseline if served.answers else None,
            item_features=context.item_table,
            blends=blends_with_intervals(served, designs),
            bounds=designs.bounds,
        )
        return Base(prepared.users, prepared.items, prepared.scale, stage.ratings, prepared.events, stack)

    def _dump(self, part: str, scored: Mapping[str, ScoredRow], designs: Designs) -> Dump:
        """The ratings where they are known, every row's predictions, and every correction's term."""
        prepared = self.prepared
        columns = {"rating": prepared.answers[part]} if part in prepared.answers else {}
        columns |= {name: row.predictions[part] for name, row in scored.items() if part in row.predictions}
        design = designs.get("main" if part == "probe" else part, dated=True, with_features=False)
        for name in sorted(design.columns.keys() - scored.keys() - {BASELINE}):
            columns[name] = design.columns[name] * np.float32(prepared.scale.factor)
        return Dump(prepared.queries[part], columns)

    def first_probe_loss(self, row: PlannedRow, fits: Fits) -> float:
        prepared = self.prepared.first_probe_alone()
        answers = prepared.answers["probe"]
        own_columns = {name: column[: len(answers)] for name, column in self.own_columns["probe"].items()}
        plain = replace(row, by_question=False)  # shrinking to the baseline would hide a weak member's gains
        blended = fit_row(plain, Designs(prepared, fits, {"probe": own_columns}), self.experiment)
        return rmse(prepared.scale.to_ratings(blended.held_out), answers)

    def judge(self, fits: Fits) -> Outcome:
        prepared = self.prepared
        if not fits.names:
            raise fits.error()
        designs = Designs(prepared, fits, self.own_columns)
        blended = self._fit_rows(designs)
        offers_pairs = bool(self.experiment.use_qualifying_pairs) and "qualifying" in prepared.queries
        scores = parallel_map(lambda row: score_row(row, designs, self.plan, offers_pairs), blended)
        scored = {one.row.name: one for one in scores}

        served = self._choose_served(blended, scored, fits)
        rows = {one.row.name: one.row for one in scores}
        dumps = {part: self._dump(part, scored, designs) for part in prepared.queries}
        baseline = scores_of_the_mean(prepared)
        if served is None:
            return Outcome(sorted(rows.values(), key=Scores.probe_loss), baseline, None, None, dumps)
        name = served.planned.name
        rows[name] = rows[name].changed(loss_without=losses_without(served.planned, designs))
        return Outcome(
            leaderboard=sorted(rows.values(), key=Scores.probe_loss),
            baseline=baseline,
            served=name,
            questions=score_questions(served, designs),
            dumps=dumps,
            submission=scored[name].predictions.get("qualifying") if prepared.netflix_form else None,
            model=self._base(served, designs),
        )
