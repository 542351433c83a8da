"""What the engine is asked: a model's columns, checked and shaped, and the fits wanted of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.options import Options
from .._core import Segments
from .._input.broadcasting import broadcast
from .._input.choices import Model, WhichRows, Window
from .._input.design import Design
from .._input.layout import ONE_FIT, Layout, labelled
from .._input.terms import Terms
from .curves import straightened
from .faults import check_rows
from .grid import Grid, as_grid
from .groups import Groups


class Problem(NamedTuple):
    design: Design  # its columns have one shape
    terms: Terms
    options: Options
    layout: Layout = ONE_FIT
    grid: Grid | None = None  # None for a single fit
    groups: Groups | None = None
    window: Window | None = None

    def check_rows(self, saw: int) -> None:
        if saw:
            masks = self.groups.masks if self.groups else []
            check_rows(saw, [*self.design.columns, *masks], self.options)

    @property
    def fits(self) -> int:
        """Of a problem that has no window."""
        return (self.grid.series if self.grid else 1) * (
            len(self.groups.keys) if self.groups else 1
        )

    def segments(self) -> Segments:
        assert self.grid is not None
        if self.groups:
            return self.groups.segments()
        return Segments(self.grid.rows, np.array([0, self.grid.rows], np.int64))

    def shaped(self, flat: Any) -> Any:
        """The core's output, in the shape of the fits."""
        assert self.grid is not None
        if self.window:
            return self.grid.per_row(flat)
        return self.grid.per_series(flat, *[len(self.groups.keys)] if self.groups else ())


def posed(
    model: Model, design: Design, by: Sequence[Any], rows: WhichRows, options: Options
) -> Problem:
    """`by` is empty, or holds the keys."""
    axis = 0
    if rows.axis is None:
        design = _as_one_series(design, model)
    else:
        design, axis = broadcast(design, rows.axis, not model.is_multiple)
    shape = design.y.values.shape
    is_single = len(shape) == 1 and not (by or rows.window)
    curve = None
    if model.curve is not None:
        design, curve = straightened(model.curve, design, is_single, options)
    terms = model.terms(design, options.per)
    if curve:
        terms = terms._replace(curve=curve)
    if is_single:
        return Problem(design, terms, options)
    layout, groups = Layout(), None
    if len(shape) > 1 or rows.window:
        layout = labelled(design, shape, axis, rows.dims, per_row=bool(rows.window))
    if by:
        groups = Groups(by[0], design, axis, options)
        layout = layout.grouped(groups.keys, groups.key_columns)
        terms = terms._replace(library=terms.library or groups.library)
    return Problem(design, terms, options, layout, as_grid(design, axis), groups, rows.window)


def _as_one_series(design: Design, model: Model) -> Design:
    if not model.is_multiple:
        return design.as_vectors()
    design = design._replace(y=design.y.squeezed())
    if design.y.values.shape == (len(design.xs),) != design.xs[0].values.shape:
        raise ValueError(
            f"X has {len(design.xs[0].values)} rows but y has {len(design.xs)}; X looks "
            "transposed, since it needs a row for each value of y"
        )
    return design.as_vectors()
