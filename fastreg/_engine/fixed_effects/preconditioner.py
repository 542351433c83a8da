"""A preconditioner for fixed effects whose keys are badly connected.

Each key's diagonal block of the reduced system is the Laplacian of a graph, in which two levels are
linked if they share a level of the eliminated key. A graph on which iterations converge slowly is
long and thin, so reordering usually makes its matrix a narrow band, which is cheap to factorise.
Where it does not, the diagonal is used.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._base import pool
from ..._core import EdgesJob, SortedLevels
from ..._model.variables import Floats

_FEW_LEVELS = 64  # The iterations deal with so small a key sooner than its block could be formed.
_EDGES_PER_LEVEL = 16, 128  # the room in the tables that are tried for a graph's edges
_ROWS_FOR_TWO_PARTS = 1 << 16
_BAND_PER_ROW, _FREE_BAND = 2, 1 << 20  # the numbers that a band may hold

Inverse = Callable[[Floats], Floats]  # of arrays in the shape (levels, columns)


class Key(NamedTuple):
    """One key of the reduced system."""

    codes: slice
    scales: Floats  # of its rows and columns of the matrix
    roots: NDArray[np.int32]  # the least code in each level's connected component


def block_jacobi(
    rows: SortedLevels, keys: Sequence[Key], is_weighted: bool, workers: int | None
) -> Inverse:
    """Return an approximate inverse of the scaled matrix, from each key's diagonal block."""
    inverses = []
    for k, key in enumerate(keys, 1):
        if k == 1 or len(key.scales) > _FEW_LEVELS:
            edges = _edges(rows, k, len(key.scales), is_weighted, workers)
            inverses += [] if edges is None else [(key.codes, _inverse_of(edges, key, rows.rows))]

    def apply(values: Floats) -> Floats:
        found = values.copy()
        for codes, inverse in inverses:
            found[codes] = inverse(values[codes])
        return found

    return apply


def _edges(
    rows: SortedLevels, k: int, levels: int, is_weighted: bool, workers: int | None
) -> NDArray[np.void] | None:
    """Return the edges of key k's graph, which may repeat, or None if that is not sparse."""
    parts = 1 + (rows.rows >= _ROWS_FOR_TWO_PARTS)
    for spread in _EDGES_PER_LEVEL:
        slots = 1 << min(spread * levels, rows.rows // 4 + (1 << 16)).bit_length()
        pool.run(job := EdgesJob(rows, k, is_weighted, spread, slots, parts), workers)
        if not job.is_full:
            return job.edges()
    return None


def _inverse_of(edges: NDArray[np.void], key: Key, rows: int) -> Inverse:
    """Return the solver for one key's block or, if its band is too wide, for its diagonal."""
    levels, weights = len(key.scales), edges["weight"]
    low, high = (edges[end] - np.int32(key.codes.start) for end in ("low", "high"))
    degrees = np.bincount(low, weights, levels) + np.bincount(high, weights, levels)
    diagonal = degrees * np.square(key.scales)

    # The effect of one level of each component can stay 0, which makes the rest regular.
    is_free = (key.roots != np.arange(key.codes.start, key.codes.stop)) & (diagonal > 0)
    graph = csr_array((np.ones(len(edges), bool), (low, high)), shape=(levels, levels))
    order = reverse_cuthill_mckee(graph)
    order, places = order[is_free[order]], np.full(levels, -1)
    places[order] = np.arange(len(order))
    first, second = np.minimum(places[low], places[high]), np.maximum(places[low], places[high])
    distances = (second - first)[is_inside := first >= 0]
    size = (distances.max(initial=0) + 1) * len(order)
    if not 0 < size <= _BAND_PER_ROW * rows + _FREE_BAND:
        factors = np.divide(1, diagonal, out=np.zeros(levels), where=diagonal > 0)[:, None]
        return lambda values: values * factors

    entries = (weights * key.scales[low] * key.scales[high])[is_inside]
    band = np.bincount(distances * len(order) + first[is_inside], -entries, size).astype(float)
    # A little more on the diagonal keeps rounding from making a pivot negative.
    band[: len(order)] = diagonal[order] * (1 + 1e-12)
    factor = cholesky_banded(band.reshape(-1, len(order)), lower=True, check_finite=False)

    def solve(values: Floats) -> Floats:
        found = np.zeros_like(values)
        found[order] = cho_solve_banded((factor, True), values[order], check_finite=False)
        return found

    return solve
