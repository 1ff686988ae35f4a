"""What `reproduce` runs: a plain experiment with targets, or a file that names a procedure to put one through."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ensemble.errors import InputError
from ensemble.experiment.files import parse_experiment, read_yaml, shipped_folder
from ensemble.experiment.plan import make_plan
from ensemble.experiment.schema import Experiment
from ensemble.experiment.targets import Target
from ensemble.storage.results import Data, Failure, Row
from ensemble.validation import checking, naming, suggestion
from members.contract import Settings

Procedure = Literal["experiment", "runs", "probe-reliability", "tuning-steps", "intra-training", "held-back"]

_SYNTHETIC = {"synthetic": {"ratings": 1_000_000}}


class Study(Settings):
    title: str
    procedure: Procedure
    experiment: Experiment
    targets: list[Target] = Field(min_length=1)
    any_data: bool = False  # its targets are claims, and no figure of one data set
    # For `runs` and `probe-reliability`: each run's changes to the experiment.
    runs: dict[Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")], dict[str, Any]] = {}
    # For `held-back`: the shares of users to train on, and how many of each user's last ratings to leave out.
    user_shares: list[Annotated[float, Field(gt=0, le=1)]] = []
    discarded: list[Annotated[int, Field(ge=0)]] = []

    def experiments(self) -> dict[str, Experiment]:
        """By run. A change to `data` adds to its keys; any other replaces the key."""
        data = self.experiment.data.model_dump(exclude_unset=True) if self.experiment.data else {}
        with checking(Experiment, "runs"):
            return {
                name: self.experiment.changed(
                    **changes | {"title": f"{self.title}: {name}", "data": data | changes.get("data", {})}
                )
                for name, changes in self.runs.items()
            }

    def on_data(self, data: str | Path) -> "Study":
        """`data` is a named data set, a path, or `synthetic`."""
        changes = {"data": _SYNTHETIC if data == "synthetic" else str(data)}
        experiment = parse_experiment(self.experiment.model_dump(exclude_unset=True) | changes, Path.cwd())
        return self.model_copy(update={"experiment": experiment})


@dataclass
class Findings:
    """What a procedure measured."""

    rows: list[Row] = field(default_factory=list)  # as on a leaderboard
    data: Data | None = None
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # how some rows' names start, with why they could not be made


def measured_row(name: str, probe_rmse: float, **more: Any) -> Row:
    """A row for a model that was tuned and scored on the probe, outside a run."""
    figures = {"probe_rmse": probe_rmse, "fitted_probe_rmse": probe_rmse, "qualifying_rmse": None, "seconds": None}
    return Row.model_validate({"name": name, "kind": "member", **figures, **more})


def load_study(path: Path) -> Study:
    with naming(path):
        content = read_yaml(path)
        if not (isinstance(content, dict) and "procedure" in content):
            plain = parse_experiment(content, path.parent)
            title = plain.title or path.stem
            content = {"title": title, "procedure": "experiment", "experiment": content, "targets": plain.targets}
        with checking(Study):
            study = Study.model_validate(content)
        experiment = parse_experiment({"title": study.title} | content["experiment"], path.parent)
        study = study.model_copy(update={"experiment": experiment})
        for run in study.experiments().values():
            make_plan(run)  # so that a mistake in the last run shows before the first
    return study


def shipped_studies() -> dict[str, Path]:
    """The tables in their order, then the other studies."""
    tables = sorted(shipped_folder().glob("table-*.yaml"), key=lambda path: (len(path.stem), path.stem))
    return {path.stem: path for path in [*tables, *sorted(shipped_folder().glob("studies/*.yaml"))]}


def choose_studies(names: Sequence[str | Path], data: str | Path | None) -> dict[str, Study]:
    """Shipped ones by name and others by path. No names means all, or with `data` all that take any."""
    shipped, paths = shipped_studies(), dict[str, Path]()
    for name in map(str, names or shipped):
        path = shipped.get(name.lower(), Path(name))
        if not path.is_file():
            path = shipped_folder() / f"{name}.yaml"  # an experiment, such as movielens-10m
        if not path.is_file():
            raise InputError(f"there is no table, study or file {name!r}{suggestion(name, shipped)}")
        if paths.setdefault(path.stem, path) != path:
            raise InputError(f"{paths[path.stem]} and {path} would share the folder {path.stem}; rename one")
    studies = {name: load_study(path) for name, path in paths.items()}
    if data is None:
        return studies
    for name, study in studies.items():
        if names and not study.any_data:
            raise InputError(f"{name} holds figures of one data set, which no other can meet; only claims take data")
    return {name: study.on_data(data) for name, study in studies.items() if study.any_data}
