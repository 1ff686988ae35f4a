"""From the finished members' columns to blends, predictions and the leaderboard's rows."""

import functools
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from blend.blender import Blend, BlenderSettings, Design, Fitted, fit_blend, or_best_member, with_intervals
from blend.features import item_features, no_features, query_features
from blend.predictor import Columns, column_name, has_time
from blend.stack import Blends
from ensemble.errors import TrainingError
from ensemble.experiment.plan import Plan, PlannedRow
from ensemble.experiment.schema import Experiment
from ensemble.running.stages import Prepared
from ensemble.scheduling.jobs import Job
from ensemble.scheduling.stage import StoredStage
from members.data import rmse
from members.kernels.jit import Floats, Matrix
from members.kernels.threads import parallel_map

T = TypeVar("T")

_MOST_ABLATION_ROWS = 200_000


def errors(prefix: str, predictions: np.ndarray, answers: Floats | None) -> dict[str, float | None]:
    if answers is None:
        return {f"{prefix}_rmse": None, f"{prefix}_mae": None}
    return {f"{prefix}_rmse": rmse(predictions, answers), f"{prefix}_mae": float(np.abs(predictions - answers).mean())}


def _made_once(make: Callable[[str, bool], T]) -> Callable[[str, bool], T]:
    """Even if several threads ask at the same time."""
    cached, lock = functools.cache(make), threading.Lock()

    def get(part: str, dated: bool) -> T:
        with lock:
            return cached(part, dated)

    return get


class Designs:
    """What blenders see of the probe and the qualifying pairs, gathered from the stages when first asked for."""

    def __init__(
        self, prepared: Prepared, jobs: Mapping[str, Mapping[str, Job]], from_files: Mapping[str, Columns]
    ) -> None:
        self.prepared, self.jobs, self.from_files = prepared, jobs, from_files
        self.failures = {
            name: job.failure for stage in reversed(list(jobs.values())) for name, job in stage.items() if job.failure
        }
        self.columns, self.features = _made_once(self._columns), _made_once(self._features)

    def _stages(self, part: str) -> list[StoredStage]:
        return self.prepared.probe_stages if part == "probe" else [self.prepared.served_stage]

    def _columns(self, part: str, dated: bool) -> Columns:
        columns = dict(self.from_files.get(part, {}))
        for member in self.jobs[self.prepared.served_stage.name].keys() - self.failures.keys():
            by_stage = [self.jobs[stage.name][member].columns(part, dated) for stage in self._stages(part)]
            for name, first in by_stage[0].items():
                columns[name] = first if len(by_stage) == 1 else np.concatenate([stage[name] for stage in by_stage])
        return columns

    def _features(self, part: str, dated: bool) -> Matrix:
        tables, (low, high) = [], self.prepared.scale.working_bounds
        for stored in self._stages(part):
            stage = stored.open()
            pairs = stage.queries[part] if dated else stage.queries[part].undated()
            tables.append(query_features(pairs, stage.ratings, item_features(stage.ratings, high), low, high))
        return np.concatenate(tables) if len(tables) > 1 else tables[0]

    def get(self, part: str, dated: bool, with_features: bool) -> Design:
        features = self.features(part, dated) if with_features else no_features(len(self.prepared.queries[part]))
        return Design(self.columns(part, dated), features)


@dataclass
class Scored:
    """A leaderboard row with its fitted blends. `dated` is `undated` where times change nothing."""

    planned: PlannedRow
    dated: Fitted
    undated: Fitted
    seconds: float

    @property
    def members(self) -> list[str]:
        columns = [*self.dated.blend.columns, *self.undated.blend.columns]
        return list(dict.fromkeys(self.planned.owners.get(column, column) for column in columns))


