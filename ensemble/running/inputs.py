"""An experiment's `data`, read from wherever it is."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ensemble.data.dataset import Dataset
from ensemble.data.opening import open_ratings
from ensemble.data.ratings import Queries, Ratings
from ensemble.data.reading import read_attributes, read_events, read_queries, read_ratings, read_titles, with_events
from ensemble.data.reading.options import Input, ReadOptions
from ensemble.data.splits import without_unused_ids
from ensemble.errors import InputError, NoRatingsError
from ensemble.experiment.schema import DataSpec, Experiment, OtherFile
from ensemble.running.splitting import take_rows
from members.data import Pairs, Side


def _all_pairs(rows: Queries, ids: Ratings) -> Pairs:
    """Of ratings, events or bare pairs, in the positions of `ids`."""
    pairs = rows.pairs.followed_by(rows.unrated) if isinstance(rows, Ratings) else rows.pairs
    return rows.pairs_in(ids.user_ids, ids.item_ids, pairs)


def _refuse_shared_pairs(held: Queries, ratings: Ratings, what: str) -> None:
    """A model that has trained on a pair seems to predict it well."""
    if shared := np.count_nonzero(np.isin(_all_pairs(held, ratings).keys(), ratings.pairs.keys())):
        raise InputError(f"{shared:,} pairs of {what} are among the training ratings too; take them out")


def _without_repeated_events(held: Ratings, ratings: Ratings, what: str) -> Ratings:
    """People do buy a thing again, but a list leaves out what they have met."""
    events = held.pairs_in(ratings.user_ids, ratings.item_ids, held.unrated)
    is_repeat = np.isin(events.keys(), ratings.unrated.keys())
    if not is_repeat.any():
        return held
    if is_repeat.all() and not len(held):
        raise InputError(f"all {len(is_repeat):,} pairs of {what} are among the training events too; take them out")
    logging.getLogger("ensemble").warning(
        "%s events of %s repeat a training pair, and are left out", is_repeat.sum(), what
    )
    return held.take_unrated(~is_repeat)


def _with_probe_file(dataset: Dataset, file: Input, options: ReadOptions) -> Dataset:
    ratings = dataset.ratings
    probe = _without_repeated_events(read_ratings(file, options), ratings, f"the probe {file.source}")
    _refuse_shared_pairs(probe, ratings, f"the probe {file.source}")
    user_ids = ratings.user_ids.extended(probe.user_ids)
    item_ids = ratings.item_ids.extended(probe.item_ids)
    both = replace(
        ratings,
        user_ids=user_ids,
        item_ids=item_ids,
        pairs=ratings.pairs.followed_by(probe.pairs_in(user_ids, item_ids)),
        values=np.concatenate([ratings.values, probe.values]),
        unrated=ratings.unrated.followed_by(probe.pairs_in(user_ids, item_ids, probe.unrated)),
        unrated_weights=np.concatenate([ratings.unrated_weights, probe.unrated_weights]),
    )
    events = len(both) + np.arange(len(ratings.unrated), len(both.unrated))
    return replace(dataset, ratings=both, probe_rows=np.append(np.arange(len(ratings), len(both)), events))


def _with_qualifying_file(dataset: Dataset, file: Input, options: ReadOptions, ranks: bool) -> Dataset:
    """A file without ratings holds events to list or, where ratings are predicted, the pairs to predict."""
    what = f"the qualifying set {file.source}"
    qualifying: Queries
    if ranks:
        qualifying = _without_repeated_events(read_ratings(file, options), dataset.ratings, what)
    else:
        try:
            qualifying = read_ratings(file, options.model_copy(update={"events": False}))
        except NoRatingsError:
            qualifying = read_queries(file, options)
    _refuse_shared_pairs(qualifying, dataset.ratings, what)
    return replace(dataset, qualifying=qualifying, quiz_rows=None)


def _sample_users(dataset: Dataset, share: float, seed: int) -> Dataset:
    ratings = dataset.ratings
    is_chosen = np.append(np.random.default_rng([seed, 2]).random(len(ratings.user_ids)) < share, False)
    is_kept = is_chosen[_all_pairs(ratings, ratings).users]
    if not is_kept.any():
        raise InputError(f"data.user_share: {share} of {len(ratings.user_ids)} users is nobody")
    probe_rows = dataset.probe_rows
    if probe_rows is not None:
        probe_rows = np.searchsorted(np.flatnonzero(is_kept), probe_rows[is_kept[probe_rows]])
    qualifying = dataset.qualifying
    if qualifying is not None:
        is_asked = is_chosen[_all_pairs(qualifying, ratings).users]
        qualifying = take_rows(qualifying, is_asked) if isinstance(qualifying, Ratings) else qualifying.take(is_asked)
    sample = without_unused_ids(take_rows(ratings, is_kept))
    return replace(dataset, ratings=sample, probe_rows=probe_rows, qualifying=qualifying, quiz_rows=None)


def _open(spec: DataSpec) -> tuple[Dataset, bool]:
    """The data set, and whether `spec.probe` has been dealt with."""
    from ensemble.data import named, netflix, synthetic

    probe = "probe10" if spec.probe is None else spec.probe
    if spec.synthetic:
        return replace(synthetic.generate(**spec.synthetic.model_dump()), netflix_form=True), False
    if spec.name:
        is_netflix = spec.name == "netflix"
        return replace(named.load_named(spec.name, probe), netflix_form=is_netflix), is_netflix
    assert spec.ratings
    options = spec.options.model_dump(exclude_none=True)
    are_for_others = any((spec.probe is not None, spec.qualifying, spec.unrated))
    if netflix.is_netflix_folder(spec.ratings[0]) and (are_for_others or not options):
        return replace(netflix.read_netflix(spec.ratings[0], probe), netflix_form=True), True
    source = spec.ratings if len(spec.ratings) > 1 else spec.ratings[0]
    return Dataset(open_ratings(source, options)[0]), False


def with_attributes(dataset: Dataset, sources: Mapping[Side, Any]) -> Dataset:
    """`sources` has a file or a table for each side that has one."""
    ids = {"user": dataset.ratings.user_ids, "item": dataset.ratings.item_ids}
    tables = {side: read_attributes(source, side, known_ids=ids[side]) for side, source in sources.items()}
    return replace(dataset, attributes=tables)


def load_data(experiment: Experiment) -> Dataset:
    spec = experiment.data
    if spec is None:
        raise InputError("the key data is missing")
    dataset, has_its_probe = _open(spec)
    if spec.probe is not None and not has_its_probe:
        if not Path(str(spec.probe)).is_file():
            raise InputError(f"data.probe: {spec.probe!r} picks from Netflix's probe; for other data it is a file")
        dataset = _with_probe_file(dataset, spec.file("probe"), spec.options.shared())
    if spec.unrated:
        dataset = replace(
            dataset, ratings=with_events(dataset.ratings, read_events(spec.file("unrated"), spec.options))
        )
    if spec.qualifying:
        ranks = experiment.objective == "ranking" or not len(dataset.ratings)
        dataset = _with_qualifying_file(dataset, spec.file("qualifying"), spec.options.shared(), ranks)
    if spec.titles:
        dataset = replace(dataset, titles=read_titles(spec.file("titles"), known_ids=dataset.ratings.item_ids))
    keys: dict[Side, OtherFile] = {"user": "user_attributes", "item": "item_attributes"}
    dataset = with_attributes(dataset, {side: spec.file(key) for side, key in keys.items() if getattr(spec, key)})
    return dataset if spec.user_share == 1 else _sample_users(dataset, spec.user_share, experiment.seed)
