"""Many solved lines, behind the same interface as the core's one `Solution`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._base.errors import Status
from .._base.options import Options
from .._core import Field, FieldJob, LineStore, Solution, SwapJob, tag_of_window
from .._input.layout import Layout, frozen
from .._input.variables import Floats, Ticks

# The core's columns, as they are saved. Only weighted fits have "weight", and a table has the low
# halves only if rounding the means or the slope would move some fit's predictions.
LOW_HALVES = {
    "x_mean_lo": Field.X_MEAN_LO,
    "y_mean_lo": Field.Y_MEAN_LO,
    "slope_lo": Field.SCALED_SLOPE_LO,
}
COLUMNS = ("slope", "intercept", "x_mean", "y_mean", "sxx", "sse", "tag", "weight", *LOW_HALVES)
_FLAGS = ("has_intercept", "usual_tag", "scaled")


def _for_the_core(columns: Mapping[str, Floats], *settings: Any) -> LineStore:
    return LineStore([columns.get(name) for name in COLUMNS], *settings)


def _unfilled(size: int, weighted: bool) -> dict[str, Floats]:
    names = (name for name in COLUMNS if weighted or name != "weight")
    return {n: (np.zeros if n in ("tag", *LOW_HALVES) else np.empty)(size) for n in names}


class Table(NamedTuple):
    columns: dict[str, Floats]  # of one shape and one memory order
    has_intercept: bool
    usual_tag: int
    scaled: bool
    layout: Layout
    workers: int | None
    cache: dict[Any, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.columns["slope"].shape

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
        slope, intercept, x_mean, y_mean, sxx, sse = map(self.columns.get, COLUMNS[:6])
        stored: dict[int, Any] = {
            Field.SCALED_SLOPE: slope,
            Field.X_MEAN_HI: x_mean,
            Field.Y_MEAN_HI: y_mean,
            **{low: self.columns.get(name, 0.0) for name, low in LOW_HALVES.items()},
        }
        if not self.scaled:
            stored |= {Field.X_EXPONENT: 0, Field.Y_EXPONENT: 0}
        if ticks is None:
            stored |= {Field.X_MEAN: x_mean, Field.Y_MEAN: y_mean, Field.INTERCEPT: intercept}
            if not self.scaled:
                stored |= {Field.SLOPE: slope, Field.SXX: sxx, Field.SSE: sse}
        return stored.get(field)

    def _results(self) -> tuple[LineStore, Callable[[Floats], Floats]]:
        """The core's view of the table, in memory order, and how to reshape what it gives."""
        order = np.argsort([-abs(step) for step in self.columns["slope"].strides], kind="stable")
        shape = [self.shape[axis] for axis in order]
        flat = {name: column.transpose(order).ravel() for name, column in self.columns.items()}
        results = _for_the_core(flat, self.has_intercept, self.usual_tag)
        return results, lambda values: values.reshape(shape).transpose(np.argsort(order))

    def _derive(self, field: int, ticks: Ticks | None) -> Floats:
        results, reshape = self._results()
        out = np.empty(results.size)
        pool.run(FieldJob(results, field, ticks, out), self.workers)
        return reshape(out)

    def swapped(self) -> "Table":
        results, reshape = self._results()
        flat = _unfilled(results.size, "weight" in self.columns)
        out = _for_the_core(flat, self.has_intercept, self.usual_tag)
        pool.run(SwapJob(results, out), self.workers)
        return self._replace(columns=flat).viewed(reshape)

    def viewed(self, view: Callable[[Any], Any]) -> "Table":
        columns = {name: frozen(view(column)) for name, column in self.columns.items()}
        return self._replace(columns=columns, cache={})

    def select(self, index: Any) -> "Table | Solution":
        if np.ndim(self.columns["slope"][index]) == 0:
            # Through integers, since a tag need not be a valid float.
            record = {
                name: np.array([column.view(np.uint64)[index]]).view(np.float64)
                for name, column in self.columns.items()
            }
            return _for_the_core(record, self.has_intercept, self.usual_tag).line(0)
        layout = self.layout.after(index, len(self.shape))
        return self.viewed(lambda column: column[index])._replace(layout=layout)

    def ending_with_a_gap(self) -> "Table":
        """A 1-D table with one more fit, which is NaN."""
        bits = tag_of_window(0) ^ self.usual_tag ^ Status.MISSING_VALUES
        gap = dict.fromkeys(LOW_HALVES, 0.0) | {"tag": np.array([bits], np.uint64).view(np.float64)}
        columns = {name: np.append(c, gap.get(name, np.nan)) for name, c in self.columns.items()}
        return self._replace(columns=columns, layout=Layout(), cache={})

    def state(self) -> dict[str, Any]:
        flags = {name: getattr(self, name) for name in _FLAGS}
        return {"columns": self.columns, **flags, "layout": self.layout._asdict()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Table":
        columns = {n: frozen(np.asarray(c, np.float64)) for n, c in state["columns"].items()}
        layout = Layout(**state["layout"])
        if layout.keys is not None:
            frozen(layout.keys)
        flags = {name: state[name] for name in _FLAGS}
        return cls(columns, layout=layout, workers=None, cache={}, **flags)


class Output:
    """A table for the core to fill."""

    def __init__(
        self, size: int, weighted: bool, options: Options, fewest_rows: int = 2, usual_tag: int = 0
    ) -> None:
        self._options, self._usual_tag = options, usual_tag
        self._flat = _unfilled(size, weighted)
        self.results = _for_the_core(
            self._flat, options.intercept, usual_tag, options.omits, fewest_rows
        )

    def table(self, layout: Layout, reshape: Callable[[Floats], Floats] = lambda a: a) -> Table:
        columns = {
            name: reshape(frozen(column))
            for name, column in self._flat.items()
            if self.results.has_low_halves or name not in LOW_HALVES
        }
        flags = self._options.intercept, self._usual_tag, self.results.scaled
        return Table(columns, *flags, layout, self._options.workers, {})


def joined(blocks: NDArray[Any]) -> Table:
    """One table from an object array of tables that tile it."""

    def whole(name: str) -> Floats:
        def part(table: Table) -> Floats:
            return table.columns[name] if name in table.columns else np.zeros(table.shape)

        return frozen(np.block(np.frompyfunc(part, 1, 1)(blocks).tolist()))

    first: Table = blocks.flat[0]
    columns = {name: whole(name) for name in {n for table in blocks.flat for n in table.columns}}
    return first._replace(columns=columns, scaled=any(t.scaled for t in blocks.flat), cache={})
