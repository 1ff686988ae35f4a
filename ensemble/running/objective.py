"""What differs between predicting ratings and ranking items. The rest of a run is written once, around it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ensemble.data.ratings import Queries
from ensemble.experiment.plan import Plan, PlannedRow
from ensemble.experiment.schema import Experiment
from ensemble.running.fits import Fits
from ensemble.scheduling.stage import StoredStage
from ensemble.serving.base import Base
from ensemble.storage.results import Data, QuestionScore, Row, Scores


class Dump(NamedTuple):
    """The content of `probe.parquet` or `qualifying.parquet`."""

    queries: Queries
    columns: Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """What an objective makes of the fitted members."""

    leaderboard: list[Row]  # the best on the probe first
    baseline: Scores
    served: str | None  # None if every row needs a member that cannot be served
    model: Base | None
    dumps: Mapping[str, Dump]  # by part
    questions: list[QuestionScore] = field(default_factory=list)
    submission: np.ndarray | None = None  # the served row's qualifying predictions, for data in Netflix's form


class Objective(ABC):
    """An experiment's data, cut into stages. A stage is one set of training rows, on which every member is fitted.

    A subclass writes its stages to the run's cache when it is made, and keeps only the data that it needs to judge.
    """

    experiment: Experiment
    plan: Plan
    data: Data
    stages: list[StoredStage]  # the first makes the members' choices
    stages_with_state: list[StoredStage]  # those whose fitted members `judge` needs, and not just their columns
    rmse_factor = 1.0  # from the working scale to the user's

    @abstractmethod
    def judge(self, fits: Fits) -> Outcome:
        """Fit the plan's blends on the probe, score every row, and choose the one to save."""

    @abstractmethod
    def first_probe_loss(self, row: PlannedRow, fits: Fits) -> float:
        """For tuning: the row's `Scores.probe_loss`, from members that were fitted on the first stage alone."""
