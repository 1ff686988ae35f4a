"""The data of a run as members see it: grouped by user, and on the working scale."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble.data.catalogue import Catalogue
from ensemble.data.dataset import Dataset
from ensemble.data.ratings import Ratings
from ensemble.data.reading import latest_rows
from ensemble.data.scale import Scale
from ensemble.data.vocabulary import Vocabulary
from ensemble.experiment.schema import Experiment
from ensemble.running.splitting import uses_given_probe
from ensemble.storage.arrays import arrays_of
from ensemble.storage.bundles import digest
from ensemble.storage.results import Data
from ensemble.text import printable
from members.attributes import Attributes
from members.data import SIDES, Interactions, Pairs, RatingMatrix, Side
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
        other = TrainingData(
            Dataset(self.read, titles=self.dataset.titles, attributes=self.dataset.attributes), self.standardise
        )
        vars(other).update(vars(self) | {"dataset": other.dataset})
        return other

    def _catalogue(self, side: Side, ids: Vocabulary) -> Catalogue:
        catalogue = Catalogue(ids, ids.whole_numbers)
        if side not in self.dataset.attributes:
            return catalogue
        from ensemble.data.attributes.describing import describe

        table = self.dataset.attributes[side]
        described = describe(table, side, self.read)
        for note in described.notes():
            logging.getLogger("ensemble").warning("%s: %s", table.name, printable(note))
        return replace(catalogue, encoding=described.encoding).with_table(table).fitted_on(len(ids))

    @cached_property
    def users(self) -> Catalogue:
        return self._catalogue("user", self.read.user_ids)

    @cached_property
    def items(self) -> Catalogue:
        items = self._catalogue("item", self.read.item_ids)
        given = self.dataset.titles
        titles = given and {one: given[one] for one in items.ids.ids if one in given}
        return replace(items, titles={**items.titles, **titles})

    @cached_property
    def attributes(self) -> dict[Side, Attributes]:
        """Those of the users and items that members are fitted on."""
        catalogues = zip(SIDES, (self.users, self.items), self.sizes, strict=True)
        return {
            side: catalogue.attributes.take(np.arange(count))
            for side, catalogue, count in catalogues
            if catalogue.attributes and catalogue.attributes.n_features
        }

    @property
    def sizes(self) -> tuple[int, int]:
        """How many users and items members are fitted on."""
        return len(self.read.user_ids), len(self.read.item_ids)

    @cached_property
    def scale(self) -> Scale | None:
        return Scale.of(self.read.values, self.standardise, self.read.scale) if len(self.read) else None

    @cached_property
    def ratings(self) -> Grouped:
        values = self.scale.to_working(self.read.values) if self.scale else self.read.values
        return Grouped.of(self.read.pairs, values, *self.sizes)

    @cached_property
    def events(self) -> Grouped:
        return Grouped.of(self.read.unrated, self.read.unrated_weights, *self.sizes)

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
        arrays += [array for own in self.attributes.values() for array in arrays_of(own).values()]
        return Data(
            name=read.source.name,
            credit=read.source.credit,
            synthetic=read.source.synthetic,
            ratings=len(read),
            events=len(read.unrated),
            users=len(read.user_ids),
            items=len(read.item_ids),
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
