"""`Accumulator`: a fit that takes its rows a chunk at a time."""

import datetime as dt
import threading
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any, Self

import numpy as np

from .._base.errors import FitError
from .._base.options import NanPolicy, as_integer, as_options
from .._core import LiveLine
from .._data.adapters import has_named_columns, library_of, rank_of
from .._data.convert import unwrap
from .._data.labels import column_names, columns_named
from .._engine.aggregate import Aggregate
from .._engine.decay import decayed_moments
from .._engine.live_lines import LIVE_LINE, Total, with_live_rows
from .._engine.lost_digits import least_size
from .._engine.pipeline import Fitted, accumulate, run_pipeline
from .._engine.prepare import prepare
from .._engine.problem import Problem
from .._engine.recent_rows import RecentRows, recent_rows
from .._engine.shortcuts import ADD_ROWS
from .._engine.source import MemorySource
from .._model.inputs import Inputs, Names, names_in
from .._model.observations import check_width
from .._model.remembered import NOTHING, Remembered
from .._model.spec import CLASSICAL, LINE, MULTIPLE, FitSpec, remember
from .._model.window import Span, as_span, as_window, times_named
from .._results.line_fit import LineFit
from .._results.model_fit import ModelFit
from .._results.saved.accumulator import aggregate_from_state, recent_rows_from_state, total_state
from .._results.saved.format import FORMAT, check_format, upgrade_state
from .._results.wrapping import as_result
from .._sources.select import load_inputs, open_source

_SETTINGS = ("intercept", "nan_policy", "per")


def _prepare_chunk(known: list[str], spec: FitSpec) -> Problem:
    """Prepare a chunk for a line if x is 1-D, and otherwise for a multiple regression.

    Named columns are put in the order of the names that are `known` from earlier rows.
    """
    x = spec.inputs.x
    if not has_named_columns(x):
        x = unwrap(x, "x")
    elif sorted(known) == sorted(map(str, column_names(x))):
        x = columns_named(x, known, "X")
    model = LINE if not has_named_columns(x) and x.values.ndim < 2 else MULTIPLE
    return prepare(spec._replace(model=model, inputs=spec.inputs._replace(x=x), is_chunk=True))


def _accumulate(halflife: Span | None, window: int | None, problem: Problem) -> Total:
    """Return the state for a chunk. It forgets the weights' name, which later rows may change."""
    if halflife:
        moments, decay = decayed_moments(problem, halflife)
        least_y, has_intercept = least_size(problem.observed.y), problem.options.intercept
        aggregate = Aggregate(moments, problem.terms, has_intercept, least_y=least_y, decay=decay)
    else:  # For a window, this checks all the rows.
        aggregate = accumulate(problem)
    kept = Remembered(problem.terms.remembered.named)
    if kept != problem.terms.remembered:
        aggregate = aggregate._replace(terms=problem.terms._replace(remembered=kept))
    return recent_rows(problem, aggregate.terms, window, aggregate.n > 0) if window else aggregate


def _as_rows(value: Any) -> Any:
    """Return one row's value, or its predictors, as the column or table of just that row."""
    is_series = library_of(value) == "pandas" and np.ndim(value) == 1
    if is_series and not all(isinstance(name, str) for name in getattr(value, "index", [None])):
        return value  # It is a column, and so is refused beside a single y.
    if is_series or isinstance(value, Mapping):
        return {name: [own] for name, own in value.items()}
    return value if value is None or callable(value) else [value]


def _window_of_rows(window: object, halflife: object) -> int:
    """Check an accumulator's window."""
    if isinstance(window, str | dt.timedelta | np.timedelta64):
        raise TypeError(f"an Accumulator's window is a number of rows, not {window!r}")
    return as_window(as_integer("window", window), halflife, None, None, False, None).rows


