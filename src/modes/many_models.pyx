# Fitting a model for each segment of each series, one after another. This serves any model, along
# an axis or by group.
cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div
from ..model.aggregate cimport Aggregator, aggregate, alloc_aggregator, model_moments_bytes
from ..model.fixed_effects cimport FixedEffectMeans
from ..model.float64_solver cimport alloc_float64_solver, fit_segment
from ..model.form cimport ModelForm
from ..model.layout cimport Form
from ..model.model_store cimport ModelStore, alloc_states
from ..read.blocks cimport BlockReader, Segment, inspect_views
from ..read.columns cimport Source, check_sources, column_of_fit
from ..runtime.jobs cimport Job, check_moments_array
from ..runtime.scratch cimport Arena
from .segments cimport Segments

from numpy import zeros


cdef enum:
    # With up to so many products, double-double costs less than finding a provisional fit.
    MAX_DD_PRODUCTS = 1 << 15
    TASK_COST = 800_000


cdef void alloc_fitter(Fitter* fitter, Arena* arena, const Form* form, Py_ssize_t max_rows,
                       void* job) noexcept nogil:
    """Allocate a fitter's buffers from an arena, which must hold zeros."""
    alloc_aggregator(&fitter.aggregator, arena, form, max_rows, job)
    alloc_float64_solver(&fitter.solver, arena, form.predictors)
    alloc_states(&fitter.states, arena, form)
    fitter.aggregator.is_partial, fitter.aggregator.max_dd_products = False, MAX_DD_PRODUCTS


cdef class ModelsJob(Job):
    """The base class of the jobs that fit or score models on N-D input."""

    def __cinit__(self, ModelForm model not None, sources, *_):
        """Take the weights or None, each stored predictor, and y, all of one shape (rows, ...)."""
        cdef Source source
        cdef Py_ssize_t j
        self.model, self.sources = model, list(sources)
        self.series = check_sources(self.sources, model.form.stored + 2)
        self.rows = (<Source>self.sources[1]).values.shape[0]
        self.addresses = zeros(len(self.sources), "uintp")
        for j, source in enumerate(self.sources):
            self.addresses[j] = <size_t><void*>source if source is not None else 0

    cdef void bind(self, BlockReader* reader, Py_ssize_t series) noexcept nogil:
        """Point a block reader at the columns of one series."""
        cdef Py_ssize_t j
        for j in range(reader.view_count):
            if self.addresses[j]:
                reader.views[j] = column_of_fit(<Source><void*>self.addresses[j], series)
        inspect_views(reader)


@cython.final
cdef class SegmentsJob(ModelsJob):
    """Fits each segment of each series. Fit k is of segment k // series and series k % series.

    It is solved into index k of the store or, if there are `indices`, into indices[k]. If
    `moments_array` is given instead, its moments are left in row k of that, to be merged with
    others. Only then may there be `effect_means`, by which each row is demeaned first.
    """

    cdef Segments segments
    cdef uint8_t[:, ::1] moments_array
    cdef const int64_t[::1] indices
    cdef FixedEffectMeans effect_means
    cdef Py_ssize_t fits, per_task

    def __cinit__(self, model, sources, Segments segments not None, ModelStore store,
                  uint8_t[:, ::1] moments_array, const int64_t[::1] indices=None,
                  FixedEffectMeans effect_means=None):
        cdef Py_ssize_t columns = self.model.form.predictors + 2
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Fitter fitter
        self.segments, self.fits = segments, segments.count * self.series
        if segments.whole.count != self.rows:
            raise ValueError("the segments and the rows do not match")
        if store is None:
            check_moments_array(moments_array, self.fits, model_moments_bytes(&self.model.form))
        elif indices is None:
            store.check(self.model, self.fits, False)
        else:
            store.check(self.model, store.size, False)
            if len(indices) != self.fits or not all(0 <= index < store.size for index in indices):
                raise ValueError("each model needs a place in the store")
        if effect_means is not None:
            effect_means.check_size(self.rows, -1 if self.model.form.degree else columns - 1)
        self.store, self.moments_array, self.indices = store, moments_array, indices
        self.effect_means = effect_means
        self.cost = self.rows * self.series * (2 * columns + columns ** 2 // 16) + self.fits * (
            500 + columns ** 3)
        self.per_task = max(1, min(self.fits // 64, <Py_ssize_t>(
            <double>TASK_COST * self.fits / max(self.cost, 1))))
        self.tasks = ceil_div(self.fits, self.per_task)
        alloc_fitter(&fitter, &arena, &self.model.form, segments.longest, <void*>self)
        self.scratch_doubles = arena.used // sizeof(double)

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Fit or sum one task's segments, and return their row flags."""
        cdef Arena arena = Arena(<char*>memset(scratch, 0, 8 * self.scratch_doubles), 0, True)
        cdef Py_ssize_t first = task * self.per_task, fit
        cdef Fitter fitter
        cdef Aggregator* agg = &fitter.aggregator
        cdef Segment rows
        cdef int row_flags = 0
        alloc_fitter(&fitter, &arena, &self.model.form, self.segments.longest, <void*>self)
        agg.is_partial = self.store is None
        if agg.is_partial and self.effect_means is not None:
            agg.plan.effect_means = <void*>self.effect_means
        for fit in range(first, min(first + self.per_task, self.fits)):
            if fit == first or self.series > 1:
                self.bind(&agg.reader, fit % self.series)
            rows = self.segments.at(fit // self.series)
            if agg.is_partial:
                aggregate(agg, &rows)
                memcpy(&self.moments_array[fit, 0], agg.moments, self.moments_array.shape[1])
                row_flags |= agg.moments.row_flags
            else:
                row_flags |= fit_segment(agg, &fitter.solver, &rows, fitter.states.y,
                                         fitter.states.x)
                self.store.put(fit if self.indices is None else self.indices[fit], &fitter.states)
        return row_flags
