"""How much each synthetic user rates, on which days, and which ratings are held out."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from members.data import DAY
from members.kernels import scalars
from members.kernels.jit import Floats, Longs, Times, TimesOut, lean_kernel
from members.kernels.threads import for_rows

HELD_OUT = 9  # of each user's latest ratings

# A user's count by the normal score of its rank: Netflix's quantiles, and an upper tail that gives its mean.
_COUNTS = {
    -2.79: 1.4,
    -1.82: 9.5,
    -1.28: 19,
    -0.674: 39,
    0.0: 96,
    0.674: 259,
    1.28: 540,
    2.33: 1400,
    3.5: 3900,
    4.7: 17_653,
}
_WEEKDAY_SHARES = np.array([9, 9, 8, 7, 7, 5, 5])  # from Monday


def _calendar() -> Times:
    """Netflix's days as times, each repeated by its weekday's share."""
    days = np.arange("1999-11-11", "2006-01-01", dtype="datetime64[D]").astype(np.int64)
    return (np.repeat(days, _WEEKDAY_SHARES[(days + 3) % 7]) * DAY).astype(np.uint32)


def normal_scores(count: int) -> np.ndarray:
    """Evenly spaced quantiles of the standard normal. Unlike a sample, they have the same tails for every seed."""
    return np.fromiter(map(NormalDist().inv_cdf, (np.arange(count) + 0.5) / count), float)


def along_curve(scores: np.ndarray, points: Mapping[float, float]) -> np.ndarray:
    return np.exp(np.interp(scores, list(points), np.log(list(points.values()))))


@dataclass(frozen=True)
class Activity:
    """User u's rows are `start[u]` to `start[u + 1]`, oldest first, with the qualifying ones among them."""

    start: Longs
    times: Times
    diligence: Floats  # the normal score of each user's count
    probe_rows: Longs
    qualifying_rows: Longs


def _counts(diligence: np.ndarray, total: int, most: int) -> Longs:
    """Counts from 1 to `most` that come to exactly `total`."""
    shape = along_curve(diligence, _COUNTS)
    low = 0.0
    high = most / shape.min()
    for _ in range(60):  # bisect for the factor that gives the total
        middle = (low + high) / 2
        if np.clip(middle * shape, 1, most).sum() < total:
            low = middle
        else:
            high = middle
    ends = np.floor(np.cumsum(np.clip(high * shape, 1, most) - 1) + 0.5).astype(np.int64)
    return 1 + np.diff(ends, prepend=0)


@lean_kernel
def _date_rows(
    first: int, last: int, start: Longs, begins: Floats, spans: Floats, calendar: Times, stream: int, times: TimesOut
) -> None:
    for user in range(first, last):
        row = start[user]
        end = start[user + 1]
        count = end - row
        visits = 0
        size = 1 + int(count * 0.6 * scalars.random_uniform(stream, 2 * row) ** 2)  # the first day's burst
        while row < end:
            for _ in range(min(size, end - row)):
                times[row] = visits
                row += 1
            visits += 1
            size = min(int(scalars.random_uniform(stream, 2 * row) ** -0.9), 1 + count // 3)  # mostly one or two
        # So far `times` numbers the visits. Now they are spread over the user's span.
        visit = -1
        time = calendar[0]
        for row in range(start[user], end):
            if times[row] != visit:
                visit = times[row]
                progress = (visit + scalars.random_uniform(stream, 2 * row + 1)) / visits if visit else 0.0
                time = calendar[min(int((begins[user] + spans[user] * progress) * len(calendar)), len(calendar) - 1)]
            times[row] = time


def draw_activity(ratings: int, n_users: int, n_items: int, rng: np.random.Generator) -> Activity:
    """`ratings` counts the training and probe rows; the qualifying ones come on top."""
    diligence = rng.permutation(normal_scores(n_users))
    counts = _counts(diligence, ratings, n_items - HELD_OUT)
    # Counted back from each user's last row. A light user has fewer held out, so that one is left to train on.
    held_out = np.arange(HELD_OUT) < counts[:, None] - 1
    in_probe = held_out & (rng.random(held_out.shape) < 1 / 3)
    in_qualifying = held_out & ~in_probe
    start = np.concatenate([[0], np.cumsum(counts + in_qualifying.sum(1))])
    latest = start[1:, None] - 1 - np.arange(HELD_OUT)

    # As shares of the calendar. Most users joined late, heavy ones earlier, and some left.
    tenures = np.minimum(0.28 * np.exp(0.16 * diligence) * rng.weibull(1.55, n_users), rng.uniform(0.8, 1, n_users))
    spans = tenures * np.minimum(rng.uniform(0, 4, n_users), 1)
    times = np.empty(start[-1], np.uint32)
    begins = (1 - tenures).astype(np.float32)
    stream = int(rng.integers(2**63))
    for_rows(_date_rows, start, start, begins, spans.astype(np.float32), _calendar(), stream, times)
    probe_rows = np.sort(latest[in_probe])
    qualifying_rows = np.sort(latest[in_qualifying])
    return Activity(start, times, diligence.astype(np.float32), probe_rows, qualifying_rows)
