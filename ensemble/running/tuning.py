"""Algorithm 3 of Takács et al.: pick one setting, try a few values, keep the best, and go round again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from blend.blender import fit_blend
from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import PlannedMember, make_plan, member_settings
from ensemble.experiment.schema import Experiment, TuningSpec
from ensemble.running.leaderboard import Designs
from ensemble.running.runner import columns_from_files, load_data, prepare_run
from ensemble.running.stages import Prepared
from ensemble.scheduling.jobs import Job, make_jobs
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import run_jobs
from ensemble.storage.run_folder import CACHE, opened
from ensemble.validation import suggestion
from members.data import rmse
from members.kernels.threads import using_threads

_STRIDE = 0.5  # the deviation of a new value's logarithm from the present one's
_FROM_ZERO = 0.005  # where a setting that is 0 starts


@dataclass(frozen=True)
class Step:
    member: str
    setting: str
    tried: list[tuple[Any, float]]  # values with their probe RMSE, the present one first
    chosen: Any


@dataclass
class Tuned:
    experiment: Experiment
    steps: list[Step] = field(default_factory=list)
    path: Path | None = None

    @property
    def rmse_before_and_after(self) -> dict[str, tuple[float, float]]:
        first = {step.member: step.tried[0][1] for step in reversed(self.steps)}
        return {step.member: (first[step.member], min(error for _, error in step.tried)) for step in self.steps}


def _nearby(setting: str, value: Any, rng: np.random.Generator) -> Any:
    """A random value of the same kind, to three digits."""
    if isinstance(value, tuple):
        bounds = list(value)
        bounds[rng.integers(2)] += rng.normal(0, _STRIDE * max(_FROM_ZERO, *map(abs, value)))
        return tuple(sorted(float(f"{bound:.3g}") for bound in bounds))
    if isinstance(value, int):
        return max(1, round(value * math.exp(rng.normal(0, _STRIDE))))
    moved = (
        value + rng.normal(0, _STRIDE)
        if setting == "offset"
        else (value or _FROM_ZERO) * math.exp(rng.normal(0, _STRIDE))
    )
    return float(f"{moved:.3g}")


def _present(member: PlannedMember, spec: TuningSpec) -> dict[str, Any]:
    """The settings to vary, with their values."""
    everything = dict(member.settings) | member.settings.tunable()
    names = spec.values or spec.settings or member.settings.tunable()
    for name in names:
        if name not in everything:
            raise InputError(f"tune: {member.name} has no setting {name!r}{suggestion(name, everything)}")
        if not spec.values and (
            isinstance(everything[name], bool) or not isinstance(everything[name], int | float | tuple)
        ):
            raise InputError(f"tune.settings: {name} is not a number; list what to try under tune.values")
    return {name: everything[name] for name in names}


class _Search:
    def __init__(
        self, experiment: Experiment, prepared: Prepared, cache: Path, resources: Resources, progress: Progress
    ) -> None:
        self.spec, self.plan = experiment.tune or TuningSpec(), make_plan(experiment)
        self.experiment, self.cache, self.resources, self.progress = experiment, cache, resources, progress
        self.stage, self.members = prepared.probe_stages[0], dict(self.plan.members)
        self.prepared, self.values = prepared, prepared.scale.to_working(prepared.answers["probe"])
        self.from_files = columns_from_files(experiment, prepared)
        blends = {row.name: row for row in self.plan.rows if row.blender}
        if self.spec.blend and self.spec.blend not in blends:
            raise InputError(f"tune.blend: there is no blend {self.spec.blend!r}{suggestion(self.spec.blend, blends)}")
        self.blend = blends.get(self.spec.blend or "")
        for name in self.spec.members or ():
            if name not in self.members:
                raise InputError(f"tune.members: there is no member {name!r}{suggestion(name, self.members)}")
        self.names = self.spec.members or [name for name, member in self.members.items() if _present(member, self.spec)]
        if not self.names or not all(_present(self.members[name], self.spec) for name in self.names):
            raise InputError("tune: there is nothing to vary; name settings under tune.settings")

    def _jobs(self, trial: PlannedMember) -> dict[str, Job]:
        wanted = self.plan.with_needs(self.blend.owners.values() if self.blend else [trial.name])
        trial = trial if self.blend else replace(trial, corrections={})
        jobs = make_jobs(self.members | {trial.name: trial}, [self.stage], self.cache, kept=[])[self.stage.name]
        return {name: jobs[name] for name in wanted}

    def _errors(self, trials: list[PlannedMember]) -> list[float]:
        """A trial that diverges scores infinity."""
        graphs = [self._jobs(trial) for trial in trials]
        distinct: dict[str, Job] = {}
        for job in (job for graph in graphs for job in graph.values()):
            job.needs = [distinct[need.key] for need in job.needs]
            distinct.setdefault(job.key, job)
        run_jobs(list(distinct.values()), self.resources, Progress(shown=False))
        return [
            self._error(trials[0].name, {name: distinct[job.key] for name, job in graph.items()}) for graph in graphs
        ]

    def _error(self, name: str, jobs: dict[str, Job]) -> float:
        designs, bounds = (
            Designs(self.prepared, {self.stage.name: jobs}, self.from_files),
            self.prepared.scale.working_bounds,
        )
        if designs.failures:
            return math.inf
        if self.blend and self.blend.blender:
            design = designs.get("probe", True, self.blend.blender.uses_features)
            predictions = fit_blend(self.blend.blender, self.blend.owners, design, self.values, bounds).held_out
        else:
            predictions = np.clip(designs.columns("probe", True)[name], *bounds)
        return rmse(predictions, self.values) * self.prepared.scale.factor

    def _proposals(self, name: str) -> Iterator[tuple[str, list[Any]]]:
        if self.spec.values:
            yield from self.spec.values.items()
            return
        rng = np.random.default_rng(self.members[name].seed)
        for _ in range(self.spec.steps):
            present = _present(self.members[name], self.spec)
            setting = list(present)[rng.integers(len(present))]
            yield setting, [_nearby(setting, present[setting], rng) for _ in range(self.spec.tries)]

    def run(self) -> Tuned:
        specs = {
            name: spec for family, whole in self.experiment.members.items() for name, spec in whole.grid(family).items()
        }
        steps = []
        for name in self.names:
            for setting, values in self._proposals(name):
                member = self.members[name]
                trials = [(_present(member, self.spec)[setting], member)]
                for value in (value for value in values if value != trials[0][0]):
                    given = specs[name].given | {setting: value}
                    try:
                        settings = member_settings(specs[name].model, given, "tune.values")[1]
                    except InputError:
                        if self.spec.values:
                            raise
                    else:
                        trials.append((value, replace(member, settings=settings)))
                errors = self._errors([trial for _, trial in trials])
                chosen, self.members[name] = trials[int(np.argmin(errors))]
                if self.members[name] is not member:
                    specs[name] = specs[name].changed(**{setting: chosen})
                steps.append(
                    Step(name, setting, [(value, e) for (value, _), e in zip(trials, errors, strict=True)], chosen)
                )
                self.progress.say(f"{name}, step {len(steps)}: {setting} = {chosen}, probe RMSE {min(errors):.5f}")
            if math.isinf(min(error for _, error in steps[-1].tried)):
                raise TrainingError(f"every trial of {name!r} failed or diverged; start from a lower learning rate")
        return Tuned(self.experiment.model_copy(update={"members": specs}), steps)


def tune_experiment(experiment: Experiment, folder: Path, resources: Resources, progress: Progress) -> Tuned:
    """Uses the first probe alone. Finished trials stay in `folder`, so that an interrupted search carries on."""
    with using_threads(resources.cores), opened(folder, [CACHE]) as opened_folder:
        try:
            expanded, prepared = prepare_run(experiment, load_data, opened_folder, progress)
            first, rows = prepared.probe_stages[0], slice(len(prepared.probe_stages[0].open().queries["probe"]))
            probe = {
                "queries": {"probe": prepared.queries["probe"].take(rows)},
                "answers": {"probe": prepared.answers["probe"][rows]},
            }
            prepared = replace(prepared, probe_stages=[first], served_stage=first, **probe)  # type: ignore[arg-type]
            return _Search(expanded, prepared, opened_folder.claim(CACHE), resources, progress).run()
        finally:
            opened_folder.clear_cache("stage-")
