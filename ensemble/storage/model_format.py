"""A model as a bundle: JSON and plain arrays. Reading runs no code from it, and checks every array's shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blend.blender import BASELINE, Blend, Bounds
from blend.features import FEATURES, ITEM_FEATURES
from blend.predictor import Predictor
from blend.questions import Period, Question
from blend.ranking.blend import RankingBlend
from blend.ranking.ranker import Ranker
from blend.routing import Blends
from blend.stack import Stack
from ensemble.errors import NOT_SERVED, InputError, StorageError
from ensemble.storage.arrays import (
    StoredMember,
    arrays_of,
    check_history,
    interactions_from,
    restore_predictors,
)
from ensemble.storage.bundles import MANIFEST, Bundle, kind_of_bundle, prefixed, read_bundle, with_prefix, write_bundle
from ensemble.storage.migrations import MODEL_FORMAT, current_model
from ensemble.storage.run_folder import LEDGER, MODEL, locked
from members.attributes import Attributes
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats, Ints
from members.layout import Array, State, check_layout
from members.registry import UnknownMemberError, find_member, is_own

_KIND = "model"

CodeLoader = Callable[[str, str | None], None]


class StoredSide(NamedTuple):
    """The users or the items: those of training, and then those that have attributes alone or came later."""

    ids: Sequence[str]
    numeric: bool
    titles: Mapping[str, str]
    encoding: Mapping[str, Any] | None
    attributes: Attributes | None
    changed: Ints  # the positions whose attributes no fit has seen


class Rows(NamedTuple):
    """Pairs in any order, each with its rating or its event's weight."""

    pairs: Pairs
    values: Floats

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(self.pairs.take(rows), self.values[rows])

    def followed_by(self, other: "Rows") -> "Rows":
        return Rows(self.pairs.followed_by(other.pairs), np.concatenate([self.values, other.values]))


class Arrivals(NamedTuple):
    """Rows that came after training, oldest first. Their users' positions are those of `user_ids`."""

    user_ids: Sequence[str]
    ratings: Rows
    events: Rows

    @staticmethod
    def none() -> "Arrivals":
        no_rows = Rows(Pairs(np.zeros(0, np.int32), np.zeros(0, np.int32)), np.zeros(0, np.float32))
        return Arrivals([], no_rows, no_rows)


class StoredRanker(NamedTuple):
    ranker: Ranker
    models: Mapping[str, str]  # each member's name in the registry
    weighted_by_rating: bool = False  # its one member says only who picks what, and no blend was fitted


@dataclass(frozen=True)
class ModelParts:
    """All that a model is made of."""

    users: StoredSide
    items: StoredSide
    scale: Mapping[str, Any] | None
    ratings: RatingMatrix
    events: RatingMatrix
    stack: Stack | None
    ranker: StoredRanker | None
    arrivals: Arrivals


def _members_bundle(predictors: Sequence[Predictor]) -> Bundle:
    members = [StoredMember.of(predictor) for predictor in predictors]
    arrays: State = {}
    for number, member in enumerate(members):
        arrays |= prefixed(f"member-{number}.", member.state)
    return Bundle({"members": [member.description._asdict() for member in members]}, arrays)


def _stack_bundle(stack: Stack) -> Bundle:
    predictors = list(stack.predictors.values())
    if stack.baseline:
        predictors.append(Predictor(BASELINE, "baseline", stack.baseline, stack.ratings, stack.unrated, {}))
    about, arrays = _members_bundle(predictors)
    about |= {"blends": {}, "period": stack.blends.period, "bounds": stack.bounds}
    arrays |= prefixed("unrated.", arrays_of(stack.unrated))
    arrays["item_features"] = stack.item_features
    for question, blend in stack.blends.by_question.items():
        name = question.name.lower()
        arrays |= prefixed(f"blend-{name}.", blend.state)
        about["blends"][name] = {
            "columns": list(blend.columns),
            "features": FEATURES,
            "basis": blend.basis,
            "dated": blend.dated,
            "trust": blend.trust,
        }
    return Bundle(about, arrays)


def _ranker_bundle(stored: StoredRanker) -> Bundle:
    ranker = stored.ranker
    predictors = [
        Predictor(name, stored.models[name], member, ranker.ratings, ranker.unrated, {})
        for name, member in ranker.members.items()
    ]
    about, arrays = _members_bundle(predictors)
    about |= {"blend": ranker.blend.about(), "weighted_by_rating": stored.weighted_by_rating}
    return Bundle(about, arrays | prefixed("blend.", ranker.blend.state))


