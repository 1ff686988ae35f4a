"""What a task is given: one set of training ratings, with the queries that its member answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ensemble.storage.arrays import arrays_of, history_arrays, history_from
from ensemble.storage.bundles import digest, prefixed, read_bundle, with_prefix, write_bundle
from members.contract import Shape
from members.data import Interactions, Pairs, Probe, RatingMatrix
from members.kernels.jit import Floats


@dataclass(frozen=True)
class Stage:
    ratings: RatingMatrix
    unrated: Interactions
    queries: Mapping[str, Pairs]  # "probe" and "qualifying", where it answers them
    probe_values: Floats | None  # only the first stage's members may make choices
    forecasting: bool
    transductive: bool  # whether members may know the pairs that they will be asked about

    @property
    def probe(self) -> Probe | None:
        return None if self.probe_values is None else Probe(self.queries["probe"], self.probe_values)

    def known_pairs(self) -> Interactions:
        """What members get as unrated. If qualifying pairs are, the probe's must be, or it misleads the blend."""
        if not (self.transductive and "probe" in self.queries):
            return self.unrated
        return self.unrated.joined(
            Interactions.group(self.queries["probe"], self.ratings.n_users, self.ratings.n_items)[0]
        )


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
        if stage.probe_values is not None:
            arrays["probe_values"] = stage.probe_values
        about = {"n_items": stage.ratings.n_items, "forecasting": stage.forecasting, "queries": list(stage.queries)}
        folder = cache / f"stage-{name}"
        files = write_bundle(folder, "stage", about | {"transductive": stage.transductive}, arrays)
        unrated = {key: files.pop(key) for key in list(files) if key.startswith("unrated.")}
        size = sum(array.nbytes for array in arrays.values())
        return StoredStage(
            name, folder, digest(about, files), digest(unrated, stage.transductive), Shape.of(stage.ratings), size
        )

    def open(self) -> Stage:
        about, arrays = read_bundle(self.folder, "stage", verify=False)
        queries = {part: Pairs(**with_prefix(arrays, f"{part}.")) for part in about["queries"]}
        return Stage(
            *history_from(arrays, about["n_items"]),
            queries,
            arrays.get("probe_values"),
            about["forecasting"],
            about["transductive"],
        )
