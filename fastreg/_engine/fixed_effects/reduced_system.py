"""Solves the normal equations of several fixed effects, with the largest key eliminated.

SciPy's conjugate gradients solve for all the variables at once, and the core multiplies by the
matrix. If the keys are badly connected, that converges slowly, and a preconditioner is made.

The matrix is singular, but the equations are consistent, and any solution gives the same demeaned
rows. Arrays have the shape (columns, levels), or (columns, fits), unless another is stated.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg

from ..._base import pool
from ..._base.blas import one_blas_thread
from ..._base.errors import FitError
from ..._base.machine import aligned_zeros
from ..._core import PRODUCT_COLUMNS, ReducedProductJob, SortedLevels, add_to_means, centre_means
from ..._data.column import Integers
from ..._model.variables import Floats
from .preconditioner import Inverse, Key, block_jacobi
from .table import FixedEffects

MOST_ITERATIONS = 20_000
NOT_CONVERGED = (
    "the solve for the fixed effects has not converged. Their keys are too weakly connected, or "
    "the weights span too wide a range"
)

_TOLERANCE = 1e-13  # of the residual, relative to the norm of the level means
_NEAR_ROUNDING = 1e-10  # Below this, a residual that stops falling has reached its rounding.
_ENOUGH = 1e-8  # Below this, iterations that make no progress leave the rest to the next solve.
_MOST_LEFT = 1e-4  # A solve that leaves this share of the error has not converged.
_ROUNDING_OF_MEANS = 1e-27  # relative to the values that were summed
_NARROW_WEIGHTS = 1e4  # the ratio of the greatest to the least
_FEWEST_ROWS_PER_PART, _ROWS_PER_LEVEL_IN_A_PART = 1 << 15, 48


class _StopError(Exception):
    """Ends SciPy's iterations early."""


