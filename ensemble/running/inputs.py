"""An experiment's `data` and `columns`, read from wherever they are."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.reading import read_events, read_predictions, read_queries, read_ratings, read_titles, with_events
from ensemble.data.reading.options import ReadOptions
from ensemble.data.splits import without_unused_ids
from ensemble.errors import InputError, NoRatingsError
from ensemble.experiment.schema import DataSpec
from members.data import Pairs


def pair_keys(pairs: Pairs) -> np.ndarray:
    return (pairs.users.astype(np.int64) << 32) | pairs.items.astype(np.uint32)


def _with_ids_of(ratings: Ratings, other: Queries) -> tuple[Ratings, Pairs]:
    """The ratings with the other's ids added to their vocabularies, and the other's pairs in those."""
    user_ids, item_ids = ratings.user_ids.extended(other.user_ids), ratings.item_ids.extended(other.item_ids)
    return replace(ratings, user_ids=user_ids, item_ids=item_ids), other.pairs_in(user_ids, item_ids)


def _with_probe_file(dataset: Dataset, path: str, options: ReadOptions) -> Dataset:
    probe = read_ratings(path, options)
    ratings, pairs = _with_ids_of(dataset.ratings, probe)
    if shared := np.count_nonzero(np.isin(pair_keys(pairs), pair_keys(ratings.pairs))):
        raise InputError(f"{shared:,} pairs of the probe {path} are among the training ratings too; take them out")
    both = replace(
        ratings, pairs=ratings.pairs.followed_by(pairs), values=np.concatenate([ratings.values, probe.values])
    )
    return replace(dataset, ratings=both, probe_rows=np.arange(len(ratings), len(both)))


def _read_qualifying(path: str, options: ReadOptions) -> Queries:
    try:
        return read_ratings(path, options.model_copy(update={"events": False}))
    except NoRatingsError:
        return read_queries(path, options)


def _sample_users(dataset: Dataset, share: float, seed: int) -> Dataset:
    ratings, qualifying = dataset.ratings, dataset.qualifying
    chosen = np.append(np.random.default_rng([seed, 2]).random(len(ratings.user_ids)) < share, False)
    keep = chosen[ratings.pairs.users]
    if not keep.any():
        raise InputError(f"data.user_share: {share} of {len(ratings.user_ids)} users is nobody")
    probe_rows = dataset.probe_rows
    if probe_rows is not None:
        probe_rows = np.searchsorted(np.flatnonzero(keep), probe_rows[keep[probe_rows]])
    if qualifying is not None:
        qualifying = qualifying.take(chosen[qualifying.pairs_in(ratings.user_ids, ratings.item_ids).users])
    sample = ratings.take(keep).take_unrated(chosen[ratings.unrated.users])
    return Dataset(
        without_unused_ids(sample), probe_rows, qualifying, dataset.titles, netflix_form=dataset.netflix_form
    )


def _open(spec: DataSpec) -> tuple[Dataset, bool]:
    """The data set, and whether `spec.probe` has been dealt with."""
    from ensemble.data import marker, named, netflix, synthetic

    probe = "probe10" if spec.probe is None else spec.probe
    if spec.synthetic:
        return replace(synthetic.generate(**spec.synthetic.model_dump()), netflix_form=True), False
    if spec.name:
        return replace(named.load_named(spec.name, probe), netflix_form=spec.name == "netflix"), spec.name == "netflix"
    assert spec.ratings
    if netflix.is_netflix_folder(spec.ratings[0]):
        return replace(netflix.read_netflix(spec.ratings[0], probe), netflix_form=True), True
    return Dataset(marker.labelled(read_ratings(spec.ratings, spec.options), Path(spec.ratings[0]))), False


def load_dataset(spec: DataSpec, seed: int = 0) -> Dataset:
    dataset, has_its_probe = _open(spec)
    if spec.probe is not None and not has_its_probe:
        if not Path(str(spec.probe)).is_file():
            raise InputError(f"data.probe: {spec.probe!r} picks from Netflix's probe; for other data it is a file")
        dataset = _with_probe_file(dataset, str(spec.probe), spec.options)
    if spec.qualifying:
        dataset = replace(dataset, qualifying=_read_qualifying(spec.qualifying, spec.options), quiz_rows=None)
    if spec.unrated:
        dataset = replace(dataset, ratings=with_events(dataset.ratings, read_events(spec.unrated, spec.options)))
    if spec.titles:
        dataset = replace(dataset, titles=read_titles(spec.titles))
    return dataset if spec.user_share == 1 else _sample_users(dataset, spec.user_share, seed)


def read_column(path: str, queries: Queries) -> np.ndarray:
    """A user's predictions for these queries, from a file that may hold others too, in any order."""
    given = read_predictions(path)
    keys = pair_keys(given.pairs)
    order, wanted = np.argsort(keys), pair_keys(queries.pairs_in(given.user_ids, given.item_ids))
    rows = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
    if len(missing := np.flatnonzero(keys[rows] != wanted)):
        user, item = (
            queries.user_ids.ids[queries.pairs.users[missing[0]]],
            queries.item_ids.ids[queries.pairs.items[missing[0]]],
        )
        raise InputError(
            f"{path} has no prediction for {len(missing):,} of the {len(queries):,} pairs, such as user {user!r} and "
            f"item {item!r}. A run without this column lists the pairs in probe.parquet and qualifying.parquet"
        )
    return given.values[rows]
