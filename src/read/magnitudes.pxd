from .columns cimport ColumnView


cdef bint has_tiny_value(ColumnView column, Py_ssize_t rows, double largest) noexcept nogil
