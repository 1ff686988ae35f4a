"""An experiment's names resolved: which members train, in what order, and which rows the leaderboard gets."""

import zlib
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from blend.blender import BlenderSettings
from blend.corrections import NEEDS_FACTORS
from blend.predictor import Corrections, column_name
from ensemble.errors import InputError
from ensemble.experiment.schema import MOST_MEMBERS, BlendSpec, Experiment, MemberSpec
from ensemble.validation import checking, suggestion
from members.contract import Settings
from members.registry import Entry, UnknownMemberError, find_member

RESERVED_NAMES = ("user", "item", "rating", "time")  # they head the prediction files' first columns


@dataclass(frozen=True)
class PlannedMember:
    name: str
    entry: Entry
    settings: Settings
    corrections: Corrections
    residual_of: str | None
    factors_of: str | None
    seed: int

    @property
    def needs(self) -> list[str]:
        return [name for name in dict.fromkeys((self.residual_of, self.factors_of)) if name]

    def columns(self, with_corrections: bool = True) -> dict[str, str]:
        """Each column's name, with this member's."""
        corrections = [column_name(self.name, kind) for kind in self.corrections if with_corrections]
        return dict.fromkeys([self.name, *corrections], self.name)


@dataclass(frozen=True)
class PlannedRow:
    name: str
    kind: Literal["member", "corrected", "blend"]
    owners: Mapping[str, str]  # its columns, each with its member
    blender: BlenderSettings | None = None


@dataclass(frozen=True)
class Plan:
    members: Mapping[str, PlannedMember]  # each after those that it needs
    rows: list[PlannedRow]

    def with_needs(self, names: Iterable[str]) -> list[str]:
        """These members and all that they need, in order. Columns from files are left out."""
        wanted = set(names)
        for member in reversed(list(self.members.values())):
            wanted.update(member.needs if member.name in wanted else ())
        return [name for name in self.members if name in wanted]


def member_settings(model: str, given: Mapping[str, object], within: str = "") -> tuple[Entry, Settings]:
    try:
        entry = find_member(model)
    except UnknownMemberError as error:
        raise InputError(f"{within}.model: {error}" if within else str(error)) from None
    with checking(entry.member_class.settings_class, within or entry.name):
        return entry, entry.settings(**given)


def plan_member(name: str, spec: MemberSpec, seed: int, family: str | None = None) -> PlannedMember:
    """The seed follows the name, so that no member's result depends on the others. A grid's members share one."""
    entry, settings = member_settings(spec.model, spec.given, f"members.{name}")
    own_seed = zlib.crc32((family or name).encode()) if spec.seed is None else spec.seed
    return PlannedMember(
        name, entry, settings, spec.corrections, spec.residual_of, spec.factors_of, (seed << 32) + own_seed
    )


def _plan_members(experiment: Experiment) -> tuple[dict[str, PlannedMember], dict[str, list[str]]]:
    """The members in the file's order, and the names that each name in the file stands for."""
    members: dict[str, PlannedMember] = {}
    families = {}
    for family, spec in experiment.members.items():
        try:
            grid = spec.grid(family)
        except ValueError as error:
            raise InputError(str(error)) from None
        if len(members) + len(grid) > MOST_MEMBERS:
            raise InputError(f"members.{family}: an experiment holds at most {MOST_MEMBERS} members, grids included")
        families[family] = list(grid)
        members |= {name: plan_member(name, point, experiment.seed, family) for name, point in grid.items()}
    for member in members.values():
        for key in ("residual_of", "factors_of"):
            if (other := getattr(member, key)) and other not in members:
                raise InputError(
                    f"members.{member.name}.{key}: there is no member {other!r}{suggestion(other, members)}"
                )
        lender = members[member.factors_of or member.name]
        if set(member.corrections) & set(NEEDS_FACTORS) and not lender.entry.member_class.has_item_factors:
            raise InputError(
                f"members.{member.name}.corrections: {lender.entry.name} has no item factors; "
                "name a factorization to borrow them from in factors_of"
            )
    return members, families


def _corrected_rows(member: PlannedMember) -> Iterator[PlannedRow]:
    kinds = list(member.corrections)
    for chosen in [[kind] for kind in kinds] + ([kinds] if len(kinds) > 1 else []):
        owners = dict.fromkeys([member.name, *(column_name(member.name, kind) for kind in chosen)], member.name)
        yield PlannedRow(" + ".join([member.name, *chosen]), "corrected", owners, BlenderSettings())


def _blend_rows(
    name: str, spec: BlendSpec, choices: Mapping[str, list[dict[str, str]]], everything: list[str]
) -> Iterator[PlannedRow]:
    parts = []
    for part in spec.of or everything:
        if part not in choices:
            raise InputError(f"blends.{name}.of: there is no member or column {part!r}{suggestion(part, choices)}")
        parts += choices[part]
    for count in range(2, len(parts)) if spec.cumulative else ():
        yield PlannedRow(f"{name}[1-{count}]", "blend", dict(ChainMap(*reversed(parts[:count]))), spec)
    yield PlannedRow(name, "blend", dict(ChainMap(*reversed(parts))), spec)


def make_plan(experiment: Experiment) -> Plan:
    """Raises InputError for any name that is unknown, repeated or circular. The preset must be expanded first."""
    members, families = _plan_members(experiment)
    everything = [*members, *experiment.columns]
    rows = [PlannedRow(name, "member", {name: name}) for name in everything]
    rows += [row for member in members.values() for row in _corrected_rows(member)]
    terms = [(column, name) for name, member in members.items() for column in list(member.columns())[1:]]
    for name, spec in (experiment.blends or ({"blend": BlendSpec()} if len(everything) > 1 else {})).items():
        choices = {
            column: [{column: owner}] for column, owner in [*terms, *((name, name) for name in experiment.columns)]
        }
        for family, names in (families | {name: [name] for name in members}).items():
            choices[family] = [members[name].columns(spec.corrections) for name in names]
        rows += _blend_rows(name, spec, choices, everything)

    row_names = [row.name for row in rows]
    for name, count in Counter([*RESERVED_NAMES, *row_names, *dict(terms)]).items():
        if count > 1:
            raise InputError(f"the name {name!r} is taken; members, columns and blends each need one of their own")
    named = [
        ("serve", experiment.serve),
        *(("targets", name) for t in experiment.targets for name in (t.of, t.gain_over)),
    ]
    for key, wanted in named:
        if wanted and wanted not in row_names:
            raise InputError(f"{key}: the leaderboard has no row {wanted!r}{suggestion(wanted, row_names)}")
    if any(row.name == experiment.serve and experiment.columns.keys() & row.owners for row in rows):
        raise InputError(f"serve: {experiment.serve!r} uses a column from a file, so it can be scored but not served")
    try:
        order = list(TopologicalSorter({name: member.needs for name, member in members.items()}).static_order())
    except CycleError as error:
        raise InputError(f"these members need each other: {' -> '.join(error.args[1])}") from None
    return Plan({name: members[name] for name in order}, rows)
