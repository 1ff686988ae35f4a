"""Ratings together with whatever their makers ship beside them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ensemble.data.attribute_table import AttributeTable
from ensemble.data.ratings import Queries, Ratings
from members.data import Side


@dataclass(frozen=True)
class Dataset:
    ratings: Ratings  # all that a fit may see, the probe included
    probe_rows: np.ndarray | None = None  # the rows of `ratings` that are the probe, if that is given
    qualifying: Queries | None = None  # a `Ratings` where they are known
    titles: Mapping[str, str] = field(default_factory=dict)  # by item id
    quiz_rows: np.ndarray | None = None  # the rows of `qualifying` that are the quiz half; the others are the test half
    netflix_form: bool = False  # its held-out rows are each user's latest, and it takes a submission file
    attributes: Mapping[Side, AttributeTable] = field(default_factory=dict)
