"""The Python calls. Each imports what it needs when it is called."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble.data.opening import open_ratings
from ensemble.data.ratings import Ratings
from ensemble.errors import InputError
from ensemble.validation import checking

if TYPE_CHECKING:
    from ensemble.experiment.schema import Experiment
    from ensemble.running.run import Run
    from ensemble.running.tuning import Tuned
    from ensemble.running.verification import Verification
    from ensemble.scheduling.progress import Progress
    from ensemble.scheduling.resources import Resources
    from ensemble.serving.model import Model

ExperimentSource = str | Path | Mapping[str, Any]

_log = logging.getLogger("ensemble")


def read(source: Any, **options: Any) -> Ratings:
    """Ratings from a file, a folder, a pandas, Polars or Arrow table, rows, or a SciPy sparse matrix.

    The options, such as `user="customer"` or `unrated=0`, are those of `ensemble inspect`.
    """
    ratings = open_ratings(source, options)[0]
    for note in ratings.notes if ratings is not source else ():
        _log.warning("%s: %s", ratings.source.name, note)
    return ratings


def train(
    model: str,
    ratings: Any,
    /,
    *,
    seed: int = 0,
    workers: int | None = None,
    standardise: bool = False,
    **settings: Any,
) -> "Model":
    """One member, such as `"brismf"` or `"BRISMF#800"`, with these settings, on all the ratings and in this process.

    Given `epochs`, it runs them all. Otherwise a trial fit, with a tenth of the ratings held out, chooses how many.
    `standardise` first brings the ratings to a five-star scale.
    """
    from ensemble.running.single import train_one

    return train_one(model, settings, lambda: read(ratings), seed, workers, standardise)


@contextlib.contextmanager
def _folder_or_temporary(out: str | Path | None) -> Iterator[Path]:
    if out is not None:
        yield Path(out)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # mapped files outlive their names
        yield Path(folder)


@contextlib.contextmanager
def _working(
    workers: int | None, memory: float | None, address: str | None, progress: bool
) -> Iterator[tuple["Resources", "Progress"]]:
    from ensemble.scheduling.progress import Progress
    from ensemble.scheduling.resources import Resources

    with Resources(workers, address, memory) as resources, Progress(progress) as shown:
        yield resources, shown


def fit(
    ratings: Any,
    preset: str = "fast",
    *,
    split: str | None = None,
    seed: int = 0,
    unrated: Any = None,
    titles: Any = None,
    item_attributes: Any = None,
    user_attributes: Any = None,
    out: str | Path | None = None,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Model":
    """A blend that needs no tuning, from whatever `read` takes. The presets are `fast`, `paper` and `best`.

    `split="latest"` tunes it for predicting the future. `unrated` holds pairs that exist without a rating, such as
    purchases. With `out`, the run is kept in that folder and can resume there. `workers` caps the cores, and `memory`
    the GiB; `address` names a Ray cluster.
    """
    from ensemble.running.fitting import FitRequest, run_fit

    request = FitRequest(ratings, {}, unrated, titles, item_attributes, user_attributes, preset, split, seed)
    with _folder_or_temporary(out) as folder:
        run = run_fit(request, folder, workers, address, memory, progress)
        for failure in run.results.failures:
            _log.warning("The blend is without %r: %s", failure.name, failure.reason)
        return run.model


def _experiment_from(source: ExperimentSource) -> tuple["Experiment", str]:
    """The experiment, and a name for its folder."""
    from ensemble.experiment.files import load_experiment, parse_experiment

    if isinstance(source, Mapping):
        return parse_experiment(source, Path.cwd()), "experiment"
    return load_experiment(Path(source)), Path(source).stem


def run(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Run":
    """Run an experiment, given as a file or as a dict of its keys, into `out`: by default `runs/<the file's name>`."""
    from ensemble.running.runner import run_experiment

    checked, name = _experiment_from(experiment)
    with _working(workers, memory, address, progress) as (resources, shown):
        return run_experiment(checked, Path("runs", name) if out is None else Path(out), resources, shown)


def reproduce(
    names: str | Path | Sequence[str | Path] = (),
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Run":
    """Run the papers' tables and studies, such as `"table-3"`, or all of them. The answer's `targets` has the verdicts.

    `data` is for `"claims"`: a named data set, a file, or `"synthetic"`. `out` is `runs/reproduce` by default.
    """
    from ensemble.paper.reproduction import reproduce_studies
    from ensemble.paper.study import choose_studies

    studies = choose_studies([names] if isinstance(names, str | Path) else names, data)
    with _working(workers, memory, address, progress) as (resources, shown):
        return reproduce_studies(studies, Path(out or "runs/reproduce"), resources, shown)


def tune(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    members: Sequence[str] | None = None,
    blend: str | None = None,
    steps: int | None = None,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Tuned":
    """Search for better settings on the probe, and write the experiment with them to the new file `out`.

    It lowers each member's own RMSE or, given `blend`, that blend's. Finished trials stay in `runs/<name>-tuning`.
    """
    from ensemble.experiment.files import experiment_text
    from ensemble.experiment.schema import Experiment
    from ensemble.running.tuning import tune_experiment
    from ensemble.storage.files import write_text

    checked, name = _experiment_from(experiment)
    path = Path(out or f"{name}-tuned.yaml")
    if path.exists():
        raise InputError(f"{path} exists; remove it, or name another file")
    given = {
        key: value for key, value in (("members", members), ("blend", blend), ("steps", steps)) if value is not None
    }
    with checking(Experiment):
        checked = checked.changed(tune=(checked.tune.model_dump() if checked.tune else {}) | given)
    with _working(workers, memory, address, progress) as (resources, shown):
        tuned = tune_experiment(checked, Path("runs", f"{name}-tuning"), resources, shown)
    write_text(path, experiment_text(tuned.experiment, path.parent))
    tuned.path = path
    return tuned


def export_split(experiment: ExperimentSource, out: str | Path) -> list[Path]:
    """Write an experiment's training and held-out rows as CSV, so that another tool can train on the same rows."""
    from ensemble.running.exporting import export_split as export

    return export(_experiment_from(experiment)[0], Path(out))


