"""A blend for each kind of question, fitted on the probe's rows of that kind."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from blend.blender import BASELINE, Blend, BlenderSettings, Bounds, Design, Examples, Fitted, fit_blend
from blend.evidence import is_clearly_better, or_best_member, towards_baseline
from blend.questions import Period, Question, has_time, questions_of
from members.data import Interactions, Pairs
from members.kernels.jit import Floats, Matrix

Rows = np.ndarray | slice


@dataclass(frozen=True)
class Blends:
    """A model's blends. Without a period, all that is told apart is whether a query has a time: UNDATED and GAP."""

    by_question: Mapping[Question, Blend]
    period: Period | None = None

    @staticmethod
    def plain(undated: Blend, dated: Blend) -> "Blends":
        return Blends({Question.UNDATED: undated, Question.GAP: replace(dated, dated=True)})

    @property
    def undated(self) -> Blend:
        return self.by_question[Question.UNDATED]

    @staticmethod
    def plain_questions(pairs: Pairs, dated_ratings: bool) -> np.ndarray:
        return np.where(has_time(pairs) & dated_ratings, Question.GAP, Question.UNDATED)

    def questions(self, pairs: Pairs, ratings: Interactions, item_table: Matrix) -> np.ndarray:
        if self.period is None:
            return self.plain_questions(pairs, ratings.dated)
        return questions_of(pairs, ratings, item_table, self.period)

    def parts(self, questions: np.ndarray) -> list[tuple[Blend, Rows]]:
        """Each blend that is needed, with the rows that it answers."""
        asked = [Question(number) for number in np.flatnonzero(np.bincount(questions)).tolist()]
        if len(asked) == 1:
            return [(self.by_question[asked[0]], slice(None))]
        return [(self.by_question[question], np.flatnonzero(questions == question)) for question in asked]


@dataclass(frozen=True)
class ProbeRows:
    """Every held-out row that blenders may learn from, side probes included."""

    pairs: Pairs  # with their true positions, even where the user or the item was hidden to imitate a new one
    values: Floats
    questions: np.ndarray
    is_usual: np.ndarray  # a mask of the rows that stand for a query without a time
    design: Callable[[bool], Design]  # of all rows, with their times or without
    bounds: Bounds

    def examples(self, rows: np.ndarray, dated: bool, question: Question) -> Examples:
        if question == Question.NEW_ITEM:
            groups = self.pairs.items[rows]
        else:
            groups = None if question == Question.GAP else self.pairs.users[rows]
        return Examples(self.design(dated).take(rows), self.values[rows], self.bounds, groups)


class Request(NamedTuple):
    """What to blend, and what for."""

    settings: BlenderSettings
    owners: Mapping[str, str]  # the columns, each with its member
    uses_times: bool
    tuned_for: Question  # GAP, NEXT, FUTURE, NEW_USER or NEW_ITEM
    tells_gap_from_next: bool
    described: Collection[Question]  # NEW_USER and NEW_ITEM, where there are attributes to answer them from
    seed: int


class Answer(NamedTuple):
    """How one kind of question is answered, and the probe's rows that show how well."""

    fitted: Fitted
    rows: np.ndarray


class Answers(NamedTuple):
    by_question: dict[Question, Answer]
    held_out: Floats  # for every row of the probe, its prediction by a blender that did not see it
    undated_held_out: Floats  # the same, had the row come without a time


def _fit_cautiously(settings: BlenderSettings, owners: Mapping[str, str], examples: Examples, seed: int) -> Fitted:
    members = list(dict.fromkeys(owners.values()))
    fitted = fit_blend(settings, owners, examples, seed)
    return towards_baseline(or_best_member(fitted, members, examples), examples)


