# One model through all the rows.
cimport cython
from cpython.buffer cimport PyBuffer_Release
from cpython.mem cimport PyMem_RawFree
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport uint8_t
from libc.string cimport memset

from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Margin, margins_of
from ..read.blocks cimport BlockReader, Segment, carve_reader, inspect_views, whole_rows
from ..read.columns cimport ColumnView, Source, check_sources, view_float64
from ..read.magnitudes cimport may_have_tiny_value
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport CACHE_LINE, Arena, allocate, line_aligned, remove_fences
from ..simd.kernels cimport FR_OK
from .finish cimport solve_record
from .form cimport ModelForm
from .gather cimport (
    CrossSums, Gatherer, add_sums, begin_gathering, carve_gatherer, carve_sums, gather,
    record_bytes, review_pass, sum_rows,
)
from .key_means cimport FixedEffectMeans
from .layout cimport RESIDUAL, Form

cdef object empty

from numpy import empty, zeros


cdef enum:
    MOST_PARTS = 32
    PARTS_BYTES = 1 << 26
    PART_COST = 400_000
    ALWAYS_EXACT = 1 << 21  # products; up to here, double-double takes about a millisecond


@cython.final
cdef class ModelJob(Job):
    """While `advance` is true, run it. Each task sums a part of the rows."""

    cdef ModelForm model
    cdef list sources
    cdef Segment rows
    cdef Gatherer gatherer
    cdef uint8_t[::1] own
    cdef uint8_t[:, ::1] parts  # the sums of each task but the first, which has the gatherer's
    cdef FixedEffectMeans effect_means
    cdef bint has_begun

    def __cinit__(self, ModelForm model not None, sources, bint is_partial, bint is_exact=False,
                  FixedEffectMeans effect_means=None):
        """Takes the weights or None, each stored predictor, and y."""
        cdef const Form* form = &model.form
        cdef Gatherer* g = &self.gatherer
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Source source
        cdef Py_ssize_t j
        self.model, self.sources = model, list(sources)
        check_sources(self.sources, form.stored + 2)
        self.rows = whole_rows((<Source>self.sources[1]).values.shape[0])
        carve_gatherer(g, &arena, form, self.rows.count, <void*>self)
        self.own = zeros(arena.used + CACHE_LINE, "u1")
        arena = Arena(<char*>line_aligned(&self.own[0]), 0, False)
        carve_gatherer(g, &arena, form, self.rows.count, <void*>self)
        g.is_partial, g.exact_products = is_partial, PY_SSIZE_T_MAX if is_exact else ALWAYS_EXACT
        if effect_means is not None:
            effect_means.expect(self.rows.count, -1 if form.degree else form.stored + 1)
            self.effect_means, g.plan.effect_means = effect_means, <void*>effect_means
        for j, source in enumerate(self.sources):
            if source is not None:
                g.reader.views[j] = source.column
        inspect_views(&g.reader)

    cdef int share_out(self) except -1:
        cdef Py_ssize_t columns = self.model.form.predictors + 2
        cdef Arena arena = Arena(NULL, 0, False)
        cdef BlockReader reader
        cdef CrossSums sums
        carve_sums(&sums, &arena, &self.model.form)
        self.cost = self.rows.count * (
            2 * columns + columns ** 2 // (2 if self.gatherer.plan.exact else 16))
        self.claimed, self.tasks = 0, max(1, min(<Py_ssize_t>MOST_PARTS, self.cost // PART_COST,
                                                 max(2, PARTS_BYTES // <Py_ssize_t>arena.used)))
        if self.tasks > 1:
            self.parts = empty((self.tasks - 1, arena.used), "u1")
            arena = Arena(NULL, 0, False)
            self.carve_task_reader(&reader, &arena)
            self.scratch_doubles = arena.used // sizeof(double)
        return 0

    cdef void carve_task_reader(self, BlockReader* reader, Arena* arena) noexcept nogil:
        carve_reader(reader, arena, self.model.form.stored, self.model.form.predictors,
                     self.rows.count)

    cdef CrossSums sums_of(self, Py_ssize_t task) noexcept nogil:
        cdef CrossSums sums = self.gatherer.sums
        cdef Arena arena
        if task:
            arena = Arena(<char*>&self.parts[task - 1, 0], 0, False)
            carve_sums(&sums, &arena, &self.model.form)
        return sums

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t share = round_up(ceil_div(self.rows.count, self.tasks), 64)
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef CrossSums sums = self.sums_of(task)
        cdef const Gatherer* g = &self.gatherer
        cdef BlockReader reader = g.reader
        if task:
            memset(scratch, 0, self.scratch_doubles * sizeof(double))
            self.carve_task_reader(&reader, &arena)
            reader.views = g.reader.views
        sum_rows(&reader if task else <BlockReader*>&g.reader, g.form, &g.plan, &self.rows,
                 task * share, min((task + 1) * share, self.rows.count), &sums, <void*>self)
        return <int>sums.counts[1]

    def advance(self):
        """Plans a pass over the rows. False if the record needs no more."""
        cdef bint is_final = False
        cdef CrossSums part
        cdef Py_ssize_t task
        with nogil:
            for task in range(1, self.tasks):
                part = self.sums_of(task)
                add_sums(&self.gatherer.sums, &part, &self.gatherer.reader)
            if self.has_begun:
                is_final = review_pass(&self.gatherer, &self.rows)
            else:
                begin_gathering(&self.gatherer, &self.rows)
        self.raise_if_failed(True)
        self.has_begun, self.tasks, self.parts = True, 0, None
        if not is_final:
            self.share_out()
        return not is_final

    def moments(self):
        return (<char*>self.gatherer.record)[:record_bytes(&self.model.form)]


cdef bint fit_views(const Form* form, const ColumnView* x, Py_ssize_t x_step, const ColumnView* y,
                    Py_ssize_t n, double* outcome, double* design) except -1:
    """Return False unless the rows are clean and determine the model, with none of them lost."""
    cdef Arena arena = Arena(NULL, 0, False)
    cdef Segment rows = whole_rows(n)
    cdef bint is_fitted
    cdef Py_ssize_t j
    cdef const Margin* range_of_y
    cdef Gatherer g
    carve_gatherer(&g, &arena, form, n, NULL)
    cdef size_t size = arena.used + CACHE_LINE
    cdef void* memory = allocate(size)
    with nogil:
        arena = Arena(<char*>line_aligned(memset(memory, 0, size)), 0, True)
        carve_gatherer(&g, &arena, form, n, NULL)
        g.is_partial, g.exact_products, g.reader.views[form.stored + 1] = False, ALWAYS_EXACT, y[0]
        for j in range(form.stored):
            g.reader.views[j + 1] = x[0]
            g.reader.views[j + 1].data += j * x_step
        inspect_views(&g.reader)
        gather(&g, &rows)
        is_fitted = solve_record(
            form, &g.factor, g.record, g.plan.basis, outcome, design, NULL) == FR_OK
        if is_fitted and outcome[RESIDUAL] == 0:
            range_of_y = &margins_of(g.record)[form.predictors]
            is_fitted = not may_have_tiny_value(
                y[0], n, max(-range_of_y.low.hi, range_of_y.high.hi))
        remove_fences(memory, size)
    PyMem_RawFree(memory)
    return is_fitted


def fit_model_arrays(ModelForm model not None, x, y):
    """ModelJob's outcome and design without its set-up, for clean float64 that is one part.

    For any other input it is None.
    """
    cdef const Form* form = &model.form
    cdef Py_ssize_t columns = form.predictors + 2
    cdef Py_buffer x_view, y_view
    cdef ColumnView[2] views
    cdef double[:, ::1] outcome, design
    memset(views, 0, sizeof(views))
    memset(&x_view, 0, sizeof(Py_buffer))  # releasing an empty view does nothing
    y_view = x_view
    try:
        if not (view_float64(x, 1 if form.degree else 2, &x_view, &views[0])
                and view_float64(y, 1, &y_view, &views[1])
                and (form.degree or x_view.shape[1] == form.stored) and not form.omits_missing
                and columns <= x_view.shape[0] == y_view.shape[0]
                and x_view.shape[0] < 2 * PART_COST // (2 * columns + columns ** 2 // 2)):
            return None
        rows = empty((1, form.outcome_size)), empty((1, form.design_size))
        outcome, design = rows
        return rows if fit_views(form, &views[0], x_view.strides[x_view.ndim - 1], &views[1],
                                 x_view.shape[0], &outcome[0, 0], &design[0, 0]) else None
    finally:
        PyBuffer_Release(&x_view)
        PyBuffer_Release(&y_view)
