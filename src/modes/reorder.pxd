from libc.stdint cimport int64_t

from .segments cimport Segments


cdef struct Move:
    const char* values
    Py_ssize_t stride
    int64_t* out  # going to the segments' order, the place of the first value that is moved
    bint is_inverse


cdef void reorder(Segments segments, Move move, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
