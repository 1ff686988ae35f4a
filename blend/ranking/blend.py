"""A fitted ranking blend: which members propose candidates, and how a candidate's features become its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import NonNegativeInt, TypeAdapter

from blend.ranking.features import MEMBER, USER_FEATURES, members_in
from blend.ranking.network import NETWORK_LAYOUT, Scaling, Weights, network_scores
from members.kernels.jit import Floats, Matrix
from members.layout import State, check_layout, misfit

USUAL_LENGTH = 10  # the length of list that the numbers of candidates are given for


@dataclass(frozen=True)
class RankingBlend:
    """To store one, keep `about()` as JSON and `state` as arrays; `restore` takes both back.

    Attributes:
        features: The names of the network's inputs, in order.
        proposals: How many candidates each member proposes for a list of ten. With none, every item is scored.
        state: The network's arrays. Without any, there is one feature and it is the score.
    """

    features: Sequence[str]
    proposals: Mapping[str, int]
    state: State

    @staticmethod
    def of_one(member: str, proposes: bool = True) -> "RankingBlend":
        """The blend whose score is one member's own.

        Args:
            member: Its name.
            proposes: False for a member that predicts ratings. It has no best items, so every item is scored.
        """
        return RankingBlend([MEMBER + member], {member: USUAL_LENGTH} if proposes else {}, {})

    @staticmethod
    def restore(about: Mapping[str, Any], state: State) -> "RankingBlend":
        """Rebuild a stored blend. Raises ValueError if its parts do not fit together."""
        features = TypeAdapter(list[str]).validate_python(about.get("features"))
        proposals = TypeAdapter(dict[str, NonNegativeInt]).validate_python(about.get("proposals"))
        for name in features:
            if not name.startswith(MEMBER) and name not in USER_FEATURES:
                raise ValueError(f"its blend has the feature {name!r}, which this version does not know")
        if state or len(features) != 1:
            check_layout(NETWORK_LAYOUT, state, features=len(features))
            for name in ("scales", "spreads"):
                if not (state[name] > 0).all():
                    raise misfit(name)
        return RankingBlend(features, proposals, state)

    def about(self) -> dict[str, Any]:
        """All but the arrays, as JSON."""
        return {"features": list(self.features), "proposals": dict(self.proposals)}

    @property
    def members(self) -> list[str]:
        """The names of the members that it needs."""
        return list(dict.fromkeys([*members_in(self.features), *self.proposals]))

    def scores(self, table: Matrix) -> Floats:
        """A score per column of a table that has a row per feature."""
        if not self.state:
            return table[0]
        weights = Weights(*(self.state[name] for name in Weights._fields))
        scaling = Scaling(*(self.state[name] for name in Scaling._fields))
        return network_scores(weights, scaling, table)
