"""The meat of each sandwich estimator: its sums of scores, their merge, and its correction.

A row's score is its residual times its coordinates along the fit's orthonormal directions. The sums
have a leading axis for the fits. Their directions are in the core's order, with the constant last.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.errors import Status
from ..._core import MEAT_ROUNDING
from ..._data.column import Integers
from ..._data.factorize import union_keys
from ..._model.variables import Floats

# The power of 1 − leverage by which each of White's estimators divides a squared residual.
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
# These stand for the cluster of a fixed effect's key, if its rows are not all in exactly one.
NO_CLUSTER, SEVERAL_CLUSTERS = -1, -2


class Meat(NamedTuple):
    """The middle of the sandwich: the estimated covariance of each fit's summed scores.

    Where a fit has no such estimate, `status` gives the reason.
    """

    sums: Floats  # of shape (fits, directions, directions)
    factors: Floats  # the small-sample corrections, by which `sums` are still to be multiplied
    counts: Integers  # as in `ErrorTable`
    status: NDArray[np.int8]


def statuses(is_undefined: NDArray[np.bool_], status: Status) -> NDArray[np.int8]:
    """Return `status` for each fit whose errors are undefined, and 0 for the others."""
    if not np.count_nonzero(is_undefined):
        return is_undefined.view(np.int8)
    return is_undefined * np.int8(status)


def lags_for(given: int | None, n: NDArray[Any]) -> Integers:
    """Return the lags of fits of `n` rows: those given, or else Newey and West's rule of thumb."""
    if given is not None:
        return np.full(len(n), min(given, 2**62))
    lags: Integers = (4 * (n / 100) ** (2 / 9) + 1e-9).astype(np.int64)
    return lags


class White(NamedTuple):
    """The sums for HC0 to HC3: the products of each row's scores."""

    kind: str
    products: Floats

    def merged(self, later: "White") -> "White":
        return White(self.kind, self.products + later.products)

    def meat(self, n: Floats, coefficients: Floats) -> Meat:
        factors = n / (n - coefficients) if self.kind == "HC1" else np.ones(len(n))
        return Meat(self.products, factors, np.zeros(len(n), np.int64), np.zeros(len(n), np.int8))


class NeweyWest(NamedTuple):
    """The sums for HAC: the products of the scores' moving sums, which have Bartlett's weights.

    The last three fields have a row for each series, which is a fit or a key of a panel.
    """

    wanted: Integers  # the lags that were asked for
    lags: Integers  # the same, but 0 where a fit has too few rows for them
    products: Floats  # of the moving sums over lags + 1 rows
    rows: Integers
    heads: Floats  # the first scores, in shape (series, lags, directions)
    tails: Floats  # the last scores, from the end backwards

    def merged(self, later: "NeweyWest") -> "NeweyWest":
        """Return the sums of both chunks, with the products across their boundary.

        The i-th score from the end of this chunk and the j-th of the later one are together in
        lags − i − j moving sums.
        """
        indexes = self.lags[:, None] - 1 - np.arange(self.heads.shape[1])
        weighted = _take_scores(later.heads.cumsum(axis=1).cumsum(axis=1), indexes)
        output = "fij" if len(self.tails) == len(self.products) else "ij"
        across = np.einsum(f"fli,flj->{output}", self.tails, weighted)
        return self._replace(
            products=self.products + later.products + across + across.swapaxes(-1, -2),
            rows=self.rows + later.rows,
            heads=_continue_scores(self.heads, self.rows, later.heads),
            tails=_continue_scores(later.tails, later.rows, self.tails),
        )

    def meat(self, n: Floats, coefficients: Floats) -> Meat:
        factors = n / (n - coefficients) / (self.lags + 1)
        status = statuses(self.wanted >= n, Status.TOO_MANY_LAGS)
        return Meat(self.products, factors, self.wanted, status)


def _take_scores(scores: Floats, indexes: Integers) -> Floats:
    """Return each series' scores at these indexes, and 0 where an index is negative."""
    found = np.take_along_axis(scores, np.maximum(indexes, 0)[..., None], axis=1)
    return np.where(indexes[..., None] >= 0, found, 0.0)


def _continue_scores(first: Floats, count: Integers, second: Floats) -> Floats:
    """Return `count` of each series' `first` scores, and then as many of `second` as will fit."""
    return first + _take_scores(second, np.arange(first.shape[1]) - count[:, None])


