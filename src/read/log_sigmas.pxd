from .columns cimport ColumnView


cdef double mean_log_sigma(const ColumnView* columns, Py_ssize_t count,
                           Py_ssize_t rows) noexcept nogil
