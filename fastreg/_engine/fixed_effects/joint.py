"""Absorbs fixed effects from rows in memory: several keys, many fits or repeated rows.

One key's effects are its means. Those of several are solved for in float64, which leaves an error
of about 1e-13 of their size. If the demeaned rows are so small or so collinear that this matters,
the effects of what is left are solved for in turn. That is iterative refinement, with exact
residuals, and so each round gains about as many digits again.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._base import pool
from ..._base.errors import FitError
from ..._base.machine import check_memory
from ..._core import (
    ROW_MISSING,
    FixedEffectMeans,
    ModelJob,
    SegmentsJob,
    add_to_means,
    count_rows,
    moments_size,
)
from ..._model.variables import Floats
from ..kernels.models import run_passes
from ..moments import Moments, fields_of_moments
from ..problem import Problem
from .levels import Levels, Summed
from .table import Absorbed, FixedEffects
from .within import (
    DOUBLE_DOUBLE_ROUNDING,
    check_identified,
    in_scaled_units,
    squares_of,
    with_grand_means,
)

if TYPE_CHECKING:
    from .reduced_system import ReducedSystem

_MOST_ROUNDS = 8
_MOST_ERROR = 1e-11  # in any combination of the demeaned variables, relative to its own size
_LEAST_PROGRESS = 1e-4  # A round that leaves more of the error than this has not converged.
_ALWAYS_REFINED = 1 << 15  # With fewer rows, a second round costs little, and gives every digit.
_WIDE_WEIGHTS = 1e8  # A level this much lighter than another has little say in a norm.
_NOT_CONVERGED = (
    "the solve for the fixed effects has not converged. Their keys are too weakly connected, or "
    "the weights span too wide a range"
)


def needs_joint_solve(problem: Problem) -> bool:
    """Return whether a problem has fixed effects that could not be summed a chunk at a time."""
    keys = len(problem.keys.get("absorb", ()))
    return keys > 1 or (keys == 1 and (problem.grid is not None or problem.counts is not None))


def absorb(problem: Problem) -> tuple[Problem, Moments, Absorbed]:
    """Return the problem without its singletons, each fit's moments to solve, and the effects."""
    levels = Levels(problem)
    problem, summed = levels.without_singletons(problem)
    effects, sizes = summed.effects, None
    means = effects[-1]._replace(table=effects[-1].table.copy()) if summed.rows else effects[0]
    if summed.rows and summed.rows.rows:
        from .reduced_system import ReducedSystem  # SciPy's sparse solvers are slow to import.

        system = ReducedSystem(summed.rows, effects, problem.fits, problem.options.workers)
        effects, within, sizes = _solve_and_refine(problem, levels, summed, system)
        components = system.components
    else:
        within = _demeaned_moments(problem, levels.subtracting(effects))
        components = Absorbed.of_one_key(effects[0], problem.fits).components
        components = np.tile(components, (len(effects), len(effects), 1))

    given = np.argsort(levels.order)
    absorbed = Absorbed(tuple(effects[k] for k in given), components[np.ix_(given, given)])
    moments, terms, is_absorbed = with_grand_means(within, means, problem.terms, sizes)
    if not (problem.grid or count_rows(moments)[1] & ~(ROW_MISSING * problem.options.omits)):
        check_identified(moments, absorbed, terms, is_absorbed)
    if len(effects) > 1 and problem.spec.covariance.kind in ("HC2", "HC3"):
        from .leverage import leverages_of_effects

        leverages = leverages_of_effects(problem, levels.groups, effects, summed.notes == 0)
        absorbed = absorbed._replace(leverages=leverages)
    return problem.with_attributes(terms=terms), moments, absorbed


def _demeaned_moments(problem: Problem, effects: FixedEffectMeans) -> Moments:
    """Return each fit's moments of its rows less their effects."""
    form, workers = problem.form(), problem.options.workers
    if not problem.grid:
        job = ModelJob(form, problem.observed.sources(), True, False, effects)
        return run_passes(job, workers)
    check_memory(problem.fits, moments_size(form))
    moments = np.empty((problem.fits, moments_size(form)), np.uint8)
    sources, segments = problem.rows_first.sources(), problem.segments()
    pool.run(SegmentsJob(form, sources, segments, None, moments, None, effects), workers)
    return moments


def _solve_and_refine(
    problem: Problem, levels: Levels, summed: Summed, system: "ReducedSystem"
) -> tuple[list[FixedEffects], Moments, Floats]:
    """Turn the tables of means into effects, and return them with the demeaned rows' moments.

    Last comes the norm of the variables' level means, in the shape (fits, variables).
    """
    effects, is_weighted = summed.effects, problem.observed.weights is not None
    # The null vector does not depend on the weights, and without them it can share the first solve.
    shares_solve = len(effects) > 2 and not is_weighted
    sizes, errors, null_vector = _add_effects(system, effects, effects, shares_solve)
    if len(effects) == 2:
        null_vector = system.null_vector_of_two()
    elif not shares_solve:
        null_vector = _solve(
            system, effects, [np.zeros((0, len(own.table))) for own in effects], True, False
        )[2]

    is_rough = problem.rows < _ALWAYS_REFINED or (
        is_weighted and any(map(_has_wide_weights, effects))
    )
    for _ in range(_MOST_ROUNDS):
        if not is_rough:
            within = _demeaned_moments(problem, levels.subtracting(effects))
            if _is_accurate(within, effects[-1], sizes, errors):
                break
        left = levels.sum(problem, less=effects).effects
        errors, is_rough = _add_effects(system, effects, left, False)[1], False
    else:
        raise FitError(_NOT_CONVERGED)
    pairs = enumerate(zip(effects, null_vector, strict=True))
    return (
        [own._replace(null_vector=v, has_grand_means=not k) for k, (own, v) in pairs],
        within,
        sizes,
    )


