"""The parts of results.json and record.json that reports show. A folder may be a stranger's, so they are checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from ensemble.errors import StorageError

Part = Literal["probe", "qualifying"]
Figure = Annotated[float, Field(gt=-1e60, lt=1e60)]
Size = Annotated[float, Field(ge=0, lt=1e60)]
Schema = TypeVar("Schema", bound=BaseModel)


class Scores(BaseModel):
    probe_rmse: Size
    probe_mae: Size | None = None
    qualifying_rmse: Size | None = None
    qualifying_mae: Size | None = None
    spread: dict[str, Size] = {}  # standard deviations over repeated runs

    def rmse(self, part: Part) -> float | None:
        return self.probe_rmse if part == "probe" else self.qualifying_rmse


class Row(Scores):
    name: str
    kind: Literal["member", "corrected", "blend", "baseline"]
    undated_probe_rmse: Size | None = None
    undated_qualifying_rmse: Size | None = None
    epochs: Size | None = None
    seconds: Size | None = None
    memory_bytes: Size | None = None
    uses_times: bool = False
    uses_qualifying_pairs: bool = False
    members: list[str] = []
    model: str | None = None
    settings: dict[str, Any] = {}
    alphas: dict[str, Figure | None] = {}
    curve: list[tuple[Size, Size]] = []
    method: str | None = None
    weights: dict[str, Figure] = {}
    gave_way_to: str | None = None
    loss_without: dict[str, Figure] = {}


class Verdict(BaseModel):
    name: str
    expected: Figure
    measured: Figure | None
    status: Literal["met", "missed", "approximate", "not-run"]
    metric: str = ""
    spread: Size | None = None  # the standard deviation over repeated runs
    held_out: Figure | None = None  # beside a figure that was tuned on the rows that it is measured on
    tolerance: Size = 0
    reason: str = ""
    note: str = ""
    table: str = ""
    row: str = ""
    column: str = ""


class Data(BaseModel):
    name: str
    credit: str | None
    synthetic: bool
    ratings: int
    users: int
    items: int
    low: Figure
    high: Figure
    dated: bool
    notes: list[str]
    split: str
    probe_given: bool
    probes: int
    rows: dict[str, int]
    unknown_share: dict[str, Size]
    digest: str
    split_digest: str
    answers_digest: str


class Protocol(BaseModel):
    seed: int
    refit: bool
    standardise: bool
    use_qualifying_pairs: bool


class Failure(BaseModel):
    name: str
    reason: str
    run: str = ""


class Results(BaseModel):
    title: str
    data: Data
    protocol: Protocol
    baseline: Scores
    served: str
    leaderboard: list[Row] = Field(min_length=1)
    targets: list[Verdict]
    failures: list[Failure]
    cores: int
    wall_seconds: Size
    runs: list[Annotated[str, Field(pattern=r"^[\w-]{1,80}$")]] = []  # the folders of repeated runs


class Record(BaseModel):
    versions: dict[str, str]
    processor: str


def checked(schema: type[Schema], content: Mapping[str, Any], path: Path) -> Schema:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise StorageError(f"{path} was altered: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
