"""Which of the probe's errors give each kind of question its intervals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from blend.blender import Blend
from blend.intervals import calibrate, relative_errors, widened
from blend.questions import Question
from blend.routing import Answers, ProbeRows
from members.kernels.jit import Floats, Matrix
from members.layout import State

_FEWEST_ROWS = 50  # a question with fewer gets the widest intervals, those of a new user and item
_MOST_ROWS_OF_AN_OWNER = 30  # more of one user's tell little more about the others


class Errors(NamedTuple):
    predictions: Floats
    values: Floats
    features: Matrix


def _upper_mean(errors: np.ndarray, owners: np.ndarray) -> float:
    """The mean error plus its standard error. One user's rows, or one new item's, err together and count for less."""
    weights = 1 / (_MOST_ROWS_OF_AN_OWNER + np.bincount(owners)[owners])
    mean = np.average(errors, weights=weights)
    by_owner = np.bincount(owners, weights * (errors - mean))
    return float(mean + np.sqrt(by_owner @ by_owner) / weights.sum())


def _calibration(question: Question, answers: Answers, probe: ProbeRows) -> State:
    """The fewer the users behind it, the wider it is.

    The newest rows come from few users: enough to say how much larger errors get, but not whose are large. So the
    intervals of the future are those of the past, widened by one factor.
    """
    fitted, rows = answers.by_question[question]
    own = Errors(fitted.held_out, probe.values[rows], probe.design(fitted.blend.dated).features[rows])
    source = own
    past = np.flatnonzero(probe.questions < Question.FUTURE)
    if question in (Question.FUTURE, Question.DISTANT) and len(past) >= _FEWEST_ROWS:
        source = Errors(answers.undated_held_out[past], probe.values[past], probe.design(False).features[past])
    calibration = calibrate(*source)
    if len(rows) < _FEWEST_ROWS:
        return calibration

    owners = probe.pairs.items[rows] if question == Question.NEW_ITEM else probe.pairs.users[rows]
    expected = relative_errors(calibration, *source).mean()
    possible = _upper_mean(relative_errors(calibration, *own), owners)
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
