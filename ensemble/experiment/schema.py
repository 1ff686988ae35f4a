"""The keys of an experiment file. `docs/experiments.md` explains them."""

import itertools
import json
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from blend.blender import BlenderSettings
from blend.correction_kinds import Correction, kind_of
from blend.ranking.blender import RankingBlenderSettings
from ensemble.data.named import NAMES
from ensemble.data.reading.options import Input, ReadOptions
from ensemble.data.splits import SplitSpec
from ensemble.experiment.paper_targets import AnyTarget
from members.contract import Settings

FORMAT = 1
MOST_MEMBERS = 1000

Preset = Literal["fast", "paper", "best"]
ObjectiveName = Literal["rating", "ranking"]
OtherFile = Literal["probe", "qualifying", "unrated", "titles", "item_attributes", "user_attributes"]


def _as_text(name: Any) -> Any:
    """YAML reads a name such as 2024 as a number."""
    return str(name) if isinstance(name, int | float) else name


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_mapping(value: Any) -> Any:
    """`[q, s1]` is short for `{q: null, s1: null}`."""
    value = _as_list(value) or {}
    if not isinstance(value, list | dict):
        return value
    alphas = value if isinstance(value, dict) else dict.fromkeys(map(str, value))
    return {str(kind).lower(): alpha for kind, alpha in alphas.items()}


Name = Annotated[str, BeforeValidator(_as_text), Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1)]
Paths = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
Alphas = Annotated[dict[Correction, Annotated[float, Field(gt=0, le=100)] | None], BeforeValidator(_as_mapping)]


class SyntheticSpec(Settings):
    """Synthetic ratings, shaped like Netflix's."""

    ratings: int = Field(ge=100, description="How many ratings to make.")
    users: int | None = Field(None, ge=1, description="How many users. It suits the ratings if not given.")
    items: int | None = Field(None, ge=1, description="How many items. It suits the ratings if not given.")
    seed: int = Field(0, ge=0, description="Another seed makes other ratings.")


class DataSpec(Settings):
    """Where the data is. One word is short for a `name` or for the path of the `ratings`."""

    name: str | None = Field(None, description="A named data set.")
    synthetic: SyntheticSpec | None = Field(None, description="Make synthetic ratings.")
    ratings: Paths | None = Field(None, description="The file of ratings or events, several files, or a folder.")
    probe: str | int | None = Field(
        None, description="A file with the probe. For Netflix's files it may be `probe10`, `all`, or which tenth."
    )
    qualifying: str | None = Field(None, description="A file with the qualifying set, which may lack its ratings.")
    unrated: str | None = Field(None, description="A file of events to add, such as purchases.")
    titles: str | None = Field(None, description="A file of items and their titles.")
    item_attributes: str | None = Field(None, description="A table about the items, such as genres or descriptions.")
    user_attributes: str | None = Field(None, description="A table about the users, such as age or country.")
    options: ReadOptions = Field(default_factory=ReadOptions, description="How to read the files of ratings.")
    options_of: dict[OtherFile, ReadOptions] = Field(
        {}, description="How to read one of the other files, where that differs from `options`."
    )
    user_share: float = Field(1, gt=0, le=1, description="Keep only this random share of the users.")

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {"name": value.lower()} if value.lower() in NAMES else {"ratings": value}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.name, self.synthetic, self.ratings)) != 1:
            raise ValueError("give exactly one of name, synthetic and ratings")
        if absent := [key for key in self.options_of if getattr(self, key) is None]:
            raise ValueError(f"options_of.{absent[0]} needs the key {absent[0]}")
        has_files = any((self.ratings, self.probe, self.qualifying, self.unrated))
        if not has_files and self.options.model_dump(exclude_none=True):
            raise ValueError("options apply to files, and none is given")
        return self

    def file(self, key: OtherFile) -> Input:
        """One of the other files, with its own options."""
        own = self.options_of[key].model_dump(exclude_none=True) if key in self.options_of else {}
        return Input(str(getattr(self, key)), **own)


def _label(point: dict[str, Any]) -> str:
    texts = {key: json.dumps(value, default=str).strip('"') for key, value in point.items()}
    return ",".join(f"{key}={text}" for key, text in texts.items())


