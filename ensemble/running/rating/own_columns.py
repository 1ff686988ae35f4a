"""An experiment's `columns`: a user's own predictions, from files."""

import numpy as np

from blend.blender import Columns
from ensemble.data.ratings import Queries
from ensemble.data.reading import read_predictions
from ensemble.data.reading.options import ReadOptions
from ensemble.errors import InputError
from ensemble.experiment.schema import Experiment
from ensemble.running.rating.prepared import Prepared
from members.baselines.shrunk import Baseline
from members.contract import Training
from members.data import rmse
from members.kernels.jit import Floats
from members.registry import find_member

# The best blends beat a short run of the sampler by a few per cent. A model that has seen the probe beats it by tens.
_IMPLAUSIBLE_GAIN = 0.08
_STANDARD_ERRORS = 3
_REFERENCE_SWEEPS = 40


def _read_column(path: str, options: ReadOptions, queries: Queries) -> Floats:
    """The predictions for these queries, from a file that may hold others too, in any order."""
    given = read_predictions(path, options)
    keys = given.pairs.keys()
    order = np.argsort(keys)
    wanted = queries.pairs_in(given.user_ids, given.item_ids).keys()
    rows = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    missing = np.flatnonzero(keys[rows] != wanted)
    if len(missing):
        user = queries.user_ids.ids[queries.pairs.users[missing[0]]]
        item = queries.item_ids.ids[queries.pairs.items[missing[0]]]
        raise InputError(
            f"{path} has no prediction for {len(missing):,} of the {len(queries):,} pairs, such as user {user!r} and "
            f"item {item!r}. `ensemble split` writes the experiment's training rows and the pairs to predict"
        )
    return given.values[rows]


def _is_far_better(predictions: Floats, reference: Floats, values: Floats) -> bool:
    gains = np.square(reference - values) * (1 - _IMPLAUSIBLE_GAIN) ** 2 - np.square(predictions - values)
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _refuse_leak(name: str, column: Floats, prepared: Prepared) -> None:
    """Judged on the first probe alone, against the baseline and then, if need be, against the sampler."""
    stage = prepared.probe_stages[0].open()
    first = prepared.probes[0]
    pairs = first.pairs.take(first.is_main)
    values = prepared.scale.to_working(first.values[first.is_main])
    column = column[: len(values)]
    if not _is_far_better(column, Baseline.of(stage.ratings).predict(pairs), values):
        return
    sampler = find_member("gibbs")
    fitted = sampler.member_class.fit(
        sampler.settings(epochs=_REFERENCE_SWEEPS), Training(stage.ratings, stage.unrated)
    )
    reference = fitted.predict(pairs)
    if _is_far_better(column, reference, values):
        own, usual = (prepared.scale.factor * rmse(predictions, values) for predictions in (column, reference))
        raise InputError(
            f"columns.{name}: a probe RMSE of {own:.3f} is implausible, since a strong model that has not seen the "
            f"probe gets {usual:.3f}. Its model was probably trained on the probe's rows. `ensemble split` writes the "
            "rows to train on. If it has seen only those, give the column `trusted: true`"
        )


def read_own_columns(experiment: Experiment, prepared: Prepared) -> dict[str, Columns]:
    """By part and then by name, on the working scale."""
    columns: dict[str, Columns] = {part: {} for part in prepared.queries}
    for name, spec in experiment.columns.items():
        for part, path in (("probe", spec.probe), ("qualifying", spec.qualifying)):
            if path and part in prepared.queries:
                columns[part][name] = prepared.scale.to_working(
                    _read_column(path, spec.options, prepared.queries[part])
                )
        if not spec.trusted:
            _refuse_leak(name, columns["probe"][name], prepared)
    return columns
