"""Finds fits that only look exact, because a vast value of y has swamped the other rows.

Sums hold 32 digits, so residuals below 1e-15 of y's spread vanish from the sum of squares, and
terms below 1e-30 of it vanish altogether. That is harmless if the fit is exact but for rounding.
It is not if the spread comes from a fill value such as 1e37 that some predictor accounts for.
The sums are the same in both cases, so a fit whose sum of squares is 0 is checked against its rows.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.errors import Status
from .._core import (
    SAMPLED_ROWS,
    TINY,
    Field,
    MagnitudesJob,
    Solution,
    least_sampled_size,
)
from .._data.column import Booleans, Column
from .._model.factors import usable_row_filter
from .._model.observations import Observations
from .._model.terms import Terms
from .._model.variables import Floats, Variable
from .moments import Fits, Moments, fields_of_moments
from .problem import Problem
from .solutions.line_array import LineArray
from .solutions.model_array import ModelArray

_LARGE = 1e-3  # of y's spread; values between TINY and this show that the sizes are continuous
_ROUNDING = 1e-11  # of a row's own terms, which is what the coefficients of many fits allow
_BELOW_ROUNDING = 1e-24  # of y's spread; the rounding of its large values leaves greater residuals
_LEAST_TERM = 1e-22  # of y's spread; a coefficient with so small a term has about 10 digits
_VAST = 1e15  # a spread of y beyond this suggests a fill value
_NEGLIGIBLE = 1e-18  # of y's spread; float64 cannot add so small a value to a large one
_FITS_AT_ONCE = 2048


class _Suspects(NamedTuple):
    """The numbers of some fits that look exact, each with a row for each fit."""

    n: Floats
    spread: Floats  # √(syy / n)
    estimates: Floats  # with the intercept first


def least_size(y: Column) -> float:
    """Return the least size among the nonzero values in a sample of y's rows."""
    if y.values.ndim > 1:
        y = y.viewed(lambda a: a.flat[:: a.size // SAMPLED_ROWS + 1])
    return least_sampled_size(y.source())


def check_against_rows(problem: Problem, fits: Fits) -> Fits:
    """Return the fits, in which any that lost digits has the status `DIGITS_LOST`."""
    # A line that fits exactly always stores the low halves of its numbers.
    if isinstance(fits, LineArray) and not fits.has_low_halves:
        return fits
    # For windows, reading y again is quicker than reading every fit.
    if problem.window and not spans_vast_range(problem):
        return fits
    if (is_exact := _look_exact(fits)) is False:
        return fits
    indexes = np.flatnonzero(is_exact)
    if not (len(indexes) and (problem.window or spans_vast_range(problem))):
        return fits
    is_lost = np.zeros(getattr(fits, "shape", ()), bool)
    suspects, rows = _suspects(fits, problem.terms, indexes), _Rows(problem, is_lost.shape)
    for start in range(0, len(indexes), _FITS_AT_ONCE):
        some = np.s_[start : start + _FITS_AT_ONCE]
        batch = _Suspects._make(numbers[some] for numbers in suspects)
        sample = rows.sample(indexes[some], batch.n)
        is_lost.flat[indexes[some]] = _miss_small_rows(batch, *sample, problem)
    return _flag_lost_digits(is_lost, fits)


def check_against_moments(moments: Moments, least: float, terms: Terms, fits: Fits) -> Fits:
    """Return the fits, with `DIGITS_LOST` in any whose moments show a fill value.

    This is for rows that can no longer be read. `least` is y's `least_size`.
    """
    if not np.count_nonzero(is_exact := _look_exact(fits)):
        return fits
    is_lost = _has_fill_values(moments, least, len(terms.names) + 1, fits)
    return _flag_lost_digits(is_exact & is_lost.reshape(np.shape(is_exact)), fits)


@np.errstate(all="ignore")
def _has_fill_values(moments: Moments, least: float, size: int, fits: Fits) -> Booleans:
    """Return whether each fit's y seems to hold vast values beside ordinary ones.

    Either every y is tiny or is one and the same value v, which holds just when the mean of y² is
    v times the mean of y; or y is as vast as fill values are, and some y is below their rounding.
    """
    fields = fields_of_moments(moments, size)
    y, variance = fields["margins"][:, -1], fields["products"]["hi"][:, -1] / fields["weight"]["hi"]
    scale = -y["exponent"].astype(np.intc)
    small, vast = np.sort(abs(np.ldexp([y["low"]["hi"], y["high"]["hi"]], scale)), axis=0)
    has_one_vast = abs((variance + y["base"] ** 2) / (vast * abs(y["base"])) - 1) < 1e-6
    least_known = np.minimum(np.ldexp(least, scale), np.where(small > 0, small, np.inf))
    # With fixed effects, the variance is not about the mean.
    is_within_keys = isinstance(fits, ModelArray) and fits.by_row("absorbed").any()
    spread = np.sqrt(variance)
    has_any_vast = (np.ldexp(spread, -scale) > _VAST) & (least_known < _NEGLIGIBLE * spread)
    has_tiny = least_known < TINY * spread
    has_fill_value: Booleans = has_any_vast | (has_one_vast | is_within_keys) & has_tiny
    return has_fill_value


@np.errstate(all="ignore")
def _flag_lost_digits(is_lost: Booleans, fits: Fits) -> Fits:
    """Return the fits, with NaN for whatever is unknown in those where `is_lost` is True.

    That is the sse, the predictions, and each coefficient whose term is too small to have digits.
    """
    if not is_lost.any():
        return fits
    if isinstance(fits, ModelArray):
        return fits.with_lost_digits(is_lost, _LEAST_TERM)
    scale = np.maximum(
        abs(fits.get(Field.Y_MEAN)), abs(fits.get(Field.SLOPE) * fits.get(Field.X_MEAN))
    )
    lacks_intercept = fits.has_intercept & (abs(fits.get(Field.INTERCEPT)) <= _LEAST_TERM * scale)
    if isinstance(fits, LineArray):
        return fits.with_lost_digits(is_lost, is_lost & lacks_intercept)
    state = fits.state()
    state |= {"status": Status.DIGITS_LOST, "sse": np.nan, "y_mean": (state["y_mean"][0], np.nan)}
    line = Solution.from_state(state | ({"intercept": np.nan} if lacks_intercept else {}))
    line.workers = fits.workers
    return line


def _look_exact(fits: Fits) -> Booleans | bool:
    """Return whether each fit's sse is 0 although its y varies, or just False if none is 0."""
    if isinstance(fits, Solution):
        return fits.get(Field.UNEXPLAINED) == 0
    if isinstance(fits, LineArray):
        sse, variation = fits.columns["sse"], fits.columns["slope"]
    elif _has_zero(fits.by_row("sse")):
        sse, variation = fits.get("sse"), fits.get("syy")
    else:
        return False
    return _has_zero(sse) and (sse == 0) & (variation != 0)


def _has_zero(values: Floats) -> bool:
    return bool(np.count_nonzero(values) < values.size)


def spans_vast_range(problem: Problem) -> bool:
    """Return whether y or the weights have a nonzero value that is tiny beside their largest."""
    observed, workers = problem.observed, problem.options.workers
    for column in filter(None, (observed.y, observed.weights)):
        values = column.without_repeats().values
        flags: Any = ["external_loop", "zerosize_ok", "buffered", "grow_inner"]
        each = []
        for run in np.nditer(values, flags):
            pool.run(job := MagnitudesJob(Column("y", np.asarray(run)).source()), workers)
            each.append(job.result())
        if each and min(low for low, _ in each) < TINY * max(high for _, high in each):
            return True
    return False


@np.errstate(all="ignore")
def _suspects(fits: Fits, terms: Terms, indexes: NDArray[np.intp]) -> _Suspects:
    """Return the numbers of the fits at these flat indexes."""

    def taken(numbers: Floats | float) -> NDArray[Any]:
        return np.asarray(numbers).flat[indexes][:, None]

    if not isinstance(fits, ModelArray):
        fields, ticks = (Field.N, Field.Y_NORM, Field.INTERCEPT, Field.SLOPE), terms.ticks
        n, norm, *estimates = (taken(fits.get(field, ticks)) for field in fields)
        return _Suspects(n, norm / np.sqrt(n), np.hstack(estimates))
    n, syy, y_scale, weight_scale = (
        taken(fits.get(name)) for name in ("n", "syy", "y_exponent", "weight_exponent")
    )
    spread = np.ldexp(np.sqrt(syy / n), (y_scale + weight_scale // 2).astype(np.intc))
    estimates = fits.by_row("estimates")[taken(fits.row_index)[:, 0]]
    return _Suspects(n, spread / terms.y_ticks, estimates)


class _Rows:
    """Finds the rows of any of a problem's fits."""

    def __init__(self, problem: Problem, shape: tuple[int, ...]) -> None:
        self._problem, self._shape = problem, shape or (1,)
        self._axis = problem.grid.axis if problem.grid else 0
        self._bounds, self._order = problem.segments().arrays
        if problem.window:
            self._ranks = np.arange(shape[self._axis])
            if self._order is not None:
                self._ranks[self._order] = np.arange(len(self._order))

    @cached_property
    @np.errstate(all="ignore")
    def _tiny_rows(self) -> NDArray[np.intp]:
        """The indexes of y's tiny values, counted series by series in the order of the fits."""
        y = self._problem.observed.y
        sizes = np.moveaxis(abs(Variable.of(y).in_ticks(y)), self._axis, -1)
        is_tiny = (sizes > 0) & (sizes < TINY * sizes.max(where=np.isfinite(sizes), initial=0))
        if self._order is not None:
            is_tiny[..., : len(self._order)] = is_tiny.take(self._order, -1, mode="clip")
        return np.append(np.flatnonzero(is_tiny), is_tiny.size)

    def sample(self, indexes: NDArray[np.intp], n: Floats) -> tuple[Observations, Booleans]:
        """Return rows of these fits, in shape (fits, SAMPLED_ROWS), and which are not repeats.

        Half are spread evenly over a long fit, and half over its tiny values, which may be rare.
        """
        problem, shape = self._problem, [*self._problem.observed.y.values.shape]
        series = [index[:, None] for index in np.unravel_index(indexes, self._shape)]
        length = shape.pop(self._axis)
        if problem.window:
            count = np.minimum(n.astype(int), SAMPLED_ROWS if problem.window.decays else length)
            start = self._ranks[series.pop(self._axis)] + 1 - count
        else:
            group = series.pop(0) if problem.groups or not problem.grid else 0 * series[0]
            start, count = self._bounds[group], self._bounds[group + 1] - self._bounds[group]
        rows = _evenly_spaced(start, count, SAMPLED_ROWS)
        if (count > SAMPLED_ROWS).any():
            first = length * (np.ravel_multi_index(series, shape) if series else 0)
            low, high = np.searchsorted(self._tiny_rows, [first + start, first + start + count])
            tiny = self._tiny_rows[_evenly_spaced(low, high - low, SAMPLED_ROWS // 2)] - first
            np.copyto(rows[:, 1::2], tiny, where=(high > low) & (count > SAMPLED_ROWS))
            rows.sort()
        is_new = np.diff(rows, prepend=-1) > 0
        if self._order is not None:  # It may hold any index if another thread changed the keys.
            rows = self._order[rows].clip(0, length - 1)
        index = (*series[: self._axis], rows, *series[self._axis :])
        return problem.observed.map(lambda c: c.viewed(lambda a: a[index])), is_new


def _evenly_spaced(start: NDArray[np.intp], count: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """Return `size` indexes spread evenly over each range. A shorter range has repeats."""
    return start + np.arange(size) * count // size


@np.errstate(all="ignore")
def _miss_small_rows(
    fits: _Suspects, rows: Observations, is_row: Booleans, problem: Problem
) -> Booleans:
    """Return whether each fit has rows that are far smaller than its others, and misses them."""
    terms = problem.terms

    def numbers(variable: Variable, column: Column) -> Floats:
        return np.asarray(variable.in_ticks(column) / variable.ticks_per(terms.per)[0])

    *xs, y = map(numbers, terms.variables, [*rows.xs, rows.y])
    xs = [xs[0] ** power for power in range(1, terms.degree + 1)] or xs
    parts = [fits.estimates[:, [0]], *(fits.estimates[:, [j]] * x for j, x in enumerate(xs, 1))]
    root: Floats | float = 1.0
    if rows.weights:
        root = numbers(Variable.of(rows.weights), rows.weights)
        root = 1 / root if rows.weights.is_sigma else np.sqrt(root)
    is_used = is_row & usable_row_filter(rows.columns, rows.weights, True)(0, None)
    sizes = np.where(is_used, abs(y) * root / fits.spread, np.nan)
    is_small = sizes < TINY

    def total(values: NDArray[Any] | int) -> Floats:
        return np.asarray(np.where(is_small, values, 0).sum(axis=1))

    errors, scales = abs(y - sum(parts)) * root, (abs(y) + sum(map(abs, parts))) * root
    miss = total(errors) / fits.spread[:, 0]
    # The count finds what the total would not, if one of the small values is itself vast.
    are_missed = (total(errors) > _ROUNDING * total(scales)) | (
        2 * total(errors > _ROUNDING * scales) > total(1)
    )
    has_no_middle_sizes = ~((sizes >= TINY) & (sizes < _LARGE)).any(axis=1)
    # So large a miss would have shown in the sse, unless those rows had decayed away.
    have_decayed = miss > _LARGE
    # A small value may be a zero that was rounded. An exact fit misses those by the rounding of its
    # large values, unless they are so few that it passes through them all.
    small = np.where(is_small & (y != 0), abs(y), np.nan)
    large = np.where(sizes >= TINY, abs(y), np.nan)
    most_large = len(xs) + bool(rows.weights)  # without weights, the small rows fix the intercept
    are_noise = (_count_distinct(small) > 1) & (_count_distinct(large) <= most_large)
    interpolates = fits.n[:, 0] == len(xs) + problem.options.intercept
    are_dropped = (miss < _BELOW_ROUNDING) & (np.isfinite(small).sum(axis=1) + interpolates > 1)
    return np.asarray(has_no_middle_sizes & ~have_decayed & are_missed & (are_noise | are_dropped))


def _count_distinct(sizes: Floats) -> NDArray[np.intp]:
    """Return the number of different values in each row of positive numbers and NaN."""
    return np.asarray(np.count_nonzero(np.diff(np.sort(sizes), prepend=0) > 0, axis=1))
