"""Writing a run folder. The results come last, so a folder that has them has the rest."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from blend.features import item_features
from blend.stack import Stack
from ensemble.data.ratings import Queries
from ensemble.experiment.files import experiment_text
from ensemble.experiment.targets import check_targets
from ensemble.running.leaderboard import Leaderboard, errors
from ensemble.running.record import make_record
from ensemble.running.results import FORMAT
from ensemble.serving.model import Model
from ensemble.serving.saving import write_model
from ensemble.storage import run_folder as names
from ensemble.storage.arrays import restore_predictors
from ensemble.storage.files import json_text, replacing
from ensemble.storage.run_folder import RunFolder
from members.data import NO_TIME
from members.kernels.jit import Floats
from members.kernels.threads import parallel_map


def served_model(board: Leaderboard) -> Model:
    prepared = board.prepared
    stage, jobs = prepared.served_stage.open(), board.designs.jobs[prepared.served_stage.name]
    stored = [jobs[name].stored_member() for name in board.plan.with_needs(board.served.members)]
    predictors = restore_predictors(stored, stage.ratings, stage.unrated)
    table = item_features(stage.ratings, board.bounds[1])
    stack = Stack(stage.ratings, stage.unrated, predictors, table, board.served_blends(), board.bounds)
    return Model.of(prepared.user_ids, prepared.item_ids, prepared.scale, stack, prepared.titles)


def _write_predictions(
    file: BinaryIO, queries: Queries, answers: Floats | None, columns: Mapping[str, np.ndarray]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pairs = queries.pairs
    table = {
        "user": pa.array(queries.user_ids.ids).take(pairs.users),
        "item": pa.array(queries.item_ids.ids).take(pairs.items),
    }
    if pairs.dated:
        table["time"] = pa.array(pairs.times.astype("datetime64[s]"), mask=pairs.times == NO_TIME)
    table |= {} if answers is None else {"rating": answers}
    packing = {"use_dictionary": ["user", "item"], "use_byte_stream_split": list(columns), "compression": "zstd"}
    pq.write_table(pa.table(table | dict(columns)), file, **packing)


def write_outputs(folder: RunFolder, board: Leaderboard) -> dict[str, Any]:
    """Gives the content of results.json, but for its cores and time."""
    prepared, experiment = board.prepared, board.experiment
    rows = []
    columns: dict[str, dict[str, np.ndarray]] = {part: {} for part in prepared.queries}
    described = parallel_map(board.describe, list(board.scored.values()))
    for (name, scored), (row, predictions) in zip(board.scored.items(), described, strict=True):
        rows.append(row | ({"loss_without": board.losses_without(scored)} if scored is board.served else {}))
        for part, column in predictions.items():
            columns[part][name] = column

    # These files take their places only once the model has, so a disk that fills leaves the earlier run whole.
    with contextlib.ExitStack() as unfinished:
        written = []

        @contextlib.contextmanager
        def new_file(name: str) -> Iterator[BinaryIO]:
            written.append(name)
            yield (file := unfinished.enter_context(replacing(folder.claim(name))))
            file.flush()

        for part, queries in prepared.queries.items():
            terms = sorted(board.designs.columns(part, True).items())
            corrections = {
                name: term * np.float32(prepared.scale.factor) for name, term in terms if name not in board.scored
            }
            with new_file(names.PREDICTIONS[part]) as file:
                _write_predictions(file, queries, prepared.answers.get(part), columns[part] | corrections)
        if prepared.netflix_form and "qualifying" in columns:
            from ensemble.data.netflix import write_submission

            with new_file(names.SUBMISSION) as file:
                write_submission(prepared.queries["qualifying"], columns["qualifying"][board.served.planned.name], file)
        with new_file(names.EXPERIMENT) as file:
            file.write(experiment_text(experiment, folder.path).encode())
        with new_file(names.RECORD) as file:
            file.write(json_text(make_record(experiment, prepared.description)).encode())
        write_model(served_model(board), folder.claim(names.MODEL))
        for name in (names.RESULTS, names.REPORT, names.SUBMISSION, *names.PREDICTIONS.values()):
            if name not in written:
                folder.remove(name)

    mean = np.array(prepared.description["mean"])
    baseline = {
        key: value
        for part in names.PREDICTIONS
        for key, value in errors(part, mean, prepared.answers.get(part)).items()
    }
    return {
        "format": FORMAT,
        "title": experiment.title,
        "data": prepared.description,
        "protocol": experiment.model_dump(include={"seed", "refit", "standardise", "use_qualifying_pairs"}),
        "baseline": baseline,
        "served": board.served.planned.name,
        "leaderboard": sorted(rows, key=lambda row: row["probe_rmse"]),
        "targets": check_targets(experiment.targets, rows),
        "failures": [{"name": name, "reason": reason} for name, reason in board.designs.failures.items()],
    }
