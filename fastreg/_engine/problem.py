"""`Problem`: the rows of a request, converted and arranged as the core's jobs read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import pool
from .._core import Job, ModelForm, Segments, Source
from .._data.column import Column, merged_sizes, positions_source
from .._data.factorize import Groups, factorize
from .._data.keys import KeyColumn
from .._data.pieces import Positions
from .._model.broadcasting import along, broadcast_column
from .._model.layout import ONE_FIT, Layout
from .._model.observations import Observations
from .._model.spec import FitSpec
from .._model.terms import Terms
from .._model.variables import Floats
from .checks import check_rows
from .solutions.model_array import form_of
from .solutions.model_output import ModelOutput

if TYPE_CHECKING:
    from .._model.window import Window


class Grid(NamedTuple):
    """How the core steps through the input of many fits: by row, then by series as in memory."""

    shape: tuple[int, ...]  # of the input
    axis: int
    others: list[int]  # the input's other axes, in the order that the core takes them
    sizes: list[int]  # their lengths, with axes that every array steps through evenly as one

    def rows_first(self, array: NDArray[Any]) -> NDArray[Any]:
        """View an array of the input's shape in the shape (rows, *sizes) or (rows, 1)."""
        if self.others:
            array = array.transpose(self.axis, *self.others)
            array = array.reshape(self.shape[self.axis], *self.sizes)
        return array if self.sizes else array[:, None]

    def arrange(self, observed: Observations) -> Observations:
        """Return views of the columns, with the rows first."""
        if not self.axis and len(self.others) == len(self.sizes) == 1:
            return observed
        return observed.map(lambda column: column.viewed(self.rows_first))

    def in_input_order(self, flat: NDArray[Any], *groups: int) -> NDArray[Any]:
        """Reshape the core's output, which has an entry for each group (if any) and series."""
        if len(groups) + len(self.others) == 1:
            return flat
        shaped = flat.reshape(*groups, *[self.shape[k] for k in self.others])
        if len(self.others) < 2:
            return shaped
        return shaped.transpose(np.argsort([-1] * len(groups) + self.others))


def grid_of(observed: Observations, axis: int) -> Grid:
    """Return the grid for columns of one shape, whose fits run along `axis`."""
    shape = observed.y.values.shape
    if len(shape) == 1:
        return Grid(shape, axis, [], [])
    if len(shape) == 2 and shape[1 - axis] != 1:
        return Grid(shape, axis, [1 - axis], [shape[1 - axis]])
    x_strides, y_strides = observed.xs[0].values.strides, observed.y.values.strides
    others = [k for k in range(len(shape)) if k != axis]
    others.sort(key=lambda k: -abs(y_strides[k] or x_strides[k]))
    return Grid(shape, axis, others, merged_sizes(observed.columns, others))


class Counts(NamedTuple):
    """How many times each row is repeated. The problem's weights include that."""

    values: Floats  # of shape (rows,)
    weights: Column | None  # the weights or sigmas of a single copy, in the input's shape


