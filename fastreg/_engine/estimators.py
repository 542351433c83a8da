"""Each robust covariance: its sums of scores, how later rows join them, and its factor.

The sums have a row for each fit. Their directions are in the core's order, with the pivot's last.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import Status
from .._data.factorize import united
from .._model.variables import Floats
from .solutions.error_array import ROUNDING

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
_NO_HOME, _MANY_HOMES = -1, -2


class Estimate(NamedTuple):
    """For each fit, the covariance of y's shares along the directions; or why there is none."""

    covariance: Floats
    counts: Any = 0  # of lags or clusters
    status: Any = Status.OK


def lags_for(given: int | None, n: Any) -> Any:
    """For fits of so many rows."""
    if given is not None:
        return np.full(len(n), min(given, 2**62))
    return np.floor(4 * (n / 100) ** (2 / 9) + 1e-9).astype(np.int64)


class White(NamedTuple):
    kind: str
    products: Floats

    def merged(self, later: "White") -> "White":
        return White(self.kind, self.products + later.products)

    def estimate(self, n: Any, coefficients: int, absorbed: int) -> Estimate:
        factor = n / (n - coefficients) if self.kind == "HC1" else np.ones(len(n))
        return Estimate(self.products * factor[:, None, None])


class NeweyWest(NamedTuple):
    """The last three fields have a row for each series: each fit, or each key of a panel."""

    wanted: Any  # the lags that were asked for; those that leave no rows are summed as 0
    lags: Any
    products: Floats  # of the moving sums over lags + 1 rows
    rows: Any
    heads: Floats  # the first scores
    tails: Floats  # the last, backwards

    def merged(self, later: "NeweyWest") -> "NeweyWest":
        """The i-th score from the end and the j-th of the later rows share lags − i − j sums."""
        places = self.lags[:, None] - 1 - np.arange(self.heads.shape[1])
        weighted = _taken(later.heads.cumsum(axis=1).cumsum(axis=1), places)
        summed = "fij" if len(self.tails) == len(self.products) else "ij"
        across = np.einsum(f"fli,flj->{summed}", self.tails, weighted)
        return self._replace(
            products=self.products + later.products + across + across.swapaxes(-1, -2),
            rows=self.rows + later.rows,
            heads=_followed(self.heads, self.rows, later.heads),
            tails=_followed(later.tails, later.rows, self.tails),
        )

    def estimate(self, n: Any, coefficients: int, absorbed: int) -> Estimate:
        factor = n / (n - coefficients) / (self.lags + 1)
        status = (self.wanted >= n) * Status.TOO_MANY_LAGS
        return Estimate(self.products * factor[:, None, None], self.wanted, status)


def _taken(scores: Floats, places: Any) -> Any:
    """0 for a place that is negative."""
    found = np.take_along_axis(scores, np.maximum(places, 0)[..., None], axis=1)
    return np.where(places[..., None] >= 0, found, 0.0)


def _followed(first: Floats, count: Any, second: Floats) -> Any:
    return first + _taken(second, np.arange(first.shape[1]) - count[:, None])


class Cells(NamedTuple):
    """Those of one way of clustering. A cell holds a cluster's rows within one group."""

    keys: NDArray[Any]
    sums: Floats  # for each cell and series: its scores, and then its count of rows
    owners: Any  # each cell's group
    homes: Any  # for each absorbed key, the one cell that has all its rows

    def merged(self, later: "Cells") -> "Cells":
        if self.keys is later.keys:
            homes = _shared_homes(self.homes, later.homes)
            return self._replace(sums=self.sums + later.sums, homes=homes)
        keys, *places = united(self.keys, later.keys)
        sums, owners = np.zeros((len(keys), *self.sums.shape[1:])), np.zeros(len(keys), np.int64)
        homes = []
        for part, own in zip((self, later), places, strict=True):
            sums[own] += part.sums
            owners[own] = np.maximum(owners[own], part.owners)
            homes.append(np.r_[own, _MANY_HOMES, _NO_HOME][part.homes])
        return Cells(keys, sums, owners, _shared_homes(*homes))

    def products(self, fits: int) -> tuple[Floats, Any]:
        """For each fit, the products of its cells' sums, and how many of those have rows."""
        series, size = self.sums.shape[1], self.sums.shape[2] - 1
        scores, is_used = self.sums[..., :size], self.sums[..., size] > 0
        if fits == 1:  # BLAS only if it is wide, since its threads would spin on into the next fit
            own = np.einsum("csi,csj->ij", scores, scores, optimize=size > 32)
            return own[None], np.array([is_used.sum()])
        owners = (self.owners[:, None] * series + np.arange(series)).ravel()
        products = np.empty((fits, size, size))
        for i, j in zip(*np.tril_indices(size), strict=True):
            each = (scores[..., i] * scores[..., j]).ravel()
            products[:, i, j] = products[:, j, i] = np.bincount(owners, each, fits)
        return products, np.bincount(owners[is_used.ravel()], minlength=fits)


def _shared_homes(ours: Any, theirs: Any) -> Any:
    agreed = np.where((theirs == _NO_HOME) | (ours == theirs), ours, _MANY_HOMES)
    return np.where(ours == _NO_HOME, theirs, agreed)


class Clustered(NamedTuple):
    ways: Sequence[Cells]  # by one key; or by each of two, and then by both

    def merged(self, later: "Clustered") -> "Clustered":
        return Clustered([*map(Cells.merged, self.ways, later.ways)])

    def estimate(self, n: Any, coefficients: int, absorbed: int) -> Estimate:
        """Intercepts that nest in the clusters cost one degree of freedom between them."""
        products, counts = zip(*(way.products(len(n)) for way in self.ways), strict=True)
        clusters = np.min(counts[:2], axis=0)
        is_nested = any((way.homes != _MANY_HOMES).all() for way in self.ways[:2])
        factor = clusters / (clusters - 1) * (n - 1) / (n - coefficients + absorbed * is_nested)
        covariance: Any = sum(products[:2]) - sum(products[2:])
        if products[2:]:  # what is left when the two ways cancel is rounding
            sizes = np.sqrt(np.einsum("fii->fi", products[0] + products[1]))
            covariance[abs(covariance) <= ROUNDING * sizes[:, :, None] * sizes[:, None, :]] = 0
        status = (clusters < 2) * Status.TOO_FEW_CLUSTERS
        return Estimate(covariance * factor[:, None, None], clusters, status)
