"""Chooses the path that a problem takes, to solved fits or to a tally."""

from typing import Any

from .._base.limits import check_room
from .._input.choices import Model
from .._input.spans import Window
from .absorbing import gather_within
from .decay import faded_record
from .faults import check_enough_rows, check_status
from .line_array import BYTES_A_LINE
from .lines import solve_along, solve_groups, solve_line, sum_groups, sum_line
from .models import gather_records, solve_many, solve_records
from .problem import Problem
from .records import as_records
from .tally import Tally
from .windows import solve_windows


def solved(problem: Problem) -> Any:
    """A Solution, a LineArray or a ModelArray. A single fit raises if it is degenerate."""
    observed, terms, options, _, grid, groups, window, _ = problem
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


def tallied(problem: Problem, is_scored: bool = False) -> Tally:
    """Residuals that will be scored need more digits of a line than the contract asks."""
    observed, terms, options, layout, grid, groups, _, keys = problem
    if "absorb" in keys:
        records, absorbed = gather_within(problem)
        return Tally(records, terms, True, absorbed=absorbed)
    is_one_line = terms.kind == "line" and observed.y.values.ndim == 1
    if not is_one_line:
        records = gather_records(problem, True)
    elif groups:
        records = sum_groups(problem, groups, is_scored)
    else:
        records = as_records(sum_line(observed, options).record())
    if not grid:
        return Tally(records, terms, options.intercept)
    places = problem.places()
    records = records if places.flags.c_contiguous else records[places.ravel()]
    return Tally(records, terms, options.intercept, places.shape, layout, workers=options.workers)


def tallied_with_decay(problem: Problem, window: Window) -> Tally:
    record, decay = faded_record(problem, window)
    return Tally(record, problem.terms, problem.options.intercept, decay=decay)


def check_result_size(model: Model, stored: int, fits: int) -> None:
    """By the least that it could take, for fits that will be made a block at a time."""
    check_room(fits, BYTES_A_LINE if model.kind == "line" else 24 * (model.degree or stored) + 88)
