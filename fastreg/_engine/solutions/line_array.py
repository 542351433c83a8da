"""Many solved lines, behind the same interface as the core's one `Solution`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base import pool
from ..._base.errors import Status
from ..._base.limits import check_room
from ..._base.options import Options
from ..._core import Field, FieldJob, LineStore, Solution, SwapJob, tag_of_window, write_tags
from ..._model.layout import Layout, frozen
from ..._model.variables import Floats, Ticks
from .fit_array import FitArray

# The core's columns. Only weighted fits have "weight", and only those that decay the last two. An
# array has the low halves only if rounding the means or the slope would move some prediction.
LOW_HALVES = {
    "x_mean_lo": Field.X_MEAN_LO,
    "y_mean_lo": Field.Y_MEAN_LO,
    "slope_lo": Field.SCALED_SLOPE_LO,
}
_ALWAYS = "slope", "intercept", "x_mean", "y_mean", "sxx", "sse", "tag"
_DECAY = "effective", "unit"
COLUMNS = (*_ALWAYS, "weight", *LOW_HALVES, *_DECAY)
BYTES_A_LINE = 56
_LOST_DIGITS_BITS = np.uint64(7)  # of a tag, as src/line/store.pyx lays it out
_EXPONENTS = {
    "x_exponent": Field.X_EXPONENT,
    "y_exponent": Field.Y_EXPONENT,
    "weight_exponent": Field.WEIGHT_EXPONENT,
}


class Usual(NamedTuple):
    """What the core stores as 0, so that the pages that would hold it are never touched."""

    tag: int = 0
    tag_step: int = 0  # from each line to the next; only lines that are still waiting have one
    effective: float = 0.0
    unit: float = 0.0


_NO_USUAL = Usual()


def _for_the_core(columns: Mapping[str, Floats], *settings: Any) -> LineStore:
    return LineStore([columns.get(name) for name in COLUMNS], *settings)


def _unfilled(size: int, weighted: bool, decays: bool) -> dict[str, Floats]:
    check_room(size, BYTES_A_LINE + 8 * weighted + 16 * decays)
    names = (*_ALWAYS, *["weight"] * weighted, *LOW_HALVES, *_DECAY * decays)
    return {n: (np.zeros if n in ("tag", *LOW_HALVES, *_DECAY) else np.empty)(size) for n in names}


def _gap(usual: Usual) -> dict[str, Any]:
    """The columns of a line that has no rows, since it has no key."""
    tag = np.array([tag_of_window(0) ^ usual.tag ^ Status.MISSING_VALUES], np.uint64)
    gap = {name: 0.0 if name in LOW_HALVES else np.nan for name in COLUMNS}
    return gap | {"tag": tag.view(np.float64)}


class LineArray(FitArray):
    has_intercept: bool
    usual: Usual
    scaled: bool  # some line has an exponent
    has_low_halves = True  # False only if it is known that no line has any

    @property
    def n(self) -> Any:
        return self.cached("n", lambda: self._derive(Field.N, None).astype(np.int64))

    @property
    def status(self) -> Any:
        return self.cached("status", lambda: self._derive(Field.STATUS, None).astype(np.int8))

    @property
    def decays(self) -> bool:
        return "unit" in self.columns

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
                sums: dict[int, Any] = {} if self.decays else {Field.SXX: sxx, Field.SSE: sse}
                stored |= {Field.SLOPE: slope, **sums}
        return stored.get(field)

    def _store(self) -> tuple[LineStore, Callable[[Any], Any]]:
        """The core's view of them, in memory order, and how to reshape what it gives."""
        order = np.argsort([-abs(step) for step in self.columns["slope"].strides], kind="stable")
        shape = [self.shape[axis] for axis in order]
        flat = {name: column.transpose(order).ravel() for name, column in self.columns.items()}
        store = _for_the_core(flat, self.has_intercept, self.usual)
        return store, lambda values: values.reshape(shape).transpose(np.argsort(order))

    def placed(self) -> tuple[LineStore, Any]:
        """A store that holds the lines, and each one's place in it."""
        store, reshape = self._store()
        return store, reshape(np.arange(store.size))

    def _derive(self, field: int, ticks: Ticks | None) -> Floats:
        store, reshape = self._store()
        out = np.empty(store.size)
        pool.run(FieldJob(store, field, ticks, out), self.workers)
        return np.asarray(reshape(out))

    def swapped(self) -> Self:
        store, reshape = self._store()
        flat = _unfilled(store.size, "weight" in self.columns, self.decays)
        out = _for_the_core(flat, self.has_intercept, self.usual)
        pool.run(SwapJob(store, out), self.workers)
        return self.replaced(columns=flat).viewed(reshape)

    def with_lost_digits(self, is_lost: Any, lacks_intercept: Any) -> Self:
        """Return the same lines, with `DIGITS_LOST` and no sse or predictions where `is_lost`."""
        columns = {name: column.copy("K") for name, column in self.columns.items()}
        columns["tag"].view(np.uint64)[is_lost] ^= _LOST_DIGITS_BITS
        columns["sse"][is_lost] = columns["y_mean_lo"][is_lost] = np.nan
        columns["intercept"][lacks_intercept] = np.nan
        return self.replaced(columns={name: frozen(own) for name, own in columns.items()})

    def _entry(self, index: Any) -> Solution:
        # Through integers, since a tag need not be a valid float.
        record = {
            name: np.array([column.view(np.uint64)[index]]).view(np.float64)
            for name, column in self.columns.items()
        }
        line = _for_the_core(record, self.has_intercept, self.usual).line(0)
        line.workers = self.workers
        return line

    def _with_missing_entry(self) -> Self:
        gap = _gap(self.usual)
        columns = {
            name: np.concatenate([column, np.full((1, *self.shape[1:]), gap[name])])
            for name, column in self.columns.items()
        }
        return self.replaced(columns=columns)

    @classmethod
    def _pooled(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        names = {name for array in arrays for name in array.columns}
        scaled = any(array.scaled for array in arrays)
        return [
            a.replaced(columns=dict.fromkeys(names, np.zeros(a.shape)) | a.columns, scaled=scaled)
            for a in arrays
        ]

    def _as_ordinary(self) -> tuple[Any, ...]:
        """How to copy a subclass that makes its columns only when they are needed."""
        names = "columns", "layout", "workers", "has_intercept", "usual", "scaled"
        state = {name: getattr(self, name) for name in names}
        return LineArray, (self.columns, self.layout, self.workers), state

    def state(self) -> dict[str, Any]:
        """What a tag packs is saved as numbers of its own."""
        columns = {name: column for name, column in self.columns.items() if name != "tag"}
        n = self.n.astype(np.min_scalar_type(self.n.max(initial=0)))
        columns |= {"n": n, "status": self.status}
        for name in _DECAY * self.decays:
            is_usual = columns[name].view(np.uint64) == 0
            columns[name] = np.where(is_usual, getattr(self.usual, name), columns[name])
        for name, field in _EXPONENTS.items() if self.scaled else ():
            columns[name] = self._derive(field, None).astype(np.int16)
        layout = self.layout.state()
        return {"columns": columns, "has_intercept": self.has_intercept, "layout": layout}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        saved = state["columns"]
        parts = np.zeros((5, *saved["n"].shape), np.int64)
        for part, name in zip(parts, ("n", "status", *_EXPONENTS), strict=True):
            part[...] = saved.get(name, 0)
        tags = np.empty(saved["n"].shape, np.uint64)
        write_tags(parts.reshape(5, -1), tags.reshape(-1))
        saved = saved | {"tag": tags.view(np.float64)}
        columns = {n: frozen(np.asarray(saved[n], np.float64, "C")) for n in COLUMNS if n in saved}
        lines = cls(columns, Layout.from_state(state["layout"]), None)
        lines.has_intercept, lines.scaled = state["has_intercept"], bool(parts[2:].any())
        lines.usual = _NO_USUAL
        return lines


class LineOutput:
    """Lines for the core to fill."""

    def __init__(
        self,
        size: int,
        weighted: bool,
        options: Options,
        fewest_rows: int = 2,
        decays: bool = False,
        usual: Usual = _NO_USUAL,
    ) -> None:
        self._options, self._usual = options, usual
        self._flat = _unfilled(size, weighted, decays)
        self.store = _for_the_core(self._flat, options.intercept, usual, options.omits, fewest_rows)

    def leave_out(self, places: Any) -> None:
        gap = _gap(self._usual)
        for name, column in self._flat.items():
            column[places] = gap[name]

    def array(self, layout: Layout, reshape: Callable[[Floats], Floats]) -> LineArray:
        columns = {
            name: reshape(frozen(column))
            for name, column in self._flat.items()
            if self.store.has_low_halves or name not in LOW_HALVES
        }
        lines = LineArray(columns, layout, self._options.workers)
        lines.has_intercept, lines.usual = self._options.intercept, self._usual
        lines.scaled, lines.has_low_halves = self.store.scaled, self.store.has_low_halves
        return lines
