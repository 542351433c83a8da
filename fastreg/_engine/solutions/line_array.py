"""Many solved lines, with the same interface as the core's single `Solution`."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..._base import pool
from ..._base.errors import Status
from ..._base.machine import check_memory
from ..._base.options import Options
from ..._core import Field, FieldJob, LineStore, Solution, SwapJob, tag_of_window, write_tags
from ..._model.key_lookup import KeyMatches
from ..._model.layout import Layout, read_only
from ..._model.variables import Floats, Ticks
from .fit_array import Array, FitArray, Index, PerFit, View, labels_of_rows, unchanged

# The core's columns, in its order. A tag packs a line's n, status and three exponents. Only
# weighted fits have "weight", and only those that decay have the last two. An array keeps the low
# halves only if rounding the means or the slope would move some prediction.
_ESTIMATES = "slope", "intercept", "x_mean", "y_mean", "sxx", "sse"
_LOW_HALVES = "x_mean_lo", "y_mean_lo", "slope_lo"
_DECAY = "effective", "unit"
_COLUMNS = (*_ESTIMATES, "tag", "weight", *_LOW_HALVES, *_DECAY)
_ZEROED = ("tag", *_LOW_HALVES)
BYTES_PER_LINE = 56

_LOST_DIGITS_BITS = np.uint64(7)  # of a tag, as src/line/store.pyx lays it out
_EXPONENTS = {
    "x_exponent": Field.X_EXPONENT,
    "y_exponent": Field.Y_EXPONENT,
    "weight_exponent": Field.WEIGHT_EXPONENT,
}

# The fields that are simply a column: always; unless times need converting; unless the lines are
# scaled too; and unless they also decay.
_ALWAYS_STORED: dict[int, str] = {
    Field.SCALED_SLOPE: "slope",
    Field.X_MEAN_HI: "x_mean",
    Field.Y_MEAN_HI: "y_mean",
    Field.X_MEAN_LO: "x_mean_lo",
    Field.Y_MEAN_LO: "y_mean_lo",
    Field.SCALED_SLOPE_LO: "slope_lo",
}
_STORED_IN_TICKS: dict[int, str] = {
    Field.X_MEAN: "x_mean",
    Field.Y_MEAN: "y_mean",
    Field.INTERCEPT: "intercept",
}
_STORED_UNSCALED: dict[int, str] = {Field.SLOPE: "slope"}
_STORED_WITHOUT_DECAY: dict[int, str] = {Field.SXX: "sxx", Field.SSE: "sse"}
_SCALE_FIELDS = Field.X_EXPONENT, Field.Y_EXPONENT


class LineDefaults(NamedTuple):
    """The values that the core stores as 0, so that the pages that hold them are never touched."""

    tag: int = 0
    tag_step: int = 0  # from each line's tag to the next; only lines in the core's order have one
    effective: float = 0.0
    unit: float = 0.0


_NO_DEFAULTS, _ANY_SUCCESS = LineDefaults(), LineDefaults(tag_of_window(2))


def _as_store(
    columns: Mapping[str, Floats],
    has_intercept: bool,
    defaults: LineDefaults,
    omits_missing: bool = False,
    fewest_rows: int = 2,
) -> LineStore:
    """Return the core's view of flat columns."""
    in_order = list(map(columns.get, _COLUMNS))
    return LineStore(in_order, has_intercept, defaults, omits_missing, fewest_rows)


def _allocate_columns(
    size: int, weighted: bool, decays: bool, wanted: Collection[str] | None = None
) -> dict[str, Floats]:
    """Return the columns of so many lines, or only those that are `wanted`."""
    filled = [*_ESTIMATES, "weight"] if weighted else [*_ESTIMATES]
    zeroed = [*_ZEROED, *_DECAY] if decays else [*_ZEROED]
    if wanted is not None:
        filled, zeroed = ([name for name in own if name in wanted] for own in (filled, zeroed))
    check_memory(size, 8 * (len(filled) + 1) + 16 * decays)
    columns = {}
    for name in filled:
        columns[name] = np.empty(size)
    for name in zeroed:
        columns[name] = np.zeros(size)
    return columns


