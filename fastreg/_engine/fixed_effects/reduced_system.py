"""Solves the normal equations of several fixed effects, with the largest key eliminated.

SciPy's conjugate gradients solve for all the variables at once, and the core multiplies by the
matrix. If the keys are badly connected, that converges slowly. Each key's diagonal block is then
formed and, where a sparse factorisation of it is affordable, that is the preconditioner.

The matrix is singular, but the equations are consistent, and any solution gives the same demeaned
rows. Arrays have the shape (columns, levels) unless they are said to have another.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, cg, splu

from ..._base import pool
from ..._core import PRODUCT_COLUMNS, EdgesJob, ReducedProductJob, SortedLevels
from ..._data.column import Integers
from ..._model.variables import Floats
from .table import FixedEffects

_TOLERANCE = 1e-13  # of the residual, relative to the size of the level means
_NEAR_ROUNDING = 1e-10  # Below this, a residual that stops falling has reached its rounding.
MOST_ITERATIONS = 20_000
_FEWEST_ROWS_PER_PART, _ROWS_PER_LEVEL_IN_A_PART = 1 << 15, 48
_FEW_LEVELS = 64  # The iterations deal with so small a key sooner than its block could be formed.
_EDGES_PER_LEVEL = 16, 128  # the room in the tables that are tried for a block's entries
_FLOPS_PER_ROW, _FREE_FLOPS = 1000, 1e8  # that a factorisation may cost

Preconditioner = Callable[[Floats], Floats]  # of arrays in the shape (levels, columns)


class Solution(NamedTuple):
    """Effects whose sum has given means within each level of each key."""

    others: list[Floats]  # the effects of each key but the first
    first: Floats  # the mean of their sum within each level of the first, which its effects lack
    errors: Floats  # the norm of the error in that sum, relative to the means: (columns, fits)


class _StopError(Exception):
    """Ends SciPy's iterations early."""


class Fits:
    """The fit that each level of one key belongs to. A fit's levels are consecutive."""

    def __init__(self, effects: FixedEffects, count: int) -> None:
        self.count = count
        self._bounds = np.searchsorted(effects.fits, np.arange(count + 1)) if count > 1 else None

    def reduce(self, function: np.ufunc, values: Floats) -> Floats:
        """Return the sum or maximum of each fit's values, or 0 if it has none: (columns, fits)."""
        if self._bounds is None:
            return np.asarray(function.reduce(values, axis=1, keepdims=True, initial=0))
        has_levels, found = np.diff(self._bounds) > 0, np.zeros((len(values), self.count))
        found[:, has_levels] = function.reduceat(values, self._bounds[:-1][has_levels], axis=1)
        return found

    def spread(self, values: Floats) -> Floats:
        """Return each level's value, from those of the fits."""
        return values if self._bounds is None else values.repeat(np.diff(self._bounds), axis=1)


