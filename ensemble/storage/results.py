"""What a run found, as `results.json` and `record.json` hold it. A folder may be a stranger's, so they are checked."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ensemble.errors import InputError, StorageError
from ensemble.storage.files import json_text
from ensemble.storage.run_folder import RECORD, REPORT, RESULTS

FORMAT = 1

Part = Literal["probe", "qualifying"]
Figure = Annotated[float, Field(gt=-1e60, lt=1e60)]
Size = Annotated[float, Field(ge=0, lt=1e60)]
_FIGURE = Size | None
Status = Literal["met", "missed", "approximate", "not-run"]


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def changed(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump(exclude_unset=True) | changes)

    def text(self) -> str:
        """As JSON. A figure that was never set is left out."""
        return json_text({"format": FORMAT} | self.model_dump(mode="json", exclude_unset=True))


S = TypeVar("S", bound=Stored)


class Scores(Stored):
    """A predictor's errors or, for ranking, the quality of its lists."""

    probe_rmse: Size | None = None
    probe_mae: Size | None = None
    qualifying_rmse: Size | None = None
    qualifying_mae: Size | None = None
    undated_probe_rmse: Size | None = None  # without the queries' times
    undated_probe_mae: Size | None = None
    undated_qualifying_rmse: Size | None = None
    undated_qualifying_mae: Size | None = None
    fitted_probe_rmse: Size | None = None  # with a blend's weights fitted on the very rows that are scored
    fitted_probe_mae: Size | None = None
    quiz_rmse: Size | None = None  # on the quiz half of Netflix's qualifying set
    quiz_mae: Size | None = None
    probe_ndcg: Size | None = None
    probe_recall: Size | None = None
    probe_mrr: Size | None = None
    probe_catalogue_share: Size | None = None
    qualifying_ndcg: Size | None = None
    qualifying_recall: Size | None = None
    qualifying_mrr: Size | None = None
    qualifying_catalogue_share: Size | None = None
    spread: dict[str, Size] = {}  # each figure's standard deviation over repeated runs

    @classmethod
    def figure_names(cls) -> list[str]:
        """The fields that are averaged over repeated runs."""
        return [name for name, field in cls.model_fields.items() if field.annotation == _FIGURE]

    def probe_loss(self) -> float:
        """What a leaderboard is sorted by, the lowest first: the RMSE, or 1 less the NDCG."""
        return 1 - (self.probe_ndcg or 0) if self.probe_rmse is None else self.probe_rmse

    def rmse(self, part: Part) -> float | None:
        return self.probe_rmse if part == "probe" else self.qualifying_rmse


class Row(Scores):
    """A row of the leaderboard."""

    name: str
    kind: Literal["member", "corrected", "blend", "baseline"]
    seconds: Size | None = None
    memory_bytes: Size | None = None
    members: list[str] = []
    uses_times: bool = False
    uses_qualifying_pairs: bool = False
    # Of a member:
    model: str | None = None
    settings: dict[str, Any] = {}
    residual_of: str | None = None
    epochs: Size | None = None
    reached_cap: bool = False  # it was still gaining on the probe when its epochs ran out
    alphas: dict[str, Figure | None] = {}
    curve: list[tuple[Size, Size]] = []  # epochs, each with its probe RMSE
    # Of a blend:
    method: str | None = None
    weights: dict[str, Figure] = {}
    gave_way_to: str | None = None
    loss_without: dict[str, Figure] = {}
    # In a reproduction:
    study: str = ""
    run: str = ""
    deviation: Size | None = None
    fitted_probe_least_mae: Size | None = None
    qualifying_least_mae: Size | None = None


class QuestionScore(Stored):
    """How the saved model does on the probe's rows of one kind of question."""

    question: Literal["gap", "next", "future", "new user", "new item"]
    rows: int
    rmse: Size | None  # None if the rows are too few to tell
    baseline_rmse: Size | None


