"""The leverages that several fixed effects give the rows, which HC2 and HC3 need.

Let d hold a row's indicators of all the keys but the first, and let c be the mean of d over its
group, which is its level of the first key. With S the matrix of the reduced system and W the
group's total weight, the leverage per unit of weight is 1 / W + (d − c)' S⁻ (d − c). Any
generalised inverse gives the same value, and a dense one is found for each fit.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..._base.machine import check_memory
from ..._data.column import Booleans, Integers
from ..._data.convert import as_floats
from ..._data.factorize import Groups
from ..._model.variables import Floats
from ..problem import Problem
from .table import FixedEffects

MOST_LEVELS = 10_000  # of a fit's keys, apart from the first
_LEAST_PIVOT = 1e-11  # of a level's weight; a level that has less left depends on the others
_VALUES_AT_ONCE = 1 << 21


def check_size(problem: Problem, effects: Sequence[FixedEffects]) -> None:
    """Raise if some fit has too many levels for a dense inverse of its reduced system."""
    levels = int(
        np.max(sum(own.totals(own.is_kept, problem.fits) for own in effects[1:]), initial=0)
    )
    if levels > MOST_LEVELS:
        raise ValueError(
            f"{problem.spec.covariance.keyword} needs each row's leverage, for which the keys "
            f"other than the largest may have at most {MOST_LEVELS:,} levels, but they have "
            f"{levels:,}; pass cov='HC1', or cluster="
        )


def leverages_of_effects(
    problem: Problem, keys: Sequence[Groups], effects: Sequence[FixedEffects], is_used: Booleans
) -> Floats:
    """Return each row's leverage per unit of its weight. The keys are in the order of `Levels`."""
    # Each key's levels are consecutive in each fit, and so are the rows once they are sorted.
    bounds = np.array([own.bounds(problem.fits) for own in effects])
    order = keys[0].segments().arrays[1]
    rows = np.flatnonzero(is_used) if order is None else order[is_used[order]]
    levels = np.array([groups.codes()[rows] for groups in keys])
    given = problem.observed.weights
    weights = as_floats(given, given.name)[rows] if given else np.ones(len(rows))
    leverages = np.zeros(problem.rows)
    for fit, (start, stop) in enumerate(pairwise(np.searchsorted(levels[0], bounds[0]))):
        if start < stop:
            own = levels[:, start:stop] - bounds[:, [fit]]
            counts = bounds[:, fit + 1] - bounds[:, fit]
            leverages[rows[start:stop]] = _of_one_fit(own, counts, weights[start:stop])
    return leverages


def _of_one_fit(levels: Integers, counts: Integers, weights: Floats) -> Floats:
    """Return the leverages of rows whose `levels`, of shape (keys, rows), ascend in the first."""
    groups, codes = levels[0], levels[1:] + np.cumsum([0, *counts[1:-1]])[:, None]
    size, rows, scale = int(counts[1:].sum()), len(groups), weights.max()
    weights = weights / scale
    totals = np.bincount(groups, weights, counts[0])

    def indicators(values: Floats, of_rows: Integers, count: int) -> Any:
        places = np.tile(of_rows, len(codes)), codes.ravel()
        return sparse.csr_array((np.tile(values, len(codes)), places), shape=(count, size))

    each = indicators(np.sqrt(weights), np.arange(rows), rows)
    means = indicators(weights / totals[groups], groups, counts[0])
    check_memory(size, 32 * size)
    products = each.T @ each
    matrix = (products - means.T * totals @ means).toarray()
    inverse = _generalised_inverse(matrix, products.diagonal())

    found: Floats = 1 / totals[groups] + sum(
        inverse[ours, theirs] for ours in codes for theirs in codes
    )
    firsts = np.arange(0, counts[0], _VALUES_AT_ONCE // size + 1)
    ends = np.r_[firsts, counts[0]]
    for first, last in pairwise(ends):
        start, stop = np.searchsorted(groups, [first, last])
        images, own = means[first:last] @ inverse, groups[start:stop] - first
        across = images[own, codes[:, start:stop]].sum(axis=0)
        shares = weights[start:stop] / totals[groups[start:stop]]
        found[start:stop] += np.bincount(own, shares * across)[own] - 2 * across
    return np.asarray(found / scale)


def _generalised_inverse(matrix: Floats, weights: Floats) -> Floats:
    """Return the inverse at the levels that a pivoted Cholesky factorisation finds independent.

    The matrix is overwritten.
    """
    scales = np.divide(1, np.sqrt(weights), out=np.zeros(len(weights)), where=weights > 0)
    matrix *= scales * scales[:, None]
    if matrix.diagonal().max() <= _LEAST_PIVOT:
        return np.zeros_like(matrix)
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_LEAST_PIVOT, overwrite_a=True)
    inverse, kept = np.triu(lapack.dpotri(factor[:rank, :rank])[0]), pivots[:rank] - 1
    inverse += np.triu(inverse, 1).T
    inverse *= scales[kept] * scales[kept, None]
    matrix[...] = 0
    matrix[np.ix_(kept, kept)] = inverse
    return matrix