class ReducedSystem:
    """The equations of these keys, whose rows have been sorted by the first."""

    def __init__(
        self, rows: SortedLevels, keys: Sequence[FixedEffects], fits: int, workers: int | None
    ) -> None:
        self._rows, self._keys, self._workers = rows, keys, workers
        self.fits = [Fits(effects, fits) for effects in keys]
        ends = np.cumsum([0, *(len(effects.table) for effects in keys[1:])]).tolist()
        self._codes = [slice(*pair) for pair in pairwise(ends)]  # of each key but the first
        least_rows = max(_FEWEST_ROWS_PER_PART, _ROWS_PER_LEVEL_IN_A_PART * rows.levels)
        parts = max(rows.rows // least_rows, 1 + (rows.rows >= 2 * _FEWEST_ROWS_PER_PART))
        self._parts = 1 << (parts.bit_length() - 1)
        self._preconditioners: dict[bool, Preconditioner] = {}
        self._roots: list[NDArray[np.int32]] = []  # of each code's component with the first key
        self.components = self._count_components(fits)

    def _count_components(self, fits: int) -> Integers:
        """Return `Absorbed.components`, and note the components that include the first key."""
        keys = self._keys
        counts = np.empty((len(keys), len(keys), fits), np.int64)
        for k, effects in enumerate(keys):
            counts[k, k] = effects.totals(effects.is_kept, fits)
        for first, second in combinations(range(len(keys)), 2):
            linked = [second, first] if first else [second]
            most_links = counts[linked, linked].sum() - np.count_nonzero(counts[0, 0])
            roots = self._rows.components(first, second, most_links)
            # A component's root is its least code, which is one of the earlier key's.
            k = first or second
            is_root = (roots == np.arange(len(roots)))[self._codes[k - 1]] & keys[k].is_kept
            counts[first, second] = counts[second, first] = keys[k].totals(is_root, fits)
            if not first:
                self._roots.append(roots[self._codes[second - 1]])
        return counts

    def null_vector_of_two(self) -> list[Floats]:
        """Return `FixedEffects.null_vector` for two keys, which numbers their components."""
        (roots,) = self._roots
        return [roots[self._rows.first_codes_of_groups()].astype(float), -roots.astype(float)]

    def solve(self, means: Sequence[Floats], start: Floats | None, is_weighted: bool) -> Solution:
        """Return effects that have these means, which must have a norm of about 1 in each fit.

        If `start` is given, the last column starts from those effects of each key but the first.
        """
        weights = np.concatenate([k.weights if is_weighted else k.counts for k in self._keys[1:]])
        weights, columns = weights[:, None], len(means[0])
        # Scaling by the levels' weights gives the residual a norm that weighs every row alike.
        scales = np.divide(1, np.sqrt(weights), out=np.zeros_like(weights), where=weights > 0)
        sums, effects = np.hstack(means[1:]).T * weights, np.zeros((len(weights), columns))
        if start is not None:
            effects[:, -1] = start
        first = np.zeros_like(means[0])

        def residuals() -> Floats:
            return (sums - self._multiply(effects, is_weighted, means[0], first)) * scales

        steps, iterations = self._iterate(residuals(), scales, is_weighted)
        effects += steps * scales
        squares = np.square(residuals()).T
        pairs = zip(self.fits[1:], self._codes, strict=True)
        norms = np.sqrt(sum(fits.reduce(np.add, squares[:, codes]) for fits, codes in pairs))
        # The error exceeds the residual by about the root of the condition number, to which the
        # number of iterations is proportional.
        errors = np.fmax(norms, _TOLERANCE / 100) * max(iterations / 10, 1) + 0 * norms
        return Solution([effects[codes].T for codes in self._codes], first, errors)

    def _multiply(
        self,
        effects: Floats,
        is_weighted: bool,
        offsets: Floats | None = None,
        means: Floats | None = None,
    ) -> Floats:
        """Return the matrix times `effects`, in their shape (levels, columns)."""
        levels, columns = effects.shape
        padded = np.zeros((levels, columns + -columns % PRODUCT_COLUMNS))
        padded[:, :columns] = effects
        out = np.zeros((self._parts, *padded.shape))
        job = ReducedProductJob(self._rows, padded, out, columns, is_weighted, offsets, means)
        pool.run(job, self._workers)
        return np.asarray(out.sum(axis=0)[:, :columns])

    @np.errstate(all="ignore")
    def _iterate(self, target: Floats, scales: Floats, is_weighted: bool) -> tuple[Floats, int]:
        """Return the best solution of the scaled equations, and how many iterations it took."""
        shape, inverse = target.shape, self._preconditioners.get(is_weighted)
        tolerance = _TOLERANCE * np.sqrt(shape[1] * self.fits[0].count)
        norms: list[float] = []
        latest, best, best_at = np.zeros(target.size), np.zeros(target.size), 0
        is_slow = False

        def multiply(flat: Floats) -> Floats:
            return (self._multiply(flat.reshape(shape) * scales, is_weighted) * scales).ravel()

        def note(flat: Floats) -> None:
            nonlocal latest
            latest = flat

        def precondition(flat: Floats) -> Floats:
            """Apply any preconditioner. This is also where each residual can be seen."""
            nonlocal best, best_at, is_slow
            step = len(norms)
            norms.append(float(np.sqrt(np.einsum("i,i", flat, flat))))
            if norms[step] < norms[best_at]:
                best, best_at = latest.copy(), step
            # Past its rounding, the residual of a singular system grows again.
            has_stalled = norms[best_at] < _NEAR_ROUNDING and step > 1.25 * best_at + 5
            is_slow = (
                not inverse and step > 2 and norms[step] > max(norms[step - 2] / 4, _NEAR_ROUNDING)
            )
            if has_stalled or is_slow or not np.isfinite(norms[step]):
                raise _StopError
            return inverse(flat.reshape(shape)).ravel() if inverse else flat

        square = target.size, target.size
        matrix, before = (LinearOperator(square, f, dtype=float) for f in (multiply, precondition))
        limits: dict[str, Any] = {"rtol": 0, "atol": tolerance, "maxiter": MOST_ITERATIONS}
        with suppress(_StopError):
            found, failure = cg(matrix, target.ravel(), M=before, callback=note, **limits)
            best = best if failure else found
        if is_slow:
            self._preconditioners[is_weighted] = self._preconditioner(scales, is_weighted)
            return self._iterate(target, scales, is_weighted)
        return best.reshape(shape), len(norms)

    def _preconditioner(self, scales: Floats, is_weighted: bool) -> Preconditioner:
        """Return an approximate inverse of each key's diagonal block of the scaled matrix."""
        inverses = []
        for k, codes in enumerate(self._codes, 1):
            is_small = k > 1 and codes.stop - codes.start <= _FEW_LEVELS
            if (
                not is_small
                and (block := self._block(k, scales[codes, 0], is_weighted)) is not None
            ):
                # The effect of one level of each component can stay 0, which makes the rest regular.
                free = np.flatnonzero(self._roots[k - 1] != np.arange(codes.start, codes.stop))
                inverses.append((codes, _inverse_of(block, free, self._rows.rows)))

        def apply(values: Floats) -> Floats:
            found = values.copy()
            for codes, inverse in inverses:
                found[codes] = inverse(values[codes])
            return found

        return apply

    def _block(self, k: int, scales: Floats, is_weighted: bool) -> Any:
        """Return key k's diagonal block of the scaled matrix, or None if that is not sparse."""
        levels, parts = len(scales), min(self._parts, 2)
        for spread in _EDGES_PER_LEVEL:
            slots = 1 << min(spread * levels, 2 * self._rows.rows + 1024).bit_length()
            pool.run(
                job := EdgesJob(self._rows, k, is_weighted, spread, slots, parts), self._workers
            )
            if not job.is_full:
                break
        else:
            return None
        edges, diagonal = job.edges(), np.arange(levels)
        low, high = (edges[end] - self._codes[k - 1].start for end in ("low", "high"))
        degrees = sum(np.bincount(end, edges["weight"], levels) for end in (low, high))
        entries = -edges["weight"] * scales[low] * scales[high]
        # A little more on the diagonal keeps rounding from making a pivot negative.
        entries = np.r_[entries, entries, degrees * np.square(scales) * (1 + 1e-13)]
        places = np.r_[low, high, diagonal], np.r_[high, low, diagonal]
        return sparse.csr_array((entries, places), shape=(levels, levels))


def _inverse_of(block: Any, free: NDArray[np.intp], rows: int) -> Preconditioner:
    """Return the solver for some levels of a sparse block, or else for just its diagonal.

    A factorisation fills in only the envelope of a matrix. So the ordering that makes that narrow
    also bounds its cost beforehand.
    """
    order = reverse_cuthill_mckee(block, symmetric_mode=True)
    order = order[np.isin(order, free, kind="table")]
    ordered = block[order][:, order]
    widths = np.arange(len(order)) - np.minimum.reduceat(ordered.indices, ordered.indptr[:-1])
    if not len(order) or np.square(widths, dtype=float).sum() > _FLOPS_PER_ROW * rows + _FREE_FLOPS:
        diagonal = block.diagonal()[:, None]
        factors = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
        return lambda values: values * factors
    factors = splu(ordered.T, "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def solve(values: Floats) -> Floats:
        found = np.zeros_like(values)
        found[order] = factors.solve(values[order])
        return found

    return solve
