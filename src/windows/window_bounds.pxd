# Which rows each window holds. See window_bounds.pyx.
cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    OLDER_CHUNK_ROWS = 416  # the most rows in a chunk
    MAX_WINDOWS = 496  # in a batch; at 512, the lanes would compete for the same cache sets
    MAX_BATCH_HALFLIVES = 16  # the half-lives that a batch may last


# How far back a window reaches. Rows are placed by integer `ticks`, by float `numbers` or, if both
# are NULL, by counting them.
cdef struct WindowFrame:
    const int64_t* ticks
    const double* numbers
    uint64_t length  # in rows or ticks; 0 if there is a `span` instead, or no row ever leaves
    double span  # the length in `numbers`
    double halflife  # 0 without decay
    const double* factors  # the decay factors that every batch has, if rows are counted


@cython.final
cdef class WindowSpec:
    cdef WindowFrame frame
    cdef const int64_t[::1] ticks
    cdef const double[::1] numbers
    cdef double[MAX_WINDOWS] factors
    cdef Py_ssize_t times  # how many times were given; -1 if rows are counted


# The windows that end at the `count` rows from `first` on.
cdef struct WindowBatch:
    Py_ssize_t first, count
    # The first window holds the `older_count` rows before `older_stop`, besides the interior.
    Py_ssize_t older_stop, older_count
    Py_ssize_t chunk  # the index of the chunk that those rows are in


# A position among the batches, which are visited in order.
cdef struct WindowCursor:
    const WindowFrame* frame
    const int64_t* bounds  # the first row of the current group, and of the next
    Py_ssize_t row, start  # the next row, and a lower bound on its window's first row
    Py_ssize_t block_first, block_stop
    # The block's oldest row, and its older chunks' size and count.
    Py_ssize_t oldest, chunk_rows, chunks


cdef void start_cursor(WindowCursor* cursor, const WindowFrame* frame, const int64_t* bounds,
                       Py_ssize_t groups, Py_ssize_t row) noexcept nogil
cdef void next_batch(WindowCursor* cursor, WindowBatch* batch, int32_t* older_count,
                     double* factors) noexcept nogil


cdef inline double age_between(const WindowFrame* frame, Py_ssize_t early,
                               Py_ssize_t late) noexcept nogil:
    """Return how many half-lives lie between two rows."""
    if frame.ticks != NULL:
        return (<uint64_t>frame.ticks[late] - <uint64_t>frame.ticks[early]) / frame.halflife
    if frame.numbers != NULL:
        return max(frame.numbers[late] - frame.numbers[early], 0.0) / frame.halflife
    return (late - early) / frame.halflife
