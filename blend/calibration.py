"""Which of the probe's errors give each kind of question its intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blend.blender import Blend
from blend.intervals import calibrate, relative_errors, widened
from blend.questions import Question
from blend.routing import Answers, ProbeRows
from members.data import group_rows
from members.kernels.jit import Floats, Matrix
from members.layout import State

_FEWEST_ROWS = 50  # a question with fewer gets the widest intervals, those of a new user and item
_ROWS_OF_AN_OWNER = 30  # so many always count; more do only up to a share of all rows
_SHARE_OF_AN_OWNER = 0.005


class _Errors(NamedTuple):
    predictions: Floats
    values: Floats
    features: Matrix
    owners: np.ndarray  # rows of one user, or of one new item, err together

    def thinned(self) -> "_Errors":
        """So that no owner sets the intervals of all the others."""
        start, order = group_rows(self.owners, int(self.owners.max(initial=0)) + 1)
        places = np.arange(len(order)) - np.repeat(start[:-1], np.diff(start))
        rows = np.sort(order[places < max(_ROWS_OF_AN_OWNER, _SHARE_OF_AN_OWNER * len(order))])
        return _Errors(*(column[rows] for column in self))

    def mean_and_its_error(self, calibration: State) -> tuple[float, float]:
        """Of the errors, in units of the size that the calibration expects."""
        errors = relative_errors(calibration, self.predictions, self.values, self.features)
        by_owner = np.bincount(self.owners, errors - errors.mean())
        return float(errors.mean()), float(np.sqrt(by_owner @ by_owner) / len(errors))


def _calibration(question: Question, answers: Answers, probe: ProbeRows) -> State:
    """It is widened by its standard error, so the fewer the users behind it, the wider it is.

    The newest rows come from few users: enough to say how much larger errors get, but not whose are large. So the
    intervals of the future are those of the past, widened by one factor.
    """
    fitted, rows = answers.by_question[question]
    owners = probe.pairs.items if question == Question.NEW_ITEM else probe.pairs.users
    features = probe.design(fitted.blend.dated).features
    own = source = _Errors(fitted.held_out, probe.values[rows], features[rows], owners[rows]).thinned()
    past = np.flatnonzero(probe.questions < Question.FUTURE)
    if question in (Question.FUTURE, Question.DISTANT) and len(past) >= _FEWEST_ROWS:
        features = probe.design(False).features
        source = _Errors(answers.undated_held_out[past], probe.values[past], features[past], owners[past]).thinned()
    calibration = calibrate(source.predictions, source.values, source.features)
    if len(rows) < _FEWEST_ROWS:
        return calibration
    expected, _ = source.mean_and_its_error(calibration)
    possible = sum(own.mean_and_its_error(calibration))
    return widened(calibration, possible / expected if possible > expected > 0 else 1)


def with_intervals(answers: Answers, probe: ProbeRows) -> dict[Question, Blend]:
    """Each question's blend, with its calibration."""
    widest = _calibration(Question.NEW_PAIR, answers, probe)
    blends = {}
    for question, answer in answers.by_question.items():
        is_own = len(answer.rows) >= _FEWEST_ROWS and question != Question.NEW_PAIR
        calibration = _calibration(question, answers, probe) if is_own else widest
        blend = answer.fitted.blend
        blends[question] = replace(blend, state=blend.state | calibration)
    return blends
