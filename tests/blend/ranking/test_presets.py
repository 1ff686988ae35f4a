"""The presets for lists, over every kind and size of data."""

import itertools

import pytest

from blend.ranking.blender import RankingBlenderSettings
from ensemble.experiment.ranking_presets import RankingFacts, ranking_preset
from members.contract import Shape
from members.registry import find_member

SIZES = {  # users, items and rows
    "two rows": (1, 2, 2),
    "small": (100, 1000, 10_000),
    "dense": (6000, 3700, 1_000_000),
    "sparse": (30_000, 40_000, 800_000),
    "wide": (100_000, 100_000, 2_000_000),
    "large": (480_000, 17_770, 100_000_000),
    "large and wide": (5_000_000, 1_000_000, 100_000_000),
}
KINDS = list(itertools.product(["random", "time", "latest"], [True, False]))


def members_of(preset, size, split, rated):
    users, items, rows = SIZES[size]
    shape = Shape(users, items, rows, 3 * rows * rows // users)
    keys = ranking_preset(preset, RankingFacts(*shape, dated=split != "random", rated=rated, split=split))
    members = {}
    for name, given in keys["members"].items():
        entry = find_member(given.pop("model"))
        members[name] = entry.member_class, entry.settings(**given)
    return keys, members, shape


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("preset", ["fast", "best"])
def test_the_keys_are_valid(preset, size):
    for split, rated in KINDS:
        keys, members, _ = members_of(preset, size, split, rated)
        candidates = RankingBlenderSettings(**keys["blender"]).candidates_of
        assert candidates.keys() == members.keys()
        assert next(iter(candidates.values())) >= 10  # the first member lists alone when the probe is tiny
        assert [kind.objective for kind, _ in members.values()].count("rating") == rated
        assert keys["split"]["probe"] * keys["split"]["probes"] <= (2 if split == "latest" else 0.5)


@pytest.mark.parametrize("preset", ["fast", "best"])
def test_no_personal_member_counts_a_dislike(preset):
    for size, (split, rated) in itertools.product(SIZES, KINDS):
        for kind, settings in members_of(preset, size, split, rated)[1].values():
            if kind.objective == "ranking" and kind is not find_member("popular").member_class:
                assert settings.ratings != "ignored"


@pytest.mark.parametrize(("size", "gib"), [("wide", 1), ("large", 5), ("large and wide", 5)])
def test_no_member_of_fast_expects_to_need_much_memory(size, gib):
    for split, rated in KINDS:
        _, members, shape = members_of("fast", size, split, rated)
        for name, (kind, settings) in members.items():
            assert kind.cost(settings, shape).bytes < gib * 2**30, name
