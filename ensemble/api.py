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
from ensemble.errors import NOT_SERVED, InputError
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
    """Read ratings or events. The other calls take the same sources, so this is needed only to give options.

    Args:
        source: A file, a folder, a pandas, Polars or Arrow table, a list of rows, or a SciPy sparse matrix.
        **options: How to read it, such as `user="customer"` or `unrated=0`. They are those of `ensemble inspect`.

    Returns:
        The ratings, for `fit`, `train` and a model's methods.

    Example:
        >>> ensemble.read([("ana", "Alien", 5), ("ana", "Casablanca", 0)], unrated=0)
        <Ratings: 1 ratings, 1 events, 1 users, 2 items>
    """
    ratings = open_ratings(source, options)[0]
    for note in ratings.notes if ratings is not source else ():
        _log.warning("%s: %s", ratings.source.name, note)
    return ratings


def train(
    model: str | type,
    ratings: Any,
    /,
    *,
    seed: int = 0,
    workers: int | None = None,
    standardise: bool = False,
    **settings: Any,
) -> "Model":
    """Train one member on all the ratings, in this process.

    Args:
        model: A member's name, such as `"brismf"` or `"BRISMF#800"`, or a class of your own.
        ratings: In any form that `read` takes.
        seed: The same seed gives the same model.
        workers: The most cores to use. By default it uses all.
        standardise: Whether to train on a five-star scale, which the members' default settings suit.
        **settings: The member's. Without `epochs`, a trial fit on nine tenths of the ratings chooses how many to run.

    Returns:
        A model of that one member. It has no intervals, since it had no probe.

    Example:
        >>> ensemble.train("als", "ratings.csv", factors=6).predict("ana", "Alien").shape
        (1,)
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
    """Train a model that predicts ratings and makes lists, with no tuning needed.

    Args:
        ratings: Ratings, events or both, in any form that `read` takes.
        preset: `fast`, `best` or `paper`. It chooses the members and the blend to suit the data.
        split: The question to tune for: `random` for gaps, `latest` for each user's next item, `time` for the future,
            `new-users` or `new-items`. By default it is gaps, except that lists of dated data are for the future.
        seed: The same seed gives the same model.
        unrated: More events, such as purchases, as a file or a table.
        titles: A file or a table of items and their titles.
        item_attributes: A file or a table about the items. Its ids come first, or have a usual name.
        user_attributes: The same for users.
        out: A folder to keep the run in. An interrupted fit goes on from there.
        workers: The most cores to use. By default it uses all.
        memory: The most GiB to use on each machine. By default it is what is free.
        address: The host and port of a Ray cluster to train on, or `local`. By default it is `RAY_ADDRESS`, if set.
        progress: Whether to show progress on stderr.

    Returns:
        The model.

    Example:
        >>> model = ensemble.fit("ratings.csv", item_attributes="films.csv")
        >>> model.recommend("ana", n=3).columns.tolist()
        ['user', 'item', 'prediction', 'title', 'score']
    """
    from ensemble.running.fitting import FitRequest, run_fit

    request = FitRequest(ratings, {}, unrated, titles, item_attributes, user_attributes, preset, split, seed)
    with _folder_or_temporary(out) as folder:
        run = run_fit(request, folder, workers, address, memory, progress)
        for failure in run.results.failures:
            _log.warning("The blend is without %r: %s", failure.name, failure.reason)
        return run.model


def _experiment_from(source: ExperimentSource, allow_code: bool) -> tuple["Experiment", str]:
    """The experiment, and a name for its folder."""
    from ensemble.experiment.files import load_experiment, parse_experiment

    if isinstance(source, Mapping):
        return parse_experiment(source, Path.cwd(), allow_code), "experiment"
    return load_experiment(Path(source), allow_code), Path(source).stem


def run(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    allow_code: bool = False,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Run":
    """Run an experiment, or finish one that was interrupted. Members that the folder already holds are not retrained.

    Args:
        experiment: A YAML file, or a dict of its keys. In a dict, a member's `model` may be a class of your own.
        out: The run's folder. By default it is `runs/` and the file's name.
        allow_code: Whether to run the Python files that the experiment names as models.
        workers: As for `fit`.
        memory: As for `fit`.
        address: As for `fit`.
        progress: As for `fit`.

    Returns:
        The run, with its leaderboard and its model.

    Example:
        >>> keys = {"data": "ratings.csv", "members": {"biases": "biases", "small": {"model": "als", "factors": 2}}}
        >>> sorted(ensemble.run(keys, "two-members", workers=1).leaderboard.name)
        ['biases', 'blend', 'small']
    """
    from ensemble.running.runner import run_experiment

    checked, name = _experiment_from(experiment, allow_code)
    with _working(workers, memory, address, progress) as (resources, shown):
        finished = run_experiment(checked, Path("runs", name) if out is None else Path(out), resources, shown)
    for member in finished.experiment_results.unservable:
        _log.warning("Member %r %s", member, NOT_SERVED)
    return finished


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
    """Run the papers' tables and studies, and judge our figures against theirs.

    Args:
        names: Which to run, such as `"table-3"`. By default it runs them all.
        out: The run's folder. By default it is `runs/reproduce`.
        data: For `"claims"`: a named data set, a file, or `"synthetic"`.
        workers: As for `fit`.
        memory: As for `fit`.
        address: As for `fit`.
        progress: As for `fit`.

    Returns:
        The run, whose `targets` has the verdicts.

    Example:
        >>> ensemble.reproduce("table-3").targets.status.value_counts()  # doctest: +SKIP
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
    allow_code: bool = False,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Tuned":
    """Search for better settings on the probe, and write the experiment with them to a new file.

    Args:
        experiment: As for `run`. Finished trials stay in `runs/<its name>-tuning`.
        out: The new file. By default it is `<its name>-tuned.yaml`.
        members: Whose settings to vary. By default it varies everyone's.
        blend: The blend to improve. By default each member is improved by itself.
        steps: How many steps to take for each member.
        allow_code: As for `run`.
        workers: As for `fit`.
        memory: As for `fit`.
        address: As for `fit`.
        progress: As for `fit`.

    Returns:
        The tuned `experiment`, its `path`, and each member's `rmse_before_and_after`.

    Example:
        >>> keys = {"data": "ratings.csv", "members": {"biases": "biases"}}
        >>> ensemble.tune(keys, "tuned.yaml", steps=2, workers=1).path.name
        'tuned.yaml'
    """
    from ensemble.experiment.files import experiment_text
    from ensemble.experiment.schema import Experiment
    from ensemble.running.tuning import tune_experiment
    from ensemble.storage.files import write_text

    checked, name = _experiment_from(experiment, allow_code)
    path = Path(out or f"{name}-tuned.yaml")
    if path.exists():
        raise InputError(f"{path} exists; remove it, or name another file")
    keys = checked.tune.model_dump() if checked.tune else {}
    given = {"members": members, "blend": blend, "steps": steps}
    keys |= {key: value for key, value in given.items() if value is not None}
    with checking(Experiment):
        checked = checked.changed(tune=keys)
    with _working(workers, memory, address, progress) as (resources, shown):
        tuned = tune_experiment(checked, Path("runs", f"{name}-tuning"), resources, shown)
    write_text(path, experiment_text(tuned.experiment, path.parent))
    tuned.path = path
    return tuned


