"""`on=`: the times, or numbers, that windows are measured in."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import DOUBLE_DOUBLE
from .._base.time_units import is_infinite, months_per_tick
from .._data import calendars
from .._data.column import Column
from .._data.containers import is_xarray, library_of
from .._data.convert import as_column, as_vectors
from .._data.keys import key_labels
from .._data.labels import check_same_index
from .._data.series import index_of
from .broadcasting import check_along
from .observations import Observations
from .window import Span, Window


class Times(NamedTuple):
    column: Column
    values: NDArray[Any]  # int64 or float64, in the same order
    origin: int = 0  # what was taken off them

    @property
    def tick(self) -> int:
        """In the units of a span."""
        return self.column.clock.tick if self.column.clock else 1

    def at(self, row: int) -> Fraction:
        """In the units of a span."""
        return (Fraction(self.values[row].item()) + self.origin) * self.tick


def times_named(on: Any, values: Sequence[Any]) -> Any:
    """Without `data`, a name may be that of a coordinate or an index of x or y."""
    for value in values if isinstance(on, str) else ():
        if is_xarray(value) and on in value.coords:
            return value.coords[on]
        if library_of(value) == "pandas" and on in getattr(index := index_of(value), "names", ()):
            return index.get_level_values(on)
    return on


def with_times(
    window: Window, observed: Observations, axis: int, labels: Any, by: Sequence[Any] = ()
) -> Window:
    """With `on` as a 1-D column, if it needs one. `labels` are the rows'; `by` holds any keys."""
    if not window.is_timed:
        return window
    if window.on is None:
        on = _own_times(observed, axis) or _index_times(window, axis, labels)
    else:
        (on,) = as_vectors(as_column(window.on, "on"))
        check_along([on], observed, axis)
        check_same_index(on, *(key_labels(by[0]) if by else ()))
    _check_kind(window.span, on)
    return window._replace(on=on.unlabelled())


def _own_times(observed: Observations, axis: int) -> Column | None:
    """Those of x, if it is the only predictor."""
    x, *others = observed.xs
    shape = x.values.shape
    if others or not x.clock or (shape[axis] and not x.values.size):
        return None
    steps = getattr(x.values, "strides", shape)  # Dask has none, and is not yet broadcast
    if any(k != axis and shape[k] > 1 and steps[k] for k in range(len(shape))):
        raise ValueError("x has times of its own for each series; pass 1-D times as on=")
    first = tuple(slice(None) if k == axis else 0 for k in range(len(shape)))
    return as_column(x.viewed(lambda a: a[first]), x.name)


def time_levels(labels: Any) -> list[Any]:
    """Of an index, those that hold times."""
    levels = [] if labels is None else [labels]
    if hasattr(labels, "levels"):  # a pandas MultiIndex
        levels = [labels.get_level_values(k) for k in range(labels.nlevels)]
    return [*filter(_holds_times, levels)]


def _index_times(window: Window, axis: int, labels: Any) -> Column:
    if len(found := time_levels(labels)) == 1:
        return as_column(found[0], "the index")
    assert window.span is not None
    cause = f"there are no times to measure it on along axis {axis}; pass them as on="
    raise ValueError(
        f"{window.span.argument} is the span {window.span}, but "
        + ("the index has several levels of times; name one with on=" if found else cause)
    )


def _holds_times(labels: Any) -> bool:
    """Of a pandas index, or the array of an xarray coordinate."""
    kind = getattr(labels, "inferred_type", None)
    if labels.dtype.kind in "Mm" or kind in ("date", "datetime"):
        return True
    return bool(len(labels) and calendars.family(type(labels[0])))


def _check_kind(span: Span | None, on: Column) -> None:
    if on.is_categorical or on.values.dtype.kind == "b":
        raise TypeError(f"{on.name} must hold times or numbers, not categories or booleans")
    if span is None or span.is_time == bool(on.clock) or not len(on.values):
        return
    if on.clock:
        raise TypeError(
            f"{on.name} holds {on.clock.noun}, so {span.argument} must be a span such as "
            f'"30D", not {span}. To count rows, leave on= out'
        )
    raise TypeError(
        f"{span.argument} is the span {span}, but {on.name} holds numbers; give a number in "
        "their units"
    )


def ordered_times(
    on: Column,
    bounds: NDArray[np.int64],
    order: Any,
    is_keyed: bool,
    by_key: Callable[[Any], Any] = np.asarray,
) -> Times:
    """Group by group, once they are seen to be there and never to go back."""
    values, origin = on.values, 0
    if values.dtype == DOUBLE_DOUBLE:
        raise ValueError(f"{on.name} holds whole numbers beyond 64 bits; take an origin off them")
    if on.clock:
        values = values.astype("M8[D]") if months_per_tick(values.dtype) else values
        values = values.view(np.dtype(np.int64).newbyteorder(values.dtype.byteorder))
    elif values.dtype.kind == "u" and values.itemsize == 8:
        values, origin = (values ^ np.uint64(2**63)).view(np.int64), 2**63
    values = by_key(values)[: bounds[-1]]
    values = np.require(values, np.float64 if values.dtype.kind == "f" else np.int64, ["C", "A"])

    def rows_at(places: Any) -> Any:
        return places if order is None else order[places]

    is_forward = values[1:] >= values[:-1]
    inner = bounds[(bounds > 0) & (bounds < len(values))]
    is_forward[inner - 1] = True
    # If none goes back, a gap or an infinity can only be at an end of its group.
    ends = np.r_[inner, inner - 1, [0, len(values) - 1][: 2 * len(values)]].astype(np.intp)
    is_fine = is_forward.all()
    _check_present(on, rows_at(ends if is_fine and on.mask is None else np.arange(len(values))))
    if not is_fine:
        back = np.flatnonzero(~is_forward)
        place = back[np.argmin(rows_at(back + 1))]
        earlier, row = rows_at(place), rows_at(place + 1)
        pair = on.values[[row, earlier]]
        pair = on.clock.as_given(pair) if on.clock else pair
        raise ValueError(
            f"{on.name} goes backwards at row {on.first_row + row}: {pair[0]} comes after "
            f"{pair[1]}{f' at row {earlier}, which has the same key' * is_keyed}. "
            "Sort the rows by it"
        )
    return Times(on, values, origin)


def _check_present(on: Column, rows: NDArray[np.intp]) -> None:
    some = on.viewed(lambda a: a[rows])
    missing = np.isnan(some.values) | (False if some.mask is None else some.mask)
    infinite = is_infinite(some.values) if on.clock else np.isinf(some.values)
    for found, what in ((missing, "a missing"), (infinite, "an infinite")):
        if found.any():
            raise ValueError(
                f"{on.name} has {what} time at row {on.first_row + rows[found].min()}. Every row "
                "needs one, whatever nan_policy says; drop such rows first"
            )
