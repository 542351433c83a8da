# Counting the slopes between pairs of rows that do not exceed a threshold. See slope_order.pyx.
from libc.stdint cimport int64_t

from ..runtime.scratch cimport Arena
from ..simd.kernels cimport RowPairs, TrialLine
from .sample cimport Sample


# A row while it is sorted.
cdef struct Item:
    int64_t key, row


# The sums of t (t - 1) and of t (t - 1) (t - 2) over groups of t equal values.
cdef struct Ties:
    int64_t twice_pairs
    double triples


cdef enum:
    MOST_PARTS = 32


cdef struct SlopeOrder:
    Sample* sample
    int64_t slopes  # how many pairs of rows differ in x
    Ties x_ties
    int64_t duplicates  # how many pairs of rows are the same point
    # The rows are in order for this threshold, which `count` of the slopes do not exceed.
    double threshold
    int64_t count
    double* listed  # room for `capacity` slopes, and as much again in `spare_list`
    double* spare_list
    Py_ssize_t capacity
    RowPairs pairs
    # The state of the current sort, which threads may share.
    TrialLine line
    Py_ssize_t part_rows
    int64_t[MOST_PARTS] inversions


cdef SlopeOrder* alloc_order(Arena* arena, Py_ssize_t max_rows) noexcept nogil
cdef void start_order(SlopeOrder* order, Sample* sample) noexcept nogil
cdef int64_t move_to(SlopeOrder* order, double threshold) noexcept nogil
cdef Py_ssize_t move_and_list(SlopeOrder* order, double threshold) noexcept nogil
cdef Ties ties_in(const double* values, Py_ssize_t n) noexcept nogil
cdef Py_ssize_t most_rows_to_list() noexcept nogil
