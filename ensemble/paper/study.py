"""What `reproduce` runs: a plain experiment with targets, or a file that names a procedure to put one through."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ensemble.errors import InputError
from ensemble.experiment.files import parse_experiment, read_yaml, shipped_folder
from ensemble.experiment.paper_targets import AnyTarget
from ensemble.experiment.plan import make_plan
from ensemble.experiment.schema import Experiment
from ensemble.paper.claims import Claim, Side
from ensemble.validation import checking, naming, suggestion
from members.contract import Settings

Procedure = Literal["experiment", "runs", "probe-reliability", "tuning-steps", "intra-training", "held-back"]
RunName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")]

_SYNTHETIC = {"synthetic": {"ratings": 1_000_000}}


class Study(Settings):
    """A file for `ensemble reproduce`, where one experiment is not enough."""

    title: str = Field(description="The heading of its results.")
    procedure: Procedure = Field(description="What is done with the experiment.")
    experiment: Experiment = Field(description="The keys of an experiment file.")
    targets: list[AnyTarget] = Field([], description="Figures that the procedure's rows should reach.")
    claims: list[Claim] = Field([], description="For `runs`: which rows should beat which.")
    any_data: bool = Field(False, description="Whether `--data` may replace the data, as it may for claims.")
    runs: dict[RunName, dict[str, Any]] = Field(
        {},
        description="For `runs` and `probe-reliability`: each run's changes to the experiment. "
        "A change to `data` adds to its keys, and any other change replaces the key.",
    )
    user_shares: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        [], description="For `held-back`: the shares of the users on which the items are learnt."
    )
    discarded: list[Annotated[int, Field(ge=0)]] = Field(
        [], description="For `held-back`: how many of each user's newest ratings are left out when items are learnt."
    )

    @model_validator(mode="after")
    def _has_something_to_judge(self) -> Self:
        if not self.targets and not self.claims:
            raise ValueError("give `targets` or `claims`")
        if self.claims and self.procedure != "runs":
            raise ValueError("claims go only with procedure: runs")
        return self

    def experiments(self) -> dict[str, Experiment]:
        """Each run's experiment, by the run's name."""
        shared_data = self.experiment.data.model_dump(exclude_unset=True) if self.experiment.data else {}
        experiments = {}
        for name, changes in self.runs.items():
            own = changes | {"title": f"{self.title}: {name}", "data": shared_data | changes.get("data", {})}
            with checking(Experiment, "runs"):
                experiments[name] = self.experiment.changed(**own)
        return experiments

    def on_data(self, data: str | Path) -> "Study":
        """The same study on a named data set, on a file, or on `synthetic` ratings."""
        changes = {"data": _SYNTHETIC if data == "synthetic" else str(data)}
        experiment = parse_experiment(self.experiment.model_dump(exclude_unset=True) | changes, Path.cwd())
        return self.model_copy(update={"experiment": experiment})


def _check_runs(study: Study) -> None:
    """So that a mistake in the last run, or in a claim, shows before the first run."""
    experiments = study.experiments()
    known = []
    for run, experiment in experiments.items():
        rows = [row.name for row in make_plan(experiment).rows]
        known += [f"{run}: {row}" for row in [*rows, *experiment.members]]
    for claim in study.claims:
        for name in (claim.of, claim.gain_over):
            own_experiment = experiments.get(Side.named(name).run)
            rows_depend_on_data = own_experiment and own_experiment.preset
            if name not in known and not rows_depend_on_data:
                raise InputError(f"claims: there is no row {name!r}{suggestion(name, known)}")


def load_study(path: Path) -> Study:
    """Read and check a study's file, or an experiment's file that has targets."""
    with naming(path):
        content = read_yaml(path)
        if not (isinstance(content, dict) and "procedure" in content):
            experiment = parse_experiment(content, path.parent)
            title = experiment.title or path.stem
            with checking(Study):
                return Study(
                    title=title,
                    procedure="experiment",
                    experiment=experiment.model_copy(update={"title": title}),
                    targets=experiment.targets,
                )
        with checking(Study):
            study = Study.model_validate(content)
        experiment = parse_experiment({"title": study.title} | content["experiment"], path.parent)
        study = study.model_copy(update={"experiment": experiment})
        _check_runs(study)
        return study


def shipped_studies() -> dict[str, Path]:
    """The tables in their order, then the other studies."""
    tables = sorted(shipped_folder().glob("table-*.yaml"), key=lambda path: (len(path.stem), path.stem))
    others = sorted(shipped_folder().glob("studies/*.yaml"))
    return {path.stem: path for path in [*tables, *others]}


def _paths_by_name(names: Sequence[str | Path]) -> dict[str, Path]:
    shipped = shipped_studies()
    paths: dict[str, Path] = {}
    for name in map(str, names or shipped):
        path = shipped.get(name.lower(), Path(name))
        if not path.is_file():
            path = shipped_folder() / f"{name}.yaml"  # an experiment, such as movielens-10m
        if not path.is_file():
            raise InputError(f"there is no table, study or file {name!r}{suggestion(name, shipped)}")
        if paths.setdefault(path.stem, path) != path:
            raise InputError(f"{paths[path.stem]} and {path} would share the folder {path.stem}; rename one")
    return paths


def choose_studies(names: Sequence[str | Path], data: str | Path | None) -> dict[str, Study]:
    """Shipped ones by name and others by path. No names means all, or with `data` all that take any."""
    studies = {name: load_study(path) for name, path in _paths_by_name(names).items()}
    if data is None:
        return studies
    for name, study in studies.items():
        if names and not study.any_data:
            raise InputError(f"{name} holds figures of one data set, which no other can meet; only claims take data")
    return {name: study.on_data(data) for name, study in studies.items() if study.any_data}
