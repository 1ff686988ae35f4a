"""Fitting the blends of a leaderboard's row."""

from dataclasses import dataclass, replace

import numpy as np

from blend.blender import BASELINE, Examples, Fitted, fit_blend
from blend.calibration import with_intervals
from blend.evidence import or_best_member
from blend.intervals import calibrate
from blend.questions import Question
from blend.routing import Answers, Blends, Request, fit_answers
from ensemble.experiment.plan import PlannedRow
from ensemble.experiment.schema import Experiment
from ensemble.running.rating.designs import Designs
from ensemble.running.rating.probes import QUESTION_OF_SIDE
from ensemble.scheduling.costs import working_seconds
from members.kernels.jit import Floats


@dataclass(frozen=True)
class BlendedRow:
    planned: PlannedRow
    blends: Blends
    main: Fitted  # the blend for the question that the run is tuned for
    held_out: Floats  # for the main probe's rows
    undated_held_out: Floats
    answers: Answers | None  # if each kind of question has a blend of its own
    seconds: float = 0

    @property
    def members(self) -> list[str]:
        columns = [column for blend in self.blends.by_question.values() for column in blend.columns]
        owners = [self.planned.owners.get(column, column) for column in columns]
        return [owner for owner in dict.fromkeys(owners) if owner != BASELINE]


def members_use_times(row: PlannedRow, designs: Designs) -> bool:
    """Whether a query's time can change any of the row's columns, or their weights."""
    if not designs.prepared.data.dated:
        return False
    for column, owner in row.owners.items():
        if owner in designs.fits.names:
            report = designs.fits.report(owner)
            if report.predicts_with_times if column == owner else report.uses_times:
                return True
    return row.blender is not None and row.blender.uses_times


def main_examples(designs: Designs, dated: bool, with_features: bool) -> Examples:
    prepared = designs.prepared
    pairs = prepared.queries["probe"].pairs
    groups = {Question.NEW_USER: pairs.users, Question.NEW_ITEM: pairs.items}.get(prepared.tuned_for)
    values = prepared.scale.to_working(prepared.answers["probe"])
    return Examples(designs.get("main", dated, with_features), values, designs.bounds, groups)


def _fit_plainly(row: PlannedRow, designs: Designs, seed: int) -> BlendedRow:
    """One blend for the queries with a time and one for those without, whatever they ask."""

    def fit(dated: bool) -> Fitted:
        examples = main_examples(designs, dated, bool(row.blender and row.blender.uses_features))
        if row.blender is None:
            return Fitted.of_one(row.name, examples)
        fitted = fit_blend(row.blender, row.owners, examples, seed)
        members = list(dict.fromkeys(row.owners.values()))
        return or_best_member(fitted, members, examples) if row.kind == "blend" else fitted

    dated = fit(dated=True)
    undated = fit(dated=False) if members_use_times(row, designs) else dated
    return BlendedRow(row, Blends.plain(undated.blend, dated.blend), dated, dated.held_out, undated.held_out, None)


def _fit_by_question(row: PlannedRow, designs: Designs, experiment: Experiment) -> BlendedRow:
    assert row.blender
    tuned_for = designs.prepared.tuned_for
    request = Request(
        settings=row.blender,
        owners=row.owners,
        uses_times=members_use_times(row, designs),
        tuned_for=tuned_for,
        tells_gap_from_next=tuned_for == Question.NEXT and experiment.split.side_probes,
        described=[QUESTION_OF_SIDE[side] for side in designs.prepared.described],
        seed=experiment.seed,
    )
    answers = fit_answers(request, designs.probe_rows())
    by_question = {question: answer.fitted.blend for question, answer in answers.by_question.items()}
    is_main = designs.queries.is_main
    return BlendedRow(
        planned=row,
        blends=Blends(by_question, designs.served_period()),
        main=answers.by_question[tuned_for].fitted,
        held_out=answers.held_out[is_main],
        undated_held_out=answers.undated_held_out[is_main],
        answers=answers,
    )


def is_by_question(row: PlannedRow, experiment: Experiment) -> bool:
    """A column from a file has no predictions for the side probes."""
    return row.by_question and not experiment.columns.keys() & row.owners


def fit_row(row: PlannedRow, designs: Designs, experiment: Experiment) -> BlendedRow:
    began = working_seconds()
    if is_by_question(row, experiment):
        blended = _fit_by_question(row, designs, experiment)
    else:
        blended = _fit_plainly(row, designs, experiment.seed)
    return replace(blended, seconds=working_seconds() - began)


def blends_with_intervals(row: BlendedRow, designs: Designs) -> Blends:
    if row.answers:
        return replace(row.blends, by_question=with_intervals(row.answers, designs.probe_rows()))
    by_question = {}
    for question, held_out in ((Question.UNDATED, row.undated_held_out), (Question.GAP, row.held_out)):
        blend = row.blends.by_question[question]
        examples = main_examples(designs, blend.dated, with_features=True)
        calibration = calibrate(held_out, examples.values, examples.design.features)
        by_question[question] = replace(blend, state=blend.state | calibration)
    return Blends(by_question)


def predict_part(row: BlendedRow, designs: Designs, part: str, dated: bool) -> Floats | None:
    """As the saved model would. `part` is "main" or "qualifying"; None if a column from a file lacks it."""
    if part == "qualifying":
        stored = designs.prepared.served_stage
        stage = stored.open()
        pairs = stage.queries[part] if dated else stage.queries[part].undated()
        questions = row.blends.questions(pairs, stage.ratings, designs.context(stored).item_table)
    elif row.answers:
        questions = designs.probe_rows().questions[designs.queries.is_main]
    else:
        questions = row.blends.plain_questions(designs.prepared.queries["probe"].pairs, designs.prepared.data.dated)

    predictions = np.empty(len(questions), np.float32)
    for blend, rows in row.blends.parts(questions):
        design = designs.get(part, blend.dated, blend.uses_features)
        if not design.columns.keys() >= set(blend.columns):
            return None
        needed = replace(design, columns={name: design.columns[name] for name in blend.needed_columns})
        predictions[rows] = blend.predict(needed.take(rows), designs.bounds)
    return predictions
