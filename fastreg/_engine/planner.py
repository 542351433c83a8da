"""The planner: the one table of kernels, and the choice among them.

The general kernel sums the moments of any model over any rows, and then solves them. Each entry of
`KERNELS` is a quicker way for some problems. It has a predicate, the gain that it was measured to
give, and a switch. `tests/engine/test_planner.py` holds every entry to the general kernel, and
`benchmarks/test_kernels.py` measures the gains.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from . import many_levels, shortcuts
from .covariance.lines import line_errors, suits_line_errors
from .covariance.scores import SORTED_CLUSTERS
from .dropped_columns import with_omissions
from .kernels import Kernel, even_windows, lines, models, windows
from .live_lines import LIVE_LINE
from .moments import Moments, solve_lines, solve_models
from .problem import Problem
from .solutions.line_array import LineArray
from .solutions.model_array import ModelArray


def _is_one_line(problem: Problem) -> bool:
    return problem.terms.kind == "line" and not problem.grid


def _are_lines_along_axis(problem: Problem) -> bool:
    if problem.terms.kind != "line" or problem.window:
        return False
    return not problem.groups or lines.has_many_series(problem)


def _are_lines_by_group(problem: Problem) -> bool:
    is_one_series = problem.observed.y.values.ndim == 1
    return problem.terms.kind == "line" and is_one_series and _are_groups(problem)


def _are_lines_in_row_windows(problem: Problem) -> bool:
    window = problem.window
    if not window or problem.terms.kind != "line":
        return False
    return bool(window.rows) and not (problem.groups or window.is_timed or window.decays)


def _are_groups(problem: Problem) -> bool:
    return problem.groups is not None and not problem.window


def _are_models_solved_directly(problem: Problem) -> bool:
    if problem.terms.kind == "line" or problem.window:
        return False
    return not LONG_GROUPS.is_usable_for(problem)


def _are_small_models_by_group(problem: Problem) -> bool:
    return _are_models_solved_directly(problem) and models.suits_scattered(problem)


def _are_models_of_shared_x(problem: Problem) -> bool:
    return _are_models_solved_directly(problem) and models.shares_predictors(problem)


LONG_GROUPS = Kernel(
    "long_groups", models.accumulate_in_chunks, lambda p: models.chunk_count(p) > 1, gain=5.6
)

# Each returns the moments of every fit, or None if it finds that the values do not suit it.
_ACCUMULATORS: list[Kernel[[Problem], Moments | None]] = [
    Kernel("line_moments", lines.accumulate_line, _is_one_line, gain=6),
    Kernel("grouped_line_moments", lines.accumulate_groups, _are_lines_by_group, gain=3.8),
    LONG_GROUPS,
    Kernel("many_levels", many_levels.accumulate_by_level, many_levels.has_many_levels, gain=3.7),
]
# Each returns many solved fits, or None if it finds that the values do not suit it.
_SOLVERS: list[Kernel[[Problem], LineArray | ModelArray | None]] = [
    Kernel("grouped_lines", lines.solve_groups, _are_lines_by_group, gain=2.9),
    Kernel("axis_lines", lines.solve_along_axis, _are_lines_along_axis, gain=16),
    Kernel("rolling_lines", windows.solve_rolling_lines, _are_lines_in_row_windows, gain=1.6),
    Kernel("scattered_models", models.solve_scattered, _are_small_models_by_group, gain=1.5),
    Kernel("shared_x_models", models.solve_shared_x, _are_models_of_shared_x, gain=2.5),
    Kernel("segment_models", models.solve_segments, _are_models_solved_directly, gain=2),
]
# It returns the robust errors of lines, and says which need the general pass over the scores.
LINE_ERRORS = Kernel("line_errors", line_errors, suits_line_errors, gain=9.5)
# It takes the place of the whole pipeline, for windows that are shifted too.
EVEN_WINDOWS = Kernel(
    "even_windows", even_windows.solve_even_windows, even_windows.suits_even_windows, gain=6.3
)

_OTHERS = LINE_ERRORS, SORTED_CLUSTERS, EVEN_WINDOWS, LIVE_LINE
KERNELS = {k.name: k for k in (*shortcuts.ALL, *_ACCUMULATORS, *_SOLVERS, *_OTHERS)}


def accumulate_moments(problem: Problem) -> Moments:
    """Return the moments of each fit, in the core's order."""
    for kernel in _ACCUMULATORS:
        if kernel.is_usable_for(problem) and (moments := kernel.run(problem)) is not None:
            return moments
    return models.accumulate(problem)


def solve_many(problem: Problem) -> LineArray | ModelArray:
    """Return the solved fits of a problem that has several."""
    for kernel in _SOLVERS:
        if kernel.is_usable_for(problem) and (fits := kernel.run(problem)) is not None:
            break
    else:
        fits = windows.solve_windows(problem) if problem.window else solve_from_moments(problem)
    return with_omissions(fits, problem.terms) if isinstance(fits, ModelArray) else fits


def solve_from_moments(problem: Problem) -> LineArray | ModelArray:
    """Return many fits by the general way, which stores their moments and keeps every digit."""
    moments, terms, options = accumulate_moments(problem), problem.terms, problem.options
    if terms.kind == "line":
        return solve_lines(moments, terms, options, problem.layout, problem.in_fit_shape)
    rows, will_be_scored = problem.fit_rows(), problem.needs_all_digits
    return solve_models(moments, terms, options, rows, problem.layout, None, will_be_scored)


@contextmanager
def disabled(*names: str) -> Iterator[None]:
    """Switch these kernels off, in all threads, for the length of a test or a benchmark."""
    before = {name: KERNELS[name].is_enabled for name in names}
    for name in names:
        KERNELS[name].is_enabled = False
    try:
        yield
    finally:
        for name, was_enabled in before.items():
            KERNELS[name].is_enabled = was_enabled