class Problem:
    """Rows that are ready for a kernel, and the fits that are wanted of them.

    Each kind of key is factorised once, however many passes read the rows.
    """

    def __init__(
        self,
        spec: FitSpec,
        observed: Observations,
        terms: Terms,
        keys: Mapping[str, Sequence[KeyColumn]],
        layout: Layout = ONE_FIT,
        grid: Grid | None = None,
        groups: Groups | None = None,
        window: Window | None = None,
        counts: Counts | None = None,
    ) -> None:
        self.spec, self.options, self.terms = spec, spec.options, terms
        self.observed = observed  # Its columns have one shape, which is the input's.
        self.keys = keys  # by role
        self.layout, self.groups, self.window = layout, groups, window
        self.grid = grid  # None for a single fit
        self.counts = counts
        self.origin: Problem | None = None  # whose rows these are a copy of, for error messages
        self.rows = observed.y.values.shape[grid.axis if grid else 0]
        self.series = prod(grid.sizes) if grid else 1
        if window:
            self.fits = self.series * self.rows
        else:
            self.fits = self.series * (len(groups.keys) if groups else 1)
        self._rows_first = None if grid else observed
        self._segments: Segments | None = None

    @property
    def rows_first(self) -> Observations:
        """The columns as the core reads them, with each fit's rows along the first axis."""
        if self._rows_first is None:
            assert self.grid is not None
            self._rows_first = self.grid.arrange(self.observed)
        return self._rows_first

    @property
    def needs_all_digits(self) -> bool:
        """Whether the moments will be merged or scored, and not only solved."""
        return self.spec.is_chunk or self.spec.covariance.is_robust

    def as_model(self) -> Problem:
        """Return the same problem, with a line taken as a multiple regression on one predictor."""
        if self.terms.kind != "line":
            return self
        return self.with_attributes(terms=self.terms._replace(kind="multiple"))

    def with_attributes(self, **changes: Any) -> Problem:
        """Return a copy with these attributes, which keeps any keys that have been factorised."""
        other = copy(self)
        vars(other).update(changes)
        if "observed" in changes:
            other._rows_first = None if self.grid else other.observed
        return other

    def with_fits(self, indexes: NDArray[np.intp]) -> Problem:
        """Return the problem of some groups of one series, or of some series that have no groups.

        `indexes` ascend, and count the fits in the core's order. The rows of series are copied.
        """
        if self.groups:
            groups = self.groups.subset(indexes)
            return Problem(
                self.spec, self.observed, self.terms, self.keys, ONE_FIT, self.grid, groups
            )
        shape = self.rows_first.y.values.shape
        index: tuple[Any, ...] = np.s_[:, *np.unravel_index(indexes, shape[1:])]

        def take(array: NDArray[Any]) -> NDArray[Any]:
            if any(array.strides[1:]):
                return np.asarray(array[index])
            return np.broadcast_to(
                array[:, *[0] * (array.ndim - 1), None], (shape[0], len(indexes))
            )

        observed = self.rows_first.map(lambda column: column.viewed(take))
        return Problem(self.spec, observed, self.terms, self.keys, ONE_FIT, grid_of(observed, 0))

    def with_rows(self, part: slice) -> Problem:
        """Return the windows of a range of the rows, which have no keys or times."""
        assert self.grid is not None
        axis = self.grid.axis
        observed = self.observed.map(
            lambda c: c.viewed(lambda a: a[(slice(None),) * axis + (part,)])
        )
        grid = grid_of(observed, axis)
        return Problem(self.spec, observed, self.terms, {}, ONE_FIT, grid, None, self.window)

    def window_sources(self) -> list[Source | None]:
        """Return `rows_first.sources()` for a job of windows, which makes any positions itself."""
        (x, *_), y, weights = self.observed
        if type(x.values) is not Positions:  # type: ignore[comparison-overlap]
            return self.rows_first.sources()
        own = [c and c.viewed(lambda a: a[:, None]).source() for c in (weights, y)]
        return [own[0], positions_source((self.rows, 1)), own[1]]

    def form(self, decays: bool = False) -> ModelForm:
        """Return the core's description of the model."""
        options, is_robust = self.options, self.spec.covariance.is_robust
        return form_of(self.terms, options.intercept, options.omits, False, decays, is_robust)

    def segments(self) -> Segments:
        """Return the rows of each group, or all the rows as one segment if there are no groups."""
        if self._segments is None:
            self._segments = self.groups.segments() if self.groups else one_segment(self.rows)
        return self._segments

    @cached_property
    def fixed_effect_groups(self) -> list[Groups]:
        """The levels within each group, of each fixed effect."""
        by = self.keys.get("by", ())
        return [factorize([*by, key], self.options.workers) for key in self.keys.get("absorb", ())]

    @property
    def cluster_keys(self) -> Sequence[KeyColumn]:
        """The keys within which scores are summed: the clusters, or else the times of HAC."""
        return self.keys.get("cluster") or self.keys.get("on", ())

    @cached_property
    def clusters(self) -> list[Groups]:
        """The clusters within each group, by each of `cluster_keys`.

        Those of a key that is also absorbed are that fixed effect's own `Groups`.
        """
        # Chunks merge by the values of their keys, which equal codes do not imply.
        absorbed = [] if self.spec.is_chunk else self.fixed_effect_groups
        by, workers = self.keys.get("by", ()), self.options.workers
        return [
            next((own for own in absorbed if own.parts[-1].has_codes_of(key)), None)
            or factorize([*by, key], workers)
            for key in self.cluster_keys
        ]

    @property
    def cluster_labels(self) -> list[str | None]:
        """The name of each cluster key, or None for one that has no name."""
        return [key.column.label for key in self.cluster_keys]

    @cached_property
    def cells(self) -> Groups:
        """The rows of each group that share both of two cluster keys."""
        return factorize([*self.keys.get("by", ()), *self.keys["cluster"]], self.options.workers)

    def in_fit_shape(self, flat: NDArray[Any]) -> NDArray[Any]:
        """Give the core's output the shape of the fits. Windows need a `Reordering` instead."""
        if self.grid is None:
            return flat.reshape(())
        if self.groups:
            return self.grid.in_input_order(flat, len(self.groups.keys))
        return self.grid.in_input_order(flat)

    def fit_indexes(self) -> NDArray[np.int64]:
        """Return each fit's index in the core's output, in the shape of the fits."""
        return self.in_fit_shape(np.arange(self.fits, dtype=np.int64))

    def fit_rows(self) -> NDArray[np.int64] | tuple[int, ...]:
        """Return `fit_indexes()` or, if those count up in C order, just the shape of the fits."""
        if self.grid is None or self.grid.others != sorted(self.grid.others):
            return self.fit_indexes()
        series = [self.grid.shape[k] for k in self.grid.others]
        return (len(self.groups.keys), *series) if self.groups else tuple(series)

    def model_output(self, form: ModelForm, shares_x: bool = False) -> ModelOutput:
        """Allocate a model for each fit. One whose rows will be scored keeps its whole state."""
        return ModelOutput(form, self.fits, is_complete=self.needs_all_digits, shares_x=shares_x)

    def run(self, job: Job, workers: int | None) -> None:
        """Run a job over the rows, and raise if it met one that the options do not allow."""
        pool.run(job, workers)
        if job.row_flags:
            (self.origin or self)._check_rows(job.row_flags)

    def _check_rows(self, row_flags: int) -> None:
        """Raise an error that names the first row which these flags of the core object to."""
        columns = self.observed.columns
        if self.groups:  # A row whose key is masked is left out, whatever its values are.
            axis = self.grid.axis if self.grid else 0
            masked = [key.column for key in self.keys["by"] if key.column.mask_omits]
            columns += [broadcast_along(key, self.observed, axis) for key in masked]
        check_rows(row_flags, columns, self.options)


@lru_cache(16)
def one_segment(rows: int) -> Segments:
    """Return the segments in which all the rows are one group."""
    return Segments(rows, np.array([0, rows], np.int64))


def broadcast_along(vector: Column, observed: Observations, axis: int) -> Column:
    """Return a 1-D column that lies along `axis`, in the shape of the observations."""
    shape = observed.y.values.shape
    return broadcast_column(along(vector, axis, len(shape)), shape)
