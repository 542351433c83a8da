# The base class of jobs that apply a function element by element. See elementwise.pyx.
from ..runtime.jobs cimport Job
from .columns cimport ColumnSlice

cdef enum:
    MAX_OUTPUTS = 6


cdef class ElementwiseJob(Job):
    cdef list sources
    cdef size_t* addresses  # the Sources, for use without the GIL; 0 for an operand that is None
    cdef Py_ssize_t operands, outputs, rows, size, per_task
    cdef Py_ssize_t block, pitch  # the most elements in a block, and the step between its buffers
    cdef Py_ssize_t matrix_width  # how many of the first operands are adjacent columns of a matrix

    cdef void plan_blocks(self, Py_ssize_t own_columns) noexcept
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs,
                    double* scratch) noexcept nogil
