"""One member's fit on one stage. It runs in an actor or in this process, and speaks only through events."""

import contextlib
import pickle
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from blend.predictor import Corrections, Predictor, residuals_of
from blend.questions import has_time
from ensemble.errors import StorageError, described_error
from ensemble.scheduling.costs import watching_memory, working_seconds
from ensemble.scheduling.stage import Stage
from ensemble.scheduling.versions import code_version
from ensemble.storage.arrays import MemberDescription, StoredMember, restore_predictors
from ensemble.storage.bundles import Bundle, BundleAt, chunks_of, prefixed
from members.contract import DivergedError, Observer, Training, UnsuitableDataError
from members.data import Probe
from members.kernels.threads import using_threads
from members.layout import State
from members.registry import OwnEntry, UnknownMemberError, find_member, register

CHECKPOINT, MEMBER = "checkpoint", "member"  # the kinds of bundle that a task sends


class OwnCode(NamedTuple):
    """A user's class on its way to a worker, which need not have the user's files."""

    name: str
    pickled: bytes
    version: str

    @staticmethod
    def of(entry: OwnEntry) -> "OwnCode":
        return OwnCode(entry.name, entry.pickled, entry.version)

    def arrive(self) -> None:
        with contextlib.suppress(UnknownMemberError):
            if getattr(find_member(self.name), "version", None) == self.version:
                return
        given = pickle.loads(self.pickled)
        register(OwnEntry(self.name, self.name, given=given, pickled=self.pickled, version=self.version, source=None))


@dataclass(frozen=True)
class Task:
    name: str
    model: str
    settings: dict[str, Any]
    corrections: Corrections
    seed: int
    residual_of: str | None
    factors_of: str | None
    needed: list[Bundle | BundleAt]  # those two and what they need, fitted on the same stage
    checkpoint: Bundle | BundleAt | None
    checkpoint_seconds: float
    keeps_state: bool
    own_code: OwnCode | None = None
    code: str | None = None  # the version that it must run on, where that could differ from the driver's

    def for_another_machine(self) -> "Task":
        """With arrays in place of paths."""
        return replace(
            self,
            needed=[_read(bundle) for bundle in self.needed],
            checkpoint=self.checkpoint and _read(self.checkpoint),
            code=code_version(find_member(self.model)),
        )


def _read(bundle: Bundle | BundleAt) -> Bundle:
    return bundle.read() if isinstance(bundle, BundleAt) else bundle


class FitReport(NamedTuple):
    """What a finished task says of its member."""

    member: MemberDescription
    fit_seconds: float
    seconds: float  # with its columns
    memory_bytes: int
    curve: list[tuple[int, float]]  # epochs, each with its probe RMSE
    predicts_with_times: bool
    uses_times: bool  # it does, or one of its corrections does
    reached_cap: bool
    can_be_served: bool

    def as_json(self) -> dict[str, Any]:
        figures = self._asdict()
        return figures.pop("member")._asdict() | figures

    @classmethod
    def from_json(cls, about: Mapping[str, Any]) -> "FitReport":
        return cls(MemberDescription.from_json(about), *(about[name] for name in cls._fields[1:]))


class EpochDone(NamedTuple):
    epoch: int
    planned: int
    probe_rmse: float | None


class ArrayBegins(NamedTuple):
    kind: str
    name: str
    dtype: str
    shape: tuple[int, ...]


class Chunk(NamedTuple):
    kind: str
    data: np.ndarray


class BundleEnds(NamedTuple):
    kind: str
    about: dict[str, Any]


class Failed(NamedTuple):
    reason: str
    retry: bool = False  # whether the fault was the worker's rather than the member's


Event = EpochDone | ArrayBegins | Chunk | BundleEnds | Failed
Emit = Callable[[Event], None]


def ends_task(event: Event) -> bool:
    return isinstance(event, Failed) or (isinstance(event, BundleEnds) and event.kind == MEMBER)


def _send(emit: Emit, kind: str, about: dict[str, Any], arrays: State) -> None:
    """In chunks, so that a member of several GiB is never in memory twice."""
    for name, array in arrays.items():
        emit(ArrayBegins(kind, name, array.dtype.str, array.shape))
        for chunk in chunks_of(array):
            emit(Chunk(kind, chunk))
    emit(BundleEnds(kind, about))


