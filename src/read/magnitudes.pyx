# Quick screens for a column whose values differ so vastly in size that a fit may lose the small
# ones. The Python layer has the full test, which sets the status DIGITS_LOST.
cimport cython
from libc.math cimport INFINITY

from ..arith.integers cimport ceil_div
from ..runtime.jobs cimport Job
from ..simd.kernels cimport simd
from .columns cimport ColumnView, Source, read_column

cdef double TINY_RATIO = 1e-10  # a value is tiny if it is this small beside the largest

TINY, SAMPLED_ROWS = TINY_RATIO, SAMPLE


cdef enum:
    SAMPLE = 64
    BLOCK = 1024
    TASK_ROWS = 1 << 17


cdef void find_sizes(const ColumnView* column, Py_ssize_t start, Py_ssize_t stop,
                     double* sizes) noexcept nogil:
    """Write the least and the largest size among the finite, nonzero values of some rows."""
    cdef double[BLOCK] hi, lo
    cdef double[2 * BLOCK] raw
    cdef Py_ssize_t n
    sizes[0], sizes[1] = INFINITY, 0
    while start < stop:
        n = min(stop - start, <Py_ssize_t>BLOCK)
        simd.magnitudes(read_column(column, start, n, False, hi, lo, <char*>raw).hi, n, sizes)
        start += n


cdef void sample_sizes(ColumnView column, Py_ssize_t rows, double* sizes) noexcept nogil:
    """Do as `find_sizes` does, for up to SAMPLE evenly spaced rows."""
    cdef Py_ssize_t step = max(ceil_div(rows, SAMPLE), 1)
    column.stride, column.mask_stride = column.stride * step, column.mask_stride * step
    find_sizes(&column, 0, ceil_div(rows, step), sizes)


cdef bint may_have_tiny_value(ColumnView column, Py_ssize_t rows, double largest) noexcept nogil:
    """Return whether a sample of a column has a nonzero value far below `largest`.

    It is also True if the sampled values all have one size, since they may all be a fill value.
    """
    cdef double[2] sizes
    sample_sizes(column, rows, sizes)
    return sizes[0] < TINY_RATIO * largest or (rows > SAMPLE and sizes[0] >= sizes[1])


def least_sampled_size(Source source not None):
    """Return the least size among the nonzero values in a sample of a 1-D column."""
    cdef double[2] sizes
    sample_sizes(source.column, source.values.shape[0], sizes)
    return sizes[0]


@cython.final
cdef class MagnitudesJob(Job):
    """Finds the least and the largest size among a 1-D column's finite, nonzero values."""

    cdef Source source
    cdef Py_ssize_t rows
    cdef double* sizes  # a pair for each task

    def __cinit__(self, Source source not None):
        self.source, self.rows = source, source.values.shape[0]
        self.tasks, self.cost = self.rows // TASK_ROWS + 1, self.rows // 2
        self.sizes = <double*>self.zeroed(2 * self.tasks * sizeof(double))

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil:
        cdef Py_ssize_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, self.rows)
        cdef double[2] sizes  # local, so as to share no cache line with other threads
        find_sizes(&self.source.column, start, stop, sizes)
        self.sizes[2 * task], self.sizes[2 * task + 1] = sizes[0], sizes[1]
        return 0

    def result(self):
        """Return the two sizes, which are inf and 0 if there is no such value."""
        cdef double least = INFINITY, largest = 0
        cdef Py_ssize_t k
        for k in range(self.tasks):
            least, largest = min(least, self.sizes[2 * k]), max(largest, self.sizes[2 * k + 1])
        return least, largest