def _missing_line(defaults: LineDefaults) -> dict[str, float | Floats]:
    """Return each column's value for a line that has no rows because its key is missing."""
    tag = np.array([tag_of_window(0) ^ defaults.tag ^ Status.MISSING_VALUES], np.uint64)
    line: dict[str, float | Floats] = dict.fromkeys(_COLUMNS, np.nan)
    line.update(dict.fromkeys(_LOW_HALVES, 0.0), tag=tag.view(np.float64))
    return line


class LineArray(FitArray):
    """An array of lines. Fields that are not columns are computed by the core when first read."""

    def __init__(
        self,
        columns: dict[str, Array],
        layout: Layout,
        workers: int | None,
        has_intercept: bool,
        defaults: LineDefaults,
        scaled: bool,
        has_low_halves: bool = True,
    ) -> None:
        super().__init__(columns, layout, workers)
        self.has_intercept = has_intercept
        self.defaults = defaults
        self.scaled = scaled  # some line has a nonzero exponent
        self.has_low_halves = has_low_halves  # False only if it is known that no line has any

    @property
    def n(self) -> PerFit:
        return self.cached("n", lambda: self._derive(Field.N, None).astype(np.int64))

    @property
    def status(self) -> PerFit:
        return self.cached("status", lambda: self._derive(Field.STATUS, None).astype(np.int8))

    @property
    def decays(self) -> bool:
        return "unit" in self.columns

    def get(self, field: int, ticks: Ticks | None = None) -> PerFit:
        """Return a `Field` in the fits' shape, or just 0 if it is known to be 0 for every line."""
        stored = self._stored(field, ticks)
        if stored is not None:
            return stored
        return self.cached((field, ticks), lambda: self._derive(field, ticks))

    def _stored(self, field: int, ticks: Ticks | None) -> Array | float | None:
        """Return a field if it needs no computing, and otherwise None."""
        if field in _ALWAYS_STORED:
            return self.columns.get(_ALWAYS_STORED[field], 0.0)
        if field in _SCALE_FIELDS and not self.scaled:
            return 0
        if ticks is not None:
            return None
        name = _STORED_IN_TICKS.get(field)
        if name is None and not self.scaled:
            name = _STORED_UNSCALED.get(field)
            if name is None and not self.decays:
                name = _STORED_WITHOUT_DECAY.get(field)
        return None if name is None else self.columns[name]

    def _derive(self, field: int, ticks: Ticks | None) -> Array:
        store, reshape = self._store()
        out = np.empty(store.size)
        pool.run(FieldJob(store, field, ticks, out), self.workers)
        return reshape(out)

    def store(self) -> LineStore:
        """Return the core's view of the lines, in memory order."""
        return self._store()[0]

    def _store(self) -> tuple[LineStore, View]:
        """Return the core's view of the lines in memory order, and how to reshape its output."""
        flat, reshape = self._flat_columns()
        return _as_store(flat, self.has_intercept, self.defaults), reshape

    def _flat_columns(self) -> tuple[dict[str, Array], View]:
        """Return the columns in memory order, and how to give such an array the fits' shape."""
        tags = self.columns["tag"]
        if tags.ndim == 1:
            return {name: column.ravel() for name, column in self.columns.items()}, unchanged
        axes = range(tags.ndim)
        order = sorted(axes, key=lambda axis: -abs(tags.strides[axis]))
        shape, inverse = [tags.shape[axis] for axis in order], list(map(order.index, axes))
        flat = {name: column.transpose(order).ravel() for name, column in self.columns.items()}
        return flat, lambda values: values.reshape(shape).transpose(inverse)

    def flattened(self) -> tuple["LineArray", Array]:
        """Return a 1-D array that holds the lines, and each line's index in it."""
        flat, reshape = self._flat_columns()
        lines = self if len(self.shape) == 1 else self.with_attributes(columns=flat)
        return lines, reshape(np.arange(len(flat["tag"])))

    def keeping(self, names: Collection[str]) -> Self:
        """Return the same lines with only these columns."""
        if self.columns.keys() <= set(names):
            return self
        return self.with_attributes(columns={k: c for k, c in self.columns.items() if k in names})

    def for_keys(self, found: KeyMatches) -> Any:
        """Return the line of one group, or each row's line.

        Lines are gathered lazily if the rows outnumber the groups. Fewer rows get copies, so that
        they neither keep all the groups alive nor compute fields for them all.
        """
        rows = found.indexes
        has_many_rows = len(self.shape) == np.ndim(rows) == 1 and len(rows) > self.shape[0]
        if type(self) is LineArray and has_many_rows and not found.has_missing:
            return GatheredLines(self, rows, labels_of_rows(self.layout, found, 1))
        return super().for_keys(found)

    def swapped(self) -> Self:
        """Return the lines of x on y."""
        store, reshape = self._store()
        flat = _allocate_columns(store.size, "weight" in self.columns, self.decays)
        pool.run(SwapJob(store, _as_store(flat, self.has_intercept, self.defaults)), self.workers)
        return self.with_attributes(columns=flat).viewed(reshape)

    def with_lost_digits(self, is_lost: Array, lacks_intercept: Array) -> Self:
        """Return the same lines, with `DIGITS_LOST` and no sse or predictions where `is_lost`."""
        columns = {name: column.copy("K") for name, column in self.columns.items()}
        columns["tag"].view(np.uint64)[is_lost] ^= _LOST_DIGITS_BITS
        columns["sse"][is_lost] = columns["y_mean_lo"][is_lost] = np.nan
        columns["intercept"][lacks_intercept] = np.nan
        return self.with_attributes(columns={name: read_only(c) for name, c in columns.items()})

    def with_too_few_rows(self, is_short: Array) -> Self:
        """Return the same lines, of which those that are short have failed but keep their n."""
        columns = {name: column.copy("K") for name, column in self.columns.items()}
        for name, column in columns.items():
            column[is_short] = 0 if name in _LOW_HALVES else np.nan
        parts = np.zeros((5, np.count_nonzero(is_short)), np.int64)
        parts[0], parts[1] = self.n[is_short], Status.TOO_FEW_ROWS
        write_tags(parts, tags := np.empty(parts.shape[1], np.uint64))
        columns["tag"].view(np.uint64)[is_short] = tags ^ self.defaults.tag
        return self.with_attributes(columns={name: read_only(c) for name, c in columns.items()})

    def _select_one(self, index: Index) -> Solution:
        # The values are copied as integers, since a tag need not be a valid float.
        columns = {
            name: np.array([column.view(np.uint64)[index]]).view(np.float64)
            for name, column in self.columns.items()
        }
        line = _as_store(columns, self.has_intercept, self.defaults).line(0)
        line.workers = self.workers
        return line

    def _append_missing(self) -> Self:
        missing = _missing_line(self.defaults)
        columns = {
            name: np.concatenate([column, np.full((1, *self.shape[1:]), missing[name])])
            for name, column in self.columns.items()
        }
        return self.with_attributes(columns=columns)

    @classmethod
    def _unify(cls, arrays: Sequence[Self]) -> Sequence[Self]:
        names = [name for name in _COLUMNS if any(name in array.columns for array in arrays)]
        scaled = any(array.scaled for array in arrays)
        return [
            array.with_attributes(
                columns=dict.fromkeys(names, np.zeros(array.shape)) | array.columns,
                scaled=scaled,
                has_low_halves="slope_lo" in names,
            )
            for array in arrays
        ]

    def state(self) -> dict[str, Any]:
        """Return the saved form, in which each number that a tag packs has its own column."""
        columns = {name: column for name, column in self.columns.items() if name != "tag"}
        columns["n"] = self.n.astype(np.min_scalar_type(self.n.max(initial=0)))
        columns["status"] = self.status
        if self.decays:
            for name in _DECAY:
                is_default = columns[name].view(np.uint64) == 0
                columns[name] = np.where(is_default, getattr(self.defaults, name), columns[name])
        if self.scaled:
            for name, field in _EXPONENTS.items():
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
        columns = {
            n: read_only(np.asarray(saved[n], np.float64, "C")) for n in _COLUMNS if n in saved
        }
        layout, scaled = Layout.from_state(state["layout"]), bool(parts[2:].any())
        return cls(columns, layout, None, state["has_intercept"], _NO_DEFAULTS, scaled)