class Leaderboard:
    def __init__(self, experiment: Experiment, plan: Plan, designs: Designs) -> None:
        self.experiment, self.plan, self.designs, self.prepared = experiment, plan, designs, designs.prepared
        self.bounds = self.prepared.scale.working_bounds
        self.probe_values = self.prepared.scale.to_working(self.prepared.answers["probe"])
        self.first_jobs = designs.jobs[self.prepared.probe_stages[0].name]
        rows = [row for row in map(self._without_failures, plan.rows) if row.owners]
        # Plain regressions go side by side. Blenders with features are heavy enough to use the threads themselves.
        light = [row for row in rows if not (row.blender and row.blender.uses_features)]
        fitted = {scored.planned.name: scored for scored in parallel_map(self._fit, light)}
        self.scored = {row.name: fitted.get(row.name) or self._fit(row) for row in rows}
        servable = [row for row in self.scored.values() if not experiment.columns.keys() & row.members]
        if not servable:
            raise TrainingError("; ".join(f"member {name!r} failed: {why}" for name, why in designs.failures.items()))
        best = min(servable, key=lambda row: rmse(row.dated.held_out, self.probe_values))
        self.served = self.scored.get(experiment.serve or "", best)

    def _without_failures(self, row: PlannedRow) -> PlannedRow:
        return replace(
            row, owners={column: owner for column, owner in row.owners.items() if owner not in self.designs.failures}
        )

    def uses_times(self, row: PlannedRow) -> bool:
        abouts = {
            column: self.first_jobs[owner].about or {}
            for column, owner in row.owners.items()
            if owner in self.first_jobs
        }
        by_column = any(
            about["predicts_with_times" if about["name"] == column else "uses_times"]
            for column, about in abouts.items()
        )
        by_blender = row.blender is not None and row.blender.method in ("feature-weighted", "trees")
        return self.prepared.description["dated"] and (by_column or by_blender)

    def _fit_one(self, row: PlannedRow, dated: bool) -> Fitted:
        if row.blender is None:
            return Fitted(Blend.of_one(row.name), np.clip(self.designs.columns("probe", dated)[row.name], *self.bounds))
        design = self.designs.get("probe", dated, row.blender.uses_features)
        fitted = fit_blend(row.blender, row.owners, design, self.probe_values, self.bounds, self.experiment.seed)
        members = list(dict.fromkeys(row.owners.values()))
        return (
            or_best_member(fitted, members, design, self.probe_values, self.bounds) if row.kind == "blend" else fitted
        )

    def _fit(self, row: PlannedRow) -> Scored:
        began = time.perf_counter()
        dated = self._fit_one(row, True)
        undated = self._fit_one(row, False) if self.uses_times(row) else dated
        return Scored(row, dated, undated, time.perf_counter() - began)

    def served_blends(self) -> Blends:
        """With their intervals."""
        undated, dated = (
            with_intervals(fitted, self.designs.get("probe", timed, True), self.probe_values)
            for fitted, timed in ((self.served.undated, False), (self.served.dated, True))
        )
        return Blends(undated, dated)

    def _predict(self, row: Scored, part: str, dated: bool) -> np.ndarray | None:
        """As the saved model would, on the user's scale."""
        blends = Blends(row.undated.blend, row.dated.blend)
        design = self.designs.get(part, dated, blends.dated.uses_features or blends.undated.uses_features)
        if not design.columns.keys() >= {*blends.dated.columns, *blends.undated.columns}:
            return None  # a column from a file that has only the probe
        timed = has_time(self.prepared.queries[part].pairs) & (dated and self.prepared.description["dated"])
        return self.prepared.scale.to_ratings(blends.predict(design, timed, self.bounds))

    def describe(self, row: Scored) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The row for results.json, and its predictions by part."""
        prepared, answers, to_ratings = self.prepared, self.prepared.answers, self.prepared.scale.to_ratings
        predictions = {"probe": to_ratings(row.dated.held_out)}
        figures = errors("probe", predictions["probe"], answers["probe"])
        if not row.dated.blend.has_trees and (fitted := self._predict(row, "probe", True)) is not None:
            figures |= errors("fitted_probe", fitted, answers["probe"])
        figures |= errors("qualifying", predictions["probe"], None)
        uses_times = self.uses_times(row.planned)
        if uses_times:
            figures |= errors("undated_probe", to_ratings(row.undated.held_out), answers["probe"])
        if "qualifying" in prepared.queries and (qualifying := self._predict(row, "qualifying", True)) is not None:
            predictions["qualifying"] = qualifying
            figures |= errors("qualifying", qualifying, answers.get("qualifying"))
            if "qualifying" in answers:
                undated = self._predict(row, "qualifying", False) if uses_times else qualifying
                figures |= errors(
                    "undated_qualifying", qualifying if undated is None else undated, answers["qualifying"]
                )
                if prepared.quiz_rows is not None:
                    figures |= errors("quiz", qualifying[prepared.quiz_rows], answers["qualifying"][prepared.quiz_rows])
        described: dict[str, Any] = {"name": row.planned.name, "kind": row.planned.kind, **figures, **self._costs(row)}
        described |= {
            "members": row.members,
            "uses_times": uses_times,
            "uses_qualifying_pairs": self._uses_qualifying_pairs(row),
        }
        return described | self._details(row), {part: column.astype(np.float32) for part, column in predictions.items()}

    def _costs(self, row: Scored) -> dict[str, float]:
        """Of the row's members and all that they need, over every stage."""
        abouts = [
            stage[name].about or {}
            for name in self.plan.with_needs(row.members)
            for stage in self.designs.jobs.values()
        ]
        seconds = sum(about["fit_seconds" if row.planned.kind == "member" else "seconds"] for about in abouts)
        return {
            "seconds": seconds + row.seconds,
            "memory_bytes": max((about["memory_bytes"] for about in abouts), default=0),
        }

    def _uses_qualifying_pairs(self, row: Scored) -> bool:
        members = [self.plan.members[name] for name in self.plan.with_needs(row.members)]
        through_q = any(column_name(member.name, "q") in row.dated.blend.columns for member in members)
        offered = self.experiment.use_qualifying_pairs and "qualifying" in self.prepared.queries
        return offered and (through_q or any(member.entry.member_class.uses_unrated for member in members))

    def _details(self, row: Scored) -> dict[str, Any]:
        blend, planned = row.dated.blend, row.planned
        if planned.blender is not None:
            design = self.designs.get("probe", True, blend.uses_features).take(slice(_MOST_ABLATION_ROWS))
            weights = dict(zip(blend.columns, blend.weights(design).mean(axis=0)[1:].tolist(), strict=True))
            return {"method": planned.blender.method, "weights": weights, "gave_way_to": row.dated.gave_way_to}
        if planned.name not in self.first_jobs:
            return {"model": None}
        about = self.first_jobs[planned.name].about or {}
        curve = [[epoch, score * self.prepared.scale.factor] for epoch, score in about["curve"]]
        details = {key: about[key] for key in ("model", "settings", "residual_of")}
        return details | {
            "epochs": about["settings"].get("epochs"),
            "alphas": dict(about["corrections"]),
            "curve": curve,
        }

    def losses_without(self, row: Scored) -> dict[str, float]:
        """By how much a ridge blend of the row's columns gets worse on the probe without each member's."""
        rows = slice(None, None, 1 + len(self.probe_values) // _MOST_ABLATION_ROWS)
        design, values = self.designs.get("probe", True, False).take(rows), self.probe_values[rows]

        def error(without: str | None) -> float:
            owners = {column: owner for column, owner in row.planned.owners.items() if owner != without}
            return rmse(
                fit_blend(BlenderSettings(method="ridge"), owners, design, values, self.bounds).held_out, values
            )

        members = list(dict.fromkeys(row.planned.owners.values()))
        whole, *others = parallel_map(error, [None, *members] if len(members) > 1 else [None])
        return {
            name: (other - whole) * self.prepared.scale.factor for name, other in zip(members, others, strict=False)
        }