def _has_wide_weights(effects: FixedEffects) -> bool:
    weights = effects.weights[effects.is_kept]
    return bool(weights.max() / _WIDE_WEIGHTS > weights.min())


@np.errstate(all="ignore")
def _add_effects(
    system: "ReducedSystem",
    effects: Sequence[FixedEffects],
    means: Sequence[FixedEffects],
    finds_null_vector: bool,
) -> tuple[Floats, Floats, list[Floats]]:
    """Add to the `effects` those that explain these level `means`, or replace the means by them.

    Return the norms of the means and of the error that is left, each in the shape (fits,
    variables), and any null vector.
    """
    # Each fit's columns are centred and scaled, so that neither offsets nor units cost digits.
    last, fits = means[-1], system.fits
    shares = last.weights / fits[-1].spread(fits[-1].reduce(np.add, last.weights[None]))
    centres = fits[-1].reduce(np.add, last.means["nearest"].T * np.nan_to_num(shares))
    columns, norms = [], np.zeros_like(centres)
    for own, of in zip(means, fits, strict=True):
        column = np.subtract(own.means["nearest"].T, of.spread(centres), order="C")
        column += own.means["rest"].T
        columns.append(column)
        weighted = abs(column) * np.sqrt(own.weights)
        largest = of.reduce(np.maximum, weighted)
        weighted /= of.spread(np.where(largest > 0, largest, 1))
        norms = np.hypot(
            norms, largest * np.sqrt(of.reduce(np.add, np.square(weighted, out=weighted)))
        )
    scales = np.where(norms > 0, norms, 1)
    for column, of in zip(columns, fits, strict=True):
        column /= of.spread(scales)

    steps, errors, null_vector = _solve(system, effects, columns, finds_null_vector, True)
    if means is effects:
        for own in effects[1:]:
            own.means[...] = 0, 0
    else:
        for half in ("nearest", "rest"):
            add_to_means(effects[0].table, means[0].means[half].T)
    for own, step, of in zip(effects, steps, fits, strict=True):
        add_to_means(own.table, step * of.spread(scales))
    return norms.T, (norms * errors).T, null_vector


def _solve(
    system: "ReducedSystem",
    effects: Sequence[FixedEffects],
    means: list[Floats],
    finds_null_vector: bool,
    is_weighted: bool,
) -> tuple[list[Floats], Floats, list[Floats]]:
    """Return each key's effects, less the first key's means, their errors, and any null vector.

    Random effects, less the solution that explains their sum, are a random vector of the null
    space. A combination of levels that is not identified is almost surely not orthogonal to it.
    """
    start, count = None, len(means[0])
    if finds_null_vector:
        rows = [
            of.spread(of.reduce(np.add, own.counts[None]))[0]
            for own, of in zip(effects, system.fits, strict=True)
        ]
        roots = [
            np.sqrt(np.broadcast_to(n, len(own.table)).clip(1))
            for n, own in zip(rows, effects, strict=True)
        ]
        start = np.random.default_rng(0).standard_normal(sum(map(len, roots[1:]))) / np.hstack(
            roots[1:]
        )
        means = [np.vstack([own, np.zeros(own.shape[1])]) for own in means]
    others, first, errors = system.solve(means, start, is_weighted)
    if not (errors < _LEAST_PROGRESS).all():
        raise FitError(_NOT_CONVERGED)
    found = [np.negative(first, out=first), *others]
    null_vector = (
        [own[-1] * root for own, root in zip(found, roots, strict=True)]
        if finds_null_vector
        else []
    )
    return [own[:count] for own in found], errors[:count], null_vector


@np.errstate(all="ignore")
def _is_accurate(within: Moments, effects: FixedEffects, sizes: Floats, errors: Floats) -> bool:
    """Return whether errors of these norms in the demeaned variables are too small to matter.

    They are if they are far below every combination of those variables, among them the residuals,
    or else below the rounding of the variables before they were demeaned.
    """
    variables = sizes.shape[1]
    fields = fields_of_moments(within, variables)
    sizes, errors = in_scaled_units(sizes, fields), in_scaled_units(errors, fields)
    norms = np.sqrt(squares_of(fields).clip(0))
    is_rounding = errors <= DOUBLE_DOUBLE_ROUNDING / 100 * (sizes + norms)
    is_counted = (norms > 0) & ~(is_rounding & (norms <= DOUBLE_DOUBLE_ROUNDING * sizes))
    first, second = np.tril_indices(variables)
    scales = np.where(is_counted, 1 / norms, 0)
    correlations = np.zeros((len(within), variables, variables))
    correlations[:, first, second] = fields["products"]["hi"] * scales[:, first] * scales[:, second]
    correlations[:, np.arange(variables), np.arange(variables)] = 1
    least = np.sqrt(np.linalg.eigvalsh(correlations)[:, :1].clip(1e-16))
    return bool((is_rounding | (errors <= _MOST_ERROR * least * norms)).all())
