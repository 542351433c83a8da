cimport cython
from libc.stdint cimport uint8_t

from ..arith.moments cimport Moments


@cython.final
cdef class LineMoments:
    cdef Moments moments


cdef Moments* moments_in(const uint8_t[:, ::1] records, Py_ssize_t count) except? NULL