def _side_bundle(side: StoredSide) -> Bundle:
    about = {"ids": side.ids, "numeric": side.numeric, "titles": side.titles, "encoding": side.encoding}
    if side.attributes is None:
        return Bundle(about, {})
    return Bundle(about, prefixed("attributes.", arrays_of(side.attributes)) | {"changed": side.changed})


def _own_code(parts: ModelParts) -> dict[str, str | None]:
    """The text of each user's own model that came from a file. Reading the model never runs it unasked."""
    members = [(one.model, one.member) for one in parts.stack.predictors.values()] if parts.stack else []
    if parts.ranker:
        members += [(parts.ranker.models[name], member) for name, member in parts.ranker.ranker.members.items()]
    for name, member in members:
        if not member.can_be_served:
            raise InputError(f"{name} {NOT_SERVED}")
    return {name: getattr(find_member(name), "source", None) for name, _ in members if is_own(name)}


def write_model(parts: ModelParts, folder: Path) -> None:
    """The caller holds the folder's lock. Arrays with the same bytes share a file."""
    about = {
        "format": MODEL_FORMAT,
        "fitted_items": parts.ratings.n_items,
        "scale": parts.scale,
        "arrived_users": parts.arrivals.user_ids,
    }
    arrays = prefixed("ratings.", arrays_of(parts.ratings)) | prefixed("events.", arrays_of(parts.events))
    for name, rows in (("ratings", parts.arrivals.ratings), ("events", parts.arrivals.events)):
        arrays |= prefixed(f"arrived_{name}.", arrays_of(rows.pairs) | {"values": rows.values})
    stack = _stack_bundle(parts.stack) if parts.stack else None
    ranker = _ranker_bundle(parts.ranker) if parts.ranker else None
    sides = {"users": _side_bundle(parts.users), "items": _side_bundle(parts.items)}
    for name, bundle in (sides | {"stack": stack, "ranker": ranker}).items():
        if bundle:
            about[name] = bundle.about
            arrays |= prefixed(f"{name}.", bundle.arrays)
    write_bundle(folder, _KIND, about | {"own_code": _own_code(parts)}, arrays)


def save_model(parts: ModelParts, folder: Path) -> None:
    """Into a folder of its own."""
    if (folder / LEDGER).exists():
        raise InputError(f"{folder} is a run's folder; save the model to a folder of its own")
    if (folder / MANIFEST).exists() and kind_of_bundle(folder) != _KIND:
        raise InputError(f"{folder / MANIFEST} is in the way, and is no saved model's; choose another folder")
    with locked(folder):
        write_model(parts, folder)


def _blends_from(about: Mapping[str, Any], arrays: State) -> Blends:
    by_question = {}
    for name, stored in about["blends"].items():
        state = with_prefix(arrays, f"blend-{name}.")
        blend = Blend(stored["columns"], stored["basis"], state, stored["dated"], stored["trust"])
        by_question[Question[name.upper()]] = blend.checked(stored["features"])
    return Blends(by_question, about["period"] and Period(*about["period"]))


def _history_from(arrays: State, prefix: str, n_users: int, n_items: int) -> Any:
    history = interactions_from(arrays, prefix, n_items)
    check_history(history, n_users)
    return history


def _predictors_from(bundle: Bundle, ratings: RatingMatrix, unrated: Interactions) -> dict[str, Predictor]:
    members = [
        StoredMember.from_bundle(Bundle(description, with_prefix(bundle.arrays, f"member-{number}.")))
        for number, description in enumerate(bundle.about["members"])
    ]
    return restore_predictors(members, ratings, unrated)


def _stack_from(bundle: Bundle, ratings: RatingMatrix) -> Stack:
    about, arrays = bundle
    unrated = _history_from(arrays, "unrated.", ratings.n_users, ratings.n_items)
    table = arrays["item_features"]
    check_layout({"item_features": Array(f"{ratings.n_items + 1} {len(ITEM_FEATURES)}")}, {"item_features": table})
    predictors = _predictors_from(bundle, ratings, unrated)
    baseline = predictors.pop(BASELINE).member if BASELINE in predictors else None
    return Stack(ratings, unrated, predictors, baseline, table, _blends_from(about, arrays), Bounds(*about["bounds"]))


