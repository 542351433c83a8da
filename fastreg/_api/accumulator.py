"""`Accumulator`: a fit that takes its rows a chunk at a time."""

import threading
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any, Self, cast

from .._base.errors import FitError
from .._base.options import NanPolicy, Options, as_options
from .._data.containers import column_names, has_named_columns
from .._data.convert import unwrap
from .._data.tables import columns_named
from .._engine.aggregate import Aggregate
from .._engine.dispatch import tallied, tallied_with_decay
from .._engine.fitting import fitted_from
from .._model.choices import ALL_ROWS, LINE, MULTIPLE, WhichRows, remembered
from .._model.inputs import Names, names_in
from .._model.observations import check_width
from .._model.remembered import Remembered
from .._model.sureness import CLASSICAL
from .._model.times import times_named
from .._model.window import Window, as_span
from .._results.line_fit import LineFit
from .._results.model_fit import ModelFit
from .._results.saved.accumulator import aggregate_from_state, aggregate_state
from .._results.saved.format import FORMAT, check_format, opened
from .._results.wrapping import as_result
from .._sources.driver import of_inputs, tally_all

_SETTINGS = ("intercept", "nan_policy", "per")


def _tally(
    known: list[str],
    kept: Remembered,
    rows: WhichRows,
    inputs: Sequence[Any],
    options: Options,
    first_row: int,
) -> Aggregate:
    """Named columns are put in the order of those `known` from earlier rows.

    The weights are not remembered, since later rows may have others.
    """
    x, *others = inputs
    if not has_named_columns(x):
        x = unwrap(x, "x")
    elif sorted(known) == sorted(map(str, column_names(x))):
        x = columns_named(x, known, "X")
    model = LINE if not has_named_columns(x) and x.values.ndim < 2 else MULTIPLE
    model, consume = model._replace(remembered=kept), cast(Any, tallied)
    if rows.window:
        consume = partial(tallied_with_decay, window=rows.window._replace(on=inputs[4]))
    aggregate: Aggregate = of_inputs(consume, model, ALL_ROWS, (x, *others), options, first_row)
    return aggregate._replace(terms=aggregate.terms._replace(remembered=Remembered(kept.named)))


class Accumulator:
    """Gathers a line or, given a 2-D X, a multiple regression, in constant memory.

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
        """The rows used so far."""
        return self._total.n if self._total else 0

    def update(
        self, x: Any, y: Any, weights: Any = None, *, on: Any = None, data: Any = None
    ) -> Self:
        """Add rows, in place. If they are refused, the accumulator is left as it was."""
        rows, inputs = WhichRows(), [x, y, None if callable(weights) else weights]
        if self._halflife:
            rows = WhichRows(window=Window(self._halflife))
            inputs += [None, times_named(on, (x, y) if data is None else ())]
        elif on is not None:
            raise ValueError("on needs an Accumulator that has a halflife")
        if data is not None and isinstance(x, list | tuple) and (names := names_in(x)):
            check_width(len(names))
            inputs[0] = Names(names)
        kept = remembered((*inputs[:2], weights), CLASSICAL, ALL_ROWS, data)
        tally_part = partial(
            _tally, self._total.terms.as_given().names if self._total else [], kept, rows
        )
        return self._add(tally_all(data, inputs, tally_part, self._options))

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator, in place, as the later ones. It is not changed."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        for (name, ours), theirs in zip(
            self._settings().items(), other._settings().values(), strict=True
        ):
            if ours != theirs:
                raise ValueError(
                    f"cannot merge accumulators with {name}={ours!r} and {name}={theirs!r}"
                )
        return self._add(other._total) if other._total else self

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self._options, name) for name in _SETTINGS} | {
            "halflife": self._halflife
        }

    def _add(self, aggregate: Aggregate) -> Self:
        with self._lock:
            self._total = self._total.merged(aggregate) if self._total else aggregate
        return self

    def result(self) -> LineFit[float] | ModelFit[float]:
        """The fit of the rows so far. More may be added afterwards."""
        if (aggregate := self._total) is None:
            raise FitError("a fit needs at least 2 usable rows, but none has been added")
        found = fitted_from(aggregate.settled(self._options), CLASSICAL, self._options)
        fitted: LineFit | ModelFit = as_result(found)
        return fitted

    def to_dict(self) -> dict[str, Any]:
        """The whole state, which survives JSON without losing a bit."""
        aggregate, halflife = self._total, self._halflife
        options = {name: getattr(self._options, name) for name in (*_SETTINGS, "workers")}
        return {
            "format": FORMAT,
            "options": options if self._options.has_per else options | {"per": None},
            "rows": aggregate and aggregate_state(aggregate),
        } | ({"halflife": [str(halflife.size), halflife.is_time]} if halflife else {})

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The accumulator that `to_dict` described."""
        made = cls()
        made.__setstate__(state)
        return made

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state, "Accumulator")
        try:
            state = opened(state, "Accumulator")
            Accumulator.__init__(self, **state["options"])
            if "halflife" in state:
                size, is_time = state["halflife"]
                self._halflife = as_span("halflife", Fraction(size))._replace(is_time=bool(is_time))
            rows = state["rows"]
            self._total = (
                None
                if rows is None
                else aggregate_from_state(rows, self._options.intercept, self._halflife)
            )
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
            raise ValueError(f"this saved Accumulator is damaged: {error!r}") from None

    def __repr__(self) -> str:
        return f"Accumulator(n={self.n})"
