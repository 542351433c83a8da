# The base class of the jobs that fit lines to N-D input. See grid.pyx.
from ..line.store cimport LineStore
from ..read.columns cimport Source
from ..read.rows cimport Inputs
from ..runtime.jobs cimport Job


cdef class GridJob(Job):
    cdef Source x, y, weights
    cdef LineStore store
    cdef Py_ssize_t rows, fits

    cdef Inputs inputs_of_fit(self, Py_ssize_t fit) noexcept nogil
