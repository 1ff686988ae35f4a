"""A member's factors, labelled by id."""

from typing import TYPE_CHECKING

import numpy as np

from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError
from ensemble.serving.base import Base
from ensemble.serving.overlay import FoldedIn, Overlay
from members.contract import Member
from members.data import UNKNOWN, Side
from members.kernels.jit import Matrix

if TYPE_CHECKING:
    import pandas as pd


def _members(base: Base) -> dict[str, Member]:
    """Those that count most come first."""
    members = {predictor.name: predictor.member for predictor in base.stack.by_weight()} if base.stack else {}
    ranking = base.fitted_ranker.ranker.members if base.fitted_ranker else {}
    return members | {name: member for name, member in ranking.items() if name not in members}


def _chosen(suitable: list[str], name: str | None, what: str) -> str:
    if not suitable:
        raise InputError(f"no member of this model has {what}")
    if name is not None and name not in suitable:
        raise InputError(f"the members that have {what} are {', '.join(suitable)}; {name!r} is not among them")
    return name or suitable[0]


def _has_both_sides(member: Member) -> bool:
    return member.has_item_factors and {"user_rows", "item_rows"} <= member.state.keys()


def _varies(rows: Matrix) -> np.ndarray:
    return np.ptp(rows, axis=0) > 1e-6 * np.abs(rows).max(axis=0)


def _table(member: Member, side: Side, rows: Matrix, labels: np.ndarray, with_bias: bool) -> "pd.DataFrame":
    """A coordinate that is the same for all of one side is padding, or faces the other side's bias."""
    import pandas as pd

    if not _has_both_sides(member):
        factors = rows[:, _varies(rows)]
        biases = np.zeros(len(rows), np.float32)
    else:
        facing = member.state["item_rows" if side == "user" else "user_rows"]
        is_own = _varies(member.state[f"{side}_rows"])
        factors = rows[:, is_own & _varies(facing)]
        biases = rows @ (facing[0] * (is_own & ~_varies(facing)))
    table = pd.DataFrame(factors, pd.Index(labels, name=side), [f"factor_{k + 1}" for k in range(factors.shape[1])])
    return table.assign(bias=biases) if with_bias else table


def item_factors(base: Base, name: str | None, with_bias: bool) -> "pd.DataFrame":
    members = _members(base)
    member = members[_chosen([one for one in members if members[one].has_item_factors], name, "item factors")]
    rows = member.state["item_rows"][:-1] if _has_both_sides(member) else member.item_factors()
    return _table(member, "item", rows, base.items.labels[: len(rows)], with_bias)


def _folded_in(source: Base | FoldedIn, name: str, member: Member) -> Member:
    if isinstance(source, Base):
        return member
    if source.stack and name in source.stack.predictors:
        return source.stack.predictors[name].member
    return member.fold_in(source.ratings, source.events)


def user_factors(base: Base, overlay: Overlay, ids: Vocabulary, name: str | None, with_bias: bool) -> "pd.DataFrame":
    members = _members(base)
    name = _chosen([one for one in members if _has_both_sides(members[one])], name, "user factors")
    member = members[name]
    rows = np.tile(member.state["user_rows"][UNKNOWN], (len(ids), 1))
    for source, entries, positions in overlay.groups(base, ids):
        rows[entries] = _folded_in(source, name, member).state["user_rows"][positions]
    return _table(member, "user", rows, base.users.labels_of(ids), with_bias)


def feature_maps(base: Base, name: str | None) -> "pd.DataFrame":
    import pandas as pd

    from members.sgd.grid import GridFactorization

    grids = {one: member for one, member in _members(base).items() if isinstance(member, GridFactorization)}
    maps = grids[_chosen(list(grids), name, "feature maps, as 2d-mf does")].feature_maps()
    cells = pd.MultiIndex.from_product([range(size) for size in maps.shape[1:]], names=["row", "column"])
    return pd.DataFrame(maps.reshape(len(maps), -1), pd.Index(base.items.labels[: len(maps)], name="item"), cells)
