"""Moving windows: how far back each row's fit reaches, and the times that this is measured along.

`as_window` reads `window=` and `halflife=`. `with_times` finds the times, or other numbers, of
`on=`, and `ordered_times` checks them and prepares them for the core.
"""

from __future__ import annotations

import datetime as dt
import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from numbers import Rational, Real
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from .._base.double_double import DOUBLE_DOUBLE
from .._base.options import Closed, as_flag, as_integer, check_choice
from .._base.time_units import PER, clock_of, is_infinite, months_per_tick
from .._data.adapters import adapter_of
from .._data.column import Column, missing_rows
from .._data.convert import as_column, as_vectors
from .._data.keys import key_labels
from .._data.labels import check_same_index
from .._data.objects import calendar_family
from .broadcasting import check_along
from .observations import Observations

_LONGEST = 2**60  # no array is this long, so every longer window behaves alike
_SPELLINGS = {
    "nanosecond": "ns",
    "microsecond": "us µs",
    "millisecond": "ms",
    "second": "s S sec secs",
    "minute": "min mins T",
    "hour": "h H hr hrs",
    "day": "D d",
    "week": "W w",
}
_UNITS = {
    spelling: PER[unit]
    for unit, short in _SPELLINGS.items()
    for spelling in (*short.split(), unit, f"{unit}s")
}
_CALENDAR = re.compile(r"[BS]?[MQYA][ES]?|mo|q|y|(month|quarter|year)s?")


class Span(NamedTuple):
    """The exact length of a window or a half-life, in rows, in the units of `on`, or in time."""

    argument: str  # "window" or "halflife"
    size: Fraction
    is_time: bool  # the size is then in attoseconds

    def __repr__(self) -> str:
        if not self.is_time:
            return f"{float(self.size):.15g}"
        whole = (unit for unit in reversed(_SPELLINGS) if self.size % PER[unit] == 0)
        unit = next(whole, "nanosecond")
        return repr(f"{float(self.size / PER[unit]):.15g}{_SPELLINGS[unit].split()[0]}")


