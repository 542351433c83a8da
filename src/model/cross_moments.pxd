cimport cython
from libc.stdint cimport int64_t

from ..arith.double_double cimport DD, dd
from ..arith.moments cimport Margin


@cython.final
cdef class CrossMoments:
    cdef readonly Py_ssize_t size
    cdef readonly int64_t n
    cdef readonly int saw
    cdef int weight_exponent
    cdef DD weight
    cdef Margin* margins
    cdef double[:, :, ::1] products  # centred; the lower triangle

    cdef DD product_in(self, CrossMoments units, Py_ssize_t i, Py_ssize_t j) noexcept nogil
    cdef void set_to_merge(self, CrossMoments heavy, CrossMoments light,
                           double[:, :, ::1] gaps) noexcept nogil


cdef DD dd_dot(const double* a_hi, const double* a_lo, const double* b_hi, const double* b_lo,
               Py_ssize_t n) noexcept nogil


cdef inline DD entry(const double[:, :, ::1] matrix, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """A double-double matrix is a plane of high parts and a plane of low parts."""
    return dd(matrix[0, i, j], matrix[1, i, j])


cdef inline void set_entry(double[:, :, ::1] matrix, Py_ssize_t i, Py_ssize_t j,
                           DD value) noexcept nogil:
    matrix[0, i, j], matrix[1, i, j] = value.hi, value.lo
