# Fitting one line through all the rows.
#
# The rows are cut into chunks by their number alone. Each chunk is summed into moments, and the
# moments are merged in order, so the result does not depend on the number of threads. `LineJob`
# does this for any columns. `fit_arrays` and `add_arrays` are short cuts for arrays and lists,
# which skip the Python layer's conversions.
cimport cython
from cpython.buffer cimport PyBuffer_Release
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_RawFree
from libc.math cimport ldexp, log
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments, merge
from ..read.columns cimport AS_PRECISION, ColumnView, Source, common_length, view_numbers
from ..read.log_sigmas cimport mean_log_sigma
from ..read.magnitudes cimport may_have_tiny_value, sample_sizes
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, inputs_of
from ..read.sequences cimport as_array
from ..runtime.jobs cimport COST_PER_THREAD, Job
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport (
    FR_FLOAT64, FR_MISSING_VALUES, FR_OK, FR_ROW_NEGATIVE_WEIGHT, FR_TICKS, Rules,
)
from .accumulate cimport accumulate, chunk_rows_for
from .solution cimport Solution
from .solve cimport line_rules, solve

cdef object empty, UINT8

from numpy import dtype, empty
UINT8 = dtype("u1")


cdef enum:
    THREADED_ROWS = 2 * COST_PER_THREAD  # with fewer rows, no job is made


cdef Moments chunk_moments(const Inputs* inputs, Py_ssize_t n, Py_ssize_t chunk,
                           double* scratch) noexcept nogil:
    """Return the moments of one chunk of an input that has n rows in all."""
    cdef Reader reader
    cdef Moments moments
    cdef Py_ssize_t size = chunk_rows_for(n)
    init_reader(&reader, scratch, min(n, <Py_ssize_t>BLOCK_ROWS))
    accumulate(inputs, chunk * size, min((chunk + 1) * size, n), &reader, &moments)
    return moments


cdef inline Py_ssize_t scratch_for(Py_ssize_t n) noexcept nogil:
    """Return how many doubles of scratch memory `chunk_moments` needs for an input of n rows."""
    return BUFFERS_PER_ROW * min(n, <Py_ssize_t>BLOCK_ROWS)


cdef Solution solution_of(const Moments* total, Rules rules):
    """Solve the line that has these moments, and return it as a Python object."""
    cdef Solution solution = Solution.__new__(Solution)
    solve(total, rules, &solution.line)
    return solution


@cython.final
cdef class LineJob(Job):
    """Sums the moments of one line, with a task for each chunk of rows."""

    cdef tuple sources
    cdef Inputs inputs
    cdef Moments* chunks

    def __init__(self, Source x not None, Source y not None, Source weights):
        """Take x, y and the weights or None, each of shape (rows,)."""
        self.sources = (x, y, weights)
        self.bind(inputs_of(x, y, weights), common_length(x, y, weights))

    def __dealloc__(self):
        PyMem_RawFree(self.chunks)

    cdef int bind(self, Inputs inputs, Py_ssize_t n) except -1:
        """Point the job at n rows of these columns, and allocate the moments of each chunk."""
        cdef Py_ssize_t tasks = ceil_div(n, chunk_rows_for(n)), size = tasks * sizeof(Moments)
        self.chunks = <Moments*>memset(allocate(size), 0, size)
        self.inputs, self.cost, self.tasks, self.scratch_doubles = inputs, n, tasks, scratch_for(n)
        return 0

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        """Sum one chunk, and return its row flags. The job's `cost` is its number of rows."""
        self.chunks[task] = chunk_moments(&self.inputs, self.cost, task, scratch)
        return self.chunks[task].row_flags

    cdef Moments total(self):
        """Return the moments of all the chunks, merged in order."""
        cdef Moments total
        cdef Py_ssize_t task
        memset(&total, 0, sizeof(Moments))
        for task in range(self.tasks):
            merge(&total, &self.chunks[task])
        return total

    def moments(self):
        """Return the moments of all the rows, as the bytes of a `Moments`. Run the job first."""
        cdef Moments total = self.total()
        return (<char*>&total)[:sizeof(Moments)]


cdef int sum_alone(const Inputs* inputs, Py_ssize_t n, Moments* total) except -1:
    """Write to `total` the same moments that `LineJob` gives, on this thread and without a job."""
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
    """Return whether y or the weights may have values that are tiny beside their largest.

    If so, a line whose sse is 0 may not be an exact fit: the small rows may have been lost.
    """
    return may_have_tiny_value(inputs.y, n, max(-total.y.low.hi, total.y.high.hi)) or (
        inputs.w.data != NULL
        and may_have_tiny_value(inputs.w, n, ldexp(total.weight.hi, total.weight_exponent)))


cdef double mean_log_sigma_of(const Inputs* inputs, Py_ssize_t n, Py_ssize_t used):
    """Return the mean of ln(sigma) over the rows that the fit used.

    x and y are read only if `used` is below n, to find which rows were left out.
    """
    cdef ColumnView[3] columns = [inputs.w, inputs.x, inputs.y]
    cdef Py_ssize_t count = 1 if used == n else 3
    if n < BLOCK_ROWS:  # Releasing the GIL would take longer than the work.
        return mean_log_sigma(columns, count, n)
    with nogil:
        return mean_log_sigma(columns, count, n)


