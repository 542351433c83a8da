"""`Accumulator`: a fit that takes its rows a chunk at a time."""

import threading
from fractions import Fraction
from functools import partial
from typing import Any, Self

from .._base.errors import FitError
from .._base.options import NanPolicy, as_options
from .._data.adapters import has_named_columns
from .._data.convert import unwrap
from .._data.labels import column_names, columns_named
from .._engine.aggregate import Aggregate
from .._engine.decay import decayed_moments
from .._engine.lost_digits import least_size
from .._engine.pipeline import Fitted, accumulate
from .._engine.prepare import prepare
from .._engine.problem import Problem
from .._engine.shortcuts import ADD_ROWS
from .._model.inputs import Inputs, Names, names_in
from .._model.observations import check_width
from .._model.remembered import NOTHING, Remembered
from .._model.spec import CLASSICAL, LINE, MULTIPLE, FitSpec, remember
from .._model.window import Span, as_span, times_named
from .._results.line_fit import LineFit
from .._results.model_fit import ModelFit
from .._results.saved.accumulator import aggregate_from_state, aggregate_state
from .._results.saved.format import FORMAT, check_format, upgrade_state
from .._results.wrapping import as_result
from .._sources.select import open_source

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


def _accumulate(halflife: Span | None, problem: Problem) -> Aggregate:
    """Return a chunk's aggregate. It forgets the weights' name, which later rows may change."""
    if halflife:
        moments, decay = decayed_moments(problem, halflife)
        least_y, has_intercept = least_size(problem.observed.y), problem.options.intercept
        aggregate = Aggregate(moments, problem.terms, has_intercept, least_y=least_y, decay=decay)
    else:
        aggregate = accumulate(problem)
    kept = Remembered(problem.terms.remembered.named)
    if kept == problem.terms.remembered:
        return aggregate
    return aggregate._replace(terms=problem.terms._replace(remembered=kept))


class Accumulator:
    """Accumulates a line or, given a 2-D X, a multiple regression, in constant memory.

    The result is as accurate as `fit`'s, in any chunking and order of merging. The keywords are
    those of `fit`. It may be shared between threads, pickled, or saved with `to_dict`.

    With a `halflife`, rows decay as they do in `fit`, so they must come in their order.

    >>> import fastreg
    >>> total = fastreg.Accumulator().update([1, 2, 3], [1, 1, 2])
    >>> total.merge(fastreg.Accumulator().update([4, 5], [2, 4])).result()
    LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)
    """

    __module__ = "fastreg"
    __slots__ = ("_halflife", "_lock", "_options", "_total")

    def __init__(
        self,
        *,
        halflife: Any = None,
        intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        per: str | None = None,
        workers: int | None = None,
    ) -> None:
        self._options = as_options(intercept, nan_policy, per, workers)
        self._halflife = None if halflife is None else as_span("halflife", halflife)
        self._total: Aggregate | None = None
        self._lock = threading.Lock()

    @property
    def n(self) -> int:
        """The number of rows used so far."""
        return self._total.n if self._total else 0

    def update(
        self, x: Any, y: Any, weights: Any = None, *, on: Any = None, data: Any = None
    ) -> Self:
        """Add rows, in place. If they are refused, the accumulator is left as it was."""
        may_be_arrays = data is on is self._halflife is None and not self._options.has_per
        if may_be_arrays and ADD_ROWS.is_enabled:
            with self._lock:
                if self._total and (total := ADD_ROWS.run(self._total, x, y, weights)):
                    self._total = total
                    return self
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
        return self._add(source.reduce(partial(_accumulate, self._halflife)))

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
        return self._add(other._total) if other._total else self

    def _settings(self) -> dict[str, object]:
        """Return the keywords on which two accumulators must agree if they are to be merged."""
        options = {name: getattr(self._options, name) for name in _SETTINGS}
        return options | {"halflife": self._halflife}

    def _add(self, aggregate: Aggregate) -> Self:
        with self._lock:
            self._total = self._total.merged(aggregate) if self._total else aggregate
        return self

    def result(self) -> LineFit[float] | ModelFit[float]:
        """Return the fit of the rows so far. More may be added afterwards."""
        if (aggregate := self._total) is None:
            raise FitError("a fit needs at least 2 usable rows, but none has been added")
        aggregate = aggregate.finalize(self._options)
        fitted = Fitted(aggregate.solve(self._options), aggregate.terms)
        result: LineFit | ModelFit = as_result(fitted)
        return result

    def to_dict(self) -> dict[str, Any]:
        """Return the whole state, which survives JSON without losing a bit."""
        aggregate, halflife = self._total, self._halflife
        options = {name: getattr(self._options, name) for name in (*_SETTINGS, "workers")}
        if not self._options.has_per:
            options["per"] = None
        rows = aggregate and aggregate_state(aggregate)
        state = {"format": FORMAT, "options": options, "rows": rows}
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
            if (rows := state["rows"]) is not None:
                self._total = aggregate_from_state(rows, self._options.intercept, self._halflife)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise ValueError(f"this saved Accumulator is damaged: {error!r}") from None

    def __repr__(self) -> str:
        return f"Accumulator(n={self.n})"