def lines_of_slopes(
    slopes: Floats, layout: Layout, workers: int | None, reshape: View = unchanged
) -> LineArray:
    """Return lines that store nothing but their slopes. `reshape` gives those the fits' shape."""
    tags = np.zeros(len(slopes))
    columns = {"slope": reshape(read_only(slopes)), "tag": reshape(read_only(tags))}
    return LineArray(columns, layout, workers, True, _ANY_SUCCESS, False, False)


class LazyLines(LineArray):
    """Lines that are a rearrangement of others, and whose columns are made only when needed.

    A subclass defines `columns` as a cached property. Copies and pickles are plain `LineArray`s.
    """

    def __init__(self, source: LineArray) -> None:
        self.workers, self.has_intercept = source.workers, source.has_intercept
        self.defaults, self.scaled = source.defaults, source.scaled
        self.has_low_halves = source.has_low_halves
        self._cache = {}

    def __reduce__(self) -> tuple[type[LineArray], tuple[Any, ...]]:
        settings = self.workers, self.has_intercept, self.defaults, self.scaled
        return LineArray, (self.columns, self.layout, *settings)

    def with_attributes(self, **changes: object) -> Any:
        plain_type, arguments = self.__reduce__()
        return plain_type(*arguments).with_attributes(**changes)