cdef inline bint are_simple_options(intercept, nan_policy, workers):
    """Return whether these options are valid as they stand, so that Python need not check them."""
    return ((intercept is True or intercept is False)
            and type(nan_policy) is str and nan_policy in ("raise", "omit", "propagate")
            and (workers is None or (type(workers) is int and (workers > 0 or workers == -1))))


cdef Py_ssize_t view_rows(x, y, weights, Py_buffer* views, Inputs* inputs) except -2:
    """Point `inputs` at 1-D arrays or lists, and return their length, or -1 if they are not that.

    `weights` may be None. The caller must then call `release_views`, whatever the answer is.
    """
    memset(inputs, 0, sizeof(Inputs))
    memset(views, 0, 3 * sizeof(Py_buffer))  # Releasing an empty view does nothing.
    if not (view_numbers(as_array(x), 1, &views[0], &inputs.x)
            and view_numbers(as_array(y), 1, &views[1], &inputs.y)
            and views[0].shape[0] == views[1].shape[0]):
        return -1
    if weights is not None and not (view_numbers(as_array(weights), 1, &views[2], &inputs.w)
                                    and views[2].shape[0] == views[0].shape[0]):
        return -1
    return views[0].shape[0]


cdef void release_views(Py_buffer* views) noexcept:
    cdef Py_ssize_t k
    for k in range(3):
        PyBuffer_Release(&views[k])


def fit_arrays(x, y, weights, bint is_sigma, intercept, nan_policy, workers, run,
               bint x_is_time=False):
    """Fit a line to arrays or lists of shape (rows,), or return None if the general path must.

    `weights` is None or an array. If `is_sigma`, it holds standard errors, and may be one float.
    If `x_is_time`, x is an int64 view of times. Long inputs are summed by calling
    `run(job, workers)`.

    The result is None for any other input or options, and for a fit that may have an error to
    raise.
    """
    if not are_simple_options(intercept, nan_policy, workers):
        return None
    workers = None if workers == -1 else workers
    cdef Py_buffer[3] views
    cdef Inputs inputs
    cdef Moments total
    cdef Py_ssize_t n
    cdef double one
    cdef bint is_constant = is_sigma and type(weights) is float
    # The sigma is copied to the heap, since helper threads may outlive this thread's stack.
    cdef bytes sigma
    cdef LineJob job
    cdef Solution solution
    sigma = None
    try:
        n = view_rows(x, y, None if is_constant else weights, views, &inputs)
        if n < 0:
            return None
        if x_is_time:
            inputs.x.kind = FR_TICKS
        if is_constant:
            one = weights
            sigma = PyBytes_FromStringAndSize(<char*>&one, 8)
            inputs.w.data, inputs.w.itemsize, inputs.w.kind = sigma, 8, FR_FLOAT64
        if is_sigma:
            inputs.w.coding = AS_PRECISION
        if n < THREADED_ROWS:
            sum_alone(&inputs, n, &total)
        else:
            job = LineJob.__new__(LineJob)
            job.bind(inputs, n)
            run(job, workers)
            total = job.total()
        if total.row_flags and (total.row_flags & FR_ROW_NEGATIVE_WEIGHT or nan_policy == "raise"):
            return None
        solution = solution_of(&total,
                               line_rules(intercept, total.row_flags and nan_policy == "omit"))
        if solution.line.status not in (FR_OK, FR_MISSING_VALUES) or (
                solution.line.sse == 0 and has_tiny_rows(&inputs, n, &total)):
            return None
        if is_sigma:
            solution.mean_log_sigma = log(one) if sigma else mean_log_sigma_of(&inputs, n, total.n)
    finally:
        release_views(views)
    solution.workers = workers
    return solution


def add_arrays(const uint8_t[:, ::1] moments not None, x, y, weights):
    """Return a line's moments with some more rows merged in, and the least size among their y.

    `moments` has one row, and is not changed. The answer is None, and the general path must be
    taken, unless the rows are clean and too few to be worth threads.
    """
    cdef Py_buffer[3] views
    cdef Inputs inputs
    cdef Moments total, added
    cdef Py_ssize_t n
    cdef double[2] sizes
    if moments.shape[0] != 1 or <size_t>moments.shape[1] != sizeof(Moments):
        raise ValueError("these are not the moments of one line")
    try:
        n = view_rows(x, y, weights, views, &inputs)
        if not 0 < n < THREADED_ROWS:
            return None
        sum_alone(&inputs, n, &added)
        sample_sizes(inputs.y, n, sizes)
    finally:
        release_views(views)
    if added.row_flags:
        return None
    memcpy(&total, &moments[0, 0], sizeof(Moments))
    merge(&total, &added)
    merged = empty((1, sizeof(Moments)), UINT8)
    cdef uint8_t[:, ::1] out = merged
    memcpy(&out[0, 0], &total, sizeof(Moments))
    return merged, sizes[0]
