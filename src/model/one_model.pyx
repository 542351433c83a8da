# Fitting one multiple or polynomial regression through all the rows.
#
# `ModelJob` shares each pass of aggregate.pyx among threads. `fit_model_arrays` is a short cut for
# small arrays that skips the Python layer's conversions.
cimport cython
from cpython.buffer cimport PyBuffer_Release
from cpython.mem cimport PyMem_RawFree
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport uint8_t
from libc.string cimport memset

from ..arith.double_double cimport DD, dd, dd_add, dd_mul, fast_ldexp
from ..arith.integers cimport ceil_div, round_up
from ..arith.moments cimport Marginal, marginals_of, mean_of
from ..read.blocks cimport BlockReader, Segment, alloc_reader, inspect_views, whole_rows
from ..read.columns cimport ColumnView, Source, check_sources, view_numbers
from ..read.magnitudes cimport may_have_tiny_value
from ..read.sequences cimport as_array
from ..runtime.jobs cimport Job
from ..runtime.scratch cimport CACHE_LINE, Arena, allocate, cache_aligned, unpoison
from ..simd.kernels cimport FR_OK, FR_ROW_NEGATIVE_WEIGHT
from .aggregate cimport (
    Aggregator, CrossSums, add_sums, aggregate, alloc_aggregator, alloc_sums, begin_aggregation,
    model_moments_bytes, review_pass, sum_rows,
)
from .finalise cimport solve_moments
from .fixed_effects cimport FixedEffectMeans
from .form cimport ModelForm
from .layout cimport RESIDUAL, Form
from .ldl cimport factorise, ldl_diagonal, ldl_entry

cdef object empty

from numpy import array, empty, zeros


cdef enum:
    # The rows are cut into at most so many parts, each with sums of its own.
    MAX_PARTS = 32
    PARTS_BYTES = 1 << 26  # the memory that the sums of all the parts may take
    PART_COST = 400_000  # the least work in a part, in the units of `Job.cost`
    # With up to so many products, double-double takes about a millisecond, so it is always used.
    MAX_DD_PRODUCTS = 1 << 21


