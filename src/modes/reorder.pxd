# Permuting values into the order of their groups, and back. See reorder.pyx.
from libc.stdint cimport int64_t

from .segments cimport Segments


# The source and the destination of a permutation.
cdef struct Move:
    const char* values
    Py_ssize_t stride
    int64_t* out  # when moving into the segments' order, where the first moved value goes
    bint is_inverse  # move from the segments' order back to the input's


cdef void reorder(Segments segments, Move move, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
