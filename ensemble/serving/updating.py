"""Adding rows to a model without retraining it."""

import logging

import numpy as np

from ensemble.data.ratings import Ratings
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.overlay import Overlay
from ensemble.storage.model_format import Rows
from members.data import UNKNOWN
from members.kernels.jit import Floats

_log = logging.getLogger("ensemble")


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


def with_rows(base: Base, overlay: Overlay, new: Ratings) -> Overlay:
    ratings = Rows(new.pairs_in(new.user_ids, base.items.ids), _working_values(base, new))
    events = Rows(new.pairs_in(new.user_ids, base.items.ids, new.unrated), new.unrated_weights)
    known = [rows.take(rows.pairs.items != UNKNOWN) for rows in (ratings, events)]
    total = len(ratings.values) + len(events.values)
    left_out = total - sum(len(rows.values) for rows in known)
    if left_out == total:
        raise InputError(
            f"the model knows none of the items rated, such as {new.item_ids.ids[0]!r}; new items need a new fit"
        )
    if left_out:
        _log.warning("%s of the %s new rows are of unknown items, and left out", left_out, total)
    return overlay.with_rows(new.user_ids, *known)
