"""The epoch loop, written once: phases, early stopping, progress, checkpoints and the divergence check.

A member that trains in epochs is an `IterativeMember`. It names a `Trainer`, which runs one epoch at a time.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import Field

from members.contract import DivergedError, Member, Observer, Settings, Training
from members.data import Pairs, Probe
from members.kernels.scalars import random_stream
from members.layout import State

MOST_AUTO_EPOCHS = 1000
_LEAST_GAIN = 1e-4  # as a share of the probe's RMSE, over `patience` epochs; with less, training has converged
_RUNAWAY = 100  # a training error of this many times the largest rating never comes back

# A fit's own probe, for when it is given none.
_OWN_PROBE_SHARE = 0.1
_OWN_PROBE_MOST, _OWN_PROBE_LEAST = 200_000, 10  # ratings
_OWN_PROBE_KEY = 100  # sets this use of the seed apart from a member's own

EpochCount = Annotated[int, Field(ge=1, le=100_000)]


class EpochSettings(Settings):
    """The settings of a member that trains in epochs and can stop early."""

    usual_epochs: ClassVar[int] = 20  # about what `auto` comes to: for estimates, and for data too small to tell

    epochs: EpochCount | Literal["auto"] = Field(
        "auto", description="The most passes over the ratings. `auto` goes on for as long as held-out ratings gain."
    )
    early_stopping: bool = Field(True, description="Whether to watch the probe, and keep the epoch that is best on it.")
    patience: int = Field(2, ge=1, description="Early stopping ends training after so many epochs without a gain.")

    def most_epochs(self, setting: str = "epochs") -> float:
        """The cap that a setting puts on its phase."""
        count = getattr(self, setting)
        return MOST_AUTO_EPOCHS if count == "auto" else count

    def expected_epochs(self, setting: str = "epochs") -> float:
        """A guess at the length of a setting's phase, for `Member.cost`."""
        count = getattr(self, setting)
        return self.usual_epochs if count == "auto" else count


class FixedSettings(EpochSettings):
    """The settings of a member that always runs all its epochs."""

    epochs: EpochCount = Field(20, description="Passes over the ratings.")
    early_stopping: bool = Field(True, description="Has no effect on this member, which runs all its epochs.")
    patience: int = Field(2, ge=1, description="Has no effect on this member.")


class SamplerSettings(FixedSettings):
    """The settings of a member that averages the samples of a Gibbs sampler."""

    epochs: EpochCount = Field(120, description="Sweeps of the sampler. More never hurt, so it runs them all.")
    burn_in: float = Field(0.15, ge=0, lt=1, description="The share of the sweeps, at the start, that is discarded.")
    averages: int = Field(
        4,
        ge=1,
        le=1000,
        description="The other sweeps are cut into this many runs, and each run's mean factors are kept. "
        "The saved model grows in proportion.",
    )


class OrderedSettings(EpochSettings):
    """The settings of a member that learns from one rating after another."""

    order: Literal["auto", "date", "shuffled"] = Field(
        "auto",
        description="The order of each user's ratings. `auto` is `date` if the split asks about the future, and "
        "otherwise `shuffled`. The users themselves, and ratings with the same time, are always shuffled.",
    )

    def settled_for(self, training: Training) -> Self:
        """These settings, with an order in place of `auto`."""
        if self.order != "auto":
            return self
        order = "date" if training.forecasting and training.ratings.dated else "shuffled"
        return self.model_copy(update={"order": order})


E = TypeVar("E", bound=EpochSettings)
F = TypeVar("F", bound=FixedSettings)


class Phase(NamedTuple):
    """A run of epochs. Most members have just one."""

    setting: str  # the one that holds its number of epochs
    stops_early: bool = True


class Trainer(ABC, Generic[E]):
    """A fit under way. A subclass makes `arrays` in its `__init__`, and writes `run_epoch`.

    Random numbers must come from the seed and the epoch, never from a generator that is carried along, so that a fit
    which is resumed from a checkpoint is the same fit.

    Attributes:
        arrays: Whatever changes between epochs. Change them in place: the loop saves them and puts them back.
        remedy: What to tell the user if training diverges.

    Example:
        >>> class ItemMeanTrainer(Trainer):
        ...     def __init__(self, settings, training):
        ...         super().__init__(settings, training)
        ...         self.arrays = {"means": np.zeros(training.ratings.n_items + 1, np.float32)}
        ...
        ...     def run_epoch(self, phase, epoch):
        ...         ratings = self.training.ratings
        ...         errors = ratings.values - self.arrays["means"][ratings.items]
        ...         self.arrays["means"][:-1] += 0.5 * ratings.item_sums(errors) / (ratings.item_counts + 1)
        ...         return float(np.sqrt(np.mean(errors**2)))
    """

    arrays: State
    remedy: ClassVar[str] = "lower its learning rate, or set `standardise` if the ratings are far from a 1 to 5 scale"

    def __init__(self, settings: E, training: Training) -> None:
        self.settings = settings
        self.training = training

    @classmethod
    def phases(cls, settings: E) -> list[Phase]:
        """The phases of a fit with these settings, in order."""
        return [Phase("epochs")]

    @abstractmethod
    def run_epoch(self, phase: str, epoch: int) -> float:
        """Run one epoch.

        Args:
            phase: The `setting` of the phase that the epoch belongs to.
            epoch: Its number within that phase, from 0.

        Returns:
            The training RMSE seen on the way. The loop uses it only to notice divergence.
        """

    def state(self) -> State:
        """The member's state as of now, for scoring the probe. It may share memory with `arrays`."""
        return self.arrays

    def in_own_positions(self, pairs: Pairs) -> Pairs:
        """For a trainer that numbers users or items in a way of its own: these pairs, as `state` numbers them."""
        return pairs

    def finish(self) -> State:
        """The member's state after the last epoch, in the positions of the training ratings. Nothing follows it."""
        return self.state()

    def shows_progress(self, epoch: int) -> bool:
        """Whether to score the probe after this epoch, when no early stopping needs it."""
        return True