class Accumulator:
    """Accumulates a line or, given a 2-D X, a multiple regression, in bounded memory.

    The result is as accurate as `fit`'s, in any chunking and order of merging. The keywords are
    those of `fit`. It may be shared between threads, pickled, or saved with `to_dict`.

    With a `window`, which is a number of rows, it keeps and fits only so many of the last rows.
    With a `halflife`, rows decay as they do in `fit`. With either, they must come in their order.

    >>> import fastreg
    >>> total = fastreg.Accumulator().update([1, 2, 3], [1, 1, 2])
    >>> total.merge(fastreg.Accumulator().update([4, 5], [2, 4])).result()
    LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)
    """

    __module__ = "fastreg"
    __slots__ = ("_halflife", "_live", "_lock", "_options", "_position", "_total", "_window")

    def __init__(
        self,
        *,
        window: int | None = None,
        halflife: Any = None,
        intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        per: str | None = None,
        workers: int | None = None,
    ) -> None:
        self._options = as_options(intercept, nan_policy, per, workers)
        self._window = None if window is None else _window_of_rows(window, halflife)
        self._halflife = None if halflife is None else as_span("halflife", halflife)
        self._total: Total | None = None
        self._position: int | None = None  # the next row's, if x has been given as None
        self._live: LiveLine | None = None  # which has any single rows that came after `_total`
        self._lock = threading.RLock()

    @property
    def n(self) -> int:
        """The number of rows used so far or, with a window, the number of those that it holds."""
        total = self._state()[0]
        if isinstance(total, RecentRows):
            total = accumulate(total.problem(self._options))
        return total.n if total else 0

    def update(
        self, x: Any, y: Any, weights: Any = None, *, on: Any = None, data: Any = None
    ) -> Self:
        """Add rows, in place. If they are refused, the accumulator is left as it was.

        If y is a single value, the arguments are those of one row. If x is None in every update, it
        is each row's position among all the rows so far.
        """
        with self._lock:
            if (live := self._live) and data is on is None and live.add(x, y, weights):
                return self
            if data is on is None and self._add_arrays(x, y, weights):
                return self
        if is_one_row := data is None and not (isinstance(y, str) or rank_of(y) or np.ndim(y)):
            x, y, weights, on = _as_rows(x), [y], _as_rows(weights), _as_rows(on)
        if x is not None:
            self._add(self._read(x, y, weights, on, data), None)
        else:
            with self._lock:  # The rows are numbered and added in one step.
                first = self._state()[1] or 0
                on = times_named(on, (y,) if data is None else ())
                rows = load_inputs(data, Inputs(None, y, weights, on=on))
                x = np.arange(first, first + len(unwrap(rows.y, "y").values))
                self._add(self._read(x, rows.y, rows.weights, rows.on, None), first + len(x))
        if is_one_row and LIVE_LINE.is_enabled:
            with self._lock:
                if self._total and not self._live:
                    self._live = LIVE_LINE.run(self._total, self._options, self._position)
        return self

    def _add_arrays(self, x: Any, y: Any, weights: Any) -> bool:
        """Add plain arrays by the short cut and return True, or return False if it declines."""
        is_plain = self._halflife is None and self._position is None and self._live is None
        if not (is_plain and isinstance(self._total, Aggregate) and ADD_ROWS.is_enabled):
            return False
        total = None if self._options.has_per else ADD_ROWS.run(self._total, x, y, weights)
        self._total = total or self._total
        return total is not None

    def _read(self, x: Any, y: Any, weights: Any, on: Any, data: Any) -> Total:
        """Return the state for the rows of one update alone."""
        if self._halflife:
            on = times_named(on, (x, y) if data is None else ())
        elif on is not None:
            raise ValueError("on needs an Accumulator that has a halflife")
        if data is not None and isinstance(x, list | tuple) and (names := names_in(x)):
            check_width(len(names))
            x = Names(names)
        kept = NOTHING
        if data is not None or callable(weights):
            kept = remember(Inputs(x, y, weights), CLASSICAL, None, data)
        inputs = Inputs(x, y, None if callable(weights) else weights, on=on)
        is_ready = data is None and inputs.are_arrays
        spec = FitSpec(
            MULTIPLE, inputs, self._options, data=data, remembered=kept, is_ready=is_ready
        )
        known = self._total.terms.as_given().names if self._total else []
        source = open_source(spec, partial(_prepare_chunk, known))
        total: Total = source.reduce(partial(_accumulate, self._halflife, self._window))
        return total

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator in place, after its own. The other is not changed."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        other_settings = other._settings()
        for name, ours in self._settings().items():
            if ours != (theirs := other_settings[name]):
                raise ValueError(
                    f"cannot merge accumulators with {name}={ours!r} and {name}={theirs!r}"
                )
        total, position = other._state()
        if position is not None:
            raise ValueError("cannot merge an accumulator that had x=None; pass it the positions")
        if total:
            self._add(total, None)
        return self

    def _settings(self) -> dict[str, object]:
        """Return the keywords on which two accumulators must agree if they are to be merged."""
        options = {name: getattr(self._options, name) for name in _SETTINGS}
        return options | {"halflife": self._halflife, "window": self._window}

    def _state(self) -> tuple[Total | None, int | None]:
        """Return the state for all the rows so far, and the next row's position if x is None."""
        with self._lock:
            total, position, live = self._total, self._position, self._live
            if not (total and live and live.added):
                return total, position
            return with_live_rows(total, live), None if position is None else position + live.added

    def _add(self, later: Total, position: int | None) -> None:
        """Add later rows. `position` is that of the row after them, if their x was None."""
        with self._lock:
            total = self._state()[0]
            if total and (position is None) != (self._position is None):
                raise ValueError("x must be None in every update, or in none")
            self._total = total.merged(later) if total else later  # type: ignore[arg-type]
            self._position, self._live = position, None

    def result(self) -> LineFit[float] | ModelFit[float]:
        """Return the fit of the rows so far, or of the window. More may be added afterwards."""
        with self._lock:
            if (live := self._live) and (line := live.solve()) is not None:
                return LineFit(line, self._total.terms)  # type: ignore[union-attr]
        if (total := self._state()[0]) is None:
            raise FitError("a fit needs at least 2 usable rows, but none has been added")
        if isinstance(total, RecentRows):
            fitted = run_pipeline(MemorySource(total.problem(self._options)))
        else:
            total = total.finalize(self._options)
            fitted = Fitted(total.solve(self._options), total.terms)
        result: LineFit | ModelFit = as_result(fitted)
        return result

    def to_dict(self) -> dict[str, Any]:
        """Return the whole state, which survives JSON without losing a bit."""
        (total, position), halflife = self._state(), self._halflife
        options = {name: getattr(self._options, name) for name in (*_SETTINGS, "workers")}
        if not self._options.has_per:
            options["per"] = None
        rows = total and total_state(total)
        state = {"format": FORMAT, "options": options, "rows": rows}
        if self._window:
            options["window"] = self._window
        if position is not None:
            state["position"] = position
        if halflife:
            state["halflife"] = [str(halflife.size), halflife.is_time]
        return state

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """Return the accumulator that `to_dict` described."""
        made = cls()
        made.__setstate__(state)
        return made

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "Accumulator")
        try:
            state = upgrade_state(state, "Accumulator")
            Accumulator.__init__(self, **state["options"])
            if "halflife" in state:
                size, is_time = state["halflife"]
                self._halflife = as_span("halflife", Fraction(size))._replace(is_time=bool(is_time))
            if "position" in state:
                self._position = as_integer("position", state["position"])
                if not 0 <= self._position < 2**53:
                    raise ValueError("its position is out of range")
            if (rows := state["rows"]) is not None and self._window:
                self._total = recent_rows_from_state(rows, self._window)
            elif rows is not None:
                self._total = aggregate_from_state(rows, self._options.intercept, self._halflife)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise ValueError(f"this saved Accumulator is damaged: {error!r}") from None

    def __repr__(self) -> str:
        return f"Accumulator(n={self.n})"
