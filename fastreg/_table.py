"""Many solved lines, behind the same interface as the core's one `Solution`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _threads
from ._columns import Column
from ._core import Field, FieldJob, Results, Solution, SwapJob
from ._options import Options
from ._variables import Floats, Ticks

# The core's columns, as they are saved. The last is there only for weighted fits.
COLUMNS = ("slope", "intercept", "x_mean", "y_mean", "sxx", "sse", "tag", "weight")
_FLAGS = ("has_intercept", "keeps_low_mean", "usual_tag", "scaled")


class Layout(NamedTuple):
    """How the fits lie beside the input."""

    axis: int | None = None  # the input's axis of rows; None for groups
    rows: int | None = None  # its length, if the fits have lost that axis
    keys: NDArray[Any] | None = None

    def after(self, index: Any, ndim: int) -> "Layout":
        """The axis survives indexing that takes each dimension on its own."""
        if self.keys is not None:
            return Layout(keys=frozen(self.keys[index]))
        parts = list(index) if isinstance(index, tuple) else [index]
        ranks = [0 if isinstance(part, slice) else np.ndim(part) for part in parts]
        has_integer = any(isinstance(part, int | np.integer) for part in parts)
        if self.axis is None or sum(ranks) > 1 - has_integer or any(p is None for p in parts):
            return Layout()
        at = next((k for k, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[at : at + 1] = []
        parts[at:at] = [slice(None)] * (ndim - len(parts))
        kept = [not isinstance(part, int | np.integer) for part in parts]
        if self.rows is None and not kept[self.axis]:
            return Layout()
        return Layout(sum(kept[: self.axis]), self.rows)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


class Table(NamedTuple):
    columns: tuple[Floats, ...]  # of one shape and one memory order
    has_intercept: bool
    keeps_low_mean: bool  # for 64-bit integer x, "intercept" holds the low half of x's mean
    usual_tag: int
    scaled: bool
    layout: Layout
    workers: int | None
    cache: dict[Any, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns[0].shape

    @property
    def n(self) -> NDArray[np.int64]:
        return self.cached("n", lambda: self._derive(Field.N, None).astype(np.int64))

    @property
    def status(self) -> NDArray[np.int8]:
        return self.cached("status", lambda: self._derive(Field.STATUS, None).astype(np.int8))

    def cached(self, key: Any, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if key not in self.cache:
            self.cache[key] = frozen(make())
        array: NDArray[Any] = self.cache[key]
        return array

    def get(self, field: int, ticks: Ticks | None = None) -> Any:
        stored = self._stored(field, ticks)
        if stored is not None:
            return stored
        return self.cached((field, ticks), lambda: self._derive(field, ticks))

    def _stored(self, field: int, ticks: Ticks | None) -> Any:
        slope, intercept, x_mean, y_mean, sxx, sse, *_ = self.columns
        stored: dict[int, Any] = {
            Field.SCALED_SLOPE: slope,
            Field.X_MEAN_HI: x_mean,
            Field.Y_MEAN_HI: y_mean,
            Field.X_MEAN_LO: intercept if self.keeps_low_mean else 0.0,
            Field.Y_MEAN_LO: 0.0,
        }
        if not self.scaled:
            stored |= {Field.X_EXPONENT: 0, Field.Y_EXPONENT: 0}
        if ticks is None:
            stored |= {Field.X_MEAN: x_mean, Field.Y_MEAN: y_mean}
            if not self.keeps_low_mean:
                stored[Field.INTERCEPT] = intercept
            if not self.scaled:
                stored |= {Field.SLOPE: slope, Field.SXX: sxx, Field.SSE: sse}
        return stored.get(field)

    def _results(self) -> tuple[Results, Callable[[Floats], Floats]]:
        """The core's view of the table, in memory order, and how to reshape what it gives."""
        order = np.argsort([-abs(stride) for stride in self.columns[0].strides], kind="stable")
        shape = [self.shape[axis] for axis in order]
        flat = [column.transpose(order).ravel() for column in self.columns]
        results = Results(flat, self.has_intercept, self.keeps_low_mean, self.usual_tag)
        return results, lambda values: values.reshape(shape).transpose(np.argsort(order))

    def _derive(self, field: int, ticks: Ticks | None) -> Floats:
        results, reshape = self._results()
        out = np.empty(results.size)
        _threads.run(FieldJob(results, field, ticks, out), self.workers)
        return reshape(out)

    def swapped(self) -> "Table":
        results, reshape = self._results()
        flat = [np.empty(results.size) for _ in self.columns]
        out = Results(flat, self.has_intercept, False, self.usual_tag)
        _threads.run(SwapJob(results, out), self.workers)
        columns = tuple(reshape(frozen(column)) for column in flat)
        return self._replace(columns=columns, keeps_low_mean=False, cache={})

    def viewed(self, view: Callable[[Any], Any]) -> "Table":
        return self._replace(columns=tuple(frozen(view(c)) for c in self.columns), cache={})

    def select(self, index: Any) -> "Table | Solution":
        if np.ndim(self.columns[0][index]) == 0:
            # Through integers, since a tag need not be a valid float.
            record = np.array([column.view(np.uint64)[index] for column in self.columns])
            columns = list(record.view(np.float64)[:, None])
            return Results(columns, self.has_intercept, self.keeps_low_mean, self.usual_tag).line(0)
        layout = self.layout.after(index, len(self.shape))
        return self.viewed(lambda column: column[index])._replace(layout=layout)

    def state(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in _FLAGS}
        columns = dict(zip(COLUMNS, self.columns, strict=False))
        return {"columns": columns, **flags, **self.layout._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Table":
        saved = [state["columns"][name] for name in COLUMNS if name in state["columns"]]
        columns = tuple(frozen(np.asarray(column, np.float64)) for column in saved)
        keys = state["keys"]
        layout = Layout(state["axis"], state["rows"], None if keys is None else frozen(keys))
        flags = {name: state[name] for name in _FLAGS}
        return cls(columns, layout=layout, workers=None, cache={}, **flags)


class Output:
    """A table for the core to fill."""

    def __init__(
        self,
        size: int,
        columns: Sequence[Column],
        options: Options,
        fewest_rows: int = 2,
        usual_tag: int = 0,
    ) -> None:
        dtype, weighted = columns[0].values.dtype, len(columns) > 2
        self._options, self._usual_tag = options, usual_tag
        self._keeps_low_mean = dtype.kind in "iuMm" and dtype.itemsize == 8
        self._flat = [
            (np.zeros if name == "tag" else np.empty)(size)
            for name in COLUMNS[: None if weighted else -1]
        ]
        self.results = Results(
            self._flat,
            options.intercept,
            self._keeps_low_mean,
            usual_tag,
            options.omits,
            fewest_rows,
        )

    def table(self, layout: Layout, reshape: Callable[[Floats], Floats] = lambda a: a) -> Table:
        columns = tuple(reshape(frozen(column)) for column in self._flat)
        flags = self._options.intercept, self._keeps_low_mean, self._usual_tag, self.results.scaled
        return Table(columns, *flags, layout, self._options.workers, {})
