"""Algorithm 3 of Takács et al.: pick one setting, try a few values, keep the best, and go round again."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import Plan, PlannedMember, PlannedRow, member_settings, without_grids
from ensemble.experiment.schema import Experiment, MemberSpec, TuningSpec
from ensemble.running.fits import Fits
from ensemble.running.inputs import load_data
from ensemble.running.objective import Objective
from ensemble.running.repeats import single_runs
from ensemble.running.runner import prepare_run
from ensemble.scheduling.jobs import Job, make_jobs
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import run_jobs
from ensemble.storage.run_folder import CACHE, RunFolder, opened
from ensemble.validation import suggestion
from members.kernels.threads import using_threads

_STRIDE = 0.5  # the deviation of a new value's logarithm from the present one's
_FROM_ZERO = 0.005  # where a setting that is 0 starts


class Trial(NamedTuple):
    value: Any
    loss: float  # the probe's RMSE or, for ranking, 1 less its NDCG


@dataclass(frozen=True)
class Step:
    member: str
    setting: str
    tried: list[Trial]  # the present value first
    chosen: Any
    run: str = ""  # where each fold or seed is tuned by itself


@dataclass
class Tuned:
    """What `ensemble.tune` gives back.

    Attributes:
        experiment: The experiment with the settings that were found.
        steps: Each setting that was varied, with the values that were tried.
        path: The file that the experiment was written to.
    """

    experiment: Experiment
    steps: list[Step] = field(default_factory=list)
    path: Path | None = None

    @property
    def rmse_before_and_after(self) -> dict[str, tuple[float, float]]:
        """By member. For ranking the figure is 1 less the NDCG."""
        figures: dict[str, tuple[float, float]] = {}
        for step in self.steps:
            name = f"{step.run}: {step.member}" if step.run else step.member
            before = figures[name][0] if name in figures else step.tried[0].loss
            figures[name] = before, min(trial.loss for trial in step.tried)
        return figures


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _nearby(setting: str, value: Any, rng: np.random.Generator) -> Any:
    """A random value of the same kind."""
    if isinstance(value, tuple):
        bounds = list(value)
        bounds[rng.integers(2)] += rng.normal(0, _STRIDE * max(_FROM_ZERO, *map(abs, value)))
        return tuple(sorted(map(_three_digits, bounds)))
    step = rng.normal(0, _STRIDE)
    if isinstance(value, int):
        return max(1, round(value * math.exp(step)))
    if setting == "offset":
        return _three_digits(value + step)
    return _three_digits((value or _FROM_ZERO) * math.exp(step))


def _present(member: PlannedMember, spec: TuningSpec) -> dict[str, Any]:
    """The settings to vary, with their values."""
    everything = dict(member.settings) | member.settings.tunable()
    names = spec.values or spec.settings or member.settings.tunable()
    for name in names:
        if name not in everything:
            raise InputError(f"tune: {member.name} has no setting {name!r}{suggestion(name, everything)}")
        is_number = isinstance(everything[name], int | float | tuple) and not isinstance(everything[name], bool)
        if not (spec.values or is_number):
            raise InputError(f"tune.settings: {name} is not a number; list what to try under tune.values")
    return {name: everything[name] for name in names}


class _Search:
    """Over one run's members, on its first probe."""

    def __init__(self, objective: Objective, cache: Path, resources: Resources, progress: Progress) -> None:
        self.objective = objective
        self.cache = cache
        self.resources = resources
        self.progress = progress
        self.experiment = without_grids(objective.experiment)
        self.spec = self.experiment.tune or TuningSpec()
        self.members = dict(objective.plan.members)
        self.changes: dict[str, dict[str, Any]] = {}  # by member

        blends = {row.name: row for row in objective.plan.rows if row.blender}
        if self.spec.blend and self.spec.blend not in blends:
            raise InputError(f"tune.blend: there is no blend {self.spec.blend!r}{suggestion(self.spec.blend, blends)}")
        self.blend = blends.get(self.spec.blend or "")
        for name in self.spec.members or ():
            if name not in self.members:
                raise InputError(f"tune.members: there is no member {name!r}{suggestion(name, self.members)}")
        self.names = self.spec.members or [name for name, member in self.members.items() if _present(member, self.spec)]
        if not self.names or not all(_present(self.members[name], self.spec) for name in self.names):
            raise InputError("tune: there is nothing to vary; name settings under tune.settings")

    def _plan_with(self, trial: PlannedMember) -> Plan:
        """Just the row that is being lowered, and the members that it needs."""
        row = self.blend or PlannedRow(trial.name, "member", {trial.name: trial.name})
        members = self.members | {trial.name: trial if self.blend else replace(trial, corrections={})}
        return Plan({name: members[name] for name in self.objective.plan.with_needs(row.owners.values())}, [row])

    def _losses(self, trials: list[PlannedMember]) -> list[float]:
        """A trial that diverges scores infinity. Members that the trials share are fitted once."""
        stage = self.objective.stages[0]
        kept = [stage] if self.experiment.objective == "ranking" else []
        plans = [self._plan_with(trial) for trial in trials]
        distinct: dict[str, Job] = {}
        all_fits = []
        for plan in plans:
            jobs = make_jobs(plan.members, [stage], self.cache, kept)[stage.name]
            for name, job in jobs.items():
                job.needs = [distinct[need.key] for need in job.needs]
                jobs[name] = distinct.setdefault(job.key, job)
            all_fits.append((plan, {stage.name: jobs}))
        run_jobs(list(distinct.values()), self.resources, Progress(shown=False))
        losses = []
        for plan, graph in all_fits:
            fits = Fits(plan, graph)
            losses.append(math.inf if fits.failures else self.objective.first_probe_loss(plan.rows[0], fits))
        return losses

    def _proposals(self, name: str) -> Iterator[tuple[str, list[Any]]]:
        if self.spec.values:
            yield from self.spec.values.items()
            return
        rng = np.random.default_rng(self.members[name].seed)
        for _ in range(self.spec.steps):
            present = _present(self.members[name], self.spec)
            setting = list(present)[rng.integers(len(present))]
            yield setting, [_nearby(setting, present[setting], rng) for _ in range(self.spec.tries)]

    def _changed(self, name: str, changes: Mapping[str, Any]) -> PlannedMember | None:
        """None for a random value that is out of range."""
        spec = self.experiment.members[name]
        try:
            settings = member_settings(
                spec.model, spec.given | self.changes.get(name, {}) | dict(changes), "tune.values"
            )[1]
        except InputError:
            if self.spec.values:
                raise
            return None
        return replace(self.members[name], settings=settings)

    def _step(self, name: str, setting: str, proposed: list[Any]) -> Step:
        present = _present(self.members[name], self.spec)[setting]
        values = [present]
        members = [self.members[name]]
        for value in proposed:
            if value != present and (member := self._changed(name, {setting: value})):
                values.append(value)
                members.append(member)
        losses = self._losses(members)
        best = int(np.argmin(losses))
        if best:
            self.members[name] = members[best]
            self.changes.setdefault(name, {})[setting] = values[best]
        return Step(name, setting, list(map(Trial, values, losses)), values[best])

    def run(self) -> list[Step]:
        steps = []
        for name in self.names:
            for setting, proposed in self._proposals(name):
                steps.append(self._step(name, setting, proposed))
                loss = min(trial.loss for trial in steps[-1].tried)
                self.progress.say(f"{name}, step {len(steps)}: {setting} = {steps[-1].chosen}, probe loss {loss:.5f}")
            if math.isinf(min(trial.loss for trial in steps[-1].tried)):
                raise TrainingError(f"every trial of {name!r} failed or diverged; start from a lower learning rate")
        return steps


