"""Checks that the rows are in order of time, as HAC and AR1 assume, if a predictor shows it.

A series is the rows that lags are counted along: those of one fit, or of one key of a fixed
effect.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._base.time_units import months_per_tick
from ..._core import Segments
from ..._data.column import Booleans, Column, Integers
from ..._data.factorize import factorize
from ..._data.keys import key_columns
from ..._model.factors import usable_row_filter
from ..._model.variables import Variable
from ..checks import names_in_words
from ..problem import Problem, one_segment

_Dated = TypeVar("_Dated", Variable, Column)


class DateOrder(NamedTuple):
    """How the dates of some rows run. Each array has the shape (date predictors, series)."""

    is_empty: Booleans
    first: Integers
    last: Integers
    rises: Booleans  # strictly, at every step
    falls: Booleans

    def merged(self, later: DateOrder) -> DateOrder:
        has_no_step = self.is_empty | later.is_empty
        return DateOrder(
            self.is_empty & later.is_empty,
            np.where(self.is_empty, later.first, self.first),
            np.where(later.is_empty, self.last, later.last),
            self.rises & later.rises & (has_no_step | (later.first > self.last)),
            self.falls & later.falls & (has_no_step | (later.first < self.last)),
        )

    def among(self, indexes: Integers | slice, count: int) -> DateOrder:
        """Return the order of `count` series, of which these are the ones at `indexes`."""
        whole = DateOrder._make(np.ones((len(own), count), own.dtype) for own in self)
        for wide, own in zip(whole, self, strict=True):
            wide[:, indexes] = own
        return whole

    @property
    def is_ordered(self) -> Booleans:
        """Whether, in each series, the dates of some predictor rise or fall throughout."""
        return np.asarray((self.rises | self.falls).any(axis=0))


def date_variables(xs: Sequence[_Dated]) -> list[_Dated]:
    """Return those of these variables or columns that hold dates."""
    return [x for x in xs if x.clock and x.clock.is_date]


def are_all_rows_ordered(problem: Problem, segments: Segments) -> bool:
    """Return True if there are no dates, or if they are in order even in the rows left out."""
    dates = date_variables(problem.terms.xs)
    xs = problem.rows_first.xs
    return not dates or bool(_order_of(xs, segments, dates, None).is_ordered.all())


def check_date_columns(
    cov: str, columns: Sequence[Column], is_used: Booleans, keys: Any, absorbs: bool
) -> None:
    """Raise if some of these 1-D columns hold dates, and none of those is in order within keys.

    It is for a formula, whose predictors may be made of dates without being dates themselves.
    """
    columns = date_variables(columns)
    if not columns:
        return
    segments = _segments_of(keys, len(is_used))
    dates = [Variable.of(column) for column in columns]
    if not _order_of(columns, segments, dates, is_used).is_ordered.all():
        raise out_of_order(cov, dates, absorbs and keys is not None)


def rises_within(times: Column, keys: Any) -> bool:
    """Return whether the times that are present rise at every step, within each of any keys."""
    ranks = factorize(key_columns([times]), 1).codes()
    bounds, order = _segments_of(keys, len(ranks)).arrays
    ranks = ranks[: bounds[-1]] if order is None else ranks[order]
    edges = np.searchsorted(kept := np.flatnonzero(ranks >= 0), bounds)
    return bool(_order_between(ranks[None, kept], edges[:-1], edges[1:]).rises.all())


def _segments_of(keys: Any, rows: int) -> Segments:
    """Return the rows of each key, or all the rows as one segment if there are no keys."""
    return one_segment(rows) if keys is None else factorize(key_columns(keys), 1).segments()


def out_of_order(cov: str, dates: Sequence[Variable], absorbs: bool) -> ValueError:
    """Return the error for dates that are out of order within a fit or a fixed effect's key."""
    names = names_in_words([x.label for x in dates])
    where = "a key of absorb" if absorbs else "a fit"
    return ValueError(
        f'cov="{cov}" counts lags in the order of the rows, but the dates in {names} repeat or '
        f"are out of order within {where}. Sort the rows by date. If several series share the "
        f"dates, pass their key as by={' or absorb=' * (cov == 'HAC')}, or cluster by it instead"
    )


def date_order(problem: Problem, segments: Segments, dates: Sequence[Variable]) -> DateOrder | None:
    """Return how the used rows' dates run in each segment of each series, in the core's order.

    `dates` are the whole fit's variables. A part whose dates are all missing gives None.
    """
    if not dates or len(dates) != len(date_variables(problem.terms.xs)):
        return None
    observed = problem.rows_first
    is_used = usable_row_filter(observed.columns, observed.weights, True)(0, None)
    is_used = np.broadcast_to(is_used, observed.y.values.shape)
    return _order_of(observed.xs, segments, dates, is_used)


def _order_of(
    xs: Sequence[Column], segments: Segments, dates: Sequence[Variable], is_used: Booleans | None
) -> DateOrder:
    """Return how the dates among `xs` run in the rows that are used, or in all the rows."""
    columns = date_variables(xs)
    if is_used is None:  # Series that share their dates need to be checked only once.
        is_shared = not any(any(column.values.strides[1:]) for column in columns)
        first = np.s_[:, *[slice(1 if is_shared else None)] * (columns[0].values.ndim - 1)]
        columns = [column.viewed(lambda a: a[first]) for column in columns]
    bounds, order = segments.arrays

    def in_order(array: NDArray[Any]) -> NDArray[Any]:
        """Return a row for each series, in which each segment is contiguous."""
        array = array[: bounds[-1]] if order is None else array[order]
        return array.reshape(len(array), np.prod(array.shape[1:], dtype=int)).T

    ticks = np.array([in_order(_ticks(*pair)) for pair in zip(columns, dates, strict=True)])
    edges = bounds[:, None] + bounds[-1] * np.arange(ticks.shape[1])
    ticks = ticks.reshape(len(dates), -1)
    if is_used is not None:
        kept = np.flatnonzero(in_order(is_used))
        ticks, edges = ticks[:, kept], np.searchsorted(kept, edges)
    return _order_between(ticks, edges[:-1].ravel(), edges[1:].ravel())


def _ticks(column: Column, variable: Variable) -> Integers:
    """Return the dates as integers, in the unit of the whole fit."""
    assert column.clock is not None and variable.clock is not None
    values = column.values
    values = values.astype("M8[D]") if months_per_tick(values.dtype) else values
    return values.astype(np.int64) * (column.clock.tick // variable.clock.tick)


def _order_between(ticks: Integers, starts: Integers, stops: Integers) -> DateOrder:
    """Return how each row of `ticks` runs from each start to its stop."""

    def holds_throughout(holds: Booleans) -> Booleans:
        breaks = np.flatnonzero(~holds) + 1
        return np.searchsorted(breaks, stops) <= np.searchsorted(breaks, starts + 1)

    padded = ticks if ticks.size else np.zeros((len(ticks), 1), np.int64)
    return DateOrder(
        np.broadcast_to(starts == stops, (len(ticks), len(starts))),
        padded.take(starts, axis=1, mode="clip"),
        padded.take(stops - 1, axis=1, mode="clip"),
        np.array([holds_throughout(own[1:] > own[:-1]) for own in ticks]),
        np.array([holds_throughout(own[1:] < own[:-1]) for own in ticks]),
    )
