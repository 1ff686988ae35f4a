"""What a task is given: one set of training ratings, with the queries that its member answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ensemble.storage.arrays import arrays_of, history_arrays, history_from
from ensemble.storage.bundles import digest, prefixed, read_bundle, with_prefix, write_bundle
from members.attributes import Attributes
from members.contract import Shape
from members.data import SIDES, UNKNOWN, Interactions, Pairs, Probe, RatingMatrix, Side
from members.kernels.jit import Ints


@dataclass(frozen=True)
class Stage:
    ratings: RatingMatrix
    unrated: Interactions
    queries: Mapping[str, Pairs]  # "probe", with its side probes, and "qualifying", where it answers them
    probe: Probe | None  # what members choose their epochs and alphas on; only the first stage has it
    forecasting: bool
    transductive: bool  # whether members may know the pairs that they will be asked about
    attributes: Mapping[Side, Attributes] = field(default_factory=dict)
    newcomers: Pairs | None = None  # the probe's queries for a member that describes newcomers: `hidden`, not UNKNOWN
    listed_users: Ints | None = None  # for ranking: those whose lists will be judged

    def known_pairs(self) -> Interactions:
        """What members get as unrated. If qualifying pairs are, the probe's must be, or it misleads the blend."""
        if not (self.transductive and "probe" in self.queries):
            return self.unrated
        asked = self.queries["probe"]
        asked = asked.take((asked.users != UNKNOWN) & (asked.items != UNKNOWN))
        return self.unrated.joined(Interactions.group(asked, self.ratings.n_users, self.ratings.n_items)[0])


def shape_of(ratings: RatingMatrix, unrated: Interactions) -> Shape:
    """Events with weights are what a ranking member trains on, so they count as ratings do."""
    if not isinstance(unrated, RatingMatrix):
        return Shape.of(ratings)
    counts = ratings.user_counts + unrated.user_counts
    return Shape(ratings.n_users, ratings.n_items, len(ratings) + len(unrated), int(counts @ counts))


@dataclass(frozen=True)
class StoredStage:
    """A stage on disk. Its pages count against memory only while someone has it open."""

    name: str
    folder: Path
    key: str
    unrated_key: str  # apart, so that members that ignore unrated pairs are not retrained when those change
    shape: Shape
    size: int  # in bytes

    @staticmethod
    def write(name: str, stage: Stage, cache: Path) -> "StoredStage":
        arrays = history_arrays(stage.ratings, stage.unrated)
        for part, pairs in stage.queries.items():
            arrays |= prefixed(f"{part}.", arrays_of(pairs))
        if stage.probe:
            arrays |= prefixed("choice.", arrays_of(stage.probe.pairs))
            arrays["choice_values"] = stage.probe.values
        if stage.listed_users is not None:
            arrays["listed_users"] = stage.listed_users
        if stage.newcomers:
            arrays |= prefixed("newcomers.", arrays_of(stage.newcomers))
        for side, attributes in stage.attributes.items():
            arrays |= prefixed(f"{side}_attributes.", arrays_of(attributes))
        about = {"n_items": stage.ratings.n_items, "forecasting": stage.forecasting, "queries": list(stage.queries)}
        folder = cache / f"stage-{name}"
        files = write_bundle(folder, "stage", about | {"transductive": stage.transductive}, arrays)
        unrated = {key: files.pop(key) for key in list(files) if key.startswith("unrated.")}
        size = sum(array.nbytes for array in arrays.values())
        shape = shape_of(stage.ratings, stage.unrated)
        return StoredStage(name, folder, digest(about, files), digest(unrated, stage.transductive), shape, size)

    def open(self) -> Stage:
        about, arrays = read_bundle(self.folder, "stage", verify=False)
        queries = {part: Pairs(**with_prefix(arrays, f"{part}.")) for part in about["queries"]}
        ratings, unrated = history_from(arrays, about["n_items"])
        probe = None
        if "choice_values" in arrays:
            probe = Probe(Pairs(**with_prefix(arrays, "choice.")), arrays["choice_values"])
        newcomers = Pairs(**own) if (own := with_prefix(arrays, "newcomers.")) else None
        attributes = {side: Attributes(**own) for side in SIDES if (own := with_prefix(arrays, f"{side}_attributes."))}
        return Stage(
            ratings=ratings,
            unrated=unrated,
            queries=queries,
            probe=probe,
            forecasting=about["forecasting"],
            transductive=about["transductive"],
            attributes=attributes,
            newcomers=newcomers,
            listed_users=arrays.get("listed_users"),
        )