class _Router:
    def __init__(self, request: Request, probe: ProbeRows) -> None:
        self.request = request
        self.probe = probe
        self.usual_question = Question.GAP if request.tuned_for >= Question.NEW_USER else request.tuned_for
        is_known = probe.questions < Question.NEW_USER
        usual_rows = np.flatnonzero(probe.is_usual & is_known)
        examples = probe.examples(usual_rows, False, self.usual_question)
        self.undated = _fit_cautiously(request.settings, request.owners, examples, request.seed)

        self.undated_predictions = np.zeros(len(probe.values), np.float32)
        other_rows = np.flatnonzero(~probe.is_usual & is_known)
        others = probe.design(False).take(other_rows)
        self.undated_predictions[other_rows] = self.undated.blend.predict(others, probe.bounds)
        self.undated_predictions[usual_rows] = self.undated.held_out
        self.answers = {Question.UNDATED: Answer(self.undated, usual_rows)}

    def _rows(self, questions: Sequence[Question]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.probe.questions, questions))

    def _owners_on_the_side(self) -> Mapping[str, str]:
        """A greedy blend keeps only the members that it chose."""
        owners = self.request.owners
        if self.request.settings.method != "greedy":
            return owners
        return {column: owners.get(column, column) for column in self.undated.blend.columns}

    def _as_undated(self, rows: np.ndarray) -> Answer:
        return Answer(self.undated._replace(held_out=self.undated_predictions[rows]), rows)

    def answer_known(self, *questions: Question) -> None:
        """These questions share a blend that takes times, if that is clearly better than ignoring them."""
        request = self.request
        rows = self._rows(questions)
        is_usual = self.usual_question in questions
        answer = self._as_undated(rows)
        if request.uses_times or not is_usual:
            examples = self.probe.examples(rows, True, self.usual_question if is_usual else questions[0])
            if is_usual:
                fitted = _fit_cautiously(request.settings, request.owners, examples, request.seed)
            else:
                settings = BlenderSettings(method="feature-weighted" if request.settings.uses_features else "ridge")
                owners = {**self._owners_on_the_side(), BASELINE: BASELINE}
                fitted = _fit_cautiously(settings, owners, examples, request.seed)
            if is_clearly_better(fitted.held_out, answer.fitted.held_out, examples):
                answer = Answer(fitted._replace(blend=replace(fitted.blend, dated=True)), rows)
        self.answers |= dict.fromkeys(questions, answer)

    def answer_distant(self) -> None:
        """Nothing is known of what a time means there, but the errors are those of the future."""
        self.answers[Question.DISTANT] = self._as_undated(self._rows([Question.FUTURE, Question.DISTANT]))

    def answer_new(self, question: Question) -> None:
        """Corrections need the user's ratings and the item's factors, so only the members' own columns count."""
        request = self.request
        members = dict.fromkeys(self._owners_on_the_side().values())
        owners = {name: name for name in [BASELINE, *members]}
        has_much_to_learn = question == request.tuned_for or question in request.described
        settings = request.settings if has_much_to_learn else BlenderSettings(method="ridge")
        rows = self._rows([question])
        fitted = _fit_cautiously(settings, owners, self.probe.examples(rows, False, question), request.seed)
        self.answers[question] = Answer(fitted, rows)


def fit_answers(request: Request, probe: ProbeRows) -> Answers:
    """A blend for every kind of question. Each shrinks to the baseline where the probe has few rows of its kind."""
    router = _Router(request, probe)
    if request.tells_gap_from_next:
        router.answer_known(Question.GAP)
        router.answer_known(Question.NEXT)
    else:
        router.answer_known(Question.GAP, Question.NEXT)
    router.answer_known(Question.FUTURE)
    router.answer_distant()
    for question in (Question.NEW_USER, Question.NEW_ITEM, Question.NEW_PAIR):
        router.answer_new(question)

    held_out = router.undated_predictions.copy()
    for question, (fitted, rows) in router.answers.items():
        is_own = probe.questions[rows] == question
        held_out[rows[is_own]] = fitted.held_out[is_own]
    undated_held_out = np.where(probe.questions < Question.NEW_USER, router.undated_predictions, held_out)
    return Answers(router.answers, held_out, undated_held_out)
