"""Chooses the path that a problem takes, to solved fits or to a tally."""

from typing import Any

from .._base.limits import check_room
from .._core import count_rows
from .._model.choices import Model
from .._model.window import Window
from .absorbing import gather_within
from .aggregate import Aggregate
from .decay import faded_record
from .faults import check_enough_rows, check_status
from .lines import solve_along, solve_groups, solve_line, sum_groups, sum_line
from .log_sigmas import sum_log_sigmas
from .lost_digits import least_size
from .models import gather_records, solve_many, solve_records
from .problem import Problem
from .records import as_records
from .solutions.line_array import BYTES_A_LINE
from .windows import solve_windows


def solved(problem: Problem) -> Any:
    """A Solution, a LineArray or a ModelArray. A single fit raises if it is degenerate."""
    observed, terms, options, _, grid, groups, window, *_ = problem
    if grid and window:
        return solve_windows(problem, grid, window)
    if terms.kind != "line":
        if grid:
            return solve_many(problem, grid)
        # Before the products of thousands of columns are given memory.
        check_enough_rows(len(observed.y.values), terms.names, options.intercept)
        return solve_records(gather_records(problem, False), terms, options)
    if not grid:
        solution = solve_line(observed, options)
        check_status(solution.status, solution.n, options.intercept)
        return solution
    if not groups:
        return solve_along(problem, grid)
    if len(grid.shape) == 1:
        return solve_groups(problem, groups)
    return tallied(problem).solved(options)


def tallied(problem: Problem, is_scored: bool = False) -> Aggregate:
    """Residuals that will be scored need more digits of a line than the contract asks."""
    observed, terms, options, layout, grid, groups, _, keys, _ = problem
    fixed_effects, is_one_line = None, terms.kind == "line" and observed.y.values.ndim == 1
    if "absorb" in keys:
        records, fixed_effects = gather_within(problem)
    elif not is_one_line:
        records = gather_records(problem, True)
    elif groups:
        records = sum_groups(problem, groups, is_scored)
    else:
        records = as_records(sum_line(observed, options).moments())
    logs = None
    if observed.weights and observed.weights.is_sigma:
        logs = sum_log_sigmas(problem, count_rows(records)[0])
    least = least_size(observed.y) if problem.is_part else None
    aggregate = Aggregate(
        records,
        terms,
        options.intercept,
        fixed_effects=fixed_effects,
        log_sigmas=logs,
        least_y=least,
    )
    if not grid:
        return aggregate
    places = problem.places()
    aggregate = aggregate._replace(shape=places.shape, layout=layout, workers=options.workers)
    if places.flags.c_contiguous:
        return aggregate
    order = places.ravel()
    return aggregate._replace(
        records=records[order], log_sigmas=None if logs is None else logs[order]
    )


def tallied_with_decay(problem: Problem, window: Window) -> Aggregate:
    record, decay = faded_record(problem, window)
    least = least_size(problem.observed.y)
    return Aggregate(record, problem.terms, problem.options.intercept, decay=decay, least_y=least)


def check_result_size(model: Model, stored: int, fits: int) -> None:
    """By the least that it could take, for fits that will be made a block at a time."""
    check_room(fits, BYTES_A_LINE if model.kind == "line" else 24 * (model.degree or stored) + 88)
