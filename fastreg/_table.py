"""Many solved lines, behind the same interface as the core's one `Solution`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _threads
from ._columns import Column
from ._core import Field, FieldJob, Results, Solution, SwapJob
from ._layout import Layout, frozen
from ._options import Options
from ._variables import Floats, Ticks

# The core's columns, as they are saved. The last is there only for weighted fits.
COLUMNS = ("slope", "intercept", "x_mean", "y_mean", "sxx", "sse", "tag", "weight")
_FLAGS = ("has_intercept", "keeps_low_mean", "usual_tag", "scaled")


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
        return {"columns": columns, **flags, "layout": self.layout._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Table":
        saved = [state["columns"][name] for name in COLUMNS if name in state["columns"]]
        columns = tuple(frozen(np.asarray(column, np.float64)) for column in saved)
        layout = Layout(**state["layout"])
        if layout.keys is not None:
            frozen(layout.keys)
        flags = {name: state[name] for name in _FLAGS}
        return cls(columns, layout=layout, workers=None, cache={}, **flags)


def has_64_bit_integers(column: Column) -> bool:
    return column.values.dtype.kind in "iuMm" and column.values.itemsize == 8


class Output:
    """A table for the core to fill."""

    def __init__(
        self,
        size: int,
        keeps_low_mean: bool,
        weighted: bool,
        options: Options,
        fewest_rows: int = 2,
        usual_tag: int = 0,
    ) -> None:
        self._options, self._usual_tag = options, usual_tag
        self._keeps_low_mean = keeps_low_mean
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


def joined(blocks: NDArray[Any]) -> Table:
    """One table from an object array of tables that tile it."""
    first: Table = blocks.flat[0]

    def whole(k: int) -> Floats:
        parts = np.frompyfunc(lambda table: table.columns[k], 1, 1)(blocks)
        return frozen(np.block(parts.tolist()))

    columns = tuple(map(whole, range(len(first.columns))))
    return first._replace(columns=columns, scaled=any(t.scaled for t in blocks.flat), cache={})
