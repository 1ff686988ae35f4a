"""The one path that trains: data, stages, members, blends, outputs."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Ratings
from ensemble.data.summary import opening_lines
from ensemble.experiment.files import experiment_text
from ensemble.experiment.schema import Experiment
from ensemble.experiment.targets import check_targets
from ensemble.reporting import write_report
from ensemble.running.fits import Fits
from ensemble.running.inputs import load_data
from ensemble.running.objective import Objective, Outcome
from ensemble.running.outputs import write_outputs
from ensemble.running.ranking.objective import RankingObjective
from ensemble.running.rating.objective import RatingObjective
from ensemble.running.record import make_record
from ensemble.running.repeats import combined_results, single_runs, with_own_settings
from ensemble.running.run import Run
from ensemble.running.settling import settle
from ensemble.running.stages import TrainingData
from ensemble.scheduling.jobs import make_jobs
from ensemble.scheduling.libraries import check_tree_library
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.scheduling.scheduler import run_jobs
from ensemble.storage import run_folder as names
from ensemble.storage.files import write_text
from ensemble.storage.results import ExperimentResults, ListsResults, Protocol
from ensemble.storage.run_folder import RunFolder, opened
from ensemble.text import printable
from members.kernels.threads import using_threads

_OUTPUTS = (names.EXPERIMENT, names.RECORD, names.RESULTS, names.REPORT, names.SUBMISSION, *names.PREDICTIONS.values())

Loader = Callable[[Experiment], Dataset]


@dataclass(frozen=True)
class RunOptions:
    load: Loader = load_data
    report: bool = True
    keep_fits: bool = True  # in the folder, for later runs
    more_to_come: bool = False  # so Ray is left running


def _announce(ratings: Ratings, progress: Progress) -> None:
    for line in opening_lines(ratings):
        progress.say(line)
    for note in ratings.notes:
        logging.getLogger("ensemble").warning("%s: %s", ratings.source.name, printable(note))


def prepare_run(experiment: Experiment, load: Loader, cache: Path, progress: Progress) -> list[Objective]:
    """The experiment's objective and, if it has `lists`, a second for those. The data as read is let go on return."""
    experiment = with_own_settings(experiment)
    dataset = load(experiment)
    _announce(dataset.ratings, progress)
    experiment, dataset = settle(experiment, dataset)
    training = TrainingData(dataset, experiment.standardise)
    objective_class = RankingObjective if experiment.objective == "ranking" else RatingObjective
    objectives: list[Objective] = [objective_class(training, experiment, cache)]
    if experiment.lists:
        objectives.append(
            RankingObjective(training.without_held_out(), experiment.for_lists(), cache, beside_ratings=True)
        )
    progress.rmse_factor = objectives[0].rmse_factor
    return objectives


def _fit_members(
    objectives: list[Objective], cache: Path, resources: Resources, progress: Progress, keep_fits: bool
) -> list[Fits]:
    """The objectives' members share the workers."""
    graphs = []
    for objective in objectives:
        if any(row.blender and row.blender.method == "trees" for row in objective.plan.rows):
            check_tree_library()
        kept = objective.stages if keep_fits else objective.stages_with_state
        graphs.append(make_jobs(objective.plan.members, objective.stages, cache, kept))
    run_jobs([job for graph in graphs for stage in graph.values() for job in stage.values()], resources, progress)
    return [Fits(objective.plan, graph) for objective, graph in zip(objectives, graphs, strict=True)]


def _results(objective: Objective, outcome: Outcome, fits: list[Fits], cores: int) -> ExperimentResults:
    experiment = objective.experiment
    return ExperimentResults(
        title=experiment.title,
        objective=experiment.objective or "rating",
        data=objective.data,
        protocol=Protocol.model_validate(experiment, from_attributes=True),
        baseline=outcome.baseline,
        served=outcome.served,
        unservable=[name for own in fits for name in own.unservable(own.names)],
        leaderboard=outcome.leaderboard,
        questions=outcome.questions,
        targets=check_targets(experiment.targets, outcome.leaderboard),
        failures=[failure for own in fits for failure in own.failures],
        cores=cores,
        wall_seconds=0,
    )


def _run_once(
    experiment: Experiment, folder: RunFolder, resources: Resources, progress: Progress, options: RunOptions
) -> ExperimentResults:
    began = time.perf_counter()
    cache = folder.claim(names.CACHE)
    try:
        objectives = prepare_run(experiment, options.load, cache, progress)
        fits = _fit_members(objectives, cache, resources, progress, options.keep_fits)
        if not options.more_to_come:
            resources.release()  # blending can use the memory

        main = objectives[0]
        outcome = main.judge(fits[0])
        results = _results(main, outcome, fits, resources.cores)
        if outcome.model and len(objectives) > 1 and (lists := objectives[1].judge(fits[1])).model:
            outcome = replace(outcome, model=replace(outcome.model, fitted_ranker=lists.model.fitted_ranker))
            own = ListsResults(split=objectives[1].data.split, served=lists.served, leaderboard=lists.leaderboard)
            results = results.changed(lists=own)

        write_outputs(folder, outcome, main.experiment, make_record(main.experiment, main.data))
        results = results.changed(wall_seconds=time.perf_counter() - began)
        write_text(folder.claim(names.RESULTS), results.text())
        return results
    finally:
        folder.clear_cache("stage-")


def _run_repeats(
    experiment: Experiment, folder: RunFolder, resources: Resources, progress: Progress, options: RunOptions
) -> ExperimentResults:
    runs = single_runs(experiment)
    options = replace(options, report=False, more_to_come=True)
    finished: dict[str, ExperimentResults] = {}
    for name, single in runs.items():
        progress.say(f"Run {len(finished) + 1} of {len(runs)}: {name}")
        finished[name] = run_experiment(single, folder.claim(name), resources, progress, options).experiment_results
    for name in (*_OUTPUTS, names.MODEL):
        folder.remove(name)
    results = combined_results(experiment, finished)
    write_text(folder.claim(names.EXPERIMENT), experiment_text(experiment, folder.path))
    write_text(folder.claim(names.RESULTS), results.text())
    return results


def run_experiment(
    experiment: Experiment, out: Path, resources: Resources, progress: Progress, options: RunOptions | None = None
) -> Run:
    options = options or RunOptions()
    runs = single_runs(experiment)
    with using_threads(resources.cores), opened(out, [*_OUTPUTS, names.MODEL, names.CACHE, *runs]) as folder:
        results = (_run_repeats if runs else _run_once)(experiment, folder, resources, progress, options)
        if not options.keep_fits and not results.failures:
            folder.clear_cache()
        run = Run(out, results)
        if options.report:
            write_report([run], folder.claim(names.REPORT))
    return run
