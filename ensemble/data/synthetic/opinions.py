"""What synthetic users think of the items that they rate. Sizes are in a score that is cut into stars at the end."""

from typing import NamedTuple

import numpy as np

from ensemble.data.synthetic.activity import Activity
from ensemble.data.synthetic.choices import Lineup
from members.data import DAY
from members.kernels import scalars
from members.kernels.jit import Floats, FloatsOut, Ints, Longs, Matrix, Times, lean_kernel
from members.kernels.threads import for_rows
from members.kernels.vectors import dot

STAR_COUNTS = np.array([4_617_990, 10_132_080, 28_811_247, 33_750_958, 23_168_232])  # Netflix's

_FACTORS = 48
_LIKING = 0.65  # the spread of the factors' scalar product
_ITEM_BIAS = 0.44
_USER_BIAS = 0.44
_SERIES_OFFSET = 0.25  # a user's own, for all parts of a series
_MOOD = 0.2  # of a user on a day
_DRIFT = 0.15  # of a user, from the first rating to the last
_BURST_EFFECT = 0.05  # of an item, per unit of the logarithm of the user's count that day
_AGEING = 0.005  # of an item and of a user, per root of the days since release
_NOISE = 0.71
_STEP = 0.2  # Netflix's ratings rose early in 2004
_STEP_TIME = 1_078_099_200


class Opinions(NamedTuple):
    tastes: Matrix
    traits: Matrix
    user_biases: Floats
    item_biases: Floats
    noise: Floats  # by user


def draw_opinions(activity: Activity, lineup: Lineup, rng: np.random.Generator) -> Opinions:
    diligence = activity.diligence
    fame = lineup.fame
    tastes = rng.standard_normal((len(diligence), _FACTORS), np.float32)
    own, shared = rng.standard_normal((2, len(fame), _FACTORS), np.float32)
    traits = 0.8 * own + 0.6 * shared[lineup.series]
    leniency = tastes[:, 0].copy()
    quality = traits[:, 1].copy()
    # Four factors are things that can be seen, as Bell and Koren's global effects found: the user's leniency (0) and
    # diligence, and the item's quality (1) and fame.
    tastes[:, 2] = diligence - 1
    traits[:, 3] = fame - 2
    spectrum = 1 / (1.0 + np.arange(_FACTORS - 4)) ** 0.7
    spectrum = np.concatenate([[0.08, 0.18, 0.06, 0.22], _LIKING * spectrum / np.linalg.norm(spectrum)])
    noise = _NOISE * np.exp(0.25 * rng.standard_normal(len(diligence)) - 0.25 * diligence)
    return Opinions(
        tastes=tastes,
        traits=(traits * spectrum).astype(np.float32),
        user_biases=_USER_BIAS * leniency - 0.02 * diligence,
        item_biases=_ITEM_BIAS * quality + 0.1 * fame,
        noise=noise.astype(np.float32),
    )


@lean_kernel
def _score(
    first: int,
    last: int,
    start: Longs,
    items: Ints,
    times: Times,
    lineup: Lineup,
    opinions: Opinions,
    stream: int,
    scores: FloatsOut,
) -> None:
    width = opinions.traits.shape[1]
    for user in range(first, last):
        row = start[user]
        end = start[user + 1]
        joined = float(times[row])
        drift = _DRIFT * scalars.random_normal(stream, user)
        nostalgia = 0.5 + scalars.random_normal(stream + 6, user)
        span = times[end - 1] - joined + 30 * DAY
        while row < end:
            time = times[row]
            day_end = row
            while day_end < end and times[day_end] == time:
                day_end += 1
            step = _STEP if time >= _STEP_TIME else 0.0
            level = opinions.user_biases[user] + drift * (2 * np.sqrt((time - joined) / span) - 1)
            level += _MOOD * scalars.random_normal(stream + 1, row) + step
            burst = _BURST_EFFECT * (scalars.log(np.float32(day_end - row)) - 2.5)
            while row < day_end:
                item = items[row]
                liking = dot(opinions.tastes, user * width, opinions.traits, item * width, width)
                score = level + opinions.item_biases[item] + liking
                score += burst * scalars.random_normal(stream + 2, item)
                age = np.sqrt(max(float(time) - lineup.releases[item], 0.0) / DAY) - 30
                score += _AGEING * age * (nostalgia + scalars.random_normal(stream + 3, item))
                score += _SERIES_OFFSET * scalars.random_normal(stream + 4, (user << 32) + lineup.series[item])
                scores[row] = score + opinions.noise[user] * scalars.random_normal(stream + 5, row)
                row += 1


def rate(activity: Activity, lineup: Lineup, opinions: Opinions, items: Ints, rng: np.random.Generator) -> Floats:
    """Each row's stars, in Netflix's proportions."""
    scores = np.empty(len(items), np.float32)
    stream = int(rng.integers(2**62))
    for_rows(_score, activity.start, activity.start, items, activity.times, lineup, opinions, stream, scores)
    sample = scores[rng.integers(len(scores), size=min(4 * len(scores), 10**6))]
    cuts = np.quantile(sample, np.cumsum(STAR_COUNTS)[:-1] / STAR_COUNTS.sum())
    stars = np.ones(len(scores), np.uint8)
    for cut in cuts.astype(np.float32):
        stars += scores > cut
    return stars.astype(np.float32)