class ReducedSystem:
    """The equations of these keys, whose rows have been sorted by the first."""

    def __init__(
        self, rows: SortedLevels, keys: Sequence[FixedEffects], fits: int, workers: int | None
    ) -> None:
        self._rows, self._keys, self._workers = rows, keys, workers
        self._bounds = [effects.bounds(fits) for effects in keys]  # of each fit's levels
        ends = np.cumsum([0, *(len(effects.table) for effects in keys[1:])]).tolist()
        self._codes = [slice(*pair) for pair in pairwise(ends)]  # of each key but the first
        self._fits = np.concatenate([effects.fits for effects in keys[1:]])  # of each code
        least_rows = max(_FEWEST_ROWS_PER_PART, _ROWS_PER_LEVEL_IN_A_PART * rows.levels)
        parts = max(rows.rows // least_rows, 1 + (rows.rows >= 2 * _FEWEST_ROWS_PER_PART))
        self._parts = 1 << (parts.bit_length() - 1)
        self._memory: Floats = np.empty(0)  # for the products, which fresh pages would slow
        self._inverses: dict[bool, Inverse] = {}  # with the weights, and without them
        self._roots: list[NDArray[np.int32]] = []  # of each code's component with the first key
        self.range_of_weights = rows.range_of_weights()
        self.components = self._count_components(fits)
        self.null_vector: list[Floats] = []  # It is known once any effects have been added.

    def _count_components(self, fits: int) -> Integers:
        """Return `Absorbed.components`, and note the components that include the first key."""
        keys, are_kept = self._keys, [effects.is_kept for effects in self._keys]
        counts = np.empty((len(keys), len(keys), fits), np.int64)
        for k, effects in enumerate(keys):
            counts[k, k] = effects.totals(are_kept[k], fits)
        for first, second in combinations(range(len(keys)), 2):
            linked = [second, first] if first else [second]
            most_links = counts[linked, linked].sum() - np.count_nonzero(counts[0, 0])
            roots = self._rows.components(first, second, most_links)
            # A component's root is its least code, which is one of the earlier key's.
            k = first or second
            is_root = (roots == np.arange(len(roots)))[self._codes[k - 1]] & are_kept[k]
            counts[first, second] = counts[second, first] = keys[k].totals(is_root, fits)
            if not first:
                self._roots.append(roots[self._codes[second - 1]])
        return counts

    def add_effects(
        self, means: Sequence[FixedEffects], is_weighted: bool, row_norms: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Add to the keys' tables the effects that explain these level means.

        At first the means are those tables themselves, which the effects then replace. Later they
        are those of demeaned rows, whose norms must be given. Return the norms of the means, and
        of the error that is left. All norms have the shape (fits, variables).
        """
        keys, fits, is_first = self._keys, self.components.shape[2], row_norms is None
        variables = keys[0].means.shape[1]
        # A null vector does not depend on the weights, but a very light row would hardly constrain
        # it. Unless there may be one, it is found as one more column.
        shares_solve = is_first and len(keys) > 2 and self.range_of_weights < _NARROW_WEIGHTS
        columns = [np.zeros((variables + shares_solve, len(own.table))) for own in keys]

        # Each fit's columns are centred and scaled, so that neither offsets nor units cost digits.
        last, totals = means[-1], means[-1].totals(means[-1].weights, fits)
        shares = last.weights / np.where(totals > 0, totals, 1)[last.fits]
        centres = np.array([last.totals(own * shares, fits) for own in last.means["nearest"].T])
        each = zip(means, self._bounds, columns, strict=True)
        norms = np.hypot.reduce([centre_means(own.table, b, centres, out) for own, b, out in each])
        # The means' rounding makes the equations inconsistent, so it must be below the tolerance.
        summed = np.abs(centres) * np.sqrt(totals) if row_norms is None else row_norms.T
        scales = np.maximum(norms, summed * (_ROUNDING_OF_MEANS / _TOLERANCE))
        scales[scales == 0] = 1
        for own, out in zip(keys, columns, strict=True):
            out[:variables] *= 1 / scales if fits == 1 else (1 / scales)[:, own.fits]

        steps, errors = self._solve(columns, is_weighted, shares_solve, is_first)
        if is_first:
            for own in keys[1:]:
                own.means[...] = 0, 0
            if not (shares_solve and errors.max() < _NEAR_ROUNDING):
                self._find_null_vector()
        else:
            for half in ("nearest", "rest"):
                add_to_means(
                    keys[0].table, self._bounds[0], np.ones_like(scales), means[0].means[half].T
                )
        for k, own in enumerate(keys):
            add_to_means(own.table, self._bounds[k], scales if k else -scales, steps[k])
        return norms.T, (scales * errors[:variables] * (norms > 0)).T

    def _find_null_vector(self) -> None:
        """Set `null_vector`. That of two keys numbers their components."""
        if len(self._keys) == 2:
            roots = self._roots[0].astype(float)
            self.null_vector = [roots.take(self._rows.first_codes_of_groups()), -roots]
        else:
            self._solve([np.zeros((1, len(own.table))) for own in self._keys], False, True)

    def _solve(
        self,
        means: Sequence[Floats],
        is_weighted: bool,
        finds_null_vector: bool,
        may_give_up: bool = False,
    ) -> tuple[list[Floats], Floats]:
        """Return effects that have these means, whose norms must be about 1, and their errors.

        For the first key, it returns what must be subtracted from its means to give its effects.

        With `finds_null_vector`, the last column's means are 0, and its effects start at random.
        They end as a random vector of the null space, to which a combination of levels that is
        not identified is almost surely not orthogonal.

        The first solve `may_give_up`, since it cannot yet tell whether means are only rounding.
        """
        fits = self.components.shape[2]
        weights = np.concatenate([k.weights if is_weighted else k.counts for k in self._keys[1:]])
        # Scaling by the levels' weights gives the residual a norm that weighs every row alike.
        roots = np.sqrt(weights)[:, None]
        scales = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
        sums = np.hstack(means[1:]).T * weights[:, None]
        effects, first = np.zeros(sums.shape), np.zeros(means[0].shape)
        sizes = np.sqrt(np.bincount(self._fits, weights, fits).clip(1))
        if finds_null_vector:
            start = np.random.default_rng(0).standard_normal(len(effects))
            effects[:, -1] = start / sizes[self._fits]

        def residuals() -> Floats:
            product = self._multiply(effects, is_weighted, means[0], first)
            return np.asarray((sums - product) * scales)

        with one_blas_thread():
            steps, iterations = self._iterate(residuals(), scales, is_weighted, may_give_up)
        effects += steps * scales
        norms = np.sqrt([np.bincount(self._fits, own, fits) for own in np.square(residuals()).T])
        # The error exceeds the residual by about the root of the condition number, to which the
        # number of iterations is proportional.
        errors = np.maximum(norms, _TOLERANCE / 100) * max(iterations / 10, 1)
        if not (errors < (np.inf if may_give_up else _MOST_LEFT)).all():
            raise FitError(NOT_CONVERGED)
        found = [first, *(effects[codes].T for codes in self._codes)]
        if finds_null_vector:
            pairs = zip(self._keys, found, strict=True)
            self.null_vector = [
                own[-1] * (sizes if fits == 1 else sizes[k.fits]) for k, own in pairs
            ]
            self.null_vector[0] *= -1
        return found, errors

    def _multiply(
        self,
        effects: Floats,
        is_weighted: bool,
        offsets: Floats | None = None,
        means: Floats | None = None,
    ) -> Floats:
        """Return the matrix times `effects`, in their shape (levels, columns)."""
        levels, columns = effects.shape
        blocks = [slice(j, j + PRODUCT_COLUMNS) for j in range(0, columns, PRODUCT_COLUMNS)]
        if self._memory.shape != (shape := (1 + self._parts, len(blocks), levels, PRODUCT_COLUMNS)):
            self._memory = aligned_zeros(shape)
        padded, out = self._memory[0], self._memory[1:]
        for own, block in zip(padded, blocks, strict=True):
            own[:, : min(columns - block.start, PRODUCT_COLUMNS)] = effects[:, block]
        job = ReducedProductJob(self._rows, padded, out, columns, is_weighted, offsets, means)
        pool.run(job, self._workers)
        return np.asarray(out.sum(axis=0).swapaxes(0, 1).reshape(levels, -1)[:, :columns])

    @np.errstate(all="ignore")
    def _iterate(
        self, target: Floats, scales: Floats, is_weighted: bool, may_give_up: bool
    ) -> tuple[Floats, int]:
        """Return the best solution of the scaled equations, and how many iterations it took.

        The target and the solution have the shape (levels, columns).
        """
        shape, inverse = target.shape, self._inverses.get(is_weighted)
        factors = np.broadcast_to(scales, shape).copy()
        norms: list[float] = []
        latest, best, best_at = np.zeros(target.size), np.zeros(target.size), 0
        is_slow = False

        def multiply(flat: Floats) -> Floats:
            return (self._multiply(flat.reshape(shape) * factors, is_weighted) * factors).ravel()

        def note(flat: Floats) -> None:
            nonlocal latest
            latest = flat

        def precondition(flat: Floats) -> Floats:
            """Apply any preconditioner. This is also where each residual can be seen."""
            nonlocal best, best_at, is_slow
            step = len(norms)
            norms.append(float(np.linalg.norm(flat)))
            if norms[step] < norms[best_at]:
                best, best_at = latest.copy(), step
            # Past its rounding, the residual of a singular system grows again.
            has_stalled = norms[best_at] < _NEAR_ROUNDING and step > 1.25 * best_at + 5
            has_stalled |= (may_give_up or norms[best_at] < _ENOUGH) and step > 2 * best_at + 50
            is_slow = (
                not inverse
                and step > 1
                and norms[step] > max(norms[step - 1] / 2.5, _NEAR_ROUNDING)
            )
            if has_stalled or is_slow or not np.isfinite(norms[step]):
                raise _StopError
            return inverse(flat.reshape(shape)).ravel() if inverse else flat

        square = target.size, target.size
        matrix, before = (LinearOperator(square, f, dtype=float) for f in (multiply, precondition))
        tolerance = _TOLERANCE * np.sqrt(shape[1] * self.components.shape[2])
        limits: dict[str, Any] = {"rtol": 0, "atol": tolerance, "maxiter": MOST_ITERATIONS}
        with suppress(_StopError):
            found, failure = cg(matrix, target.ravel(), M=before, callback=note, **limits)
            best = best if failure else found
        if is_slow:
            keys = [
                Key(own, scales[own, 0], roots)
                for own, roots in zip(self._codes, self._roots, strict=True)
            ]
            self._inverses[is_weighted] = block_jacobi(self._rows, keys, is_weighted, self._workers)
            return self._iterate(target, scales, is_weighted, may_give_up)
        return best.reshape(shape), len(norms)
