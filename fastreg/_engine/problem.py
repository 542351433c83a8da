"""What the engine is asked: a model's columns, checked and shaped, and the fits wanted of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.options import Options
from .._core import Segments
from .._data.column import Column
from .._data.convert import as_vectors
from .._data.factorize import Groups, factorize
from .._data.keys import KeyColumn, check_present, key_columns, missing_rows
from .._data.stacking import with_missing_as_nan
from .._model.broadcasting import along, broadcast, check_along
from .._model.choices import Model, WhichRows
from .._model.factors import factors_of, rows_used, with_indicators, with_references
from .._model.fingerprint import with_marks
from .._model.layout import ONE_FIT, Layout, labelled
from .._model.observations import Observations, check_has_times
from .._model.terms import Terms
from .._model.times import with_times
from .._model.variables import Variable
from .._model.window import Window
from .curves import straightened
from .faults import check_rows
from .grid import Grid, as_grid


class Problem(NamedTuple):
    observed: Observations  # its columns have one shape
    terms: Terms
    options: Options
    layout: Layout = ONE_FIT
    grid: Grid | None = None  # None for a single fit
    groups: Groups | None = None
    window: Window | None = None
    keys: Mapping[str, Sequence[KeyColumn]] = {}  # by role
    is_part: bool = False  # its rows are only some of those that will be fitted

    def check_rows(self, saw: int) -> None:
        if not saw:
            return
        masks = []
        if self.groups:  # a row whose key is masked has no fault to name
            keys = [part.column for part in self.groups.parts if part.column.mask_omits]
            masks = [_laid(key, self.observed, self.grid.axis if self.grid else 0) for key in keys]
        check_rows(saw, [*self.observed.columns, *masks], self.options)

    @property
    def fits(self) -> int:
        if self.grid is None:
            return 1
        if self.window:
            return self.grid.series * self.grid.rows
        return self.grid.series * (len(self.groups.keys) if self.groups else 1)

    @property
    def rows_first(self) -> Observations:
        """The columns as the core reads them, with each fit's rows along the first axis."""
        return self.grid.observed if self.grid else self.observed

    def segments(self) -> Segments:
        if self.groups:
            return self.groups.segments()
        rows = self.grid.rows if self.grid else len(self.observed.y.values)
        return Segments(rows, np.array([0, rows], np.int64))

    def shaped(self, flat: Any) -> Any:
        """The core's output, in the shape of the fits. Those of windows need a `Reordering`."""
        if self.grid is None:
            return flat.reshape(())
        return self.grid.per_series(flat, *[len(self.groups.keys)] if self.groups else ())

    def places(self) -> Any:
        """Of each fit among the core's output."""
        return self.shaped(np.arange(self.fits, dtype=np.int64))


