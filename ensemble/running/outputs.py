"""Writing a run folder. The results come last, so a folder that has them has the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from blend.features import item_features
from blend.stack import Stack
from ensemble.data.ratings import Queries
from ensemble.experiment.files import experiment_text
from ensemble.experiment.targets import check_targets
from ensemble.running import folder as names
from ensemble.running.folder import RunFolder
from ensemble.running.leaderboard import Leaderboard, errors
from ensemble.running.record import make_record
from ensemble.running.results import FORMAT
from ensemble.serving.arrays import restore_predictors
from ensemble.serving.model import Model
from ensemble.serving.saving import write_model
from ensemble.storage import replacing, write_json, write_text
from members.data import NO_TIME
from members.kernels.jit import Floats


def served_model(board: Leaderboard) -> Model:
    prepared = board.prepared
    stage, jobs = prepared.served_stage.open(), board.designs.jobs[prepared.served_stage.name]
    stored = [jobs[name].stored_member() for name in board.plan.with_needs(board.served.members)]
    predictors = restore_predictors(stored, stage.ratings, stage.unrated)
    table = item_features(stage.ratings, board.bounds[1])
    stack = Stack(stage.ratings, stage.unrated, predictors, table, board.served_blends(), board.bounds)
    return Model.of(prepared.user_ids, prepared.item_ids, prepared.scale, stack, prepared.titles)


def _write_predictions(
    folder: RunFolder, name: str, queries: Queries, answers: Floats | None, columns: Mapping[str, np.ndarray]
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
    with replacing(folder.claim(name)) as file:
        pq.write_table(pa.table(table | dict(columns)), file, use_dictionary=["user", "item"])


def write_outputs(folder: RunFolder, board: Leaderboard, run: dict[str, Any]) -> dict[str, Any]:
    """Gives the content of results.json, of which `run` is a part."""
    prepared, experiment = board.prepared, board.experiment
    rows = []
    columns: dict[str, dict[str, np.ndarray]] = {part: {} for part in prepared.queries}
    for name, scored in board.scored.items():
        row, predictions = board.describe(scored)
        rows.append(row | ({"loss_without": board.losses_without(scored)} if scored is board.served else {}))
        for part, column in predictions.items():
            columns[part][name] = column
    write_model(served_model(board), folder.claim(names.MODEL))

    for name in (names.RESULTS, names.REPORT, names.SUBMISSION, *names.PREDICTIONS.values()):
        folder.remove(name)
    for part, queries in prepared.queries.items():
        terms = sorted(board.designs.columns(part, True).items())
        corrections = {
            name: term * np.float32(prepared.scale.factor) for name, term in terms if name not in board.scored
        }
        _write_predictions(
            folder, names.PREDICTIONS[part], queries, prepared.answers.get(part), columns[part] | corrections
        )
    if prepared.netflix_form and "qualifying" in columns:
        from ensemble.data.netflix import write_submission

        with replacing(folder.claim(names.SUBMISSION)) as file:
            write_submission(prepared.queries["qualifying"], columns["qualifying"][board.served.planned.name], file)
    write_text(folder.claim(names.EXPERIMENT), experiment_text(experiment, folder.path))
    write_json(folder.claim(names.RECORD), make_record(experiment, prepared.description))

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
        **run,
    }
