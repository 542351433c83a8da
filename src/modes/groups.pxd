# What the two passes of a line by group share. See groups.pyx and refine_groups.pyx.
from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..line.store cimport LineStore
from ..read.group_scan cimport GroupScanJob, ScanCursor
from ..simd.kernels cimport Rows


# A group's latest float64 sums, in one cache line. They are as in fr_sums, about the group's first
# row (x, y). n counts all of its rows so far.
cdef struct GroupSubtotal:
    double x, y
    uint64_t n
    double d, e, dd, de, ee


cdef class LineGroupScan(GroupScanJob):
    cdef LineStore store
    cdef Py_ssize_t room  # groups times parts, but at least 1, since a memoryview cannot be empty
    cdef bint is_weighted, x_is_wide, y_is_wide
    cdef GroupSubtotal* subtotals  # The first pass owns these three, and the second reads them.
    cdef uint8_t* is_unsolved
    cdef uint8_t[:, ::1] moments_array  # None, or where to put the groups' moments unsolved

    cdef int consume_rows(self, ScanCursor* cursor, double* scratch) noexcept nogil
    cdef int add_rows(self, const Rows* block, const int64_t* groups,
                      const void* next_keys) noexcept nogil


cdef inline double low_half(const double* lo, Py_ssize_t row) noexcept nogil:
    """Return a row's low half, or 0 if the column has none."""
    return lo[row] if lo != NULL else 0