class MemberSpec(Settings):
    """One word is short for its `model`. Any other key is a setting of the model, and may be `{grid: [...]}`."""

    model_config = ConfigDict(extra="allow")

    model: str = Field(description="The name of a member, or `file.py:Class` for a model of your own.")
    corrections: Alphas = Field(
        {},
        description="Such as `[q, s1, s2, time, user-s2, s2-top30]`, or `{s1: 8, s2: null}`. "
        "An open alpha is chosen on the probe.",
    )
    residual_of: Name | None = Field(None, description="Train on this member's errors. The column is the sum of both.")
    factors_of: Name | None = Field(None, description="The member whose item factors the corrections use.")
    seed: int | None = Field(None, ge=0, description="It follows the member's name if not given.")

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return {"model": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _alphas_have_a_use(self) -> Self:
        for kind, alpha in self.corrections.items():
            if not kind_of(kind).alphas and alpha is not None:
                raise ValueError(f"the correction {kind} has no alpha")
        return self

    @property
    def given(self) -> dict[str, Any]:
        """The model's settings."""
        return dict(self.model_extra or {})

    def changed(self, **changes: Any) -> "MemberSpec":
        return MemberSpec.model_validate(self.model_dump() | changes)

    def grid(self, name: str) -> dict[str, "MemberSpec"]:
        """A member for each combination of the grids' values, named like `small[factors=20]`."""
        grids = {}
        for key, value in self.given.items():
            if isinstance(value, dict) and value.keys() == {"grid"}:
                if not (isinstance(value["grid"], list) and value["grid"]):
                    raise ValueError(f"members.{name}: a grid is a list of values, like {{grid: [20, 50]}}")
                grids[key] = value["grid"]
        if not grids:
            return {name: self}
        combinations = itertools.islice(itertools.product(*grids.values()), MOST_MEMBERS + 1)
        points = [dict(zip(grids, combination, strict=True)) for combination in combinations]
        return {f"{name}[{_label(point)}]": self.changed(**point) for point in points}


class BlendSpec(BlenderSettings, RankingBlenderSettings):
    """One word is short for its `method`. It may give only the settings of its own objective's blender."""

    of: Names | None = Field(None, description="The members, columns and corrections to blend. All, if not given.")
    corrections: bool = Field(True, description="Whether a member brings its corrections.")
    cumulative: bool = Field(False, description="Whether to blend the first two, the first three and so on as well.")
    by_question: bool = Field(
        True,
        description="Whether each kind of question gets weights of its own, which shrink to the baseline. "
        "If not, it is one plain regression on the probe.",
    )

    @model_validator(mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return {"method": value} if isinstance(value, str) else value or {}

    def keys_foreign_to(self, objective: ObjectiveName | None) -> list[str]:
        own, other = BlenderSettings.model_fields, RankingBlenderSettings.model_fields
        if objective == "ranking":
            own, other = other, own
        return sorted(self.model_fields_set & (other.keys() - own.keys()))


class ColumnSpec(Settings):
    """Your own predictions, in files of user, item and prediction. In a path, `{run}` stands for each fold's name."""

    probe: str = Field(description="The predictions for the probe.")
    qualifying: str | None = Field(None, description="The predictions for the qualifying set.")
    options: ReadOptions = Field(default_factory=ReadOptions, description="How to read them.")
    trusted: bool = Field(False, description="Accept them even if they look as if their model had seen the probe.")


class TuningSpec(Settings):
    """What `ensemble tune` does."""

    members: Names | None = Field(None, description="Whose settings to vary. All, if not given.")
    blend: Name | None = Field(None, description="The blend to improve. Each member by itself, if not given.")
    method: Literal["algorithm-3", "random-search"] = Field(
        "algorithm-3",
        description="In each step, `algorithm-3` tries values near the present one for a single setting, "
        "and `random-search` draws all the settings anew.",
    )
    start: Literal["given", "random"] = Field(
        "given", description="Whether the search starts from the file's values or from a random draw of them all."
    )
    steps: int = Field(30, ge=1, le=100_000, description="How many steps to take for each member.")
    tries: int = Field(2, ge=1, le=64, description="How many new values to try in each step.")
    settings: list[str] | None = Field(
        None, description="Which settings to vary. If not given, those in `ranges`, or else the member's usual ones."
    )
    ranges: dict[str, tuple[float, float]] = Field(
        {},
        description="For random search and a random start: the lowest and highest value to draw, by setting. "
        "A rate or a penalty that has no range is drawn from a fifth of its value to five times it.",
    )
    values: dict[str, list[Any]] | None = Field(
        None, description="Try these values, setting by setting, in this order."
    )

    @model_validator(mode="after")
    def _every_key_has_a_use(self) -> Self:
        draws_all = self.method == "random-search" or self.start == "random"
        if self.values and draws_all:
            raise ValueError("values leaves nothing to chance, so it goes with neither random-search nor start: random")
        if self.ranges and not draws_all:
            raise ValueError("ranges needs method: random-search or start: random")
        for name, (low, high) in self.ranges.items():
            if low > high:
                raise ValueError(f"ranges.{name}: the lowest value comes first")
            if self.settings and name not in self.settings:
                raise ValueError(f"ranges.{name}: it is not among the settings to vary")
        return self


class ListsSpec(Settings):
    """A ranker to fit beside a blend of ratings. Its keys are those of a ranking experiment."""

    split: SplitSpec = Field(default_factory=SplitSpec, description="Its own probe.")
    members: dict[Name, MemberSpec] = Field(min_length=1, description="Its members.")
    blends: dict[Name, BlendSpec] = Field({}, description="Its blends.")


class Experiment(Settings):
    """An experiment file."""

    format: int = Field(FORMAT, ge=1, le=FORMAT, description="The version of these keys.")
    title: str = Field("", description="For the report. It is the file's name if not given.")
    objective: ObjectiveName | None = Field(
        None, description="Whether to predict ratings or to rank items. It is `rating` if the data has any."
    )
    data: DataSpec | None = Field(None, description="Where the data is.")  # absent if `fit` was handed it in memory
    split: SplitSpec = Field(default_factory=SplitSpec, description="Which rows are held out.")
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same result.")
    repeats: int = Field(1, ge=1, le=1000, description="Run with so many seeds, from `seed` up, and report the mean.")
    refit: bool = Field(False, description="Whether members train again on all rows once the probe has been used.")
    standardise: bool = Field(False, description="Whether to train on a scale of mean 3.6 and deviation 1.1.")
    use_qualifying_pairs: bool | None = Field(
        None,
        description="Whether members may know which pairs will be asked, without their ratings. "
        "It is true for ratings with a `random` or `latest` split if not given.",
    )
    list_length: int = Field(10, ge=1, le=1000, description="For ranking: the length of the lists that are judged.")
    liked: float | Literal["any"] | None = Field(
        None,
        description="For ranking: the lowest rating that makes an item relevant. "
        "If not given, it is the top quarter of the scale, or `any` with a `latest` split.",
    )
    preset: Preset | None = Field(None, description="Supplies members, a blend and defaults. The file's own keys win.")
    members: dict[Name, MemberSpec] = Field({}, description="The models to train, by name.")
    columns: dict[Name, ColumnSpec] = Field({}, description="Your own predictions, by name.")
    blends: dict[Name, BlendSpec] = Field({}, description="The blends, by name. One of everything, if not given.")
    serve: Name | None = Field(None, description="The row to save as the model. The best on the probe, if not given.")
    lists: ListsSpec | bool = Field(False, description="For ratings: fit a ranker too. `true` takes the preset's.")
    targets: list[AnyTarget] = Field([], description="Figures that the run should reach.")
    tune: TuningSpec | None = Field(None, description="What `ensemble tune` does.")
    tuned: dict[str, dict[Name, dict[str, Any]]] = Field(
        {},
        description="Settings that hold in one fold only, by the run's name and then the member's. `tune` writes it.",
    )

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.members and not self.preset:
            raise ValueError("give `members`, or a `preset`")
        if self.lists is True and not self.preset:
            raise ValueError("lists: true takes a preset's ranker; without a preset, give its members")
        if self.lists and not self.refit and (not self.preset or "refit" in self.model_fields_set):
            raise ValueError("lists needs refit: true, so that the ranker and the blend know the same rows")
        if self.objective == "ranking" and (self.columns or self.use_qualifying_pairs or self.lists):
            raise ValueError("columns, use_qualifying_pairs and lists go only with objective: rating")
        return self

    def changed(self, **changes: Any) -> "Experiment":
        return Experiment.model_validate(self.model_dump(exclude_unset=True) | changes)

    def for_lists(self) -> "Experiment":
        """The ranking experiment that `lists` stands for."""
        assert isinstance(self.lists, ListsSpec)
        shared = self.model_dump(include={"seed", "refit", "standardise", "list_length", "liked"})
        own = self.lists.model_dump(exclude_unset=True)
        own["split"] = own.get("split", {}) | {"kind": self.lists.split.kind or "random"}
        if len(self.lists.blends) == 1:  # it has already given way to any member that is ahead by more than luck
            own["serve"] = next(iter(self.lists.blends))
        return Experiment.model_validate(shared | own | {"objective": "ranking"})
