# The screen for values that a fit may lose beside vast ones. See magnitudes.pyx.
from .columns cimport ColumnView


cdef bint may_have_tiny_value(ColumnView column, Py_ssize_t rows, double largest) noexcept nogil
cdef void sample_sizes(ColumnView column, Py_ssize_t rows, double* sizes) noexcept nogil
