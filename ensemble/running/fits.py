"""A run's finished members, and what the leaderboard says of them under any objective."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ensemble.errors import TrainingError
from ensemble.experiment.plan import Plan, PlannedRow
from ensemble.scheduling.jobs import Job
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import FitReport
from ensemble.storage.arrays import StoredMember
from ensemble.storage.results import Failure, Row


class Fits:
    def __init__(self, plan: Plan, jobs: Mapping[str, Mapping[str, Job]]) -> None:
        """`jobs` is by stage and then by member, with the first stage first."""
        self._plan = plan
        self._jobs = jobs
        self._first_jobs = next(iter(jobs.values()))
        reasons: dict[str, str] = {}
        for stage in jobs.values():
            for name, job in stage.items():
                if job.failure:
                    reasons.setdefault(name, job.failure)
        self.failures = [Failure(name=name, reason=reason) for name, reason in reasons.items()]
        self.names = [name for name in self._first_jobs if name not in reasons]
        self._failed = set(reasons)

    def error(self) -> TrainingError:
        """For a run that is left with nothing to serve."""
        return TrainingError("; ".join(f"member {one.name!r} failed: {one.reason}" for one in self.failures))

    def job(self, stage: StoredStage, name: str) -> Job:
        return self._jobs[stage.name][name]

    def report(self, name: str) -> FitReport:
        """Of the member's fit on the first stage."""
        return self._first_jobs[name].report

    def unservable(self, names: Iterable[str]) -> list[str]:
        """Those of these members whose arrays do not hold all that they have learnt."""
        return [name for name in self._plan.with_needs(names) if not self.report(name).can_be_served]

    def stored_members(self, stage: StoredStage, names: Iterable[str]) -> list[StoredMember]:
        """These members and all that they need, each after its needs."""
        return [self.job(stage, name).stored_member() for name in self._plan.with_needs(names)]

    def possible_rows(self) -> list[PlannedRow]:
        """The plan's rows without the members that failed."""
        rows = []
        for row in self._plan.rows:
            owners = {column: owner for column, owner in row.owners.items() if owner not in self._failed}
            if owners:
                rows.append(replace(row, owners=owners))
        return rows

    def described(self, row: Row, blending_seconds: float, rmse_factor: float = 1) -> Row:
        """The row with what its members cost over every stage and, if it is one member's, how that was fitted."""
        names = self._plan.with_needs(row.members)
        reports = [stage[name].report for name in names for stage in self._jobs.values()]
        seconds = sum(report.fit_seconds if row.kind == "member" else report.seconds for report in reports)
        memory = max((report.memory_bytes for report in reports), default=0)
        row = row.changed(seconds=seconds + blending_seconds, memory_bytes=memory)
        if row.kind != "member":
            return row
        if row.name not in self._first_jobs:  # a column from a file
            return row.changed(model=None)
        report = self.report(row.name)
        epochs = report.member.settings.get("epochs")
        return row.changed(
            model=report.member.model,
            settings=report.member.settings,
            residual_of=report.member.residual_of,
            epochs=epochs if isinstance(epochs, int | float) else None,
            reached_cap=report.reached_cap,
            alphas=dict(report.member.corrections),
            curve=[(epoch, score * rmse_factor) for epoch, score in report.curve],
        )