class FixedTrainer(Trainer[F]):
    """A trainer that runs all its epochs, and scores the probe only a few times on the way."""

    @classmethod
    def phases(cls, settings: F) -> list[Phase]:
        return [Phase("epochs", stops_early=False)]

    def shows_progress(self, epoch: int) -> bool:
        epochs_left = self.settings.epochs - 1 - epoch
        return epochs_left % math.ceil(self.settings.epochs / 6) == 0


class IterativeMember(Member[E]):
    """A member that is fitted by a `Trainer`. A subclass names its `trainer_class`, and needs no `fit` of its own.

    If its number of epochs is `auto` and there is no probe to stop on, it is trained twice: first without a tenth of
    the ratings, which then choose the number, and then on all of them.
    """

    trainer_class: ClassVar[type[Trainer]]

    @classmethod
    def fit(cls, settings: E, training: Training) -> Self:
        if not (settings.early_stopping and training.probe is not None):
            settings = settings.model_copy(update=cls._epochs_by_own_probe(settings, training))
        trainer = cls.trainer_class(settings, training)
        chosen = _EpochLoop(cls, trainer).run()
        state = trainer.finish()
        # A sum is finite only if all of its terms are, and needs no mask as large as the array.
        if not all(np.isfinite(array.sum()) for array in state.values()):
            raise DivergedError(f"its parameters are no longer finite; {trainer.remedy}")
        settled = trainer.settings.model_copy(update={**chosen, "early_stopping": False})
        return cls(settled, training.ratings, state)

    @classmethod
    def _epochs_by_own_probe(cls, settings: E, training: Training) -> dict[str, int]:
        """A number for each phase that is `auto`."""
        names = [phase.setting for phase in cls.trainer_class.phases(settings)]
        automatic = [name for name in names if getattr(settings, name) == "auto"]
        if not automatic or len(training.ratings) * _OWN_PROBE_SHARE < _OWN_PROBE_LEAST:
            return dict.fromkeys(automatic, settings.usual_epochs)
        trial = cls.trainer_class(settings.model_copy(update={"early_stopping": False}), _with_own_probe(training))
        return _EpochLoop(cls, trial).run()


