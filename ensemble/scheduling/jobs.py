"""A run as a graph of jobs, each with a key that says whether its stored result still holds."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blend.blender import Columns
from ensemble.errors import EnsembleError
from ensemble.experiment.plan import PlannedMember
from ensemble.scheduling.stage import StoredStage
from ensemble.scheduling.task import CHECKPOINT, MEMBER, FitReport, OwnCode, Task
from ensemble.scheduling.versions import code_version
from ensemble.storage.arrays import StoredMember
from ensemble.storage.bundles import MANIFEST, Bundle, BundleAt, digest, read_bundle, remove_bundle
from members.contract import Cost
from members.registry import OwnEntry


@dataclass(eq=False)
class Job:
    """One member on one stage."""

    member: PlannedMember
    stage: StoredStage
    cache: Path
    needs: Sequence["Job"] = ()  # the members that it builds on, at this stage
    chooser: "Job | None" = None  # the same member at the first stage, which settles its epochs and alphas
    keeps_state: bool = True
    about: Mapping[str, Any] | None = field(default=None, init=False)  # once it is done
    failure: str | None = field(default=None, init=False)

    @property
    def report(self) -> FitReport:
        assert self.about, "the job is not done"
        return FitReport.from_json(self.about)

    @property
    def waits_for(self) -> list["Job"]:
        return [*self.needs, *([self.chooser] if self.chooser else [])]

    @functools.cached_property
    def key(self) -> str:
        member = self.member
        sees_unrated = member.entry.member_class.uses_unrated or "q" in member.corrections
        return digest(
            [self.stage.key, sees_unrated and self.stage.unrated_key, code_version(member.entry)],
            [member.name, member.entry.name, member.settings.model_dump(mode="json"), list(member.corrections.items())],
            [member.seed, member.residual_of, member.factors_of, self.keeps_state, [job.key for job in self.waits_for]],
        )

    @functools.cached_property
    def cost(self) -> Cost:
        member, shape = self.member, self.stage.shape
        memory, seconds = member.entry.member_class.cost(member.settings, shape)
        memory += 8 * shape.ratings if member.residual_of else 0
        return Cost(memory + sum(job.cost.bytes for job in self.needs) / 2, seconds)

    def folder(self, kind: str) -> Path:
        return self.cache / f"{kind}-{self.key}"

    def reuse(self) -> bool:
        """Take up the stored result, if there is one and it is whole."""
        if stored := self._stored(MEMBER):
            self.about = stored.about
            remove_bundle(self.folder(CHECKPOINT))
        return stored is not None

    def _stored(self, kind: str) -> Bundle | None:
        if not (self.folder(kind) / MANIFEST).exists():
            return None
        try:
            return read_bundle(self.folder(kind), kind)
        except EnsembleError as error:
            logging.getLogger("ensemble").warning("%s, so %s is trained again", error, self.member.name)
            remove_bundle(self.folder(kind))
            return None

    def _state(self) -> BundleAt:
        return BundleAt(self.folder(MEMBER), MEMBER, "state.")

    def stored_member(self) -> StoredMember:
        return StoredMember.from_bundle(self._state().read())

    def columns(self, part: str, dated: bool) -> Columns:
        def read(mode: str) -> Columns:
            return BundleAt(self.folder(MEMBER), MEMBER, f"{part}.{mode}.").read().arrays

        if dated and (columns := read("dated")):
            return columns
        return read("undated")

    @functools.cached_property
    def all_needs(self) -> list["Job"]:
        return list(dict.fromkeys(job for need in self.needs for job in [*need.all_needs, need]))

    def task(self, checkpoint_seconds: float) -> Task:
        member = self.member
        settled = self.chooser.report.member if self.chooser else None
        return Task(
            name=member.name,
            model=member.entry.name,
            settings=settled.settings if settled else member.settings.model_dump(mode="json"),
            corrections=dict(settled.corrections) if settled else member.corrections,
            seed=member.seed,
            residual_of=member.residual_of,
            factors_of=member.factors_of,
            needed=[job._state() for job in self.all_needs],
            checkpoint=BundleAt(self.folder(CHECKPOINT), CHECKPOINT) if self._stored(CHECKPOINT) else None,
            checkpoint_seconds=checkpoint_seconds,
            keeps_state=self.keeps_state,
            own_code=OwnCode.of(member.entry) if isinstance(member.entry, OwnEntry) else None,
        )


def make_jobs(
    planned: Mapping[str, PlannedMember], stages: Sequence[StoredStage], cache: Path, kept: Sequence[StoredStage]
) -> dict[str, dict[str, Job]]:
    """By stage and member, each after those that it waits for. Outside the `kept` stages, most keep only columns."""
    needed = {need for member in planned.values() for need in member.needs}
    jobs: dict[str, dict[str, Job]] = {}
    for stage in stages:
        first, own = jobs.get(stages[0].name, {}), jobs.setdefault(stage.name, {})
        for name, member in planned.items():
            needs = [own[need] for need in member.needs]
            own[name] = Job(member, stage, cache, needs, first.get(name), stage in kept or name in needed)
    return jobs