class GatheredLines(LazyLines):
    """Each row's line, `groups[indexes]`, without a copy of a group's line for each of its rows.

    Fields are computed for the groups, and then gathered.
    """

    def __init__(self, groups: LineArray, indexes: Array, labels: dict[str, Any]) -> None:
        """Take 1-D groups, each row's index among them, and the `Layout` fields of the rows."""
        super().__init__(groups)
        self._groups, self._labels = groups, labels
        self._flat_indexes = indexes
        self._indexes = indexes  # after any `viewed`

    @cached_property
    def columns(self) -> dict[str, Array]:  # type: ignore[override]
        return self._groups.viewed(lambda column: column[self._indexes]).columns

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        return self._groups.layout.indexed_by(self._flat_indexes, 1)._replace(**self._labels)

    @property
    def alignment(self) -> Layout:
        return Layout(**self._labels)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._indexes.shape

    @property
    def decays(self) -> bool:
        return False

    def viewed(self, view: View) -> Self:
        other = type(self)(self._groups, self._flat_indexes, self._labels)
        other._indexes = np.asarray(view(self._indexes))
        return other

    def select(self, index: Index) -> Any:
        indexes = self._indexes[index]
        if np.ndim(indexes) == 0:
            return self._groups.select(indexes)
        selected = self._groups.viewed(lambda column: column[indexes])
        return selected.with_attributes(layout=self.layout.indexed_by(index, len(self.shape)))

    def flattened(self) -> tuple[LineArray, Array]:
        return self._groups, self._indexes

    def _stored(self, field: int, ticks: Ticks | None) -> Array | float | None:
        stored = self._groups._stored(field, ticks)
        return None if isinstance(stored, np.ndarray) else stored

    def _derive(self, field: int, ticks: Ticks | None) -> Array:
        gathered: Array = self._groups.get(field, ticks)[self._indexes]
        return gathered


class LineOutput:
    """Flat columns for `size` lines, which a job of the core fills through `store`."""

    def __init__(
        self,
        size: int,
        weighted: bool,
        options: Options,
        fewest_rows: int = 2,
        decays: bool = False,
        defaults: LineDefaults = _NO_DEFAULTS,
        wanted: Collection[str] | None = None,
    ) -> None:
        self._options, self.defaults = options, defaults
        self._flat = _allocate_columns(size, weighted, decays, wanted)
        self.store = _as_store(self._flat, options.intercept, defaults, options.omits, fewest_rows)

    def leave_out(self, indexes: Array) -> None:
        """Mark the lines at these flat indexes as those of rows whose key is missing."""
        missing = _missing_line(self.defaults)
        for name, column in self._flat.items():
            column[indexes] = missing[name]

    def array(self, layout: Layout, reshape: View | None = None) -> LineArray:
        """Return the filled lines, once. `reshape` gives a flat column the fits' shape."""
        options, has_low_halves, columns = self._options, self.store.has_low_halves, self._flat
        if not has_low_halves:
            for name in _LOW_HALVES:
                columns.pop(name, None)
        for column in columns.values():
            # This is `read_only`, without a call for each column.
            column.setflags(False)  # type: ignore[call-arg]
        if reshape:
            columns = {name: reshape(column) for name, column in columns.items()}
        settings = options.intercept, self.defaults, self.store.scaled, has_low_halves
        return LineArray(columns, layout, options.workers, *settings)