class Window(NamedTuple):
    """The rows that each row's fit uses: a rolling, an expanding or a decaying window."""

    span: Span | None  # None for an expanding window
    fewest_rows: int = 0  # min_periods
    on: Any = None  # as the caller gave it; `with_times` replaces it with a Column
    is_centred: bool = False
    ends_before_row: bool = False  # closed="left"

    @property
    def is_shifted(self) -> bool:
        """Whether it ends anywhere but at its own row."""
        return self.is_centred or self.ends_before_row

    @property
    def lead(self) -> int:
        """How many rows after its own a window that counts rows ends."""
        return (self.rows - 1) // 2 if self.is_centred else -self.ends_before_row

    @property
    def decays(self) -> bool:
        """Whether every row so far is used, with a weight that halves over each span."""
        return self.span is not None and self.span.argument == "halflife"

    @property
    def is_timed(self) -> bool:
        """Whether it is measured along times or other numbers, and not by counting rows."""
        return self.on is not None or (self.span is not None and self.span.is_time)

    @property
    def rows(self) -> int:
        """The number of rows in a full window, or 0 if that varies."""
        span = self.span
        if span is None or span.is_time or self.on is not None or self.decays:
            return 0
        return min(span.size.numerator // span.size.denominator, _LONGEST)


def as_window(
    window: Any, halflife: Any, on: Any, min_periods: Any, center: Any, closed: Any
) -> Window:
    """Check these arguments, of which `window` or `halflife` was given, and return their window."""
    if type(window) is int and halflife is on is min_periods is closed is None and center is False:
        return _window_of_rows(window)
    if window is not None and halflife is not None:
        raise ValueError(
            "pass window or halflife, not both: with halflife, every row so far has a weight"
        )
    if halflife is not None:
        span = as_span("halflife", halflife)
    elif isinstance(window, str) and window == "expanding":
        span = None
    elif on is None and isinstance(window, Real) and not isinstance(window, np.timedelta64):
        span = _span_of_rows(window)
    else:
        span = as_span("window", window)
    rows = Window(span, 0, on).rows
    fewest = rows if min_periods is None else as_integer("min_periods", min_periods)
    if fewest < 0 or 0 < rows < fewest:
        most = f"window ({rows})" if rows else "the number of rows"
        raise ValueError(f"min_periods must be between 0 and {most}, not {fewest}")
    if closed is not None:
        check_choice("closed", closed, get_args(Closed))
    if center := as_flag("center", center):
        _check_can_centre(span, closed)
    return Window(span, min(fewest, _LONGEST), on, center, closed == "left")


def _check_can_centre(span: Span | None, closed: str | None) -> None:
    if closed is not None:
        raise ValueError(
            "center=True is not supported with closed=: a centred window reaches past its row"
        )
    if span is None or span.argument == "halflife":
        other = "halflife=" if span else 'window="expanding"'
        raise ValueError(f"center=True is not supported with {other}, which has no middle")


@lru_cache(64)
def _window_of_rows(rows: int) -> Window:
    """Return the window for a plain `window=rows`, which is common enough to cache."""
    return Window(_span_of_rows(rows), min(rows, _LONGEST))


def _span_of_rows(window: object) -> Span:
    if not isinstance(window, int | np.integer):
        raise TypeError(
            f"window must be an integer, not {window!r}; for a span of numbers, pass on= too"
        )
    if (rows := as_integer("window", window)) < 2:
        raise ValueError(f'window must be at least 2 rows, or "expanding", not {rows}')
    return Span("window", Fraction(rows), False)


def as_span(argument: str, value: Any) -> Span:
    """Return a positive number, a duration or text such as "30D" as an exact span."""
    is_time = not isinstance(value, Real) or isinstance(value, np.timedelta64 | bool)
    size: Fraction | float
    if is_time:
        size = _attoseconds(argument, value)
    elif isinstance(value, Rational):
        size = Fraction(int(value.numerator), int(value.denominator))
    else:
        size = float(value)
    if not 0 < size < math.inf:
        raise ValueError(f"{argument} must be positive and finite, not {value!r}")
    return Span(argument, Fraction(size), is_time)


def _attoseconds(argument: str, value: Any) -> Fraction:
    """Return the length of a timedelta, a pandas offset, or text such as "30D"."""
    text = value if isinstance(value, str) else getattr(value, "freqstr", "")  # a pandas offset's
    if isinstance(value, dt.timedelta) and not hasattr(value, "asm8"):
        return Fraction(value // dt.timedelta(microseconds=1) * PER["microsecond"])
    if isinstance(ticks := getattr(value, "asm8", value), np.timedelta64):
        if (unit := np.datetime_data(ticks.dtype)[0]) not in ("M", "Y", "generic"):
            return Fraction(int(ticks.astype(np.int64)) * clock_of(ticks.dtype).tick)
        text = unit
    found = re.fullmatch(r"\s*(-?\d+\.?\d*|\.\d+)?\s*([^\W\d]+)(-[A-Z]{3})?\s*", text)
    number, unit, suffix = found.groups() if found else ("", "", "")
    if unit in _UNITS and not suffix:  # a suffix, as in "W-MON", ties it to the calendar
        return Fraction(number or 1) * _UNITS[unit]
    if _CALENDAR.fullmatch(unit) or re.search("months|years", text):
        raise ValueError(
            f"{argument} is {value!r}, but months and years have no fixed length; give days, as "
            'in "30D" or "365D"'
        )
    if unit == "m":
        raise ValueError(f'{argument} is {value!r}, which may be minutes or months; write "min"')
    raise (ValueError if isinstance(value, str) else TypeError)(
        f"{argument} must be a number, a timedelta, or a number and one of the units "
        f'ns, us, ms, s, min, h, D and W, as in "30D"; not {value!r}'
    )


class Times(NamedTuple):
    """Times as the core reads them: sorted by group, and ascending within each."""

    column: Column
    values: NDArray[Any]  # int64 or float64, of shape (rows,)
    origin: int = 0  # what was subtracted from them

    @property
    def tick(self) -> int:
        """The size of one unit of the values, in the units of a `Span`."""
        return self.column.clock.tick if self.column.clock else 1

    def at(self, row: int) -> Fraction:
        """Return a row's exact time, in the units of a `Span`."""
        return (Fraction(self.values[row].item()) + self.origin) * self.tick


def times_named(on: Any, values: Sequence[Any]) -> Any:
    """Return the coordinate or index level of one of the values that `on` names, or else `on`."""
    if isinstance(on, str):
        for value in values:
            if (times := adapter_of(value).coordinate(value, on)) is not None:
                return times
    return on


def with_times(
    window: Window, observed: Observations, axis: int, labels: Any, by: Sequence[Any] = ()
) -> Window:
    """Return the window with `on` as a 1-D column, unless it counts rows.

    Without `on`, the times are those of x, or else of `labels`, which are the rows' index. `by` is
    empty, or holds the keys as they were given.
    """
    if not window.is_timed:
        return window
    if window.on is None:
        on = _times_of_x(observed, axis) or _times_of_index(window, axis, labels)
    else:
        (on,) = as_vectors(as_column(window.on, "on"))
        check_along([on], observed, axis)
        if by:
            check_same_index(on, *key_labels(by[0]))
    _check_kind(window.span, on)
    return window._replace(on=on.unlabelled())


def _times_of_x(observed: Observations, axis: int) -> Column | None:
    """Return x as a 1-D column, if it is the only predictor and holds times."""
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
    """Return those levels of an index that hold times. A flat index is its own only level."""
    if labels is None:
        return []
    levels = adapter_of(labels).levels(labels) or [labels]
    return [*filter(_holds_times, levels)]


def _times_of_index(window: Window, axis: int, labels: Any) -> Column:
    """Return the one level of the rows' index that holds times, or raise."""
    if len(found := time_levels(labels)) == 1:
        return as_column(found[0], "the index")
    assert window.span is not None
    if found:
        cause = "the index has several levels of times; name one with on="
    else:
        cause = f"there are no times to measure it on along axis {axis}; pass them as on="
    raise ValueError(f"{window.span.argument} is the span {window.span}, but {cause}")


def _holds_times(labels: Any) -> bool:
    """Return whether a pandas index, or the array of an xarray coordinate, holds times."""
    kind = getattr(labels, "inferred_type", None)
    if labels.dtype.kind in "Mm" or kind in ("date", "datetime"):
        return True
    return bool(len(labels) and calendar_family(type(labels[0])))


def _check_kind(span: Span | None, on: Column) -> None:
    """Raise unless the span and `on` are both times or both numbers."""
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
    order: NDArray[np.integer] | None,
    is_keyed: bool,
    by_key: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
) -> Times:
    """Return the times sorted by group. Raise if any is missing, or goes back within its group.

    `bounds`, of shape (groups + 1,), delimits the groups. `order` gives the original row of each
    sorted one, or is None if they are the same, and `by_key` puts an array in that order.
    """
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

    def rows_at(indices: NDArray[np.integer]) -> NDArray[np.integer]:
        return indices if order is None else order[indices]

    is_forward = values[1:] >= values[:-1]
    inner = bounds[(bounds > 0) & (bounds < len(values))]
    is_forward[inner - 1] = True
    is_sorted = is_forward.all()
    if is_sorted and on.mask is None and len(values):
        # If no time goes back, a missing or infinite one can only be at an end of its group.
        to_check = np.concatenate([inner, inner - 1, [0, len(values) - 1]])
    else:
        to_check = np.arange(len(values))
    _check_finite(on, rows_at(to_check))
    if not is_sorted:
        back = np.flatnonzero(~is_forward)
        first = back[np.argmin(rows_at(back + 1))]
        earlier, row = rows_at(np.array([first, first + 1]))
        pair = on.values[[row, earlier]]
        pair = on.clock.as_given(pair) if on.clock else pair
        where = f" at row {earlier}, which has the same key" if is_keyed else ""
        raise ValueError(
            f"{on.name} goes backwards at row {on.first_row + row}: {pair[0]} comes after "
            f"{pair[1]}{where}. Sort the rows by it"
        )
    return Times(on, values, origin)


def _check_finite(on: Column, rows: NDArray[np.integer]) -> None:
    """Raise if the time of any of these rows is missing or infinite."""
    some = on.viewed(lambda a: a[rows])
    infinite = is_infinite(some.values) if on.clock else np.isinf(some.values)
    for found, what in ((missing_rows(some), "a missing"), (infinite, "an infinite")):
        if found.any():
            raise ValueError(
                f"{on.name} has {what} time at row {on.first_row + rows[found].min()}. Every row "
                "needs one, whatever nan_policy says; drop such rows first"
            )
