"""A row's predictions and errors, on the user's scale."""

from typing import Literal, NamedTuple

import numpy as np

from blend.blender import BASELINE, BlenderSettings, fit_blend
from blend.evidence import FEWEST_ROWS
from blend.predictor import column_name
from blend.questions import Question
from ensemble.experiment.plan import Plan, PlannedRow
from ensemble.running.rating.blending import BlendedRow, main_examples, members_use_times, predict_part
from ensemble.running.rating.designs import Designs
from ensemble.running.rating.prepared import Prepared
from ensemble.storage.results import QuestionScore, Row, Scores
from members.data import rmse
from members.kernels.jit import Floats
from members.kernels.threads import parallel_map

_MOST_ROWS = 200_000  # for the figures that only describe a blend
_NAME_OF_QUESTION: dict[Question, Literal["gap", "next", "future", "new user", "new item"]] = {
    Question.GAP: "gap",
    Question.NEXT: "next",
    Question.FUTURE: "future",
    Question.NEW_USER: "new user",
    Question.NEW_ITEM: "new item",
}


class ScoredRow(NamedTuple):
    row: Row
    predictions: dict[str, Floats]  # by part


def _errors(prefix: str, predictions: np.ndarray | None, answers: Floats | None) -> dict[str, float | None]:
    """The fields of `Scores` that begin with `prefix`."""
    if predictions is None or answers is None:
        return {f"{prefix}_rmse": None, f"{prefix}_mae": None}
    return {f"{prefix}_rmse": rmse(predictions, answers), f"{prefix}_mae": float(np.abs(predictions - answers).mean())}


def scores_of_the_mean(prepared: Prepared) -> Scores:
    mean = np.array(prepared.data.mean)
    figures = _errors("probe", mean, prepared.answers["probe"])
    return Scores.model_validate(figures | _errors("qualifying", mean, prepared.answers.get("qualifying")))


def _uses_qualifying_pairs(blended: BlendedRow, plan: Plan) -> bool:
    members = [plan.members[name] for name in plan.with_needs(blended.members)]
    through_q = any(column_name(member.name, "q") in blended.main.blend.columns for member in members)
    return through_q or any(member.entry.member_class.uses_unrated for member in members)


def _mean_weights(blended: BlendedRow, designs: Designs) -> dict[str, float]:
    blend = blended.main.blend
    design = designs.get("main", blend.dated or not blended.answers, blend.uses_features).take(slice(_MOST_ROWS))
    return dict(zip(blend.columns, blend.weights(design).mean(axis=0).tolist(), strict=True))


def score_row(blended: BlendedRow, designs: Designs, plan: Plan, offers_qualifying_pairs: bool) -> ScoredRow:
    prepared = designs.prepared
    planned = blended.planned
    to_ratings = prepared.scale.to_ratings
    uses_times = members_use_times(planned, designs)

    def predict(part: str, dated: bool) -> np.ndarray | None:
        working = predict_part(blended, designs, part, dated)
        return None if working is None else to_ratings(working)

    probe_answers = prepared.answers["probe"]
    predictions = {"probe": to_ratings(blended.held_out)}
    figures = _errors("probe", predictions["probe"], probe_answers)
    if not blended.main.blend.has_trees:
        figures |= _errors("fitted_probe", predict("main", dated=True), probe_answers)
    if uses_times:
        figures |= _errors("undated_probe", to_ratings(blended.undated_held_out), probe_answers)

    answers = prepared.answers.get("qualifying")
    qualifying = predict("qualifying", dated=True) if "qualifying" in prepared.queries else None
    figures |= _errors("qualifying", qualifying, answers)
    if qualifying is not None:
        predictions["qualifying"] = qualifying
    if qualifying is not None and answers is not None:
        undated = predict("qualifying", dated=False) if uses_times or blended.answers else qualifying
        figures |= _errors("undated_qualifying", undated, answers)
        if prepared.quiz_rows is not None:
            figures |= _errors("quiz", qualifying[prepared.quiz_rows], answers[prepared.quiz_rows])

    row = Row.model_validate({"name": planned.name, "kind": planned.kind, "members": blended.members, **figures})
    row = designs.fits.described(row, blended.seconds, prepared.scale.factor).changed(
        uses_times=uses_times, uses_qualifying_pairs=offers_qualifying_pairs and _uses_qualifying_pairs(blended, plan)
    )
    if planned.blender:
        weights = _mean_weights(blended, designs)
        row = row.changed(method=planned.blender.method, weights=weights, gave_way_to=blended.main.gave_way_to)
    return ScoredRow(row, {part: column.astype(np.float32) for part, column in predictions.items()})


def score_questions(blended: BlendedRow, designs: Designs) -> list[QuestionScore]:
    """The row's error on each kind of question that the probe holds, beside the baseline's."""
    if not blended.answers:
        return []
    probe = designs.probe_rows()
    baseline = np.clip(designs.get("probe", False, False).columns[BASELINE], *designs.bounds)
    kinds = np.where(probe.questions < Question.NEW_USER, designs.queries.imitates, probe.questions)
    factor = designs.prepared.scale.factor
    scores = []
    for question, name in _NAME_OF_QUESTION.items():
        rows = np.flatnonzero(kinds == question)
        score = QuestionScore(question=name, rows=len(rows), rmse=None, baseline_rmse=None)
        if len(rows) >= FEWEST_ROWS:
            own = factor * rmse(blended.answers.held_out[rows], probe.values[rows])
            score = score.changed(rmse=own, baseline_rmse=factor * rmse(baseline[rows], probe.values[rows]))
        if (designs.queries.imitates == question).any():
            scores.append(score)
    return scores


def losses_without(planned: PlannedRow, designs: Designs) -> dict[str, float]:
    """By how much a ridge blend of the row's columns gets worse on the probe without each member's."""
    members = list(dict.fromkeys(planned.owners.values()))
    if len(members) < 2:
        return {}
    examples = main_examples(designs, dated=True, with_features=False)
    rows = slice(None, None, 1 + len(examples.values) // _MOST_ROWS)
    examples = examples._replace(design=examples.design.take(rows), values=examples.values[rows], groups=None)

    def error(without: str | None) -> float:
        owners = {column: owner for column, owner in planned.owners.items() if owner != without}
        return rmse(fit_blend(BlenderSettings(method="ridge"), owners, examples).held_out, examples.values)

    whole, *others = parallel_map(error, [None, *members])
    factor = designs.prepared.scale.factor
    return {name: (other - whole) * factor for name, other in zip(members, others, strict=True)}
