"""The data of a run as members see it: grouped by user, and on the working scale."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble.data.catalogue import Catalogue
from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Ratings
from ensemble.data.reading import latest_rows
from ensemble.data.scale import Scale
from ensemble.experiment.schema import Experiment
from ensemble.running.splitting import uses_given_probe
from ensemble.storage.arrays import arrays_of
from ensemble.storage.bundles import digest
from ensemble.storage.results import Data
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats

REFIT = "refit"


def probe_stage_name(number: int) -> str:
    return f"probe-{number + 1}"


@dataclass(frozen=True)
class Grouped:
    """Rows grouped by user."""

    matrix: RatingMatrix
    rows: np.ndarray  # each one's number as it was read

    @staticmethod
    def of(pairs: Pairs, values: Floats, n_users: int, n_items: int) -> "Grouped":
        by_user, rows = Interactions.group(pairs, n_users, n_items)
        return Grouped(RatingMatrix(by_user.start, by_user.items, by_user.times, n_items, values[rows]), rows)

    def select(self, is_kept: np.ndarray) -> RatingMatrix:
        """`is_kept` is a mask of the rows as they were read."""
        return self.matrix.select(is_kept[self.rows])


@dataclass(frozen=True)
class TrainingData:
    """All that a run may train on, in the forms that its objectives share."""

    dataset: Dataset
    standardise: bool

    @property
    def read(self) -> Ratings:
        return self.dataset.ratings

    def without_held_out(self) -> "TrainingData":
        """For an objective that makes its own probe and has no qualifying set. What is worked out already is kept."""
        other = TrainingData(Dataset(self.read, titles=self.dataset.titles), self.standardise)
        vars(other).update(vars(self) | {"dataset": other.dataset})
        return other

    @cached_property
    def users(self) -> Catalogue:
        return Catalogue(self.read.user_ids, self.read.user_ids.whole_numbers)

    @cached_property
    def items(self) -> Catalogue:
        ids = self.read.item_ids
        titles = self.dataset.titles and {
            one: self.dataset.titles[one] for one in ids.ids if one in self.dataset.titles
        }
        return Catalogue(ids, ids.whole_numbers, titles)

    @cached_property
    def scale(self) -> Scale | None:
        return Scale.of(self.read.values, self.standardise, self.read.scale) if len(self.read) else None

    @cached_property
    def ratings(self) -> Grouped:
        values = self.scale.to_working(self.read.values) if self.scale else self.read.values
        return Grouped.of(self.read.pairs, values, len(self.users), len(self.items))

    @cached_property
    def events(self) -> Grouped:
        return Grouped.of(self.read.unrated, self.read.unrated_weights, len(self.users), len(self.items))

    def describe(
        self,
        experiment: Experiment,
        probes: int,
        rows: Mapping[str, int],
        unknown_share: Mapping[str, float],
        split_digest: str,
        answers_digest: str,
    ) -> Data:
        read = self.read
        split = experiment.split
        arrays = [*arrays_of(read.pairs).values(), read.values]
        if experiment.objective == "ranking":
            arrays += [*arrays_of(read.unrated).values(), read.unrated_weights]
        return Data(
            name=read.source.name,
            credit=read.source.credit,
            synthetic=read.source.synthetic,
            ratings=len(read),
            events=len(read.unrated),
            users=len(self.users),
            items=len(self.items),
            low=self.scale.low if self.scale else None,
            high=self.scale.high if self.scale else None,
            mean=float(read.values.mean(dtype=np.float64)) if len(read) else None,
            dated=read.pairs.dated if experiment.objective == "rating" else read.pairs.dated or read.unrated.dated,
            notes=list(read.notes),
            split=str(split.kind),
            probe_given=uses_given_probe(self.dataset, experiment),
            qualifying_given=self.dataset.qualifying is not None and not (split.qualifying or split.folds),
            probes=probes,
            rows=dict(rows),
            unknown_share=dict(unknown_share),
            digest=digest(*arrays),
            split_digest=split_digest,
            answers_digest=answers_digest,
        )


def unrated_interactions(pairs: Pairs, ratings: Ratings) -> Interactions:
    """The pairs of known ids that have no rating, each once."""
    sizes = len(ratings.user_ids), len(ratings.item_ids)
    pairs = pairs.take((pairs.users >= 0) & (pairs.items >= 0))
    is_last = latest_rows(pairs.undated().followed_by(ratings.pairs.undated()), *sizes) if len(pairs) else None
    if is_last is not None:
        pairs = pairs.take(is_last[: len(pairs)])
    return Interactions.group(pairs if ratings.pairs.dated else pairs.undated(), *sizes)[0]


def unknown_share(pairs: Pairs, *histories: Interactions) -> float:
    """The share of the pairs whose user or item is in none of the histories."""
    is_known_user = np.append(sum(history.user_counts for history in histories), 0) > 0
    is_known_item = np.append(sum(history.item_counts for history in histories), 0) > 0
    return float(np.mean(~(is_known_user[pairs.users] & is_known_item[pairs.items])))
