"""What blenders see of the probe and the qualifying pairs, gathered from the stages when first asked for."""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from blend.blender import BASELINE, Columns, Design
from blend.features import item_features, no_features, query_features
from blend.questions import Period, Question, questions_of
from blend.routing import ProbeRows
from ensemble.running.fits import Fits
from ensemble.running.rating.prepared import Prepared
from ensemble.running.rating.probes import ProbeQueries
from ensemble.scheduling.stage import Stage, StoredStage
from members.baselines.shrunk import Baseline
from members.contract import Member
from members.kernels.jit import Matrix

F = TypeVar("F", bound=Callable[..., Any])

_ANY_HORIZON = 2**32


def _made_once(make: F) -> F:
    """Even if several threads ask at the same time."""
    cached = functools.cache(make)
    lock = threading.Lock()

    def get(*arguments: Any) -> Any:
        with lock:
            return cached(*arguments)

    return cast(F, get)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Context(NamedTuple):
    """What a stage's training ratings say, beside the members."""

    item_table: Matrix
    baseline: Member
    period: Period


class Designs:
    """The part "probe" has every row of `ProbeQueries`; "main" has just those that the leaderboard reports."""

    def __init__(self, prepared: Prepared, fits: Fits, from_files: Mapping[str, Columns]) -> None:
        self.prepared = prepared
        self.fits = fits
        self.from_files = from_files
        self.bounds = prepared.scale.working_bounds
        self.queries = ProbeQueries.joined(prepared.probes)
        self.context = _made_once(self._context)
        self.columns = _made_once(self._columns)
        self.features = _made_once(self._features)
        self._main_columns = _made_once(self._take_main_columns)
        self.probe_rows = _made_once(self._probe_rows)

    def _stages(self, part: str) -> list[StoredStage]:
        return [self.prepared.served_stage] if part == "qualifying" else self.prepared.probe_stages

    def _context(self, stored: StoredStage) -> Context:
        ratings = stored.open().ratings
        return Context(item_features(ratings, self.bounds.high), Baseline.of(ratings), Period.of(ratings, _ANY_HORIZON))

    def _from_each_stage(self, part: str, make: Callable[[Stage, Context], np.ndarray]) -> np.ndarray:
        return _joined([make(stored.open(), self.context(stored)) for stored in self._stages(part)])

    def _columns(self, part: str, dated: bool) -> Columns:
        columns = {}
        for member in self.fits.names:
            by_stage = [self.fits.job(stage, member).columns(part, dated) for stage in self._stages(part)]
            for name in by_stage[0]:
                columns[name] = _joined([stage[name] for stage in by_stage])
        columns[BASELINE] = self._from_each_stage(part, lambda stage, by: by.baseline.predict(stage.queries[part]))
        return columns

    def _take_main_columns(self, dated: bool) -> Columns:
        return {name: column[self.queries.is_main] for name, column in self.columns("probe", dated).items()}

    def _features(self, part: str, dated: bool) -> Matrix:
        def of_stage(stage: Stage, context: Context) -> Matrix:
            pairs = stage.queries[part] if dated else stage.queries[part].undated()
            return query_features(pairs, stage.ratings, context.item_table, *self.bounds)

        return self._from_each_stage(part, of_stage)

    def get(self, part: str, dated: bool, with_features: bool = True) -> Design:
        dated = dated and self.prepared.data.dated
        if part == "main":
            columns = self._main_columns(dated) | self.from_files.get("probe", {})
        elif part == "qualifying":
            columns = self.columns(part, dated) | self.from_files.get(part, {})
        else:
            columns = self.columns(part, dated)
        if not with_features:
            return Design(columns, no_features(len(columns[BASELINE])))
        if part == "main":
            return Design(columns, self.features("probe", dated)[self.queries.is_main])
        return Design(columns, self.features(part, dated))

    def _probe_rows(self) -> ProbeRows:
        def questions(stage: Stage, context: Context) -> np.ndarray:
            return questions_of(stage.queries["probe"], stage.ratings, context.item_table, context.period)

        return ProbeRows(
            pairs=self.queries.pairs,
            values=self.prepared.scale.to_working(self.queries.values),
            questions=self._from_each_stage("probe", questions),
            is_usual=self.queries.is_usual(self.prepared.tuned_for),
            design=functools.partial(self.get, "probe"),
            bounds=self.bounds,
        )

    def served_period(self) -> Period:
        """Its horizon is the furthest that any probe's rows lay beyond their training ratings."""

        def leads(stage: Stage, context: Context) -> np.ndarray:
            return stage.queries["probe"].times.astype(np.int64) - context.period.last

        is_future = self.probe_rows().questions == Question.FUTURE
        horizon = int(self._from_each_stage("probe", leads)[is_future].max()) if is_future.any() else 0
        return self.context(self.prepared.served_stage).period._replace(horizon=horizon)
