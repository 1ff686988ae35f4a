"""A model as a bundle: JSON and plain arrays. Loading runs no code from it, and checks every array's shape."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from blend.blender import Blend
from blend.features import ITEM_FEATURES
from blend.stack import Blends, Stack
from ensemble.data.scale import Scale
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError, StorageError
from ensemble.serving.cohort import History
from ensemble.serving.model import Model
from ensemble.storage.arrays import (
    StoredMember,
    arrays_of,
    check_history,
    history_arrays,
    history_from,
    restore_predictors,
)
from ensemble.storage.bundles import MANIFEST, Bundle, kind_of_bundle, prefixed, read_bundle, with_prefix, write_bundle
from ensemble.storage.run_folder import LEDGER, MODEL, locked
from members.data import Pairs
from members.kernels.threads import using_threads
from members.layout import Array, check_layout
from members.registry import UnknownMemberError

KIND = "model"


def write_model(model: Model, folder: Path) -> None:
    """Users who were folded in are kept as their ratings, and folded in again on loading."""
    trained, stack = model.cohorts[0], model.cohorts[0].stack
    members = [StoredMember.of(predictor) for predictor in stack.predictors.values()]
    added_users = list(dict.fromkeys(user for cohort in model.cohorts[1:] for user in cohort.user_ids.ids))
    added = History.of(model.cohorts, Vocabulary(added_users))
    about = {
        "users": list(trained.user_ids.ids),
        "items": list(model.item_ids.ids),
        "added_users": added_users,
        "titles": dict(model.titles),
        "scale": asdict(model.scale),
        "members": [member.about for member in members],
        "blends": {
            mode: {"columns": list(blend.columns), "basis": blend.basis} for mode, blend in vars(stack.blends).items()
        },
    }
    arrays = history_arrays(stack.ratings, stack.unrated) | {
        "item_features": stack.item_features,
        "picks": model.picks.get().table,
    }
    arrays |= prefixed("added.", arrays_of(added.pairs)) | {"added_values": added.values}
    for number, member in enumerate(members):
        arrays |= prefixed(f"member-{number}.", member.state)
    for mode, blend in vars(stack.blends).items():
        arrays |= prefixed(f"{mode}.", blend.state)
    write_bundle(folder, KIND, about, arrays)


def save(model: Model, folder: Path) -> None:
    if (folder / LEDGER).exists():
        raise InputError(f"{folder} is a run's folder; save the model to a folder of its own")
    if (folder / MANIFEST).exists() and kind_of_bundle(folder) != KIND:
        raise InputError(f"{folder / MANIFEST} is in the way, and is no saved model's; choose another folder")
    with locked(folder):
        write_model(model, folder)


def _model_from(bundle: Bundle) -> Model:
    about, arrays = bundle
    user_ids, item_ids, scale = Vocabulary(about["users"]), Vocabulary(about["items"]), Scale(**about["scale"])
    ratings, unrated = history_from(arrays, len(item_ids))
    for interactions in (ratings, unrated):
        check_history(interactions, len(user_ids))
    added = History(Pairs(**with_prefix(arrays, "added.")), arrays["added_values"])
    layout = {
        "item_features": Array(f"items+1 {len(ITEM_FEATURES)}"),
        "picks": Array("items width"),
        "added.users": Array("added", np.int32, below="added_users"),
        "added.items": Array("added", np.int32, below="items"),
        "added.times": Array("added" if added.pairs.dated else "0", np.uint32),
        "added_values": Array("added"),
    }
    check_layout(
        layout, {name: arrays[name] for name in layout}, items=len(item_ids), added_users=len(about["added_users"])
    )
    members = [StoredMember(member, with_prefix(arrays, f"member-{n}.")) for n, member in enumerate(about["members"])]
    predictors = restore_predictors(members, ratings, unrated)
    blends = {
        mode: Blend.restore(**blend, state=with_prefix(arrays, f"{mode}.")) for mode, blend in about["blends"].items()
    }
    stack = Stack(ratings, unrated, predictors, arrays["item_features"], Blends(**blends), scale.working_bounds)
    model = Model.of(user_ids, item_ids, scale, stack, about["titles"], arrays["picks"])
    if not about["added_users"]:
        return model
    with using_threads():
        return replace(model, cohorts=(*model.cohorts, added.folded_into(stack, Vocabulary(about["added_users"]))))


def load(path: str | Path) -> Model:
    """The model in a folder that `Model.save`, `ensemble fit` or `ensemble run` wrote."""
    folder = Path(path) / MODEL if (Path(path) / MODEL / MANIFEST).is_file() else Path(path)
    if not (folder / MANIFEST).is_file():
        inner = next(folder.glob(f"*/{MODEL}/{MANIFEST}"), None) if folder.is_dir() else None
        hint = f"; there is one in {inner.parents[1]}" if inner else ""
        raise InputError(f"there is no saved model in {folder}{hint}")
    bundle = read_bundle(folder, KIND)
    try:
        return _model_from(bundle)
    except UnknownMemberError as error:
        raise InputError(f"the model in {folder} needs a member that is not installed: {error}") from None
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise StorageError(f"the model in {folder} is damaged: {error}") from error