def export_split(experiment: ExperimentSource, out: str | Path, *, allow_code: bool = False) -> list[Path]:
    """Write an experiment's training and held-out rows as CSV, so that another tool can train on the same rows.

    Args:
        experiment: As for `run`.
        out: A new or empty folder. It gets a folder for each fold or seed.
        allow_code: As for `run`.

    Returns:
        The files.

    Example:
        >>> keys = {"data": "ratings.csv", "split": {"qualifying": 0.2}, "members": {"biases": "biases"}}
        >>> sorted(path.name for path in ensemble.export_split(keys, "split"))
        ['probe.csv', 'qualifying.csv', 'train.csv']
    """
    from ensemble.running.exporting import export_split as export

    return export(_experiment_from(experiment, allow_code)[0], Path(out))


def verify(
    folder: str | Path,
    *,
    allow_code: bool = False,
    workers: int | None = None,
    memory: float | None = None,
    address: str | None = None,
    progress: bool = False,
) -> "Verification":
    """Repeat a run from its record, and compare the predictions. The folder stays as it is.

    Args:
        folder: The run's.
        allow_code: As for `run`.
        workers: As for `fit`.
        memory: As for `fit`.
        address: As for `fit`.
        progress: As for `fit`.

    Returns:
        Whether the predictions are the `same`, and if not, how the `predictions` differ and the likely `causes`.

    Example:
        >>> run = ensemble.run({"data": "ratings.csv", "members": {"biases": "biases"}}, "checked", workers=1)
        >>> ensemble.verify(run.folder, workers=1).same
        True
    """
    from ensemble.running.verification import verify_run

    with _working(workers, memory, address, progress) as (resources, shown):
        return verify_run(Path(folder), resources, shown, allow_code)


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
        >>> ensemble.report(run, "table.tex", baseline="biases").name
        'table.tex'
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
