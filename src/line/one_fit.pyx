# One line through all the rows.
cimport cython
from cpython.buffer cimport PyBuffer_Release
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree
from libc.math cimport ldexp, log
from libc.string cimport memset

from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments, merge
from ..read.columns cimport AS_PRECISION, ColumnView, Source, common_length, view_numbers
from ..read.log_sigmas cimport mean_log_sigma
from ..read.magnitudes cimport may_have_tiny_value
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, inputs_of
from ..runtime.jobs cimport COST_PER_THREAD, Job
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport FR_FLOAT64, FR_MISSING_VALUES, FR_OK, FR_SAW_NEGATIVE_WEIGHT, Rules
from .accumulate cimport accumulate, chunk_rows_for
from .solution cimport Solution
from .solve cimport line_rules, solve


cdef enum:
    THREADED_ROWS = 2 * COST_PER_THREAD


cdef Moments chunk_moments(const Inputs* inputs, Py_ssize_t n, Py_ssize_t chunk,
                           double* scratch) noexcept nogil:
    cdef Reader reader
    cdef Moments moments
    cdef Py_ssize_t size = chunk_rows_for(n)
    init_reader(&reader, scratch, min(n, <Py_ssize_t>BLOCK_ROWS))
    accumulate(inputs, chunk * size, min((chunk + 1) * size, n), &reader, &moments)
    return moments


cdef inline Py_ssize_t scratch_for(Py_ssize_t n) noexcept nogil:
    return BUFFERS_PER_ROW * min(n, <Py_ssize_t>BLOCK_ROWS)


cdef Solution solution_of(const Moments* total, Rules rules):
    cdef Solution solution = Solution.__new__(Solution)
    solve(total, rules, &solution.line)
    return solution


@cython.final
cdef class LineJob(Job):
    cdef tuple sources
    cdef Inputs inputs
    cdef Moments* chunks

    def __init__(self, Source x not None, Source y not None, Source weights):
        self.sources = (x, y, weights)
        self.aim(inputs_of(x, y, weights), common_length(x, y, weights))

    def __dealloc__(self):
        PyMem_RawFree(self.chunks)

    cdef int aim(self, Inputs inputs, Py_ssize_t n) except -1:
        cdef Py_ssize_t tasks = ceil_div(n, chunk_rows_for(n)), size = tasks * sizeof(Moments)
        self.chunks = <Moments*>memset(allocate(size), 0, size)
        self.inputs, self.cost, self.tasks, self.scratch_doubles = inputs, n, tasks, scratch_for(n)
        return 0

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        self.chunks[task] = chunk_moments(&self.inputs, self.cost, task, scratch)
        return self.chunks[task].row_flags

    cdef Moments total(self):
        cdef Moments total
        cdef Py_ssize_t task
        memset(&total, 0, sizeof(Moments))
        for task in range(self.tasks):
            merge(&total, &self.chunks[task])
        return total

    def moments(self):
        cdef Moments total = self.total()
        return (<char*>&total)[:sizeof(Moments)]

    def solution(self, bint has_intercept, bint omits_missing):
        cdef Moments total = self.total()
        return solution_of(&total, line_rules(has_intercept, omits_missing))


cdef int sum_alone(const Inputs* inputs, Py_ssize_t n, Moments* total) except -1:
    """As LineJob, without its set-up."""
    cdef double* scratch = <double*>allocate(scratch_for(n) * sizeof(double))
    cdef Moments chunk
    cdef Py_ssize_t k
    with nogil:
        total[0] = chunk_moments(inputs, n, 0, scratch)
        for k in range(1, ceil_div(n, chunk_rows_for(n))):
            chunk = chunk_moments(inputs, n, k, scratch)
            merge(total, &chunk)
    PyMem_RawFree(scratch)
    return 0


cdef bint has_tiny_rows(const Inputs* inputs, Py_ssize_t n, const Moments* total) noexcept:
    """Return whether a line that looks exact may instead have lost some rows beside vast ones."""
    return may_have_tiny_value(inputs.y, n, max(-total.y.low.hi, total.y.high.hi)) or (
        inputs.w.data != NULL
        and may_have_tiny_value(inputs.w, n, ldexp(total.weight.hi, total.weight_exponent)))


cdef double mean_log_sigma_of(const Inputs* inputs, Py_ssize_t n, Py_ssize_t used):
    """Return the mean of ln(sigma) over the rows used. It reads x and y only if some were not."""
    cdef ColumnView[3] columns = [inputs.w, inputs.x, inputs.y]
    cdef Py_ssize_t count = 1 if used == n else 3
    if n < BLOCK_ROWS:  # too brief to be worth releasing the GIL
        return mean_log_sigma(columns, count, n)
    with nogil:
        return mean_log_sigma(columns, count, n)


cdef inline bint are_usual(intercept, nan_policy, workers):
    return ((intercept is True or intercept is False)
            and type(nan_policy) is str and nan_policy in ("raise", "omit", "propagate")
            and (workers is None or (type(workers) is int and (workers > 0 or workers == -1))))


def fit_arrays(x, y, weights, bint is_sigma, intercept, nan_policy, workers, run):
    """The line of plain 1-D arrays; a sigma may be one float. Long ones go to run(job, workers).

    It is None for any other input or options, and for a fit that may have something to raise.
    """
    if not are_usual(intercept, nan_policy, workers):
        return None
    workers = None if workers == -1 else workers
    cdef Py_buffer[3] views
    cdef Inputs inputs
    cdef Moments total
    cdef Py_ssize_t n, k
    cdef double one
    cdef bytes sigma  # helpers may outlive this thread's stack
    cdef LineJob job
    cdef Solution solution
    sigma = None
    memset(&inputs, 0, sizeof(Inputs))
    memset(views, 0, sizeof(views))  # releasing an empty view does nothing
    try:
        if not (view_numbers(x, 1, &views[0], &inputs.x)
                and view_numbers(y, 1, &views[1], &inputs.y)
                and views[0].shape[0] == views[1].shape[0]):
            return None
        n = views[0].shape[0]
        if is_sigma and type(weights) is float:
            one = weights
            sigma = PyBytes_FromStringAndSize(<char*>&one, 8)
            inputs.w.data, inputs.w.itemsize, inputs.w.kind = sigma, 8, FR_FLOAT64
        elif weights is not None and not (view_numbers(weights, 1, &views[2], &inputs.w)
                                          and views[2].shape[0] == n):
            return None
        if is_sigma:
            inputs.w.coding = AS_PRECISION
        if n < THREADED_ROWS:
            sum_alone(&inputs, n, &total)
        else:
            job = LineJob.__new__(LineJob)
            job.aim(inputs, n)
            run(job, workers)
            total = job.total()
        if total.row_flags and (total.row_flags & FR_SAW_NEGATIVE_WEIGHT or nan_policy == "raise"):
            return None
        solution = solution_of(&total,
                               line_rules(intercept, total.row_flags and nan_policy == "omit"))
        if solution.line.status not in (FR_OK, FR_MISSING_VALUES) or (
                solution.line.sse == 0 and has_tiny_rows(&inputs, n, &total)):
            return None
        if is_sigma:
            solution.mean_log_sigma = log(one) if sigma else mean_log_sigma_of(&inputs, n, total.n)
    finally:
        for k in range(3):
            PyBuffer_Release(&views[k])
    solution.workers = workers
    return solution
