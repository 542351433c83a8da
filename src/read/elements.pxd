from ..runtime.jobs cimport Job
from .columns cimport Stretch

cdef enum:
    ELEMENTS = 512
    MOST_OPERANDS = 3


cdef class ElementwiseJob(Job):
    cdef list sources
    cdef size_t[MOST_OPERANDS + 2] addresses  # of each Source, for use without the GIL
    cdef Py_ssize_t operands, outputs, rows, size, per_task

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef void apply(self, const Stretch* operands, Py_ssize_t n, double** outs) noexcept nogil
