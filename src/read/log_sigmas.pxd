# The mean of ln(sigma) for a single fit. See log_sigmas.pyx.
from .columns cimport ColumnView


cdef double mean_log_sigma(const ColumnView* columns, Py_ssize_t count,
                           Py_ssize_t rows) noexcept nogil
