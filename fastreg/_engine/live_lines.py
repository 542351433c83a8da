"""Moves the state of an `Accumulator` into a live line of the core, and back out of it.

A live line takes one row of plain numbers at a time, and solves without leaving the core.
"""

import numpy as np

from .._base.options import Options
from .._core import LiveLine, RunningLine, SlidingLine
from .aggregate import Aggregate
from .kernels import Kernel
from .kernels.windows import nearest_float
from .moments import as_moments
from .recent_rows import RecentRows
from .solutions.model_array import form_of

Total = Aggregate | RecentRows


def _start(total: Total, options: Options, position: int | None) -> LiveLine | None:
    """Return a live line that starts from these rows, or None if they do not suit one.

    `position` is the next row's, if x is the rows' position.
    """
    terms, decay = total.terms, total.decay if isinstance(total, Aggregate) else None
    if not terms.is_plain_line or options.has_per or (decay and decay.period):
        return None
    form = form_of(terms, options.intercept, options.omits, decays=bool(decay))
    shared = form, terms.weighted, position, options.workers
    if isinstance(total, Aggregate):
        age = nearest_float(1 / decay.halflife.size) if decay else 0
        return RunningLine(*shared, total.moments, decay and decay.weights, age)
    if total.values[1].any():
        return None
    return SlidingLine(*shared, np.c_[total.values[0].T, total.weights], total.window)


def with_live_rows(total: Total, live: LiveLine) -> Total:
    """Return the state that a live line started from, with the rows that it has taken since."""
    if isinstance(total, RecentRows):
        assert isinstance(live, SlidingLine)
        rows = live.rows().T
        values = np.stack([rows[:2], np.zeros_like(rows[:2])])
        return total._replace(values=values, weights=rows[2], is_typed=True)
    assert isinstance(live, RunningLine) and total.least_y is not None
    decay = total.decay
    if decay:
        decay = decay._replace(weights=live.decay_weights, rows=decay.rows + live.added)
    least = min(total.least_y, live.least_y)
    return total._replace(moments=as_moments(live.moments()), decay=decay, least_y=least)


LIVE_LINE = Kernel("live_line", _start, gain=56)
