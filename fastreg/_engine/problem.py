"""What the engine is asked: a model's columns, checked and shaped, and the fits wanted of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.options import Options
from .._core import Segments
from .._input.broadcasting import broadcast
from .._input.choices import Model, WhichRows
from .._input.layout import ONE_FIT, Layout, labelled
from .._input.observations import Observations
from .._input.spans import Window
from .._input.terms import Terms
from .._input.times import with_times
from .curves import straightened
from .faults import check_rows
from .grid import Grid, as_grid
from .groups import Groups


class Problem(NamedTuple):
    observed: Observations  # its columns have one shape
    terms: Terms
    options: Options
    layout: Layout = ONE_FIT
    grid: Grid | None = None  # None for a single fit
    groups: Groups | None = None
    window: Window | None = None

    def check_rows(self, saw: int) -> None:
        if saw:
            masks = self.groups.masks if self.groups else []
            check_rows(saw, [*self.observed.columns, *masks], self.options)

    @property
    def fits(self) -> int:
        if self.grid is None:
            return 1
        if self.window:
            return self.grid.series * self.grid.rows
        return self.grid.series * (len(self.groups.keys) if self.groups else 1)

    def segments(self) -> Segments:
        assert self.grid is not None
        if self.groups:
            return self.groups.segments()
        return Segments(self.grid.rows, np.array([0, self.grid.rows], np.int64))

    def shaped(self, flat: Any) -> Any:
        """The core's output, in the shape of the fits. Those of windows need a `Reordering`."""
        assert self.grid is not None
        return self.grid.per_series(flat, *[len(self.groups.keys)] if self.groups else ())


def posed(
    model: Model, observed: Observations, by: Sequence[Any], rows: WhichRows, options: Options
) -> Problem:
    """`by` is empty, or holds the keys."""
    axis = 0
    if rows.axis is None:
        observed = _as_one_series(observed, model)
    else:
        observed, axis = broadcast(observed, rows.axis, not model.is_multiple)
    shape = observed.y.values.shape
    is_single = len(shape) == 1 and not (by or rows.window)
    layout, window, curve, groups = Layout(), rows.window, None, None
    if len(shape) > 1 or window:
        layout = labelled(observed, shape, axis, rows.dims, per_row=bool(window))
    if window:
        window = with_times(window, observed, axis, layout.labels(axis), by)
    if model.curve is not None:
        observed, curve = straightened(model.curve, observed, is_single, options)
    terms = model.terms(observed, options.per)
    if curve:
        terms = terms._replace(curve=curve)
    if is_single:
        return Problem(observed, terms, options)
    if by:
        groups = Groups(by[0], observed, axis, options)
        layout = layout if window else layout.grouped(groups.keys, groups.key_columns)
        terms = terms._replace(library=terms.library or groups.library)
    return Problem(observed, terms, options, layout, as_grid(observed, axis), groups, window)


def _as_one_series(observed: Observations, model: Model) -> Observations:
    if not model.is_multiple:
        return observed.as_vectors()
    observed = observed._replace(y=observed.y.squeezed())
    if observed.y.values.shape == (len(observed.xs),) != observed.xs[0].values.shape:
        raise ValueError(
            f"X has {len(observed.xs[0].values)} rows but y has {len(observed.xs)}; X looks "
            "transposed, since it needs a row for each value of y"
        )
    return observed.as_vectors()
