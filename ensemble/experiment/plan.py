"""An experiment's names resolved: which members train, in what order, and which rows the leaderboard gets."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from blend.blender import BASELINE, BlenderSettings
from blend.correction_kinds import kind_of
from blend.predictor import Corrections, column_name
from ensemble.errors import InputError
from ensemble.experiment.schema import MOST_MEMBERS, BlendSpec, Experiment, MemberSpec
from ensemble.validation import checking, suggestion
from members.contract import Settings
from members.registry import Entry, UnknownMemberError, find_member, is_own

RESERVED_NAMES = ("user", "item", "time")  # they head the prediction files' first columns
# The lists that stand beside the members' on a ranking leaderboard, each with its member.
LIST_BASELINES = {"(most popular)": "popular", "(recently popular)": "recently-popular"}

Families = dict[str, list[str]]  # the members that each name in the file stands for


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

    @property
    def correction_columns(self) -> list[str]:
        return [column_name(self.name, kind) for kind in self.corrections]

    def columns(self, with_corrections: bool) -> dict[str, str]:
        """Each column's name, with this member's."""
        return dict.fromkeys([self.name, *self.correction_columns] if with_corrections else [self.name], self.name)


@dataclass(frozen=True)
class PlannedRow:
    name: str
    kind: Literal["member", "corrected", "blend"]
    owners: Mapping[str, str]  # its columns, each with its member
    blender: BlenderSettings | None = None
    by_question: bool = False  # whether each kind of question gets a blend of its own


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


def seed_of_name(name: str) -> int:
    return zlib.crc32(name.encode())


def plan_member(name: str, spec: MemberSpec, seed: int, family: str | None = None) -> PlannedMember:
    """The seed follows the name, so that no member's result depends on the others. A grid's members share one."""
    entry, settings = member_settings(spec.model, spec.given, f"members.{name}")
    own_seed = seed_of_name(family or name) if spec.seed is None else spec.seed
    return PlannedMember(
        name, entry, settings, spec.corrections, spec.residual_of, spec.factors_of, (seed << 32) + own_seed
    )


def _plan_members(experiment: Experiment) -> tuple[dict[str, PlannedMember], Families]:
    """The members are in the file's order."""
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
        if own := [name for name in member.needs if is_own(members[name].entry.name)]:
            raise InputError(f"members.{member.name}: no member can build on {own[0]!r}, which is a model of your own")
        if member.entry.member_class.describes_newcomers and (member.corrections or member.needs):
            raise InputError(f"members.{member.name}: {member.entry.name} takes no corrections and builds on no member")
        source = members[member.factors_of or member.name]
        kinds = [kind_of(name) for name in member.corrections]
        if any(kind.by_users for kind in kinds) and not member.entry.member_class.has_user_factors:
            raise InputError(
                f"members.{member.name}.corrections: user-s1 and user-s2 need a member with user factors of its own, "
                f"such as brismf or als, and {member.entry.name} has none"
            )
        if any(kind.needs_item_factors for kind in kinds) and not source.entry.member_class.has_item_factors:
            raise InputError(
                f"members.{member.name}.corrections: {source.entry.name} has no item factors; "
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
    owners: dict[str, str] = {}
    for count, columns in enumerate(parts, 1):
        owners = owners | columns
        if spec.cumulative and 1 < count < len(parts):
            yield PlannedRow(f"{name}[1-{count}]", "blend", owners, spec, spec.by_question)
    yield PlannedRow(name, "blend", owners, spec, spec.by_question)


def _check_objective(experiment: Experiment, members: Mapping[str, PlannedMember]) -> None:
    for name, blend in experiment.blends.items():
        if keys := blend.keys_foreign_to(experiment.objective):
            raise InputError(f"blends.{name}.{keys[0]} does not go with objective: {experiment.objective}")
    rankers = [name for name, member in members.items() if member.entry.member_class.objective == "ranking"]
    if experiment.objective == "rating" and rankers:
        raise InputError(f"members.{rankers[0]} ranks items and predicts no rating, so it needs objective: ranking")
    if experiment.objective == "ranking":
        if experiment.split.kind == "new-users":
            raise InputError("split.kind: lists are judged for users with a history, so new-users leaves none to judge")
        for name, member in members.items():
            if member.corrections or member.needs:
                raise InputError(f"members.{name}: corrections, residual_of and factors_of go only with ratings")


def _rows(experiment: Experiment, members: Mapping[str, PlannedMember], families: Families) -> list[PlannedRow]:
    everything = [*members, *experiment.columns]
    rows = [PlannedRow(name, "member", {name: name}) for name in everything]
    for member in members.values():
        rows += _corrected_rows(member)
    usual_blends = {"blend": BlendSpec()} if len(everything) > 1 else {}
    for name, spec in (experiment.blends or usual_blends).items():
        choices = {column: [{column: column}] for column in experiment.columns}
        for member in members.values():
            choices |= {column: [{column: member.name}] for column in member.correction_columns}
            choices[member.name] = [member.columns(spec.corrections)]
        for family, names in families.items():
            choices[family] = [members[one].columns(spec.corrections) for one in names]
        rows += _blend_rows(name, spec, choices, everything)
    return rows


def _check_names(experiment: Experiment, members: Mapping[str, PlannedMember], rows: list[PlannedRow]) -> None:
    row_names = [row.name for row in rows]
    terms = [column for member in members.values() for column in member.correction_columns]
    answers = "relevant" if experiment.objective == "ranking" else "rating"
    for name, count in Counter([*RESERVED_NAMES, answers, BASELINE, *LIST_BASELINES, *row_names, *terms]).items():
        if count > 1:
            raise InputError(f"the name {name!r} is taken; members, columns and blends each need one of their own")
    wanted = [("serve", experiment.serve)]
    wanted += [("targets", name) for target in experiment.targets for name in (target.of, target.gain_over)]
    for key, row in wanted:
        if row and row not in row_names and not (key == "targets" and row in LIST_BASELINES):
            raise InputError(f"{key}: the leaderboard has no row {row!r}{suggestion(row, row_names)}")
    if any(row.name == experiment.serve and experiment.columns.keys() & row.owners for row in rows):
        raise InputError(f"serve: {experiment.serve!r} uses a column from a file, so it can be scored but not served")


def make_plan(experiment: Experiment) -> Plan:
    """Raises InputError for any name that is unknown, repeated or circular. The preset must be expanded first."""
    members, families = _plan_members(experiment)
    if experiment.objective:
        _check_objective(experiment, members)
    rows = _rows(experiment, members, families)
    _check_names(experiment, members, rows)
    try:
        order = list(TopologicalSorter({name: member.needs for name, member in members.items()}).static_order())
    except CycleError as error:
        raise InputError(f"these members need each other: {' -> '.join(error.args[1])}") from None
    return Plan({name: members[name] for name in order}, rows)


def without_grids(experiment: Experiment) -> Experiment:
    """The same experiment with each member of a grid written out, so that it can have settings of its own."""
    members = {}
    families = {}
    for family, spec in experiment.members.items():
        grid = spec.grid(family)
        families[family] = list(grid)
        for name, point in grid.items():
            keeps_seed = name == family or point.seed is not None
            members[name] = point if keeps_seed else point.changed(seed=seed_of_name(family))
    blends = dict(experiment.blends)
    for name, blend in blends.items():
        if blend.of:
            blends[name] = blend.model_copy(
                update={"of": [one for part in blend.of for one in families.get(part, [part])]}
            )
    return experiment.model_copy(update={"members": members, "blends": blends})
