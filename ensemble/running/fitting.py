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
from ensemble.running.inputs import load_data, with_attributes
from ensemble.running.run import Run
from ensemble.running.runner import RunOptions, run_experiment
from ensemble.scheduling.progress import Progress
from ensemble.scheduling.resources import Resources
from ensemble.validation import checking
from members.data import Side

_RAY_REPAID_AT = 20  # seconds; members use every core by themselves, so Ray has little to add to a short fit


class FitRequest(NamedTuple):
    """Each of the inputs is a file or a table, and all but the ratings may be None."""

    ratings: Any
    options: Mapping[str, Any]  # how to read the ratings
    unrated: Any
    titles: Any
    item_attributes: Any
    user_attributes: Any
    preset: str
    split: str | None
    seed: int

    def data_keys(self) -> dict[str, Any] | None:
        """An experiment's `data`, if every input is a file. Only then can the run be repeated from its folder."""
        keys: dict[str, Any] = {"options": self.options, "options_of": {}}
        for key in ("ratings", "unrated", "titles", "item_attributes", "user_attributes"):
            source = getattr(self, key)
            if isinstance(source, Input) and key != "ratings":
                keys["options_of"][key] = source.options.model_dump(exclude_none=True)
                source = source.source
            if source is None:
                continue
            if not (isinstance(source, str | os.PathLike) and (Path(source).is_file() or Path(source).is_dir())):
                return None
            keys[key] = str(Path(source).resolve())
        return keys

    def load(self, experiment: Experiment) -> Dataset:
        if experiment.data:
            # Netflix's folder comes with a probe and qualifying pairs, but a fit makes its own split of all the rows.
            dataset = load_data(experiment)
            notes = dataset.ratings.notes if dataset.probe_rows is None else ()
            return Dataset(replace(dataset.ratings, notes=notes), titles=dataset.titles, attributes=dataset.attributes)
        ratings = open_ratings(self.ratings, self.options)[0]
        if self.unrated is not None:
            ratings = with_events(ratings, read_events(self.unrated))
        titles = {} if self.titles is None else read_titles(self.titles, known_ids=ratings.item_ids)
        sources: dict[Side, Any] = {"user": self.user_attributes, "item": self.item_attributes}
        given = {side: source for side, source in sources.items() if source is not None}
        return with_attributes(Dataset(ratings, titles=titles), given)


def run_fit(
    request: FitRequest, out: Path, workers: int | None, address: str | None, memory: float | None, progress: bool
) -> Run:
    keys = {
        "title": f"The {request.preset} preset",
        "data": request.data_keys(),
        "preset": request.preset,
        "split": {"kind": request.split},
        "seed": request.seed,
        "lists": True,
    }
    with checking(Experiment):
        experiment = Experiment.model_validate({key: value for key, value in keys.items() if value is not None})
    options = RunOptions(load=request.load, report=False, keep_fits=False)
    with Resources(workers, address, memory, _RAY_REPAID_AT) as resources, Progress(progress) as shown:
        return run_experiment(experiment, out, resources, shown, options)
