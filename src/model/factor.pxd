cimport cython

from ..arith.double_double cimport DD
from .cross_moments cimport CrossMoments


@cython.final
cdef class Factor:
    cdef CrossMoments moments
    cdef Py_ssize_t size
    cdef bint has_intercept
    cdef double[:, :, ::1] triangles  # L below the diagonal, D on it, and M transposed above it
    cdef double[:, :, ::1] vectors  # a row of L D, then the means that the model is centred on
    cdef double[::1] spreads, roundings
    cdef DD explained, total

    cdef DD product(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef DD scaled_row_dot(self, Py_ssize_t row) noexcept nogil
    cdef void add_row(self, Py_ssize_t j) noexcept nogil
    cdef double worst_inflation(self) noexcept nogil