def verify(
    folder: str | Path,
    *,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Verification":
    """Repeat the run in `folder` from its record. The answer's `same` says whether the predictions are."""
    from ensemble.running.verification import verify_run

    with _working(workers, memory, address, progress) as (resources, shown):
        return verify_run(Path(folder), resources, shown)


def report(
    runs: "Run | str | Path | Sequence[Run | str | Path]",
    out: str | Path | None = None,
    *,
    format: str | None = None,
    items: Any = (),
    baseline: str | None = None,
) -> Path | str:
    """Show one run, or rank several on the same data and split together, as a page or as a table.

    Args:
        runs: A run or its folder, or a list of them.
        out: The file to write. By default a page goes to `report.html`, in the run's folder if there is one run, and
            a table is returned as text.
        format: `html`, `markdown`, `csv` or `latex`. By default it follows the ending of `out`, or is `html`.
        items: The ids of the items whose feature maps the page should show.
        baseline: The name of a row. Every other row is tested against it, with a paired test over users that is
            corrected for the number of comparisons.

    Returns:
        The path of the file that was written or, for a table with no `out`, its text.

    Example:
        >>> ensemble.report("runs/folds", "table.tex", baseline="biases")  # doctest: +SKIP
    """
    from ensemble.data.vocabulary import id_text
    from ensemble.reporting import report_runs
    from ensemble.running.run import Run

    if isinstance(runs, Run | str | os.PathLike):
        runs = [runs]
    if isinstance(items, str | int):
        items = [items]
    opened = [run if isinstance(run, Run) else Run.open(run) for run in runs]
    ids = [id_text(item) for item in items]
    return report_runs(opened, None if out is None else Path(out), format, ids, baseline)
