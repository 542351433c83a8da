"""Absorbs fixed effects from rows in memory: several keys, many fits or repeated rows.

One key's effects are its means. Those of several are solved for in float64, which leaves an error
of about 1e-13 of their size. If the demeaned rows are so small or so collinear that this matters,
the effects of what is left are solved for in turn. That is iterative refinement, with exact
residuals, and so each round gains about as many digits again.
"""

import numpy as np
from numpy.typing import NDArray

from ..._base import pool
from ..._base.errors import FitError
from ..._base.machine import check_memory
from ..._core import (
    ROW_MISSING,
    FixedEffectMeans,
    ModelJob,
    SegmentsJob,
    SortedLevels,
    count_rows,
    moments_size,
)
from ..._model.variables import Floats
from ..kernels.models import run_passes
from ..moments import Moments, fields_of_moments
from ..problem import Problem
from .levels import Levels
from .table import Absorbed, FixedEffects
from .within import (
    DOUBLE_DOUBLE_ROUNDING,
    check_identified,
    norm_exponents,
    squares_of,
    squares_of_means,
    with_grand_means,
)

_MOST_ROUNDS = 8
_MOST_ERROR = 1e-11  # in any combination of the demeaned variables, relative to its own size
_ALWAYS_REFINED = 1 << 15  # With fewer rows, a second round costs little, and gives every digit.
_WIDE_WEIGHTS = 1e8  # A row this much lighter than another has little say in a norm.


def needs_joint_solve(problem: Problem) -> bool:
    """Return whether a problem has fixed effects that could not be summed a chunk at a time."""
    keys = len(problem.keys.get("absorb", ()))
    return keys > 1 or (keys == 1 and (problem.grid is not None or problem.counts is not None))


def absorb(problem: Problem) -> tuple[Problem, Moments, Absorbed]:
    """Return the problem without its singletons, each fit's moments to solve, and the effects."""
    levels = Levels(problem)
    problem, summed = levels.without_singletons(problem)
    effects, rows, notes = summed
    del summed
    if needs_leverages := bool(rows) and problem.spec.covariance.kind in ("HC2", "HC3"):
        from . import leverage

        leverage.check_size(problem, effects)
    means = effects[-1]._replace(table=effects[-1].table.copy()) if rows else effects[0]
    if rows and rows.rows:
        absorbed, within, sizes = _solve_and_refine(problem, levels, effects, rows)
    else:  # There is one key, or else no row is left.
        within, sizes = _demeaned_moments(problem, levels.subtracting(effects)), None
        counts = Absorbed.of_one_key(effects[0], problem.fits).components
        absorbed = Absorbed(tuple(effects), np.tile(counts, (len(effects), len(effects), 1)))
    del rows

    given = np.argsort(levels.order)
    absorbed = Absorbed(
        tuple(absorbed.effects[k] for k in given), absorbed.components[np.ix_(given, given)]
    )
    moments, terms, is_absorbed = with_grand_means(within, means, problem.terms, sizes)
    if not (problem.grid or count_rows(moments)[1] & ~(ROW_MISSING * problem.options.omits)):
        check_identified(moments, absorbed, terms, is_absorbed)
    if needs_leverages:
        leverages = leverage.leverages_of_effects(problem, levels.groups, effects, notes == 0)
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
    problem: Problem, levels: Levels, effects: list[FixedEffects], rows: SortedLevels
) -> tuple[Absorbed, Moments, Floats]:
    """Turn the tables of means into effects, and return them with the demeaned rows' moments.

    Last comes the norm of the variables' level means, in the shape (fits, variables).
    """
    from .reduced_system import NOT_CONVERGED, ReducedSystem  # SciPy's solvers are slow to import.

    system = ReducedSystem(rows, effects, problem.fits, problem.options.workers)
    is_weighted = problem.observed.weights is not None
    is_rough = problem.rows < _ALWAYS_REFINED or system.range_of_weights > _WIDE_WEIGHTS
    sizes, errors = system.add_effects(effects, is_weighted)
    for _ in range(_MOST_ROUNDS):
        within = _demeaned_moments(problem, levels.subtracting(effects))
        fields = fields_of_moments(within, sizes.shape[1])
        if not is_rough and _is_accurate(fields, sizes, errors):
            break
        left = levels.sum(problem, less=effects).effects
        norms = np.sqrt(squares_of(fields).clip(0) + squares_of_means(fields))
        errors = system.add_effects(left, is_weighted, np.ldexp(norms, norm_exponents(fields)))[1]
        is_rough = False
    else:
        raise FitError(NOT_CONVERGED)
    pairs = enumerate(zip(effects, system.null_vector, strict=True))
    solved = tuple(own._replace(null_vector=v, has_grand_means=not k) for k, (own, v) in pairs)
    return Absorbed(solved, system.components), within, sizes


@np.errstate(all="ignore")
def _is_accurate(fields: NDArray[np.void], sizes: Floats, errors: Floats) -> bool:
    """Return whether errors of these norms in the demeaned variables are too small to matter.

    They are if they are far below every combination of those variables, among them the residuals,
    or else below the rounding of the variables before they were demeaned.
    """
    variables = sizes.shape[1]
    sizes, errors = np.ldexp([sizes, errors], -norm_exponents(fields))
    norms = np.sqrt(squares_of(fields).clip(0))
    is_rounding = errors <= DOUBLE_DOUBLE_ROUNDING / 100 * (sizes + norms)
    is_counted = (norms > 0) & ~(is_rounding & (norms <= DOUBLE_DOUBLE_ROUNDING * sizes))
    first, second = np.tril_indices(variables)
    scales = np.where(is_counted, 1 / norms, 0)
    correlations = np.zeros((len(fields), variables, variables))
    correlations[:, first, second] = fields["products"]["hi"] * scales[:, first] * scales[:, second]
    correlations[:, np.arange(variables), np.arange(variables)] = 1
    least = np.sqrt(np.linalg.eigvalsh(correlations)[:, :1].clip(1e-16))
    return bool((is_rounding | (errors <= _MOST_ERROR * least * norms)).all())