class _Reporter(Observer):
    def __init__(self, task: Task, emit: Emit) -> None:
        self.task, self.emit = task, emit
        self.curve: list[tuple[int, float]] = []
        self.caps: list[str] = []
        self.started = working_seconds()
        self.checkpointed = time.perf_counter()
        self.earlier_seconds = 0.0

    def seconds(self) -> float:
        return self.earlier_seconds + working_seconds() - self.started

    def epoch_done(self, epoch: int, planned: int, probe_rmse: float | None) -> None:
        self.curve += [] if probe_rmse is None else [(epoch, probe_rmse)]
        self.emit(EpochDone(epoch, planned, probe_rmse))

    def reached_cap(self, setting: str) -> None:
        self.caps.append(setting)

    def wants_checkpoint(self) -> bool:
        return time.perf_counter() - self.checkpointed >= self.task.checkpoint_seconds

    def keep_checkpoint(self, arrays: State) -> None:
        _send(self.emit, CHECKPOINT, {"seconds": self.seconds()}, arrays)
        self.checkpointed = time.perf_counter()

    def last_checkpoint(self) -> State | None:
        """Opened only now, so that it stops counting against memory once the member has copied it."""
        if self.task.checkpoint is None:
            return None
        about, arrays = _read(self.task.checkpoint)
        self.earlier_seconds = about["seconds"]
        return arrays


def _fit(task: Task, stage: Stage, observer: Observer) -> Predictor:
    others = restore_predictors(
        [StoredMember.from_bundle(_read(bundle)) for bundle in task.needed], stage.ratings, stage.unrated
    )
    base = others.get(task.residual_of or "")
    source = others.get(task.factors_of or "")
    ratings = stage.ratings
    probe = stage.probe
    if base:
        ratings = residuals_of(ratings, base.predict)
        probe = probe and Probe(probe.pairs, probe.values - base.predict(probe.pairs))
    member_class = find_member(task.model).member_class
    settings = member_class.settings_class.model_validate(task.settings)
    unrated = stage.known_pairs() if member_class.uses_unrated else stage.unrated
    training = Training(ratings, unrated, probe, task.seed, stage.forecasting, observer, stage.attributes)
    member = member_class.fit(settings, training)
    if stage.listed_users is not None:
        member = member.for_lists_of(stage.listed_users)
    predictor = Predictor(task.name, task.model, member, stage.ratings, stage.unrated, task.corrections, base, source)
    return predictor.with_alphas_chosen(stage.probe) if stage.probe else predictor


def _columns(predictor: Predictor, stage: Stage) -> State:
    """Named `<part>.<dated or undated>.<column>`. Dated ones are left out where times change nothing."""
    columns: State = {}
    queries = dict(stage.queries)
    if stage.newcomers and predictor.member.describes_newcomers:
        queries["probe"] = stage.newcomers
    for part, pairs in queries.items():
        undated = predictor.columns(pairs.undated())
        columns |= prefixed(f"{part}.undated.", undated)
        if pairs.dated and predictor.uses_times:
            is_dated = has_time(pairs)
            for name, own in predictor.columns(pairs.take(is_dated)).items():
                columns[f"{part}.dated.{name}"] = undated[name].copy()
                columns[f"{part}.dated.{name}"][is_dated] = own
    if not all(np.isfinite(column).all() for column in columns.values()):
        raise DivergedError("its predictions are not all finite; lower its learning rate or raise its penalty")
    return columns


def perform(task: Task, stage: Stage, emit: Emit) -> None:
    """Ends with a member's bundle or with `Failed`. Errors that `emit` raises are not the member's, and pass."""
    try:
        if task.own_code:
            task.own_code.arrive()
        entry = find_member(task.model)
        _ = entry.member_class  # imported here, before its time is taken
        if task.code and task.code != code_version(entry):
            return emit(Failed("its node has other versions of mf-ensemble, NumPy, SciPy or numba than this machine"))
        with using_threads(), watching_memory() as memory, np.errstate(all="ignore"):
            reporter = _Reporter(task, emit)
            predictor = _fit(task, stage, reporter)
            fit_seconds = reporter.seconds()
            columns = _columns(predictor, stage)
            stored = StoredMember.of(predictor)
            report = FitReport(
                member=stored.description,
                fit_seconds=fit_seconds,
                seconds=reporter.seconds(),
                memory_bytes=max(memory(), sum(array.nbytes for array in stored.state.values())),
                curve=reporter.curve,
                predicts_with_times=predictor.predicts_with_times,
                uses_times=predictor.uses_times,
                reached_cap=bool(reporter.caps),
                can_be_served=predictor.member.can_be_served,
            )
    except DivergedError as error:
        return emit(Failed(f"it diverged: {error}"))
    except UnsuitableDataError as error:
        return emit(Failed(str(error)))
    except MemoryError:
        return emit(Failed("it ran out of memory; give it fewer factors, or run with fewer workers"))
    except StorageError:
        raise
    except (Exception, SystemExit) as error:  # a user's own member may raise anything
        return emit(Failed(described_error(error)))
    _send(emit, MEMBER, report.as_json(), columns | (prefixed("state.", stored.state) if task.keeps_state else {}))
