"""Ratings and fitted members as named arrays and JSON, for files and for Ray."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from blend.predictor import Predictor
from ensemble.storage.bundles import prefixed, with_prefix
from members.contract import Member
from members.data import Interactions, RatingMatrix
from members.layout import Array, State, check_layout
from members.registry import find_member


def arrays_of(record: Any) -> State:
    """The array fields of a dataclass."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def history_arrays(ratings: RatingMatrix, unrated: Interactions) -> State:
    return prefixed("ratings.", arrays_of(ratings)) | prefixed("unrated.", arrays_of(unrated))


def history_from(arrays: State, n_items: int) -> tuple[RatingMatrix, Interactions]:
    ratings = RatingMatrix(n_items=n_items, **with_prefix(arrays, "ratings."))
    return ratings, Interactions(n_items=n_items, **with_prefix(arrays, "unrated."))


def check_history(interactions: Interactions, n_users: int) -> None:
    """Raises ValueError if the arrays do not fit together."""
    layout = {
        "start": Array("users+1", np.int64, offsets_into="rows"),
        "items": Array("rows", np.int32, below="items"),
        "times": Array("rows" if interactions.dated else "0", np.uint32),
    } | ({"values": Array("rows")} if isinstance(interactions, RatingMatrix) else {})
    check_layout(layout, arrays_of(interactions), users=n_users, items=interactions.n_items)


@dataclass(frozen=True)
class StoredMember:
    """`about` holds its name, model, settled settings and corrections, and the names of the members that it needs."""

    about: Mapping[str, Any]
    state: State

    @staticmethod
    def of(predictor: Predictor) -> "StoredMember":
        about = {
            "name": predictor.name,
            "model": predictor.model,
            "settings": predictor.member.settings.model_dump(mode="json"),
            "corrections": list(predictor.corrections.items()),
            "residual_of": predictor.base and predictor.base.name,
            "factors_of": predictor.lender and predictor.lender.name,
        }
        return StoredMember(about, predictor.member.state)

    def member(self, rated: Interactions) -> Member:
        member_class = find_member(self.about["model"]).member_class
        return member_class.restore(
            member_class.settings_class.model_validate(self.about["settings"]), rated, self.state
        )


def restore_predictors(
    stored: list[StoredMember], ratings: RatingMatrix, unrated: Interactions
) -> dict[str, Predictor]:
    """Each must come after those that it needs."""
    predictors: dict[str, Predictor] = {}
    for one in stored:
        about = one.about
        base, lender = (predictors[name] if name else None for name in (about["residual_of"], about["factors_of"]))
        predictors[about["name"]] = Predictor(
            about["name"],
            about["model"],
            one.member(ratings),
            ratings,
            unrated,
            dict(about["corrections"]),
            base,
            lender,
        )
    return predictors
