"""The epoch loop, written once: phases, early stopping, progress, checkpoints and the divergence check."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from members.contract import DivergedError, Member, Settings, Training
from members.layout import State

_RUNAWAY = 100  # a training error of this many times the largest rating never comes back


class EpochSettings(Settings):
    epochs: int = Field(20, ge=1, le=100_000)  # the most; fewer if early stopping ends it
    early_stopping: bool = True  # given a probe, keep the best epoch
    patience: int = Field(2, ge=1)  # epochs without a gain before stopping


E = TypeVar("E", bound=EpochSettings)


class OrderedSettings(EpochSettings):
    order: Literal["auto", "date", "shuffled"] = "auto"  # within a user; auto is date order when forecasting

    def settled_for(self, training: Training) -> Self:
        order = "date" if training.forecasting and training.ratings.dated else "shuffled"
        return self.model_copy(update={"order": order}) if self.order == "auto" else self


class Phase(NamedTuple):
    setting: str  # the one that holds its number of epochs
    stops_early: bool = True


class Trainer(ABC, Generic[E]):
    """A fit under way. Whatever changes between epochs is in `arrays`, changed in place, so that it can be put back.

    Random numbers come from the seed and the epoch, never from a generator that is carried along.
    """

    arrays: State
    remedy: ClassVar[str] = "lower its learning rate, or set `standardise` if the ratings are far from a 1 to 5 scale"

    def __init__(self, settings: E, training: Training) -> None:
        self.settings = settings
        self.training = training

    def phases(self) -> list[Phase]:
        return [Phase("epochs")]

    @abstractmethod
    def run_epoch(self, phase: str, epoch: int) -> float:
        """Run the phase's epoch, counted from 0, and give the training RMSE seen on the way."""

    def state(self) -> State:
        """The member's state as of now. It may share memory with `arrays`."""
        return self.arrays

    def shows_progress(self, epoch: int) -> bool:
        """Whether to score the probe after this epoch, when no early stopping needs it."""
        return True


class FixedTrainer(Trainer[E]):
    """One that runs all its epochs, and scores the probe only a few times on the way."""

    def phases(self) -> list[Phase]:
        return [Phase("epochs", stops_early=False)]

    def shows_progress(self, epoch: int) -> bool:
        return (self.settings.epochs - 1 - epoch) % math.ceil(self.settings.epochs / 6) == 0


class IterativeMember(Member[E]):
    """A member that is fitted by a `Trainer`."""

    trainer_class: ClassVar[type[Trainer]]

    @classmethod
    def fit(cls, settings: E, training: Training) -> Self:
        trainer = cls.trainer_class(settings, training)
        chosen = _EpochLoop(cls, trainer).run()
        state = trainer.state()
        # A sum is finite only if all of its terms are, and needs no mask as large as the array.
        if not all(np.isfinite(array.sum()) for array in state.values()):
            raise DivergedError(f"its parameters are no longer finite; {trainer.remedy}")
        return cls(trainer.settings.model_copy(update={**chosen, "early_stopping": False}), training.ratings, state)


class _EpochLoop:
    def __init__(self, member_class: type[Member], trainer: Trainer) -> None:
        self.member_class, self.trainer, self.training = member_class, trainer, trainer.training
        self.phases = trainer.phases()
        self.lengths = [math.ceil(getattr(trainer.settings, phase.setting)) for phase in self.phases]
        values = self.training.ratings.values
        self.runaway = _RUNAWAY * max(1.0, values.max(initial=0), -values.min(initial=0))
        self.scores = np.full((len(self.phases), max(self.lengths)), np.nan)  # probe RMSE by phase and epoch
        self.done = np.zeros(len(self.phases), np.int64)
        self.kept = np.zeros(len(self.phases), np.int64)  # a finished phase's epochs that count
        self.best: State = {}

    def run(self) -> dict[str, int]:
        """Train, and give the epoch counts that early stopping chose."""
        self._resume()
        chosen = {}
        for number, phase in enumerate(self.phases):
            stops_early = phase.stops_early and self.trainer.settings.early_stopping and self.training.probe is not None
            if not self.kept[number]:
                self._run_phase(number, stops_early)
            if self.kept[number] < self.lengths[number]:
                chosen[phase.setting] = int(self.kept[number])
        return chosen

    def _run_phase(self, number: int, stops_early: bool) -> None:
        trainer, observer = self.trainer, self.training.observer
        for epoch in range(self.done[number], self.lengths[number]):
            if stops_early and epoch - self._best_epochs(number) >= trainer.settings.patience:
                break
            error = trainer.run_epoch(self.phases[number].setting, epoch)
            if not error < self.runaway:
                raise DivergedError(f"its training error ran away in epoch {epoch + 1}; {trainer.remedy}")
            self.done[number] += 1
            score = self._probe_rmse() if stops_early or trainer.shows_progress(epoch) else None
            self.scores[number, epoch] = np.nan if score is None else score
            if stops_early and self._best_epochs(number) == epoch + 1 < self.lengths[number]:
                self._keep_best()
            observer.epoch_done(int(self.done.sum()), sum(self.lengths), score)
            if observer.wants_checkpoint():
                observer.keep_checkpoint(self._checkpoint())
        self.kept[number] = self._best_epochs(number) if stops_early else self.done[number]
        if self.kept[number] < self.done[number]:
            for name, array in trainer.arrays.items():
                array[...] = self.best[name]
        self.best = {}

    def _best_epochs(self, number: int) -> int:
        return int(np.argmin(self.scores[number, : self.done[number]])) + 1 if self.done[number] else 0

    def _probe_rmse(self) -> float | None:
        probe = self.training.probe
        if probe is None:
            return None
        member = self.member_class(self.trainer.settings, self.training.ratings, self.trainer.state())
        score = probe.rmse(member.predict(probe.pairs))
        if not math.isfinite(score):
            raise DivergedError(f"its predictions are no longer finite; {self.trainer.remedy}")
        return score

    def _keep_best(self) -> None:
        self.best = self.best or {name: np.empty_like(array) for name, array in self.trainer.arrays.items()}
        for name, array in self.trainer.arrays.items():
            self.best[name][...] = array

    def _checkpoint(self) -> State:
        now = {f"now.{name}": array for name, array in self.trainer.arrays.items()}
        best = {f"best.{name}": array for name, array in self.best.items()}
        return {"scores": self.scores, "done": self.done, "kept": self.kept, **now, **best}

    def _resume(self) -> None:
        checkpoint = self.training.observer.last_checkpoint()
        if checkpoint is None:
            return
        for name, array in self._checkpoint().items():
            array[...] = checkpoint[name]
        self.best = {name[5:]: np.array(array) for name, array in checkpoint.items() if name.startswith("best.")}
        for epoch, score in enumerate(np.concatenate([s[:n] for s, n in zip(self.scores, self.done, strict=True)]), 1):
            self.training.observer.epoch_done(epoch, sum(self.lengths), None if np.isnan(score) else float(score))
