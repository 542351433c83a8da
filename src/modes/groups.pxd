from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ..arith.double_double cimport dd
from ..line.store cimport LineStore
from ..read.keys cimport Keys, Ranks
from ..read.rows cimport Inputs
from ..runtime.jobs cimport SlicedJob
from ..simd.kernels cimport Rows


cdef struct GroupRun:
    # One cache line: sums as in fr_sums, about the group's first row.
    double x, y
    uint64_t n
    double d, e, dd, de, ee


cdef class GroupWalk(SlicedJob):
    cdef Inputs inputs
    cdef Keys keys
    cdef Ranks ranks
    cdef LineStore store
    cdef tuple sources
    cdef Py_ssize_t room  # for the groups; a memoryview cannot be empty
    cdef bint solving
    cdef GroupRun[::1] runs  # these two are the first pass's, and the second reads them
    cdef uint8_t[::1] faults

    cdef bint has_integers(self) noexcept nogil
    cdef int run(self, Py_ssize_t task, double* scratch) noexcept nogil
    cdef Py_ssize_t narrow(self, int32_t* rows, int64_t* groups, Py_ssize_t count) noexcept nogil
    cdef int add_rows(self, const Rows* block, const int32_t* rows, const int64_t* groups,
                      Py_ssize_t count, const int64_t* keys) noexcept nogil
    cdef void solve_groups(self, Py_ssize_t first, Py_ssize_t stop, double* scratch) noexcept nogil


cdef inline double low_half(const double* lo, Py_ssize_t row) noexcept nogil:
    return lo[row] if lo != NULL else 0
