"""`Accumulator`: a fit that takes its rows a chunk at a time."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

from .._base.errors import FitError
from .._base.options import NanPolicy, Options, as_options
from .._engine.models import check_width
from .._engine.tally import Summary, summarise_line, summarise_model
from .._input.containers import column_names, has_named_columns
from .._input.dimensions import with_rows_first
from .._input.door import unwrap
from .._input.names import Names, columns_named, names_in
from .._results.line_fit import LineFit
from .._results.model_fit import ModelFit
from .._results.saving import FORMAT, check_format, opened
from .._sources.driver import in_parts, reduced

_SETTINGS = ("intercept", "nan_policy", "per")


def _summarise(
    known: list[str], inputs: Sequence[Any], options: Options, first_row: int
) -> Summary:
    """Named columns are put in the order of those `known` from earlier rows."""
    x, *others = inputs
    if not has_named_columns(x):
        x = unwrap(x, "x")
    elif sorted(known) == sorted(map(str, column_names(x))):
        x = columns_named(x, known, "X")
    is_line = not has_named_columns(x) and x.values.ndim < 2
    return (summarise_line if is_line else summarise_model)((x, *others), options, first_row)


class Accumulator:
    """Gathers a line or, given a 2-D X, a multiple regression, in constant memory.

    The result is as accurate as `fit`'s, in any chunking and order of merging. The keywords are
    those of `fit`. It may be shared between threads, pickled, or saved with `to_dict`.

    >>> import fastreg
    >>> total = fastreg.Accumulator().update([1, 2, 3], [1, 1, 2])
    >>> total.merge(fastreg.Accumulator().update([4, 5], [2, 4])).result()
    LineFit(slope=0.7, intercept=-0.1, r_squared=0.816667, n=5)
    """

    __module__ = "fastreg"
    __slots__ = ("_lock", "_options", "_summary")

    def __init__(
        self,
        *,
        intercept: bool = True,
        nan_policy: NanPolicy = "raise",
        per: str = "day",
        workers: int | None = None,
    ) -> None:
        self._options = as_options(intercept, nan_policy, per, workers)
        self._summary: Summary | None = None
        self._lock = threading.Lock()

    @property
    def n(self) -> int:
        """The rows used so far."""
        return int(self._summary.moments.n) if self._summary else 0

    def update(self, x: Any, y: Any, weights: Any = None, *, data: Any = None) -> Self:
        """Add rows, in place. If they are refused, the accumulator is left as it was."""
        if data is not None and isinstance(x, list | tuple) and (names := names_in(x)):
            check_width(len(names))
            x = Names(names)
        data, (x, y, weights), is_in_parts = in_parts(data, (x, y, weights))
        inputs, summary = (with_rows_first(x, y), y, weights), self._summary
        summarise = partial(_summarise, summary.terms.names if summary else [])
        if is_in_parts:
            return self._add(reduced(data, inputs, summarise, self._options, False))
        return self._add(summarise(inputs, self._options, 0))

    def merge(self, other: "Accumulator") -> Self:
        """Add the rows of another accumulator, in place. That one is not changed."""
        if not isinstance(other, Accumulator):
            raise TypeError(f"only an Accumulator can be merged, not {type(other).__name__}")
        for name in _SETTINGS:
            ours, theirs = getattr(self._options, name), getattr(other._options, name)
            if ours != theirs:
                raise ValueError(
                    f"cannot merge accumulators with {name}={ours!r} and {name}={theirs!r}"
                )
        return self._add(other._summary) if other._summary else self

    def _add(self, summary: Summary) -> Self:
        with self._lock:
            self._summary = self._summary.merged(summary) if self._summary else summary
        return self

    def result(self) -> LineFit | ModelFit:
        """The fit of the rows so far. More may be added afterwards."""
        if self._summary is None:
            raise FitError("a fit needs at least 2 usable rows, but none has been added")
        fitted: LineFit | ModelFit = self._summary.result(self._options)
        return fitted

    def to_dict(self) -> dict[str, Any]:
        """The whole state, which survives JSON without losing a bit."""
        summary = self._summary
        return {
            "format": FORMAT,
            "options": self._options._asdict(),
            "rows": summary and summary.state(),
        }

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
            self._summary = None if state["rows"] is None else Summary.from_state(state["rows"])
        except (LookupError, TypeError, ValueError, OverflowError, AttributeError) as error:
            raise ValueError(f"this saved Accumulator is damaged: {error!r}") from None

    def __repr__(self) -> str:
        return f"Accumulator(n={self.n})"
