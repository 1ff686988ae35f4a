"""What a run found, as `results.json` and `record.json` hold it. A folder may be a stranger's, so they are checked."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ensemble.errors import InputError, StorageError
from ensemble.storage.files import json_text
from ensemble.storage.migrations import RESULTS_FORMAT, current_results
from ensemble.storage.run_folder import RECORD, REPORT, RESULTS

Part = Literal["probe", "qualifying"]
Figure = Annotated[float, Field(gt=-1e60, lt=1e60)]
Size = Annotated[float, Field(ge=0, lt=1e60)]
_FIGURE = Size | None
Status = Literal["met", "differs", "missed", "approximate", "not-run"]
# The first three compare a figure with the published one. The others place a claim's interval beside zero.
Comparison = Literal["agrees", "better", "worse", "holds", "undecided", "contradicted"]

_QUESTIONS = {
    "gap": "a gap in a known user's history",
    "next": "each user's next ratings",
    "future": "the future, after the last date",
    "new user": "a new user",
    "new item": "a new item",
}
_LIST_QUESTIONS = {
    "random": "gaps in each user's history",
    "latest": "each user's very next item",
    "time": "the future, after the last date",
    "new-items": "new items",
}


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def changed(self, **changes: Any) -> Self:
        return self.model_validate(self.model_dump(exclude_unset=True) | changes)

    def text(self) -> str:
        """As JSON. A figure that was never set is left out."""
        return json_text({"format": RESULTS_FORMAT} | self.model_dump(mode="json", exclude_unset=True))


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


class StudyRow(Row):
    """A row of a reproduction's leaderboard."""

    study: str = Field("", description="The study that made it.")
    run: str = Field("", description="Its run, in a study that has several.")
    figures: dict[str, Size] = Field({}, description="What the study itself works out, such as a `deviation`.")


class QuestionScore(Stored):
    """How the saved model does on the probe's rows of one kind of question."""

    question: Literal["gap", "next", "future", "new user", "new item"]
    rows: int
    rmse: Size | None  # None if the rows are too few to tell
    baseline_rmse: Size | None

    @property
    def question_words(self) -> str:
        return _QUESTIONS[self.question]


class Verdict(Stored):
    """How a run did on one target or claim."""

    name: str = Field(description="The target's label.")
    expected: Figure = Field(description="The figure to reach. A claim's gain must lie above 0.")
    measured: Figure | None = Field(description="Our figure, if there is one.")
    status: Status = Field(description="Only `missed` makes a command fail, and only `met` counts as met.")
    metric: str = Field("", description="The name of the figure, such as `qualifying_rmse`.")
    of: str = Field("", description="The row of the leaderboard.")
    gain_over: str | None = Field(None, description="The row that it should beat, if the figure is a gain.")
    spread: Size | None = Field(None, description="The standard deviation of our figure over repeated runs.")
    tolerance: Size = Field(0, description="By how much ours may be worse.")
    reason: str = Field("", description="Why the tolerance is what it is, or how a claim's interval was made.")
    note: str = Field("", description="Why it differs, is approximate or was not run.")
    # Of a published figure or a claim:
    comparison: Comparison | None = Field(None, description="How ours compares with what was published.")
    interval: tuple[Figure, Figure] | None = Field(None, description="The 95% interval of a claim's gain.")
    recorded: Figure | None = Field(None, description="A figure of ours. To be worse than this is a miss.")
    held_out: Figure | None = Field(None, description="Our figure when nothing is tuned on the rows that are scored.")
    reading: str = Field("", description="How we read the paper where it is silent.")
    study: str = Field("", description="The study that it belongs to.")
    table: str = Field("", description="The published table.")
    row: str = Field("", description="The row in that table.")
    column: str = Field("", description="The column in that table.")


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
    leaderboard: Sequence[Row]
    targets: list[Verdict]
    failures: list[Failure]

    def row(self, name: str) -> Row:
        return next(row for row in self.leaderboard if row.name == name)


class ListsResults(Stored):
    """How the ranker of a run that predicts ratings does on its own probe."""

    split: str
    served: str
    leaderboard: list[Row]

    @property
    def question_words(self) -> str:
        """What the lists are tuned for."""
        return _LIST_QUESTIONS.get(self.split, self.split)


class ExperimentResults(Results):
    objective: Literal["rating", "ranking"] = "rating"
    leaderboard: list[Row] = Field(min_length=1)  # the best on the probe first
    data: Data
    protocol: Protocol
    baseline: Scores  # of the mean rating, or of the most popular items
    served: str | None  # the row that was saved as the model, if any could be
    unservable: list[str] = []  # users' own members that keep no plain arrays, and so are in no saved model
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
    leaderboard: list[StudyRow]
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
        is_newer = content["format"] > RESULTS_FORMAT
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
    content = current_results(_read_json(folder / RESULTS))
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
            >>> "biases" in ensemble.Run.open("runs/a").leaderboard.name.tolist()
            True
        """
        return cls(Path(folder), read_results(Path(folder)))

    @property
    def experiment_results(self) -> ExperimentResults:
        if not isinstance(self.results, ExperimentResults):
            raise InputError(
                f"{self.folder} holds a reproduction, whose tables are in its {REPORT}; name a run's folder in it"
            )
        return self.results