def _search(
    experiment: Experiment, folder: RunFolder, resources: Resources, progress: Progress
) -> tuple[_Search, list[Step]]:
    try:
        cache = folder.claim(CACHE)
        search = _Search(prepare_run(experiment, load_data, cache, progress)[0], cache, resources, progress)
        return search, search.run()
    finally:
        folder.clear_cache("stage-")


def _with_changes(members: Mapping[str, MemberSpec], changes: Mapping[str, Mapping[str, Any]]) -> dict[str, MemberSpec]:
    return {name: spec.changed(**changes[name]) if name in changes else spec for name, spec in members.items()}


def tune_experiment(experiment: Experiment, out: Path, resources: Resources, progress: Progress) -> Tuned:
    """Finished trials stay in `out`, so that an interrupted search carries on.

    Where folds or seeds hold out different qualifying rows, one run's probe is another's qualifying set. Each run is
    then tuned by itself, and its settings go under the key `tuned`.
    """
    runs = single_runs(experiment) if experiment.split.draws_qualifying_rows else {}
    with using_threads(resources.cores), opened(out, [CACHE]) as folder:
        if not runs:
            search, steps = _search(experiment, folder, resources, progress)
            members = _with_changes(search.experiment.members, search.changes)
            return Tuned(search.experiment.model_copy(update={"members": members}), steps)

        steps = []
        tuned: dict[str, dict[str, dict[str, Any]]] = {}
        for name, single in runs.items():
            progress.say(f"Tuning run {len(tuned) + 1} of {len(runs)}: {name}")
            search, own_steps = _search(single, folder, resources, progress)
            steps += [replace(step, run=name) for step in own_steps]
            earlier = experiment.tuned.get(name, {})
            tuned[name] = {one: earlier.get(one, {}) | search.changes.get(one, {}) for one in earlier | search.changes}
        return Tuned(without_grids(experiment).model_copy(update={"tuned": tuned}), steps)
