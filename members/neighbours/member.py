"""What the neighbourhood members share: a baseline, and a correction from the neighbours' residuals."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self, TypeVar

from pydantic import Field

from members.baselines.biases import AdditiveMember, Biases, BiasSettings, Constant
from members.contract import Member, Settings, Training
from members.data import Interactions, Pairs, RatingMatrix
from members.kernels.jit import Floats
from members.layout import Layout, State
from members.neighbours.search import SEARCH_LAYOUT, Neighbourhoods, SearchSettings, from_neighbours

ROUGH_BIASES = BiasSettings(epochs=5)  # the neighbours correct what they leave
_BASELINES: dict[str, tuple[type[AdditiveMember[Any]], Settings]] = {
    "biases": (Biases, ROUGH_BIASES),
    "none": (Constant, Settings()),
}


class BaselineSettings(Settings):
    baseline: Literal["biases", "none"] = Field(
        "biases", description="What is taken off the ratings first: the `biases` member, or with `none` just the mean."
    )
    similarity: Literal["pearson", "cosine", "support"] = Field(
        "pearson",
        description="How alike two items, or two users, are. `pearson` is the correlation of their residuals where "
        "both have one. `cosine` is the cosine of all their residuals, with 0 where there is none. "
        "`support` is the cosine of who rated what.",
    )


class NeighbourSettings(BaselineSettings, SearchSettings):
    pass


B = TypeVar("B", bound=BaselineSettings)
N = TypeVar("N", bound=NeighbourSettings)


class ResidualMember(Member[B]):
    """prediction = baseline + correction. The state's `values` are what the baseline leaves of the ratings."""

    @staticmethod
    def fit_baseline(settings: BaselineSettings, training: Training) -> AdditiveMember[Any]:
        baseline_class, baseline_settings = _BASELINES[settings.baseline]
        return baseline_class.fit(baseline_settings, Training(training.ratings, training.unrated))

    def baseline(self) -> AdditiveMember[Any]:
        baseline_class, baseline_settings = _BASELINES[self.settings.baseline]
        return baseline_class(baseline_settings, self.rated, self.state)

    def fold_in(self, ratings: RatingMatrix, unrated: Interactions) -> Self:
        baseline = self.baseline().fold_in(ratings, unrated)
        return self.with_users(ratings, user_biases=baseline.state["user_biases"], values=baseline.residuals(ratings))


class NeighbourMember(ResidualMember[N]):
    """Its correction comes from the user's residuals on the items most similar to the queried one."""

    layout: ClassVar[Layout] = {**AdditiveMember.layout, **SEARCH_LAYOUT}

    @classmethod
    @abstractmethod
    def relate_items(cls, settings: N, residuals: RatingMatrix) -> State:
        """The state's item side, baseline aside."""

    @abstractmethod
    def correction(self, near: Neighbourhoods) -> Floats:
        """What each query's neighbours add to its baseline."""

    @classmethod
    def fit(cls, settings: N, training: Training) -> Self:
        ratings = training.ratings
        baseline = cls.fit_baseline(settings, training)
        residuals = ratings.with_values(baseline.residuals(ratings))
        state = {**baseline.state, **cls.relate_items(settings, residuals), "values": residuals.values}
        return cls(settings, ratings, state)

    def predict(self, pairs: Pairs) -> Floats:
        corrections = from_neighbours(self.correction, pairs, self.rated, self.state, self.settings.neighbours)
        return self.baseline().predict(pairs) + corrections
