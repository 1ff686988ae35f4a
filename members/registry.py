"""Members by name. Letter case does not matter, and a member's module is imported only when it is asked for."""

import difflib
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from members.contract import Member, Settings
from members.implicit.variants import NSVD1, NSVD2
from members.sgd.published import VARIANTS

ENTRY_POINT_GROUP = "mf_ensemble.members"


class UnknownMemberError(ValueError):
    """No member has this name. The message suggests one."""


@dataclass(frozen=True)
class Entry:
    """A name for a member class with certain settings.

    Attributes:
        name: What an experiment gives as `model`.
        path: Where the class is, as `module:Class`.
        published: The settings that the name stands for.
    """

    name: str
    path: str
    published: Mapping[str, Any] = field(default_factory=dict)

    @property
    def member_class(self) -> type[Member]:
        return resolve_name(self.path)

    def settings(self, **given: Any) -> Settings:
        """The name's settings, with the given ones on top."""
        return self.member_class.settings_class.override(self.published, given)


@dataclass(frozen=True, kw_only=True)
class OwnEntry(Entry):
    """A user's own class. Its name holds a colon, and ends with a hash of its code.

    Attributes:
        given: The class.
        pickled: The class, with all of the user's code that it needs, for workers.
        version: Changes with that code.
        source: The text of its file, if it came from one. A saved model holds this.
    """

    given: type
    pickled: bytes = field(repr=False)
    version: str
    source: str | None = field(repr=False)

    @functools.cached_property
    def member_class(self) -> type[Member]:
        from members.own.member import member_class_of

        return member_class_of(self.given)


_OWN: dict[str, OwnEntry] = {}


def is_own(name: str) -> bool:
    """Whether a member's name is that of a user's own class, such as `my_model.py:MyModel`."""
    return ":" in name


def register(entry: OwnEntry, *other_names: str) -> None:
    """Let `find_member` find a user's class, in this process."""
    _OWN.update(dict.fromkeys([entry.name, *other_names], entry))


BUILT_IN = [
    Entry("constant", "members.baselines.biases:Constant"),
    Entry("item-average", "members.baselines.biases:ItemAverage"),
    Entry("biases", "members.baselines.biases:Biases"),
    Entry("baseline", "members.baselines.shrunk:Baseline"),
    Entry("global-effects", "members.baselines.global_effects:GlobalEffects"),
    Entry("item-knn", "members.neighbours.item_knn:ItemKnn"),
    Entry("user-knn", "members.neighbours.user_knn:UserKnn"),
    Entry("bknb", "members.neighbours.bknb:Bknb"),
    Entry("als", "members.least_squares.als:Als"),
    Entry("nonnegative-als", "members.least_squares.als:Als", {"non_negative": True, "penalty": 0.02, "ridge": 4}),
    Entry("gaussian-em", "members.least_squares.gaussian_em:GaussianEm"),
    Entry("bpmf", "members.least_squares.bpmf:Bpmf"),
    Entry("neighbourhood-als", "members.least_squares.neighbourhood_als:NeighbourhoodAls"),
    Entry("autoencoder", "members.autoencoder.member:Autoencoder"),
    Entry("gibbs", "members.gibbs.member:GibbsFactorization"),
    Entry("content", "members.content.ratings:Content"),
    *(Entry(name, "members.sgd.member:SgdFactorization", settings) for name, settings in VARIANTS.items()),
    Entry("rbm", "members.rbm.member:Rbm"),
    Entry("conditional-rbm", "members.rbm.member:ConditionalRbm"),
    Entry("2d-mf", "members.sgd.grid:GridFactorization"),
    Entry("nsvd1", "members.implicit.member:ImplicitFactorization", NSVD1),
    Entry("nsvd2", "members.implicit.member:ImplicitFactorization", NSVD2),
    Entry("svd++", "members.implicit.member:ImplicitFactorization"),
    Entry("timesvd++", "members.implicit.dated:DatedFactorization"),
    Entry("popular", "members.ranking.popular:Popular"),
    Entry("recently-popular", "members.ranking.popular:Popular", {"half_life": 14}),
    Entry("co-occurrence", "members.ranking.co_occurrence:CoOccurrence"),
    Entry("similar-users", "members.ranking.similar_users:SimilarUsers"),
    Entry("transitions", "members.ranking.co_occurrence:Transitions"),
    Entry("ease", "members.ranking.regression:Ease"),
    Entry("next-item", "members.ranking.regression:NextItem"),
    Entry("graph-filter", "members.ranking.graph_filter:GraphFilter"),
    Entry("content-picks", "members.content.picks:ContentPicks"),
    Entry("implicit-als", "members.ranking.implicit_als:ImplicitAls"),
    Entry("similar-histories", "members.ranking.similar_histories:SimilarHistories"),
    Entry("sequence-network", "members.ranking.sequence.member:SequenceNetwork"),
]


@functools.cache
def _installed() -> list[Entry]:
    from importlib.metadata import entry_points  # scans every installed package

    return [Entry(point.name, point.value) for point in entry_points(group=ENTRY_POINT_GROUP)]


def _entries() -> Iterator[Entry]:
    yield from BUILT_IN
    yield from _installed()


def find_member(name: str) -> Entry:
    """Look a member up among the built-in ones, and then among those of installed packages.

    Args:
        name: Its name, in any letter case.

    Raises:
        UnknownMemberError: If there is none of that name.

    Example:
        >>> find_member("brismf#800").settings(epochs=5).factors
        800
    """
    if name in _OWN:
        return _OWN[name]
    wanted = name.lower().replace("mlmf", "mimf")  # the journal prints MlMF
    for entry in _entries():
        if entry.name.lower() == wanted:
            return entry
    names = {entry.name.lower(): entry.name for entry in _entries()}
    close = difflib.get_close_matches(wanted, names, n=1)
    hint = f"did you mean {names[close[0]]!r}?" if close else f"the members are {', '.join(names.values())}"
    raise UnknownMemberError(f"there is no member {name!r}; {hint}")
