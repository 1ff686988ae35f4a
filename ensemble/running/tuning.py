"""The two searches of Takács et al., section 5.3, for settings that do well on the probe.

Algorithm 3 picks one setting, tries a few values, keeps the best, and goes round again. Random search draws all
settings at once, and keeps the best draw.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ensemble.errors import InputError, TrainingError
from ensemble.experiment.plan import Plan, PlannedMember, PlannedRow, member_settings, without_grids
from ensemble.experiment.schema import Experiment, TuningSpec
from ensemble.running.fits import Fits
from ensemble.running.inputs import load_data
from ensemble.running.objective import Objective
from ensemble.running.proposals import anywhere, nearby, usual_range
from ensemble.running.repeats import single_runs
from ensemble.running.runner import prepare_run
from ensemble.scheduling.jobs import Job, make_jobs
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import run_jobs
from ensemble.storage.run_folder import CACHE, RunFolder, opened
from ensemble.validation import suggestion
from members.kernels.threads import using_threads

ALL_SETTINGS = "all settings"  # what a step varies that draws them all at once

_MOST_STARTS = 20  # draws for a random start, of which some may be out of range or diverge

Changes = dict[str, Any]  # to one member's settings


class Trial(NamedTuple):
    value: Any  # of the step's setting or, for `ALL_SETTINGS`, a dict of them
    loss: float  # the probe's RMSE or, for ranking, 1 less its NDCG


@dataclass(frozen=True)
class Step:
    member: str
    setting: str
    tried: list[Trial]  # the present value first
    chosen: Any
    run: str = ""  # where each fold or seed is tuned by itself

    @property
    def loss(self) -> float:
        """With the value that was chosen."""
        return next(trial.loss for trial in self.tried if trial.value == self.chosen)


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
            figures[name] = before, step.loss
        return figures


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float | tuple) and not isinstance(value, bool)


def _varied_settings(member: PlannedMember, spec: TuningSpec) -> dict[str, Any]:
    """The settings to vary, with their present values."""
    settings = member.settings
    everything = dict(settings) | settings.tunable()
    varied = {}
    for name in spec.values or spec.settings or spec.ranges or settings.tunable():
        if name not in everything:
            raise InputError(f"tune: {member.name} has no setting {name!r}{suggestion(name, everything)}")
        if not spec.values and not _is_numeric(everything[name]):
            raise InputError(f"tune.settings: {name} is not a number; list what to try under tune.values")
        is_float = type(settings).model_fields[name].annotation is float  # its default may be written as a whole number
        varied[name] = float(everything[name]) if is_float else everything[name]
    return varied


class _Search:
    """Over one run's members, on its first probe."""

    def __init__(self, objective: Objective, cache: Path, resources: Resources, progress: Progress) -> None:
        self.objective = objective
        self.cache = cache
        self.resources = resources
        self.progress = progress
        self.experiment = without_grids(objective.experiment)
        self.spec = self.experiment.tune or TuningSpec()
        self.members = dict(objective.plan.members)  # as they stand now
        self.changes: dict[str, Changes] = {}  # by member
        self.blend = self._blend_to_lower()
        self.names = self._members_to_tune()

    def _blend_to_lower(self) -> PlannedRow | None:
        name = self.spec.blend
        if name is None:
            return None
        blends = {row.name: row for row in self.objective.plan.rows if row.blender}
        if name not in blends:
            raise InputError(f"tune.blend: there is no blend {name!r}{suggestion(name, blends)}")
        return blends[name]

    def _members_to_tune(self) -> list[str]:
        for name in self.spec.members or ():
            if name not in self.members:
                raise InputError(f"tune.members: there is no member {name!r}{suggestion(name, self.members)}")
        names = self.spec.members or [name for name in self.members if self._present(name)]
        if not names or not all(self._present(name) for name in names):
            raise InputError("tune: there is nothing to vary; name settings under tune.settings")
        return names

    def _present(self, name: str) -> dict[str, Any]:
        return _varied_settings(self.members[name], self.spec)

    def _plan_with(self, candidate: PlannedMember) -> Plan:
        """Just the row that is being lowered, and the members that it needs."""
        row = self.blend
        if row is None:
            row = PlannedRow(candidate.name, "member", {candidate.name: candidate.name})
            candidate = replace(candidate, corrections={})
        members = self.members | {candidate.name: candidate}
        needed = self.objective.plan.with_needs(row.owners.values())
        return Plan({name: members[name] for name in needed}, [row])

    def _losses(self, candidates: Sequence[PlannedMember]) -> list[float]:
        """A candidate that diverges scores infinity. Members that the candidates share are fitted once."""
        stage = self.objective.stages[0]
        stages_with_state = [stage] if self.experiment.objective == "ranking" else []
        plans = [self._plan_with(candidate) for candidate in candidates]
        distinct_jobs: dict[str, Job] = {}
        jobs_by_plan = []
        for plan in plans:
            jobs = make_jobs(plan.members, [stage], self.cache, stages_with_state)[stage.name]
            for name, job in jobs.items():
                job.needs = [distinct_jobs[need.key] for need in job.needs]
                jobs[name] = distinct_jobs.setdefault(job.key, job)
            jobs_by_plan.append(jobs)
        run_jobs(list(distinct_jobs.values()), self.resources, Progress(shown=False))

        losses = []
        for plan, jobs in zip(plans, jobs_by_plan, strict=True):
            fits = Fits(plan, {stage.name: jobs})
            losses.append(math.inf if fits.failures else self.objective.first_probe_loss(plan.rows[0], fits))
        return losses

    def _changed(self, name: str, changes: Changes) -> PlannedMember | None:
        """None for a random value that is out of range."""
        member_spec = self.experiment.members[name]
        given = member_spec.given | self.changes.get(name, {}) | changes
        try:
            _, settings = member_settings(member_spec.model, given, "tune.values")
        except InputError:
            if self.spec.values:
                raise
            return None
        return replace(self.members[name], settings=settings)

    def _adopt(self, member: PlannedMember, changes: Changes) -> None:
        self.members[member.name] = member
        self.changes.setdefault(member.name, {}).update(changes)

    def _step(self, name: str, setting: str, proposed: Sequence[Any]) -> Step:
        """Try the proposed values beside the present one, and keep the best."""

        def as_changes(value: Any) -> Changes:
            return value if setting == ALL_SETTINGS else {setting: value}

        present = self._present(name) if setting == ALL_SETTINGS else self._present(name)[setting]
        values = [present]
        candidates = [self.members[name]]
        for value in proposed:
            if value != present and (candidate := self._changed(name, as_changes(value))):
                values.append(value)
                candidates.append(candidate)
        losses = self._losses(candidates)
        best = int(np.argmin(losses))
        if best != 0:
            self._adopt(candidates[best], as_changes(values[best]))
        return Step(name, setting, list(map(Trial, values, losses)), values[best])

    def _draw_all(self, name: str, rng: np.random.Generator) -> Changes:
        """The usual ranges lie around the file's values, so that no draw depends on an earlier one."""
        drawn = {}
        for setting, given in _varied_settings(self.objective.plan.members[name], self.spec).items():
            within = self.spec.ranges.get(setting) or usual_range(setting, given)
            drawn[setting] = anywhere(within, given, rng)
        return drawn

    def _random_start(self, name: str, rng: np.random.Generator) -> Step:
        """Line 1 of Algorithm 3. The first draw that can be trained is taken, even if the file's values are better."""
        given = self._present(name)
        for _ in range(_MOST_STARTS):
            drawn = self._draw_all(name, rng)
            candidate = self._changed(name, drawn)
            if candidate is None:
                continue
            given_loss, drawn_loss = self._losses([self.members[name], candidate])
            if math.isfinite(drawn_loss):
                self._adopt(candidate, drawn)
                return Step(name, ALL_SETTINGS, [Trial(given, given_loss), Trial(drawn, drawn_loss)], drawn)
        raise TrainingError(f"{_MOST_STARTS} random starts of {name!r} were out of range or diverged; give tune.ranges")

    def _steps(self, name: str) -> Iterator[Step]:
        spec = self.spec
        if spec.values:
            for setting, values in spec.values.items():
                yield self._step(name, setting, values)
            return
        rng = np.random.default_rng(self.members[name].seed)
        if spec.start == "random":
            yield self._random_start(name, rng)
        for _ in range(spec.steps):
            if spec.method == "random-search":
                yield self._step(name, ALL_SETTINGS, [self._draw_all(name, rng) for _ in range(spec.tries)])
            else:
                present = self._present(name)
                setting = list(present)[rng.integers(len(present))]
                yield self._step(name, setting, [nearby(setting, present[setting], rng) for _ in range(spec.tries)])

    def run(self) -> list[Step]:
        steps = []
        for name in self.names:
            for step in self._steps(name):
                steps.append(step)
                choice = f"{step.setting} = {step.chosen}"
                self.progress.say(f"{name}, step {len(steps)}: {choice}, probe loss {step.loss:.5f}")
            if math.isinf(steps[-1].loss):
                raise TrainingError(f"every trial of {name!r} failed or diverged; start from a lower learning rate")
        return steps


