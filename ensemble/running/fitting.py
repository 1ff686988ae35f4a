"""`fit`: an experiment made of ratings and a preset."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ensemble.data.dataset import Dataset
from ensemble.data.opening import open_ratings
from ensemble.data.reading import Input, read_events, read_titles, with_events
from ensemble.experiment.schema import Experiment
from ensemble.running.inputs import load_data
from ensemble.running.run import Run
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.validation import checking

_RAY_REPAID_AT = 20  # seconds; members use every core by themselves, so Ray has little to add to a short fit


class FitRequest(NamedTuple):
    ratings: Any
    options: Mapping[str, Any]
    unrated: Any
    titles: Any
    preset: str
    split: str | None
    seed: int


def run_fit(
    request: FitRequest, out: Path, workers: int | None, address: str | None, memory: float | None, progress: bool
) -> Run:
    def from_objects(_: Experiment) -> Dataset:
        ratings = open_ratings(request.ratings, request.options)[0]
        titles = {} if request.titles is None else read_titles(request.titles, known_ids=ratings.item_ids)
        return Dataset(
            ratings if request.unrated is None else with_events(ratings, read_events(request.unrated)), titles=titles
        )

    def from_files(experiment: Experiment) -> Dataset:
        """Netflix's folder comes with a probe and qualifying pairs, but a fit makes its own split of all the rows."""
        dataset = load_data(experiment)
        notes = dataset.ratings.notes if dataset.probe_rows is None else ()
        return Dataset(replace(dataset.ratings, notes=notes), titles=dataset.titles)

    sources = {key: source for key in ("ratings", "unrated", "titles") if (source := getattr(request, key)) is not None}
    options_of = {key: given.options for key, given in sources.items() if isinstance(given, Input) and key != "ratings"}
    sources |= {key: sources[key].source for key in options_of}
    content = {
        "title": f"The {request.preset} preset",
        "preset": request.preset,
        "split": {"kind": request.split},
        "seed": request.seed,
        "lists": True,
    }
    paths = [Path(source) for source in sources.values() if isinstance(source, str | os.PathLike)]
    if len(paths) == len(sources) and all(path.is_file() or path.is_dir() for path in paths):
        content["data"] = {key: str(path.resolve()) for key, path in zip(sources, paths, strict=True)} | {
            "options": request.options,
            "options_of": {key: options.model_dump(exclude_none=True) for key, options in options_of.items()},
        }
    with checking(Experiment):
        experiment = Experiment.model_validate(content)
    with Resources(workers, address, memory, _RAY_REPAID_AT) as resources, Progress(progress) as shown:
        options = RunOptions(load=from_files if experiment.data else from_objects, report=False, keep_fits=False)
        return run_experiment(experiment, out, resources, shown, options)