def posed(
    model: Model,
    observed: Observations,
    keys: Mapping[str, Any],
    rows: WhichRows,
    options: Options,
    is_part: bool = False,
) -> Problem:
    """`keys` are by role. A part's factors have no reference yet, since later rows may bring it."""
    given, axis, by = observed, 0, [keys["by"]] if "by" in keys else []
    if rows.axis is None:
        observed = _as_one_series(observed, model)
    else:
        observed, axis = broadcast(observed, rows.axis, not model.is_multiple)
    if options.has_per:
        check_has_times(observed, options.per, is_part)
    shape = observed.y.values.shape
    is_single = len(shape) == 1 and not (by or rows.window)
    layout, window, curve, groups = Layout(), rows.window, None, None
    if len(shape) > 1 or window:
        layout = labelled(observed, shape, axis, rows.dims, per_row=bool(window))
    if window:
        window = with_times(window, observed, axis, layout.labels(axis), by)
    if function := model.remembered.function:
        observed = observed._replace(weights=function.at(observed.xs))
    if model.sure.kind == "sigma":
        observed = _with_sigma(observed, model.sure.sigma)
    parts = {role: checked_keys(role, own, observed, axis, options) for role, own in keys.items()}
    if parts:
        _check_counts(parts)
        others = [part for role, own in parts.items() if role != "by" for part in own]
        observed = _without_keyless(observed, others, axis)
    if model.curve is not None:
        observed, curve = straightened(model.curve, observed, is_single, options)
    factors = model.factors or ()
    if model.factors is None and any(x.levels for x in observed.xs):
        counted = _without_keyless(observed, parts.get("by", ()), axis)
        used = rows_used(counted.columns, counted.weights, options.omits)
        factors = factors_of(observed.xs, used)
        factors = factors if is_part else with_references(factors, options.intercept)
    terms = model.terms(observed, options.per, factors)
    observed = with_indicators(observed, factors)
    if curve:
        terms = terms._replace(curve=curve)
    if window and ((kept := model.remembered).named or kept.on) and not layout.by_name:
        variables = [given.y] * ("y" in kept.named) + [*given.xs] * ("x" in kept.named)
        kept = with_marks(kept, parts.get("by", ()), window.on, variables)
        terms = terms._replace(remembered=kept)
    if is_single:
        return Problem(observed, terms, options, keys=parts, is_part=is_part)
    if by:
        groups = factorize(parts["by"], options.workers)
        layout = layout if window else layout.with_groups(groups)
        terms = terms._replace(library=terms.library or groups.library)
    grid = as_grid(observed, axis)
    return Problem(observed, terms, options, layout, grid, groups, window, parts, is_part)


def _laid(column: Column, observed: Observations, axis: int) -> Column:
    shape = observed.y.values.shape
    return along(column, axis, len(shape)).viewed(lambda a: np.broadcast_to(a, shape))


def _check_counts(parts: Mapping[str, Sequence[KeyColumn]]) -> None:
    if len(parts.get("cluster", ())) > 2:
        raise ValueError(f"cluster takes one key or two, not {len(parts['cluster'])}")
    if len(parts.get("absorb", ())) > 1:
        raise ValueError("absorb takes one key; put a second factor in X, as a categorical column")


def _without_keyless(observed: Observations, keys: Sequence[KeyColumn], axis: int) -> Observations:
    """With y masked in the rows that lack a key."""
    y, gaps = observed.y, [missing_rows(c) for c, _ in keys if c.mask is not None or c.clock]
    if not any(map(np.any, gaps)):
        return observed
    mask = _laid(Column("gaps", np.any(gaps, axis=0)), observed, axis).values
    y = y if y.mask_omits else with_missing_as_nan(y)
    mask = mask if y.mask is None else mask | y.mask
    return observed._replace(y=y._replace(mask=mask, mask_omits=True))


def _with_sigma(observed: Observations, constant: float | None) -> Observations:
    y = observed.y
    sigma = observed.weights or Column("sigma", np.broadcast_to(constant or 0.0, y.values.shape))
    Variable.of(y).check(sigma)
    return observed._replace(weights=sigma._replace(is_sigma=True, unit=None))


def _as_one_series(observed: Observations, model: Model) -> Observations:
    if model.sure.kind == "sigma" and (one := observed.weights) and not one.values.ndim:
        rows = observed.y.values.shape[:1]
        observed = observed._replace(weights=one.viewed(lambda a: np.broadcast_to(a, rows)))
    if not model.is_multiple:
        return observed.as_vectors()
    observed = observed._replace(y=observed.y.squeezed())
    if observed.y.values.shape == (len(observed.xs),) != observed.xs[0].values.shape:
        raise ValueError(
            f"X has {len(observed.xs[0].values)} rows but y has {len(observed.xs)}; X looks "
            "transposed, since it needs a row for each value of y"
        )
    return observed.as_vectors()


def checked_keys(
    role: str, keys: Any, observed: Observations, axis: int, options: Options
) -> list[KeyColumn]:
    parts = key_columns(keys, options.workers, role)
    vectors = [part.column._replace(first_row=observed.y.first_row) for part in parts]
    if observed.y.values.ndim == 1:
        as_vectors(*observed.columns, *vectors)
    else:
        check_along(as_vectors(*vectors), observed, axis)
    if not options.omits:
        check_present(vectors)
    return parts