def _ranker_from(bundle: Bundle, ratings: RatingMatrix, events: RatingMatrix) -> StoredRanker:
    predictors = _predictors_from(bundle, ratings, events)
    blend = RankingBlend.restore(bundle.about["blend"], with_prefix(bundle.arrays, "blend."))
    return StoredRanker(
        ranker=Ranker(ratings, events, {name: one.member for name, one in predictors.items()}, blend),
        models={name: one.model for name, one in predictors.items()},
        weighted_by_rating=bundle.about["weighted_by_rating"],
    )


def _rows_from(arrays: State, n_users: int, n_items: int) -> Rows:
    layout = {
        "users": Array("rows", np.int32, below="users"),
        "items": Array("rows", np.int32, below="items"),
        "times": Array("rows" if len(arrays["times"]) else "0", np.uint32),
        "values": Array("rows"),
    }
    check_layout(layout, arrays, users=n_users, items=n_items)
    return Rows(Pairs(arrays["users"], arrays["items"], arrays["times"]), arrays["values"])


def _side_from(about: Mapping[str, Any], arrays: State) -> StoredSide:
    ids = about["ids"]
    if about["encoding"] is None:
        return StoredSide(ids, about["numeric"], about["titles"], None, None, np.zeros(0, np.int32))
    attributes = Attributes.restore(with_prefix(arrays, "attributes."), len(ids))
    check_layout({"changed": Array("changed", np.int32, below="ids")}, {"changed": arrays["changed"]}, ids=len(ids))
    return StoredSide(ids, about["numeric"], about["titles"], about["encoding"], attributes, arrays["changed"])


def _parts_from(bundle: Bundle) -> ModelParts:
    about, arrays = current_model(bundle)
    users = _side_from(about["users"], with_prefix(arrays, "users."))
    items = _side_from(about["items"], with_prefix(arrays, "items."))
    fitted = min(len(arrays["ratings.start"]) - 1, len(users.ids)), min(about["fitted_items"], len(items.ids))
    ratings = _history_from(arrays, "ratings.", *fitted)
    events = _history_from(arrays, "events.", *fitted)
    stack = ranker = None
    if "stack" in about:
        stack = _stack_from(Bundle(about["stack"], with_prefix(arrays, "stack.")), ratings)
    if "ranker" in about:
        ranker = _ranker_from(Bundle(about["ranker"], with_prefix(arrays, "ranker.")), ratings, events)
    arrived = about["arrived_users"]
    arrivals = Arrivals(
        user_ids=arrived,
        ratings=_rows_from(with_prefix(arrays, "arrived_ratings."), len(arrived), len(items.ids)),
        events=_rows_from(with_prefix(arrays, "arrived_events."), len(arrived), len(items.ids)),
    )
    return ModelParts(users, items, about["scale"], ratings, events, stack, ranker, arrivals)


def model_folder(path: Path) -> Path:
    """Where the model is that was last written to `path`: by `Model.save`, or by a run."""
    own, inner = path, path / MODEL
    for folder in (inner, own) if (path / LEDGER).exists() else (own, inner):
        if (folder / MANIFEST).is_file():
            return folder
    deeper = next(path.glob(f"*/{MODEL}/{MANIFEST}"), None) if path.is_dir() else None
    hint = f"; there is one in {deeper.parents[1]}" if deeper else ""
    raise InputError(f"there is no saved model in {path}{hint}")


def read_model(path: Path, verify: bool = True, load_code: CodeLoader | None = None) -> ModelParts:
    """The one reader of saved models.

    Args:
        path: The model's folder, or its run's.
        verify: Whether to check the arrays against their hashes, which reads them all.
        load_code: Is given the name and the source of each of a user's own models. Without it, a model that has any
            is read without its members.
    """
    folder = model_folder(path)
    bundle = read_bundle(folder, _KIND, verify)
    try:
        own_code = bundle.about.get("own_code", {})
        if load_code:
            for name, source in own_code.items():
                load_code(name, source)
        elif own_code:
            about = {key: own for key, own in bundle.about.items() if key not in ("stack", "ranker")}
            bundle = bundle._replace(about=about)
        return _parts_from(bundle)
    except InputError:
        raise
    except UnknownMemberError as error:
        raise InputError(f"the model in {folder} needs a member that is not installed: {error}") from None
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise StorageError(f"the model in {folder} is damaged: {error}") from error