class Verdict(Stored):
    name: str
    expected: Figure
    measured: Figure | None
    status: Status
    metric: str = ""
    of: str = ""
    gain_over: str | None = None
    spread: Size | None = None  # the standard deviation over repeated runs
    held_out: Figure | None = None  # beside a figure that was tuned on the rows that it is measured on
    tolerance: Size = 0
    reason: str = ""
    note: str = ""
    study: str = ""
    table: str = ""
    row: str = ""
    column: str = ""


class Data(Stored):
    """The data of a run, and how it was split."""

    name: str
    credit: str | None
    synthetic: bool
    ratings: int
    events: int = 0
    users: int
    items: int
    low: Figure | None
    high: Figure | None
    mean: Figure | None
    dated: bool
    notes: list[str]
    split: str
    probe_given: bool
    qualifying_given: bool = False
    probes: int
    rows: dict[str, int]
    unknown_share: dict[str, Size]
    digest: str
    split_digest: str
    answers_digest: str

    @property
    def split_words(self) -> str:
        """How the held-out rows were chosen."""
        if self.probe_given:
            return "held-out rows given as files"
        if self.qualifying_given:
            return f"qualifying rows given as a file, {self.split} probe"
        return f"{self.split} split"


class Protocol(Stored):
    seed: int
    refit: bool
    standardise: bool
    use_qualifying_pairs: bool
    list_length: int = 10


class Failure(Stored):
    name: str
    reason: str
    run: str = ""
    study: str = ""


class Results(Stored):
    """What an experiment's run and a reproduction both have."""

    title: str
    leaderboard: list[Row]
    targets: list[Verdict]
    failures: list[Failure]

    def row(self, name: str) -> Row:
        return next(row for row in self.leaderboard if row.name == name)


class ListsResults(Stored):
    """How the ranker of a run that predicts ratings does on its own probe."""

    split: str
    served: str
    leaderboard: list[Row]


class ExperimentResults(Results):
    objective: Literal["rating", "ranking"] = "rating"
    leaderboard: list[Row] = Field(min_length=1)  # the best on the probe first
    data: Data
    protocol: Protocol
    baseline: Scores  # of the mean rating, or of the most popular items
    served: str
    questions: list[QuestionScore] = []
    lists: ListsResults | None = None
    cores: int
    wall_seconds: Size
    runs: list[Annotated[str, Field(pattern=r"^[\w-]{1,80}$")]] = []  # the folders of repeated runs


class StudyResults(Stored):
    name: str
    title: str
    data: Data | None
    notes: list[str]


class ReproductionResults(Results):
    studies: list[StudyResults]


class DataDigests(Stored):
    name: str
    digest: str
    split_digest: str
    answers_digest: str


class Record(Stored):
    """What made a run. It holds no environment variable, address, user name or token."""

    data: DataDigests
    seed: int
    settings: str  # a hash of them
    versions: dict[str, str]
    processor: str


def _read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path.parent} is not the folder of a finished run: it has no {path.name}")
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error
    if is_newer:
        raise InputError(f"{path} is in format {content['format']}, from a later release; upgrade mf-ensemble")
    return content


def _checked(schema: type[S], content: dict[str, Any], path: Path) -> S:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise StorageError(f"{path} was altered: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def read_results(folder: Path) -> Results:
    content = _read_json(folder / RESULTS)
    return _checked(ReproductionResults if "studies" in content else ExperimentResults, content, folder / RESULTS)


def read_record(folder: Path) -> Record:
    return _checked(Record, _read_json(folder / RECORD), folder / RECORD)


@dataclass(frozen=True, repr=False)
class StoredRun:
    """A folder with its results."""

    folder: Path
    results: Results

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Read a finished run.

        Args:
            folder: The folder that `run`, `fit` or `reproduce` wrote.

        Returns:
            The run.

        Example:
            >>> ensemble.Run.open("runs/quickstart").leaderboard  # doctest: +SKIP
        """
        return cls(Path(folder), read_results(Path(folder)))

    @property
    def experiment_results(self) -> ExperimentResults:
        if not isinstance(self.results, ExperimentResults):
            raise InputError(
                f"{self.folder} holds a reproduction, whose tables are in its {REPORT}; name a run's folder in it"
            )
        return self.results
