# One line through all the rows.
cimport cython
from cpython.buffer cimport PyBuffer_Release
from cpython.mem cimport PyMem_RawFree
from libc.stdint cimport uint8_t
from libc.string cimport memset

from ..arith.integers cimport ceil_div
from ..arith.moments cimport Moments, merge
from ..read.columns cimport Source, common_length, view_float64
from ..read.rows cimport BLOCK_ROWS, BUFFERS_PER_ROW, Inputs, Reader, init_reader, inputs_of
from ..runtime.jobs cimport COST_PER_THREAD, Job
from ..runtime.scratch cimport allocate
from ..simd.kernels cimport FR_OK
from .accumulate cimport CHUNK_ROWS, accumulate, chunk_rows_for
from .solution cimport Solution
from .solve cimport SolvedLine, line_rules, solve

cdef object empty

from numpy import empty


cdef enum:
    THREADED_ROWS = 2 * COST_PER_THREAD


@cython.final
cdef class LineJob(Job):
    cdef tuple sources
    cdef Inputs inputs
    cdef Py_ssize_t n, chunk_rows, capacity
    cdef Moments first
    cdef uint8_t[:, ::1] others  # records; a view is slow to make, so one chunk has none

    def __cinit__(self, Source x not None, Source y not None, Source weights):
        self.sources = (x, y, weights)
        self.inputs = inputs_of(x, y, weights)
        self.n = self.cost = common_length(x, y, weights)
        self.chunk_rows = chunk_rows_for(self.n)
        self.tasks = ceil_div(self.n, self.chunk_rows)
        self.capacity = min(self.n, <Py_ssize_t>BLOCK_ROWS)
        self.scratch_doubles = BUFFERS_PER_ROW * self.capacity
        if self.tasks > 1:
            self.others = empty((self.tasks - 1, sizeof(Moments)), "u1")

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Reader reader
        cdef Moments chunk
        cdef Py_ssize_t start = task * self.chunk_rows
        init_reader(&reader, scratch, self.capacity)
        accumulate(&self.inputs, start, min(start + self.chunk_rows, self.n), &reader, &chunk)
        if task:
            (<Moments*>&self.others[task - 1, 0])[0] = chunk
        else:
            self.first = chunk
        return chunk.saw

    cdef Moments total(self):
        cdef Moments total = self.first
        cdef Py_ssize_t task
        for task in range(1, self.tasks):
            merge(&total, <Moments*>&self.others[task - 1, 0])
        return total

    def record(self):
        cdef Moments total = self.total()
        return (<char*>&total)[:sizeof(Moments)]

    def solution(self, bint has_intercept, bint omits_missing):
        cdef Solution solution = Solution.__new__(Solution)
        cdef Moments total = self.total()
        solve(&total, line_rules(has_intercept, omits_missing), &solution.line)
        return solution


cdef void fit_chunks(const Inputs* inputs, Py_ssize_t n, double* memory,
                     SolvedLine* line) noexcept nogil:
    cdef Reader reader
    cdef Moments moments, chunk
    cdef Py_ssize_t k
    init_reader(&reader, memory, min(n, <Py_ssize_t>BLOCK_ROWS))
    accumulate(inputs, 0, min(n, <Py_ssize_t>CHUNK_ROWS), &reader, &moments)
    for k in range(1, ceil_div(n, CHUNK_ROWS)):
        accumulate(inputs, k * CHUNK_ROWS, min(n, (k + 1) * CHUNK_ROWS), &reader, &chunk)
        merge(&moments, &chunk)
    solve(&moments, line_rules(True, False), line)


cdef Solution fit_inputs(const Inputs* inputs, Py_ssize_t n):
    cdef Solution solution = Solution.__new__(Solution)
    cdef double* memory = <double*>allocate(
        BUFFERS_PER_ROW * min(n, <Py_ssize_t>BLOCK_ROWS) * sizeof(double))
    with nogil:
        fit_chunks(inputs, n, memory, &solution.line)
    PyMem_RawFree(memory)
    return solution if solution.line.status == FR_OK else None


def fit_plain(x, y):
    """LineJob's answer without its set-up, for clean float64 that is too short for threads.

    For any other input it is None.
    """
    cdef Py_buffer x_view, y_view
    cdef Inputs inputs
    memset(&inputs, 0, sizeof(Inputs))
    memset(&x_view, 0, sizeof(Py_buffer))  # releasing an empty view does nothing
    y_view = x_view
    try:
        if (view_float64(x, 1, &x_view, &inputs.x)
                and view_float64(y, 1, &y_view, &inputs.y)
                and x_view.shape[0] == y_view.shape[0] < THREADED_ROWS):
            return fit_inputs(&inputs, x_view.shape[0])
        return None
    finally:
        PyBuffer_Release(&x_view)
        PyBuffer_Release(&y_view)
