from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..line.store cimport LineStore
from ..read.group_scan cimport GroupScanJob, ScanCursor
from ..simd.kernels cimport Rows


cdef struct GroupSubtotal:
    # One cache line: sums as in fr_sums, about the group's first row.
    double x, y
    uint64_t n
    double d, e, dd, de, ee


cdef class LineGroupScan(GroupScanJob):
    cdef LineStore store
    cdef Py_ssize_t room  # for the groups; a memoryview cannot be empty
    cdef bint is_weighted, x_is_wide, y_is_wide
    cdef GroupSubtotal[::1] subtotals  # these three are the first pass's, and the second reads them
    cdef uint8_t[::1] is_unsolved
    cdef uint8_t[:, ::1] moments_array  # None, or where the groups go unsolved

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil
    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil


cdef inline double low_half(const double* lo, Py_ssize_t row) noexcept nogil:
    return lo[row] if lo != NULL else 0