class ClusterSums(NamedTuple):
    """The summed scores of each cluster, for one way of clustering.

    With `by`, a cluster that spans several groups counts as a separate cluster in each.
    """

    keys: NDArray[Any]
    sums: Floats  # of shape (clusters, series, directions + 1): the scores, then the count of rows
    groups: Integers  # the group that each cluster is in
    nesting: Sequence[Integers]  # for each level of each fixed effect, the cluster of all its rows

    def merged(self, later: "ClusterSums") -> "ClusterSums":
        keys, *positions = union_keys(self.keys, later.keys)
        sums, groups = np.zeros((len(keys), *self.sums.shape[1:])), np.zeros(len(keys), np.int64)
        nestings = []
        for chunk, own in zip((self, later), positions, strict=True):
            sums[own] += chunk.sums
            groups[own] = np.maximum(groups[own], chunk.groups)
            # The two negative markers index the end of this array, and so stay as they are.
            nestings.append(map(np.r_[own, SEVERAL_CLUSTERS, NO_CLUSTER].take, chunk.nesting))
        nesting = [common_nesting(np.array(pair)) for pair in zip(*nestings, strict=True)]
        return ClusterSums(keys, sums, groups, nesting)

    @property
    def owners(self) -> Integers:
        """The fit that each cluster's sums for each series belong to, in one flat array."""
        series = self.sums.shape[1]
        return np.asarray(self.groups[:, None] * series + np.arange(series)).ravel()

    def products(self, fits: int) -> tuple[Floats, Integers]:
        """Return, for each fit, the products of its clusters' sums and its number of clusters."""
        sums = self.sums.reshape(-1, self.sums.shape[2])
        scores, rows = sums[:, :-1], sums[:, -1]
        if fits == 1:
            return _products(scores), np.array([np.count_nonzero(rows)], np.int64)
        owners = self.owners
        return _products(scores, owners, fits), np.bincount(owners[rows > 0], minlength=fits)


def _products(scores: Floats, owners: Integers | None = None, fits: int = 1) -> Floats:
    """Return each fit's sum of the outer products of its rows of scores."""
    size = scores.shape[1]
    if owners is None or fits == 1:
        # BLAS is used only for a wide model, since its threads would spin on into the next fit.
        columns = np.ascontiguousarray(scores.T)
        return np.asarray(np.einsum("ic,jc->ij", columns, columns, optimize=size > 32))[None]
    products = np.empty((fits, size, size))
    for i, j in zip(*np.tril_indices(size), strict=True):
        each = scores[:, i] * scores[:, j]
        products[:, i, j] = products[:, j, i] = np.bincount(owners, each, fits)
    return products


def common_nesting(chunks: Integers) -> Integers:
    """Return the one cluster of each level of a fixed effect, given a row of those per chunk."""
    greatest = chunks.max(axis=0)
    is_agreed = ((chunks == greatest) | (chunks == NO_CLUSTER)).all(axis=0)
    return np.where(is_agreed, greatest, SEVERAL_CLUSTERS)


class Clustered(NamedTuple):
    """The sums for clustered errors: by one key, or by each of two keys and then by both."""

    ways: Sequence[ClusterSums]
    # In place of a third way, the products of its sums. Only the rows in memory are summed so.
    cell_products: Floats | None = None

    def merged(self, later: "Clustered") -> "Clustered":
        return Clustered([*map(ClusterSums.merged, self.ways, later.ways)])

    def meat(self, n: Floats, coefficients: Floats) -> Meat:
        sums, clusters = self.ways[0].products(len(n))
        if len(self.ways) > 1:
            second, second_clusters = self.ways[1].products(len(n))
            both = self.ways[2].products(len(n))[0] if len(self.ways) > 2 else self.cell_products
            assert both is not None
            either, clusters = sums + second, np.minimum(clusters, second_clusters)
            # What is left where the two ways cancel is rounding.
            sums, sizes = either - both, np.sqrt(np.einsum("fii->fi", either))
            sums[abs(sums) <= MEAT_ROUNDING * sizes[:, :, None] * sizes[:, None, :]] = 0
        factors = clusters / (clusters - 1) * (n - 1) / (n - coefficients)
        return Meat(sums, factors, clusters, statuses(clusters < 2, Status.TOO_FEW_CLUSTERS))


class DriscollKraay(NamedTuple):
    """The sums for HAC over times: the scores of each time, which Newey and West's then takes."""

    lags: int | None  # those that were asked for
    times: ClusterSums

    def merged(self, later: "DriscollKraay") -> "DriscollKraay":
        return self._replace(times=self.times.merged(later.times))

    def meat(self, n: Floats, coefficients: Floats) -> Meat:
        fits, size = len(n), self.times.sums.shape[2] - 1
        sums, owners = self.times.sums.reshape(-1, size + 1), self.times.owners
        used = np.flatnonzero(sums[:, -1])
        used = used[np.argsort(owners[used], kind="stable")]
        scores, owners = sums[used, :-1], owners[used]
        times = np.bincount(owners, minlength=fits)
        lags = lags_for(self.lags, times)
        products = np.zeros((fits, size, size))
        for own in np.unique(lags[lags < times]).tolist():
            # Each fit's scores are followed by so many zeros that its moving sums run out in them.
            is_chosen = (lags == own) & (own < times)
            chosen, gaps = is_chosen[owners], own * (is_chosen.cumsum() - 1)
            of_sums = np.repeat(np.arange(fits), is_chosen * (times + own))
            padded = np.zeros((size, len(of_sums)))
            padded[:, np.arange(chosen.sum()) + gaps[owners[chosen]]] = scores[chosen].T
            moving = [np.convolve(row, np.ones(own + 1))[: len(row)] for row in padded]
            products += _products(np.array(moving).T, of_sums, fits)
        factors = times / (times - 1) * (n - 1) / (n - coefficients) / (lags + 1)
        status = statuses(lags >= times, Status.TOO_MANY_LAGS)
        status = np.where(times < 2, np.int8(Status.TOO_FEW_CLUSTERS), status)
        return Meat(products, factors, np.c_[lags, times], status)


Estimator = White | NeweyWest | Clustered | DriscollKraay
