cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

cdef enum:
    OLDER_CHUNK_ROWS = 416
    MAX_WINDOWS = 496  # in a stint; at 512 the lanes would compete for the same cache sets
    MAX_BATCH_HALFLIVES = 16  # the half-lives that a stint may last


cdef struct WindowFrame:
    # Measures rows by their ticks, their numbers or, with neither, their count.
    const int64_t* ticks
    const double* numbers
    uint64_t length  # of a window; 0 if it is a `span` of numbers, or no row ever leaves
    double span
    double halflife  # 0 without decay
    const double* factors  # those of every stint, where rows are counted


@cython.final
cdef class WindowSpec:
    cdef WindowFrame frame
    cdef const int64_t[::1] ticks
    cdef const double[::1] numbers
    cdef double[MAX_WINDOWS] factors
    cdef Py_ssize_t times  # how many there are; -1 if rows are counted


cdef struct WindowBatch:
    Py_ssize_t first, count
    Py_ssize_t older_stop, older_count  # its first window holds that many rows before there
    Py_ssize_t chunk  # which those are in


cdef struct WindowCursor:
    const WindowFrame* frame
    const int64_t* bounds  # of the current group
    Py_ssize_t row, start  # the next row, and a row that its window does not start before
    Py_ssize_t block_first, block_stop
    Py_ssize_t oldest, chunk_rows, chunks  # of the lap's older rows


cdef void start_cursor(WindowCursor* cursor, const WindowFrame* frame, const int64_t* bounds,
                       Py_ssize_t groups, Py_ssize_t row) noexcept nogil
cdef void next_batch(WindowCursor* cursor, WindowBatch* batch, int32_t* older_count,
                     double* factors) noexcept nogil


cdef inline double age_between(const WindowFrame* frame, Py_ssize_t early,
                               Py_ssize_t late) noexcept nogil:
    """In half-lives."""
    if frame.ticks != NULL:
        return (<uint64_t>frame.ticks[late] - <uint64_t>frame.ticks[early]) / frame.halflife
    if frame.numbers != NULL:
        return max(frame.numbers[late] - frame.numbers[early], 0.0) / frame.halflife
    return (late - early) / frame.halflife
