# The slopes that have given ranks among those between all pairs of rows. See slope_ranks.pyx.
from libc.stdint cimport int64_t

from .slope_order cimport SlopeOrder

cdef enum:
    MOST_RANKS = 4


cdef void slopes_at_ranks(SlopeOrder* order, const int64_t* ranks, int count,
                          double* out) noexcept nogil
cdef double steepest_threshold(const SlopeOrder* order) noexcept nogil