class _Found(NamedTuple):
    experiment: Experiment  # as it was searched: settled, and with its grids written out
    changes: dict[str, Changes]  # by member
    steps: list[Step]


def _search(experiment: Experiment, folder: RunFolder, resources: Resources, progress: Progress) -> _Found:
    try:
        cache = folder.claim(CACHE)
        objective = prepare_run(experiment, load_data, cache, progress)[0]
        search = _Search(objective, cache, resources, progress)
        steps = search.run()
        return _Found(search.experiment, search.changes, steps)
    finally:
        folder.clear_cache("stage-")


def _tune_once(experiment: Experiment, folder: RunFolder, resources: Resources, progress: Progress) -> Tuned:
    found = _search(experiment, folder, resources, progress)
    members = dict(found.experiment.members)
    for name, changes in found.changes.items():
        members[name] = members[name].changed(**changes)
    return Tuned(found.experiment.model_copy(update={"members": members}), found.steps)


def _tune_each_run(
    experiment: Experiment, runs: Mapping[str, Experiment], folder: RunFolder, resources: Resources, progress: Progress
) -> Tuned:
    steps = []
    tuned: dict[str, dict[str, Changes]] = {}
    for run, single in runs.items():
        progress.say(f"Tuning run {len(tuned) + 1} of {len(runs)}: {run}")
        found = _search(single, folder, resources, progress)
        steps += [replace(step, run=run) for step in found.steps]
        by_member = dict(experiment.tuned.get(run, {}))
        for name, changes in found.changes.items():
            by_member[name] = by_member.get(name, {}) | changes
        tuned[run] = by_member
    return Tuned(without_grids(experiment).model_copy(update={"tuned": tuned}), steps)


def tune_experiment(experiment: Experiment, out: Path, resources: Resources, progress: Progress) -> Tuned:
    """Finished trials stay in `out`, so that an interrupted search carries on.

    Where folds or seeds hold out different qualifying rows, one run's probe is another's qualifying set. Each run is
    then tuned by itself, and its settings go under the key `tuned`.
    """
    runs = single_runs(experiment) if experiment.split.draws_qualifying_rows else {}
    with using_threads(resources.cores), opened(out, [CACHE]) as folder:
        if runs:
            return _tune_each_run(experiment, runs, folder, resources, progress)
        return _tune_once(experiment, folder, resources, progress)
