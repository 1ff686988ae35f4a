"""Adding rows to a model without retraining it."""

import numpy as np

from ensemble.data.ratings import Ratings
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.overlay import Overlay
from ensemble.serving.prediction import MANY_PAIRS
from ensemble.storage.model_format import Rows
from members.data import UNKNOWN
from members.kernels.jit import Floats

REFIT_PAYS_AT = 0.1  # of `later_share`
_WEIGHT_OF_NEW_ITEMS = 3


def _working_values(base: Base, new: Ratings) -> Floats:
    """A count or a price beyond those seen counts as the nearest that was."""
    scale = base.scale
    if not len(new):
        return new.values
    if scale is None:
        raise InputError("this model was fitted on events alone, so it takes no ratings; fit it again with them")
    if scale.ends:
        low, high = np.array(scale.ends, np.float32)
        outside = np.flatnonzero((new.values < low) | (new.values > high))
        if len(outside):
            user = new.user_ids.ids[new.pairs.users[outside[0]]]
            item = new.item_ids.ids[new.pairs.items[outside[0]]]
            raise InputError(
                f"user {user!r} rates item {item!r} {new.values[outside[0]]:g}, outside the scale {low:g} to {high:g}. "
                "If the scale is wider, fit the model with the option scale (--scale)"
            )
    return scale.to_working(np.clip(new.values, np.float32(scale.low), np.float32(scale.high)))


def _refuse_strangers(base: Base, new: Ratings) -> None:
    """Many rows in which every user and every item is new are a mistake, not a day's arrivals."""
    as_given = np.append(base.users.ids.positions(new.user_ids), base.items.ids.positions(new.item_ids))
    if (as_given != UNKNOWN).any():
        return
    swapped = np.append(base.users.ids.positions(new.item_ids), base.items.ids.positions(new.user_ids))
    if (swapped != UNKNOWN).mean() >= 0.5:
        raise InputError(f"{new.source.name}: the user and item columns seem to be swapped")
    if len(new) + len(new.unrated) < MANY_PAIRS:
        return
    raise InputError(
        f"{new.source.name}: the model knows none of its users, such as {new.user_ids.ids[0]!r}, "
        f"and none of its items, such as {new.item_ids.ids[0]!r}. "
        f"It knows ids like {base.users.ids.ids[0]!r} and {base.items.ids.ids[0]!r}"
    )


def with_rows(base: Base, overlay: Overlay, new: Ratings) -> tuple[Base, Overlay]:
    """New items join the base's catalogue."""
    members = {name: one.member for name, one in base.stack.predictors.items()} if base.stack else {}
    members |= base.fitted_ranker.ranker.members if base.fitted_ranker else {}
    if unable := [name for name, member in members.items() if not member.can_fold_in]:
        raise InputError(f"the member {unable[0]!r} cannot learn from new rows; fit the model again with them")
    values = _working_values(base, new)
    if not len(overlay.user_ids) or (overlay.user_ids.positions(new.user_ids) == UNKNOWN).all():
        _refuse_strangers(base, new)
    items = base.items.with_ids(new.item_ids)
    ratings = Rows(new.pairs_in(new.user_ids, items.ids), values)
    events = Rows(new.pairs_in(new.user_ids, items.ids, new.unrated), new.unrated_weights)
    grown = base if items is base.items else base.with_catalogues(items=items)
    return grown, overlay.with_rows(new.user_ids, ratings, events)


def later_share(base: Base, overlay: Overlay) -> float:
    """How many rows came after the fit, for each that it had. A new item's count more: they taught no member."""
    items = np.append(overlay.ratings.pairs.items, overlay.events.pairs.items)
    of_new_items = np.count_nonzero(items >= base.ratings.n_items)
    return (len(items) + (_WEIGHT_OF_NEW_ITEMS - 1) * of_new_items) / (len(base.ratings) + len(base.events))
