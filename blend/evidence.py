"""A blend is trusted only as far as the probe has shown that it should be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blend.blender import BASELINE, Examples, Fitted, shrunk
from members.data import rmse
from members.kernels.jit import Floats

FEWEST_ROWS = 30  # fewer cannot show that anything is better than anything else
_FEWEST_ROWS_FOR_AN_ERROR = 100  # with fewer, a standard error is itself too unsure
_FEWEST_GROUPS = 10
# A gain of fewer standard errors is taken for luck. Against the baseline more are asked, because members choose their
# settings on the probe, and the best of several is taken.
_LUCK_BETWEEN_BLENDS = 1.5
_LUCK_OVER_BASELINE = 3.5
_FULL_TRUST = 0.97  # from here on, shrinking changes the error by less than it costs to work out the baseline


def _standard_error(terms: np.ndarray, groups: np.ndarray | None) -> float:
    """Of the sum of terms whose mean is 0. It is infinite if there are too few of them to tell."""
    by_group = terms if groups is None else np.bincount(np.unique(groups, return_inverse=True)[1], terms)
    if len(terms) < _FEWEST_ROWS_FOR_AN_ERROR or len(by_group) < _FEWEST_GROUPS:
        return np.inf
    return float(np.sqrt(max(terms @ terms, by_group @ by_group)))


def is_clearly_better(predictions: Floats, rival: Floats, examples: Examples) -> bool:
    """Whether the predictions' squared errors are lower than the rival's by more than chance explains."""
    if not len(predictions):
        return False
    values = examples.values.astype(np.float64)
    gains = np.square(rival - values) - np.square(predictions - values)
    return bool(gains.sum() > _LUCK_BETWEEN_BLENDS * _standard_error(gains - gains.mean(), examples.groups))


def or_best_member(fitted: Fitted, members: Sequence[str], examples: Examples) -> Fitted:
    """A blend that does not beat its best member on the probe gives way to it."""
    if not len(examples.values):
        return Fitted.of_one(members[0], examples)._replace(gave_way_to=members[0])
    alone = {name: Fitted.of_one(name, examples) for name in members}
    errors = {name: rmse(alone[name].held_out, examples.values) for name in members}
    best = min(members, key=errors.__getitem__)
    if len(examples.values) >= FEWEST_ROWS and rmse(fitted.held_out, examples.values) < errors[best]:
        return fitted
    return alone[best]._replace(gave_way_to=best)


def _trust(predictions: Floats, examples: Examples) -> float:
    """The slope of the baseline's errors on the predictions' departures from it, less what may be luck."""
    baseline = np.clip(examples.design.columns[BASELINE], *examples.bounds).astype(np.float64)
    departures = predictions - baseline
    errors = examples.values - baseline
    agreement = float(errors @ departures)
    if agreement <= 0:
        return 0.0
    slope = agreement / float(departures @ departures)
    luck = _LUCK_OVER_BASELINE * _standard_error(departures * (errors - slope * departures), examples.groups)
    trust = min(slope, 1) * max(0, 1 - (luck / agreement) ** 2)
    return 1.0 if trust >= _FULL_TRUST else float(trust)


def towards_baseline(fitted: Fitted, examples: Examples) -> Fitted:
    """Shrink a blend to the baseline: all the way with no evidence, and not at all with plenty."""
    trust = _trust(fitted.held_out, examples)
    held_out = shrunk(fitted.held_out, trust, examples.design, examples.bounds)
    return Fitted(replace(fitted.blend, trust=trust), held_out, fitted.gave_way_to if trust else BASELINE)
