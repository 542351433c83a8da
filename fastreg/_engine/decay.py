"""Exponentially decaying moments of one fit, which can be aged and merged with later ones."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .._core import DecayedMomentsJob, moments_size
from .._model.variables import Variable, common_variable
from .._model.window import Span, Window, ordered_times, with_times
from .kernels.windows import window_spec
from .moments import Moments
from .problem import Problem

_OLDEST = 2**30  # half-lives; the core treats any greater age alike


class Period(NamedTuple):
    """The times of the first and the last row, in the units of a span."""

    on: Variable
    first: Fraction
    last: Fraction

    def shown(self, time: Fraction) -> object:
        """Return a time as the caller would write it."""
        ticks = time / (self.on.clock.tick if self.on.clock else 1)
        return self.on.value(float(ticks), float(ticks - Fraction(float(ticks))))


class Decay(NamedTuple):
    """What is needed, beside the moments of decaying rows, to age them."""

    halflife: Span
    weights: dict[str, Any]  # the core's sums of the decay weights, as of the last row
    rows: int  # whether they were used or not
    period: Period | None  # None if age is counted in rows

    def followed_by(self, later: "Decay") -> tuple["Decay", float]:
        """Return the decay of these rows and later ones, and the half-lives that the later span.

        The decay that is returned still has these rows' weights, which must age by so much.
        """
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


def decayed_moments(problem: Problem, halflife: Span) -> tuple[Moments, Decay]:
    """Return the moments of a single fit's rows, weighted by their age at the last row."""
    observed, rows = problem.observed, problem.rows
    window, segments = Window(halflife, on=problem.spec.inputs.on), problem.segments()
    times, period = None, None
    if rows and window.is_timed:
        labels = next((c.row_labels for c in observed.columns if c.row_labels is not None), None)
        on = with_times(window, observed, 0, labels).on._replace(first_row=observed.y.first_row)
        times = ordered_times(on, segments.arrays[0], None, False)
        period = Period(Variable.of(on._replace(name="on", label=None)), times.at(0), times.at(-1))
    form = problem.form(decays=True)
    moments, spec = np.zeros((1, moments_size(form)), np.uint8), window_spec(window, times)
    job = DecayedMomentsJob(form, observed.sources(), segments, spec, 0, 1, moments)
    problem.run(job, 1)
    return moments, Decay(halflife, job.decay_weights, rows, period)
