"""The keys of an experiment file. `docs/experiments.md` explains them."""

import itertools
import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from blend.blender import BlenderSettings
from blend.corrections import ALPHAS, Correction
from ensemble.data.reading.options import ReadOptions
from ensemble.data.splits import SplitSpec
from ensemble.experiment.targets import Target
from members.contract import Settings

FORMAT = 1
MOST_MEMBERS = 1000

Preset = Literal["fast", "paper", "best"]
Name = Annotated[
    str,
    BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name),
    Field(min_length=1, max_length=200),
]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_mapping(value: Any) -> Any:
    """`[q, s1]` is short for `{q: null, s1: null}`."""
    value = _as_list(value) or {}
    if not isinstance(value, list | dict):
        return value
    alphas = value if isinstance(value, dict) else dict.fromkeys(map(str, value))
    return {str(kind).lower(): alpha for kind, alpha in alphas.items()}


class SyntheticSpec(Settings):
    ratings: int = Field(ge=100)
    users: int | None = Field(None, ge=1)
    items: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)


class DataSpec(Settings):
    name: str | None = None  # a named data set
    synthetic: SyntheticSpec | None = None
    ratings: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)] | None = None
    probe: str | int | None = None  # a file; for Netflix's files also probe10, all, or which tenth
    qualifying: str | None = None
    unrated: str | None = None
    titles: str | None = None
    options: ReadOptions = Field(default_factory=ReadOptions)
    user_share: float = Field(1, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        from ensemble.data.named import NAMES

        if not isinstance(value, str):
            return value
        return {"name": value.lower()} if value.lower() in NAMES else {"ratings": value}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.name, self.synthetic, self.ratings)) != 1:
            raise ValueError("give exactly one of name, synthetic and ratings")
        return self


class MemberSpec(Settings):
    """Any other key is a setting of the model, and may be `{grid: [...]}`."""

    model_config = ConfigDict(extra="allow")

    model: str
    corrections: Annotated[
        dict[Correction, Annotated[float, Field(gt=0, le=100)] | None], BeforeValidator(_as_mapping)
    ] = {}
    residual_of: Name | None = None
    factors_of: Name | None = None
    seed: int | None = Field(None, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _alphas_have_a_use(self) -> Self:
        for kind, alpha in self.corrections.items():
            if alpha is not None and kind not in ALPHAS:
                raise ValueError(f"the correction {kind} has no alpha")
        return self

    @property
    def given(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def changed(self, **changes: Any) -> "MemberSpec":
        return MemberSpec.model_validate(self.model_dump() | changes)

    def grid(self, name: str) -> dict[str, "MemberSpec"]:
        """A member for each combination of the grids' values, named like `small[factors=20]`."""
        grids = {
            key: value["grid"]
            for key, value in self.given.items()
            if isinstance(value, dict) and value.keys() == {"grid"}
        }
        if not grids:
            return {name: self}
        if not all(isinstance(values, list) and values for values in grids.values()):
            raise ValueError(f"members.{name}: a grid is a list of values, like {{grid: [20, 50]}}")
        points = [
            dict(zip(grids, point, strict=True))
            for point in itertools.islice(itertools.product(*grids.values()), MOST_MEMBERS + 1)
        ]
        labels = [
            ",".join(f"{key}={json.dumps(value, default=str).strip(chr(34))}" for key, value in point.items())
            for point in points
        ]
        return {f"{name}[{label}]": self.changed(**point) for label, point in zip(labels, points, strict=True)}


class BlendSpec(BlenderSettings):
    of: Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1)] | None = None  # all, if not given
    corrections: bool = True  # whether a member brings its correction columns
    cumulative: bool = False  # also blend the first two members, the first three, and so on

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value or {}


class ColumnSpec(Settings):
    """Files of user, item and prediction."""

    probe: str
    qualifying: str | None = None


class TuningSpec(Settings):
    members: Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1)] | None = None  # all, if not given
    blend: Name | None = None  # whose RMSE to lower; each member's own, if not given
    steps: int = Field(30, ge=1, le=100_000)  # per member
    tries: int = Field(2, ge=1, le=64)  # the paper's n
    settings: list[str] | None = None  # which to vary
    values: dict[str, list[Any]] | None = None  # instead of random ones: these, setting by setting, in this order


class Experiment(Settings):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    title: str = ""
    data: DataSpec | None = None  # absent only when `fit` was handed the ratings in memory
    split: SplitSpec = Field(default_factory=SplitSpec)
    seed: int = Field(0, ge=0, lt=2**63)
    repeats: int = Field(1, ge=1, le=1000)  # with seed, seed + 1, ...
    refit: bool = False
    standardise: bool = False
    use_qualifying_pairs: bool = True
    preset: Preset | None = None
    members: dict[Name, MemberSpec] = {}
    columns: dict[Name, ColumnSpec] = {}
    blends: dict[Name, BlendSpec] = {}
    serve: Name | None = None  # the row that is saved as the model; the best on the probe, if not given
    targets: list[Target] = []
    tune: TuningSpec | None = None

    @model_validator(mode="after")
    def _has_members(self) -> Self:
        if not self.members and not self.preset:
            raise ValueError("give `members`, or a `preset`")
        return self

    def changed(self, **changes: Any) -> "Experiment":
        return Experiment.model_validate(self.model_dump(exclude_unset=True) | changes)
