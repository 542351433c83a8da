"""What a record of decaying rows needs beside it, to be aged and merged with later ones."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._base import pool
from .._core import DecayedMomentsJob, Segments, moments_size
from .._model.times import ordered_times, with_times
from .._model.variables import Variable, common_variable
from .._model.window import Span, Window
from .models import form_for
from .problem import Problem
from .records import Records
from .windows import reach_of

_OLDEST = 2**30  # half-lives; the core counts any greater age alike


class Period(NamedTuple):
    on: Variable
    first: Fraction  # in the units of a span
    last: Fraction

    def shown(self, time: Fraction) -> Any:
        ticks = time / (self.on.clock.tick if self.on.clock else 1)
        return self.on.value(float(ticks), float(ticks - Fraction(float(ticks))))


class Decay(NamedTuple):
    halflife: Span
    fade: dict[str, Any]  # the core's, as of the last row
    rows: int  # used or not
    period: Period | None  # None if rows are counted

    def followed_by(self, later: "Decay") -> tuple["Decay", float]:
        """For the rows of both, with this fade still; and by how many half-lives that must age."""
        ours, theirs = self.period, later.period
        age, period = Fraction(later.rows), ours or theirs
        if ours and theirs:
            period = Period(common_variable(ours.on, theirs.on), ours.first, theirs.last)
            age = theirs.last - ours.last
            if theirs.first < ours.last:
                raise ValueError(
                    f"the times go backwards after {self.rows:,} rows: "
                    f"{theirs.shown(theirs.first)} comes after {ours.shown(ours.last)}. Add and "
                    "merge rows in their order"
                )
        elif period and self.rows and later.rows:
            raise ValueError("some of these rows were given with on=, and some without")
        both = self._replace(rows=self.rows + later.rows, period=period)
        return both, float(min(age / self.halflife.size, Fraction(_OLDEST)))


def faded_record(problem: Problem, window: Window) -> tuple[Records, Decay]:
    """Of a single fit's rows."""
    observed, terms, options, *_ = problem
    assert window.span is not None
    rows, times, period = len(observed.y.values), None, None
    bounds = np.array([0, rows], np.int64)
    if rows and window.is_timed:
        labels = next((c.row_labels for c in observed.columns if c.row_labels is not None), None)
        on = with_times(window, observed, 0, labels).on._replace(first_row=observed.y.first_row)
        times = ordered_times(on, bounds, None, False)
        period = Period(Variable.of(on._replace(name="on", label=None)), times.at(0), times.at(-1))
    form = form_for(terms, options, decays=True)
    record, reach = np.zeros((1, moments_size(form)), np.uint8), reach_of(window, times)
    job = DecayedMomentsJob(form, observed.sources(), Segments(rows, bounds), reach, 0, 1, record)
    pool.run(job, 1)
    problem.check_rows(job.row_flags)
    return record, Decay(window.span, job.decay_weights, rows, period)
