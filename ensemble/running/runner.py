"""The one path that trains: data, stages, members, blends, outputs."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from blend.predictor import Columns
from ensemble.data.dataset import Dataset
from ensemble.errors import InputError
from ensemble.experiment.files import experiment_text
from ensemble.experiment.plan import make_plan
from ensemble.experiment.presets import with_preset_expanded
from ensemble.experiment.schema import Experiment
from ensemble.running.inputs import load_dataset, read_column
from ensemble.running.leaderboard import Designs, Leaderboard
from ensemble.running.outputs import write_outputs
from ensemble.running.repeats import combined_results, single_runs
from ensemble.running.results import Run
from ensemble.running.stages import Prepared, prepare
from ensemble.scheduling.jobs import make_jobs
from ensemble.scheduling.libraries import check_tree_library
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import run_jobs
from ensemble.storage import run_folder as names
from ensemble.storage.files import write_json, write_text
from ensemble.storage.run_folder import RunFolder, opened
from ensemble.text import printable
from members.kernels.threads import using_threads

_OUTPUTS = (names.EXPERIMENT, names.RECORD, names.RESULTS, names.REPORT, names.SUBMISSION, *names.PREDICTIONS.values())

Loader = Callable[[Experiment], Dataset]


def load_data(experiment: Experiment) -> Dataset:
    if experiment.data is None:
        raise InputError("the key data is missing")
    return load_dataset(experiment.data, experiment.seed)


def prepare_run(
    experiment: Experiment, load: Loader, folder: RunFolder, progress: Progress
) -> tuple[Experiment, Prepared]:
    """The experiment with its preset expanded, and its stages. The ratings as read are let go on return."""
    dataset = load(experiment)
    experiment = with_preset_expanded(experiment, dataset)
    prepared = prepare(dataset, experiment, folder.claim(names.CACHE))
    data = prepared.description
    rows = ", ".join(f"{count:,} {part}" for part, count in data["rows"].items() if count)
    kind = "synthetic ratings" if data["synthetic"] else "ratings"
    progress.say(f"{data['name']}: {kind} by {data['users']:,} users of {data['items']:,} items; {rows}")
    for note in data["notes"]:
        logging.getLogger("ensemble").warning("%s: %s", data["name"], printable(note))
    progress.rmse_factor = prepared.scale.factor
    return experiment, prepared


def columns_from_files(experiment: Experiment, prepared: Prepared) -> dict[str, Columns]:
    return {
        part: {
            name: prepared.scale.to_working(read_column(getattr(files, part), queries))
            for name, files in experiment.columns.items()
            if getattr(files, part)
        }
        for part, queries in prepared.queries.items()
    }


def _run_once(
    experiment: Experiment,
    load: Loader,
    folder: RunFolder,
    resources: Resources,
    progress: Progress,
    keep_fits: bool,
    last: bool,
) -> dict:
    began = time.perf_counter()
    try:
        experiment, prepared = prepare_run(experiment, load, folder, progress)
        plan, from_files = make_plan(experiment), columns_from_files(experiment, prepared)
        if any(row.blender and row.blender.method == "trees" for row in plan.rows):
            check_tree_library()
        kept = prepared.stages if keep_fits else [prepared.served_stage]
        jobs = make_jobs(plan.members, prepared.stages, folder.claim(names.CACHE), kept)
        run_jobs([job for stage in jobs.values() for job in stage.values()], resources, progress)
        if last:
            resources.release()  # blending can use the memory
        board = Leaderboard(experiment, plan, Designs(prepared, jobs, from_files))
        results = write_outputs(folder, board)
        results |= {"cores": resources.cores, "wall_seconds": time.perf_counter() - began}
        write_json(folder.claim(names.RESULTS), results)
        return results
    finally:
        folder.clear_cache("stage-")


def run_experiment(
    experiment: Experiment,
    out: Path,
    resources: Resources,
    progress: Progress,
    *,
    load: Loader = load_data,
    report: bool = True,
    keep_fits: bool = True,
    more_to_come: bool = False,
) -> Run:
    """`keep_fits` leaves the finished fits in the folder for later runs; `more_to_come` leaves Ray running."""
    runs = single_runs(experiment)
    with using_threads(resources.cores), opened(out, [*_OUTPUTS, names.MODEL, names.CACHE, *runs]) as folder:
        if not runs:
            results = _run_once(experiment, load, folder, resources, progress, keep_fits, last=not more_to_come)
        else:
            finished: dict[str, dict] = {}
            for name, single in runs.items():
                progress.say(f"Run {len(finished) + 1} of {len(runs)}: {name}")
                options = {"report": False, "keep_fits": keep_fits, "more_to_come": True}
                finished[name] = run_experiment(
                    single, folder.claim(name), resources, progress, load=load, **options
                ).results
            for name in (*_OUTPUTS, names.MODEL):
                folder.remove(name)
            results = combined_results(experiment, finished)
            write_text(folder.claim(names.EXPERIMENT), experiment_text(experiment, out))
            write_json(folder.claim(names.RESULTS), results)
        if not keep_fits and not results["failures"]:
            folder.clear_cache()
        run = Run(out, results)
        if report:
            from ensemble.reporting import write_report

            write_report([run], folder.claim(names.REPORT))
    return run
