"""An experiment's split as CSV files, so that another tool can train on the same rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ensemble.data.ratings import Queries, Ratings
from ensemble.data.splits import Role, known_beside
from ensemble.errors import InputError
from ensemble.experiment.schema import Experiment
from ensemble.running.inputs import load_data
from ensemble.running.repeats import single_runs
from ensemble.running.settling import settle
from ensemble.running.splitting import roles_by_probe, take_rows
from ensemble.storage.files import replacing
from ensemble.text import csv_lines
from members.data import NO_TIME


def _columns(rows: Queries) -> dict[str, np.ndarray]:
    """Events follow the ratings, with an empty rating."""
    pairs = rows.pairs.followed_by(rows.unrated) if isinstance(rows, Ratings) else rows.pairs
    columns = {"user": rows.user_ids.texts(pairs.users), "item": rows.item_ids.texts(pairs.items)}
    if isinstance(rows, Ratings) and len(rows):
        columns["rating"] = np.append(rows.values, np.full(len(rows.unrated), np.nan))
    if pairs.dated:
        columns["time"] = np.where(pairs.times == NO_TIME, "", pairs.times.astype(str)).astype(object)
    if isinstance(rows, Ratings) and len(rows.unrated):
        columns["weight"] = np.append(np.full(len(rows), np.nan), rows.unrated_weights)
    return columns


def _parts(experiment: Experiment) -> Iterator[tuple[str, Queries]]:
    experiment, dataset = settle(experiment, load_data(experiment))
    ratings = dataset.ratings
    for number, roles in enumerate(roles_by_probe(dataset, experiment), 1):
        is_training = roles == Role.TRAINING
        is_probe = roles == Role.PROBE
        if experiment.objective == "rating":
            known_events = known_beside(ratings.unrated, ratings.pairs.take(is_probe), experiment.split.kind)
            is_training = np.append(is_training, known_events)
            is_probe = np.append(is_probe, np.zeros(len(ratings.unrated), bool))
        ending = f"-{number}" if number > 1 else ""
        yield f"train{ending}.csv", take_rows(ratings, is_training)
        yield f"probe{ending}.csv", take_rows(ratings, is_probe)
    if experiment.refit:
        yield "refit.csv", ratings
    if dataset.qualifying is not None:
        yield "qualifying.csv", dataset.qualifying


def export_split(experiment: Experiment, out: Path) -> list[Path]:
    """Into a new or empty folder, with a folder in it for each fold or seed. Gives the files."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists; remove it, or name another folder")
    paths = []
    for name, single in (single_runs(experiment) or {"": experiment}).items():
        for file_name, rows in _parts(single):
            paths.append(out / name / file_name)
            with replacing(paths[-1]) as file:
                for lines in csv_lines(_columns(rows)):
                    file.write(lines.encode())
    return paths
