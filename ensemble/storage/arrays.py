"""Ratings and fitted members as named arrays and JSON, for files and for Ray."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from blend.correction_kinds import Correction
from blend.predictor import Predictor
from ensemble.storage.bundles import Bundle, prefixed, with_prefix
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


def interactions_from(arrays: State, prefix: str, n_items: int) -> Any:
    """A `RatingMatrix` if they have values, and otherwise `Interactions`."""
    own = with_prefix(arrays, prefix)
    return (RatingMatrix if "values" in own else Interactions)(n_items=n_items, **own)


def history_from(arrays: State, n_items: int) -> tuple[RatingMatrix, Interactions]:
    return interactions_from(arrays, "ratings.", n_items), interactions_from(arrays, "unrated.", n_items)


def check_history(interactions: Interactions, n_users: int) -> None:
    """Raises ValueError if the arrays do not fit together."""
    layout = {
        "start": Array("users+1", np.int64, offsets_into="rows"),
        "items": Array("rows", np.int32, below="items"),
        "times": Array("rows" if interactions.dated else "0", np.uint32),
    } | ({"values": Array("rows")} if isinstance(interactions, RatingMatrix) else {})
    check_layout(layout, arrays_of(interactions), users=n_users, items=interactions.n_items)


class MemberDescription(NamedTuple):
    name: str
    model: str  # its name in the registry
    settings: dict[str, Any]  # as the fit settled them
    corrections: list[tuple[Correction, float | None]]
    residual_of: str | None
    factors_of: str | None

    @classmethod
    def from_json(cls, about: Mapping[str, Any]) -> "MemberDescription":
        return cls(*(about[name] for name in cls._fields))


@dataclass(frozen=True)
class StoredMember:
    description: MemberDescription
    state: State

    @staticmethod
    def of(predictor: Predictor) -> "StoredMember":
        description = MemberDescription(
            name=predictor.name,
            model=predictor.model,
            settings=predictor.member.settings.model_dump(mode="json"),
            corrections=list(predictor.corrections.items()),
            residual_of=predictor.base.name if predictor.base else None,
            factors_of=predictor.factor_source.name if predictor.factor_source else None,
        )
        return StoredMember(description, predictor.member.state)

    @staticmethod
    def from_bundle(bundle: Bundle) -> "StoredMember":
        return StoredMember(MemberDescription.from_json(bundle.about), bundle.arrays)

    def member(self, rated: Interactions) -> Member:
        member_class = find_member(self.description.model).member_class
        settings = member_class.settings_class.model_validate(self.description.settings)
        return member_class.restore(settings, rated, self.state)


def restore_predictors(
    members: list[StoredMember], ratings: RatingMatrix, unrated: Interactions
) -> dict[str, Predictor]:
    """Each must come after those that it needs."""
    predictors: dict[str, Predictor] = {}
    for stored in members:
        description = stored.description
        predictors[description.name] = Predictor(
            name=description.name,
            model=description.model,
            member=stored.member(ratings),
            ratings=ratings,
            unrated=unrated,
            corrections=dict(description.corrections),
            base=predictors[description.residual_of] if description.residual_of else None,
            factor_source=predictors[description.factors_of] if description.factors_of else None,
        )
    return predictors
