"""What is known of the users or the items beside their ratings, as a sparse matrix of numbers."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from members.kernels.jit import Floats, Ints, Longs, Matrix, MatrixOut
from members.layout import Array, State, check_layout, misfit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

SUMMARY_WIDTH = 24
_MOST_SUMMARISED_ROWS = 20_000
_SUMMARY_ROUNDS = 3


@dataclass(frozen=True)
class Attributes:
    """A row for each user, or each item. A row without entries says nothing about its owner.

    A *feature* is one column of the matrix, such as a genre or a word. A *group* holds the features that were made from
    one thing, such as all the genres. In each group, a typical row has a length of 1.

    Attributes:
        start: Row r has the entries from `start[r]` up to `start[r + 1]`.
        features: Each entry's feature.
        values: Each entry's value.
        group_start: Group g has the features from `group_start[g]` up to `group_start[g + 1]`.

    Example:
        >>> genres = Attributes.of(np.float32([[1, 0], [0, 0], [0.6, 0.8]]))
        >>> genres.is_described.tolist()
        [True, False, True]
        >>> genres.matrix().shape
        (3, 2)
    """

    start: Longs
    features: Ints
    values: Floats
    group_start: Longs

    @staticmethod
    def of(matrix: "csr_array | Matrix", group_start: Longs | None = None) -> "Attributes":
        """From a sparse or a dense matrix. Without `group_start`, its features are one group."""
        from scipy.sparse import csr_array

        rows = csr_array(matrix, dtype=np.float32)
        rows.eliminate_zeros()
        rows.sort_indices()
        if group_start is None:
            group_start = np.array([0, rows.shape[1]])
        return Attributes(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data, group_start)

    @staticmethod
    def none(n_rows: int, group_start: Longs) -> "Attributes":
        """So many rows without entries."""
        return Attributes(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32), group_start)

    @staticmethod
    def restore(arrays: State, n_rows: int) -> "Attributes":
        """Raises ValueError if the arrays do not fit together."""
        layout = {
            "start": Array("rows+1", np.int64, offsets_into="entries"),
            "features": Array("entries", np.int32, below="features"),
            "values": Array("entries"),
            "group_start": Array("groups+1", np.int64, offsets_into="features"),
        }
        check_layout(layout, arrays, rows=n_rows, features=int(arrays["group_start"][-1]))
        if arrays["features"].min(initial=0) < 0:
            raise misfit("features")
        return Attributes(**arrays)

    def __len__(self) -> int:
        return len(self.start) - 1

    @property
    def n_features(self) -> int:
        """The number of the matrix's columns."""
        return int(self.group_start[-1])

    @property
    def is_described(self) -> np.ndarray:
        """A mask of the rows that have any entry."""
        return self.start[1:] > self.start[:-1]

    def matrix(self) -> "csr_array":
        """The same numbers as a SciPy matrix."""
        from scipy.sparse import csr_array

        start = self.start.astype(np.int32) if self.start[-1] < 2**31 else self.start  # or SciPy widens the features
        return csr_array((self.values, self.features, start), shape=(len(self), self.n_features))

    def take(self, rows: np.ndarray) -> "Attributes":
        """These rows, in the order given. UNKNOWN gives a row without entries."""
        counts = np.where(rows >= 0, self.start[rows + 1] - self.start[rows], 0)
        start = np.append(0, np.cumsum(counts))
        entries = np.arange(start[-1]) + np.repeat(self.start[rows] - start[:-1], counts)
        return Attributes(start, self.features[entries], self.values[entries], self.group_start)

    def with_rows(self, positions: Ints, rows: "Attributes", is_replaced: np.ndarray) -> "Attributes":
        """At these distinct positions, the features of the mask `is_replaced` are those of `rows`."""
        from scipy.sparse import vstack

        kept = self.take(positions)
        kept = replace(kept, values=kept.values * ~is_replaced[kept.features])
        both = Attributes.of(vstack([self.matrix(), kept.matrix() + rows.matrix()], format="csr"), self.group_start)
        sources = np.arange(len(self))
        sources[positions] = len(self) + np.arange(len(positions))
        return both.take(sources)

    def padded(self, n_rows: int) -> "Attributes":
        """With empty rows at the end, up to this many in all."""
        return replace(self, start=np.pad(self.start, (0, n_rows - len(self)), mode="edge"))


class Summary(NamedTuple):
    """The first principal components of some attributes, scaled so that a typical row's have a length of 1."""

    directions: Matrix  # a row per feature
    centre: Floats

    @staticmethod
    def of(attributes: Attributes, rows: np.ndarray) -> "Summary":
        """Learnt from these rows, which are described, by subspace iteration."""
        sample = attributes.take(rows[:: 1 + len(rows) // _MOST_SUMMARISED_ROWS]).matrix()
        directions = np.zeros((attributes.n_features, SUMMARY_WIDTH), np.float32)
        if sample.shape[0] < 2:
            return Summary(directions, np.zeros(SUMMARY_WIDTH, np.float32))
        found = np.random.default_rng(0).standard_normal(directions.shape, np.float32)
        for _ in range(_SUMMARY_ROUNDS):
            components = sample @ found
            found = np.linalg.qr(sample.T @ (components - components.mean(axis=0)))[0]
        components = sample @ found
        length = np.sqrt(components.var(axis=0).sum())
        if length > 1e-3:
            directions[:, : found.shape[1]] = found / length
        return Summary(directions, (sample @ directions).mean(axis=0))

    def components(self, attributes: Attributes) -> MatrixOut:
        """A row for each row of the attributes. It is 0, which is the average, for one that is not described."""
        return attributes.matrix() @ self.directions - attributes.is_described[:, None] * self.centre