@cython.final
cdef class ModelJob(Job):
    """Sums the moments of one model, with a task for each part of the rows.

    Call `advance`, and run the job each time that it returns True. Then read `moments`.
    """

    cdef ModelForm model
    cdef list sources
    cdef Segment rows
    cdef Aggregator aggregator
    cdef uint8_t[::1] own  # the aggregator's memory
    cdef uint8_t[:, ::1] parts  # the sums of each task but the first, which uses the aggregator's
    cdef FixedEffectMeans effect_means
    cdef bint has_begun

    def __cinit__(self, ModelForm model not None, sources, bint is_partial, bint use_dd=False,
                  FixedEffectMeans effect_means=None, bint allows_dependence=False):
        """Take the weights or None, each stored predictor, and y, all of shape (rows,).

        `is_partial` says that the moments will be merged with others. `use_dd` forces double-double
        sums. Given `effect_means`, each row is demeaned by its fixed effect first. With
        `allows_dependence`, a predictor that depends exactly on others does not call for
        double-double.
        """
        cdef const Form* form = &model.form
        cdef Aggregator* agg = &self.aggregator
        cdef Arena arena = Arena(NULL, 0, False)
        cdef Source source
        cdef Py_ssize_t j
        self.model, self.sources = model, list(sources)
        check_sources(self.sources, form.stored + 2)
        self.rows = whole_rows((<Source>self.sources[1]).values.shape[0])
        alloc_aggregator(agg, &arena, form, self.rows.count, <void*>self)
        self.own = zeros(arena.used + CACHE_LINE, "u1")
        arena = Arena(<char*>cache_aligned(&self.own[0]), 0, False)
        alloc_aggregator(agg, &arena, form, self.rows.count, <void*>self)
        agg.is_partial, agg.ldl.allows_dependence = is_partial, allows_dependence
        agg.max_dd_products = PY_SSIZE_T_MAX if use_dd else MAX_DD_PRODUCTS
        if effect_means is not None:
            effect_means.check_size(self.rows.count, -1 if form.degree else form.stored + 1)
            self.effect_means, agg.plan.effect_means = effect_means, <void*>effect_means
        for j, source in enumerate(self.sources):
            if source is not None:
                agg.reader.views[j] = source.column
        inspect_views(&agg.reader)

    cdef int plan_tasks(self) except -1:
        """Cut the next pass into tasks, by the data's shape alone, and allocate their sums."""
        cdef Py_ssize_t columns = self.model.form.predictors + 2
        cdef Arena arena = Arena(NULL, 0, False)
        cdef BlockReader reader
        cdef CrossSums sums
        alloc_sums(&sums, &arena, &self.model.form)
        self.cost = self.rows.count * (2 * columns
                                       + columns ** 2 // (2 if self.aggregator.plan.use_dd else 16))
        self.claimed = 0
        self.tasks = max(1, min(<Py_ssize_t>MAX_PARTS, self.cost // PART_COST,
                                max(2, PARTS_BYTES // <Py_ssize_t>arena.used)))
        if self.tasks > 1:
            self.parts = empty((self.tasks - 1, arena.used), "u1")
            arena = Arena(NULL, 0, False)
            self.alloc_task_reader(&reader, &arena)
            self.scratch_doubles = arena.used // sizeof(double)
        return 0

    cdef void alloc_task_reader(self, BlockReader* reader, Arena* arena) noexcept nogil:
        """Allocate a task's own block reader from an arena."""
        alloc_reader(reader, arena, self.model.form.stored, self.model.form.predictors,
                     self.rows.count)

    cdef CrossSums sums_of(self, Py_ssize_t task) noexcept nogil:
        """Return pointers to the sums of one task."""
        cdef CrossSums sums = self.aggregator.sums
        cdef Arena arena
        if task:
            arena = Arena(<char*>&self.parts[task - 1, 0], 0, False)
            alloc_sums(&sums, &arena, &self.model.form)
        return sums

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Sum one part of the rows, and return its row flags."""
        cdef Py_ssize_t rows_per_task = round_up(ceil_div(self.rows.count, self.tasks), 64)
        cdef Arena arena = Arena(<char*>scratch, 0, True)
        cdef CrossSums sums = self.sums_of(task)
        cdef const Aggregator* agg = &self.aggregator
        cdef BlockReader reader = agg.reader
        if task:
            memset(scratch, 0, self.scratch_doubles * sizeof(double))
            self.alloc_task_reader(&reader, &arena)
            reader.views = agg.reader.views
        sum_rows(&reader if task else <BlockReader*>&agg.reader, agg.form, &agg.plan, &self.rows,
                 task * rows_per_task, min((task + 1) * rows_per_task, self.rows.count), &sums,
                 <void*>self)
        return <int>sums.counts[1]

    def advance(self):
        """Add up the last pass's sums, and plan another. Return False if the moments are final."""
        cdef bint is_final = False
        cdef CrossSums part
        cdef Py_ssize_t task
        with nogil:
            for task in range(1, self.tasks):
                part = self.sums_of(task)
                add_sums(&self.aggregator.sums, &part, &self.aggregator.reader)
            if self.has_begun:
                is_final = review_pass(&self.aggregator, &self.rows)
            else:
                begin_aggregation(&self.aggregator, &self.rows)
        self.raise_if_failed(True)
        self.has_begun, self.tasks, self.parts = True, 0, None
        if not is_final:
            self.plan_tasks()
        return not is_final

    def dependencies(self):
        """Return the predictors that depend exactly on earlier ones, and how each does.

        That is a row of factors for all the predictors, in which its own is 1, and the constant
        that they then add up to.
        """
        cdef Aggregator* agg = &self.aggregator
        cdef const Marginal* marginals = marginals_of(agg.moments)
        cdef Py_ssize_t predictors = agg.form.predictors, i, j, k
        cdef DD factor, total
        with nogil:
            factorise(&agg.ldl, agg.moments, agg.form.has_intercept, NULL, <void*>self)
        self.raise_if_failed(True)
        dependent = array([j for j in range(predictors) if ldl_diagonal(&agg.ldl, j) == 0], "intp")
        cdef double[:, ::1] factors = zeros((len(dependent), predictors))
        cdef double[::1] constants = zeros(len(dependent))
        for i, j in enumerate(dependent):
            total = dd(0, 0)
            for k in range(j + 1):
                factor = ldl_entry(&agg.ldl, k, j) if k < j else dd(1, 0)
                factors[i, k] = fast_ldexp(factor.hi, marginals[j].exponent - marginals[k].exponent)
                total = dd_add(total, dd_mul(factor, mean_of(&marginals[k])))
            constants[i] = agg.form.has_intercept * fast_ldexp(total.hi, marginals[j].exponent)
        return dependent, factors.base, constants.base

    def moments(self):
        """Return the bytes of the model's `Moments`, followed for a polynomial by its `Basis`."""
        return (<char*>self.aggregator.moments)[:model_moments_bytes(&self.model.form)]


cdef bint fit_views(const Form* form, const ColumnView* x, Py_ssize_t x_step, const ColumnView* y,
                    const ColumnView* weights, Py_ssize_t n, double* y_state,
                    double* x_state) except -1:
    """Fit a model on this thread, and write its y state and x state.

    Predictor j is the column `x`, moved on by j * x_step bytes. Return False unless the form allows
    the rows, they determine the model, and none can have been lost beside a vast y.
    """
    cdef Arena arena = Arena(NULL, 0, False)
    cdef Segment rows = whole_rows(n)
    cdef bint is_fitted
    cdef Py_ssize_t j
    cdef const Marginal* range_of_y
    cdef Aggregator agg
    alloc_aggregator(&agg, &arena, form, n, NULL)
    cdef size_t size = arena.used + CACHE_LINE
    cdef void* memory = allocate(size)
    with nogil:
        arena = Arena(<char*>cache_aligned(memset(memory, 0, size)), 0, True)
        alloc_aggregator(&agg, &arena, form, n, NULL)
        agg.is_partial = False
        agg.max_dd_products = MAX_DD_PRODUCTS
        agg.reader.views[0], agg.reader.views[form.stored + 1] = weights[0], y[0]
        for j in range(form.stored):
            agg.reader.views[j + 1] = x[0]
            agg.reader.views[j + 1].data += j * x_step
        inspect_views(&agg.reader)
        aggregate(&agg, &rows)
        is_fitted = solve_moments(form, &agg.ldl, agg.moments, agg.plan.basis, y_state, x_state,
                                  NULL) == FR_OK
        if agg.moments.row_flags & FR_ROW_NEGATIVE_WEIGHT:
            is_fitted = False
        if is_fitted and y_state[RESIDUAL] == 0:
            range_of_y = &marginals_of(agg.moments)[form.predictors]
            is_fitted = weights.data == NULL and not may_have_tiny_value(
                y[0], n, max(-range_of_y.low.hi, range_of_y.high.hi))
        unpoison(memory, size)
    PyMem_RawFree(memory)
    return is_fitted


def fit_model_arrays(ModelForm model not None, x, y, weights):
    """Fit a model to arrays of numbers, or return None if the general path must.

    x has shape (rows, predictors), or (rows,) for a polynomial. y and any weights have shape
    (rows,), and may be lists. The result is the y state and the x state, each as an array of one
    row, with the same bits that `ModelJob` would lead to. It is None if the fit has an error or a
    status to report, or has enough rows for more than one task.
    """
    cdef const Form* form = &model.form
    cdef Py_ssize_t columns = form.predictors + 2, n, k
    cdef Py_buffer[3] buffers
    cdef ColumnView[3] views
    cdef double[:, ::1] y_state, x_state
    memset(views, 0, sizeof(views))
    memset(buffers, 0, sizeof(buffers))  # Releasing an empty buffer does nothing.
    try:
        if not (view_numbers(x, 1 if form.degree else 2, &buffers[0], &views[0])
                and (form.degree or buffers[0].shape[1] == form.stored)):
            return None
        n = buffers[0].shape[0]
        if not (columns <= n < 2 * PART_COST // (2 * columns + columns ** 2 // 2)
                and view_numbers(as_array(y), 1, &buffers[1], &views[1])
                and buffers[1].shape[0] == n):
            return None
        if weights is not None and not (view_numbers(as_array(weights), 1, &buffers[2], &views[2])
                                        and buffers[2].shape[0] == n):
            return None
        states = empty((1, form.y_state_size)), empty((1, form.x_state_size))
        y_state, x_state = states
        if not fit_views(form, &views[0], buffers[0].strides[buffers[0].ndim - 1], &views[1],
                         &views[2], n, &y_state[0, 0], &x_state[0, 0]):
            return None
        return states
    finally:
        for k in range(3):
            PyBuffer_Release(&buffers[k])
