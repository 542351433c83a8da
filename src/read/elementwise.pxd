# The base class of jobs that apply a function element by element. See elementwise.pyx.
from ..runtime.jobs cimport Job
from .columns cimport ColumnSlice

cdef enum:
    ELEMENT_BLOCK = 512  # the most elements that `apply` is given at once
    MAX_OPERANDS = 3


cdef class ElementwiseJob(Job):
    cdef list sources
    cdef size_t[MAX_OPERANDS + 2] addresses  # the Sources, for use without the GIL
    cdef Py_ssize_t operands, outputs, rows, size, per_task

    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef void apply(self, const ColumnSlice* operands, Py_ssize_t n, double** outs) noexcept nogil