class _CapListener(Observer):
    """Passes on a cap that is reached, and nothing else: a trial's epochs are not the fit's."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer

    def reached_cap(self, setting: str) -> None:
        self.observer.reached_cap(setting)


def _with_own_probe(training: Training) -> Training:
    """With some of the ratings, drawn at random, as the probe."""
    ratings = training.ratings
    size = min(int(len(ratings) * _OWN_PROBE_SHARE), _OWN_PROBE_MOST)
    rng = np.random.default_rng(random_stream(training.seed, _OWN_PROBE_KEY))
    held_out = np.zeros(len(ratings), bool)
    held_out[rng.choice(len(ratings), size, replace=False)] = True
    probe = ratings.select(held_out)
    return replace(
        training,
        ratings=ratings.select(~held_out),
        probe=Probe(probe.pairs(), probe.values),
        observer=_CapListener(training.observer),
    )


class _PhaseRecord:
    """How far a phase has got."""

    def __init__(self, phase: Phase, settings: EpochSettings, has_probe: bool) -> None:
        self.setting = phase.setting
        self.automatic = getattr(settings, phase.setting) == "auto"
        self.stops_early = phase.stops_early and has_probe and (settings.early_stopping or self.automatic)
        self.patience = settings.patience
        self.cap = math.ceil(settings.most_epochs(phase.setting))
        self.expected = math.ceil(settings.expected_epochs(phase.setting))
        self.scores: list[float] = []  # the probe's RMSE after each epoch, or NaN where it was not scored
        self.finished = False

    @property
    def done(self) -> int:
        return len(self.scores)

    @property
    def kept(self) -> int:
        """How many of its epochs count."""
        if self.stops_early and self.scores:
            return int(np.argmin(self.scores)) + 1
        return self.done

    @property
    def planned(self) -> int:
        """How many epochs it looks like running, for the progress figures."""
        if not self.automatic:
            return self.cap
        if self.finished:
            return self.done
        return min(max(self.expected, self.kept + self.patience), self.cap)

    def _still_gains(self, least: float) -> bool:
        """Whether the last `patience` epochs have lowered the best score by more than this share of it."""
        if self.done <= self.patience:
            return True
        return min(self.scores[-self.patience :]) < (1 - least) * min(self.scores[: -self.patience])

    def goes_on(self) -> bool:
        if self.done == self.cap:
            return False
        return not self.stops_early or self._still_gains(_LEAST_GAIN if self.automatic else 0)

    def was_cut_short(self) -> bool:
        """Whether the cap ended it while the probe was still gaining."""
        return self.stops_early and self.kept == self.cap and self._still_gains(_LEAST_GAIN)


class _EpochLoop:
    def __init__(self, member_class: type[Member], trainer: Trainer) -> None:
        self.member_class = member_class
        self.trainer = trainer
        self.training = trainer.training
        self.observer = trainer.training.observer
        has_probe = self.training.probe is not None
        self.phases = [_PhaseRecord(phase, trainer.settings, has_probe) for phase in trainer.phases(trainer.settings)]
        values = self.training.ratings.values
        self.runaway = _RUNAWAY * max(1.0, values.max(initial=0), -values.min(initial=0))
        self.best: State = {}  # the trainer's arrays after the present phase's best epoch

    def run(self) -> dict[str, int]:
        """Train, and give the numbers of epochs that early stopping chose, by setting."""
        self._resume()
        chosen = {}
        for phase in self.phases:
            if not phase.finished:
                self._run_phase(phase)
            if phase.automatic or phase.kept < phase.cap:
                chosen[phase.setting] = phase.kept
            if phase.was_cut_short():
                self.observer.reached_cap(phase.setting)
        return chosen

    def _run_phase(self, phase: _PhaseRecord) -> None:
        while phase.goes_on():
            self._run_epoch(phase)
            if phase.stops_early and phase.kept == phase.done and phase.done < phase.cap:
                self._keep_best()
            self._report(sum(each.done for each in self.phases), phase.scores[-1])
            if self.observer.wants_checkpoint():
                self.observer.keep_checkpoint(self._checkpoint())
        if phase.kept < phase.done:
            for name, array in self.trainer.arrays.items():
                array[...] = self.best[name]
        self.best = {}
        phase.finished = True

    def _run_epoch(self, phase: _PhaseRecord) -> None:
        epoch = phase.done
        error = self.trainer.run_epoch(phase.setting, epoch)
        if not error < self.runaway:  # NaN too
            raise DivergedError(f"its training error ran away in epoch {epoch + 1}; {self.trainer.remedy}")
        probe = self.training.probe
        if probe is not None and (phase.stops_early or self.trainer.shows_progress(epoch)):
            phase.scores.append(self._score(probe))
        else:
            phase.scores.append(math.nan)

    def _score(self, probe: Probe) -> float:
        member = self.member_class(self.trainer.settings, self.training.ratings, self.trainer.state())
        score = probe.rmse(member.predict(self.trainer.in_own_positions(probe.pairs)))
        if not math.isfinite(score):
            raise DivergedError(f"its predictions are no longer finite; {self.trainer.remedy}")
        return score

    def _report(self, epochs_done: int, score: float) -> None:
        planned = sum(phase.planned for phase in self.phases)
        self.observer.epoch_done(epochs_done, planned, None if math.isnan(score) else score)

    def _keep_best(self) -> None:
        for name, array in self.trainer.arrays.items():
            if name not in self.best:
                self.best[name] = np.empty_like(array)
            self.best[name][...] = array

    def _checkpoint(self) -> State:
        checkpoint = {"finished": np.array([phase.finished for phase in self.phases], np.int64)}
        checkpoint |= {f"scores.{phase.setting}": np.array(phase.scores) for phase in self.phases}
        checkpoint |= {f"now.{name}": array for name, array in self.trainer.arrays.items()}
        checkpoint |= {f"best.{name}": array for name, array in self.best.items()}
        return checkpoint

    def _resume(self) -> None:
        checkpoint = self.observer.last_checkpoint()
        if checkpoint is None:
            return
        for name, array in self.trainer.arrays.items():
            array[...] = checkpoint[f"now.{name}"]
            if f"best.{name}" in checkpoint:
                self.best[name] = np.array(checkpoint[f"best.{name}"])
        scores = []
        for phase, finished in zip(self.phases, checkpoint["finished"], strict=True):
            phase.finished = bool(finished)
            phase.scores = checkpoint[f"scores.{phase.setting}"].tolist()
            scores += phase.scores
        for epochs_done, score in enumerate(scores, 1):
            self._report(epochs_done, score)
