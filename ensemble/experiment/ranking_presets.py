"""Presets for lists: members, a blender and a probe that suit the kind of data. None looks at which data set it is."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

Keys = dict[str, Any]

_SMALL = 30_000  # rows: below this, a fit's time is mostly what each member and each probe cost to start
_MODEST = 300_000  # rows: below this, more probes and more candidates cost little
_LARGE = 10_000_000  # rows: from here, members learn from a part of each long history
_SAMPLED_ROWS = (20_000_000, 50_000_000)  # the range of the most rows that a member learns about items from
_ROWS_PER_ITEM = 200  # are plenty
_SMALL_CATALOGUE = 8192  # items: up to here, a low-rank member searches them all for its candidates
_USUAL_CATALOGUE = 35_000  # items: the numbers of candidates below are for up to this many
_SEARCHED_ITEMS = 2048  # otherwise
_MOST_NUMBERS = 50_000_000  # in one member's table or factors; `fast` has a quarter of that in factors
_MOST_VOTE_CELLS = 1e9  # users times items, for `similar-histories`
# A disliked item tells what its user will pick next, so "ignored" guesses better. But it lists more of the same.
_NEXT_ITEM_RATINGS = "dislikes"


@dataclass(frozen=True)
class RankingFacts:
    users: int
    items: int
    rows: int  # ratings and events together
    item_pairs: int  # the sum of each user's squared count of rows
    dated: bool
    rated: bool  # whether any row has a rating
    split: Literal["random", "time", "latest"]  # the question that the lists are to answer

    @property
    def density(self) -> float:
        return self.rows / (self.users * self.items)

    @property
    def dense(self) -> bool:
        """Whether users share enough popular items for a regression among those to pay. If not, counting does."""
        return self.density >= 0.005 or self.rows >= _ROWS_PER_ITEM * self.items

    def by_size(self, at_a_million: float, least: int, most: int) -> int:
        """A width, or a number of items, that grows with the square root of the rows."""
        return int(np.clip(at_a_million * math.sqrt(self.rows / 1e6), least, most))


class _Choice(NamedTuple):
    """A member, and how many candidates it proposes for a list of ten."""

    candidates: int
    keys: Keys


Choices = dict[str, _Choice]


@dataclass(frozen=True)
class _Members:
    """Members with settings that suit the facts."""

    facts: RankingFacts
    best: bool

    def _low_rank(self, model: str, most_factors: int) -> Keys:
        """Whole vectors of factors: few enough to fit in memory, and to leave something to generalise."""
        facts = self.facts
        affordable = _MOST_NUMBERS // (1 if self.best else 4) // (facts.users + facts.items)
        wanted = min(facts.by_size(most_factors, 16, most_factors), affordable)
        factors = min(16 * max(1, round(wanted / 16)), facts.users // 4, facts.items // 4)
        searched = {} if facts.items <= _SMALL_CATALOGUE else {"searched_items": _SEARCHED_ITEMS}
        return {"model": model, "factors": max(1, factors), **searched}

    def _affordable(self, keys: Keys) -> Keys:
        """A table member's keys, with fewer neighbours if the catalogue is huge."""
        most = max(20, _MOST_NUMBERS // self.facts.items)
        return keys | {"neighbours": min(keys.get("neighbours", 200), most)}

    def implicit_als(self, candidates: int, most_factors: int, emphasis: float = 1, **settings: Any) -> _Choice:
        """The fewer of all pairs have a row, the more each must count. The penalty follows the size of the terms."""
        facts = self.facts
        confidence = float(np.clip(0.04 / facts.density, 1, 60))
        penalty = 1.05 * (1 + confidence) ** 0.75 * math.sqrt(facts.rows / math.sqrt(facts.users * facts.items))
        tuned = {"confidence": round(emphasis * confidence, 1), "penalty": round(penalty, 1), "epochs": 4}
        return _Choice(candidates, self._low_rank("implicit-als", most_factors) | tuned | settings)

    def graph_filter(self, candidates: int, most_factors: int, **settings: Any) -> _Choice:
        """Alone it lists worse than the member's defaults do, but it tells a blend more that is new."""
        plain = {"item_damping": 0.5, "sharpness": 0, "ratings": "dislikes"}
        return _Choice(candidates, self._low_rank("graph-filter", most_factors) | plain | settings)

    def co_occurrence(self, candidates: int, **settings: Any) -> _Choice:
        damping = {"source_damping": 0.7, "target_damping": 0.5 if self.facts.dense else 0.3}
        longest = 150 if self.facts.rows >= _LARGE else 500
        keys = {"model": "co-occurrence", **damping, "longest_history": longest, **settings}
        return _Choice(candidates, self._affordable(keys))

    def similar_users(self, candidates: int, **settings: Any) -> _Choice:
        return _Choice(candidates, {"model": "similar-users", **settings})

    def transitions(self, candidates: int, gap_decay: float, decay: float) -> _Choice:
        longest = 50 if self.facts.rows >= _LARGE else 500
        settings = {"gap_decay": gap_decay, "decay": decay, "longest_history": longest}
        return _Choice(candidates, self._affordable({"model": "transitions", **settings}))

    def regression(self, candidates: int, model: str = "ease", **settings: Any) -> _Choice:
        """The number of items bounds the dense table, whose cost grows with its cube."""
        most_items = self.facts.by_size(2500, 1500, 8000) if self.best else self.facts.by_size(2000, 300, 4000)
        return _Choice(candidates, {"model": model, "most_items": most_items, **settings})

    def rating(self) -> _Choice:
        if self.best and self.facts.split != "latest":
            sweeps = 20 if self.facts.rows >= _LARGE else 48
            return _Choice(0, {"model": "gibbs", "epochs": sweeps, "averages": 1})
        return _Choice(0, {"model": "als", "factors": 14, "epochs": 5})


def _for_dense_tastes(members: _Members) -> Choices:
    facts = members.facts
    choices = {
        "ease": members.regression(70),
        "implicit-als": members.implicit_als(50, 96 if members.best else 32),
        "graph-filter": members.graph_filter(0, 192, sharpness=0.3),
    }
    # The finer points of taste pay for gaps. Further into the future they are lost in the noise.
    if facts.split == "random" and facts.rows < _LARGE:
        choices["sharp-ease"] = members.regression(0, ratings="dislikes", penalty=50, penalty_per_row=0.05)
        if members.best:
            choices["smooth-ease"] = members.regression(0, ratings="dislikes", penalty=1000)
            choices["plain-als"] = members.implicit_als(20, 48, ratings="dislikes")
            choices["narrow-filter"] = members.graph_filter(0, 16)
            choices["similar-users"] = members.similar_users(0, ratings="dislikes", most_matches=4000)
    return choices


def _for_sparse_tastes(members: _Members) -> Choices:
    choices = {
        "co-occurrence": members.co_occurrence(130 if members.best else 90),
        "closest-items": members.co_occurrence(
            0, neighbours=20, source_damping=0.5, target_damping=0.5, user_damping=1
        ),
        "implicit-als": members.implicit_als(40, 192),
        "graph-filter": members.graph_filter(0, 64),
    }
    if members.facts.rows < _LARGE:
        choices["similar-users"] = members.similar_users(50 if members.best else 0)
    if members.best:
        walk = {"neighbours": 400, "source_damping": 0.5, "target_damping": 0.5, "user_damping": 1}
        choices["walk"] = members.co_occurrence(50, **walk)
        shares = {"neighbours": 600, "source_damping": 1, "target_damping": 0, "user_damping": 0}
        choices["also-picked"] = members.co_occurrence(0, **shares)
        choices["narrow-als"] = members.implicit_als(0, 48, emphasis=3)
        choices["wide-filter"] = members.graph_filter(0, 256)
        choices["wide-als"] = members.implicit_als(0, 512)
        choices["ease"] = members.regression(
            0, most_items=members.facts.by_size(9000, 1000, 8000), penalty=30, neighbours=200
        )
    return choices


def _for_the_next_item(members: _Members) -> Choices:
    facts = members.facts
    choices = {
        "transitions": members.transitions(80, gap_decay=0.7, decay=0.7),
        "after-last-item": members.transitions(30, gap_decay=0.5, decay=0),
        "last-item": members.transitions(0, gap_decay=0, decay=0),
        "recent-taste": members.graph_filter(30, 128, decay=0.95),
    }
    if facts.users * facts.items <= _MOST_VOTE_CELLS:
        most_matches = 2000 if members.best else 400
        choices["similar-histories"] = _Choice(30, {"model": "similar-histories", "most_matches": most_matches})
    if facts.dense:
        choices["ease"] = members.regression(20)
    else:
        choices["co-occurrence"] = members.co_occurrence(30, decay=0.9)
    if members.best or not facts.dense:
        choices["far-transitions"] = members.transitions(30, gap_decay=0.9, decay=0.9)
    if members.best:
        choices["sequence-network"] = _Choice(50, {"model": "sequence-network", "epochs": 14})
        choices["next-item"] = members.regression(0, "next-item")
    for choice in choices.values():
        choice.keys["ratings"] = _NEXT_ITEM_RATINGS
    return choices


def _choices(members: _Members) -> Choices:
    """The first member is the one that lists when the probe is too small to fit a blend."""
    facts = members.facts
    if facts.split == "latest":
        choices = _for_the_next_item(members)
    else:
        choices = _for_dense_tastes(members) if facts.dense else _for_sparse_tastes(members)
    if facts.split == "time":
        choices["recent-taste"] = members.graph_filter(20, 32, decay=0.95)
    most_rows = int(np.clip(_ROWS_PER_ITEM * facts.items, *_SAMPLED_ROWS))
    if facts.rows > most_rows:
        for choice in choices.values():
            choice.keys["most_rows"] = most_rows
    choices["popular"] = _Choice(30 if facts.split == "time" else 20, {"model": "popular"})
    if facts.split != "random":
        choices["recently-popular"] = _Choice(70 if facts.split == "time" else 20, {"model": "recently-popular"})
    if facts.split == "time" and facts.rated:
        choices["recently-rated"] = _Choice(0, {"model": "recently-popular", "ratings": "ignored"})
    if facts.split == "time" and members.best:
        choices["popular-this-season"] = _Choice(0, {"model": "recently-popular", "half_life": 90})
        choices["popular-this-week"] = _Choice(0, {"model": "recently-popular", "half_life": 3})
    if facts.split == "random" and facts.rated and members.best:
        choices["most-rated"] = _Choice(0, {"model": "popular", "ratings": "ignored"})
    if facts.rated:
        choices["predicted-rating"] = members.rating()
    return choices


def _probes(facts: RankingFacts, best: bool) -> tuple[float, int]:
    """A probe's size, and how many there are."""
    if facts.split == "latest":
        return 1, 2 if best and facts.users < 2000 else 1
    share = 0.2 if facts.rows < _SMALL else min(0.1, 2e6 / facts.rows)
    if facts.rows >= _LARGE:
        return share, 1
    if facts.split == "random":
        return share, (4 if facts.dense and facts.rows >= _SMALL else 2) if best else 1
    # Few users are active on both sides of a date, so the blend needs several dates, where they are cheap.
    if best:
        return share, 2 if facts.rows < _SMALL else 4
    return share, 3 if _SMALL <= facts.rows < _MODEST else 1


def ranking_preset(preset: Literal["fast", "best"], facts: RankingFacts) -> Keys:
    """The keys of a ranking experiment.

    Returns:
        `members`: each one's `model` and settings, by name.
        `blender`: the fields of `blend.ranking.blender.RankingBlenderSettings`.
        `relevant`: which held-out rows count as hits: `liked` (events, and good ratings) or `all`.
        `split`: its `kind`; the size of a `probe`, as a share of the rows or, for `latest`, a count per user; and the
        number of `probes`.
    """
    best = preset == "best"
    choices = _choices(_Members(facts, best))
    effort = {"most_users": 20_000, "units": 32, "networks": 4, "epochs": 6} if best else {}
    # In a large catalogue, more of a list's entries are good by several members without being the best by any.
    # So they are in small data, where the members disagree more.
    breadth = 2 if facts.rows < _MODEST else float(np.clip((facts.items / _USUAL_CATALOGUE) ** 1.5, 1, 5))
    candidates = {name: round(breadth * choice.candidates) for name, choice in choices.items()}
    size, number = _probes(facts, best)
    return {
        "members": {name: choice.keys for name, choice in choices.items()},
        "blender": {"candidates_of": candidates, **effort},
        "relevant": "all" if facts.split == "latest" else "liked",
        "split": {"kind": facts.split, "probe": size, "probes": number},
    }
